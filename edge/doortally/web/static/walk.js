// The walk test's card: its checks, and each track.
import { testCard } from "./door_tests.js";
import { $, badge, fill, h, quiet, row } from "./page.js";

const stamp = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
const outcome = (step) => (step.way ? `Counted ${step.way}` : "Not counted");
const glimpses = (count, explanations) => (count ? `Tracks too brief to list: ${count}. ${explanations.too_brief ?? ""}` : "");

function detail(step, explanations) {
  if (!step.way) return explanations[step.verdict] ?? "";
  if (!step.has_template) return "No usable view to match by.";
  if (step.matched) return `Matched to an entry of this test, with a confidence of ${Math.round(100 * step.confidence)}%.`;
  return step.matched === false ? "Matched to no entry of this test." : "";
}

function draw(report, { explanations }) {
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
  "",
  ...report.steps.map((step) => `${stamp(step.seconds)}  ${step.camera}  ${outcome(step)}. ${detail(step, explanations)}`.trim()),
  glimpses(report.glimpses, explanations),
];

testCard("walk", { title: "walk test", plan: () => ({ walks: $("walk-plan").walks.valueAsNumber }), draw, asText });
