// A node's page: aim, draw, walk, audit.
import { onDrawing, showDrawing } from "./editor.js";
import { $, ask, badge, duration, fill, follow, h, quiet, repeat, row, showProblems } from "./page.js";
import { clearStill, drawStill } from "./stills.js";
import "./walk.js";
import "./audit.js";

const canvas = document.querySelector("canvas");
let state, drawn = null, errorTimer;

const refresh = follow((latest) => {
  state = latest;
  const { node, health } = state;
  document.title = `${node.name ?? node.id} · doortally`;
  fill($("place"), "Door set-up");
  fill($("name"), node.name ?? node.id);
  const way = { in: "coming in", out: "going out", both: "going in and out" }[node.direction];
  fill($("about"), `Counts people ${way} by ${node.door}${node.area ? `, in ${node.area}` : ""} · ${Math.round(health.fps)} fps`);
  const alone = !state.connected && !state.problems.length;
  showProblems(alone ? ["The coordinator does not answer. Passages wait here until it does."] : state.problems);
  showAiming();
  showAdvice();
});

/** Sends a change, and resolves to whether the node took it. */
async function change(path, body) {
  clearTimeout(errorTimer);
  fill($("error"));
  try {
    await ask(path, body);
    await refresh();
    return true;
  } catch (error) {
    fill($("error"), error.message);
    errorTimer = setTimeout(fill, 8000, $("error"));
    return false;
  }
}

function showAiming() {
  const on = state.aiming_s > 0, blind = ["offline", "stalled"].includes(state.health.camera);
  if (!on || blind) (drawn = null), clearStill(canvas);
  $("veil").hidden = drawn !== null;
  $("aim-on").hidden = on;
  $("aim-off").hidden = !on;
  fill($("veil-text"), on ? "Waiting for the camera…" : "The picture is live only, and never stored.");
  fill($("aiming-note"), on ? `Off in ${duration(state.aiming_s)}` : "");
  showDrawing(state.drawing, state.node.direction, drawn !== null);
}

function showAdvice() {
  $("findings").dataset.empty = state.aiming_s
    ? "Walk through the door, facing ahead. If no box appears around you, you are too small or too dark in the picture."
    : "Show the camera, then walk through the door.";
  fill($("findings"), state.findings.map(({ topic, value, advice, ago_s }) =>
    row([h("b", {}, topic), " ", h("span", { class: "quiet" }, [value, ago_s > 2 && `${duration(ago_s)} ago`].filter(Boolean).join(", "))],
      advice ? badge("Change", "warn") : badge("Good", "good"),
      advice && h("p", {}, advice))));
  fill($("latest"), state.latest.map(({ ago_s, counted, detail }) =>
    row(`${duration(ago_s)} ago`, counted ? badge("Counted", "good") : badge("Not counted"), quiet(detail))));
}

// The node sets the pace, by answering no sooner than it can afford to.
repeat(50, async () => {
  const still = state?.aiming_s && (await ask("page/still"));
  if (!still || still.time === drawn || !state.aiming_s || ["offline", "stalled"].includes(state.health.camera)) return;
  await drawStill(canvas, still, { withLine: false });
  const first = drawn === null;
  drawn = still.time;
  if (first) showAiming();
});

onDrawing((drawing) => change("page/drawing", drawing));
$("aim-on").onclick = () => change("page/aiming", { on: true });
$("aim-off").onclick = () => change("page/aiming", { on: false });
