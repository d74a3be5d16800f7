// One process, in a sheet at the bottom of the window, so that it is in view at any width.

import { $, bad, dim, el, join, reconcile, setParts, setText } from "./dom.js";
import { between, bytes, clock, nextTry, whole } from "./format.js";
import { chainParts } from "./overview.js";
import { go, link, onRoute, route } from "./route.js";

const unknown = {
  400: ["No such process", "The link is not one of this page's."],
  404: ["Exited", "This process has exited. The loop remembers the last 1,024 that had a name or failed, and this is not among them."],
  410: ["Another run", "This link is to a process of an earlier run of the service, or of another loop."],
};
export const unknownStatuses = Object.keys(unknown).map(Number);

const reasonOf = (exit) => (exit.reason ? bad(exit.reason) : "it ended normally");

function facts(p) {
  const peers = (name) => p[name].length > 0 && [join(p[name].map(link), ", "), p.cut?.includes(name) && dim(` and more: these are the first ${p[name].length}`)];
  const common = [
    ["PID", p.pid], ["Other names", p.otherNames?.join(", ")], ["Kind", p.kind],
    ["State", p.reason || p.stalledSince ? bad(p.status) : p.status],
    ["Stalled for", p.stalledSince && between(p.stalledSince, p.time)],
    ["Exited", p.exit && `${clock(p.exit.time)}, ${between(p.exit.time, p.time)} ago`],
    ["Reason", p.exit && reasonOf(p.exit)],
    ["Last failure", p.reason !== p.exit?.reason && bad(p.reason)],
    ["Next try", p.nextTry && `${nextTry(p.nextTry, p.time)}, at ${clock(p.nextTry)}`],
    ["Replaced by", p.replacement && [link(p.replacement), dim(p.replacement.name && ` ${p.replacement.pid}`)]],
    ["Supervisor", p.supervisor && link(p.supervisor)],
    ["Restarts", p.supervisor && (p.state !== "exited" || p.reason) && whole(p.restarts)],
  ];
  if (p.state === "exited") return common;
  const before = p.predecessor;
  return [
    ...common,
    ["Last exit", before && [{ ...link(before), text: clock(before.time) }, " ", reasonOf(before)]],
    ["Waits for", p.waitsFor], ["Waits on", p.chain && chainParts(p.chain)],
    ["Mailbox", `${whole(p.depth)} of ${whole(p.capacity)}, ${bytes(p.bytes)}; at most ${whole(p.peak)}`],
    ["Handled", `${whole(p.handled)}, and refused ${whole(p.refused)}`], ["Goroutine", p.goroutine && String(p.goroutine)],
    ["Links", peers("links")], ["Monitors", peers("monitors")], ["Monitored by", peers("monitoredBy")],
  ];
}

let shown; // the id whose facts are in the sheet

export function drawDetails(id, p, recorder) {
  const [title, why] = unknown[p.status] ?? [p.name || p.pid];
  if (shown !== (shown = id)) clear();
  setText($("#subject"), title);
  reconcile($("#details dl"), (why ? [["State", why]] : facts(p)).filter(([, value]) => value), {
    key: ([name]) => name,
    make: ([name]) => el("div", "", el("dt", "", name), el("dd")),
    update: (row, [, value]) => setParts(row.lastChild, [value]),
  });

  const events = p.history ?? [];
  const seen = new Map(); // events may share a time
  $("#history").hidden = Boolean(why);
  setText($("#history p"), events.length ? "" : recorder === "off" ? "The flight recorder is off. observe.StartRecording turns it on." : "The flight recorder has nothing of this process.");
  reconcile($("#history ul"), events, {
    key: (e) => `${e.time} ${seen.set(e.time, (seen.get(e.time) ?? 0) + 1).get(e.time)}`,
    make: () => el("li"),
    update: (li, e) => setParts(li, [
      { text: clock(e.time, 3), style: "dim when" }, e.failed ? bad(e.action) : e.action, e.peer && [e.relation, link(e.peer)],
      e.call && { text: ` #${e.call}`, style: "dim mono id" },
    ]),
  });
}

function clear() {
  $("#details dl").replaceChildren();
  $("#history ul").replaceChildren();
  $("#details .body").scrollTop = 0;
}

// The focus goes to the sheet, and back to where it came from.
let opener;
addEventListener("chosen", ({ detail: a }) => {
  if (!$("#details").contains(a)) opener = a;
  $("#subject").focus();
});

function toggle() {
  const open = Boolean(route().process);
  const hadFocus = $("#details").contains(document.activeElement);
  $("#details").hidden = !open;
  document.documentElement.classList.toggle("with-details", open);
  if (open) return;
  clear();
  setText($("#subject"), "");
  if (hadFocus) (opener?.isConnected ? opener : $("#filter")).focus();
}
toggle();
onRoute(toggle);

$("#close").onclick = () => go({ process: "" });
addEventListener("keydown", (event) => event.key === "Escape" && event.target !== $("#filter") && go({ process: "" }));
