// The walk test: its progress, and its report on the page and as a file.
import { $, badge, fill, h, quiet, row } from "./page.js";

const stamp = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

function about({ door, plan, started }) {
  const when = new Date(started).toLocaleString(undefined, { dateStyle: "long", timeStyle: "long" });
  return `Door ${door}: ${plan.walks} ${plan.walks === 1 ? "walk" : "walks"}${plan.both_ways ? " in and out" : ""}, begun ${when}.`;
}

function asText(report, node) {
  return [
    `doortally walk test: ${report.passed ? "PASS" : "FAIL"}`,
    "",
    about(report),
    `Run from ${node.name ? `${node.name} (${node.id})` : node.id}.`,
    "",
    ...report.checks.map((check) => `${check.passed ? "pass" : "FAIL"}  ${check.name}: ${check.found} (needs ${check.needed})`),
    "",
    ...report.tracks.map((track) => `${stamp(track.seconds)}  ${track.camera}  ${track.outcome}. ${track.detail}`.trim()),
    report.glimpses,
  ].join("\n");
}

export function showWalk({ walk: report, walking, node }) {
  $("plan").hidden = walking;
  $("report").hidden = !report;
  if (!report) return fill($("verdict"));
  $("finish").hidden = !walking;
  $("download").hidden = $("print").hidden = walking;
  const verdict = report.passed ? badge("Pass", "good") : badge("Fail", "bad");
  fill($("verdict"), walking ? badge("Running: this door is not counting", "warn") : verdict);
  fill($("walk-about"), about(report));
  fill($("checks"), report.checks.map((check) =>
    h("li", { class: check.passed ? "good" : walking ? "" : "bad" },
      h("span", { class: "quiet" }, check.name),
      h("b", {}, check.found),
      h("span", { class: "quiet" }, `${walking ? "" : check.passed ? "✓ " : "✗ "}needs ${check.needed}`))));
  // Whoever is walking wants the latest; whoever reads the report wants the story.
  fill($("tracks"), (walking ? [...report.tracks].reverse() : report.tracks).map((track) =>
    row([h("span", { class: "quiet" }, stamp(track.seconds)), " ", track.camera],
      badge(track.outcome, track.counted ? "good" : "warn"),
      quiet(track.detail))));
  fill($("glimpses"), report.glimpses);

  $("download").onclick = () => {
    const href = URL.createObjectURL(new Blob([asText(report, node)], { type: "text/plain;charset=utf-8" }));
    h("a", { href, download: `walk-test-${report.door}-${report.started.slice(0, 10)}.txt` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
  };
}

$("print").onclick = () => print();
