// A small SVG chart. `chart` draws the axes and returns the marks that can be put on them.

import { number, svg } from "./dom.js";

const MARGIN = { left: 52, right: 12, top: 20, bottom: 22 };

function extent(values, pad) {
  const finite = values.filter(Number.isFinite);
  const low = Math.min(...finite),
    high = Math.max(...finite);
  const flat = high - low <= 1e-12 * Math.abs(high);
  const room = flat ? pad * Math.abs(high) || 1 : pad * (high - low);
  return [low >= 0 && !flat && pad ? Math.max(0, low - room) : low - room, high + room];
}

function roundTicks([low, high], most, steps) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [...steps, power, 2 * power, 5 * power, 10 * power].find(
    (s) => s * most >= high - low,
  );
  const first = Math.ceil(low / step),
    length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, i) => (first + i) * step + 0);
}

function logTicks([low, high], most) {
  const decades = roundTicks([Math.floor(low), Math.ceil(high)], most + 1, [1]);
  const factors = [[1, 2, 5], [1, 3], [1]].find((f) => f.length * (high - low) <= most + 1) ?? [1];
  const ticks = decades.flatMap((decade) => factors.map((factor) => factor * 10 ** decade));
  return ticks.filter((tick) => tick >= 10 ** low && tick <= 10 ** high);
}

/** An axis: `values` that must fit, and optionally `log`, `format` and preferred tick `steps`. */
function scale({ values, log, format = (v) => number(v, 6), steps = [] }, from, to, pad, gap) {
  const warp = log ? Math.log10 : (value) => value;
  const [low, high] = extent(values.filter(Number.isFinite).map(warp), pad);
  const most = Math.max(2, Math.abs(to - from) / gap);
  const place = (value) => from + ((warp(value) - low) / (high - low)) * (to - from);
  const ticks = log ? logTicks([low, high], most) : roundTicks([low, high], most, steps);
  return Object.assign(place, { ticks, format });
}

export function chart(host, xAxis, yAxis) {
  const { clientWidth: width, clientHeight: height } = host;
  const { left, top } = MARGIN,
    right = width - MARGIN.right,
    bottom = height - MARGIN.bottom;
  const x = scale(xAxis, left, right, 0, 72),
    y = scale(yAxis, bottom, top, 0.07, 28);
  const root = svg("svg", { width, height, role: "img" });
  const add = (...element) => root.appendChild(svg(...element));
  const text = (px, py, style, words) => add("text", { x: px, y: py, class: style }, words);
  const across = (py, style) => add("line", { x1: left, x2: right, y1: py, y2: py, class: style });
  const down = (px, style) => add("line", { x1: px, x2: px, y1: top, y2: bottom, class: style });
  const trace = (xs, ys) =>
    xs.flatMap((at, i) => (Number.isFinite(ys[i]) ? [`${x(at)},${y(ys[i])}`] : [])).join(" ");

  host.replaceChildren(root);
  for (const tick of y.ticks) {
    across(y(tick), "grid");
    text(left - 8, y(tick) + 4, "end", y.format(tick));
  }
  for (const tick of x.ticks.filter((tick) => x(tick) < width - 24)) {
    text(x(tick), height - 5, "middle", x.format(tick));
  }

  let marked = -Infinity;
  return {
    line: (xs, ys, style) => add("polyline", { points: trace(xs, ys), class: `line ${style}` }),
    band(xs, lower, upper, style) {
      const points = `${trace(xs, upper)} ${trace(xs.toReversed(), lower.toReversed())}`;
      add("polygon", { points, class: `band ${style}` });
    },
    shade(from) {
      add("rect", {
        x: x(from),
        y: top,
        width: right - x(from),
        height: bottom - top,
        class: "shade",
      });
    },
    dot: (at, value, style, hint) =>
      add("circle", { cx: x(at), cy: y(value), r: 3.5, class: style }, svg("title", {}, hint)),
    level(value, style, label) {
      across(y(value), `level ${style}`);
      text(left + 4, y(value) - 4, `halo ${style}`, label);
    },
    /** Marks must come from left to right. One with no room for its label is left out. */
    mark(at, label) {
      const px = Math.min(right, Math.max(left, x(at)));
      if (px - marked < 10 * label.length) return;
      down((marked = px), "mark");
      text(px, top - 6, "middle version", label);
    },
  };
}
