// Today's occupancy curve, and the bars of dwell times.
import { duration, h, svg } from "./page.js";

const HEIGHT = 160, TOP = 8, BOTTOM = 22;
const TICKS = [5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200];

/** A round number of people, such that at most four of them reach `most`. */
function countStep(most) {
  for (let scale = 1; ; scale *= 10) {
    const step = [scale, 2 * scale, 5 * scale].find((size) => 4 * size >= most);
    if (step) return step;
  }
}

/** `points` are [time, count], and each count holds until the next. Ticks fall on round times from `midnight`. */
export function curve({ points, midnight, now, capacity, width, clock }) {
  const start = points[0][0], peak = Math.max(...points.map(([, count]) => count));
  // A capacity far above the day's counts would flatten them.
  const limit = capacity && capacity <= 4 * Math.max(peak, 2) ? capacity : 0;
  const step = countStep(Math.max(peak, limit, 4)), most = step * Math.ceil(Math.max(peak, limit, 4) / step);
  const left = 10 + 8 * String(most).length, span = Math.max(now - start, 1);
  const x = (time) => (left + (width - left) * Math.min((time - start) / span, 1)).toFixed(1);
  const y = (count) => TOP + (HEIGHT - TOP - BOTTOM) * (1 - count / most);
  const level = (count, kind) => svg("line", { class: kind, x1: left, x2: width, y1: y(count), y2: y(count) });

  const parts = [];
  for (let count = 0; count <= most; count += step) {
    parts.push(level(count, "grid"), svg("text", { x: left - 8, y: y(count) + 4, "text-anchor": "end" }, count));
  }
  const tick = TICKS.find((seconds) => (span / seconds) * 90 <= width) ?? TICKS.at(-1);
  for (let time = midnight + Math.ceil((start - midnight) / tick) * tick; x(time) < width - 30; time += tick) {
    parts.push(svg("text", { x: x(time), y: HEIGHT - 3, "text-anchor": "middle" }, clock(time, tick < 60)));
  }
  const steps = points.map(([time, count]) => `H${x(time)}V${y(count).toFixed(1)}`);
  const line = `M${left} ${y(points[0][1])}${steps.join("")}H${width}`;
  parts.push(svg("path", { class: "under", d: `${line}V${y(0)}H${left}Z` }), svg("path", { class: "line", d: line }));
  if (limit) parts.push(level(limit, "limit"), svg("text", { x: left + 4, y: y(limit) + 15 }, "Capacity"));
  const label = `People inside from ${clock(start)} until now: at most ${peak}, and ${points.at(-1)[1]} now`;
  return svg("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label }, parts);
}

export function meter(share) {
  const level = h("div");
  level.style.width = `${Math.min(100 * share, 100).toFixed(1)}%`;
  return level;
}

/** One row for each span of dwell, from the shortest that has a visit to the longest. */
export function bars(counts, edges) {
  const most = Math.max(...counts), edge = (n) => (edges[n] === 60 ? "1 min" : duration(edges[n]));
  const name = (n) => (n === 0 ? `under ${edge(0)}` : n === edges.length ? `over ${edge(n - 1)}` : `${edge(n - 1)} – ${edge(n)}`);
  const rows = counts.map((count, n) =>
    h("li", {}, h("span", { class: "quiet" }, name(n)), h("div", { class: "meter" }, meter(count / most)), h("span", {}, count)));
  return most ? rows.slice(counts.findIndex(Boolean), counts.findLastIndex(Boolean) + 1) : [];
}
