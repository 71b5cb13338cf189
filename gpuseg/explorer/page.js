// The regions of the finest cut are called pieces here. Every other cut is a table from piece to region.
// Drawing works on the screen's pixels, not the image's, so a large photo costs no more than a small one.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const rgba = (...bytes) => new Uint32Array(Uint8Array.from(bytes).buffer)[0];
const [LINE, SHADOW, GLOW] = [rgba(255, 230, 0, 255), rgba(0, 0, 0, 128), rgba(255, 255, 255, 70)];
const MAX_SCREEN_PIXELS = 3e6;

const picture = new Image();
picture.src = data.picture;
await picture.decode();
const pieces = await decodePieces();

let cut; // {count, regionOf, sums, colors}
let view; // {zoom, x, y}: the magnification over "fit", and the image point at the stage's centre
let screen; // the visible part of the image, in canvas pixels: {left, top, pieces, pixels}
let pointer = null; // {x, y, byKeyboard} on the stage
let pointed = 0; // the region under it
const stale = { screen: true, overlay: true, queued: false };

async function decodePieces() {
  const packed = Uint8Array.from(atob(data.runs), (letter) => letter.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const runs = new Uint32Array(await new Response(stream).arrayBuffer()); // the lengths, then the pieces
  const decoded = new Uint32Array(picture.width * picture.height);
  for (let run = 0, start = 0, half = runs.length / 2; run < half; start += runs[run++]) {
    decoded.fill(runs[half + run], start, start + runs[run]);
  }
  return decoded;
}

function cutAt(count) {
  const regionOf = new Uint32Array(data.most + 1);
  let runs = 0;
  data.line.forEach((piece, place) => (regionOf[piece] = data.opens[place] <= count ? ++runs : runs));
  // Number the regions by their first piece, which gives the labels of Hierarchy.cut.
  const labelOf = new Uint32Array(count + 1);
  const sums = new Float64Array(4 * (count + 1));
  for (let piece = 1, labels = 0; piece <= data.most; piece++) {
    const region = (regionOf[piece] = labelOf[regionOf[piece]] ||= ++labels);
    for (let i = 0; i < 4; i++) sums[4 * region + i] += data.sums[piece][i];
  }
  const colors = new Uint8Array(4 * (count + 1)).fill(255, 4);
  for (let at = 4; at < colors.length; at += 4) {
    for (let i = 0; i < 3; i++) colors[at + i] = sums[at + 1 + i] / sums[at] + 0.5;
  }
  return { count, regionOf, sums, colors };
}

// Drawing

const isHidden = () => $("stage").clientWidth === 0; // as in a closed tab of a notebook

function scale() {
  return view.zoom * Math.min($("stage").clientWidth / picture.width, $("stage").clientHeight / picture.height);
}

function imagePoint({ x, y }) {
  const { clientWidth, clientHeight } = $("stage");
  return { x: view.x + (x - clientWidth / 2) / scale(), y: view.y + (y - clientHeight / 2) / scale() };
}

function drawPhoto() {
  const { clientWidth, clientHeight } = $("stage");
  const density = Math.min(devicePixelRatio, Math.sqrt(MAX_SCREEN_PIXELS / (clientWidth * clientHeight)));
  const [width, height] = [clientWidth, clientHeight].map((length) => Math.round(length * density));
  for (const canvas of [$("photo"), $("overlay")]) Object.assign(canvas, { width, height });
  const k = scale() * density;
  const [x0, y0] = [Math.round(width / 2 - view.x * k), Math.round(height / 2 - view.y * k)];
  const [fullWidth, fullHeight] = [picture.width, picture.height].map((length) => Math.max(Math.round(length * k), 1));
  const context = $("photo").getContext("2d");
  Object.assign(context, { imageSmoothingEnabled: k < 3, imageSmoothingQuality: "medium" });
  context.drawImage(picture, x0, y0, fullWidth, fullHeight);

  const visible = (origin, full, room, length) =>
    Uint32Array.from({ length: Math.min(origin + full, room) - Math.max(origin, 0) },
      (_, i) => ((i + 0.5 - Math.min(origin, 0)) * length) / full);
  const columns = visible(x0, fullWidth, width, picture.width);
  const rows = visible(y0, fullHeight, height, picture.height);
  const seen = new Uint32Array(columns.length * rows.length);
  for (let y = 0, at = 0; y < rows.length; y++) {
    const start = rows[y] * picture.width;
    for (let x = 0; x < columns.length; x++) seen[at++] = pieces[start + columns[x]];
  }
  const pixels = new ImageData(columns.length, rows.length);
  screen = { left: Math.max(x0, 0), top: Math.max(y0, 0), pieces: seen, pixels };
}

function drawOverlay() {
  const means = $("means").checked;
  const fills = means ? new Uint32Array(cut.colors.buffer) : new Uint32Array(cut.count + 1);
  if (pointed && !means) fills[pointed] = GLOW;
  paint(new Uint32Array(screen.pixels.data.buffer), screen.pieces, screen.pixels.width, cut.regionOf, fills,
    means ? pointed || -1 : 0);
  $("overlay").getContext("2d").putImageData(screen.pixels, screen.left, screen.top);
}

// `outlined` is the one region to outline, 0 for all of them or -1 for none.
function paint(out, seen, width, regionOf, fills, outlined) {
  const divides = (a, b) => a !== b && (outlined === 0 || a === outlined || b === outlined);
  for (let at = 0, x = 0; at < out.length; at++, x = x + 1 === width ? 0 : x + 1) {
    const piece = seen[at];
    const left = x > 0 ? seen[at - 1] : piece;
    const above = at >= width ? seen[at - width] : piece;
    out[at] = fills[regionOf[piece]];
    if (left !== piece && divides(regionOf[piece], regionOf[left])) {
      out[at - 1] = LINE;
      out[at] = SHADOW;
    }
    if (above !== piece && divides(regionOf[piece], regionOf[above])) {
      out[at - width] = LINE;
      out[at] = SHADOW;
    }
  }
}

function regionAt(point) {
  const { x, y } = imagePoint(point);
  const inside = x >= 0 && y >= 0 && x < picture.width && y < picture.height;
  return inside ? cut.regionOf[pieces[Math.floor(y) * picture.width + Math.floor(x)]] : 0;
}

function drawTip() {
  $("tip").hidden = !pointed;
  $("pointer").hidden = !pointer?.byKeyboard;
  const place = (id, x, y) => Object.assign($(id).style, { left: `${x}px`, top: `${y}px` });
  if (pointer) place("pointer", pointer.x, pointer.y);
  if (!pointed) return;
  const area = cut.sums[4 * pointed];
  const share = area / data.sums.reduce((total, [size]) => total + size, -data.sums[0][0]);
  const color = "#" + Array.from(cut.colors.subarray(4 * pointed, 4 * pointed + 3),
    (value) => value.toString(16).padStart(2, "0")).join("");
  const percent = share.toLocaleString("en", { style: "percent", maximumSignificantDigits: 2 });
  $("swatch").style.background = color;
  $("facts").textContent = `Region ${pointed}, ${color}\n${counted(area, data.unit)} (${percent})`;
  const beside = (at, size, room) => (at + 16 + size < room ? at + 16 : Math.max(at - 16 - size, 0));
  place("tip", beside(pointer.x, $("tip").offsetWidth, $("stage").clientWidth),
    beside(pointer.y, $("tip").offsetHeight, $("stage").clientHeight));
}

// However many events arrive, each frame draws once, and only what they changed.
function redraw(changed) {
  if (!stale.queued) requestAnimationFrame(frame);
  Object.assign(stale, changed, { queued: true });
}

function frame() {
  stale.queued = false;
  if (isHidden()) return;
  const { screen: moved, overlay: recut } = stale;
  Object.assign(stale, { screen: false, overlay: false });
  const before = pointed;
  pointed = pointer ? regionAt(pointer) : 0;
  if (moved) drawPhoto();
  if (moved || recut || pointed !== before) drawOverlay();
  drawTip();
  document.body.ariaBusy = "false";
}

// Controls

// The slider's stops are every count at first, and then 4% apart.
const stops = [data.most];
for (let extra = 1; data.fewest + extra <= data.most; extra = Math.ceil(extra * 1.04)) {
  stops.push(data.fewest + extra - 1);
}
if (!stops.includes(data.automatic)) stops.push(data.automatic);
stops.sort((a, b) => a - b);

function setCount(wanted) {
  const count = clamp(Math.round(wanted), data.fewest, data.most);
  cut = cutAt(count);
  $("count").value = count;
  $("slider").value = stops.findIndex((stop) => stop >= count);
  $("slider").ariaValueText = counted(count, "region");
  $("calls").replaceChildren(...Object.entries(data.calls).flatMap(([name, [before, after]]) => [
    Object.assign(document.createElement("dt"), { textContent: name }),
    Object.assign(document.createElement("dd"), { textContent: before + Math.max(count, 1) + after }),
  ]));
  redraw({ overlay: true });
}

// Zoom by a factor and bring an image point to a stage point, as far as the image's edges allow.
function moveView(factor, anchor, target) {
  view.zoom = clamp(view.zoom * factor, 1, Math.max(Math.max(picture.width, picture.height) / 24, 1));
  const landed = imagePoint(target);
  const { clientWidth, clientHeight } = $("stage");
  for (const [axis, length, room] of [["x", picture.width, clientWidth], ["y", picture.height, clientHeight]]) {
    const half = Math.min(room / scale(), length) / 2;
    view[axis] = clamp(view[axis] + anchor[axis] - landed[axis], half, length - half);
  }
  redraw({ screen: true });
}

const centre = () => ({ x: $("stage").clientWidth / 2, y: $("stage").clientHeight / 2 });
const zoom = (factor, at = pointer ?? centre()) => moveView(factor, imagePoint(at), at);

function stagePoint(event) {
  const { left, top } = $("stage").getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

function point(at) {
  pointer = at;
  redraw();
}

function pointByKeyboard(dx, dy) {
  const from = pointer ?? centre();
  const wanted = { x: from.x + dx, y: from.y + dy };
  const [x, y] = [clamp(wanted.x, 0, $("stage").clientWidth - 1), clamp(wanted.y, 0, $("stage").clientHeight - 1)];
  if (x !== wanted.x || y !== wanted.y) moveView(1, imagePoint(wanted), { x, y });
  point({ x, y, byKeyboard: true });
}

const arrows = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const shortcuts = {
  "[": () => setCount(stops.findLast((stop) => stop < cut.count) ?? cut.count),
  "]": () => setCount(stops.find((stop) => stop > cut.count) ?? cut.count),
  m: () => $("means").click(),
  "+": () => zoom(1.5),
  "=": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  0: () => zoom(0),
};

let grabbed; // the image point under a drag
$("stage").onpointerdown = (event) => {
  $("stage").setPointerCapture(event.pointerId);
  point(stagePoint(event));
  grabbed = imagePoint(pointer);
};
$("stage").onpointermove = (event) => {
  point(stagePoint(event));
  if ($("stage").hasPointerCapture(event.pointerId)) moveView(1, grabbed, pointer);
};
$("stage").onpointerleave = (event) => event.pointerType === "touch" || point(null);
$("stage").onblur = () => point(null);
$("stage").onwheel = (event) => {
  event.preventDefault();
  zoom(2 ** (-event.deltaY / 300), stagePoint(event));
};
document.onkeydown = (event) => {
  // Many keyboards type brackets with Alt or AltGr, which also reports Ctrl.
  if (event.metaKey || (event.ctrlKey && !event.altKey) || event.target === $("count")) return;
  if (event.key in arrows && event.target !== $("slider") && !event.altKey) {
    pointByKeyboard(...arrows[event.key].map((step) => step * (event.shiftKey ? 1 : 16)));
  } else if (Object.hasOwn(shortcuts, event.key)) shortcuts[event.key]();
  else return;
  event.preventDefault();
};
$("slider").oninput = () => setCount(stops[$("slider").value]);
$("count").onchange = () => setCount($("count").value === "" ? cut.count : $("count").valueAsNumber);
$("automatic").onclick = () => setCount(data.automatic);
$("means").onchange = () => redraw({ overlay: true });
$("zoom-in").onclick = shortcuts["+"];
$("zoom-out").onclick = shortcuts["-"];
$("fit").onclick = shortcuts[0];

document.title = $("title").textContent = data.title;
$("about").textContent = data.about.filter(Boolean).join(" \u00b7 ");
$("slider").max = stops.length - 1;
Object.assign($("count"), { min: data.fewest, max: data.most });
view = { zoom: 1, x: picture.width / 2, y: picture.height / 2 };
setCount(data.automatic);
new ResizeObserver(() => isHidden() || zoom(1)).observe($("stage"));
