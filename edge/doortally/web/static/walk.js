// The walk test's card: its checks, and each track.
import { press, testCard } from "./door_tests.js";
import { swapSides } from "./editor.js";
import { $, badge, fill, h, keep, quiet, recall, row } from "./page.js";

// This page's camera and its floor line, and the floor line that it had when the latest test began.
let camera, sides, tested = recall("tested");

const stamp = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
const outcome = (step) => (step.way ? `Counted ${step.way}` : "Not counted");
const glimpses = (count, explanations) => (count ? `Tracks too brief to list: ${count}. ${explanations.too_brief ?? ""}` : "");

function detail(step, explanations) {
  if (!step.way) return explanations[step.verdict] ?? "";
  if (!step.has_template) return "No usable view to match by.";
  if (step.matched) return `Matched to an entry of this test, with a confidence of ${Math.round(100 * step.confidence)}%.`;
  return step.matched === false ? "Matched to no entry of this test." : "";
}

const backwards = ({ reversed = [], state }) => reversed.map((id) =>
  `In and out ${state === "running" ? "look" : "were"} reversed at ${id}: it saw the walker set out the wrong way.`).join(" ");

/** A swap is offered only while the sides are the ones that were tested, since a second swap would undo the first. */
function offerSwap(report) {
  const running = report.state === "running";
  if (running && camera && tested?.id !== report.id) keep("tested", (tested = { id: report.id, sides }));
  const here = report.reversed?.includes(camera), seen = tested?.id === report.id, offered = here && sides && seen && tested.sides === sides;
  const next = here && seen && tested.sides !== sides ? "Its line has changed since, so test again."
    : offered ? "If you started on the side that you chose, swap the sides and test again."
    : "Check the arrow on that camera's page, and test again.";
  $("walk-reversed").hidden = !backwards(report);
  fill($("walk-reversed").firstChild, `${backwards(report)} ${next}`);
  $("walk-swap").hidden = !offered;
  $("walk-swap").onclick = () => {
    $("walk-swap").hidden = true;
    swapSides();
    if (running) press("walk", "cancel");
  };
}

function draw(report, { explanations }) {
  offerSwap(report);
  const judged = ["pass", "fail"].includes(report.state), running = report.state === "running";
  fill($("walk-checks"), report.checks.map((check) =>
    h("li", { class: check.passed ? "good" : judged ? "bad" : "" },
      h("span", { class: "quiet" }, check.name),
      h("b", {}, check.found),
      h("span", { class: "quiet" }, `${judged ? (check.passed ? "✓ " : "✗ ") : ""}needs ${check.needed}`))));
  // Whoever is walking wants the latest; whoever reads the report wants the story.
  fill($("walk-tracks"), (running ? [...report.steps].reverse() : report.steps).map((step) =>
    row([h("span", { class: "quiet" }, stamp(step.seconds)), " ", step.camera],
      badge(outcome(step), step.way ? "good" : "warn"),
      quiet(detail(step, explanations)))));
  fill($("walk-glimpses"), glimpses(report.glimpses, explanations));
}

const asText = (report, explanations) => [
  ...report.checks.map((check) => `${check.passed ? "pass" : "FAIL"}  ${check.name}: ${check.found} (needs ${check.needed})`),
  backwards(report),
  ...report.steps.map((step) => `${stamp(step.seconds)}  ${step.camera}  ${outcome(step)}. ${detail(step, explanations)}`.trim()),
  glimpses(report.glimpses, explanations),
];

const plan = () => ({ walks: $("walk-plan").walks.valueAsNumber, first: $("walk-plan").first.value });
const redraw = testCard("walk", { title: "walk test", plan, draw, asText });

export function setCamera(id, { floor_line, inside }) {
  [camera, sides] = [id, floor_line && JSON.stringify([floor_line, inside])];
  redraw();
}
