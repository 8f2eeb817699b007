// What a walk test and an audit share. The coordinator keeps both, so every page of the door shows the same.
import { stateBadge, when } from "./door_report.js";
import { $, ask, fill, h, repeat, sentence } from "./page.js";

// A card's buttons wait this long after it changes, so that the second tap of a double tap hits nothing.
const SETTLE_MS = 1200, BATCH = 100, STORED = "doortally-door-test";

// Taps stay on the phone until the coordinator has them, through an outage and through a reload.
let { taps, reports } = JSON.parse(sessionStorage.getItem(STORED)) ?? { taps: [], reports: {} };
let revision = null, explanations = {}, problem = "", exchange = Promise.resolve();
const cards = [];

const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);
const isOpen = (report) => ["running", "finishing"].includes(report?.state);

/** Sends the waiting taps, and shows the answer. One request is on its way at a time, so taps keep their order. */
function sync(start) {
  return (exchange = exchange.then(async () => {
    const sent = taps.slice(0, BATCH).map(({ at, ...tap }) => ({ ...tap, ago_s: Math.max(Date.now() - at, 0) / 1000 }));
    try {
      const answer = await ask("page/door-test", { have: revision, start, taps: sent });
      taps = taps.slice(sent.length);
      if (answer.reports) ({ reports, revision, explanations } = answer);
      problem = "";
    } catch (error) {
      problem = error.message;
    }
    show();
    return problem;
  }));
}

function show() {
  const open = Object.fromEntries(Object.entries(reports).filter(([, report]) => isOpen(report)));
  sessionStorage.setItem(STORED, JSON.stringify({ taps, reports: open }));
  for (const card of cards) card();
}

/** Notes a press of a button, and returns its id. */
export function press(kind, button, id = newId()) {
  taps.push({ test: reports[kind].id, id, button, at: Date.now() });
  show();
  if (taps.length === 1) sync();
  return id;
}

/** Runs the card of one kind of test. `draw` and `asText` add what is particular to that kind. */
export function testCard(kind, { title, plan = () => ({}), draw, asText }) {
  const part = (name) => $(`${kind}-${name}`);
  let shown, settled = 0, starting = false, refusal = "";

  function card() {
    const report = reports[kind], waiting = taps.filter((tap) => tap.test === report?.id);
    const state = report?.state === "running" && waiting.some((tap) => tap.button === "finish") ? "finishing" : report?.state;
    if (state !== shown) {
      // The card may have moved, and whoever began or ended the test wants to see it.
      if (shown || starting) setTimeout(() => $(kind).scrollIntoView({ block: "nearest" }));
      (shown = state), (refusal = ""), (settled = performance.now() + SETTLE_MS);
      setTimeout(card, SETTLE_MS + 20);
    }
    part("controls").disabled = starting || performance.now() < settled;
    $(kind).classList.toggle("unprinted", !report);
    part("plan").hidden = Object.values(reports).some(isOpen);
    part("busy").hidden = !part("plan").hidden || isOpen(report);
    part("report").hidden = !report;
    fill(part("verdict"), report && stateBadge(state));
    const outage = problem && isOpen(report) && `${problem} The test goes on, and this page keeps your taps until it can send them.`;
    fill(part("refusal"), refusal);
    fill(part("notes"), [outage, ...(report?.interruptions ?? []).map((reason) => `${reason}.`)]
      .map((text) => text && h("p", { class: "notice" }, text)));
    if (!report) return;
    part("finish").hidden = state !== "running";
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
  part("print").onclick = () => print();
  part("download").onclick = () => {
    const report = reports[kind];
    const text = [`doortally ${title}: ${report.state.toUpperCase()}`, "", about(report), ...report.interruptions, "", ...asText(report, explanations), ""];
    const href = URL.createObjectURL(new Blob([text.join("\n")], { type: "text/plain;charset=utf-8" }));
    h("a", { href, download: `${title.replace(" ", "-")}-${report.door}-${report.started.slice(0, 10)}.txt` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  };
  cards.push(card);
}

function about({ door, walks, ways, started, ended }) {
  const unseen = ["in", "out"].filter((way) => !ways.includes(way)).map((way) => ` No camera counts people going ${way} there.`);
  const plan = walks ? `${walks} ${walks === 1 ? "walk" : "walks"} at ` : "";
  return sentence(`${plan}door ${door}, from ${when(started)}${ended ? ` to ${when(ended)}` : ""}.${unseen.join("")}`);
}

repeat(1000, () => sync());
