// The coordinator's charts. uPlot, which coordinator.html loads, draws those that have axes.
import { duration, h } from "./page.js";

const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const faded = (name) => () => `${colour(name)()}22`;
const axis = (more) => ({ stroke: colour("quiet"), font: "12px system-ui", ticks: { show: false }, grid: { stroke: colour("edge"), width: 1 }, ...more });
const people = axis({ size: 44, space: 28, incrs: [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power)), values: (_, ticks) => ticks.map(compact) });
const compact = new Intl.NumberFormat(undefined, { notation: "compact" }).format;
const NO_POINTS = { show: false };

/** A chart that fills the width of `box`, and follows it and the colour scheme. */
function plot(box, height, options) {
  const cursor = { drag: { x: false }, y: false, points: NO_POINTS };
  const scales = { y: { range: (_, __, most) => [0, Math.max(most * 1.1, 4)] }, ...options.scales };
  const chart = new uPlot({ width: box.clientWidth, height, cursor, padding: [8, 12, 0, 0], ...options, scales }, options.series.map(() => []), box);
  new ResizeObserver(() => chart.setSize({ width: box.clientWidth, height })).observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw());
  return chart;
}

/** Returns a function that draws [time, count] `points`, of which each holds until the next, up to `now`. */
export function curveChart(box, zone, clock) {
  const chart = plot(box, 170, {
    legend: { show: false },
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), zone),
    axes: [axis({ size: 28, space: 90, grid: { show: false }, values: (_, ticks, __, ___, step) => ticks.map((time) => clock(time, step < 60)) }), people],
    series: [
      {},
      { stroke: colour("accent"), fill: faded("accent"), width: 2, paths: uPlot.paths.stepped({ align: 1 }), points: NO_POINTS },
      { stroke: colour("bad"), dash: [4, 4], points: NO_POINTS },
    ],
  });
  return (points, now, capacity) => {
    const all = [...points, [Math.max(now, points[0][0] + 10, points.at(-1)[0]), points.at(-1)[1]]];
    const counts = all.map(([, count]) => count), peak = Math.max(...counts);
    // A capacity far above the day's counts would flatten them.
    const limit = capacity <= 4 * Math.max(peak, 2) ? capacity : null;
    chart.setData([all.map(([time]) => time), counts, all.map(() => limit)]);
    box.setAttribute("aria-label", `People inside from ${clock(all[0][0])} until now: at most ${peak}, and ${counts.at(-1)} now`);
  };
}

/** Returns a function that draws periods, each with its `label`, `value`, `before` and `doubtful`. */
export function periodChart(box) {
  let periods = [];
  const bars = uPlot.paths.bars({ size: [0.7, 48] }), number = (_, value) => value?.toLocaleString() ?? "";
  const chart = plot(box, 210, {
    scales: { x: { time: false, range: () => [-0.5, periods.length - 0.5] } },
    axes: [axis({ size: 28, space: 34, incrs: [1, 2, 3, 6, 12, 24], grid: { show: false }, values: (_, ticks) => ticks.map((n) => periods[n]?.label ?? "") }), people],
    series: [
      { label: "When", value: (_, n) => periods[n]?.label ?? "" },
      { label: "Counted", fill: colour("accent"), width: 0, paths: bars, points: NO_POINTS, value: number },
      { label: "Doubtful", fill: colour("amber"), width: 0, paths: bars, points: NO_POINTS, value: number },
      { label: "Period before", stroke: colour("ink"), width: 1.5, dash: [4, 3], points: { size: 7, fill: colour("card") }, value: number },
    ],
  });
  return (latest) => {
    periods = latest;
    const valuesIf = (doubtful) => periods.map((each) => (each.doubtful === doubtful ? each.value : null));
    chart.setData([periods.map((_, n) => n), valuesIf(false), valuesIf(true), periods.map((each) => each.before)]);
  };
}

export function meter(share) {
  const level = h("div");
  level.style.width = `${Math.min(100 * share, 100).toFixed(1)}%`;
  return level;
}

/** A row for each [name, number], with a bar. */
export function bars(pairs) {
  const most = Math.max(...pairs.map(([, number]) => number), 1);
  return pairs.map(([name, number]) =>
    h("li", {}, h("span", { class: "quiet" }, name), h("div", { class: "meter" }, meter(number / most)), h("span", {}, number.toLocaleString())));
}

/** One row for each span of dwell, from the shortest that has a visit to the longest. */
export function dwellBars(counts, edges) {
  const edge = (n) => (edges[n] === 60 ? "1 min" : duration(edges[n]));
  const name = (n) => (n === 0 ? `under ${edge(0)}` : n === edges.length ? `over ${edge(n - 1)}` : `${edge(n - 1)} – ${edge(n)}`);
  return bars(counts.map((count, n) => [name(n), count]).slice(counts.findIndex(Boolean), counts.findLastIndex(Boolean) + 1));
}

export const figures = (pairs) =>
  Object.entries(pairs).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value.toLocaleString())));
