// The coordinator's page. The address's fragment names the area that is shown.
import { countOf, flags, nameOf, showAreas } from "./areas.js";
import { curveChart, dwellBars, figures, meter } from "./charts.js";
import { openCorrection } from "./correction.js";
import { showHistory } from "./history.js";
import { testRow } from "./door_report.js";
import { condition, deviceLink, deviceNotices, deviceRows, eventRows } from "./lists.js";
import { $, ask, duration, fill, follow, h, sentence, showProblems } from "./page.js";
import { showStreams } from "./streams.js";

// Seconds after which an area's history is fetched again, even with no new event.
const TODAY_EVERY = 30;
const portraits = new Map();
let state, stateAt, area, today, formats, drawCurve, requests = 0;

const doorName = (door) => state.doors[door]?.name ?? door;
const sides = (node) => state.doors[node.door]?.sides ?? [null, node.area];
const nests = (inner, outer) => Boolean(inner) && (inner === outer || nests(state.within[inner], outer));
/** The nodes whose door leads into or out of the area that is shown. */
const ownNodes = () => state.nodes.filter((node) => nests(sides(node)[0], area.area) !== nests(sides(node)[1], area.area));
const matches = () => !ownNodes().length || ownNodes().some((node) => node.matches !== false);

/** In the site's time zone, with the date if that is not today's. */
function clock(time, withSeconds) {
  const format = (options) => new Intl.DateTimeFormat(undefined, { ...options, timeZone: state.time_zone });
  formats ??= [{ timeStyle: "short" }, { timeStyle: "medium" }, { dateStyle: "short", timeStyle: "short" }].map(format);
  return formats[time < state.midnight ? 2 : withSeconds ? 1 : 0].format(time * 1000);
}

const refresh = follow(async (latest) => {
  [state, stateAt] = [latest, performance.now()];
  area = state.areas.find((each) => `#${each.area}` === location.hash) ?? state.areas[0];
  showProblems([...state.problems, ...(state.connected ? deviceNotices(state.nodes, doorName, state.view_only) : [])]);
  showAreas(state.areas, area);
  for (const part of document.querySelectorAll(".of-visits")) part.hidden = !matches();
  showCount();
  showDevices();
  const nodes = state.streams ? state.nodes.filter((node) => node.last_seen && sides(node).includes(area.area)) : [];
  showStreams(nodes, way, doorName);

  const wanted = `${area.area} ${area.epoch} ${area.seq}`;
  showHistory({ area: area.area, today: state.today, zone: state.time_zone, version: `${wanted} ${area.quality}`, doorName });
  if (today?.area !== area.area) setTodayShown(false);
  if (today?.version !== wanted || Math.abs(state.time - today.time) > TODAY_EVERY) {
    const asked = area.area, turn = ++requests, fetched = await ask(`page/areas/${asked}`).catch((error) => error);
    if (asked !== area.area || turn < today?.turn) return;
    if (fetched instanceof Error) return setTodayShown(false, `Today's figures cannot be shown. ${fetched.message}`);
    today = { ...fetched, area: asked, version: wanted, turn };
  }
  setTodayShown(true);
  showToday();
  showVisits();
}, ({ connected }) => !connected && "No broker");

/** Nothing of one area's day stays on show under another's name, or after its request has failed. */
function setTodayShown(shown, error) {
  for (const part of document.querySelectorAll(".of-today")) part.hidden = !shown;
  if (shown || error) fill($("today-error"), error);
}

function way(node) {
  if (node.direction === "both") return "Both ways";
  return (sides(node)[1] === area.area) === (node.direction === "in") ? "Entry" : "Exit";
}

addEventListener("hashchange", refresh);
$("door").onchange = refresh;

function showCount() {
  document.title = `${countOf(area)} in ${nameOf(area)} · doortally`;
  fill($("place"), state.name);
  fill($("area"), nameOf(area));
  fill($("flags"), flags(area));
  fill($("count"), countOf(area));
  fill($("capacity"), area.capacity ? `of ${area.capacity.toLocaleString()} inside` : "inside");
  fill($("range"), area.low < area.high && `Probably ${area.low.toLocaleString()} to ${area.high.toLocaleString()}`);
  $("correct").hidden = $("reset").hidden = state.view_only;
  $("sign").href = `sign/${area.area}`;
  $("meter").hidden = !area.capacity;
  fill($("meter"), meter(area.count / (area.capacity ?? 1)));
  $("occupancy").classList.toggle("full", area.full);
  $("occupancy").classList.toggle("doubtful", area.quality !== "ok");
  fill($("doubt"), area.reasons.length ? ["This count may be wrong.", h("ul", {}, area.reasons.map(reasonRow)), nextStep()] : []);
}

/** A reason that is about a node begins with its name, which becomes a link to it. */
function reasonRow(reason) {
  const label = ({ id, name }) => (name ? `${name} (${id})` : id), node = state.nodes.find((each) => reason.startsWith(`${label(each)}:`));
  return h("li", {}, node ? [deviceLink(node, label(node)), reason.slice(label(node).length)] : sentence(reason));
}

function nextStep() {
  const step = state.view_only ? "ask whoever has the admin login to count the people and correct the count" : "count the people and press Correct count";
  return sentence(ownNodes().some((node) => condition(node).remedy) ? `once every device works again, ${step}.` : `${step}.`);
}

function showDevices() {
  const counting = state.nodes.filter((node) => condition(node).tone === "good").length;
  fill($("devices-note"), state.nodes.length ? `${counting} of ${state.nodes.length} with no problem` : "");
  fill($("devices"), deviceRows(state.nodes, state.time, doorName));
  $("door-tests").hidden = !state.door_tests.length;
  fill($("door-test-rows"), state.door_tests.map((report) => testRow(report, doorName(report.door), state.time_zone)));
}

function showToday() {
  const { dwell, totals } = today;
  fill($("totals"), figures(totals ? { In: totals.entries, Out: totals.exits, Peak: totals.peak } : { Visitors: "not counted" }));
  (drawCurve ??= curveChart($("curve"), state.time_zone, clock))(today.curve, state.time, area.capacity);
  fill($("dwell-totals"), dwell.visits ? figures({ Median: duration(dwell.median_s), Mean: duration(dwell.mean_s) }) : []);
  fill($("dwell"), dwellBars(today.dwell_bars, today.dwell_edges));
  fill($("events"), eventRows(today.events, clock, doorName, matches()));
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

const coordinatorTime = () => state.time + (performance.now() - stateAt) / 1000;
function correct(command) {
  const rooms = state.areas.filter((each) => each !== area && nests(each.area, area.area));
  const around = state.areas.find((each) => each.area === state.within[area.area]);
  const nesting = { rooms: rooms.map((each) => ({ ...each, direct: state.within[each.area] === area.area })), around };
  openCorrection(command, area, nesting, coordinatorTime, refresh);
}
$("correct").onclick = () => correct("set_count");
$("reset").onclick = () => correct("reset");

// The fragment names the area, so a link to a device moves the focus and leaves the address alone.
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-device]");
  if (!link) return;
  event.preventDefault();
  $(link.hash.slice(1))?.scrollIntoView({ block: "center" });
  $(link.hash.slice(1))?.focus();
});
