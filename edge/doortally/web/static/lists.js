// The rows of the coordinator's page: events and devices.
import { badge, duration, h, naturally, quiet, row, sentence } from "./page.js";

const REASONS = {
  max_dwell: "it lasted longer than the area allows",
  missed_exit: "its exit was missed",
  reset: "by a reset",
  schedule: "by the daily reset",
  set_count: "by hand",
  inferred: "from the matches",
};
const CAMERA_REMEDIES = {
  offline: "check the camera's power and its cable",
  stalled: "check the camera's cable, or restart the camera",
  frozen: "restart the camera",
  covered: "uncover the lens, or light the doorway",
  slow: "give the camera a smaller picture, or the board fewer cameras",
};
// So many devices get a notice of their own.
const NOTICES = 3;

export const seconds = (time) => Date.parse(time) / 1000;

/** A revision changes the row of its exit, and has none of its own. `events` come newest first. Without `matches`, visits mean nothing. */
export function eventRows(events, clock, doorName, matches) {
  return events
    .filter((event) => event.event_type !== "revised" && (matches || event.event_type !== "expired" || event.delta))
    .map((event) => {
      const [title, detail] = describe({ ...event, ...revision(event, events) }, doorName, matches);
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

function describe(event, doorName, matches) {
  const reason = REASONS[event.reason] ?? event.reason;
  switch (event.event_type) {
    case "entered":
      return ["Entered", `by ${doorName(event.door)}`];
    case "exited": {
      const unknown = event.visit === null ? "no entry matches" : "length of stay unknown";
      const stay = event.dwell_s === null ? unknown : `${event.final ? "" : "probably "}after ${duration(event.dwell_s)}`;
      return ["Left", `by ${doorName(event.door)}${matches ? `, ${stay}` : ""}`];
    }
    case "expired":
      return ["Visit ended", reason];
    default:
      return [sentence(event.event_type), reason];
  }
}

/** A node's state in a word or two, with its tone and its problems. One that cannot count has a `remedy`. */
export function condition(node) {
  const { health, outbox } = node;
  if (node.state === "refused") return { word: "Refused", tone: "bad", problems: [node.refusal], remedy: "correct its configuration, as its entry under Devices says" };
  if (node.state === "never_seen") return { word: "Never seen", tone: "warn", problems: [], remedy: "check its power, its network and its card" };
  if (node.state === "ended") return { word: "Ended", tone: "", problems: [] };
  if (node.state === "offline") return { word: "Offline", tone: "bad", problems: [], remedy: "check its power, and its network cable or Wi-Fi" };
  const failed = Object.entries(health.checks).filter(([, problem]) => problem);
  const problems = [...failed.map(([check, problem]) => `${check}: ${problem}`), ...outbox.problems];
  // A dark camera is normal in an empty building.
  if (["starting", "dark", "ended"].includes(health.camera)) return { word: sentence(health.camera), tone: "", problems };
  if (health.camera !== "ok") return { word: `Camera ${health.camera}`, tone: "bad", problems, remedy: CAMERA_REMEDIES[health.camera] };
  return problems.length ? { word: "Needs attention", tone: "warn", problems } : { word: "Counting", tone: "good", problems };
}

/** Those that need somebody come first. */
function inOrder(nodes) {
  const urgency = (node) => ["bad", "warn", "", "good"].indexOf(condition(node).tone);
  return [...nodes].sort((a, b) => urgency(a) - urgency(b) || naturally(a.name ?? a.id, b.name ?? b.id));
}

export const deviceLink = (node, text) => h("a", { href: `#device-${node.id}`, "data-device": "" }, text);

/** For the nodes that cannot count: what is wrong, and what to do where. */
export function deviceNotices(nodes, doorName, viewOnly) {
  const down = inOrder(nodes.filter((node) => condition(node).remedy)), rest = down.slice(NOTICES);
  const notices = down.slice(0, NOTICES).map((node) => {
    const { word, remedy } = condition(node), place = node.door ? `the door “${doorName(node.door)}”` : "the device";
    const step = viewOnly ? `Ask whoever has the admin login to go to ${place} and ${remedy}.` : `Go to ${place} and ${remedy}.`;
    return [deviceLink(node, node.name ?? node.id), `: ${word.toLowerCase()}. ${step}`];
  });
  return rest.length ? [...notices, [deviceLink(rest[0], `${rest.length} more under Devices`), " cannot count. Check what they share, such as a switch or a fuse."]] : notices;
}

export function deviceRows(nodes, now, doorName) {
  return inOrder(nodes).map((node) => {
    const { word, tone, problems, remedy } = condition(node), online = node.state === "online";
    const passed = online ? Object.keys(node.health.checks).filter((check) => !node.health.checks[check]) : [];
    const facts = [
      node.name && node.id,
      node.door && `${node.direction === "both" ? "in and out" : (node.direction ?? "")} by ${doorName(node.door)}`,
      node.board,
      node.release && `release ${node.release}`,
      online && `${Math.round(node.health.fps)} fps`,
      online && node.outbox.waiting > 1 && `${node.outbox.waiting} passages waiting`,
      !online && node.last_seen && `last heard ${duration(now - seconds(node.last_seen))} ago`,
      passed.length && `checks passed: ${passed.join(", ")}`,
    ];
    return row(h("b", { id: `device-${node.id}`, tabindex: -1 }, node.name ?? node.id), badge(word, tone),
      quiet(facts.filter(Boolean).join(" · ")),
      (problems.length ? problems : [remedy ?? []].flat()).map((problem) => h("p", { class: "problem" }, sentence(problem))));
  });
}
