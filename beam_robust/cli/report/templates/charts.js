// What both reports draw with: the data, the look, the heat map and the tables' links.
"use strict";

const data = JSON.parse(byId("data").textContent);
const RED = "#c9302c";
const BLUE = "#2463b4";
const REACH = 2; // how many axis lengths away a flagged value may lie and still be drawn in place

// Plotly reads a subset of HTML in every label, so users' text is escaped for it.
function label(text, length = 40) {
  const short = text.length > length ? text.slice(0, length - 1) + "…" : text;
  return short.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

// Labels for keys. One that must be cut keeps the part in which it first differs from the others.
function keyLabels(keys, length) {
  const shared = (a, b) => a.split("").findIndex((character, at) => character !== b[at]);
  const part = (key, from, room) => (from ? "…" : "") + key.slice(from, from + room) + (from + room < key.length ? "…" : "");
  return keys.map((key) => {
    const last = Math.max(0, ...keys.map((other) => (other === key ? 0 : shared(`${key}\0`, other))));
    if (key.length <= length || last < length - 1) return label(key, length);
    return label(part(key, Math.min(last - (length >> 1), key.length - length + 1), length - 1), Infinity);
  });
}

// Plotly shows a number in the reader's time zone, and text as it is written.
const utc = (milliseconds) => new Date(milliseconds).toISOString().slice(0, -1).replace("T", " ");
const minute = (milliseconds) => utc(milliseconds).replace(/(:00)?\.000$/, "");

// The value, or the place just inside the axis that stands for it.
function onAxis(value, [low, high]) {
  const inset = 0.03 * (high - low);
  return value < low ? low + inset : value > high ? high - inset : value;
}

function flagSymbol(value, [low, high], below, above) {
  return value < low ? `triangle-${below}` : value > high ? `triangle-${above}` : null;
}

// The range that holds all of `shown`, and those of `flagged` that are near enough.
function rangeOf(shown, flagged = []) {
  const ends = (values) => [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
  const length = ([low, high]) => high - low || Math.abs(high) || 1;
  const core = ends(shown.length ? shown : flagged.length ? flagged : [0]);
  const near = flagged.filter((value) => Math.abs(value - (core[0] + core[1]) / 2) < (REACH + 0.5) * length(core));
  const [low, high] = ends([...core, ...near]);
  return [low - 0.08 * length([low, high]), high + 0.08 * length([low, high])];
}

const digits = (value) => value?.toLocaleString("en", { maximumSignificantDigits: 15 }) ?? "nothing";

const shade = ({ start, stop }, color = "#fdeceb", width = 12) => ({
  type: "rect", layer: "below", x0: utc(start), x1: utc(stop), yref: "paper", y0: 0, y1: 1,
  fillcolor: color, line: { color, width },
});

// An incident's span, and the bound that it passed if it is a limit's.
function marksOf(span, limit, [low, high]) {
  const bound = {
    type: "line", xref: "paper", x0: 0, x1: 1, y0: limit, y1: limit, line: { color: RED, width: 1, dash: "dash" },
    label: { text: `limit ${digits(limit)}`, textposition: "start", yanchor: 2 * limit > low + high ? "top" : "bottom", font: { color: RED, size: 11 } },
  };
  return [...(span ? [shade(span)] : []), ...(limit === undefined ? [] : [bound])];
}

// The value of a point that is beyond the axis.
const valueNote = (x, value, range) => ({
  x, y: onAxis(value, range), text: digits(value), font: { color: RED }, showarrow: false, yshift: value > range[1] ? -16 : 16,
});

// A band in pieces, each a list of [x, lower, upper].
function bandTrace(pieces) {
  const outline = pieces.filter((piece) => piece.length).flatMap((piece) => [
    ...piece.map(([x, lower]) => [x, lower]),
    ...piece.map(([x, , upper]) => [x, upper]).reverse(),
    [null, null],
  ]);
  return {
    name: "95% interval",
    x: outline.map(([x]) => x),
    y: outline.map(([, y]) => y),
    mode: "none",
    fill: "toself",
    fillcolor: "rgba(36, 99, 180, 0.22)",
    hoverinfo: "skip",
  };
}

const SMALL = { height: 150, showlegend: false, margin: { t: 6, b: 20 } };
const isHandheld = () => document.body.clientWidth < 600 || matchMedia("(pointer: coarse)").matches;

function draw(id, traces, layout) {
  const axis = { gridcolor: "#edf0f3", zeroline: false, automargin: true, exponentformat: "e" };
  const look = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#3c4857" },
    margin: { l: 60, r: 10, t: 28, b: 30 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { ...axis, tickangle: 0, nticks: Math.min(Math.max(Math.round(byId(id).clientWidth / 130), 3), 9) },
    yaxis: axis,
    dragmode: isHandheld() ? false : "zoom", // There, a swipe must scroll the page.
  };
  return Plotly.react(byId(id), traces, { template: { layout: look }, ...layout }, {
    responsive: true,
    displaylogo: false,
    showTips: false,
    displayModeBar: isHandheld() ? false : "hover",
    modeBarButtons: [["zoom2d", "pan2d", "toImage"]],
    doubleClick: "autosize",
  });
}

function drawHeatMap() {
  const { start, width, lanes, n_rows, flagged } = data.heat;
  const named = (length) => keyLabels(lanes.map(({ key }) => key), length).map((name, lane) =>
    (lanes[lane].n_keys > 1 ? `<i>${digits(lanes[lane].n_keys)} others</i>` : name));
  const names = named(40);
  const isNarrow = byId("heat").clientWidth < 600;
  // The last lane may stand for many keys. Their mean keeps it on the others' scale.
  const depth = flagged.map((counts, lane) => counts.map((count, bin) =>
    n_rows[lane][bin] ? Math.log1p(count / lanes[lane].n_keys) : null));
  return draw("heat", [{
    type: "heatmap",
    x: flagged[0].map((_, bin) => utc(start + (bin + 0.5) * width)),
    z: depth,
    zmin: 0,
    zmax: Math.max(Math.log1p(4), ...depth.flat()),
    colorscale: [[0, "#e9edf1"], [0.12, "#fbdcc4"], [0.55, "#e8683f"], [1, "#8c1513"]],
    showscale: false,
    xgap: isNarrow && flagged[0].length > 40 ? 0 : 1,
    ygap: 2,
    text: flagged.map((counts, lane) => counts.map((count, bin) =>
      `${names[lane]}<br>from ${minute(start + bin * width)}<br>${count} of ${n_rows[lane][bin]} rows flagged`)),
    hoverinfo: "text",
    hoverongaps: false,
  }], {
    height: 70 + lanes.length * (lanes.length > 8 ? 18 : 30),
    margin: { l: 10, t: 26, b: 30 },
    xaxis: { type: "date", showgrid: false },
    yaxis: {
      tickvals: names.map((_, lane) => lane),
      ticktext: isNarrow ? named(13) : names,
      autorange: "reversed",
      showgrid: false,
      fixedrange: true,
    },
  });
}

// The blamed feature over time.
function drawCloseUp(id, { from, to, feature, times, values, flagged, limits }, span, limit) {
  const [sound, outliers] = [0, 1].map((flag) => [...values.keys()].filter((row) => flagged[row] === flag));
  const range = rangeOf([...limits, limit ?? limits[0]], outliers.map((row) => values[row]));
  const dots = (rows, marker) => ({
    x: rows.map((row) => utc(times[row])),
    y: rows.map((row) => onAxis(values[row], range)),
    text: rows.map((row) => `${minute(times[row])}<br>${digits(values[row])}`),
    hoverinfo: "text",
    mode: "markers",
    marker: { ...marker, symbol: rows.map((row) => flagSymbol(values[row], range, "down", "up") ?? "circle") },
  });
  const worst = outliers.filter((row) => times[row] === span.at && onAxis(values[row], range) !== values[row]);
  return draw(id, [dots(sound, { color: "#9aa5b3", size: 4 }), dots(outliers, { color: RED, size: 7 })], {
    ...SMALL,
    xaxis: { type: "date", range: [utc(from), utc(to)] },
    yaxis: { title: { text: label(feature, 16) }, range },
    shapes: marksOf(span, limit, range),
    annotations: worst.slice(0, 1).map((row) => valueNote(utc(times[row]), values[row], range)),
  });
}

// Draws the chart of each notice that is in view and has none yet.
async function drawCards(drawOther) {
  for (const place of document.querySelectorAll(".close-up:empty:not(details:not([open]) *)")) {
    const { address, rank, limit } = place.dataset;
    const { index, span } = readAddress(address);
    const [closeUp, bound] = [data.close_ups[rank], limit && +limit];
    await (closeUp ? drawCloseUp(place.id, closeUp, span, bound) : drawOther(place.id, data.series[index], span, bound));
  }
}

// An address such as #3 names a key's chart, #3,all the whole of it, and #3,start,stop,at a span in it.
function readAddress(address) {
  const [index, start, stop, at] = address.slice(1).split(",").map(Number);
  return { index: byId("key").options[index] ? index : 0, span: at === undefined ? undefined : { start, stop, at } };
}

// Shows an address, even the present one: the reader may have zoomed since.
function openChart(address) {
  if (location.hash === address) dispatchEvent(new Event("hashchange"));
  else location.hash = address;
  goTo(byId("chart"));
}

// `show(span)` draws the picked key. The address is the only state, so Back and links work.
async function start(show, drawOther) {
  const follow = () => {
    const { index, span } = readAddress(location.hash || data.opening || "#0");
    byId("key").selectedIndex = index;
    for (const row of document.querySelectorAll(".chosen")) row.classList.remove("chosen");
    document.querySelector(`tr a[href="${CSS.escape(location.hash)}"]`)?.closest("tr").classList.add("chosen");
    return show(span);
  };
  addEventListener("hashchange", follow);
  byId("key").addEventListener("change", () => (location.hash = byId("key").selectedIndex));
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-chart]") ?? event.target.closest("tr")?.querySelector("a[data-chart]");
    if (!link) return;
    event.preventDefault(); // Following an address that names no element would drop the focus.
    openChart(link.hash);
  });
  for (const more of document.querySelectorAll("#alerts details")) more.addEventListener("toggle", () => drawCards(drawOther));
  for (const step of [() => drawCards(drawOther), follow, drawHeatMap]) await step();
  document.body.classList.add("drawn");
}
