// The plots of the last minute. Time runs at a fixed scale, and a spell with no answer is a gap.

import { $, el, setText } from "./dom.js";
import { count, duration, mean, rate } from "./format.js";

const minute = 60_000;
const longestStep = 2500; // between two answers that a line joins

let queued; // known after the first walk
export const setQueued = (n) => (queued = n);

const plots = [
  { title: "Messages / s", counter: (o) => o.messages },
  { title: "Processes", value: (o) => o.processes, format: count },
  { title: "Spawns / s", counter: (o) => o.spawns },
  { title: "Queued mail", value: () => queued, format: count },
  { title: "Run-queue delay", value: (o, before) => (before && mean(o.delay, before.delay)) || undefined, format: duration },
  { title: "Refused, lost / s", counter: (o) => o.refused + o.dropped, trouble: true },
  { title: "Failed exits / s", counter: (o) => o.exits.panic + o.exits.error + o.exits.killed, trouble: true },
  { title: "Restarts / s", counter: (o) => o.restarts, trouble: true },
];

for (const plot of plots) {
  const [svg, grid, area, line] = ["svg", "path", "path", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  grid.setAttribute("d", "M0 0V100H100V0M50 0V100");
  Object.entries({ grid, area, line }).forEach(([name, path]) => path.classList.add(name));
  svg.append(grid, area, line);
  Object.assign(plot, { area, line, runs: [], now: el("b", "", "–"), max: el("small") });
  const axis = el("div", "axis", ...["−60 s", "−30 s", "now"].map((text) => el("span", "", text)));
  const caption = el("figcaption", "", plot.title);
  $("#plots").append(el("figure", `card plot ${plot.trouble ? "trouble" : ""}`, caption, el("p", "", plot.now, plot.max), svg, axis));
}

// follows reports whether o comes soon enough after before for a rate between them to mean something.
export const follows = (o, before) => before?.loop === o.loop && o.at > before.at && o.at - before.at <= longestStep;

// addPoints takes an overview, and the one that it follows, if any.
export function addPoints(o, before) {
  for (const plot of plots) {
    const { counter, format = rate } = plot;
    const value = counter ? before && ((counter(o) - counter(before)) * 1000) / (o.at - before.at) : plot.value(o, before);
    if (!before) plot.runs.push([]);
    setText(plot.now, value === undefined ? "–" : format(value));
    if (value !== undefined) (plot.runs.at(-1) ?? (plot.runs[0] = [])).push([Date.now(), value]);
  }
  drawPlots();
}

function drawPlots() {
  const now = Date.now();
  for (const plot of plots) {
    plot.runs = plot.runs.map((run) => run.filter(([at]) => at >= now - minute)).filter((run, i) => run.length || i === plot.runs.length - 1);
    const max = Math.max(0, ...plot.runs.flat().map(([, v]) => v));
    const xy = ([at, v]) => [(100 - (100 * (now - at)) / minute).toFixed(2), (96 - (max && (86 * v) / max)).toFixed(1)];
    const runs = plot.runs.filter((run) => run.length).map((run) => run.map(xy));
    plot.line.setAttribute("d", runs.map((run) => `M${run[0]}L${run.join(" ")}`).join(""));
    plot.area.setAttribute("d", runs.map((run) => `M${run[0][0]},100L${run.join(" ")}V100Z`).join(""));
    setText(plot.max, runs.length ? `max ${(plot.format ?? rate)(max)}` : "");
  }
}
setInterval(drawPlots, 1000); // so that the gap grows while no answer comes
