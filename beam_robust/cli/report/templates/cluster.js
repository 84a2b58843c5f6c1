// One key's windows: the points of one over the usual ones, and the centers of all.
const COLORS = ["#2463b4", "#e89a2c", "#2a9d6f", "#8659c9", "#27a9c9", "#8c6d46", "#d16ba5", "#a3b12b"];
const GREY = "#c3cad3";
const USUAL_POINTS = 1500; // drawn behind a window, from the windows before it
const MOST_TRACKS = 12;

const series = () => data.series[byId("key").selectedIndex];
const isTimed = data.features.length === 1; // Its points are then drawn against time.
const fixed = ([minallowed, maxallowed]) => ({ minallowed, maxallowed });
const rowsOf = (pane, test) => [...pane.clusters.keys()].filter((row) => test(pane.clusters[row]));

// Each id's color, which no id that ever shares a window with it has.
function colorsOf({ windows }) {
  const rivals = new Map();
  for (const { ids } of windows) {
    for (const id of ids) {
      if (!rivals.has(id)) rivals.set(id, new Set());
      for (const other of ids) rivals.get(id).add(other);
    }
  }
  const places = new Map();
  for (const [id, others] of rivals) {
    const taken = new Set([...others].map((other) => places.get(other)));
    let place = id % COLORS.length;
    if (taken.has(place)) for (place = 0; taken.has(place); ) place++;
    places.set(id, place);
  }
  return (id) => COLORS[places.get(id)] ?? `hsl(${40 + ((places.get(id) * 173.1) % 280)}, 55%, ${30 + (places.get(id) % 3) * 14}%)`;
}
const color = (id, own = series()) => (own.colors ??= colorsOf(own))(id);

// The sound points of the windows before this one, as a column for each feature and one for the time.
function usualBefore({ windows }, index) {
  const panes = windows.slice(0, index).filter((pane) => pane.clusters.some((id) => id >= 0)).slice(isTimed ? -2 : -30);
  const rows = panes.flatMap((pane) => rowsOf(pane, (id) => id >= 0).map((row) => [pane, row]));
  const stride = Math.max(rows.length / USUAL_POINTS, 1);
  const kept = rows.filter((_, place) => place % stride < 1);
  const columns = data.features.map((_, feature) => kept.map(([pane, row]) => pane.points[feature][row]));
  return { columns, times: isTimed ? kept.map(([pane, row]) => utc(pane.times[row])) : [] };
}

function explain(text) {
  byId("caption").textContent = text;
  return draw("points", [], { height: 420 });
}

function caption(pane) {
  const drawn = pane.clusters.length;
  const which =
    !drawn ? ". Only its centers are drawn: the page has none of its points" :
    drawn < pane.n_rows ? `, of which ${digits(drawn)} ${drawn > 1 ? "are" : "is"} drawn` : "";
  const when = `${minute(pane.start)} to ${minute(pane.stop)}${pane.earlier ? ", from an earlier run" : ""}`;
  return `${when}: ${digits(pane.n_outliers)} flagged in ${digits(pane.n_rows)} rows${which}.`;
}

