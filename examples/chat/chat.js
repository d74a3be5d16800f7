// Users' text enters the page only through textContent, so it is never read as markup.
const $ = (selector) => document.querySelector(selector);
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const say = (text) => { $("#status").textContent = text; };

const query = new URLSearchParams(location.search);
const room = query.get("room"), user = query.get("user");
const unanswered = new Map(); // requests by ID, oldest first
let socket, seen = 0, present = [];

function connect() {
  socket = new WebSocket("socket?" + new URLSearchParams({ room, user, seen }));
  socket.onopen = () => {
    say("");
    present = [];
    for (const request of unanswered.values()) socket.send(JSON.stringify(request));
  };
  socket.onmessage = (message) => handle(JSON.parse(message.data));
  socket.onclose = ({ code }) => {
    if (code === 1008) return say("That room or name is not allowed.");
    say("Reconnecting. What you send is kept until then.");
    setTimeout(connect, 250 + 1000 * Math.random());
  };
}

function handle({ line, answers, seq, refused, joined, left }) {
  if (line) return show(line);
  if (answers) {
    unanswered.delete(answers);
    return say(refused ?? (seq ? "" : "Scheduled."));
  }
  if (joined) present.push(joined); else present.splice(present.indexOf(left), 1);
  $("#present").textContent = [...new Set(present)].sort().join(", ");
}

function show(line) {
  seen = line.seq;
  const lines = $("#lines"), p = element("p", "");
  const atEnd = lines.scrollTop + lines.clientHeight > lines.scrollHeight - 40;
  p.append(element("time", new Date(line.time).toLocaleTimeString()), element("b", line.user), element("span", line.text));
  lines.append(p);
  if (lines.children.length > 5000) lines.firstChild.remove();
  if (atEnd) lines.scrollTop = lines.scrollHeight;
}

$("#say").onsubmit = (event) => {
  event.preventDefault();
  const { text, delay } = event.target.elements;
  const request = { id: crypto.getRandomValues(new Uint32Array(4)).join("-"), text: text.value, delay: Number(delay.value) };
  unanswered.set(request.id, request);
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(request));
  event.target.reset();
};

addEventListener("beforeunload", (event) => { if (unanswered.size) event.preventDefault(); });

if (room && user) {
  $("#join").elements.room.value = room;
  $("#join").elements.user.value = user;
  $("main").hidden = false;
  $("#say input").focus();
  connect();
}
