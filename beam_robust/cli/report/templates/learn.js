// One key's actual values, predictions and flagged rows over time.
const CONTEXT = 40; // rows shown on each side of an incident

function closeUp(time, { start, stop }) {
  const first = time.findIndex((moment) => moment >= start);
  const last = time.findLastIndex((moment) => moment <= stop);
  const margin = (stop - start) / 4;
  return [
    utc(Math.min(start - margin, time[Math.max(first - CONTEXT, 0)])),
    utc(Math.max(stop + margin, time[Math.min(last + CONTEXT, time.length - 1)])),
  ];
}

function showSeries(span) {
  const { time, actual, expected, flagged, limits, stride } = data.series[byId("key").selectedIndex];
  const x = time.map(utc);
  const isFlagged = new Set(flagged);
  const line = (name, values, color, width) => ({
    name,
    x,
    y: values,
    mode: "lines",
    line: { color, width },
    hovertemplate: "%{y}",
  });
  byId("thinned").textContent =
    stride > 1 ? `One row in ${stride} is drawn, and every row around a listed incident.` : "";
  return draw("series", [
    line("actual", actual.map((value, row) => (isFlagged.has(row) ? null : value)), "#9aa5b3", 1.5),
    // A prediction made from a broken feature is no more to be followed than the feature.
    line("predicted", expected.map((value, row) =>
      (isFlagged.has(row) && onAxis(value, limits) !== value ? null : value)), BLUE, 1),
    {
      name: "flagged",
      x: flagged.map((row) => x[row]),
      y: flagged.map((row) => onAxis(actual[row], limits)),
      customdata: flagged.map((row) => actual[row]),
      mode: "markers",
      marker: {
        color: RED,
        size: flagged.map((row) => (onAxis(actual[row], limits) === actual[row] ? 6 : 11)),
        symbol: flagged.map((row) => flagSymbol(actual[row], limits, "down", "up") ?? "circle"),
        line: { width: 0 },
        opacity: 1,
      },
      hovertemplate: "%{customdata}",
    },
  ], {
    height: 320,
    hovermode: "x unified",
    hoverdistance: 4,
    xaxis: { type: "date", hoverformat: "%Y-%m-%d %H:%M:%S", range: span && closeUp(time, span) },
    yaxis: {
      title: { text: label(byId("series").dataset.target) },
      autorangeoptions: { minallowed: limits[0], maxallowed: limits[1] },
    },
  });
}

start(showSeries, false);
