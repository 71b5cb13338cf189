// The mouse, the pen and fingers on the stage.

const TAP_REACH = { mouse: 4, pen: 8, touch: 10 }; // a press that strays further is a drag
const TIP_TIME = 4000; // milliseconds for which the tooltip outlasts a finger; on a phone it hides much
const pressed = new Map(); // from each pointer that is down to its place
let tap = null; // where the only press began, while it may still be a click

const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

function stagePoint(event) {
  const { left, top } = $("stage").getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top, by: event.pointerType || "mouse" };
}

function point(at) {
  pointer = at;
  redraw();
}

// The middle of all that is pressed, and its spread, which is 0 for one finger.
function grip() {
  const mean = (of) => [...pressed.values()].reduce((sum, each) => sum + of(each), 0) / pressed.size;
  const middle = { x: mean((each) => each.x), y: mean((each) => each.y) };
  return { middle, spread: mean((each) => distance(each, middle)) };
}

$("stage").onpointerdown = (event) => {
  if (event.button) return;
  $("stage").focus({ preventScroll: true }); // a count that was being typed takes effect before the pick
  $("stage").setPointerCapture(event.pointerId);
  pressed.set(event.pointerId, stagePoint(event));
  tap = pressed.size === 1 ? stagePoint(event) : null;
  point(tap);
};

// Only a finger's own move changes the view, so one that joins or leaves makes no jump.
$("stage").onpointermove = (event) => {
  const at = stagePoint(event);
  point(pressed.size > 1 ? null : at);
  if (!pressed.has(event.pointerId) || (tap && distance(tap, at) <= TAP_REACH[at.by])) return;
  tap = null;
  const before = grip();
  pressed.set(event.pointerId, at);
  const after = grip();
  moveView(before.spread && after.spread ? after.spread / before.spread : 1, before.middle, after.middle);
};

$("stage").onpointerup = $("stage").onpointercancel = (event) => {
  if (pressed.delete(event.pointerId) && tap && event.type === "pointerup") pickAt(tap);
  tap = null;
  const last = pointer;
  if (last?.by === "touch") setTimeout(() => pointer === last && point(null), TIP_TIME);
};

$("stage").onpointerleave = (event) => event.pointerType === "touch" || point(null);
$("stage").onblur = () => point(null);

$("stage").onwheel = (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode ? 33 : 1); // some browsers count lines
  point(stagePoint(event));
  zoom(2 ** (-pixels / (event.ctrlKey ? 100 : 300))); // a pinch on a trackpad comes with Ctrl, in small steps
};
