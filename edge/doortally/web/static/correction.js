// The dialog that corrects or resets a count.
import { nameOf } from "./areas.js";
import { $, ask, fill } from "./page.js";

// A correction by more people than this must be confirmed.
const LARGE = 25;
// Seconds for which the coordinator may still obey a command. The page waits a little longer for its answer.
const PATIENCE = 12;
// So many rooms are named in a warning.
const NAMED = 5;
const form = $("command").querySelector("form");

/**
 * `nesting` has the `rooms` within the area, some of them `direct`ly, and the area `around` it.
 * `now()` is the coordinator's time. `done` is called once the count has changed.
 */
export function openCorrection(command, area, nesting, now, done) {
  const name = nameOf(area), reset = command === "reset", id = `page ${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  fill($("command-title"), reset ? `Reset ${name}?` : `Correct the count of ${name}`);
  fill($("command-text"), reset ? "The count becomes 0 and every open visit ends. History stays." : "Count the people yourself, and give the number.");
  fill($("confirm"), reset ? "Reset to 0" : "Set count");
  fill($("command-error"));
  form.reset();
  $("new-count").hidden = form.count.disabled = reset;
  $("confirm").disabled = false;

  form.count.oninput = () => {
    const count = form.count.valueAsNumber, change = count - area.count;
    $("large").hidden = form.sure.disabled = !(Math.abs(change) > LARGE);
    form.sure.checked = false;
    fill($("rooms"), sideEffects(nesting, reset ? 0 : count));
    const than = `${Math.abs(change).toLocaleString()} ${change > 0 ? "more" : "fewer"} than the count`;
    fill($("question"), `That is ${than}. Are ${count.toLocaleString()} people really inside?`);
  };
  form.count.oninput();

  form.onsubmit = async (event) => {
    event.preventDefault();
    const count = reset ? null : form.count.valueAsNumber;
    $("confirm").disabled = true;
    fill($("command-error"));
    try {
      // The same order keeps its id, so it is obeyed once however often it is sent.
      await ask(`page/areas/${area.area}/command?before=${now() + PATIENCE}`, { id: `${id} ${count}`, command, count });
      $("command").close();
      done();
    } catch (error) {
      const obeyed = error.message.includes("obeyed already");
      fill($("command-error"), obeyed ? "That change has applied." : error.message, error.unanswered && " The change may still apply, so look at the count when it is live again.");
    }
    $("confirm").disabled = false;
  };
  $("command").showModal();
}

/** No room holds more than its building, so correcting one may change the other. */
function sideEffects({ rooms, around }, count) {
  if (count > around?.count) return `This also raises the count of ${nameOf(around)}, which has ${around.count.toLocaleString()} inside.`;
  const occupied = rooms.filter((room) => room.count), held = rooms.reduce((sum, room) => sum + room.direct * room.count, 0);
  if (!(count < held)) return "";
  const named = occupied.slice(0, NAMED).map((room) => `${nameOf(room)} (${room.count.toLocaleString()} inside)`).join(", ");
  const others = occupied.length > NAMED ? ` and ${occupied.length - NAMED} more` : "";
  return `This also ${count ? "lowers the count of" : "empties"} the rooms within it: ${named}${others}.`;
}

$("cancel").onclick = () => $("command").close();
