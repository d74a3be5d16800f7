// Whatever the loop says reaches the page as a text node, never as markup. Nodes are changed in
// place, so that the reader's focus, selection and scrolling outlast each refresh.

export const $ = (selector) => document.querySelector(selector);

export function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// inUse reports whether the reader's focus or selection is in node.
export function inUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) || (!selection.isCollapsed && node.contains(selection.anchorNode));
}

const keys = new WeakMap();

// reconcile gives parent one child for each item. A child keeps its key for life, and one that is
// in use is never moved or removed: once its item has gone, it is marked as old.
//
//   key(item, i), make(item) and update(node, item) are the caller's.
//   keep(node) says that a child is in use for another reason.
//   With pin, a child that is in use also keeps its place in the list.
export function reconcile(parent, items, { key = (_, i) => i, make, update, keep, pin }) {
  const old = [...parent.children];
  const byKey = new Map(old.map((node) => [keys.get(node), node]));
  const wanted = new Map();
  items.forEach((item, i) => {
    const k = key(item, i);
    if (wanted.has(k)) return;
    const node = byKey.get(k) ?? make(item);
    keys.set(node, k);
    wanted.set(k, node);
    update?.(node, item);
    node.classList.remove("old");
  });
  const order = [...wanted.values()];
  const held = new Set(old.filter((node) => inUse(node) || keep?.(node)));
  old.forEach((node, i) => {
    const gone = !wanted.has(keys.get(node));
    if (!held.has(node)) return gone && node.remove();
    if (gone) node.classList.add("old");
    else if (pin) order.splice(order.indexOf(node), 1);
    if (gone || pin) order.splice(pin ? i : order.length, 0, node);
  });
  let next = parent.firstElementChild;
  for (const node of order) {
    if (held.has(node) && next && node.compareDocumentPosition(next) & Node.DOCUMENT_POSITION_FOLLOWING) continue;
    if (node === next || held.has(node)) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

// setParts makes node a line of parts. Each is a string, or has a text and perhaps an href and a style.
export function setParts(node, parts) {
  const shown = parts.flat(3).filter(Boolean).map((part) => (typeof part === "string" ? { text: part } : part));
  reconcile(node, shown, {
    key: (part, i) => (part.href ? `${i} ${part.key ?? part.text}` : i),
    make: (part) => el(part.href ? "a" : "span"),
    update(child, part) {
      setText(child, part.text);
      child.className = part.style ?? "";
      if (part.href) child.href = part.href;
    },
  });
}

export const dim = (text) => text && { text, style: "dim" };
export const bad = (text) => text && { text, style: "bad" };

// join puts a separator between parts.
export const join = (parts, separator) => parts.map((part, i) => [i > 0 && separator, part]);
