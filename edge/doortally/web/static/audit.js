// The audit's card: two big buttons while it runs, and then its report.
import { accuracy, percent, range, when } from "./door_report.js";
import { press, testCard } from "./door_tests.js";
import { $, badge, fill, h, row } from "./page.js";

const totals = ({ tapped, counted, agreed }) => `${tapped} tapped, ${counted} counted, ${agreed} in both`;
const what = ({ way, missed }) => `Going ${way}: ${missed ? "tapped, but not counted" : "counted, but not tapped"}`;
const leftOut = (people) => (people ? `People left out because a camera was blind as they passed: ${people}.` : "");

// This page's taps that can still be taken back, latest last.
let undoable = [];

for (const way of ["in", "out"]) {
  $(`audit-${way}`).onclick = () => {
    undoable.push({ way, id: press("audit", way) });
    $("audit-undo").disabled = false;
    keepAwake();
  };
}
$("audit-undo").onclick = () => {
  const last = undoable.findLast((tap) => !tap.undone);
  last.undone = true;
  press("audit", "undo", last.id);
};

// At a quiet door the phone would lock itself between two people.
let awake;
async function keepAwake() {
  if (!awake || awake.released) awake = await navigator.wakeLock?.request("screen").catch(() => null);
}

function draw({ state, agreements, disagreements, left_out }, { waiting }) {
  const running = state === "running", over = !running && state !== "finishing";
  if (over) (undoable = []), awake?.release();
  $("audit-tally").hidden = over;
  $("audit-in").disabled = $("audit-out").disabled = !running;
  $("audit-undo").hidden = !running;
  $("audit-undo").disabled = undoable.every((tap) => tap.undone);
  for (const { way, tapped } of agreements) {
    const added = waiting.filter((tap) => tap.button === way).length;
    const undone = waiting.filter((tap) => tap.button === "undo" && undoable.find(({ id }) => id === tap.id)?.way === way).length;
    fill($(`audit-${way}`).querySelector("b"), tapped + added - undone);
  }
  $("audit-result").hidden = !over;
  if (!over) return;
  fill($("audit-accuracy"), agreements.map((each) =>
    h("li", {}, h("span", { class: "quiet" }, `Accuracy ${each.way}`),
      h("b", {}, each.interval ? percent(each.accuracy) : "Nobody"),
      each.interval && [range(each), totals(each)].map((text) => h("span", { class: "quiet" }, text)))));
  fill($("audit-disagreements"), disagreements.map((each) =>
    row([h("span", { class: "quiet" }, new Date(each.time).toLocaleTimeString()), " ", what(each)], badge(each.missed ? "Missed" : "Extra", "warn"))));
  fill($("audit-left-out"), leftOut(left_out));
}

const asText = ({ agreements, disagreements, left_out }) => [
  ...agreements.map((each) =>
    `${accuracy(each)}${each.interval ? `; ${totals(each)}` : ""}.`),
  "Accuracy is the share of all who were tapped or counted that were both, less an allowance for errors that hide each other at a busy door.",
  leftOut(left_out),
  ...disagreements.map((each) => `${when(each.time)}  ${what(each)}.`),
];

testCard("audit", { title: "audit", draw, asText });
