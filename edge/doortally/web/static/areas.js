// The table of a site's areas, which can be searched and sorted. Until it is sorted, problems come first.
import { $, ask, badge, fill, h, naturally } from "./page.js";

// Milliseconds between two requests for the visitors, while the counts change and while they do not.
const BUSY = 5000, IDLE = 60000;
// A site with more areas than this gets a search box.
const FEW = 5;
let areas = [], current, visitors = {}, asked = { at: -Infinity }, sorted = null;

export const nameOf = (area) => area.name ?? area.area;
export const countOf = (area) => (area.quality === "ok" ? "" : "≈ ") + area.count.toLocaleString();
export const flags = (area) =>
  [area.full ? badge("Full", "bad") : area.near_full && badge("Nearly full", "warn"), area.quality !== "ok" && badge("Doubtful", "warn")];

const urgency = (area) => (area.quality !== "ok" ? 3 : area.full ? 2 : area.near_full ? 1 : 0);
const byName = (one, other) => naturally(nameOf(one), nameOf(other));
const largestFirst = (value) => (one, other) => (value(other) ?? -1) - (value(one) ?? -1);
const ORDERS = {
  name: byName,
  count: largestFirst((area) => area.count),
  today: largestFirst((area) => visitors[area.area]?.today),
  last_week: largestFirst((area) => visitors[area.area]?.last_week),
};
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

export function showAreas(latest, shown) {
  [areas, current] = [latest, shown];
  $("areas").hidden = areas.length < 2;
  $("search").hidden = areas.length <= FEW;
  if (areas.length < 2) return;
  draw();
  const version = areas.map((area) => area.seq).join();
  if (performance.now() - asked.at < (version === asked.version ? IDLE : BUSY)) return;
  asked = { at: performance.now(), version };
  ask("page/visitors").catch(() => ((asked.version = null), {})).then((answer) => ((visitors = answer), draw()));
}

function draw() {
  const words = plain($("search").value).split(/\s+/);
  const order = sorted ? (one, other) => sorted.sign * ORDERS[sorted.key](one, other) : largestFirst(urgency);
  const found = areas.filter((area) => words.every((word) => plain(`${nameOf(area)} ${area.area}`).includes(word)));
  const number = (value) => h("td", {}, value?.toLocaleString() ?? "–");
  fill($("area-rows"), found.sort((one, other) => order(one, other) || byName(one, other)).map((area) =>
    h("tr", {},
      h("th", { scope: "row" }, h("a", { id: `area-${area.area}`, href: `#${area.area}`, "aria-current": area === current }, nameOf(area)), " ", flags(area)),
      h("td", {}, h("b", {}, countOf(area)), area.capacity && h("span", { class: "quiet" }, ` of ${area.capacity.toLocaleString()}`)),
      number(visitors[area.area]?.today), number(visitors[area.area]?.last_week))));
  fill($("areas-note"), found.length ? "Visitors are compared with the same weekday, up to the same time." : "No area has that name.");
  for (const heading of $("areas").querySelectorAll("[data-key]")) {
    const { key } = heading.dataset, rising = (key === "name") === (sorted?.sign === 1);
    heading.setAttribute("aria-sort", sorted?.key !== key ? "none" : rising ? "ascending" : "descending");
  }
}

$("search").oninput = draw;
// A heading sorts one way, then the other, and then gives the first place back to problems.
for (const heading of $("areas").querySelectorAll("[data-key]")) {
  const { key } = heading.dataset;
  heading.onclick = () => {
    sorted = sorted?.key !== key ? { key, sign: 1 } : sorted.sign === 1 ? { key, sign: -1 } : null;
    draw();
  };
}
