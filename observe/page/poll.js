// Asking the server, and saying how old its answers are.

import { $, setText } from "./dom.js";
import { clock, span } from "./format.js";

const interval = 1000;
const patience = 2000; // for an answer, beyond a few times what the last one took

let paused = false;
const pollers = [];

// get returns the answer, or { status } for a process that the loop does not have.
export async function get(name, params, round) {
  const url = new URL(`${name}?${new URLSearchParams(params)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.any([round.signal, AbortSignal.timeout(30_000)]) });
  round.cost = Number(response.headers.get("Server-Timing")?.match(/^walk;dur=(\d+)/)?.[1] ?? 0);
  if (round.expects?.includes(response.status)) return { status: response.status };
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

// poll repeats step, and returns a function that runs it now. It rests for ten times as long as
// the server worked, so that watching a large loop costs little. While its answers are late, the
// elements that selector finds are dimmed.
export function poll(selector, step, every = interval) {
  const poller = { selector, cost: 0 };
  let timer, running;
  function tick() {
    if (!paused && !document.hidden) return run();
    poller.rested = true;
    timer = setTimeout(tick, 100);
  }
  async function run() {
    clearTimeout(timer);
    running?.abort();
    const { signal } = (running = new AbortController());
    const round = { signal, cost: 0, rested: poller.rested };
    poller.asked ??= Date.now();
    try {
      await step(round);
      Object.assign(poller, { failure: "", rested: false, answered: Date.now(), cost: round.cost });
    } catch (err) {
      if (!signal.aborted) poller.failure = err.message;
    }
    if (signal.aborted) return;
    poller.asked = undefined;
    drawStatus();
    timer = setTimeout(tick, Math.min(Math.max(every, 10 * round.cost), 15_000));
  }
  pollers.push(poller);
  run();
  return run;
}

function drawStatus() {
  const now = Date.now();
  const late = pollers.filter((p) => p.failure || now - p.asked > patience + 3 * p.cost);
  for (const p of pollers) {
    for (const node of document.querySelectorAll(p.selector)) node.classList.toggle("stale", late.includes(p));
  }
  const failure = late.find((p) => p.failure)?.failure;
  const oldest = Math.min(...(late.length ? late : pollers).map((p) => p.answered ?? Infinity));
  const live = !paused && !late.length;
  const connecting = live && !pollers[0].answered;
  $("#status").className = paused || connecting ? "" : live ? "live" : "bad";
  setText($("#health"), paused ? "Paused" : connecting ? "Connecting" : live ? "Live" : failure ? `No data: ${failure}` : "No answer");
  setText($("#age"), live || oldest === Infinity ? "" : `· showing ${clock(oldest)}, ${span(now - oldest)} ago`);
}
setInterval(drawStatus, 250);

$("#pause").onclick = () => {
  paused = !paused;
  setText($("#pause"), paused ? "Resume" : "Pause");
  drawStatus();
};
