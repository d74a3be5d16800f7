// Whatever the loop says reaches the page as a text node, never as markup.

const $ = (selector) => document.querySelector(selector);

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// Leaving unchanged text alone keeps the reader's selection.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// redraw replaces node's children, if the data that they show has changed.
const drawn = new WeakMap();
function redraw(node, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(node) === key) return;
  drawn.set(node, key);
  node.replaceChildren(...draw());
}

function resize(parent, n, make) {
  while (parent.children.length > n) parent.lastChild.remove();
  while (parent.children.length < n) parent.append(make());
}

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = (n) => n.toLocaleString("en");
const count = (n) => (n < 1e5 ? whole(n) : compact.format(n));
const rate = (n) => compact.format(Math.round(n * 10) / 10);
const sum = (values) => values.reduce((a, b) => a + b, 0);

function scaled(n, step, units) {
  let i = 0;
  for (; n >= 999.5 && i < units.length - 1; i++) n /= step;
  return `${Number(n.toPrecision(3))} ${units[i]}`;
}
const bytes = (n) => scaled(n, 1024, ["B", "KiB", "MiB", "GiB"]);
const duration = (s) => (s ? scaled(s * 1e9, 1000, ["ns", "µs", "ms", "s"]) : "–");
const mean = (now, before) => (now.count > before.count ? (now.seconds - before.seconds) / (now.count - before.count) : 0);

function link(ref) {
  if (!ref.id) return el("span", "mono", ref.pid);
  return Object.assign(el("a", "", ref.name || ref.pid), { href: `#${ref.id}` });
}

// Plots

const span = 60_000;
const plots = [
  { title: "Messages / s", counter: (o) => o.messages },
  { title: "Processes", value: (o) => o.processes, format: count },
  { title: "Spawns / s", counter: (o) => o.spawns },
  { title: "Queued mail", value: () => queued, format: count },
  { title: "Run-queue delay, mean", value: (o, before) => mean(o.delay, before.delay) || undefined, format: duration },
  { title: "Refused, dropped / s", counter: (o) => o.refused + o.dropped, trouble: true },
  { title: "Failed exits / s", counter: (o) => sum([o.exits.panic, o.exits.error, o.exits.killed]), trouble: true },
];
let queued; // known after the first walk

