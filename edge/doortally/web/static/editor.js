// Drawing a line and the ignore zones over the picture, by finger, mouse or keyboard.
// A shape has a kind and a list of [x, y] points, as shares of the picture. A floor line's third point lies inside.
import { $, fill, h, keep, recall, sentence, svg } from "./page.js";

// A point this near an edge goes onto it: a finger cannot reach the last pixel, and people can.
const SNAP = 0.04;
const SMALLEST = 0.05, MOST_UNDONE = 100;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const TOOLS = {
  floor: {
    name: "floor line",
    handles: ["end 1", "end 2", "inside"],
    hint: "Drag across the floor, where people step in. Or tap its two ends, or press Enter.",
    rule: "People count when they cross the floor line. The arrow shows the way in.",
    shape: (from, to) => [from, to, besideLine(from, to, inward)],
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

// `inward` is the way in across the floor line that was last saved. It outlasts the line, for the next one.
let { saved, history, inward } = recall("drawing") ?? { saved: null, history: [], inward: null };
let shapes = saved ? toShapes(saved) : [], trails = [], direction;
let enabled = false, tool = null, anchor = null, draft = null, chosen = -1, dragged = null;
let saving = 0, queue = Promise.resolve(), send, note = "";

/** The direction across a line that leads to the side of a point. */
function across([x1, y1], [x2, y2], [x, y]) {
  const scale = Math.sign((x - x1) * (y1 - y2) + (y - y1) * (x2 - x1)) / (Math.hypot(x2 - x1, y2 - y1) || 1);
  return [scale * (y1 - y2), scale * (x2 - x1)];
}

/** A point beside the middle of a line, on the side that the direction `way` leads to. */
function besideLine(from, to, way) {
  // A first guess is the camera's side of the line, unless the camera faces those who leave.
  way ??= [0.001, direction === "out" ? -1 : 1];
  const middle = from.map((value, axis) => (value + to[axis]) / 2);
  // A line that runs exactly the same way as `way` needs a nudge to have a side at all.
  const normal = across(from, to, [middle[0] + way[0] + 1e-6, middle[1] + way[1] + 2e-6]);
  return middle.map((value, axis) => inside(value + 0.15 * normal[axis]));
}

/** An arrow through the line towards its inside. The picture's shape is allowed for, so that it stands upright. */
function arrow(points) {
  const size = [stage.clientWidth || 1, stage.clientHeight || 1], inPixels = points.map((point) => point.map((value, axis) => value * size[axis]));
  const [[x1, y1], [x2, y2]] = inPixels, [x, y] = across(...inPixels);
  const at = ([along, aside]) => [((x1 + x2) / 2 + along * x - aside * y) / size[0], ((y1 + y2) / 2 + along * y + aside * x) / size[1]];
  return svg("polyline", { class: "arrow", points: [[-22, 0], [22, 0], [11, -9], [22, 0], [11, 9]].map(at).join(" ") });
}

/** Moves one point of a shape. When that is an end of the floor line, the inside keeps to its side. */
function move({ number, corner }, point) {
  const { kind, points } = shapes[number];
  points[corner] = point;
  if (kind === "floor" && corner < 2) points[2] = besideLine(points[0], points[1], inward);
}

function setSaved(drawing) {
  saved = drawing;
  if (drawing.floor_line) inward = across(...drawing.floor_line, drawing.inside);
  keep("drawing", { saved, history, inward });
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
  const floor = [draft, ...shapes].find((shape) => shape?.kind === "floor");
  fill(stage.querySelector("svg"), trails.map((trail) => svg("polyline", { class: "trail", points: trail.join(" ") })),
    (draft ? [...shapes, draft] : shapes).map(outline), floor && arrow(floor.points));

  // Handles are kept and moved, so that the one in use keeps the pointer and the focus.
  const corners = enabled ? shapes.flatMap((shape, number) => shape.points.map((_, corner) => [number, corner])) : [];
  const box = $("handles");
  while (box.children.length > corners.length) box.lastChild.remove();
  corners.forEach(([number, corner], place) => {
    const handle = box.children[place] ?? box.appendChild(h("button")), shape = shapes[number];
    const [x, y] = shape.points[corner].map((value) => `${(100 * value).toFixed(1)}%`);
    const { name, handles } = TOOLS[shape.kind], role = handles?.[corner] ?? `corner ${corner + 1}`;
    Object.assign(handle, { number, corner, className: `handle ${role === "inside" ? role : shape.kind}` });
    handle.classList.toggle("above", role === "inside" && across(...shape.points)[1] < 0);
    Object.assign(handle.style, { left: x, top: y });
    handle.setAttribute("aria-label", `${sentence(name)}, ${role}: ${x} across, ${y} down`);
  });

  stage.classList.toggle("drawing", Boolean(tool));
  for (const name of Object.keys(TOOLS)) {
    $(`draw-${name}`).disabled = !enabled;
    $(`draw-${name}`).setAttribute("aria-pressed", tool === name);
  }
  $("draw-line").hidden = direction === "both";
  $("propose").disabled = !enabled;
  $("swap").disabled = !enabled || !floor;
  $("remove").disabled = !enabled || !shapes[chosen];
  $("undo").disabled = !enabled || !history.length;
  fill($("remove"), shapes[chosen] ? `Remove ${TOOLS[shapes[chosen].kind].name}` : "Remove");
  const rule = TOOLS[shapes.find(isLine)?.kind]?.rule ?? "With no line, people count when they come near and leave the picture.";
  fill($("hint"), tool ? TOOLS[tool].hint : `${note} ${rule} ${enabled && shapes.length ? "Drag a dot to move it, or tap it to choose its shape." : ""}`);
}

/** Sends the shapes, one change after another. If the node refuses, they return to what it has. */
function save({ undoable = true, told = "Saved, and in use." } = {}) {
  const drawing = toDrawing(shapes);
  [saving, note] = [saving + 1, ""];
  render();
  queue = queue.then(async () => {
    if (!same(drawing, saved) && (await send({ ...drawing, was: saved }))) {
      if (undoable) history = [...history.slice(1 - MOST_UNDONE), saved];
      note = told;
      setSaved(drawing);
    }
    if (!--saving && !dragged) shapes = toShapes(saved);
    render();
  });
}

function choose(name) {
  [tool, anchor, draft, trails] = [name, null, null, []];
  render();
  if (name) stage.focus({ preventScroll: true });
}

function place(from, to, kind = tool, told = undefined) {
  const shape = { kind, points: TOOLS[kind].shape(from, to) };
  shapes = isLine(shape) ? [shape, ...shapes.filter((other) => !isLine(other))] : [...shapes, shape];
  chosen = shapes.indexOf(shape);
  choose(null);
  save({ told });
}

/** Puts the node's proposal in the place of the line, over the paths that it was fitted to. */
export function showProposal({ line, crossed, paths, trails: walked }) {
  place(...line, "floor", `Saved, and in use. This line is crossed by ${crossed} of the ${paths} paths seen. Check its arrow, or press Undo.`);
  trails = walked;
  render();
}

export function swapSides() {
  const { points } = shapes.find(({ kind }) => kind === "floor");
  points[2] = besideLine(points[0], points[1], across(...points).map((value) => -value));
  save({ told: "The sides are swapped, and in use." });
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
    move(dragged.handle, pointOf(event));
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
    move(target, shapes[target.number].points[target.corner].map((value, axis) => inside(value + 0.02 * ARROWS[key][axis])));
    save();
  } else return;
  event.preventDefault();
};

for (const name of Object.keys(TOOLS)) $(`draw-${name}`).onclick = () => choose(tool === name ? null : name);
$("swap").onclick = swapSides;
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
    shapes = toShapes(drawing);
    setSaved(drawing);
  }
  if (enabled) render();
  else choose(null);
}
