// An area's sign. It never reloads itself, because nobody is there to mend a browser's error page.
import { $, repeat } from "./page.js";

// Milliseconds without news after which the sign stops showing a count.
const OUT_OF_TOUCH = 8000;
const REVOKED = "This link no longer works. Open the sign's new link.";
let state = { name: "", out_of_touch: "…" }, heardAt = -Infinity;

/** Gives a line the largest letters with which it fits its row, up to `data-most` of its width. */
function fit(line) {
  const row = line.parentElement;
  for (let size = Math.min(row.clientHeight / 1.15, line.offsetWidth * (line.dataset.most ?? 1)); size > 8; size *= 0.94) {
    line.style.fontSize = `${size}px`;
    if (line.scrollWidth <= row.clientWidth && line.offsetHeight <= row.clientHeight + 1) return;
  }
}

function show() {
  const live = performance.now() - heardAt < OUT_OF_TOUCH;
  const count = () => (state.doubtful ? "≈ " : "") + [state.count, state.capacity ?? []].flat().map((n) => n.toLocaleString()).join(" / ");
  const lines = { name: state.name, message: live ? state.message : state.out_of_touch, count: live ? count() : "", inside: live ? state.inside : "" };
  document.body.className = !live ? "lost" : state.full ? "wait" : "";
  for (const [id, text] of Object.entries(lines)) {
    if ($(id).textContent !== text) ($(id).textContent = text), fit($(id));
  }
}

repeat(1000, async () => {
  const response = await fetch(`${location.pathname}/state${location.search}`, { signal: AbortSignal.timeout(OUT_OF_TOUCH) });
  if ([401, 404].includes(response.status)) [state, heardAt] = [{ name: state.name, out_of_touch: REVOKED }, -Infinity];
  if (!response.ok) return show();
  state = await response.json();
  if (state.in_touch) heardAt = performance.now();
  document.title = state.name;
  // A login ends, so the address becomes the sign's own link, which does not.
  if (state.key && location.search !== `?key=${state.key}`) history.replaceState(null, "", `?key=${state.key}`);
  show();
});
setInterval(show, 1000);
addEventListener("resize", () => document.querySelectorAll("h1, p").forEach(fit));
addEventListener("click", () => document.documentElement.requestFullscreen?.().catch(() => {}));
// A browser lets the screen sleep again whenever the page has been hidden.
const stayAwake = () => document.hidden || navigator.wakeLock?.request().catch(() => {});
document.addEventListener("visibilitychange", stayAwake);
stayAwake();
