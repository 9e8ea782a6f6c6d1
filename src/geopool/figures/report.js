// The report's controls, chart and tables. Users' text enters the page only as text nodes,
// and Plotly, which reads a subset of HTML, only through `plain`.
"use strict";

(() => {
  const byId = (id) => document.getElementById(id);
  const contents = JSON.parse(byId("contents").textContent);
  const MOST_OPTIONS = 500; // A longer dimension gets a slider.
  const MOST_MARKS = 2000; // Each is an element of the page.
  const MOST_DOTS = 5000; // So is each of these.
  const FEW_ROWS = 6;
  const LINE = "#0072B2";
  const DIVERGING = [[0, "#2166ac"], [0.5, "#f7f7f7"], [1, "#b2182b"]];
  const MARKS = [
    { name: "tied with the best", symbol: "circle", size: 7 },
    { name: "best", symbol: "star", size: 15 },
    { name: "its sign is not settled", symbol: "x-thin", size: 6 },
  ];
  const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };
  const state = { measure: null, x: null, y: null, key: null, log: false, at: new Map() };
  const chart = byId("chart");
  let drawn; // What the chart shows: see `heatMap`.
  let pointed = null; // The [column, row] whose value is being read.

  const plain = (text) => text.replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);
  const axisLabels = new Map(contents.axisLabels);
  const called = (name) => axisLabels.get(name) ?? name;
  const digits = (value, count) => String(Number(value.toPrecision(count)));
  const valuesOf = (dim) => contents.labels[dim].values;
  const numeric = (dim) => contents.labels[dim].numeric;
  const written = (value) => (typeof value === "number" ? digits(value, 7) : value ?? "unset");
  const label = (dim, n) => written(valuesOf(dim)[n]);
  const scattered = (dim) => dim !== null && contents.labels[dim].scattered;

  // The keys that lie along a dimension, as a point's do.
  const keysOf = (dim) => contents.labels[dim].keys;
  const settings = (dim, n) =>
    Object.entries(keysOf(dim)).map(([name, { values }]) => `${name} = ${written(values[n])}`);
  const fullLabel = (dim, n) => [label(dim, n), ...settings(dim, n)].join(", ");

  function element(tag, ...children) {
    const made = document.createElement(tag);
    made.append(...children);
    return made;
  }

  function unpack(text, Type) {
    const letters = atob(text);
    const bytes = new Uint8Array(letters.length);
    for (let n = 0; n < bytes.length; n++) bytes[n] = letters.charCodeAt(n);
    return new Type(bytes.buffer);
  }

  // A dimension's places, with numbers rising.
  function places(dim) {
    const values = valuesOf(dim);
    const all = [...values.keys()];
    return numeric(dim) ? all.sort((a, b) => values[a] - values[b]) : all;
  }

  function chooseMeasure(measure) {
    measure.data ??= {
      mean: unpack(measure.mean, Float64Array),
      sem: measure.sem && unpack(measure.sem, Float64Array),
      marks: measure.marks && unpack(measure.marks, Uint8Array),
    };
    state.measure = measure;
    for (const [dim, n] of Object.entries(measure.opening)) state.at.set(dim, state.at.get(dim) ?? n);
    const free = measure.axes;
    if (free.includes(measure.time)) [state.x, state.y] = [measure.time, null];
    if (!free.includes(state.x)) [state.x, state.y] = [free[0] ?? null, free[1] ?? null];
    if (scattered(state.x)) state.y = null;
    if (state.y !== null && !free.includes(state.y)) state.y = null;
  }

  // The view is kept in the address, which also keeps a browser's history from mixing two.
  function writeAddress() {
    const { measure, x, y, key, log } = state;
    const view = new URLSearchParams({ measure: measure.name, x: x ?? "", y: y ?? "" });
    if (key !== null) view.set("key", key);
    if (log) view.set("log", "true");
    for (const dim of slicedDims()) view.set(`at.${dim}`, valuesOf(dim)[placeIn(dim)]);
    history.replaceState(null, "", `#${view}`);
  }

  function readAddress() {
    const view = new URLSearchParams(location.hash.slice(1));
    Object.assign(state, { x: null, y: null, log: view.get("log") === "true", at: new Map() });
    for (const dim of Object.keys(contents.labels).filter((dim) => view.has(`at.${dim}`))) {
      const n = valuesOf(dim).findIndex((value) => String(value) === view.get(`at.${dim}`));
      if (n >= 0) state.at.set(dim, n);
    }
    const { measures } = contents;
    chooseMeasure(measures.find(({ name }) => name === view.get("measure")) ?? measures[0]);
    const [x, y] = ["x", "y"].map((role) => freeDims().find((dim) => dim === view.get(role)));
    if (x) [state.x, state.y] = [x, (y !== x && y) || null];
    state.key = (scattered(state.x) && dotKeys().find((key) => key === view.get("key"))) || null;
    show();
  }

  const placeIn = (dim) => state.at.get(dim) ?? 0;
  const slicedDims = () => freeDims().filter((dim) => dim !== state.x && dim !== state.y);

  function freeDims() {
    return state.measure.dims.filter((dim) => valuesOf(dim).length > 1);
  }

  function selector(id, name, options, chosen, change) {
    const select = element("select", ...options.map((option) => element("option", option)));
    Object.assign(select, { id, autocomplete: "off" });
    select.selectedIndex = chosen;
    select.onchange = () => {
      change(select.selectedIndex);
      show();
      byId(id).focus();
    };
    return element("label", name, select);
  }

  function slicer(dim, id) {
    const order = places(dim);
    const chosen = order.indexOf(placeIn(dim));
    const change = (n) => state.at.set(dim, order[n]);
    if (order.length <= MOST_OPTIONS) {
      return selector(id, dim, order.map((n) => fullLabel(dim, n)), chosen, change);
    }
    const name = element("span", `${dim} = ${fullLabel(dim, order[chosen])}`);
    const slider = element("input");
    Object.assign(slider, { id, type: "range", autocomplete: "off", max: order.length - 1, value: chosen });
    slider.oninput = () => {
      change(slider.valueAsNumber);
      name.textContent = `${dim} = ${fullLabel(dim, state.at.get(dim))}`;
      showChart();
    };
    return element("label", name, slider);
  }

  function showControls() {
    const { measures } = contents;
    const free = freeDims();
    const others = [null, ...free.filter((dim) => dim !== state.x)];
    const keys = scattered(state.x) && state.y === null && dotKeys();
    const controls = [
      selector("measure", "measure", measures.map((m) => m.name), measures.indexOf(state.measure),
        (n) => chooseMeasure(measures[n])),
      free.length > 1 && selector("x", "across", free, free.indexOf(state.x), (n) => {
        if (state.y === free[n]) state.y = state.x;
        state.x = free[n];
      }),
      free.length > 1 && selector("y", "up", others.map((dim) => dim ?? "(the measure)"),
        others.indexOf(state.y), (n) => (state.y = others[n])),
      keys && selector("key", "placed by", keys, keys.indexOf(state.key ?? keys[0]),
        (n) => (state.key = keys[n])),
      ...free.map((dim, n) => dim !== state.x && dim !== state.y && slicer(dim, `slice-${n}`)),
      selector("values", "values", ["linear", "logarithmic"], +state.log, (n) => (state.log = n > 0)),
    ];
    byId("controls").replaceChildren(...controls.filter(Boolean));
  }

  // A function from places along x and y to a cell's number, at the selectors' other places.
  function numbering() {
    let [first, stride, alongX, alongY] = [0, 1, 0, 0];
    for (const dim of [...state.measure.dims].reverse()) {
      if (dim === state.x) alongX = stride;
      else if (dim === state.y) alongY = stride;
      else first += stride * placeIn(dim);
      stride *= valuesOf(dim).length;
    }
    return (x, y) => first + x * alongX + y * alongY;
  }

  function hoverText(cell, x, y) {
    const { name, data } = state.measure;
    const where = [[state.x, x], [state.y, y]].filter(([dim]) => dim !== null);
    const error = data.sem ? ` ± ${digits(data.sem[cell], 2)}` : "";
    const mark = MARKS[(data.marks?.[cell] ?? 0) - 1]?.name ?? [];
    const lines = where.flatMap(([dim, n]) => [`${dim} = ${label(dim, n)}`, ...settings(dim, n)]);
    const value = Number.isNaN(data.mean[cell]) ? "no value" : digits(data.mean[cell], 5) + error;
    return [...lines, `${name} = ${value}`].concat(mark).join("\n");
  }

  // Made only for the cell under the pointer, since a chart may have a million.
  function point(place) {
    const tip = byId("hover");
    tip.hidden = (pointed = place) === null;
    if (tip.hidden) return;
    tip.textContent = drawn.describe(...place);
    const { xaxis, yaxis } = chart._fullLayout;
    const [x, y] = drawn.locate(...place).map((at, n) => {
      const axis = [xaxis, yaxis][n];
      return axis._offset + Math.min(Math.max(axis.d2p(at) || 0, 0), axis._length);
    });
    const left = x > chart.offsetWidth / 2 ? Math.max(x - tip.offsetWidth - 8, 0) : x + 8;
    Object.assign(tip.style, { left: `${left}px`, top: `${y + 8}px` });
  }

  const pointAt = ({ points: [{ pointNumber: n }] }) => point(n.length ? [n[1], n[0]] : [n, 0]);

  function step(event) {
    if (event.key === "Escape") point(null);
    if (!Object.hasOwn(ARROWS, event.key)) return;
    event.preventDefault();
    const moved = pointed?.map((at, n) => at + ARROWS[event.key][n]) ?? [0, 0];
    point(moved.map((at, n) => Math.min(Math.max(at, 0), drawn.size[n] - 1)));
  }

  // An axis on which the cells are evenly spaced, whatever their values.
  function cellAxis(dim, order) {
    const step = Math.ceil(order.length / (dim !== null && numeric(dim) ? 12 : 40));
    const tickvals = dim === null ? [] : [...order.keys()].filter((n) => n % step === 0);
    const ticktext = tickvals.map((n) => plain(label(dim, order[n])));
    const range = [-0.5, order.length - 0.5];
    return { ...titled(dim ?? ""), tickvals, ticktext, range, showgrid: false, zeroline: false };
  }

  const titled = (name) =>
    ({ title: { text: plain(called(name)), standoff: 12 }, automargin: true });
  // With more ticks than this, the labels between the powers of ten run together.
  const scale = (log) => (log ? { type: "log", nticks: 7, minorloglabels: "complete" } : { type: "linear" });

  // `points` holds [cell, x, y] for each cell that is drawn.
  function markers(points) {
    const { marks } = state.measure.data;
    return MARKS.slice(0, state.measure.signed ? 3 : 2).map(({ symbol, size }, kind) => {
      const all = marks ? points.filter(([cell]) => marks[cell] === kind + 1) : [];
      const marked = all.filter((_, n) => n % Math.ceil(all.length / MOST_MARKS) === 0);
      state.thinned ||= marked.length < all.length;
      const marker = { symbol, size, color: "white", line: { color: "black", width: 1 } };
      const [x, y] = [1, 2].map((n) => marked.map((point) => point[n]));
      return { type: "scatter", mode: "markers", x, y, marker, hoverinfo: "skip" };
    });
  }

  // Each chart gives its traces and layout, its columns and rows, and the text and place of each.
  function heatMap() {
    const { name, data, signed } = state.measure;
    const [xs, ys, cell] = [places(state.x), places(state.y), numbering()];
    const grid = (read) => ys.map((y, row) => xs.map((x, n) => read(cell(x, y), n, row)));
    const shade = (value) => (state.log ? Math.log10(value) : value);
    const z = grid((at) => (Number.isFinite(shade(data.mean[at])) ? shade(data.mean[at]) : null));
    const title = { text: plain(`${state.log ? "log₁₀ " : ""}${called(name)}`), side: "right" };
    const colorbar = { title, thickness: 14 };
    const map = { type: "heatmap", z, hoverinfo: "none", colorbar };
    const colours = signed && !state.log ? { colorscale: DIVERGING, zmid: 0 } : { colorscale: "Viridis" };
    const points = grid((at, n, row) => data.marks?.[at] && [at, n, row]).flat().filter(Boolean);
    const layout = { xaxis: cellAxis(state.x, xs), yaxis: cellAxis(state.y, ys), plot_bgcolor: "#ddd" };
    const none = state.log ? "no value above 0" : "no finite value";
    return {
      traces: [{ ...map, ...colours }, ...markers(points)],
      layout,
      size: [xs.length, ys.length],
      describe: (n, row) => hoverText(cell(xs[n], ys[row]), xs[n], ys[row]),
      locate: (n, row) => [n, row],
      note: z.some((row) => row.includes(null)) && `Grey: ${none}.`,
    };
  }

  function lineChart() {
    const { name, data } = state.measure;
    const ordered = state.x !== null && numeric(state.x);
    const [order, cell] = [state.x === null ? [0] : places(state.x), numbering()];
    const cells = order.map((n) => cell(n, 0));
    const x = ordered ? order.map((n) => valuesOf(state.x)[n]) : order;
    const y = cells.map((at) => data.mean[at]);
    const mode = !ordered ? "markers" : order.length > 100 ? "lines" : "lines+markers";
    const line = { type: "scatter", mode, x, y, hoverinfo: "none", marker: { color: LINE } };
    const errors = data.sem && cells.map((at) => data.sem[at]);
    if (errors && mode !== "lines") line.error_y = { array: errors, thickness: 1, width: 0 };
    const band = (errors && mode === "lines" ? [-1, 1] : []).map((side) => ({
      ...{ type: "scatter", mode, x, y: y.map((mean, n) => mean + side * errors[n]) },
      ...{ fill: side > 0 ? "tonexty" : "none", line: { width: 0, color: LINE }, hoverinfo: "skip" },
    }));
    const xaxis = ordered ? titled(state.x) : cellAxis(state.x, order);
    const yaxis = { ...titled(name), ...scale(state.log) };
    return {
      traces: [line, ...markers(cells.map((at, n) => [at, x[n], y[n]])), ...band],
      layout: { xaxis, yaxis },
      size: [cells.length, 1],
      errors: true,
      describe: (n) => hoverText(cells[n], order[n], 0),
      locate: (n) => [x[n], y[n]],
    };
  }

  const dotKeys = () => [...Object.keys(keysOf(state.x)), state.x];

  // Points that form no grid, as dots placed by one of their keys.
  function dotChart() {
    const { name, data } = state.measure;
    const [key, cell] = [state.key ?? dotKeys()[0], numbering()];
    const { values, numeric: ordered } = keysOf(state.x)[key] ?? contents.labels[state.x];
    const names = ordered ? [] : [...new Set(values)];
    const across = (n) => (ordered ? values[n] : names.indexOf(values[n]));
    const step = Math.ceil(values.length / MOST_DOTS);
    const shown = [...values.keys()].filter((n) => n % step === 0 || data.marks?.[cell(n, 0)] === 2);
    const points = shown.map((n) => [cell(n, 0), across(n), data.mean[cell(n, 0)]]);
    const [x, y] = [1, 2].map((n) => points.map((point) => point[n]));
    const marker = { color: LINE, size: shown.length > 500 ? 3 : 6 };
    const dots = { type: "scatter", mode: "markers", x, y, hoverinfo: "none", marker };
    if (data.sem && shown.length <= 100) {
      dots.error_y = { array: points.map(([at]) => data.sem[at]), thickness: 1, width: 0 };
    }
    const ticks = ordered ? {} : { tickvals: [...names.keys()], ticktext: names.map(plain) };
    const xaxis = { ...titled(key), ...ticks, ...scale(keysOf(state.x)[key]?.log), zeroline: false };
    const yaxis = { ...titled(name), ...scale(state.log) };
    return {
      traces: [dots, ...markers(points)],
      layout: { xaxis, yaxis, hovermode: "closest" },
      size: [shown.length, 1],
      errors: "error_y" in dots,
      describe: (n) => hoverText(cell(shown[n], 0), shown[n], 0),
      locate: (n) => [x[n], y[n]],
      note: step > 1 && `${shown.length} of the ${values.length} points are drawn.`,
    };
  }

  // A picture leaves the page, so it takes along the title, the slice and the key.
  function savePicture() {
    const wrapped = (text) => (text.match(/.{1,125}(\s|$)|.{125}/g) ?? []).map(plain).join("<br>");
    const slice = slicedDims().map((dim) => `${dim} = ${fullLabel(dim, placeIn(dim))}`).join(", ");
    const subtitle = { text: wrapped([contents.picked, slice, contents.unfinished].filter(Boolean).join(". ")) };
    const text = wrapped(byId("caption").textContent);
    const below = { xref: "paper", yref: "paper", x: 0, y: 0, yshift: -70, yanchor: "top" };
    const layout = {
      ...chart.layout,
      title: { text: plain(document.title), subtitle },
      annotations: [{ ...below, text, xanchor: "left", align: "left", showarrow: false }],
      margin: { t: 100, r: 30, b: 100 + 18 * text.split("<br>").length, l: 70 },
    };
    const file = { format: "png", filename: state.measure.name, width: 1000, height: 700, scale: 2 };
    Plotly.downloadImage({ data: chart.data, layout }, file);
  }

  function showChart() {
    state.thinned = false;
    const { name, about, sem, key, better } = state.measure;
    const before = drawn?.axes;
    drawn = (state.y !== null ? heatMap : scattered(state.x) ? dotChart : lineChart)();
    drawn.axes = JSON.stringify([state.x, state.y, drawn.size]);
    byId("value").hidden = state.x !== null;
    byId("value").textContent = state.x === null ? drawn.describe(0) : "";
    byId("picture").hidden = state.x === null;

    // Nothing is dragged until a button asks for it, so that a swipe scrolls the page.
    const looks = { showlegend: false, dragmode: false, margin: { t: 30, r: 10, b: 50, l: 60 } };
    // The buttons are listed, so that no release of Plotly can add one that uploads the chart.
    const save = { name: "save", title: "Save a picture", icon: Plotly.Icons.camera, click: savePicture };
    const modeBarButtons = [[save, "zoom2d", "pan2d", "resetScale2d"]];
    const config = { responsive: true, displaylogo: false, displayModeBar: true, modeBarButtons };
    Plotly.react(chart, drawn.traces, { ...drawn.layout, ...looks, font: { size: 13 } }, config).then(() => {
      point(drawn.axes === before ? pointed : null);
      document.body.dataset.drawn = performance.now();
    });

    byId("caption").textContent = [
      about !== name && `${name}: ${about}.`,
      better && `${better === "low" ? "Lower" : "Higher"} is better.`,
      sem && (drawn.errors || state.x === null ? "Means, ± their standard errors." : "Means over the runs."),
      key,
      drawn.note,
      state.thinned && "Only some of the marks are drawn: point at a cell to see its own.",
      contents.leftOut.length && `Too large for this page: ${contents.leftOut.join(", ")}.`,
    ].filter(Boolean).join(" ");
    writeAddress();
  }

  function showListing(id, listing) {
    const section = byId(id);
    section.hidden = !listing;
    if (!listing) return;
    // On a narrow screen, each cell shows its column's name.
    const cell = (tag) => (text, n) => {
      const made = element(tag, text);
      made.dataset.name = listing.header[n];
      return made;
    };
    const row = (tag) => (cells) => element("tr", ...cells.map(cell(tag)));
    byId(`${id}-title`).textContent = listing.title;
    section.querySelector("thead").replaceChildren(row("th")(listing.header));
    section.querySelector("tbody").replaceChildren(...listing.rows.map(row("td")));
    byId(`${id}-notes`).textContent = listing.notes.join("\n");
  }

  function show() {
    showControls();
    showChart();
    showListing("best", state.measure.best);
  }

  byId("picked").textContent = contents.picked;
  byId("unfinished").textContent = contents.unfinished;
  byId("unfinished").hidden = !contents.unfinished;
  byId("claim").textContent = contents.claim;
  byId("command").textContent = contents.command;
  for (const [name, value] of contents.provenance) {
    byId("provenance").append(element("tr", element("th", name), element("td", value)));
  }
  showListing("findings", contents.findings);
  // A picture says more at first than the rows of a difference, or than a long table.
  if (contents.measures[0].signed) byId("caption").after(byId("findings"));
  else if (contents.findings?.rows.length > FEW_ROWS) byId("figure").after(byId("findings"));
  byId("figure").hidden = !contents.figure;
  if (contents.figure) byId("figure").src = `data:image/png;base64,${contents.figure}`;
  readAddress();
  addEventListener("hashchange", readAddress);
  chart.on("plotly_hover", pointAt);
  chart.on("plotly_click", pointAt);
  chart.on("plotly_unhover", () => point(null));
  chart.addEventListener("keydown", step);
  chart.addEventListener("blur", () => chart.matches(":hover") || point(null));
})();