function drawPoints(id, own, index, across, up, layout) {
  const pane = own.windows[index];
  const [sound, outliers] = [rowsOf(pane, (id) => id >= 0), rowsOf(pane, (id) => id < 0)];
  const usual = usualBefore(own, index);
  const [xRange, yRange] = [across, up].map((feature) => {
    const [values, [low, high]] = [pane.points[feature], own.limits[feature]];
    const behind = usual.columns[feature].filter((value) => low <= value && value <= high);
    const shown = [...sound.map((row) => values[row]), ...pane.centers[feature], ...behind];
    return rangeOf(shown, outliers.map((row) => values[row]));
  });
  const [x, y] = [isTimed ? (pane.times ?? []).map(utc) : pane.points[across], pane.points[up]];
  const axis = (feature, range) => ({ title: { text: label(data.features[feature], layout.height / 10) }, autorangeoptions: fixed(range) });
  const isNew = (id) => index > 0 && pane.new_ids?.includes(id);
  return draw(id, [
    {
      name: "earlier windows",
      x: isTimed ? usual.times : usual.columns[across],
      y: usual.columns[up],
      mode: "markers",
      marker: { color: GREY, size: 5 },
      hoverinfo: "skip",
    },
    ...pane.ids.map((id, place) => {
      const rows = rowsOf(pane, (other) => other === id);
      return {
        name: `${isNew(id) ? "new " : ""}cluster ${id} (${digits(pane.sizes[place])})`,
        x: rows.map((row) => x[row]),
        y: rows.map((row) => y[row]),
        mode: "markers",
        marker: { color: color(id, own), size: 6, opacity: 0.6 },
        hovertemplate: `${isTimed ? "%{x}" : "%{x:.10~g}"}, %{y:.10~g}<extra></extra>`,
      };
    }),
    {
      name: "outliers",
      x: outliers.map((row) => (isTimed ? x[row] : onAxis(x[row], xRange))),
      y: outliers.map((row) => onAxis(y[row], yRange)),
      text: outliers.map((row, place) => [
        minute(pane.times[isTimed ? row : place]),
        ...data.features.map((name, feature) => `${label(name)}: ${pane.points[feature][row]}`),
      ].join("<br>")),
      hoverinfo: "text",
      mode: "markers",
      marker: {
        color: RED,
        size: 9,
        symbol: outliers.map((row) =>
          flagSymbol(y[row], yRange, "down", "up") ?? flagSymbol(x[row], xRange, "left", "right") ?? "x"),
      },
    },
    {
      name: "centers",
      x: isTimed ? pane.ids.map(() => utc((pane.start + pane.stop) / 2)) : pane.centers[across],
      y: pane.centers[up],
      mode: "markers",
      marker: { color: pane.ids.map((id) => color(id, own)), size: 14, symbol: "diamond", line: { color: "#1d2733", width: 2 } },
    },
  ], {
    ...layout,
    xaxis: isTimed ? { type: "date" } : axis(across, xRange),
    yaxis: axis(up, yRange),
    annotations: isTimed ? [] : [...pane.ids.keys()].filter((place) => isNew(pane.ids[place])).map((place) => (
      { x: pane.centers[across][place], y: pane.centers[up][place], text: "new", ax: -44, ay: 0, standoff: 9, bgcolor: "white" })),
  });
}

function drawPicked() {
  const index = +byId("window").value;
  const pane = series().windows[index];
  byId("caption").textContent = caption(pane);
  byId("window").ariaValueText = minute(pane.start);
  return Promise.all([
    drawPoints("points", series(), index, byId("x").selectedIndex, byId("y").selectedIndex, { height: 420 }),
    Plotly.relayout("centers", { shapes: [shade(pane, "#e0edfc", 2)] }),
  ]);
}

const windowAt = ({ windows }, time) => windows.findIndex(({ start, stop }) => start <= time && time < stop);

// The two features in which a new cluster lies furthest from those of the window before. It is one of
// the centers, or else the bulk of the outliers.
function tellingAxes({ windows, limits }, index) {
  const [pane, before] = [windows[index], windows[index - 1] ?? windows[index]];
  const outliers = rowsOf(pane, (id) => id < 0);
  const middle = (values) => outliers.map((row) => values[row]).sort((a, b) => a - b)[outliers.length >> 1];
  const places = pane.centers.map((centers, feature) => [...centers, ...(outliers.length > 2 ? [middle(pane.points[feature])] : [])]);
  const gap = (feature, place, old) => (places[feature][place] - before.centers[feature][old]) / (limits[feature][1] - limits[feature][0]);
  const apart = (pair) => Math.max(...places[0].map((_, place) =>
    Math.min(...before.ids.map((_, old) => Math.hypot(...pair.map((feature) => gap(feature, place, old)))))));
  const pairs = limits.flatMap((_, across) => limits.slice(0, across).map((_, up) => [across, up]));
  return pairs.reduce((best, pair) => (apart(pair) > apart(best) ? pair : best), pairs[0] ?? [0, 0]);
}

// Beside a new cluster's notice goes its window.
function drawItsWindow(id, own, span) {
  const index = windowAt(own, span.at);
  if (index < 0 || byId(id).dataset.kind !== "new cluster") return byId(id).remove();
  return drawPoints(id, own, index, ...tellingAxes(own, index), { ...SMALL, height: 220 });
}

