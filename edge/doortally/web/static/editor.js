// Drawing a line and the ignore zones over the picture, by finger, mouse or keyboard.
// A shape has a kind and a list of [x, y] points, as shares of the picture. A floor line's third point lies inside.
import { $, fill, h, sentence, svg } from "./page.js";

// A point this near an edge goes onto it: a finger cannot reach the last pixel, and people can.
const SNAP = 0.04;
const SMALLEST = 0.05;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const TOOLS = {
  floor: {
    name: "floor line",
    handles: ["end 1", "end 2", "inside"],
    hint: "Drag across the floor, where people step in. Or tap its two ends, or press Enter.",
    rule: "People count when they cross the floor line. Keep the Inside dot on the area's side of it.",
    shape: (from, to) => [from, to, besideLine(from, to)],
    middle: [[0, 0.7], [1, 0.7]],
  },
  line: {
    name: "face line",
    handles: ["end 1", "end 2"],
    rule: "People count when their face crosses the line.",
    hint: "Drag across the picture, where faces pass as people come through. Or tap its two ends, or press Enter.",
    shape: (from, to) => [from, to],
    middle: [[0, 0.7], [1, 0.7]],
  },
  zone: {
    name: "zone",
    hint: "Drag a box over what should never count, such as glass or a poster. Or tap two corners, or press Enter.",
    shape: ([left, top], [right, bottom]) => [[left, top], [right, top], [right, bottom], [left, bottom]],
    middle: [[0.4, 0.4], [0.6, 0.6]],
  },
};

const stage = $("stage");
const isLine = ({ kind }) => kind !== "zone";
const inside = (value) => Math.round(1000 * Math.min(Math.max(value, 0), 1)) / 1000;
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

const toShapes = ({ line, ignore, floor_line, inside }) => structuredClone([
  ...(floor_line ? [{ kind: "floor", points: [...floor_line, inside] }] : []),
  ...(line ? [{ kind: "line", points: line }] : []),
  ...ignore.map((points) => ({ kind: "zone", points })),
]);

/** The keys are in the node's order, so that two drawings can be compared as text. */
function toDrawing(list) {
  const of = (kind) => list.filter((shape) => shape.kind === kind).map(({ points }) => points), [floor] = of("floor");
  return structuredClone({ line: of("line")[0] ?? null, ignore: of("zone"), floor_line: floor?.slice(0, 2) ?? null, inside: floor?.[2] ?? null });
}

let shapes = [], saved = null, history = [], direction;
let enabled = false, tool = null, anchor = null, draft = null, chosen = -1, dragged = null;
let saving = 0, queue = Promise.resolve(), send, note = "";

