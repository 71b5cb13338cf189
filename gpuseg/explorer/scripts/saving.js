// Saving the selection as a mask of the full size.

// Gives a function that fills one row after another of a slice's mask.
async function maskRows(index, picked) {
  const { lengths, owners } = await loadRuns(index);
  let [run, left] = [0, lengths[0]];
  return (row) => {
    for (let x = 0; x < row.length; ) {
      if (!left) left = lengths[++run];
      const length = Math.min(left, row.length - x);
      row.fill(255 * picked[owners[run]], x, (x += length));
      left -= length;
    }
  };
}

function download(file, ending) {
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: data.title + ending }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function saveSlice() {
  const { index, owners } = plane;
  if (!owners.some((piece) => isPicked[piece])) return notify("Nothing is picked on this slice, so its mask is empty.");
  const png = await greyPng(data.width, data.height, await maskRows(index, isPicked.slice()));
  download(png, `${data.isVolume ? `.plane-${index}` : ""}.mask.png`);
}

async function saveMask() {
  if (!isPicked.includes(1)) return notify("Nothing is picked yet, so there is no mask to save.");
  if (!data.isVolume) return saveSlice();
  const [picked, slices] = [isPicked.slice(), []]; // the user may go on picking meanwhile
  for (const index of data.planes.keys()) {
    slices.push(await deflatedRows(data.width, data.height, await maskRows(index, picked)));
  }
  download(greyTiff(data.width, data.height, slices), ".mask.tif");
}

$("save").onclick = saveMask;
$("save-slice").onclick = saveSlice;
