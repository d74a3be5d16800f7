// The tables that other packages add, such as those of a cluster or of durable servers.

import { $, el, reconcile, setText } from "./dom.js";
import { whole } from "./format.js";

const isNumber = (text) => /^[\d,.–-][\d,.hmµns ]*$/.test(text);

function drawCells(tr, texts, tag, numeric) {
  reconcile(tr, texts, { make: () => el(tag), update: setText });
  [...tr.cells].forEach((cell, i) => cell.classList.toggle("n", Boolean(numeric[i])));
}

function drawTable(node, t) {
  const [title, warning, { firstChild: table }, more] = node.children;
  const numeric = t.columns.map((_, i) => i > 0 && t.rows.length > 0 && t.rows.every((row) => isNumber(row[i] ?? "")));
  setText(title, t.title);
  setText(warning, t.warning ?? "");
  setText(more, t.more ? `and ${whole(t.more)} more` : t.rows.length || !t.columns.length ? "" : "None.");
  drawCells(table.tHead.rows[0], t.rows.length ? t.columns : [], "th", numeric);
  reconcile(table.tBodies[0], t.rows, { make: () => el("tr"), update: (tr, row) => drawCells(tr, row, "td", numeric) });
}

const makeTable = () =>
  el("div", "part", el("h3"), el("p", "bad"), el("div", "scroll", el("table", "", el("thead", "", el("tr")), el("tbody"))), el("p", "dim"));

export function drawPanels(panels) {
  $("#panels").hidden = !panels.length;
  reconcile($("#panels"), panels, {
    make: () => el("section", "card", el("div", "bar", el("h2"), el("span", "bad")), el("div")),
    update(card, p) {
      const [bar, tables] = card.children;
      setText(bar.firstChild, p.title);
      setText(bar.lastChild, p.error ?? "");
      reconcile(tables, p.tables, { make: makeTable, update: drawTable });
    },
  });
}
