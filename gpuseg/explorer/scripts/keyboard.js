// Keys. They work wherever the focus is, unless the control that has it needs them.

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SHORTCUTS = {
  "[": () => setCount(stops.findLast((stop) => stop < cut.count) ?? cut.count),
  "]": () => setCount(stops.find((stop) => stop > cut.count) ?? cut.count),
  ",": () => setPlane($("plane").valueAsNumber - 1),
  ".": () => setPlane($("plane").valueAsNumber + 1),
  ...Object.fromEntries(
    Object.entries({
      m: "means", p: "plain", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", 0: "fit",
      z: "undo", y: "redo", Delete: "clear", Backspace: "clear", s: "save",
    }).map(([key, id]) => [key, () => $(id).click()]),
  ),
};

function pointByKeyboard(dx, dy) {
  const from = pointer ?? centre();
  const wanted = { x: from.x + dx, y: from.y + dy };
  const [x, y] = [clamp(wanted.x, 0, $("stage").clientWidth - 1), clamp(wanted.y, 0, $("stage").clientHeight - 1)];
  if (x !== wanted.x || y !== wanted.y) moveView(1, wanted, { x, y });
  $("stage").focus();
  point({ x, y, by: "keyboard" });
}

function actionFor({ key, target, altKey, ctrlKey, metaKey, shiftKey }) {
  if (target === $("count")) return key === "Enter" ? () => $("stage").focus() : null;
  // Many keyboards type brackets with Alt or AltGr, which also reports Ctrl.
  if (metaKey || (ctrlKey && !altKey)) {
    return { z: shiftKey ? SHORTCUTS.y : SHORTCUTS.z, y: SHORTCUTS.y }[key.toLowerCase()];
  }
  if (key in ARROWS && target.type !== "range" && !altKey) {
    return () => pointByKeyboard(...ARROWS[key].map((step) => step * (shiftKey ? 1 : 16)));
  }
  if ((key === "Enter" || key === " ") && target === $("stage")) {
    return () => (pointer ? pickAt(pointer) : pointByKeyboard(0, 0));
  }
  return SHORTCUTS[key.length === 1 ? key.toLowerCase() : key];
}

document.onkeydown = (event) => {
  const action = actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
};