/** A first guess at the inside: the camera's side of the line, unless the camera faces those who leave. */
function besideLine([x1, y1], [x2, y2]) {
  const step = 0.15 / (Math.hypot(x2 - x1, y2 - y1) || 1), [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
  const sides = [1, -1].map((sign) => [x - sign * step * (y2 - y1), y + sign * step * (x2 - x1)].map(inside));
  sides.sort((one, other) => (direction === "out" ? 1 : -1) * (one[1] - other[1]));
  return sides.find(([across, down]) => Math.hypot(across - x, down - y) > SNAP) ?? sides[0];
}

function pointOf(event) {
  const box = stage.getBoundingClientRect();
  const shares = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  return shares.map((value) => (value < SNAP ? 0 : value > 1 - SNAP ? 1 : inside(value)));
}

function render() {
  const outline = (shape, number) => {
    const mark = { class: number === chosen ? "chosen" : "" }, [[x1, y1], [x2, y2]] = shape.points;
    return isLine(shape) ? svg("line", { ...mark, x1, y1, x2, y2 }) : svg("polygon", { ...mark, points: shape.points.join(" ") });
  };
  fill(stage.querySelector("svg"), (draft ? [...shapes, draft] : shapes).map(outline));

  // Handles are kept and moved, so that the one in use keeps the pointer and the focus.
  const corners = enabled ? shapes.flatMap((shape, number) => shape.points.map((_, corner) => [number, corner])) : [];
  const box = $("handles");
  while (box.children.length > corners.length) box.lastChild.remove();
  corners.forEach(([number, corner], place) => {
    const handle = box.children[place] ?? box.appendChild(h("button")), shape = shapes[number];
    const [x, y] = shape.points[corner].map((value) => `${(100 * value).toFixed(1)}%`);
    const { name, handles } = TOOLS[shape.kind], role = handles?.[corner] ?? `corner ${corner + 1}`;
    Object.assign(handle, { number, corner, className: `handle ${role === "inside" ? role : shape.kind}` });
    Object.assign(handle.style, { left: x, top: y });
    handle.setAttribute("aria-label", `${sentence(name)}, ${role}: ${x} across, ${y} down`);
  });

  stage.classList.toggle("drawing", Boolean(tool));
  for (const name of Object.keys(TOOLS)) {
    $(`draw-${name}`).disabled = !enabled;
    $(`draw-${name}`).setAttribute("aria-pressed", tool === name);
  }
  $("draw-line").hidden = direction === "both";
  $("remove").disabled = !enabled || !shapes[chosen];
  $("undo").disabled = !enabled || !history.length;
  fill($("remove"), shapes[chosen] ? `Remove ${TOOLS[shapes[chosen].kind].name}` : "Remove");
  const rule = TOOLS[shapes.find(isLine)?.kind]?.rule ?? "With no line, people count when they come near and leave the picture.";
  fill($("hint"), tool ? TOOLS[tool].hint : `${note} ${rule} ${enabled && shapes.length ? "Drag a dot to move it, or tap it to choose its shape." : ""}`);
}

/** Sends the shapes, one change after another. If the node refuses, they return to what it has. */
function save({ undoable = true } = {}) {
  const drawing = toDrawing(shapes);
  [saving, note] = [saving + 1, ""];
  render();
  queue = queue.then(async () => {
    if (!same(drawing, saved) && (await send({ ...drawing, was: saved }))) {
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

function place(from, to) {
  const shape = { kind: tool, points: TOOLS[tool].shape(from, to) };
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
  if (anchor) draft = { kind: tool, points: TOOLS[tool].shape(anchor, pointOf(event)) };
  else if (!dragged) return;
  // A tap only chooses the shape.
  else if ((dragged.moved ||= Math.hypot(event.clientX - dragged.from.clientX, event.clientY - dragged.from.clientY) > 5)) {
    shapes[dragged.handle.number].points[dragged.handle.corner] = pointOf(event);
  }
  render();
};
stage.onpointerup = (event) => {
  if (dragged) return (dragged = null), save();
  if (!anchor) return;
  const to = pointOf(event), sides = to.map((value, axis) => Math.abs(value - anchor[axis]));
  if ((tool !== "zone" ? Math.max(...sides) : Math.min(...sides) * 2) > SMALLEST) place(anchor, to);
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
  else if (key === "Enter" && tool) place(...structuredClone(TOOLS[tool].middle));
  else if (key === "Delete" && handle) $("remove").click();
  else if (ARROWS[key] && handle) {
    const shape = shapes[target.number].points;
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

/** `sender(change)` resolves to whether the node took it. The node refuses if its drawing is not what `was` says. */
export function onDrawing(sender) {
  send = sender;
}

/** Shows the node's drawing, unless it is being changed here. */
export function showDrawing(drawing, cameraDirection, editable) {
  [direction, enabled] = [cameraDirection, editable];
  if (!saving && !dragged && !same(drawing, saved)) {
    // Undo would now take back another person's work too.
    if (saved) [history, chosen, note] = [[], -1, "Someone else has changed the drawing."];
    [saved, shapes] = [drawing, toShapes(drawing)];
  }
  if (enabled) render();
  else choose(null);
}
