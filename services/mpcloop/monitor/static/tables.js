// The panels that are tables and lists.

import { $, clock, count, empty, html, number, percent, row, say, sum } from "./dom.js";

const MOST_ENTRIES = 6; // of one block of θ; a larger block is shown by its norm
const TONES = {
  promoted: "good",
  probation: "info",
  pending: "warn",
  rolled_back: "bad",
  restored: "warn",
};
const EVENTS = {
  fallbacks: "Fallback actions",
  retried: "Cold retries",
  predicted: "Failed estimates",
  invalid: "Refused as invalid",
  refused: "Refused for overload",
  dropped: "Steps dropped",
};

const words = (name) => name.replaceAll("_", " ");

/** Rows of [label, value in each version] for one named block of θ. */
function entries(name, blocks) {
  const flat = blocks.map((block) => [block].flat(2)),
    size = flat[0].length;
  if (size > MOST_ENTRIES)
    return [[`‖${name}‖`, ...flat.map((v) => Math.sqrt(sum(v.map((x) => x * x))))]];
  const columns = blocks[0][0]?.length;
  const index = (i) => (columns ? `${Math.floor(i / columns)},${i % columns}` : i);
  const label = (i) => (Array.isArray(blocks[0]) ? `${name}[${index(i)}]` : name);
  return flat[0].map((_, i) => [label(i), ...flat.map((values) => values[i])]);
}

export function theta(shown) {
  const next = shown.candidate ?? shown.pending,
    versions = next ? [shown, next] : [shown];
  const columns = [shown.initial, ...versions.map((version) => version.theta)];
  const all = Object.keys(shown.initial).flatMap((name) =>
    entries(
      name,
      columns.map((c) => c[name]),
    ),
  );
  const rows = all
    .filter(([, ...values]) => values.some(Boolean))
    .map(([label, ...values]) => {
      const [first, last] = [values[0], values.at(-1)];
      const change =
        first === last ? "" : first ? percent((last - first) / Math.abs(first)) : "new";
      return row([
        label.replace("correction.", ""),
        ...values.map((value) => number(value)),
        change,
      ]);
    });
  const heading = row(["", "initial", ...versions.map((v) => `v${v.version}`), "change"], "th");
  $("theta").replaceChildren(
    rows.length ? html("table", {}, heading, ...rows) : empty("Nothing to show."),
  );
  say("theta-note", all.length > rows.length && `${all.length - rows.length} more at zero`);
}

export function decisions({ decisions, status }) {
  const opened = new Set([...$("decisions").querySelectorAll("[open]")].map((item) => item.id));
  const items = decisions.map(({ time, outcome, version, reason, evidence }) => {
    const pill = html("span", { class: `pill ${TONES[outcome] ?? ""}` }, words(outcome));
    const name = html("b", {}, version === null ? "" : `v${version}`);
    const summary = html(
      "summary",
      {},
      pill,
      name,
      html("time", {}, clock(time)),
      html("p", {}, reason),
    );
    const facts = Object.entries(evidence).map(([key, value]) =>
      row([words(key), typeof value === "number" ? number(value, 4) : JSON.stringify(value)]),
    );
    const item = html("details", { id: `decision-${time}` }, summary, html("table", {}, ...facts));
    item.open = opened.has(item.id);
    return item;
  });
  $("decisions").replaceChildren(
    ...(items.length ? items : [empty("The gate has decided nothing yet.")]),
  );
  const repeats = decisions.length && status.message?.includes(decisions[0].reason);
  say("learner-note", !repeats && status.message);
}

export function counts({ statuses, events, buffered }, { storage }) {
  const rows = [
    ...Object.entries(statuses).map(([status, n]) => [`Status: ${words(status)}`, n]),
    ...Object.entries(EVENTS).map(([event, label]) => [label, events[event] ?? 0]),
    ["Steps waiting to be stored", buffered],
    ["Steps past retention", storage.expired],
  ];
  $("counts").replaceChildren(
    html("table", {}, ...rows.map(([label, n]) => row([label, count(n)]))),
  );
}
