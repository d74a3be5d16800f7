// The table of processes. The server filters, sorts and pages it.

import { $, el, reconcile, setText } from "./dom.js";
import { between, bytes, count, nextTry, percent, whole } from "./format.js";
import { go, href, idOf, onRoute, route } from "./route.js";

const pageSize = 15;
const lastPage = Math.floor(10_000 / pageSize) + 1;

// A narrow table wraps its State column, and the details have the whole reason.
const brief = (reason) => (reason.length > 120 ? `${reason.slice(0, 120)}…` : reason);

function status(p, now) {
  if (p.state === "restarting") return `restarting ${nextTry(p.nextTry, now)}: ${brief(p.reason)}`;
  return p.stalledSince ? `${p.status} (${between(p.stalledSince, now)})` : p.status;
}

const columns = [
  { key: "name", title: "Name" },
  { key: "id", title: "PID", text: (p) => p.pid, style: () => "mono dim" },
  { key: "kind", title: "Kind", text: (p) => p.kind, style: () => "" },
  { key: "state", title: "State", text: status, style: (p) => (p.reason || p.stalledSince ? "bad" : p.state) },
  { key: "depth", title: "Depth", number: count },
  { key: "fill", title: "Full", number: percent },
  { key: "bytes", title: "Bytes", number: bytes },
  { key: "peak", title: "Peak", number: count },
  { key: "handled", title: "Handled", number: count },
  { key: "refused", title: "Refused", number: count, trouble: true },
  { key: "restarts", title: "Restarts", number: count, trouble: true },
];

// chosen is the route, with what makes no sense in it put right.
function chosen() {
  const { q, sort, order, page, under } = route();
  return {
    q: q.slice(0, 256), under,
    sort: columns.some((c) => c.key === sort) ? sort : "depth",
    order: order === "asc" ? "asc" : "desc",
    page: Math.min(Math.max(Math.floor(page) || 1, 1), lastPage),
  };
}

export function tableQuery() {
  const { page, ...query } = chosen();
  return { ...query, offset: (page - 1) * pageSize, limit: pageSize };
}

function sortBy(c) {
  const { sort, order } = chosen();
  const descending = sort === c.key ? order === "asc" : c.number;
  go({ sort: c.key, order: descending ? "desc" : "asc", page: 1 });
}

for (const c of columns) {
  const button = el("button", "", c.title);
  button.onclick = () => sortBy(c);
  c.header = el("th", `${c.key} ${c.number ? "n" : ""}`, button);
  $("#processes thead tr").append(c.header);
  $("#sort").append(new Option(`By ${c.title === "PID" ? c.title : c.title.toLowerCase()}`, c.key));
}

function updateRow(tr, p, now) {
  tr.dataset.id = idOf(p.id);
  tr.style.setProperty("--fill", `${100 * p.fill}%`);
  const a = tr.cells[0].firstChild;
  const names = [p.name, ...(p.otherNames ?? [])].filter(Boolean).join(", ");
  Object.assign(a, { title: names, className: names ? "" : "dim" });
  a.dataset.pid = p.pid;
  if (p.id) a.href = href({ process: idOf(p.id) });
  setText(a, names || "unnamed");
  columns.slice(1).forEach((c, i) => {
    const td = tr.cells[i + 1];
    const text = c.number ? c.number(p[c.key]) : c.text(p, now);
    setText(td, text);
    td.title = c.number === count ? whole(p[c.key]) : text;
    td.className = `${c.key} ${c.number ? `n ${!p[c.key] ? "dim" : c.trouble ? "bad" : ""}` : c.style(p)}`;
  });
}

let asked; // the query of the rows that are shown
let more = false;

export function drawTable({ rows, matched, total, time, loop }) {
  const query = tableQuery();
  const { offset } = query;
  if (offset && !rows.length) return go({ page: Math.max(1, Math.ceil(matched / pageSize)) }, true);
  const body = $("#processes tbody");
  if (asked !== (asked = JSON.stringify([query, loop]))) body.replaceChildren();
  reconcile(body, rows, {
    key: (p) => p.key,
    make: () => el("tr", "", el("td", "name", el("a")), ...columns.slice(1).map(() => el("td"))),
    update: (tr, p) => updateRow(tr, p, time),
    pin: true,
  });
  markChosen();
  const of = `${whole(matched)}${matched < total ? " that match" : ""}`;
  setText($("#range"), rows.length ? `${whole(offset + 1)}–${whole(offset + rows.length)} of ${of}` : "No processes match");
  // A button that was really disabled would lose the focus.
  more = offset + pageSize < matched && chosen().page < lastPage;
  $("#previous").ariaDisabled = offset === 0;
  $("#next").ariaDisabled = !more;
}

function markChosen() {
  const { process } = route();
  for (const tr of $("#processes tbody").rows) tr.classList.toggle("chosen", tr.dataset.id === process);
}

let typing;
let refining = false; // the last step for Back was made by typing, and this one replaces it

function drawControls() {
  const { q, sort, order, under } = chosen();
  if (!typing) $("#filter").value = q;
  $("#sort").value = sort;
  for (const c of columns) c.header.ariaSort = c.key === sort ? `${order}ending` : null;
  $("#under").hidden = !under;
  setText($("#under"), `Children of <${under.slice(0, 4)}.${under.split(".").at(-1)}> ✕`);
  refining = false;
  markChosen();
}
drawControls();
onRoute(drawControls);

$("#filter").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    typing = undefined;
    go({ q: $("#filter").value, page: 1 }, refining);
    refining = true;
  }, 150);
};
$("#sort").onchange = () => sortBy(columns.find((c) => c.key === $("#sort").value));
$("#under").onclick = () => {
  go({ under: "", page: 1 });
  $("#filter").focus();
};
$("#previous").onclick = () => go({ page: Math.max(1, chosen().page - 1) });
$("#next").onclick = () => more && go({ page: chosen().page + 1 });
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === $("#filter") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  $("#filter").focus();
});
