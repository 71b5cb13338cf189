// The level, the slice and the lines to copy; and then the page's start.

// The slider's stops are every count at first, and then 4% apart.
const stops = [data.most];
for (let extra = 1; data.fewest + extra <= data.most; extra = Math.ceil(extra * 1.04)) {
  stops.push(data.fewest + extra - 1);
}
if (!stops.includes(data.automatic)) stops.push(data.automatic);
stops.sort((a, b) => a - b);

const calls = Object.entries(data.calls).map(([name, parts]) => {
  const row = $("call").content.cloneNode(true);
  const [term, line, button] = row.querySelectorAll("dt, code, button");
  term.textContent = name;
  Object.assign(button, { ariaLabel: `Copy the ${name} line`, onclick: () => copy(line) });
  $("calls").append(row);
  return { line, parts };
});

async function copy(line) {
  try {
    await navigator.clipboard.writeText(line.textContent);
    notify("Copied.");
  } catch {
    getSelection().selectAllChildren(line);
    notify("This browser keeps the page from copying. The line is selected for you to copy.");
  }
}

function whyNot(wanted) {
  const [fewest, most] = [data.fewest, data.most].map((count) => counted(count, "region"));
  if (wanted < data.fewest) return `The coarsest cut has ${fewest}.`;
  if (data.most === data.leaves) return `The finest cut has ${most}.`;
  return `This page holds cuts of up to ${most}. Python and the command go to ${data.leaves.toLocaleString("en")}.`;
}

function setCount(wanted) {
  const count = clamp(wanted, data.fewest, data.most);
  if (unmaskedArea) notify(count === wanted ? "" : whyNot(wanted));
  cut = cutAt(count);
  $("count").value = count;
  $("slider").value = stops.findIndex((stop) => stop >= count);
  $("slider").ariaValueText = counted(count, "region");
  const [, specks] = data.specks.findLast(([from]) => from <= count);
  for (const { line, parts } of calls) line.textContent = parts.join(count - specks);
  redraw({ overlay: true });
}

let isLoading = false;

// One slice is decoded at a time, and those that the slider has passed by then are skipped.
async function setPlane(index) {
  $("plane").value = index;
  $("plane-number").textContent = `${$("plane").value} of 0\u2013${$("plane").max}`;
  if (isLoading) return;
  isLoading = document.body.ariaBusy = true;
  while (plane.index !== $("plane").valueAsNumber) {
    plane = await loadPlane($("plane").valueAsNumber);
    redraw({ screen: true });
  }
  isLoading = false;
  redraw();
}

$("slider").oninput = () => setCount(stops[$("slider").value]);
$("count").onchange = () => setCount($("count").value === "" ? cut.count : Math.round($("count").valueAsNumber));
$("automatic").onclick = () => setCount(data.automatic);
$("plane").oninput = () => setPlane($("plane").valueAsNumber);
for (const [id, other] of [["means", "plain"], ["plain", "means"]]) {
  $(id).onchange = () => {
    $(other).checked = false;
    redraw({ overlay: true });
  };
}
$("zoom-in").onclick = () => zoom(1.5);
$("zoom-out").onclick = () => zoom(1 / 1.5);
$("fit").onclick = fit;
for (const type of ["keydown", "pointerdown"]) {
  document.addEventListener(type, () => unmaskedArea && notify(""), { capture: true });
}

document.title = $("title").textContent = data.title;
$("about").textContent = data.about.join(" \u00b7 ");
$("slider").max = stops.length - 1;
$("plane").max = data.planes.length - 1;
for (const element of document.querySelectorAll(".of-volume")) element.hidden = !data.isVolume;
Object.assign($("count"), { min: data.fewest, max: data.most });
const { count = data.automatic, picked = [] } = remembered() ?? {};
setCount(count);
setPlane(data.plane);
if (picked.length) takeStep(picked);
else flip([]);
if (!unmaskedArea) notify("Every pixel is masked or has no data, so there are no regions to show.");
new ResizeObserver(() => moveView(1, centre())).observe($("stage"));
