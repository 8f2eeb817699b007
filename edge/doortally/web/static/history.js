// An area's history: any day, week, month or year, beside the one before. Every figure comes from `totals`.
import { bars, figures, periodChart } from "./charts.js";
import { $, ask, duration, fill, h, saveFile, sentence } from "./page.js";

// Dates here are the site's calendar days, held as midnight in UTC so that the browser's zone plays no part.
const DAY = 86400e3;
const iso = (date) => date.toISOString().slice(0, 10);
const dayOf = (text) => new Date(text.slice(0, 10));
const days = (date, n) => new Date(+date + n * DAY);
const months = (date, n) => new Date(Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + n));
const weekday = (date) => (date.getUTCDay() + 6) % 7;
const format = (options) => new Intl.DateTimeFormat(undefined, { ...options, timeZone: "UTC" });
const WEEKDAY = format({ weekday: "short" }), DATE = format({ dateStyle: "medium" }), MONTH = format({ month: "short" });
const sum = (rows, key) => rows.reduce((total, row) => total + row[key], 0);

// For each view: the first day of the period `n` after that of a date, the rows it asks for, and its bars.
const VIEWS = {
  day: { start: (date, n) => days(date, n), interval: "hour", bar: (row) => +row.start.slice(11, 13), bars: () => 24, label: (n) => `${n}:00` },
  week: {
    start: (date, n) => days(date, 7 * n - weekday(date)), interval: "day",
    bar: (row) => weekday(dayOf(row.start)), bars: () => 7, label: (n, start) => WEEKDAY.format(days(start, n)),
  },
  month: {
    start: months, interval: "day",
    bar: (row) => +row.start.slice(8, 10) - 1, bars: (start) => (months(start, 1) - start) / DAY, label: (n) => `${n + 1}`,
  },
  year: {
    start: (date, n) => months(date, 12 * n - date.getUTCMonth()), interval: "day",
    bar: (row) => +row.start.slice(5, 7) - 1, bars: () => 12, label: (n, start) => MONTH.format(months(start, n)),
  },
};
// While the count changes, what is shown is fetched again after this many times as long as that took, or these milliseconds.
const REST = 50, LONGEST_REST = 15000;
// `chosen` is null while the page follows today. The address keeps it and the view, for a reload or a bookmark.
const address = new URLSearchParams(location.search), bookmarked = dayOf(address.get("date") ?? "");
let site, chosen = bookmarked >= 0 ? bookmarked : null, shown = {}, drawBars;
if (Object.hasOwn(VIEWS, address.get("view") ?? "")) $("view").value = address.get("view");

/** `latest` has the `area`, `today`, the `zone`, a `version` that changes with the count, and `doorName`. */
export function showHistory(latest) {
  site = latest;
  const changed = site.version !== shown.version && performance.now() > shown.freshUntil;
  if (site.area !== shown.area || site.today !== shown.today || changed) load();
}

