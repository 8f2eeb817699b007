// What a walk test and an audit share. The coordinator keeps both, so every page of the door shows the same.
import { stateBadge, when } from "./door_report.js";
import { $, ask, fill, h, keep, newId, recall, repeat, saveFile, sentence } from "./page.js";

// A card's buttons wait this long after it changes, so that the second tap of a double tap hits nothing.
const SETTLE_MS = 1200, BATCH = 100;
// The coordinator dates a tap by its arrival, so one that was held up on its way is sent again, up to so many times.
const PROMPT_MS = 1000, COPIES = 10;

// Taps stay on the phone until the coordinator has them, through an outage and through a reload.
let { taps, reports } = recall("door-test") ?? { taps: [], reports: {} };
let revision = null, explanations = {}, problem = null, exchange = Promise.resolve();
const cards = [];

const isOpen = (report) => ["running", "finishing"].includes(report?.state);

/** Sends the waiting taps, and shows the answer. One request is on its way at a time, so taps keep their order. */
function sync(start) {
  return (exchange = exchange.then(async () => {
    const began = Date.now(), sent = taps.slice(0, BATCH);
    const aged = sent.map(({ at, heard, ...tap }) => ({ ...tap, ago_s: Math.max(began - at, 0) / 1000 }));
    try {
      const answer = await ask("page/door-test", { have: revision, start, taps: aged });
      for (const tap of sent) tap.heard = Date.now() - began < PROMPT_MS ? COPIES : (tap.heard ?? 0) + 1;
      taps = taps.filter((tap) => tap.heard !== COPIES);
      if (answer.reports) ({ reports, revision, explanations } = answer);
      problem = null;
    } catch (error) {
      problem = error;
      // The request may only be held up, and the test must not run once the page has said that it did not start.
      if (start) taps.push({ test: start.id, id: newId(), button: "cancel", at: began });
    }
    show();
    return problem;
  }));
}

function show() {
  const open = Object.fromEntries(Object.entries(reports).filter(([, report]) => isOpen(report)));
  keep("door-test", { taps, reports: open });
  for (const card of cards) card();
}

/** Notes a press of a button, and returns its id. */
export function press(kind, button, id = newId()) {
  taps.push({ test: reports[kind].id, id, button, at: Date.now() });
  show();
  if (taps.length === 1) sync();
  return id;
}

/** Runs the card of one kind of test, and returns a way to redraw it. `draw` and `asText` add what is particular to that kind. */
export function testCard(kind, { title, plan = () => ({}), draw, asText }) {
  const part = (name) => $(`${kind}-${name}`);
  let shown, settled = 0, starting = false, refusal = null, running = null, dropped = false;

  function card() {
    const report = reports[kind], waiting = taps.filter((tap) => tap.test === report?.id && !tap.heard);
    const ending = waiting.some((tap) => ["finish", "cancel"].includes(tap.button));
    const state = report?.state === "running" && ending ? "finishing" : report?.state;
    if (running || isOpen(report)) [dropped, running] = [!isOpen(report) && report?.id !== running, isOpen(report) && report.id];
    if (refusal?.passing && !problem) refusal = null;
    if (state !== shown) {
      // The card may have moved, and whoever began or ended the test wants to see it.
      if (shown || starting) setTimeout(() => $(kind).scrollIntoView({ block: "nearest" }));
      (shown = state), (refusal = null), (settled = performance.now() + SETTLE_MS);
      setTimeout(card, SETTLE_MS + 20);
    }
    part("controls").disabled = starting || performance.now() < settled;
    $(kind).classList.toggle("unprinted", !report);
    part("plan").hidden = Object.values(reports).some(isOpen);
    part("busy").hidden = !part("plan").hidden || isOpen(report);
    part("report").hidden = !report;
    fill(part("verdict"), report && stateBadge(state));
    const outage = problem && isOpen(report) && `${problem.message} The test goes on, and this page keeps your taps until it can send them.`;
    fill(part("refusal"), refusal?.message ?? (dropped && `The ${title} was cancelled, or left unfinished for an hour, so it has no report.`));
    fill(part("notes"), [outage, ...(report?.interruptions ?? []).map((reason) => `${reason}.`)]
      .map((text) => text && h("p", { class: "notice" }, text)));
    if (!report) return;
    part("finish").hidden = part("cancel").hidden = state !== "running";
    part("download").hidden = part("print").hidden = isOpen(report);
    fill(part("about"), about(report));
    draw({ ...report, state }, { waiting, explanations });
  }

  part("plan").onsubmit = async (event) => {
    event.preventDefault();
    (starting = true), card();
    refusal = await sync({ id: newId(), kind, ...plan() });
    (starting = false), card();
  };
  part("finish").onclick = () => press(kind, "finish");
  // A slip must not throw away an hour of taps.
  part("cancel").onclick = () => (kind === "walk" || confirm("Throw this audit away? The last report stays.")) && press(kind, "cancel");
  part("print").onclick = () => {
    document.body.dataset.printing = kind;
    print();
  };
  part("download").onclick = () => {
    const report = reports[kind];
    const text = [`doortally ${title}: ${report.state.toUpperCase()}`, "", about(report), ...report.interruptions, "", ...asText(report, explanations), ""];
    const name = `${title.replace(" ", "-")}-${report.door}-${report.started.slice(0, 10)}.txt`;
    saveFile(new Blob([text.join("\n")], { type: "text/plain;charset=utf-8" }), name);
  };
  cards.push(card);
  return card;
}

function about({ door, walks, ways, started, ended }) {
  const unseen = ["in", "out"].filter((way) => !ways.includes(way)).map((way) => ` No camera counts people going ${way} there.`);
  const plan = walks ? `${walks} ${walks === 1 ? "walk" : "walks"} at ` : "";
  return sentence(`${plan}door ${door}, from ${when(started)}${ended ? ` to ${when(ended)}` : ""}.${unseen.join("")}`);
}

addEventListener("afterprint", () => delete document.body.dataset.printing);
repeat(1000, () => sync());
