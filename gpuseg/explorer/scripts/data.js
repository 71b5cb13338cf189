// What the page holds. The regions of its finest cut are called pieces, and every other cut is a table from piece
// to region. Piece 0 and region 0 are the masked pixels.

const $ = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

const data = JSON.parse($("data").textContent);
// A row for each piece: its area, its sums of the red, green and blue on show, and those of its own values.
const pieceSums = new Float64Array(await inflate(data.sums));
const ROW = pieceSums.length / (data.most + 1);

let cut; // {count, regionOf, sums, colors}
let plane = await loadPlane(data.plane); // the slice on show; an image is a volume of one

async function inflate(base64) {
  const packed = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

// A slice's runs of one piece, at the full size.
async function loadRuns(index) {
  const runs = new Uint32Array(await inflate(data.planes[index].runs));
  return { lengths: runs.subarray(0, runs.length / 2), owners: runs.subarray(runs.length / 2) };
}

// `pieces` has the picture's size, which may be reduced.
async function loadPlane(index) {
  const picture = Object.assign(new Image(), { src: data.planes[index].picture });
  await picture.decode();
  const { lengths, owners } = await loadRuns(index);
  const { width, height } = picture;
  const pieces = new Uint32Array(width * height);
  for (let y = 0, at = 0, run = 0, end = lengths[0]; y < height; y++) {
    for (let x = 0; x < width; x++) {
      while (end <= (y * data.width + x) * data.step) end += lengths[++run];
      pieces[at++] = owners[run];
    }
  }
  return { index, picture, width, height, pieces, owners };
}

// The piece at a point of the picture, or null beyond its edges.
function pieceAt({ x, y }) {
  const inside = x >= 0 && y >= 0 && x < plane.width && y < plane.height;
  return inside ? plane.pieces[Math.floor(y) * plane.width + Math.floor(x)] : null;
}

function cutAt(count) {
  const regionOf = new Uint32Array(data.most + 1);
  let runs = 0;
  data.line.forEach((piece, place) => (regionOf[piece] = data.opens[place] <= count ? ++runs : runs));
  // Number the regions by their first piece, which gives the labels of Hierarchy.cut.
  const labelOf = new Uint32Array(count + 1);
  const sums = new Float64Array(ROW * (count + 1));
  for (let piece = 1, labels = 0; piece <= data.most; piece++) {
    const region = (regionOf[piece] = labelOf[regionOf[piece]] ||= ++labels);
    for (let i = 0; i < ROW; i++) sums[ROW * region + i] += pieceSums[ROW * piece + i];
  }
  const colors = new Uint8Array(4 * (count + 1)).fill(255, 4);
  for (let region = 1; region <= count; region++) {
    for (let i = 0; i < 3; i++) colors[4 * region + i] = sums[ROW * region + 1 + i] / sums[ROW * region] + 0.5;
  }
  return { count, regionOf, sums, colors };
}

function areaOf(isCounted) {
  let area = 0;
  for (let piece = 1; piece <= data.most; piece++) if (isCounted(piece)) area += pieceSums[ROW * piece];
  return area;
}

const unmaskedArea = areaOf(() => true);

function describeArea(area) {
  const share = (area / unmaskedArea).toLocaleString("en", { style: "percent", maximumSignificantDigits: 2 });
  return `${counted(area, data.isVolume ? "voxel" : "pixel")} (${share})`;
}
