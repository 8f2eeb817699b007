// A node's page: aim, draw, walk, audit.
import { onDrawing, showDrawing, showProposal } from "./editor.js";
import { $, ask, badge, duration, fill, follow, h, keep, newId, quiet, recall, repeat, row, sentence, showProblems } from "./page.js";
import { clearStill, drawStill } from "./stills.js";
import { setCamera } from "./walk.js";
import "./audit.js";

const canvas = document.querySelector("canvas");
// Seconds for which a passage is shown on the picture.
const PASSED_FOR = 3;
const viewer = recall("viewer") ?? newId();
keep("viewer", viewer);
// Another phone may keep the view on while it is `hidden` on this one.
let state, drawn = null, errorTimer, hidden = recall("hidden");

const watching = () => state?.aiming_s > 0 && !hidden;
const blind = () => ["offline", "stalled"].includes(state.health.camera);
const trouble = ({ health: { camera }, connected }) => (camera !== "ok" ? `Camera ${camera}` : !connected && "No coordinator");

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
  setCamera(node.id, state.drawing);
}, trouble);

/** Resolves to the node's answer, or shows why there is none. */
async function request(path, body) {
  clearTimeout(errorTimer);
  fill($("error"));
  try {
    const answer = await ask(path, body);
    await refresh();
    return answer;
  } catch (error) {
    fill($("error"), error.message);
    errorTimer = setTimeout(fill, 8000, $("error"));
  }
}

function showAiming() {
  const on = watching(), [latest] = state.latest;
  if (!on || blind()) (drawn = null), clearStill(canvas);
  $("veil").hidden = drawn !== null;
  $("aim-on").hidden = on;
  $("aim-off").hidden = !on;
  fill($("veil-text"), on ? "Waiting for the camera…" : "The picture is live only, and never stored.");
  fill($("aiming-note"), on ? `Off in ${duration(state.aiming_s)}` : "");
  fill($("tally"), `In ${state.totals.in} · Out ${state.totals.out}`);
  fill($("passed"), latest?.way && latest.ago_s <= PASSED_FOR && sentence(latest.way));
  showDrawing(state.drawing, state.node.direction, drawn !== null);
}

function showAdvice() {
  $("findings").dataset.empty = watching()
    ? "Walk through the door, facing ahead. If no box appears around you, you are too small or too dark in the picture."
    : "Show the camera, then walk through the door.";
  fill($("findings"), state.findings.map(({ topic, value, advice, ago_s }) =>
    row([h("b", {}, topic), " ", h("span", { class: "quiet" }, [value, ago_s > 2 && `${duration(ago_s)} ago`].filter(Boolean).join(", "))],
      advice ? badge("Change", "warn") : badge("Good", "good"),
      advice && h("p", {}, advice))));
  fill($("latest"), state.latest.map(({ ago_s, way, detail }) =>
    row(`${duration(ago_s)} ago`, way ? badge(`Counted ${way}`, "good") : badge("Not counted"), quiet(detail))));
}

// The node sets the pace, by answering no sooner than it can afford to.
repeat(50, async () => {
  const still = watching() && (await ask(`page/still?viewer=${viewer}`));
  if (!still || still.time === drawn || !watching() || blind()) return;
  await drawStill(canvas, still, { withLine: false });
  const first = drawn === null;
  drawn = still.time;
  if (first) showAiming();
});

function aim(on) {
  keep("hidden", (hidden = !on));
  request("page/aiming", { on, viewer });
}

onDrawing((drawing) => request("page/drawing", drawing));
$("aim-on").onclick = () => aim(true);
$("aim-off").onclick = () => aim(false);
$("propose").onclick = () => request("page/proposal").then((proposal) => proposal && showProposal(proposal));
