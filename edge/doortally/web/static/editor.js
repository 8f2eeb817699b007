// Drawing the line and the ignore zones over the picture, by finger, mouse or keyboard.
// A shape is a list of [x, y] points, as shares of the picture: two for the line, more for a zone.
import { $, fill, h, svg } from "./page.js";

// A point this near an edge goes onto it: a finger cannot reach the last pixel, and people can.
const SNAP = 0.04;
const SMALLEST = 0.05;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const TOOLS = {
  line: {
    hint: "Drag across the picture, where faces pass as people come through. Or tap its two ends, or press Enter.",
    shape: (from, to) => [from, to],
    middle: [[0, 0.7], [1, 0.7]],
  },
  zone: {
    hint: "Drag a box over what should never count, such as glass or a poster. Or tap two corners, or press Enter.",
    shape: ([left, top], [right, bottom]) => [[left, top], [right, top], [right, bottom], [left, bottom]],
    middle: [[0.4, 0.4], [0.6, 0.6]],
  },
};

const stage = $("stage");
const isLine = (shape) => shape.length === 2;
const inside = (value) => Math.round(1000 * Math.min(Math.max(value, 0), 1)) / 1000;
const toShapes = ({ line, ignore }) => structuredClone(line ? [line, ...ignore] : ignore);
const toDrawing = (list) => ({ line: list.find(isLine) ?? null, ignore: list.filter((shape) => !isLine(shape)) });

let shapes = [], saved = { line: null, ignore: [] }, history = [];
let enabled = false, tool = null, anchor = null, draft = null, chosen = -1, dragged = null;
let saving = 0, queue = Promise.resolve(), send, note = "";

function pointOf(event) {
  const box = stage.getBoundingClientRect();
  const shares = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  return shares.map((value) => (value < SNAP ? 0 : value > 1 - SNAP ? 1 : inside(value)));
}

function render() {
  const outline = (shape, number) => {
    const mark = { class: number === chosen ? "chosen" : "" }, [[x1, y1], [x2, y2]] = shape;
    return isLine(shape) ? svg("line", { ...mark, x1, y1, x2, y2 }) : svg("polygon", { ...mark, points: shape.join(" ") });
  };
  fill(stage.querySelector("svg"), (draft ? [...shapes, draft] : shapes).map(outline));

  // Handles are kept and moved, so that the one in use keeps the pointer and the focus.
  const corners = enabled ? shapes.flatMap((shape, number) => shape.map((_, corner) => [number, corner])) : [];
  const box = $("handles");
  while (box.children.length > corners.length) box.lastChild.remove();
  corners.forEach(([number, corner], place) => {
    const handle = box.children[place] ?? box.appendChild(h("button")), shape = shapes[number];
    const [x, y] = shape[corner].map((value) => `${(100 * value).toFixed(1)}%`);
    Object.assign(handle, { number, corner, className: isLine(shape) ? "handle" : "handle zone" });
    Object.assign(handle.style, { left: x, top: y });
    handle.setAttribute("aria-label", `${isLine(shape) ? "Line, end" : "Zone, corner"} ${corner + 1}: ${x} across, ${y} down`);
  });

  stage.classList.toggle("drawing", Boolean(tool));
  for (const name of Object.keys(TOOLS)) {
    $(`draw-${name}`).disabled = !enabled;
    $(`draw-${name}`).setAttribute("aria-pressed", tool === name);
  }
  $("remove").disabled = !enabled || !shapes[chosen];
  $("undo").disabled = !enabled || !history.length;
  fill($("remove"), shapes[chosen] ? `Remove ${isLine(shapes[chosen]) ? "line" : "zone"}` : "Remove");
  const rule = shapes.some(isLine)
    ? "People count when their face crosses the line."
    : "With no line, people count when they come near and leave the picture.";
  fill($("hint"), tool ? TOOLS[tool].hint : `${note} ${rule} ${enabled && shapes.length ? "Drag a dot to move it, or tap it to choose its shape." : ""}`);
}

/** Sends the shapes, one change after another. If the node refuses, they return to what it has. */
function save({ undoable = true } = {}) {
  const drawing = structuredClone(toDrawing(shapes));
  [saving, note] = [saving + 1, ""];
  render();
  queue = queue.then(async () => {
    if (JSON.stringify(drawing) !== JSON.stringify(saved) && (await send(drawing))) {
      if (undoable) history.push(saved);
      [saved, note] = [drawing, "Saved, and in use."];
    }
    if (!--saving && !dragged) shapes = toShapes(saved);
    render();
  });
}

function choose(name) {
  [tool, anchor, draft] = [name, null, null];
  render();
  if (name) stage.focus({ preventScroll: true });
}

function place(shape) {
  shapes = isLine(shape) ? [shape, ...shapes.filter((other) => !isLine(other))] : [...shapes, shape];
  chosen = shapes.indexOf(shape);
  choose(null);
  save();
}

stage.onpointerdown = (event) => {
  if (tool) anchor ??= pointOf(event);
  else if (event.target.matches(".handle")) [dragged, chosen] = [{ handle: event.target, from: event }, event.target.number];
  else return;
  stage.setPointerCapture(event.pointerId);
  stage.onpointermove(event);
};
stage.onpointermove = (event) => {
  if (anchor) draft = TOOLS[tool].shape(anchor, pointOf(event));
  else if (!dragged) return;
  // A tap only chooses the shape.
  else if ((dragged.moved ||= Math.hypot(event.clientX - dragged.from.clientX, event.clientY - dragged.from.clientY) > 5)) {
    shapes[dragged.handle.number][dragged.handle.corner] = pointOf(event);
  }
  render();
};
stage.onpointerup = (event) => {
  if (dragged) return (dragged = null), save();
  if (!anchor) return;
  const to = pointOf(event), sides = to.map((value, axis) => Math.abs(value - anchor[axis]));
  if ((tool === "line" ? Math.max(...sides) : Math.min(...sides) * 2) > SMALLEST) place(TOOLS[tool].shape(anchor, to));
};
stage.onpointercancel = () => {
  [dragged, shapes] = [null, toShapes(saved)];
  choose(tool);
};
stage.addEventListener("focusin", ({ target }) => {
  if (target.matches(".handle")) (chosen = target.number), render();
});
stage.onkeydown = (event) => {
  const { key, target } = event, handle = target.matches(".handle");
  if (key === "Escape") choose(null);
  else if (key === "Enter" && tool) place(TOOLS[tool].shape(...structuredClone(TOOLS[tool].middle)));
  else if (key === "Delete" && handle) $("remove").click();
  else if (ARROWS[key] && handle) {
    const shape = shapes[target.number];
    shape[target.corner] = shape[target.corner].map((value, axis) => inside(value + 0.02 * ARROWS[key][axis]));
    save();
  } else return;
  event.preventDefault();
};

for (const name of Object.keys(TOOLS)) $(`draw-${name}`).onclick = () => choose(tool === name ? null : name);
$("remove").onclick = () => {
  shapes.splice(chosen, 1);
  chosen = -1;
  save();
};
$("undo").onclick = () => {
  [shapes, chosen] = [toShapes(history.pop()), -1];
  save({ undoable: false });
};

/** `sender(drawing)` resolves to whether the node took the drawing. */
export function onDrawing(sender) {
  send = sender;
}

/** Shows the node's drawing, unless it is being changed here. */
export function showDrawing(drawing, editable) {
  enabled = editable;
  if (!saving && !dragged) [saved, shapes] = [drawing, toShapes(drawing)];
  if (enabled) render();
  else choose(null);
}
