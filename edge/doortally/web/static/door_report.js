// The words for a walk test's or an audit's report, on a node's page and on the coordinator's.
import { badge, h, quiet, row, sentence } from "./page.js";

const BADGES = {
  running: ["Running", "warn"], finishing: ["Finishing…", "warn"], interrupted: ["Interrupted", "warn"],
  pass: ["Pass", "good"], fail: ["Fail", "bad"], done: ["Done", "good"],
};

export const stateBadge = (state) => badge(...BADGES[state]);
export const when = (time, timeZone) => new Date(time).toLocaleString(undefined, { dateStyle: "long", timeStyle: "long", timeZone });
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const range = ({ interval: [low, high] }) => `95% confidence interval ${percent(low)} to ${percent(high)}`;
export const accuracy = (each) =>
  `${sentence(each.way)}: ${each.interval ? `accuracy ${percent(each.accuracy)}, ${range(each)}` : "nobody passed"}`;

/** A report in one row of a list. */
export function testRow(report, door, timeZone) {
  const results = report.agreements.filter((each) => each.counted !== null).map(accuracy);
  return row(h("b", {}, `${report.kind === "audit" ? "Audit" : "Walk test"} of ${door}`), stateBadge(report.state),
    [`${report.areas.join(" and ")} · ${when(report.started, timeZone)}`, ...results, ...report.reversed.map((id) => `In and out are reversed at ${id}`), ...report.interruptions].map(quiet));
}
