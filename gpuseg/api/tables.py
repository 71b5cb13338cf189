"""Tables of regions and of the edges between them."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from gpuseg.api import intake
from gpuseg.api.columns import Scale, edge_columns, region_columns
from gpuseg.backends import hulls
from gpuseg.backends.measures import REACH, Measures, combined, outline_steps
from gpuseg.backends.operations import Batch, Operations, Partition
from gpuseg.batching.execution import Task
from gpuseg.image import arrays, validation
from gpuseg.image.raster import ImageOptions, Raster
from gpuseg.image.runs import Runs
from gpuseg.image.windows import Window, covering
from gpuseg.system.untraced import untraced

_WINDOW_SIDES = {2: 1024, 3: 128}  # by the number of dimensions
_PER_BAND = ("sums", "squared_deviations", "minima", "maxima")


@dataclass(frozen=True, eq=False)
class RegionTable:
    """Two dicts of columns, each ready for `pandas.DataFrame`.

    Attributes
    ----------
    regions : dict of str to (n,) ndarray
        As `skimage.measure.regionprops_table` names and computes them, in pixels and in the image's own values:
        `label`, `area`, `bbox-i` (the starts, then the ends), `centroid-i`, `perimeter` and `solidity` (neither in a
        volume), `axis_major_length`, `axis_minor_length`, `equivalent_diameter_area`, and for each band
        `intensity_mean-b`, `intensity_std-b`, `intensity_min-b`, `intensity_max-b` and the total, `intensity_sum-b`.
        One band has no suffix. `elongation` is length over width, and `touches_frame` is true for a region that is cut.
        A band with a name, such as DAPI, also has `mean_DAPI` and so on. An image on a map adds `area_m2`, `map_x`,
        `map_y` and lengths such as `perimeter_m`, and one with a `spacing` adds, say, `area_um2`, `centroid_um-i` and
        `equivalent_diameter_um`. Where the unit is unknown they are `area_scaled` and so on.
    edges : dict of str to (m,) ndarray
        `label_a` < `label_b`, and `length`: the pairs of pixels across their boundary, by 4 or 6 neighbours.
    """

    regions: dict[str, np.ndarray]
    edges: dict[str, np.ndarray]

    @property
    def edge_index(self) -> np.ndarray:
        """(2, 2m) int64 rows of `regions`, each edge in both directions, as graph networks take them."""
        pairs = np.searchsorted(self.regions["label"], np.stack([self.edges["label_a"], self.edges["label_b"]]))
        return np.concatenate([pairs, pairs[::-1]], axis=1).astype(np.int64)


@untraced
def region_table(image: Any, labels: Any, **options: Unpack[ImageOptions]) -> RegionTable:
    """Measures the regions of any label image, and their adjacency.

    Parameters
    ----------
    image : array or Raster
        A `Raster` from `gpuseg.io.read` brings its file's units and the names of its bands.
    labels : ([D,] H, W) int array
        Label 0 is no region. A region may be in several pieces.
    **options
        Those of `gpuseg.segment` that say how to read the image.

    Returns
    -------
    RegionTable

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> table = gpuseg.region_table(np.array([[1, 3, 9], [1, 3, 9]]), np.array([[1, 1, 2], [1, 1, 2]]))
    >>> table.regions["area"], table.regions["intensity_mean"], table.edges["length"]
    (array([4, 2]), array([2., 9.]), array([2]))
    """
    return intake.run_one(_TABLES, image, **{**options, "leaves": labels})[0]


@untraced
def region_table_batch(images: Any, labels: Any, **options: Unpack[ImageOptions]) -> list[RegionTable]:
    """`region_table` for each image of a stack or a list."""
    results = intake.run(_TABLES, images, **{**options, "leaves": labels})
    return [table for table, _ in intake.raising(results)]


def shape_table(
    labels: Any, georeference: Any = (), spacing: Sequence[float] | None = None, backend: str | None = None
) -> RegionTable:
    """The columns that need no image. The labels are read by windows, so anything that can be sliced will do."""
    shape = tuple(labels.shape)
    parts = [measure_window(None, labels, window, backend=backend) for window in windows_of(shape)]
    return tabulate(combined(parts), Scale(shape, georeference, spacing))


def measure(ops: Operations, batch: Batch, regions: Partition) -> list[RegionTable]:
    pairs = zip(ops.measure_regions(regions), batch.rasters, strict=True)
    return [tabulate(measures, Scale.of(raster, raster.shape[:-1])) for measures, raster in pairs]


def tabulate(measures: Measures, scale: Scale) -> RegionTable:
    return RegionTable(region_columns(measures, scale), edge_columns(measures))


_MEASURES = Task(
    lambda ops, batch: ops.measure_regions(ops.labelled_regions(batch)),
    lambda raster: 50 * validation.pixel_count(raster),
    validation.masked_where_unlabelled,
)
_TABLES = dataclasses.replace(_MEASURES, run=lambda ops, batch: measure(ops, batch, ops.labelled_regions(batch)))


def windows_of(shape: tuple[int, ...]) -> Iterator[Window]:
    """Windows that cover an image in raster order, each small enough for any memory."""
    return covering(shape, (_WINDOW_SIDES[len(shape)],) * len(shape))


def measure_window(
    image: Any, labels: Any, window: Window, origin: Sequence[int] | int = 0, backend: str | None = None
) -> Measures:
    """One window's share of a whole image's measures, for `combined`.

    `image` holds the window's pixels, or is None. `labels[window]` are their labels, and `labels` reaches `REACH`
    pixels further wherever the whole image does. If it is only a part of the whole, `origin` is where it starts.
    """
    spans = zip(window, labels.shape, strict=True)
    wider = tuple(slice(max(part.start - REACH, 0), min(part.stop + REACH, length)) for part, length in spans)
    core = tuple(slice(part.start - by.start, part.stop - by.start) for part, by in zip(window, wider, strict=True))
    names, around = renumbered(arrays.to_numpy(labels[wider]))
    own = around[core]
    pixels = Raster(np.broadcast_to(np.uint8(0), own.shape), channel_axis=None) if image is None else image
    measures = intake.run_one(_MEASURES, pixels, leaves=own, backend=backend)[0]

    changes = {name: getattr(measures, name)[:, :0] for name in _PER_BAND if image is None}
    if own.ndim == 2:
        changes["outlines"] = outline_steps(around, len(names), core)[measures.labels - 1]
    seams, corner = _pairs_across_far_sides(around, core), np.zeros(3, np.int64)
    corner[-own.ndim :] = np.add([part.start for part in window], origin)
    return dataclasses.replace(
        measures,
        labels=names[measures.labels - 1],
        place_sums=measures.place_sums + measures.areas[:, None] * corner,
        lows=measures.lows + corner,
        highs=measures.highs + corner,
        pairs=names[np.concatenate([measures.pairs, seams]) - 1],
        lengths=np.concatenate([measures.lengths, np.ones(len(seams), np.int64)]),
        corners=hulls.moved(measures.corners, np.arange(len(measures.labels)), *corner[1:]),
        **changes,
    )


def renumbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labels that occur, and the image with them as 1..n. It sorts runs, which are far fewer than pixels."""
    values, lengths, _ = Runs.of(labels)
    names = np.unique(values[values != 0])
    numbers = np.where(values != 0, np.searchsorted(names, values) + 1, 0).astype(np.int32)
    return names, Runs(numbers, lengths, labels.shape).labels()


def _pairs_across_far_sides(labels: np.ndarray, core: Window) -> np.ndarray:
    """The near sides are the far sides of other windows."""
    found = [np.empty((0, 2), labels.dtype)]
    for axis, part in enumerate(core):
        if part.stop < labels.shape[axis]:
            sides = labels[*core[:axis], part.stop - 1 : part.stop + 1, *core[axis + 1 :]]
            found.append(np.moveaxis(sides, axis, -1).reshape(-1, 2))
    pairs = np.sort(np.concatenate(found), axis=1)
    return pairs[(pairs[:, 0] > 0) & (pairs[:, 0] != pairs[:, 1])]
