// Stalls, crashes and calls.

import { $, bad, dim, el, inUse, join, reconcile, setParts, setText } from "./dom.js";
import { between, clock, duration, mean, rate, whole } from "./format.js";
import { link } from "./route.js";

const maxCrashes = 64;

// chainParts says who waits for whom.
export const chainParts = (chain) => join(chain.map((step) => [link(step), ` ${step.doing}`]), dim(" → "));

export function drawStalls({ stalls, stalled, time }) {
  $("#stalls").hidden = !stalled;
  setText($("#stalls .note"), stalled > stalls.length ? `the longest ${stalls.length} of ${whole(stalled)}` : "");
  reconcile($("#stalls ul"), stalls, {
    key: (s) => s.chain[0].pid,
    make: () => el("li"),
    update: (li, s) => setParts(li, [{ text: between(s.since, time), style: "bad when" }, chainParts(s.chain)]),
  });
}

export function drawCrashes({ crashes }) {
  setText($("#crash-note"), crashes.length === maxCrashes ? `the last ${maxCrashes}` : crashes.length ? "" : "none");
  // One that is being read stays where it is on the screen, however many come after it.
  const list = $("#crashes");
  const all = [...list.children];
  const read = all.find(inUse) ?? all.find((li) => li.querySelector("details").open);
  const top = read?.offsetTop - list.scrollTop;
  reconcile(list, crashes, {
    key: (c) => c.pid,
    keep: (li) => li.querySelector("details").open || (read && all.indexOf(li) > all.indexOf(read)),
    make(c) {
      const who = el("span", "who");
      setParts(who, [{ text: clock(c.time), style: "dim when" }, link(c)]);
      const events = c.events && `Its last events:\n${c.events.join("\n")}`;
      const text = [`${c.pid} ${c.reason}`, events, c.stack || "It did not panic, so there is no stack."].filter(Boolean).join("\n\n");
      return el("li", "", who, el("details", "", el("summary", "bad", c.reason), el("pre", "", text)));
    },
  });
  if (read) list.scrollTop = read.offsetTop - top;
}

export function drawCalls(o, before) {
  const earlier = new Map(before?.calls.map((c) => [c.method, c]));
  const none = { count: 0, seconds: 0 };
  reconcile($("#calls tbody"), o.calls, {
    key: (c) => c.method ?? "",
    make: (c) => el("tr", "", Object.assign(el("td", "", c.method ?? ""), { title: c.method ?? "" }), el("td", "n"), el("td", "n"), el("td", "wrap")),
    update(tr, c) {
      const was = earlier.get(c.method) ?? none;
      setText(tr.cells[1], before ? rate(((c.count - was.count) * 1000) / (o.at - before.at)) : "–");
      setText(tr.cells[2], duration(mean(c, was) || mean(c, none)));
      const failed = Object.entries(c.failed ?? {}).map(([outcome, n]) => `${whole(n)}\u00a0${outcome}`);
      setParts(tr.cells[3], [bad(failed.join(", ")) || dim("0")]);
    },
  });
}
