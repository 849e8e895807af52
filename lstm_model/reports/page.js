"use strict";
// Draws the page's charts. After a zoom, `onZoom` gets the period in view, as two local times, and whether it is all.
async function showCharts(data, onZoom) {
  const SLOTS = 700; // A line is drawn as the lowest and highest point of this many slots of time.
  const QUARTER = 900000; // Every zone's offset changes on a quarter of an hour.
  if (!window.Plotly) {
    for (const element of document.querySelectorAll(".chart")) element.textContent = "The charts need plotly.min.js, which belongs beside this page.";
    return;
  }

  const arrays = data.arrays.map(({ wide, shape, data }) => {
    const text = atob(data), bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    const flat = new (wide ? Float64Array : Float32Array)(bytes.buffer);
    if (shape.length < 2) return flat;
    return Array.from({ length: shape[0] }, (_, row) => flat.subarray(row * shape[1], (row + 1) * shape[1]));
  });

  const isPlain = (value) => value?.constructor === Object;

  function unpack(value) {
    if (Array.isArray(value)) return value.map(unpack);
    if (!isPlain(value)) return value;
    if ("$array" in value) return arrays[value.$array];
    return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, unpack(inner)]));
  }

  function merged(base, over) {
    const result = { ...base };
    for (const [key, value] of Object.entries(over)) {
      result[key] = isPlain(value) && isPlain(base[key]) ? merged(base[key], value) : value;
    }
    return result;
  }

  // Plotly would show a number as the browser's local time, and shows text as it is written.
  const zone = new Intl.DateTimeFormat("en", { timeZone: data.zone, timeZoneName: "longOffset" }), offsets = new Map();
  function offset(time) {
    const quarter = Math.floor(time / QUARTER);
    if (!offsets.has(quarter)) {
      const [, sign, hours = 0, minutes = 0] = zone.format(time).match(/GMT([-+−])(\d+):(\d+)/) ?? [];
      offsets.set(quarter, (sign === "+" ? 60000 : -60000) * (60 * hours + Number(minutes)));
    }
    return offsets.get(quarter);
  }
  const asText = (time) => new Date(time + offset(time)).toISOString().slice(0, -1);
  const asTime = (text) => {
    const [day, clock = "00"] = String(text).split(/[ T]/);
    const local = Date.parse(`${day}T${clock.includes(":") ? clock : `${clock}:00`}Z`);
    return local - offset(local - offset(local));
  };

  function visiblePart(trace, [from, to], gap) {
    const { x, y } = trace, xs = [], ys = [];
    const width = (to - from) / SLOTS;
    let i = 0;
    while (i + 1 < x.length && x[i + 1] < from) i++;
    for (let beyond = false; i < x.length && !beyond; ) {
      beyond = x[i] > to;
      if (gap && i > 0 && x[i] - x[i - 1] > Math.max(gap, width)) xs.push(asText(x[i])), ys.push(null);
      let low = i, high = i;
      for (const end = x[i] + width; i < x.length && x[i] <= end; i++) {
        if (y[i] < y[low] || Number.isNaN(y[low])) low = i;
        if (y[i] > y[high] || Number.isNaN(y[high])) high = i;
      }
      for (const at of new Set([Math.min(low, high), Math.max(low, high)])) xs.push(asText(x[at])), ys.push(y[at]);
    }
    return { ...trace, x: xs, y: ys };
  }

  // `y` ± `spread`, as one closed outline for each unbroken stretch. Where it is briefly very wide, as after a start,
  // it is cut off beyond the chart's lines, which it would otherwise flatten.
  function visibleBand({ spread, ...trace }, range, { gap, traces }) {
    const widths = spread.filter(Number.isFinite).sort(), room = 2 * widths[widths.length >> 1];
    let [least, most] = [Infinity, -Infinity];
    for (const { y } of traces) for (const value of y) [least, most] = [value < least ? value : least, value > most ? value : most];
    const edge = (sign) => trace.y.map((value, i) => Math.min(Math.max(value + sign * spread[i], least - room), most + room));
    const [low, high] = [-1, 1].map((sign) => visiblePart({ x: trace.x, y: edge(sign) }, range, gap)).map(({ x, y }) => {
      const stretches = [[]];
      x.forEach((time, i) => Number.isFinite(y[i]) ? stretches.at(-1).push([time, y[i]]) : stretches.push([]));
      return stretches;
    });
    const points = low.flatMap((stretch, n) => [...stretch, ...(high[n] ?? []).reverse(), [null, null]]);
    return { ...trace, x: points.map(([x]) => x), y: points.map(([, y]) => y) };
  }

  const charts = [...document.querySelectorAll(".chart")].map((element, n) => ({ element, ...unpack(data.charts[n]) }));
  for (const { element, height } of charts) element.style.height = `${height}px`;
  const timelines = charts.filter((chart) => chart.timeline);
  const ends = timelines.flatMap((chart) => [
    ...chart.traces.filter(({ x }) => x.length).flatMap(({ x }) => [x[0], x[x.length - 1]]),
    ...(chart.layout.xaxis?.range ?? []),
  ]);
  const whole = ends.length ? [Math.min(...ends), Math.max(...ends) + 1] : [0, 1];
  let range = whole;

  function draw(chart) {
    const axis = { gridcolor: "#eef2f6", zeroline: false, automargin: true, linecolor: "#cbd5e1" };
    let { traces } = chart;
    let layout = merged({
      font: { family: "system-ui, sans-serif", size: 12, color: "#475569" },
      margin: { l: 62, r: 12, t: 28, b: 28 },
      colorway: ["#2563eb", "#ea7a0c", "#15803d", "#7c3aed", "#dc2626", "#0891b2", "#64748b"],
      legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
      xaxis: { ...axis },
      yaxis: { ...axis },
      ...(chart.timeline && { hovermode: "x unified", yaxis: { ...axis, fixedrange: true, hoverformat: ".6~g" } }),
    }, chart.layout);
    if (chart.timeline) {
      traces = traces.map((trace) => trace.spread ? visibleBand(trace, range, chart)
        : trace.mode === "lines" && !trace.fill ? visiblePart(trace, range, chart.gap)
        : { ...trace, x: Array.from(trace.x, asText) });
      const dated = (shape) => shape.xref === "paper" ? shape : { ...shape, x0: asText(shape.x0), x1: asText(shape.x1) };
      const xaxis = { type: "date", range: range.map(asText), hoverformat: `%Y-%m-%d %H:%M:%S ${data.zone}` };
      layout = merged(layout, { xaxis, shapes: (layout.shapes ?? []).map(dated) });
    }
    // A finger on any chart but the first scrolls the page.
    if (chart !== charts[0] && matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
    if (innerWidth < 600) layout = merged(layout, { margin: { l: 40, r: 4 }, font: { size: 11 }, legend: { x: 0, xanchor: "left" } });
    chart.drawn = range;
    const config = { responsive: true, displayModeBar: false, showTips: false, doubleClick: chart.timeline ? false : "autosize" };
    return Plotly.react(chart.element, traces, layout, config);
  }

  function catchUp() {
    for (const chart of timelines) {
      const { top, bottom } = chart.element.getBoundingClientRect();
      if (chart.drawn && chart.drawn !== range && bottom > -300 && top < innerHeight + 300) draw(chart);
    }
  }

  function zoom(wanted) {
    range = wanted;
    catchUp();
    onZoom?.(...range.map(asText), range === whole);
  }

  addEventListener("scroll", catchUp, { passive: true });
  for (const row of document.querySelectorAll("[data-zoom]")) {
    const [start, end] = row.dataset.zoom.split(" ").map(Number);
    row.onclick = () => {
      zoom([Math.max(start, whole[0]), Math.min(end, whole[1])]);
      timelines[0]?.element.scrollIntoView({ block: "nearest" });
    };
    row.onkeydown = (event) => event.key === "Enter" && row.click();
  }

  for (const chart of charts) {
    await draw(chart);
    if (chart.timeline) {
      chart.element.on("plotly_doubleclick", () => zoom(whole));
      chart.element.on("plotly_relayout", (change) => {
        if ("xaxis.range[0]" in change || "xaxis.range[1]" in change) zoom(chart.element.layout.xaxis.range.map(asTime));
      });
    }
    await new Promise((resolve) => setTimeout(resolve));
  }
  document.body.dataset.ready = "true";
}