// One trace for each color, not for each cluster: a long run has thousands of ids.
function centerLines(feature) {
  const tracks = new Map();
  series().windows.forEach((pane) => pane.ids.forEach((id, place) => {
    if (!tracks.has(id)) tracks.set(id, []);
    const track = tracks.get(id);
    if (track.at(-1)?.stop < pane.start) track.push(null); // No line bridges its absence.
    track.push({ id, stop: pane.stop, start: pane.start, value: pane.centers[feature][place] });
  }));
  return [...new Set([...tracks.keys()].map((id) => color(id)))].map((tint) => {
    const ids = [...tracks.keys()].filter((id) => color(id) === tint);
    const stops = ids.flatMap((id) => [...tracks.get(id), null]);
    return {
      name: `cluster ${ids.slice(0, 3).join(", ")}${ids.length > 3 ? ", …" : ""}`,
      legendgroup: tint,
      showlegend: feature === 0,
      x: stops.map((stop) => stop && utc((stop.start + stop.stop) / 2)),
      y: stops.map((stop) => stop?.value ?? null),
      customdata: stops.map((stop) => stop && [stop.id, stop.start]),
      yaxis: `y${feature ? feature + 1 : ""}`,
      mode: "lines+markers",
      line: { color: tint, width: 1.5 },
      marker: { size: 4 },
      hovertemplate: "cluster %{customdata[0]}: %{y:.10~g}<br>%{x}<extra></extra>",
    };
  });
}

async function drawCenters() {
  const features = data.features.slice(0, MOST_TRACKS);
  const layout = {
    height: 90 + 130 * features.length,
    showlegend: true,
    legend: { tracegroupgap: 0 },
    grid: { rows: features.length, columns: 1, ygap: 0.12 },
    xaxis: { type: "date" },
  };
  features.forEach((name, feature) => {
    layout[`yaxis${feature ? feature + 1 : ""}`] = { // The points' spread keeps a center's jitter small.
      title: { text: label(name, 18) },
      autorangeoptions: { include: series().limits[feature] },
    };
  });
  const chart = await draw("centers", features.flatMap((_, feature) => centerLines(feature)), layout);
  chart.removeAllListeners("plotly_click");
  chart.on("plotly_click", ({ points }) => openAt(byId("key").selectedIndex, points[0].customdata[1]));
}

const addressAt = (index, time) => `#${[index, time, time, time]}`;
const openAt = (index, time) => openChart(addressAt(index, time));

// Of these windows, the latest with the most outliers. One that has its points comes first.
function worstOf(windows) {
  const merit = (pane) => (pane.earlier ? -1 : 2 * pane.n_outliers + (pane.clusters.length > 0));
  return windows.reduce((worst, pane) => (merit(pane) >= merit(worst) ? pane : worst), windows[0]);
}

async function showWindow(span) {
  await drawCenters();
  const { windows } = series();
  const pane = span ? windows[windowAt(series(), span.at)] : worstOf(windows);
  byId("window").max = windows.length - 1;
  if (!pane) return explain(`The page has no window of this key at ${minute(span.at)}. Any that it has is in the centers folder.`);
  byId("window").value = windows.indexOf(pane);
  const blamed = data.blamed[[byId("key").selectedIndex, span?.start]];
  if (blamed !== undefined && ![byId("x"), byId("y")].some((axis) => axis.selectedIndex === blamed)) {
    byId("y").selectedIndex = blamed;
  }
  if (document.querySelector(`[data-kind="new cluster"][data-address="${CSS.escape(location.hash || data.opening)}"]`)) {
    [byId("x").selectedIndex, byId("y").selectedIndex] = tellingAxes(series(), windows.indexOf(pane));
  }
  return drawPicked();
}

function openCell({ points: [{ pointIndex: [lane, cell] }] }) {
  const { start, width, lanes } = data.heat;
  const index = lanes[lane].n_keys > 1 ? -1 : data.series.findIndex(({ key }) => key === lanes[lane].key);
  if (index < 0) {
    goTo(byId("chart"));
    return explain("That line is not of one key with a chart. Pick a key above, or run the command on its rows alone.");
  }
  const from = start + cell * width;
  const inside = data.series[index].windows.filter((pane) => from <= pane.start && pane.start < from + width);
  openAt(index, worstOf(inside)?.start ?? from);
}

byId("x").selectedIndex = Math.min(1, data.features.length - 1);
for (const id of ["x", "y", "window"]) byId(id).addEventListener("input", drawPicked);
byId("window").addEventListener("change", ({ target }) =>
  history.replaceState(null, "", addressAt(byId("key").selectedIndex, series().windows[target.value].start)));
data.opening = document.querySelector("a[data-chart]:not(#keys a, #changes a, .alert:has(.silence) a, tr:has(.silence) a)")?.hash;
start(showWindow, drawItsWindow).then(() => byId("heat").on("plotly_click", openCell));