for (const plot of plots) {
  const [svg, area, line] = ["svg", "polygon", "polyline"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  svg.append(area, line);
  Object.assign(plot, { area, line, points: [], now: el("b", "", "–"), max: el("small") });
  const caption = el("figcaption", "", plot.title);
  $("#plots").append(el("figure", `card plot ${plot.trouble ? "trouble" : ""}`, caption, el("p", "", plot.now, plot.max), svg));
}

function drawPlots(o, before) {
  for (const plot of plots) {
    const { counter, format = rate } = plot;
    if (counter && o === before) continue;
    const value = counter ? ((counter(o) - counter(before)) * 1000) / (o.at - before.at) : plot.value(o, before);
    if (value === undefined) {
      setText(plot.now, "–");
      continue;
    }
    plot.points = [...plot.points.filter(([at]) => at >= o.at - span), [o.at, value]];
    const max = Math.max(...plot.points.map(([, v]) => v));
    const width = Math.max(o.at - plot.points[0][0], 1);
    const xy = plot.points.map(([at, v]) => [100 - (100 * (o.at - at)) / width, 96 - (max && (84 * v) / max)]);
    plot.line.setAttribute("points", xy.join(" "));
    plot.area.setAttribute("points", `${xy[0][0]},100 ${xy.join(" ")} 100,100`);
    setText(plot.now, format(value));
    setText(plot.max, `max ${format(max)}`);
  }
}

// Calls and crashes

function drawCalls(o, before) {
  const body = $("#calls tbody");
  const earlier = new Map(before.calls.map((c) => [c.method, c]));
  const none = { count: 0, seconds: 0 };
  resize(body, o.calls.length, () => el("tr", "", el("td"), el("td", "n"), el("td", "n")));
  o.calls.forEach((c, i) => {
    const was = earlier.get(c.method) ?? none;
    const perSecond = o === before ? "–" : rate(((c.count - was.count) * 1000) / (o.at - before.at));
    const texts = [c.method ?? "", perSecond, duration(mean(c, was) || mean(c, none))];
    texts.forEach((text, j) => setText(body.rows[i].cells[j], text));
  });
}

// A crash that is open stays, however many follow it.
let crashNodes = new Map();
function drawCrashes(crashes) {
  redraw($("#crashes"), crashes.map((c) => c.pid), () => {
    const nodes = new Map(crashes.map((c) => [c.pid, crashNodes.get(c.pid) ?? crashNode(c)]));
    for (const [pid, node] of crashNodes) if (node.open) nodes.set(pid, node);
    crashNodes = nodes;
    return nodes.size ? nodes.values() : [el("p", "empty", "None since the loop was first observed.")];
  });
}

function crashNode(c) {
  const time = el("span", "dim", new Date(c.time).toLocaleTimeString("en-GB"));
  const summary = el("summary", "", time, el("b", "", c.name || c.pid), el("span", "bad", c.reason));
  return el("details", "", summary, el("pre", "", `${c.pid} ${c.reason}\n\n${c.stack || "It did not panic, so there is no stack."}`));
}

// The process table

const pageSize = 15;
const maxOffset = 10_000;
const query = { sort: "depth", order: "desc", q: "", offset: 0, limit: pageSize };
const describe = (p) => (p.state === "waiting" ? `waits for ${p.waitsFor}`.replace("waits for the reply to", "calls") : p.state);
const columns = [
  { key: "name", title: "Name" },
  { key: "id", title: "PID", text: (p) => p.pid, style: () => "mono dim" },
  { key: "kind", title: "Kind", text: (p) => p.kind, style: () => "" },
  { key: "state", title: "State", text: describe, style: (p) => `state ${p.state}` },
  { key: "depth", title: "Depth", number: count },
  { key: "bytes", title: "Bytes", number: bytes },
  { key: "peak", title: "Peak", number: count },
  { key: "handled", title: "Handled", number: count },
  { key: "refused", title: "Refused", number: count, trouble: true },
  { key: "restarts", title: "Restarts", number: count, trouble: true },
];

for (const c of columns) {
  const button = el("button", "", c.title);
  button.onclick = () => {
    const descending = query.sort === c.key ? query.order === "asc" : c.number;
    ask({ sort: c.key, order: descending ? "desc" : "asc", offset: 0 });
  };
  c.header = el("th", c.number && "n", button);
  c.header.dataset.key = c.key;
  $("#processes thead tr").append(c.header);
}

function drawTable({ rows, matched, total }) {
  if (query.offset && !rows.length) return ask({ offset: 0 });
  for (const c of columns) c.header.ariaSort = c.key === query.sort ? `${query.order}ending` : null;
  const body = $("#processes tbody");
  resize(body, rows.length, () => el("tr", "", el("td", "", el("a")), ...columns.slice(1).map(() => el("td"))));
  rows.forEach((p, i) => {
    const tr = body.rows[i];
    tr.classList.toggle("chosen", p.id === chosen());
    const a = Object.assign(tr.cells[0].firstChild, { href: `#${p.id}`, title: p.name ?? "", className: p.name ? "" : "dim" });
    setText(a, p.name || "unnamed");
    columns.slice(1).forEach((c, j) => {
      const td = tr.cells[j + 1];
      td.title = c.number ? whole(p[c.key]) : c.text(p);
      setText(td, c.number ? c.number(p[c.key]) : c.text(p));
      td.className = c.number ? `n ${c.key} ${!p[c.key] ? "dim" : c.trouble ? "bad" : ""}` : c.style(p);
    });
    tr.style.setProperty("--fill", `${(100 * p.depth) / p.capacity}%`);
  });
  const of = `${whole(matched)}${matched < total ? " that match" : ""}`;
  setText($("#range"), rows.length ? `${query.offset + 1}–${query.offset + rows.length} of ${of}` : "No processes match");
  $("#previous").disabled = query.offset === 0;
  $("#next").disabled = query.offset + pageSize >= Math.min(matched, maxOffset);
}

// The tree and the details

const folded = new Set();
function branchNode(b) {
  const label = [link(b), el("span", "dim", b.kind)];
  if (b.restarts) label.push(el("span", "bad", `${b.restarts} restart${b.restarts > 1 ? "s" : ""}`));
  if (!b.children && !b.more) return el("li", "", ...label);
  const list = el("ul", "", ...(b.children ?? []).map(branchNode));
  if (b.more) list.append(el("li", "dim", `and ${whole(b.more)} more`));
  const fold = el("details", "", el("summary", "", ...label), list);
  fold.open = !folded.has(b.id);
  fold.ontoggle = () => (fold.open ? folded.delete(b.id) : folded.add(b.id));
  return el("li", "", fold);
}

function drawTree({ tree, omittedSupervisors: omitted }) {
  redraw($("#tree"), [tree, omitted], () => [
    tree.length ? el("ul", "", ...tree.map(branchNode)) : el("p", "empty", "This loop has no supervisor."),
    omitted ? el("p", "empty", `${whole(omitted)} more supervisors are in the table only.`) : "",
  ]);
}

const chosen = () => Number(location.hash.slice(1)) || 0;

function drawDetails(p) {
  $("#details").hidden = !chosen();
  setText($("#details h2"), p ? p.name || p.pid : "Exited");
  const facts = !p ? [["State", "This process has exited."]] : [
    ["PID", p.pid], ["Kind", p.kind], ["State", p.state], ["Waits for", p.waitsFor], ["Waits on", p.waitsOn],
    ["Mailbox", `${whole(p.depth)} of ${whole(p.capacity)}, ${bytes(p.bytes)}`], ["Peak", whole(p.peak)],
    ["Handled", whole(p.handled)], ["Refused", whole(p.refused)], ["Supervisor", p.supervisor],
    ["Restarts", p.supervisor && whole(p.restarts)], ["Goroutine", p.goroutine && String(p.goroutine)],
    ["Links", p.links], ["Monitors", p.monitors], ["Monitored by", p.monitoredBy],
  ].filter(([, value]) => value && value.length !== 0);
  const list = $("#details dl");
  resize(list, 2 * facts.length, () => el(list.children.length % 2 ? "dd" : "dt"));
  facts.forEach(([name, value], i) => {
    setText(list.children[2 * i], name);
    redraw(list.children[2 * i + 1], value, () => (typeof value === "string" ? [value] : [value].flat().map(link)));
  });
}

// Polling

let paused = false;
const failures = new Map();

function drawStatus() {
  const [failure] = failures.values();
  $("#status").className = paused ? "" : failure ? "bad" : "live";
  setText($("#status"), paused ? "Paused" : failure ? `No data: ${failure}` : "Live");
  setText($("#pause"), paused ? "Resume" : "Pause");
}

async function get(name, params, round) {
  const url = new URL(`${name}?${new URLSearchParams(params)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.any([round.signal, AbortSignal.timeout(30_000)]) });
  round.cost = Number(response.headers.get("Server-Timing")?.match(/^walk;dur=(\d+)/)?.[1] ?? 0);
  if (response.status === 404 && name === "process.json") return null;
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

// poll repeats step, and returns a function that runs it now. It rests for ten times as
// long as the server worked, so that watching a large loop costs little.
function poll(step) {
  let timer, running;
  const tick = () => (paused || document.hidden ? (timer = setTimeout(tick, 250)) : run());
  async function run() {
    clearTimeout(timer);
    running?.abort();
    const { signal } = (running = new AbortController());
    const round = { signal, cost: 0 };
    try {
      await step(round);
      failures.delete(step);
    } catch (err) {
      if (!signal.aborted) failures.set(step, err.message);
    }
    if (signal.aborted) return;
    drawStatus();
    timer = setTimeout(tick, Math.min(Math.max(1000, 10 * round.cost), 15_000));
  }
  run();
  return run;
}

let previous;
poll(async (round) => {
  const o = await get("overview.json", {}, round);
  o.at = Date.parse(o.time);
  if (previous?.loop !== o.loop || o.at <= previous.at) { // the program has restarted
    previous = o;
    for (const plot of plots) plot.points = [];
  }
  setText($("#loop"), `loop ${o.loop.slice(0, 4)}`);
  drawPlots(o, previous);
  drawCalls(o, previous);
  drawCrashes(o.crashes);
  previous = o;
});

const refreshTable = poll(async (round) => {
  const census = await get("processes.json", query, round);
  queued = census.mail.messages;
  drawTable(census);
  drawTree(census);
});

const refreshDetails = poll(async (round) => drawDetails(chosen() ? await get("process.json", { id: chosen() }, round) : null));

function ask(changes) {
  Object.assign(query, changes);
  refreshTable();
}

let typing;
$("#filter").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(() => ask({ q: $("#filter").value, offset: 0 }), 150);
};
$("#previous").onclick = () => ask({ offset: Math.max(0, query.offset - pageSize) });
$("#next").onclick = () => ask({ offset: query.offset + pageSize });
$("#close").onclick = () => (location.hash = "0");
$("#pause").onclick = () => {
  paused = !paused;
  drawStatus();
};
$("#theme").onclick = () => {
  const root = document.documentElement;
  const dark = root.className ? root.className === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.className = dark ? "light" : "dark";
};
onhashchange = () => {
  refreshDetails();
  for (const tr of $("#processes tbody").rows) tr.classList.toggle("chosen", tr.querySelector("a").hash === location.hash);
};
