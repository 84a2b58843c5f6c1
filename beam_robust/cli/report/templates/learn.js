// One key's actual values, predictions, intervals and flagged rows over time.
const CONTEXT = 40; // rows shown on each side of an incident
const REACH = 2; // how many axis heights away a flagged value may lie and still be drawn in place

// The rows around an incident, and the times that they span.
function closeUp(time, { start, stop }) {
  const first = time.findIndex((moment) => moment >= start);
  const last = time.findLastIndex((moment) => moment <= stop);
  const margin = (stop - start) / 4;
  const from = Math.min(start - margin, time[Math.max(first - CONTEXT, 0)]);
  const to = Math.max(stop + margin, time[Math.min(last + CONTEXT, time.length - 1)]);
  return { rows: [...time.keys()].filter((row) => from <= time[row] && time[row] <= to), from, to };
}

// The key's axis, widened to what is near enough among these values.
function widened([low, high], values) {
  const reach = REACH * (high - low);
  const near = values.filter((value) => value !== null && low - reach < value && value < high + reach);
  const margin = 0.08 * (high - low);
  return [Math.min(low, Math.min(...near) - margin), Math.max(high, Math.max(...near) + margin)];
}

// Each row's index, with null where the data pauses for long: no line should bridge that.
function withGaps(time) {
  const steps = time.slice(1).map((moment, row) => moment - time[row]).sort((a, b) => a - b);
  const longest = 20 * (steps[Math.floor(0.9 * steps.length)] || Infinity);
  return time.flatMap((moment, row) => (moment - time[row - 1] > longest ? [null, row] : [row]));
}

const digits = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 10 }) ?? "nothing";
const labelNames = JSON.parse(byId("series").dataset.labels ?? "null")?.map((name) => label(name));

// Draws a key's rows: all of them, or those around a span.
function drawSeries(id, series, span, layout) {
  const { time, actual, expected, lower, upper, flagged } = series;
  const ahead = (!layout.cropped && series.forecast) || { time: [], expected: [], lower: [], upper: [] };
  const view = span && closeUp(time, span);
  const limits = labelNames ? [-0.1, labelNames.length - 0.9]
    : widened(series.limits, view ? view.rows.map((row) => actual[row]) : [...ahead.lower, ...ahead.upper]);
  const x = time.map(utc);
  const isDrawn = (row) => !layout.cropped || (view.from <= time[row] && time[row] <= view.to);
  const rows = withGaps(time).filter((row) => row === null || isDrawn(row));
  const marked = flagged.filter(isDrawn);
  const story = (row) => row === null ? null :
    `${minute(time[row])}<br>actual ${labelNames?.[actual[row]] ?? digits(actual[row])}<br>predicted ${digits(expected[row])}`;
  const isFlagged = new Set(flagged);
  const isOff = (value) => onAxis(value, limits) !== value;
  const line = (name, valueAt, color, width) => ({
    name,
    x: rows.map((row) => x[row] ?? null),
    y: rows.map((row) => (row === null ? null : valueAt(row))),
    mode: "lines",
    line: { color, width },
    text: rows.map(story),
    hoverinfo: "text",
  });
  // A prediction from no data at all, or from a broken feature, is not worth following.
  const isWild = (row) => row === 0 || (isFlagged.has(row) && isOff(expected[row]));
  const pieces = [[]];
  for (const row of rows) {
    if (row === null || lower[row] === null || isWild(row)) pieces.push([]);
    else pieces.at(-1).push([x[row], lower[row], upper[row]]);
  }
  pieces.push(ahead.time.flatMap((at, row) => (ahead.lower[row] === null ? [] : [[utc(at), ahead.lower[row], ahead.upper[row]]])));
  const worst = span && flagged.find((row) => time[row] === span.at);
  const labelled = Number.isInteger(worst) && isOff(actual[worst]) ? [worst] : [];
  return draw(id, [
    bandTrace(pieces),
    line("actual", (row) => (isFlagged.has(row) ? null : actual[row]), "#9aa5b3", 2),
    line("predicted", (row) => (isWild(row) ? null : expected[row]), BLUE, 1.25),
    {
      name: "flagged",
      x: marked.map((row) => x[row]),
      y: marked.map((row) => onAxis(actual[row], limits)),
      text: marked.map(story),
      mode: "markers",
      marker: {
        color: RED,
        size: marked.map((row) => (isOff(actual[row]) ? 11 : 6)),
        symbol: marked.map((row) => flagSymbol(actual[row], limits, "down", "up") ?? "circle"),
        line: { width: 0 },
        opacity: 1,
      },
      hoverinfo: "text",
    },
    ...(ahead.time.length ? [{
      name: "forecast",
      x: ahead.time.map(utc),
      y: ahead.expected,
      mode: "lines",
      line: { color: BLUE, width: 2, dash: "dot" },
      text: ahead.time.map((at, row) => `${minute(at)}<br>forecast ${digits(ahead.expected[row])}`),
      hoverinfo: "text",
    }] : []),
  ], {
    ...layout,
    legend: { traceorder: "normal" },
    hovermode: "closest",
    xaxis: {
      type: "date",
      range: view && view.from < view.to ? [utc(view.from), utc(view.to)] : undefined,
    },
    yaxis: {
      title: { text: label(series.channel ?? byId("series").dataset.target, layout.cropped ? 16 : 40) },
      ...(labelNames && { tickvals: [...labelNames.keys()], ticktext: labelNames, range: limits }),
      autorangeoptions: { minallowed: limits[0], maxallowed: limits[1] },
    },
    shapes: span && [{
      type: "rect", layer: "below", x0: utc(span.start), x1: utc(span.stop), yref: "paper", y0: 0, y1: 1,
      fillcolor: "#fdeceb", line: { color: "#fdeceb", width: 12 },
    }],
    annotations: labelled.map((row) => ({
      x: x[row],
      y: onAxis(actual[row], limits),
      text: digits(actual[row]),
      font: { color: RED },
      showarrow: false,
      yshift: actual[row] > limits[1] ? -16 : 16,
    })),
  });
}

function showSeries(span) {
  const series = data.series[byId("key").selectedIndex];
  byId("all").hidden = !span;
  byId("thinned").textContent =
    series.stride > 1 ? `One row in ${series.stride} is drawn, and every row around a listed incident.` : "";
  return drawSeries("series", series, span, { height: 320 });
}

// Draws the chart of each alert that is in view and has none yet.
async function drawAlerts() {
  for (const place of document.querySelectorAll(".close-up:empty:not(details:not([open]) *)")) {
    const { index, span } = readAddress(place.dataset.address);
    const layout = { cropped: true, height: 150, showlegend: false, margin: { t: 6, b: 20 } };
    await drawSeries(place.id, data.series[index], span, layout);
  }
}

document.querySelector("#alerts details")?.addEventListener("toggle", drawAlerts);
start((span) => Promise.all([showSeries(span), showEffects()]), drawAlerts);
