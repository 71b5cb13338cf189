// The selection. It is a set of pieces, not of regions, so it is the same at every level.

const isPicked = new Uint8Array(data.most + 1);
const [done, undone] = [[], []]; // each step is the list of the pieces that it flipped

const piecesWhere = (test) => [...isPicked.keys()].filter(test);

function flip(pieces) {
  for (const piece of pieces) isPicked[piece] ^= 1;
  const area = areaOf((piece) => isPicked[piece]);
  remember();
  $("picked").textContent = area ? `Picked: ${describeArea(area)}` : "Click or tap regions to pick them";
  const buttons = { undo: done.length, redo: undone.length, clear: area, save: area, "save-slice": area };
  for (const [id, works] of Object.entries(buttons)) {
    $(id).ariaDisabled = String(!works); // a button that was really disabled would drop the keyboard's focus
  }
  $("plain").checked = false;
  redraw({ overlay: true });
}

// The browser keeps this with its history, so that Reload, Back and Forward lose nothing.
function remember() {
  history.replaceState({ digest: data.digest, count: cut.count, picked: piecesWhere((piece) => isPicked[piece]) }, "");
}

// The file may have been written anew since, with other pieces.
const remembered = () => (history.state?.digest === data.digest ? history.state : null);

function takeStep(pieces) {
  if (!pieces.length) return;
  done.push(pieces);
  undone.length = 0;
  flip(pieces);
}

function replayStep(from, to) {
  if (!from.length) return;
  to.push(from.pop());
  flip(to.at(-1));
}

// A region may be picked in part. The spot itself says whether all of it is added or removed.
function pickAt(point) {
  const spot = pieceAt(imagePoint(point));
  if (!spot) return;
  takeStep(piecesWhere((piece) => cut.regionOf[piece] === cut.regionOf[spot] && isPicked[piece] === isPicked[spot]));
}

$("undo").onclick = () => replayStep(done, undone);
$("redo").onclick = () => replayStep(undone, done);
$("clear").onclick = () => takeStep(piecesWhere((piece) => isPicked[piece]));
