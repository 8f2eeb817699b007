// The cameras of one door, side by side. A node sends pictures only while this asks for them.
import { condition } from "./lists.js";
import { $, ask, fill, h, repeat } from "./page.js";
import { clearStill, drawStill } from "./stills.js";

// In milliseconds. A node learns within one heartbeat that it is watched.
const STARTING = 8000, FROZEN = 4000;
const screens = new Map();

function openScreen(node) {
  const { id } = node;
  const canvas = h("canvas", { role: "img", "aria-label": "The camera's picture, with its tracks" });
  const veil = h("div", { class: "veil" }), caption = h("figcaption", { class: "quiet" });
  const screen = { node, caption, figure: h("figure", {}, h("div", { class: "stage" }, canvas, veil), caption) };
  let drawn = null, drawnAt = -Infinity, askingSince = 0, askedAt = -Infinity, visible = true;
  const watcher = new IntersectionObserver((changes) => (visible = changes.at(-1).isIntersecting));
  watcher.observe(canvas);
  screens.set(id, screen);

  repeat(100, async () => {
    if (screens.get(id) !== screen) return watcher.disconnect(), false;
    if (!visible) return;
    if (performance.now() - askedAt > FROZEN) askingSince = performance.now();
    askedAt = performance.now();
    const still = await ask(`page/stills/${id}`).catch((error) => error);
    const failed = still instanceof Error;
    if (failed) askingSince = performance.now();
    else if (still && still.time !== drawn) {
      await drawStill(canvas, still, { withLine: true });
      [drawn, drawnAt] = [still.time, performance.now()];
    }
    veil.hidden = performance.now() - drawnAt < FROZEN;
    if (veil.hidden) return;
    clearStill(canvas);
    const { node } = screen, waiting = performance.now() - askingSince < STARTING;
    if (failed) fill(veil, still.unanswered ? "No connection" : still.message);
    else if (node.state !== "online" || node.health.camera !== "ok") fill(veil, condition(node).word);
    else fill(veil, waiting ? "Asking for pictures…" : "This node sends no pictures: node.streams is off.");
  });
}

/** `nodes` are the area's. `way(node)` says in a word or two which way a node sees people pass. */
export function showStreams(nodes, way, doorName) {
  const doors = [...new Set(nodes.map((node) => node.door))];
  $("cameras").hidden = !doors.length;
  $("door").hidden = doors.length < 2;
  fill($("door"), doors.map((door) => h("option", { value: door }, doorName(door))));
  const shown = nodes.filter((node) => node.door === $("door").value).sort((a, b) => way(a).localeCompare(way(b)));
  for (const id of screens.keys()) if (!shown.some((node) => node.id === id)) screens.delete(id);
  for (const node of shown) {
    if (!screens.has(node.id)) openScreen(node);
    screens.get(node.id).node = node;
    fill(screens.get(node.id).caption, `${way(node)} · ${node.name ?? node.id}`);
  }
  const figures = shown.map((node) => screens.get(node.id).figure), box = $("streams");
  if (figures.length !== box.children.length || figures.some((figure, n) => figure !== box.children[n])) {
    box.replaceChildren(...figures);
  }
}
