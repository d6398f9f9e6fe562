// The panels for plants that end episodes. They stay hidden until one has.

import { chart } from "./chart.js";
import { $, clock, count, html, mean, number, plural, row, say, share, sum } from "./dom.js";
import { needsLog, served } from "./plots.js";

export const MOST_SHOWN = 1000;
const MOST_VERSIONS = 50,
  CROWDED = 200; // episodes
const LEGEND = [
  ["terminal", "c2", (episode) => episode.terminal],
  ["cut short", "c1", (episode) => !episode.terminal],
  ["without exploration", "c5 hollow", (episode) => !episode.explored],
];

function hint({ plant, time, cost, steps, terminal, version, first_version }) {
  const versions = first_version === version ? `v${version}` : `v${first_version} to v${version}`;
  const length = `${plural(steps, "step")}, ${terminal ? "terminal" : "cut short"}`;
  return `${plant}, ${clock(time)}: ${number(cost, 4)} in ${length}, under ${versions}`;
}

/** The mean of the episodes around each one. */
function trend(costs) {
  const reach = Math.ceil(costs.length / 20);
  return costs.map((_, i) => mean(costs.slice(Math.max(0, i - reach), i + reach + 1)));
}

/** `episodes` may be an even sample of `all` that have ended. */
function totals(episodes, all) {
  const costs = episodes.map((episode) => episode.cost),
    gap = all / episodes.length,
    places = episodes.map((_, i) => (i + 1) * gap),
    means = trend(costs);
  const log = needsLog(costs, means);
  const which = gap > 1 ? `${count(episodes.length)} of ${count(all)}` : "each";
  const note = `the total of ${which}, in order of ending, and its moving mean`;
  say("episodes-note", log ? `${note} · log scale` : note);
  const x = { values: [gap / 2, all + gap / 2], steps: [1] };
  const plot = chart($("episodes"), x, { values: costs, log });
  const explores = episodes.some((episode) => episode.explored);
  let newest = -1;
  episodes.forEach((episode, i) => {
    if (episode.version > newest) plot.mark(places[i] - gap / 2, `v${(newest = episode.version)}`);
    const style = `${episode.terminal ? "c2" : "c1"} ${explores && !episode.explored ? "hollow" : ""}`;
    plot.dot(places[i], costs[i], `episode ${style}`, hint(episode));
  });
  plot.line(places, means, "c0");
  $("episodes").classList.toggle("crowded", episodes.length > CROWDED);
  const keys = LEGEND.slice(0, explores ? 3 : 2).filter(([, , fits]) => episodes.some(fits));
  $("episodes-legend").replaceChildren(
    ...keys.map(([name, tone]) => html("span", {}, html("i", { class: `round ${tone}` }), name)),
  );
}

function byVersion(versions) {
  const rows = versions
    .slice(-MOST_VERSIONS)
    .reverse()
    .map(({ version, episodes, cost, steps, terminal }) =>
      row([`v${version}`, count(episodes), number(cost, 4), number(steps), share(terminal)]),
    );
  const heading = row(["", "episodes", "cost", "steps", "terminal"], "th");
  $("episode-versions").replaceChildren(html("table", {}, heading, ...rows));
}

/** The episodes that have a total, oldest first. */
export const totalled = (episodes) =>
  served(episodes)
    .filter((episode) => episode.cost !== null)
    .reverse();

export function draw({ episodes, versions }) {
  const whole = totalled(episodes);
  for (const panel of document.querySelectorAll(".episodic")) panel.hidden = !whole.length;
  if (!whole.length) return;
  totals(whole, sum(served(versions).map((version) => version.episodes)));
  byVersion(served(versions));
}
