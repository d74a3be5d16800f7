// The supervision tree. The server puts the children that are in trouble first.

import { $, bad, dim, el, reconcile, setParts, setText } from "./dom.js";
import { between, nextTry, plural, whole } from "./format.js";
import { go, idOf, link } from "./route.js";

const maxOpen = 10;
let opened = []; // supervisors that list more of their children
export const treeQuery = () => opened.map((id) => ["open", id]);

function makeBranch() {
  const fold = el("button", "fold");
  const li = el("li", "", el("div", "label", fold, el("span")), el("ul"), el("button", "more"));
  fold.ariaExpanded = true;
  fold.onclick = () => (fold.ariaExpanded = !li.classList.toggle("folded"));
  return li;
}

function drawBranches(list, branches, census, refresh) {
  reconcile(list, branches, {
    key: (b) => b.key,
    make: makeBranch,
    update(li, b) {
      const [label, children, more] = li.children;
      const [fold, text] = label.children;
      fold.hidden = !b.children && !b.more;
      fold.ariaLabel = `Children of ${b.name || b.pid}`;
      li.classList.toggle("troubled", Boolean(b.troubled));
      setParts(text, [
        { ...link(b), key: b.key }, " ", !b.reason && dim(b.kind), " ", bad(b.restarts && plural(b.restarts, "restart")),
        b.stalledSince && { text: `stalled for ${between(b.stalledSince, census.time)}`, style: "bad why" },
        b.reason && { text: `restarting ${nextTry(b.nextTry, census.time)}: ${b.reason}`, style: "bad why" },
      ]);
      drawBranches(children, b.children ?? [], census, refresh);

      const id = idOf(b.id);
      const open = opened.includes(id);
      more.hidden = !b.more && !open;
      setText(more, !open ? `and ${whole(b.more ?? 0)} more` : b.more ? `${whole(b.more)} more are in the table` : "show fewer");
      more.onclick = () => {
        opened = open ? opened.filter((other) => other !== id) : [...opened, id].slice(-maxOpen);
        if (open && b.more) {
          go({ under: id, q: "", page: 1 });
          $("#filter").focus();
        }
        refresh();
      };
    },
  });
}

export function drawTree(census, refresh) {
  const { tree, omittedSupervisors: omitted } = census;
  drawBranches($("#tree > ul"), tree, census, refresh);
  const note = $("#tree > p");
  note.hidden = tree.length > 0 && !omitted;
  setText(note, omitted ? `${whole(omitted)} more supervisors are in the table only.` : "This loop has no supervisor.");
}
