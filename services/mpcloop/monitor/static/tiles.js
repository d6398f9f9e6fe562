// The headline figures.

import { $, clock, count, duration, html, number, percent, plural, share, sum } from "./dom.js";
import { totalled } from "./episodes.js";
import { lately, served } from "./plots.js";

const tile = (title, value, note, tone = "") =>
  html(
    "div",
    { class: `tile ${tone}` },
    html("h2", {}, title),
    html("b", {}, value),
    html("p", {}, note),
  );

/** A cost, against that of the first version. */
function costTile(title, now, versions) {
  const first = served(versions)[0];
  if (versions.length < 2 || !first?.cost) return tile(title, number(now), "recent mean");
  const change = (now - first.cost) / Math.abs(first.cost);
  const note = `${percent(change)} from ${number(first.cost)} under v${first.version}`;
  return tile(title, number(now), note, change < 0 ? "good" : "");
}

function stepTile({ cost, versions }) {
  if (!cost.length) return tile("Cost per step", "–", "no steps yet");
  return costTile("Cost per step", lately(cost), versions);
}

function episodeTile({ episodes, versions }) {
  const costs = totalled(episodes).map((episode) => episode.cost);
  if (!costs.length) return null;
  return costTile("Cost per episode", lately(costs), served(versions));
}

function explorationTile({ explored }, { exploration_cost }) {
  if (!explored) return null;
  const cost = `; the MPC expects each to lose ${number(exploration_cost, 2)}`;
  return tile("Exploration", share(explored), `of steps${exploration_cost === null ? "" : cost}`);
}

function versionTile({ version, time, candidate, pending, share: onProbation }) {
  const note = candidate
    ? `v${candidate.version} on probation, ${share(onProbation)} of plants`
    : pending
      ? `v${pending.version} waits for approval`
      : time
        ? `made ${clock(time)}`
        : "the initial values";
  return tile("Stable θ", `v${version}`, note, pending ? "warn" : "");
}

export function tiles({ costs, ended, theta, plants, service, learning: { storage } }) {
  const {
    statuses,
    events: { fallbacks = 0, dropped = 0 },
    latency,
  } = service;
  const steps = sum(Object.values(statuses)),
    failed = steps - (statuses.solved ?? 0);
  const stored = `${number(storage.bytes / 1e6, 2)} MB · ${count(dropped)} dropped`;
  const all = [
    episodeTile(ended),
    stepTile(costs),
    explorationTile(costs, service),
    versionTile(theta),
    tile("Plants", count(plants.length), `served by ${plural(service.workers, "worker")}`),
    tile("Step latency", duration(latency.median), `median · p99 ${duration(latency.p99)}`),
    tile(
      "Failed solves",
      count(failed),
      `${plural(fallbacks, "fallback")} in ${plural(steps, "step")}`,
      failed ? "warn" : "",
    ),
    tile("Steps stored", count(storage.steps), stored, dropped ? "bad" : ""),
  ];
  $("tiles").replaceChildren(...all.filter(Boolean));
}
