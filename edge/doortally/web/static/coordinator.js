// The coordinator's page. The address's fragment names the area that is shown.
import { bars, curve, meter } from "./charts.js";
import { condition, deviceRows, eventRows } from "./lists.js";
import { $, ask, badge, duration, fill, follow, h, showProblems } from "./page.js";
import { showStreams } from "./streams.js";

// Seconds after which an area's history is fetched again, even with no new event.
const TODAY_EVERY = 30;
const portraits = new Map();
let state, area, today, formats;

const nameOf = (each) => each.name ?? each.area;
const doorName = (door) => state.doors[door]?.name ?? door;
const sides = (node) => state.doors[node.door]?.sides ?? [null, node.area];
const countOf = (each) => (each.quality === "ok" ? "" : "≈ ") + each.count.toLocaleString();
const flags = (each) => [each.full && badge("Full", "bad"), each.quality !== "ok" && badge("Doubtful", "warn")];
const totals = (pairs) => Object.entries(pairs).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value.toLocaleString())));

/** In the site's time zone, with the date if that is not today's. */
function clock(time, withSeconds) {
  const format = (options) => new Intl.DateTimeFormat(undefined, { ...options, timeZone: state.time_zone ?? undefined });
  formats ??= [{ timeStyle: "short" }, { timeStyle: "medium" }, { dateStyle: "short", timeStyle: "short" }].map(format);
  return formats[time < today.midnight ? 2 : withSeconds ? 1 : 0].format(time * 1000);
}

const refresh = follow(async (latest) => {
  state = latest;
  area = state.areas.find((each) => `#${each.area}` === location.hash) ?? state.areas[0];
  showProblems(state.problems);
  showCount();
  showDevices();
  const nodes = state.streams ? state.nodes.filter((node) => node.last_seen && sides(node).includes(area.area)) : [];
  showStreams(nodes, (node) => (sides(node)[1] === area.area) === (node.direction === "in"), doorName);

  const version = () => `${area.area} ${area.epoch} ${area.seq}`, wanted = version();
  if (today?.version !== wanted || Math.abs(state.time - today.time) > TODAY_EVERY) {
    const fetched = await ask(`page/areas/${area.area}`);
    if (version() !== wanted) return;
    today = { ...fetched, version: wanted };
  }
  showToday();
  showVisits();
});
addEventListener("hashchange", refresh);
$("door").onchange = refresh;

function showCount() {
  const tile = (each) =>
    h("a", { href: `#${each.area}`, "aria-current": each === area },
      nameOf(each),
      h("span", {}, h("b", {}, countOf(each)), each.capacity && h("span", { class: "quiet" }, ` of ${each.capacity.toLocaleString()}`)),
      h("span", {}, flags(each)));
  fill($("areas"), state.areas.length > 1 ? state.areas.map(tile) : []);
  document.title = `${countOf(area)} in ${nameOf(area)} · doortally`;
  fill($("place"), state.name);
  fill($("area"), nameOf(area));
  fill($("flags"), flags(area));
  fill($("count"), countOf(area));
  fill($("capacity"), area.capacity ? `of ${area.capacity.toLocaleString()} inside` : "inside");
  $("meter").hidden = !area.capacity;
  fill($("meter"), meter(area.count / (area.capacity ?? 1)));
  $("occupancy").classList.toggle("full", area.full);
  $("occupancy").classList.toggle("doubtful", area.quality !== "ok");
  const reasons = h("ul", {}, area.reasons.map((reason) => h("li", {}, reason)));
  fill($("doubt"), area.reasons.length ? ["People may have been missed.", reasons, "If this stays once the devices work, correct the count."] : []);
}

function showDevices() {
  const counting = state.nodes.filter((node) => condition(node).tone === "good").length;
  fill($("devices-note"), state.nodes.length ? `${counting} of ${state.nodes.length} with no problem` : "");
  fill($("devices"), deviceRows(state.nodes, state.time, doorName));
}

function showToday() {
  const { dwell, midnight, totals: { entries, exits, peak } } = today;
  fill($("totals"), totals({ In: entries, Out: exits, Peak: Math.max(peak, area.count, today.curve[0][1]) }));
  const now = Math.max(state.time, today.time), width = $("curve").clientWidth;
  fill($("curve"), curve({ points: today.curve, midnight, now, capacity: area.capacity, width, clock }));
  fill($("dwell-totals"), dwell.visits ? totals({ Median: duration(dwell.median_s), Mean: duration(dwell.mean_s) }) : []);
  fill($("dwell"), bars(today.dwell_bars, today.dwell_edges));
  fill($("events"), eventRows(today.events, clock, doorName));
  for (const table of ["visits", "hours"]) $(`${table}-csv`).href = `api/v1/areas/${area.area}/${table}?format=excel`;
}

/** A visit keeps its element, because the browser may not store its thumbnail and would fetch it again. */
function showVisits() {
  const open = new Set(today.visits.map((visit) => visit.visit));
  for (const [visit, item] of portraits) {
    if (!open.has(visit)) item.remove(), portraits.delete(visit);
  }
  today.visits.forEach(({ visit, door, entered_at, thumbnail }, place) => {
    if (!portraits.has(visit)) {
      const title = `Entered by ${doorName(door)} at ${clock(entered_at)}`;
      const face = thumbnail
        ? h("img", { src: `page/thumbnails/${visit}`, alt: title })
        : h("div", { class: "faceless" }, "since", h("b", {}, formats[0].format(entered_at * 1000)));
      portraits.set(visit, h("li", { title }, face, h("span")));
      $("visits").insertBefore(portraits.get(visit), $("visits").children[place] ?? null);
    }
    fill(portraits.get(visit).lastChild, duration(state.time - entered_at));
  });
  $("visits").dataset.empty = area.count ? "None: the people in the count were not seen to enter." : "Nobody is inside.";
  fill($("visits-note"), today.more_visits ? `The latest ${today.visits.length}` : "");
}

function confirmCommand(command, title, text, action) {
  const form = $("command").querySelector("form"), target = area.area;
  fill($("command-title"), title);
  fill($("command-text"), text);
  fill($("confirm"), action);
  fill($("command-error"));
  $("new-count").hidden = form.count.disabled = command === "reset";
  form.count.value = "";
  form.onsubmit = async (event) => {
    event.preventDefault();
    const id = `page ${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
    try {
      await ask(`page/areas/${target}/command`, { id, command, count: form.count.disabled ? null : form.count.valueAsNumber });
      $("command").close();
      refresh();
    } catch (error) {
      fill($("command-error"), error.message);
    }
  };
  $("command").showModal();
  form.count.focus();
}

$("cancel").onclick = () => $("command").close();
$("correct").onclick = () =>
  confirmCommand("set_count", `Correct the count of ${nameOf(area)}`, "Count the people yourself, and give the number.", "Set count");
$("reset").onclick = () =>
  confirmCommand("reset", `Reset ${nameOf(area)}?`, "The count becomes 0 and every open visit ends. History stays.", "Reset to 0");
