// Numbers and times, as the page shows them.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const whole = (n) => n.toLocaleString("en");
export const count = (n) => (n < 1e5 ? whole(n) : compact.format(n));
export const rate = (n) => compact.format(Math.round(n * 10) / 10);
export const percent = (x) => `${x > 0 && x < 0.01 ? "<1" : Math.floor(x * 100)}%`;
export const plural = (n, noun) => `${whole(n)} ${noun}${n === 1 ? "" : "s"}`;

function scaled(n, step, units) {
  let i = 0;
  for (; n >= 999.5 && i < units.length - 1; i++) n /= step;
  return `${Number(n.toPrecision(3))} ${units[i]}`;
}
export const bytes = (n) => scaled(n, 1024, ["B", "KiB", "MiB", "GiB"]);
export const duration = (s) => (s ? scaled(s * 1e9, 1000, ["ns", "µs", "ms", "s"]) : "–");
export const mean = (now, before) => (now.count > before.count ? (now.seconds - before.seconds) / (now.count - before.count) : 0);

export const clock = (time, fractionalSecondDigits) =>
  new Date(time).toLocaleTimeString("en-GB", { hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits });

// span is a number of milliseconds, in round terms.
export function span(ms) {
  const s = Math.round(ms / 1000);
  return s < 120 ? `${s} s` : s < 7200 ? `${Math.round(s / 60)} min` : `${Math.round(s / 3600)} h`;
}

// Both times of these are the server's, whose clock may differ from the reader's.
export const between = (from, to) => span(Date.parse(to) - Date.parse(from));
export const nextTry = (at, now) => (Date.parse(at) - Date.parse(now) < 500 ? "now" : `in ${between(now, at)}`);
