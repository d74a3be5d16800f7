// What the reader has chosen is in the URL's fragment, so that a reload, a link and Back keep it.
// A process is named by its loop's ID too, since numbers are used again by the next run.

const defaults = { q: "", sort: "depth", order: "desc", page: "1", under: "", process: "" };

export function route() {
  const params = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(Object.entries(defaults).map(([name, usual]) => [name, params.get(name) ?? usual]));
}

export function href(changes) {
  const chosen = Object.entries({ ...route(), ...changes }).filter(([name, value]) => String(value) !== defaults[name]);
  return `#${new URLSearchParams(chosen)}`;
}

// go changes the route. With replace, it adds no step for Back.
export function go(changes, replace) {
  const url = new URL(href(changes), location.href);
  if (url.hash === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", url);
  dispatchEvent(new Event("hashchange"));
}

export const onRoute = (f) => addEventListener("hashchange", f);

let loop = "";
export const setLoop = (id) => (loop = id);
export const idOf = (serial) => `${loop}.${serial}`;

// link returns the part, for setParts, that leads to a process.
export function link(ref) {
  if (!ref.id) return { text: ref.name || ref.pid, style: ref.name ? "" : "mono" };
  return { text: ref.name || ref.pid, href: href({ process: idOf(ref.id) }) };
}

// A link changes only the process, whatever else has been chosen since it was drawn.
addEventListener("click", (event) => {
  const a = event.target.closest?.("a[href^='#']");
  const params = a && new URLSearchParams(a.hash.slice(1));
  if (!params?.has("process") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go({ process: params.get("process") });
  dispatchEvent(new CustomEvent("chosen", { detail: a }));
});
