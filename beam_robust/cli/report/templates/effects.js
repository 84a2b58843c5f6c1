// What the picked key's model has learned: a chart for each curve and each season.
const DAY = 86400;
const SEASONS = { [DAY]: "The day", [7 * DAY]: "The week" };
const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

const clock = (seconds) => utc(1000 * seconds).slice(11, 16);

// Adds a captioned figure to a grid, and gives the id of the place for its chart.
function addFigure(grid, title, note) {
  const figure = byId("figure").content.firstElementChild.cloneNode(true);
  figure.querySelector("b").textContent = title;
  figure.querySelector("span").textContent = note;
  figure.querySelector("div").id = `${grid}-${byId(grid).children.length}`;
  return byId(grid).appendChild(figure).querySelector("div").id;
}

function drawCurve(id, curve, height, showlegend) {
  const { at, value, lower, upper, learned, flagged, x_limits, y_limits } = curve;
  const traces = [
    { name: "learned", ...learned, mode: "markers", marker: { color: "#7d8998", size: 4, opacity: 0.5 } },
    bandTrace([at.flatMap((x, i) => (lower[i] === null ? [] : [[x, lower[i], upper[i]]]))]),
    {
      name: "flagged",
      x: flagged.x,
      y: flagged.y.map((y) => onAxis(y, y_limits)),
      customdata: flagged.y,
      mode: "markers",
      marker: {
        color: RED,
        size: flagged.y.map((y) => (onAxis(y, y_limits) === y ? 4 : 9)),
        symbol: flagged.y.map((y) => flagSymbol(y, y_limits, "down", "up") ?? "circle"),
        line: { width: 0 },
        opacity: 0.7,
      },
      hovertemplate: "%{x}, %{customdata}",
    },
    { name: "curve", x: at, y: value, mode: "lines", line: { color: BLUE, width: 2 } },
  ];
  return draw(id, traces.filter(({ x }) => x.length), {
    height,
    showlegend,
    legend: { itemsizing: "constant", traceorder: "reversed" },
    xaxis: { title: { text: label(curve.feature) }, range: x_limits },
    yaxis: { title: { text: label(byId("curves").dataset.axis) }, range: y_limits },
  });
}

function drawSeason(id, { period, at, value, in_use }) {
  const unit = period > 2 * DAY ? [DAY, "days"] : period > 7200 ? [3600, "hours"] : [60, "minutes"];
  const isOnClock = period in SEASONS;
  const step = period > DAY ? DAY : DAY / 8;
  const ticks = Array.from({ length: period / step }, (_, index) => index * step);
  const weekday = (seconds) => WEEKDAYS[Math.floor(seconds / DAY) % 7];
  return draw(id, [{
    x: isOnClock ? at : at.map((seconds) => seconds / unit[0]),
    y: value,
    text: at.map((seconds) => (isOnClock ? `${period > DAY ? weekday(seconds) : ""} ${clock(seconds)}` : (seconds / unit[0]).toFixed(1))),
    mode: "lines",
    line: { color: in_use ? BLUE : "#b9c1cc", width: period > DAY ? 1.25 : 2 },
    hovertemplate: "%{text}: %{y}<extra></extra>",
  }], {
    height: 220,
    margin: { t: 10 },
    xaxis: isOnClock ? { tickvals: ticks, ticktext: ticks.map(period > DAY ? weekday : clock), range: [0, period] }
      : { title: { text: `${unit[1]} after the last row` } },
    yaxis: { title: { text: label(byId("seasons").dataset.axis) }, zeroline: true, zerolinecolor: "#c5ccd6" },
  });
}

async function showEffects() {
  const section = byId("effects");
  const index = byId("key").selectedIndex;
  if (!section || section.dataset.shown === `${index}`) return;
  section.dataset.shown = index;
  const { curves, n_curves, seasons, since } = data.effects[index] ?? { curves: [], seasons: [] };
  section.querySelectorAll(".js-plotly-plot").forEach((chart) => Plotly.purge(chart));
  for (const [grid, charts] of Object.entries({ curves, seasons })) {
    byId(grid).replaceChildren();
    byId(grid).parentElement.hidden = !charts.length;
  }
  byId("whose").textContent = byId("key").length > 1 ? byId("key").value : "";
  if (byId("dots")) {
    byId("dots").hidden = !Number.isInteger(since);
    byId("since").textContent = minute(since ?? 0);
  }
  byId("not-drawn").hidden = index < data.effects.length;
  byId("too-few").hidden = curves.length + seasons.length > 0 || !byId("not-drawn").hidden;
  byId("more-curves").textContent =
    n_curves > curves.length ? `${curves.length} of ${n_curves} curves are drawn.` : "";
  // A chart takes its width from the grid, so every figure is in place before any is drawn.
  const curveIds = curves.map(({ feature, in_use }) =>
    addFigure("curves", feature, in_use ? "" : "· a straight line predicts as well"));
  const seasonIds = seasons.map(({ period, length, in_use }) =>
    addFigure("seasons", SEASONS[period] ?? `A cycle of ${length}`, in_use ? "" : "· not in use: it does not improve the predictions"));
  await Promise.all([
    ...curves.map((curve, i) => drawCurve(curveIds[i], curve, curves.length > 1 ? 300 : 440, curves.length < 3)),
    ...seasons.map((season, i) => drawSeason(seasonIds[i], season)),
  ]);
}
