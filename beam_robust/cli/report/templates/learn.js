// One key's actual values, predictions, intervals and flagged rows over time.
const CONTEXT = 40; // rows shown on each side of an incident
const runStart = +byId("series").dataset.start;

const viewOf = (time, from, to) => ({ rows: [...time.keys()].filter((row) => from <= time[row] && time[row] <= to), from, to });

// How long CONTEXT rows usually take, about then. Counting them instead could reach across a pause.
function contextAt(time, moment) {
  const row = Math.max(time.findLastIndex((each) => each <= moment), 0);
  const near = time.slice(Math.max(row - CONTEXT, 0), row + CONTEXT);
  const steps = near.slice(1).map((each, at) => each - near[at]).filter(Boolean).sort((a, b) => a - b);
  return CONTEXT * (steps[steps.length >> 1] ?? 0);
}

// The rows around an incident. Of a long time with no rows, only its start is worth seeing.
function closeUp(time, { start, stop }) {
  const context = contextAt(time, start);
  const isEmpty = !time.some((moment) => start < moment && moment < stop);
  if (isEmpty && context && stop - start > 10 * context) return viewOf(time, Math.max(start - 3 * context, time[0]), start + context);
  const margin = (stop - start) / 4;
  const from = Math.min(start - margin, Math.max(start - context, time[0]));
  return viewOf(time, from, Math.max(stop + margin, Math.min(stop + context, time.at(-1))));
}

// What is new, be it a forecast or this run's rows, which a long past would squeeze into a few pixels.
function latest({ time, forecast }) {
  const since = time[0] < runStart ? Math.min(runStart, time.at(-1)) : forecast && time.at(-1);
  if (since === undefined) return undefined;
  const to = forecast?.time.at(-1) ?? time.at(-1);
  const from = since - Math.max(3 * (to - since), contextAt(time, since));
  return from > time[0] ? viewOf(time, from, to) : undefined;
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

const plannedShades = ({ planned }) => planned.map(([start, stop], index) =>
  ({ ...shade({ start, stop }, "#f3edd7", 2), name: "planned", showlegend: index === 0 }));

// A model soon follows a lasting fault, so what a sentence calls expected may not be on the line.
function expectedNotes(id, { time, actual, expected }, span, limits) {
  const [value, usual] = JSON.parse(byId(id).dataset.worst ?? "[]");
  const rows = usual === undefined ? [] : viewOf(time, span.start, span.stop).rows;
  const nearer = (values, wanted, a, b) => Math.abs(values[a] - wanted) - Math.abs(values[b] - wanted);
  const [row] = rows.sort((a, b) => nearer(actual, value, a, b) || nearer(expected, usual, a, b));
  if (row === undefined || Math.abs(expected[row] - usual) < 0.05 * (limits[1] - limits[0])) return [];
  const note = { text: "expected", font: { color: BLUE, size: 11 }, bgcolor: "white", arrowcolor: BLUE, arrowhead: 6, arrowwidth: 1 };
  return [{ ...note, x: utc(time[row]), y: onAxis(usual, limits), ax: 40, ay: 0 }];
}

const labelNames = JSON.parse(byId("series").dataset.labels ?? "null")?.map((name) => label(name));

// Draws a key's rows: all of them, or those around a span.
function drawSeries(id, series, span, layout, limit) {
  const { time, actual, expected, lower, upper, flagged } = series;
  const ahead = (!layout.cropped && series.forecast) || { time: [], expected: [], lower: [], upper: [] };
  const view = span ? closeUp(time, span) : layout.latest;
  const inView = (...columns) => columns.flatMap((values) => view?.rows.map((row) => values[row]) ?? []);
  const isUsual = (value) => value !== null && onAxis(value, series.limits) === value;
  const core = layout.latest ? rangeOf([...inView(actual, lower, upper).filter(isUsual), ...ahead.expected]) : series.limits;
  const limits = labelNames ? [-0.1, labelNames.length - 0.9]
    : widened(core, [limit ?? null, ...inView(actual), ...(span ? [] : [...ahead.lower, ...ahead.upper])]);
  const x = time.map(utc);
  const isDrawn = (row) => !layout.cropped || (view.from <= time[row] && time[row] <= view.to);
  const rows = withGaps(time).filter((row) => row === null || isDrawn(row));
  const marked = flagged.filter(isDrawn);
  const before = !layout.cropped && time[0] < runStart && time.at(-1) >= runStart ? [{
    ...shade({ start: time[0], stop: runStart }, "#f4f6f8", 0),
    label: { text: "earlier runs", textposition: "top right", font: { color: "#5f6b7a", size: 11 } },
  }] : [];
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
    shapes: [...before, ...plannedShades(series), ...marksOf(span, limit, limits)],
    annotations: [...labelled.map((row) => valueNote(x[row], actual[row], limits)), ...expectedNotes(id, series, span, limits)],
  });
}

function showSeries(span) {
  const series = data.series[byId("key").selectedIndex];
  const view = span || location.hash.endsWith("all") ? undefined : latest(series);
  byId("all").hidden = !span && !view;
  byId("thinned").hidden = !series.thinned;
  const card = span && document.querySelector(`[data-address="${CSS.escape(location.hash)}"][data-limit]`);
  const limit = card && !data.close_ups[card.dataset.rank] ? +card.dataset.limit : undefined;
  return drawSeries("series", series, span, { height: 320, latest: view }, limit);
}

byId("all").addEventListener("click", () => (location.hash = `${byId("key").selectedIndex},all`));
start(
  (span) => Promise.all([showSeries(span), showEffects()]),
  (id, series, span, limit) => drawSeries(id, series, span, { ...SMALL, cropped: true }, limit),
);