async function load() {
  const { area, today, version } = site, kind = $("view").value, view = VIEWS[kind], date = chosen ?? dayOf(today);
  const [earlier, start, end] = [-1, 0, 1].map((n) => view.start(date, n)), last = days(end, -1);
  const key = `${area} ${kind} ${iso(start)}`;
  if (key !== shown.key) setShown(false), fill($("download-error"));
  if (area !== shown.area) $("history-body").style.minHeight = "";
  const began = performance.now(), turn = (shown = { key, area, today, version, freshUntil: Infinity });
  // Any change to a date field makes it forget the digits that are being typed.
  if (document.activeElement !== $("date")) showDate();
  $("later").disabled = iso(end) > today;

  const span = (from, to) => `since=${iso(from)}&until=${iso(to)}`, api = `api/v1/areas/${area}`;
  for (const link of $("downloads").querySelectorAll("a")) {
    link.href = `${api}/${link.dataset.rows}format=excel&${span(start, last)}`;
    link.download = `${area}-${link.textContent.replace(" ", "-")}-${iso(start)}${kind === "day" ? "" : `-to-${iso(last)}`}.csv`;
  }
  // A day or a week alone would make a poor map, so theirs is of four weeks.
  const mapped = kind === "day" || kind === "week" ? days(end, -28) : start;
  try {
    const answers = await Promise.all([
      ask(`${api}/totals?interval=${view.interval}&${span(start, last)}`),
      ask(`${api}/totals?interval=hour&${span(earlier, days(start, -1))}`),
      ask(`${api}/totals?interval=week&by=door&${span(start, last)}`),
      ask(`${api}/totals?interval=hour&${span(mapped, last)}`),
    ]);
    if (turn !== shown) return;
    // A row has no figures if no camera was counting then.
    const [rows, before, doors, hours] = answers.map((answer) => answer.filter((row) => row.entries !== null));
    // A past period changes too, when a node delivers its backlog.
    shown.freshUntil = began + Math.min(REST * (performance.now() - began), LONGEST_REST);
    fill($("history-error"));
    setShown(true);
    fill($("period"), kind === "day" ? format({ dateStyle: "full" }).format(start) : DATE.formatRange(start, last));
    showFigures(rows, before, sameMoment(hours.at(-1), earlier, start, end), kind, before[0]?.start.startsWith(iso(earlier)));
    (shown.draw = () => showBars(view, start, rows, before))();
    showDoors(doors);
    showBusiest(hours.filter((row) => row.start >= iso(start)));
    showMap(hours);
    fill($("mapped"), DATE.formatRange(mapped, last));
  } catch (error) {
    if (turn !== shown) return;
    setShown(false);
    fill($("history-error"), `The history cannot be shown. ${error.message}`);
    Object.assign(shown, { version: null, freshUntil: performance.now() + 2000 });
  }
}

/** The figures keep their room while they are hidden, and when a period needs less, so that nothing moves under a thumb. */
function setShown(visible) {
  const body = $("history-body");
  body.style.minHeight = `${body.offsetHeight}px`;
  body.classList.toggle("loading", !visible);
}

function showDate() {
  Object.assign($("date"), { value: iso(chosen ?? dayOf(site.today)), max: site.today });
}

function showBusiest(hours) {
  const best = hours.reduce((most, row) => (row.entries > (most?.entries ?? 0) ? row : most), null);
  const when = best && `${best.start.slice(11, 16)} to ${best.end.slice(11, 16)} on ${format({ dateStyle: "full" }).format(dayOf(best.start))}`;
  fill($("busiest"), best && `The busiest hour was ${when}, when ${best.entries.toLocaleString()} came in.`);
}

/** While a period goes on, it is compared with the one before only up to the same hour. Null once it is over. */
function sameMoment(latestHour, earlier, start, end) {
  if (!latestHour || iso(end) <= site.today) return null;
  return iso(days(earlier, (dayOf(latestHour.start) - start) / DAY)) + latestHour.start.slice(10, 16);
}

function showFigures(rows, before, moment, kind, comparable) {
  const entries = sum(rows, "entries"), visits = sum(rows, "visits");
  const dwell = rows.reduce((total, row) => total + row.visits * row.mean_dwell_s, 0);
  const peak = Math.max(0, ...rows.map((row) => row.peak));
  fill($("history-totals"), figures({ In: entries, Out: sum(rows, "exits"), Peak: peak, ...(visits && { "Mean stay": duration(dwell / visits) }) }));
  const earlier = sum(before.filter((row) => !moment || row.start.slice(0, 16) <= moment), "entries");
  const percent = Math.round((100 * (entries - earlier)) / earlier), when = `the ${kind} before${moment ? ", up to the same hour" : ""}`;
  const change = percent ? `${Math.abs(percent)}% ${percent > 0 ? "more" : "fewer"} came in than` : "About as many came in as";
  const comparison = !rows.length ? `Nothing was recorded in this ${kind}.`
    : !before.length ? `Nothing was recorded in the ${kind} before.`
    : !comparable ? `Only part of the ${kind} before was recorded.`
    : earlier ? `${change} in ${when} (${earlier.toLocaleString()}).` : `Nobody came in during ${when}.`;
  const doubted = rows.filter((row) => row.doubtful).length, unit = VIEWS[kind].interval + (doubted > 1 ? "s" : "");
  fill($("comparison"), comparison, doubted ? ` The count was doubtful during ${doubted} ${unit}.` : "", ` Times are in ${site.zone}.`);
}

