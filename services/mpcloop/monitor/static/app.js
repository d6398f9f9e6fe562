// Polls the REST API, draws the panels and sends the operator's commands.

import { $, offer, say } from "./dom.js";
import * as episodes from "./episodes.js";
import * as plots from "./plots.js";
import * as tables from "./tables.js";
import { tiles } from "./tiles.js";

const POLL_MILLISECONDS = 2000;
let shown,
  timer,
  round = 0;

async function call(path, options = {}) {
  const token = sessionStorage.getItem("token");
  const headers = {
    "Content-Type": "application/json",
    ...(token && { Authorization: `Bearer ${token}` }),
  };
  const reply = await fetch(`v1/problems${path}`, {
    ...options,
    headers,
    signal: AbortSignal.timeout(30000),
  });
  if (reply.status === 401 || reply.status === 403) $("login").hidden = false;
  if (reply.ok) return reply.json();
  throw new Error(
    await reply.json().then(
      (body) => body.detail,
      () => reply.statusText,
    ),
  );
}

async function load() {
  const problems = await call("");
  const problem = offer(
    "problem",
    problems.map((p) => p.name),
  );
  const group = offer("group", problems.find((p) => p.name === problem).groups);
  history.replaceState(null, "", `?${new URLSearchParams({ problem, group })}`); // for reloads
  const ask = (route, query, options) =>
    call(
      `/${encodeURIComponent(problem)}/${route}?${new URLSearchParams({ group, ...query })}`,
      options,
    );
  const [costs, ended, theta, learning, service, plants] = await Promise.all([
    ask("costs", { last: $("span").value }),
    ask("episodes", { limit: episodes.MOST_SHOWN, spread: true }),
    ask("theta"),
    ask("learning"),
    ask("service"),
    ask("plants"),
  ]);
  const id = offer(
    "plant",
    plants.map((plant) => plant.id),
  );
  const path = plants.length ? await ask("plants/path", { id }) : null;
  return { ask, costs, ended, theta, learning, service, plants, path };
}

function drawControls({ theta, learning }) {
  const [state, tone] = learning.paused
    ? ["learning paused", "warn"]
    : learning.learner
      ? ["learning", "good"]
      : ["no learner running", ""];
  say("learner", state);
  $("learner").className = `pill ${tone}`;
  say("pause", learning.paused ? "Resume learning" : "Pause learning");
  say("approve", theta.pending && `Approve v${theta.pending.version}`);
  $("pause").disabled = false;
  $("rollback").disabled = rollbackTarget(theta) === null;
  const aside = theta.set_aside.join(", ");
  say(
    "notice",
    aside && `The problem was edited, and these stored values no longer apply: ${aside}`,
  );
}

function draw() {
  drawControls(shown);
  tiles(shown);
  episodes.draw(shown.ended);
  tables.theta(shown.theta);
  tables.decisions(shown.learning);
  tables.counts(shown.service, shown.learning);
  plots.terms(shown.costs);
  plots.cost(shown.costs);
  plots.path(shown.path);
  plots.latency(shown.service.latency);
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round,
    started = performance.now();
  const loaded = await load().catch((error) => error);
  if (mine !== round) return; // the operator has chosen something else meanwhile
  const failed = loaded instanceof Error;
  // The process that answers also serves plants, so ask less often when answers are slow.
  const rest = failed ? 0 : Math.min(10 * (performance.now() - started), 5 * POLL_MILLISECONDS);
  timer = setTimeout(() => document.hidden || refresh(), Math.max(POLL_MILLISECONDS, rest));
  say("trouble", failed && `Not up to date: ${loaded.message}`);
  document.body.classList.toggle("stale", failed);
  if (failed) return;
  shown = loaded;
  draw();
}

async function command(route, body = {}) {
  const sent = shown.ask(route, {}, { method: "POST", body: JSON.stringify(body) });
  say(
    "refusal",
    await sent.then(
      () => "",
      (error) => `Not done: ${error.message}`,
    ),
  );
  refresh();
}

const rollbackTarget = (theta) => (theta.candidate ? theta.version : theta.parent);

$("pause").onclick = () => command(shown.learning.paused ? "learning/resume" : "learning/pause");
$("approve").onclick = () => command("theta/approve", { version: shown.theta.pending.version });
$("rollback").onclick = () => {
  const version = rollbackTarget(shown.theta);
  if (confirm(`Put the values of v${version} back on every plant of this group?`)) {
    command("theta/rollback", { version });
  }
};
$("login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", $("token").value.trim());
  $("login").hidden = true;
  refresh();
};
for (const id of ["problem", "group", "plant", "span"]) $(id).onchange = refresh;
document.onvisibilitychange = refresh;
window.onresize = () => shown && draw();
refresh();
