// The rows of the coordinator's page: events and devices.
import { badge, duration, h, quiet, row, sentence } from "./page.js";

const REASONS = {
  max_dwell: "it lasted longer than the area allows",
  missed_exit: "its exit was missed",
  reset: "by a reset",
  schedule: "by the daily reset",
  set_count: "by hand",
  inferred: "from the matches",
};

export const seconds = (time) => Date.parse(time) / 1000;

/** A revision changes the row of its exit, and has none of its own. `events` come newest first. */
export function eventRows(events, clock, doorName) {
  return events
    .filter((event) => event.event_type !== "revised")
    .map((event) => {
      const [title, detail] = describe({ ...event, ...revision(event, events) }, doorName);
      const time = (event.time_uncertain ? "≈ " : "") + clock(seconds(event.time), true);
      return h("li", {},
        h("time", { class: "quiet", datetime: event.time }, time),
        h("div", {}, h("b", {}, title), " ", h("span", { class: "quiet" }, detail)),
        h("span", {}, `${event.count} inside`));
    });
}

function revision(event, events) {
  const latest = events.find((other) => other.revises === event.id);
  return latest && { visit: latest.visit, dwell_s: latest.dwell_s, final: latest.final };
}

function describe(event, doorName) {
  const reason = REASONS[event.reason] ?? event.reason;
  switch (event.event_type) {
    case "entered":
      return ["Entered", `by ${doorName(event.door)}`];
    case "exited": {
      const unknown = event.visit === null ? "no entry matches" : "length of stay unknown";
      const stay = event.dwell_s === null ? unknown : `${event.final ? "" : "probably "}after ${duration(event.dwell_s)}`;
      return ["Left", `by ${doorName(event.door)}, ${stay}`];
    }
    case "expired":
      return ["Visit ended", reason];
    default:
      return [sentence(event.event_type), reason];
  }
}

/** A node's state in a word or two, with its tone, and the problems that it has. */
export function condition(node) {
  const { health, outbox } = node;
  if (node.state === "refused") return { word: "Refused", tone: "bad", problems: [node.refusal] };
  if (node.state === "never_seen") return { word: "Never seen", tone: "warn", problems: [] };
  if (node.state === "ended") return { word: "Ended", tone: "", problems: [] };
  if (node.state === "offline") return { word: "Offline", tone: "bad", problems: [] };
  const failed = Object.entries(health.checks).filter(([, problem]) => problem);
  const problems = [...failed.map(([check, problem]) => `${check}: ${problem}`), ...outbox.problems];
  if (["starting", "ended"].includes(health.camera)) return { word: sentence(health.camera), tone: "", problems };
  if (health.camera !== "ok") return { word: `Camera ${health.camera}`, tone: "bad", problems };
  return problems.length ? { word: "Needs attention", tone: "warn", problems } : { word: "Counting", tone: "good", problems };
}

/** Those that need somebody come first. */
export function deviceRows(nodes, now, doorName) {
  const urgency = (node) => ["bad", "warn", "", "good"].indexOf(condition(node).tone);
  return [...nodes].sort((a, b) => urgency(a) - urgency(b)).map((node) => {
    const { word, tone, problems } = condition(node), online = node.state === "online";
    const passed = online ? Object.keys(node.health.checks).filter((check) => !node.health.checks[check]) : [];
    const facts = [
      node.name && node.id,
      node.door && `${node.direction === "both" ? "in and out" : (node.direction ?? "")} by ${doorName(node.door)}`,
      online && `${Math.round(node.health.fps)} fps`,
      online && node.outbox.waiting > 1 && `${node.outbox.waiting} passages waiting`,
      !online && node.last_seen && `last heard ${duration(now - seconds(node.last_seen))} ago`,
      passed.length && `checks passed: ${passed.join(", ")}`,
      node.state === "never_seen" && "check its power, its network and its card",
    ];
    return row(h("b", {}, node.name ?? node.id), badge(word, tone),
      quiet(facts.filter(Boolean).join(" · ")),
      problems.map((problem) => h("p", { class: "problem" }, sentence(problem))));
  });
}
