// The report's controls, chart and tables. Users' text enters the page only as text nodes,
// and Plotly, which reads a subset of HTML, only through `plain`.
"use strict";

(() => {
  const byId = (id) => document.getElementById(id);
  const contents = JSON.parse(byId("contents").textContent);
  const MOST_OPTIONS = 500; // A longer dimension gets a slider.
  const MOST_MARKS = 2000; // Each is an element of the page.
  const MOST_DOTS = 5000; // So is each of these.
  const LINE = "#0072B2";
  const state = { measure: null, x: null, y: null, key: null, log: false, at: new Map() };

  const plain = (text) => text.replace(/[&<>]/g, (c) => `&#${c.charCodeAt(0)};`);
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
    const rank = (dim) => (measure.groups.includes(dim) ? 0 : 1e9) + valuesOf(dim).length;
    const free = freeDims().sort((a, b) => rank(b) - rank(a));
    if (!free.includes(state.x)) [state.x, state.y] = [free[0] ?? null, free[1] ?? null];
    if (scattered(state.x)) state.y = null;
    if (state.y !== null && !free.includes(state.y)) state.y = null;
    showBest(measure.best);
  }

  function freeDims() {
    return state.measure.dims.filter((dim) => valuesOf(dim).length > 1);
  }

  function selector(id, name, options, chosen, change) {
    const select = element("select", ...options.map((option) => element("option", option)));
    select.id = id;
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
    const chosen = order.indexOf(state.at.get(dim) ?? 0);
    const change = (n) => state.at.set(dim, order[n]);
    if (order.length <= MOST_OPTIONS) {
      return selector(id, dim, order.map((n) => fullLabel(dim, n)), chosen, change);
    }
    const name = element("span", `${dim} = ${fullLabel(dim, order[chosen])}`);
    const slider = element("input");
    Object.assign(slider, { id, type: "range", max: order.length - 1, value: chosen });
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
      else first += stride * (state.at.get(dim) ?? 0);
      stride *= valuesOf(dim).length;
    }
    return (x, y) => first + x * alongX + y * alongY;
  }

  function hoverText(cell, x, y) {
    const { name, data } = state.measure;
    const where = [[state.x, x], [state.y, y]].filter(([dim]) => dim !== null);
    const error = data.sem ? ` ± ${digits(data.sem[cell], 2)}` : "";
    const mark = [[], ["tied with the best"], ["best"]][data.marks?.[cell] ?? 0];
    const lines = where.flatMap(([dim, n]) => [`${dim} = ${label(dim, n)}`, ...settings(dim, n)]);
    return [...lines, `${name} = ${digits(data.mean[cell], 5)}${error}`, ...mark].join("\n");
  }

  // Made only for the cell under the pointer, since a chart may have a million.
  function showHover({ points: [point], event }) {
    const tip = byId("hover");
    tip.textContent = state.describe(point.pointNumber);
    tip.hidden = false;
    const left = event.clientX > innerWidth / 2 ? -tip.offsetWidth - 12 : 12;
    Object.assign(tip.style, { left: `${event.clientX + left}px`, top: `${event.clientY + 12}px` });
  }

  // An axis on which the cells are evenly spaced, whatever their values.
  function cellAxis(dim, order) {
    const step = Math.ceil(order.length / (dim !== null && numeric(dim) ? 12 : 40));
    const tickvals = dim === null ? [] : [...order.keys()].filter((n) => n % step === 0);
    const ticktext = tickvals.map((n) => plain(label(dim, order[n])));
    const range = [-0.5, order.length - 0.5];
    return { ...titled(dim ?? ""), tickvals, ticktext, range, showgrid: false, zeroline: false };
  }

  const titled = (name) => ({ title: { text: plain(name), standoff: 12 }, automargin: true });

  // `points` holds [cell, x, y] for each cell that is drawn.
  function markers(points) {
    const { marks } = state.measure.data;
    return [["circle", 7], ["star", 15]].map(([symbol, size], kind) => {
      const all = marks ? points.filter(([cell]) => marks[cell] === kind + 1) : [];
      const marked = all.filter((_, n) => n % Math.ceil(all.length / MOST_MARKS) === 0);
      state.thinned ||= marked.length < all.length;
      const marker = { symbol, size, color: "white", line: { color: "black", width: 1 } };
      const [x, y] = [1, 2].map((n) => marked.map((point) => point[n]));
      return { type: "scatter", mode: "markers", x, y, marker, hoverinfo: "skip" };
    });
  }

  function heatMap() {
    const { name, data } = state.measure;
    const [xs, ys, cell] = [places(state.x), places(state.y), numbering()];
    const grid = (read) => ys.map((y, row) => xs.map((x, n) => read(cell(x, y), n, row)));
    const shade = (value) => (state.log ? Math.log10(value) : value);
    const z = grid((at) => (Number.isFinite(shade(data.mean[at])) ? shade(data.mean[at]) : null));
    const colorbar = { title: { text: plain(state.log ? `log₁₀ ${name}` : name), side: "right" } };
    const map = { type: "heatmap", z, hoverinfo: "none", colorbar };
    state.describe = ([row, n]) => hoverText(cell(xs[n], ys[row]), xs[n], ys[row]);
    const points = grid((at, n, row) => data.marks?.[at] && [at, n, row]).flat().filter(Boolean);
    const layout = { xaxis: cellAxis(state.x, xs), yaxis: cellAxis(state.y, ys), plot_bgcolor: "#ddd" };
    return [[{ ...map, colorscale: "Viridis" }, ...markers(points)], layout];
  }

  function lineChart() {
    const { name, data } = state.measure;
    const ordered = state.x !== null && numeric(state.x);
    const [order, cell] = [state.x === null ? [0] : places(state.x), numbering()];
    const cells = order.map((n) => cell(n, 0));
    const x = ordered ? order.map((n) => valuesOf(state.x)[n]) : order;
    const y = cells.map((at) => data.mean[at]);
    const mode = !ordered ? "markers" : order.length > 100 ? "lines" : "lines+markers";
    state.describe = (n) => hoverText(cells[n], order[n], 0);
    const line = { type: "scatter", mode, x, y, hoverinfo: "none", marker: { color: LINE } };
    const errors = data.sem && cells.map((at) => data.sem[at]);
    if (errors && mode !== "lines") line.error_y = { array: errors, thickness: 1, width: 0 };
    const band = (errors && mode === "lines" ? [-1, 1] : []).map((side) => ({
      ...{ type: "scatter", mode, x, y: y.map((mean, n) => mean + side * errors[n]) },
      ...{ fill: side > 0 ? "tonexty" : "none", line: { width: 0, color: LINE }, hoverinfo: "skip" },
    }));
    const xaxis = ordered ? titled(state.x) : cellAxis(state.x, order);
    const yaxis = { ...titled(name), type: state.log ? "log" : "linear" };
    return [[line, ...markers(cells.map((at, n) => [at, x[n], y[n]])), ...band], { xaxis, yaxis }];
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
    const drawn = [...values.keys()].filter((n) => n % step === 0 || data.marks?.[cell(n, 0)] === 2);
    state.dots = step > 1 && `${drawn.length} of the ${values.length} points are drawn.`;
    state.describe = (n) => hoverText(cell(drawn[n], 0), drawn[n], 0);
    const points = drawn.map((n) => [cell(n, 0), across(n), data.mean[cell(n, 0)]]);
    const [x, y] = [1, 2].map((n) => points.map((point) => point[n]));
    const marker = { color: LINE, size: drawn.length > 500 ? 3 : 6 };
    const dots = { type: "scatter", mode: "markers", x, y, hoverinfo: "none", marker };
    if (data.sem && drawn.length <= 100) {
      dots.error_y = { array: points.map(([at]) => data.sem[at]), thickness: 1, width: 0 };
    }
    const ticks = ordered ? {} : { tickvals: [...names.keys()], ticktext: names.map(plain) };
    const xaxis = { ...titled(key), ...ticks, zeroline: false };
    const yaxis = { ...titled(name), type: state.log ? "log" : "linear" };
    return [[dots, ...markers(points)], { xaxis, yaxis, hovermode: "closest" }];
  }

  function showChart() {
    state.thinned = state.dots = false;
    const chart = state.y !== null ? heatMap : scattered(state.x) ? dotChart : lineChart;
    const [traces, layout] = chart();
    const looks = { showlegend: false, margin: { t: 30, r: 10, b: 50, l: 60 }, font: { size: 13 } };
    // The buttons are listed, so that no release of Plotly can add one that uploads the chart.
    const modeBarButtons = [["toImage", "zoom2d", "pan2d", "resetScale2d"]];
    const config = { responsive: true, displaylogo: false, modeBarButtons };
    Plotly.react("chart", traces, { ...layout, ...looks }, config).then(() => {
      document.body.dataset.drawn = performance.now();
    });

    const { name, about, sem, tied } = state.measure;
    byId("caption").textContent = [
      about !== name && `${name}: ${about}.`,
      sem && "Means, ± their standard errors.",
      tied && `Star: best. Dot: ${tied}.`,
      state.dots,
      state.thinned && "Only some of the marks are drawn: point at a cell to see its own.",
      contents.leftOut.length && `Too large for this page: ${contents.leftOut.join(", ")}.`,
    ].filter(Boolean).join(" ");
  }

  function showBest(best) {
    byId("best").hidden = !best;
    if (!best) return;
    const row = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
    byId("best-title").textContent = best.title;
    byId("best").querySelector("thead").replaceChildren(row("th", best.header));
    byId("best").querySelector("tbody").replaceChildren(...best.rows.map((cells) => row("td", cells)));
    byId("best-notes").textContent = best.notes.join(" ");
  }

  function show() {
    showControls();
    showChart();
  }

  byId("unfinished").textContent = contents.unfinished;
  byId("unfinished").hidden = !contents.unfinished;
  byId("claim").textContent = contents.claim;
  byId("command").textContent = contents.command;
  for (const [name, value] of contents.provenance) {
    byId("provenance").append(element("tr", element("th", name), element("td", value)));
  }
  chooseMeasure(contents.measures[0]);
  show();
  byId("chart").on("plotly_hover", showHover);
  byId("chart").on("plotly_unhover", () => (byId("hover").hidden = true));
})();
