// Making elements and text. Strings only ever become text nodes, never markup.

export const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const empty = (text) => html("p", { class: "empty" }, text);

export const row = (cells, tag = "td") => html("tr", {}, ...cells.map((c) => html(tag, {}, c)));

/** Show a text, or hide its element if there is none. */
export function say(id, text) {
  $(id).textContent = text || "";
  $(id).hidden = !text;
}

/** Set a menu's choices without disturbing one that is open, and return the chosen one. */
export function offer(id, choices) {
  const menu = $(id),
    chosen = menu.value || new URLSearchParams(location.search).get(id);
  if (JSON.stringify(choices) !== JSON.stringify([...menu.options].map((o) => o.value))) {
    menu.replaceChildren(...choices.map((choice) => new Option(choice, choice)));
    if (choices.includes(chosen)) menu.value = chosen;
  }
  menu.disabled = !choices.length;
  return menu.value;
}

export const sum = (values) => values.reduce((a, b) => a + b, 0);
export const mean = (values) => sum(values) / values.length;
export const count = (n) => n.toLocaleString("en");
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const share = (part) => `${number(100 * part, 2)}%`;

export function percent(change) {
  const size = Math.abs(100 * change);
  return `${change < 0 ? "−" : "+"}${size.toFixed(size < 1 ? 1 : 0)}%`;
}

export function number(value, digits = 3) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value),
    plain = size === 0 || (size >= 1e-4 && size < 1e7);
  const text = plain
    ? value.toLocaleString("en", {
        maximumSignificantDigits: Math.max(digits, size.toFixed(0).length),
      })
    : value.toExponential(1);
  return text.replace(/^-/, "−");
}

export function duration(seconds) {
  if (seconds === null) return "–";
  const [unit, size] = seconds < 1e-3 ? ["µs", 1e-6] : seconds < 1 ? ["ms", 1e-3] : ["s", 1];
  return `${number(seconds / size, 2)} ${unit}`;
}

/** A time of day, with the date unless it is today. */
export function clock(seconds) {
  const date = new Date(1000 * seconds),
    time = date.toLocaleTimeString("en-GB");
  if (date.toDateString() === new Date().toDateString()) return time;
  return `${date.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${time.slice(0, 5)}`;
}
