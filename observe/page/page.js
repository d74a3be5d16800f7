// The live page: this joins each answer of the server to the modules that show it.

import { drawDetails, unknownStatuses } from "./details.js";
import { $, setText } from "./dom.js";
import { drawCalls, drawCrashes, drawStalls } from "./overview.js";
import { drawPanels } from "./panels.js";
import { addPoints, follows, setQueued } from "./plots.js";
import { get, poll } from "./poll.js";
import { go, onRoute, route, setLoop } from "./route.js";
import { drawTable, tableQuery } from "./table.js";
import { drawTree, treeQuery } from "./tree.js";

let latest; // overview

poll("#plots, #stalls, .pair", async (round) => {
  const o = await get("overview.json", {}, round);
  o.at = Date.parse(o.time);
  const before = !round.rested && follows(o, latest) ? latest : undefined;
  const learnt = o.panels !== latest?.panels || o.recorder !== latest?.recorder;
  latest = o;
  setLoop(o.loop);
  setText($("#loop"), `loop ${o.loop.slice(0, 4)}`);
  setText($("#recorder"), `Recorder ${o.recorder}`);
  $("#trace").hidden = o.recorder === "off";
  addPoints(o, before);
  drawStalls(o);
  drawCrashes(o);
  drawCalls(o, before);
  if (learnt) [refreshPanels, refreshDetails].forEach((refresh) => refresh());
});

const refreshCensus = poll("#census, #supervision", async (round) => {
  round.expects = route().under ? [400, 410] : [];
  const census = await get("processes.json", [...Object.entries(tableQuery()), ...treeQuery()], round);
  if (census.status) return go({ under: "" }, true); // a supervisor of an earlier run
  setLoop(census.loop);
  setQueued(census.mail.messages);
  drawTable(census);
  drawTree(census, refreshCensus);
});

const refreshDetails = poll("#details .body", async (round) => {
  const id = route().process;
  round.expects = unknownStatuses;
  if (id) drawDetails(id, await get("process.json", { id }, round), latest?.recorder);
});

const refreshPanels = poll("#panels", async (round) => drawPanels(latest?.panels ? (await get("panels.json", {}, round)).panels : []), 2000);

onRoute(() => {
  refreshCensus();
  refreshDetails();
});

// The theme is the system's until the reader chooses one. A browser may refuse to store it.
const root = document.documentElement;
try {
  root.dataset.theme = localStorage.getItem("xtc-theme") ?? "";
} catch {}
$("#theme").onclick = () => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  try {
    localStorage.setItem("xtc-theme", root.dataset.theme);
  } catch {}
};
