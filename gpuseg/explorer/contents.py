"""What the explorer knows of an image and its hierarchy. scripts/data.js reads it."""

import base64
import io
import math
import zlib
from typing import Any

import numpy as np
from PIL import Image

from gpuseg.api.columns import band_titles
from gpuseg.image.raster import Raster
from gpuseg.image.validation import known_subject
from gpuseg.pictures.display import plane_index, show_mask, to_rgb, unmasked
from gpuseg.pictures.regions import region_sums
from gpuseg.tree.dendrogram import Dendrogram
from gpuseg.tree.hierarchy import Hierarchy

MAX_REGIONS = 10_000
MAX_SIDE = 4096
MAX_SHOWN_PIXELS = 2**26  # of all a volume's slices together
MAX_BANDS = 16  # in the tooltip
_MAX_LOSSLESS_PIXELS = 500_000


def page_data(image: Any, tree: Hierarchy, plane: int | None) -> dict[str, Any]:
    raster, leaves = unmasked(image, tree.leaves)
    index = plane_index(leaves, plane)
    fewest = tree.n_leaves - len(tree.merges)
    most = min(tree.n_leaves, max(fewest - 1 + MAX_REGIONS, tree.n_auto))
    pieces_of_leaves = tree.regions_after(tree.n_leaves - most)
    pieces, picture = pieces_of_leaves[leaves], to_rgb(raster, leaves)

    # In dendrogram order each region of each cut is one run, so the page cuts in a single pass.
    dendrogram = Dendrogram(tree)
    line = np.empty(tree.n_leaves, np.int32)
    line[dendrogram.position] = pieces_of_leaves[1:]
    opens = np.concatenate([[0], tree.n_leaves - dendrogram.gaps])[: len(line)]
    kept = opens <= most

    bands = _bands_to_tell(raster)
    channels = [*np.moveaxis(picture, -1, 0), *(_measured(raster, band) for band in bands)]
    height, width = pieces.shape[-2:]
    step = math.ceil(max(height / MAX_SIDE, width / MAX_SIDE, math.sqrt(pieces.size / MAX_SHOWN_PIXELS)))
    kind = "png" if pieces.size <= _MAX_LOSSLESS_PIXELS else "jpeg"
    slices = zip(picture.reshape(-1, height, width, 3), pieces.reshape(-1, height, width), strict=True)
    size = " × ".join(f"{length:,}" for length in leaves.shape[::-1])
    reduced = f"shown at 1/{step} size; masks are saved at full size" if step > 1 else ""
    # For each count of regions at which it changes: how many of them are specks that come on top of n_segments.
    totals = np.arange(tree.n_leaves - len(tree.merges), tree.n_leaves + 1)
    extras = totals - tree.n_segments_for(totals)
    changes = np.flatnonzero(np.diff(extras, prepend=-1))
    specks = int(extras.max()) if tree.min_size else 0
    on_top = f"the mask's specks ({specks:,}) come on top of n_segments" if specks else ""
    return {
        "about": list(filter(None, [size, tree.method, reduced, on_top])),
        "specks": np.column_stack([totals, extras])[changes].tolist(),
        "isVolume": leaves.ndim == 3,
        "height": height,
        "width": width,
        "step": step,
        "plane": int(index % len(leaves)) if leaves.ndim == 3 else 0,
        "planes": [{"picture": _data_url(show_mask(*each), step, kind), "runs": _runs(each[1])} for each in slices],
        "fewest": fewest,
        "most": most,
        "leaves": tree.n_leaves,
        "automatic": min(max(int(tree.n_auto), fewest), most),
        "line": line[kept].tolist(),
        "opens": opens[kept].tolist(),
        "sums": _packed(region_sums(channels, pieces, most).astype("<f8")),
        "bands": list(bands.values()),
        "moreBands": raster.shape[-1] - len(bands) if bands else 0,
    }


def _measured(raster: Raster, band: int) -> np.ndarray:
    values = raster.pixels[..., band]
    return values * float(raster.band_scales[band][0]) + raster.band_scales[band][1] if raster.band_scales else values


def _bands_to_tell(raster: Raster) -> dict[int, str]:
    """The bands whose means the tooltip gives, with their captions. A photo's colour says it all."""
    if raster.colorspace == "rgb" and raster.dtype == np.uint8 and known_subject(raster) != "scene":
        return {}
    count = raster.shape[-1]
    usual = {"rgb": ("red", "green", "blue"), "lab": ("L", "a", "b")}.get(raster.colorspace or "")
    titles = dict(band_titles(raster.band_names or usual or ("value",) * (count == 1)))
    spread = np.linspace(0, count - 1, min(count, MAX_BANDS)).round().astype(int).tolist()
    return {band: titles.get(band, f"band\N{NO-BREAK SPACE}{band}") for band in spread}


def _runs(pieces: np.ndarray) -> str:
    flat = pieces.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    return _packed(np.stack([np.diff(starts, append=len(flat)), flat[starts]]).astype("<u4"))


def _packed(array: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(array.tobytes())).decode()


def _data_url(picture: np.ndarray, step: int, kind: str) -> str:
    Image.fromarray(picture).reduce(step).save(encoded := io.BytesIO(), kind, quality=88)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