function showBars(view, start, rows, before) {
  const measure = $("measure").value;
  const byBar = (list) => list.reduce((groups, row) => ((groups[view.bar(row)] ??= []).push(row), groups), []);
  const valueOf = (group) => (!group ? null : measure === "peak" ? Math.max(...group.map((row) => row.peak)) : sum(group, measure));
  const now = byBar(rows), then = byBar(before);
  const periods = Array.from({ length: view.bars(start) }, (_, n) => ({
    label: view.label(n, start), value: valueOf(now[n]), before: valueOf(then[n]),
    doubtful: Boolean(now[n]?.some((row) => row.doubtful)),
  }));
  (drawBars ??= periodChart($("periods")))(periods);
  const told = periods.filter((each) => each.value).map((each) => `${each.label}: ${each.value}`);
  $("periods").setAttribute("aria-label", `${sentence(measure)}. ${told.join(", ")}`);
}

function showDoors(rows) {
  const entries = new Map();
  for (const row of rows) entries.set(row.door, (entries.get(row.door) ?? 0) + row.entries);
  const named = [...entries].map(([door, number]) => [door === null ? "Not recorded" : site.doorName(door), number]);
  fill($("by-door"), bars(named.sort((a, b) => b[1] - a[1])));
}

/** The mean peak of each hour of each weekday, from the earliest hour in which anybody passed to the latest. */
function showMap(hours) {
  const cells = Array.from({ length: 7 }, () => Array.from({ length: 24 }, () => []));
  for (const row of hours) cells[weekday(dayOf(row.start))][VIEWS.day.bar(row)].push(row);
  const open = [...Array(24).keys()].filter((hour) => cells.some((day) => sum(day[hour], "entries") + sum(day[hour], "exits")));
  const columns = [...Array(24).keys()].filter((hour) => hour >= open[0] && hour <= open.at(-1));
  const means = cells.map((day) => day.map((rows) => (rows.length ? sum(rows, "peak") / rows.length : 0)));
  const most = Math.max(...means.flatMap((day) => columns.map((hour) => day[hour])), 1e-9);
  const name = (day) => WEEKDAY.format(Date.UTC(2024, 0, 1 + day));
  const cell = (mean, day, hour) => {
    const words = `${name(day)} ${hour}:00, ${Math.round(mean)} inside`;
    return h("td", { title: words, "aria-label": words, class: `level-${Math.ceil((5 * mean) / most)}` });
  };
  const every = columns.length > 12 ? 3 : 1;
  const head = h("tr", {}, h("th"), columns.map((hour) => h("th", { scope: "col" }, hour % every ? "" : `${hour}`)));
  const body = means.map((day, n) => h("tr", {}, h("th", { scope: "row" }, name(n)), columns.map((hour) => cell(day[hour], n, hour))));
  fill($("map"), columns.length ? h("table", {}, head, body) : []);
  const day = means.findIndex((hours) => columns.some((hour) => hours[hour] === most)), hour = columns.find((hour) => means[day]?.[hour] === most);
  fill($("map-key"), day >= 0 && `It is usually fullest on ${name(day)} at ${hour}:00, with ${Math.round(most)} inside. That is the strongest colour.`);
}

function choose(date) {
  chosen = !date || iso(date) >= site.today ? null : date;
  const query = new URLSearchParams({ view: $("view").value, ...(chosen && { date: iso(chosen) }) });
  history.replaceState(null, "", `?${query}${location.hash}`);
  load();
}

function step(n) {
  choose(VIEWS[$("view").value].start(chosen ?? dayOf(site.today), n));
  showDate();
}

$("earlier").onclick = () => step(-1);
$("later").onclick = () => step(1);
// While a year is being typed, it passes through 2, 20 and 202.
$("date").onchange = () => $("date").value >= "1970" && $("date").validity.valid && choose($("date").valueAsDate);
$("date").onblur = showDate;
$("view").onchange = () => choose(chosen);
$("measure").onchange = () => shown.draw?.();
// A browser that followed the link itself would put a failure in the page's place.
$("downloads").onclick = async (event) => {
  const { href, download } = event.target;
  if (!href) return;
  event.preventDefault();
  fill($("download-error"));
  await ask(href, null, { file: true }).then((file) => saveFile(file, download), (error) => fill($("download-error"), `The download failed. ${error.message}`));
};
