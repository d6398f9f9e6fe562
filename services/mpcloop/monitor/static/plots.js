// The panels that are charts.

import { chart } from "./chart.js";
import { $, clock, duration, empty, html, mean, number, say } from "./dom.js";

const COLOURS = 6,
  MOST_TRACES = 24;
const SMOOTHING = 0.08; // the share of a chart that a moving mean takes in on each side
const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 10800, 21600, 86400];
const timeAxis = (values) => ({ values, format: clock, steps: CLOCK_STEPS });

/** The last fifth of a series, which is what "now" means on this page. */
export const lately = (values) => mean(values.slice(-Math.ceil(values.length / 5)));

/** Leave out what was imported, which has no version. */
export const served = (items) => items.filter((item) => item.version >= 0);

export const needsLog = (values, trend) =>
  Math.min(...values) > 0 && Math.max(...trend) > 10 * Math.min(...trend);

/** A moving mean that never mixes points from before and after a new version. */
function smooth(values, { time, versions }) {
  const era = time.map((at) => versions.filter((version) => version.since <= at).length);
  const near = (i, j) => era[i] === era[j] && Math.abs(i - j) <= SMOOTHING * time.length;
  return values.map((_, i) => mean(values.filter((value, j) => value !== null && near(i, j))));
}

export function cost(costs) {
  const { time, cost, versions, reported } = costs,
    trend = smooth(cost, costs);
  const log = needsLog(cost, trend);
  const kind = `per step, ${reported ? "as plants report it" : "as declared"}, and its moving mean`;
  say("cost-kind", time.length && (log ? `${kind} · log scale` : kind));
  if (!time.length) return $("cost").replaceChildren(empty("No steps yet. Connect a plant."));
  const plot = chart($("cost"), timeAxis(time), { values: cost, log });
  const inOrder = served(versions).sort((a, b) => a.since - b.since);
  inOrder.forEach((version) => plot.mark(version.since, `v${version.version}`));
  plot.line(time, cost, "c0 faint");
  plot.line(time, trend, "c0 bold");
  time.forEach((at, i) => {
    if (cost[i] !== null) plot.dot(at, trend[i], "hint", `${clock(at)}: ${number(trend[i])}`);
  });
}

export function terms(costs) {
  const { time, terms } = costs;
  $("legend").replaceChildren();
  if (!time.length) return $("terms").replaceChildren(empty("No steps yet."));
  // Costs pile up from zero and revenues down from it.
  const above = time.map(() => 0),
    below = time.map(() => 0);
  const layers = Object.entries(terms).map(([name, raw], n) => {
    const values = smooth(raw, costs);
    const pile = (i) => (values[i] < 0 ? below : above);
    const from = values.map((_, i) => pile(i)[i]),
      to = values.map((value, i) => (pile(i)[i] += value));
    return { name, raw, from, to, colour: `c${n % COLOURS}` };
  });
  const plot = chart($("terms"), timeAxis(time), { values: [0, ...above, ...below] });
  for (const { name, raw, from, to, colour } of layers) {
    plot.band(time, from, to, colour);
    const key = html("i", { class: colour }),
      now = html("b", { title: "Now" }, number(lately(raw)));
    $("legend").append(html("span", {}, key, name, now));
  }
}

/** An action is held until the next step. */
const held = (steps, values) => [steps.flatMap((k) => [k, k + 1]), values.flatMap((v) => [v, v])];

function trace(host, { steps, fallbacks, plan_step }, { is_action, path, plan, bounds }) {
  const shape = is_action ? held : (...series) => series,
    colour = is_action ? "c2" : "c0";
  const past = shape(steps, path),
    ahead = shape(
      plan.map((_, k) => plan_step + k),
      plan,
    );
  const plot = chart(
    host,
    { values: [...past[0], ...ahead[0]], format: String, steps: [1] },
    { values: [...path, ...plan, ...bounds.map((bound) => bound.value)] },
  );
  if (ahead[0].at(-1) > steps.at(-1)) plot.shade(steps.at(-1));
  for (const { value, hard, name } of bounds) plot.level(value, hard ? "bad" : "warn", name ?? "");
  plot.line(...past, colour);
  plot.line(...ahead, `${colour} planned`);
  for (const step of is_action ? fallbacks : []) {
    plot.dot(step, path[steps.indexOf(step)], "fallback", `Step ${step} was a fallback`);
  }
}

export function path(shown) {
  if (!shown) return $("traces").replaceChildren(empty("No plant has sent a step yet."));
  const isAction = (t) => t.is_action,
    actions = shown.traces.filter(isAction).slice(0, MOST_TRACES / 2);
  const states = shown.traces.filter((t) => !isAction(t)).slice(0, MOST_TRACES - actions.length);
  const traces = [...states, ...actions],
    hosts = traces.map(() => html("div", { class: "chart short" }));
  const title = (t) => html("h3", {}, t.label, " ", html("small", {}, number(t.path.at(-1))));
  $("traces").replaceChildren(...traces.map((t, i) => html("figure", {}, title(t), hosts[i])));
  traces.forEach((t, i) => trace(hosts[i], shown, t));
  const hidden = shown.traces.length - traces.length,
    key = "by step; the plan is dashed";
  say("plant-note", hidden ? `${key} · ${hidden} more not shown` : key);
}

export function latency({ edges, counts }) {
  const used = counts.flatMap((n, i) => (n ? [i] : []));
  if (!used.length) return $("latency").replaceChildren(empty("No steps answered yet."));
  const edge = (i) => edges[i] ?? edges[0] * 10 ** (i / 5);
  const x = { values: [edge(used[0] - 3), edge(used.at(-1) + 2)], log: true, format: duration };
  const plot = chart($("latency"), x, { values: [0, ...counts], steps: [1] });
  for (const i of used) {
    plot.band([1.03 * edge(i - 1), edge(i) / 1.03], [0, 0], [counts[i], counts[i]], "c0");
  }
}
