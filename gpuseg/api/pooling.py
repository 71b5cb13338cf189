"""What a training loop does with regions: pooling a network's features in them, and snapping its classes to them."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuseg.image import arrays
from gpuseg.image.options import whole_number
from gpuseg.system.untraced import untraced

_GATHERED = 2**26  # the most values that CuPy gathers at once


class _Shares(NamedTuple):
    """A sparse matrix with a row for each label and a column for each cell of a map. A row that is used sums to 1."""

    rows: Any
    cells: Any
    weights: Any
    #: Where each row's entries begin, and where the last one's end.
    starts: Any


def _pieces(pixels: int, cells: int) -> tuple[np.ndarray, ...]:
    """Cuts an axis wherever a pixel or a cell ends. Gives each piece's pixel, its cell and its length."""
    ends = np.union1d(np.arange(pixels + 1) * cells, np.arange(cells + 1) * pixels)
    return ends[:-1] // cells, ends[:-1] // pixels, np.diff(ends).astype(np.float64)


def _shares(labels: Any, shape: Sequence[int]) -> _Shares:
    """On the labels' device, from their runs: no array is made for each pixel and channel."""
    xp: Any = np if isinstance(labels, np.ndarray) else sys.modules["cupy"]
    axes = [[xp.asarray(each) for each in _pieces(*lengths)] for lengths in zip(labels.shape, shape, strict=True)]
    line_cells, line_areas = xp.zeros(1, np.int64), xp.ones(1)
    for axis, (pixels, cells, lengths) in enumerate(axes):
        labels = labels if len(pixels) == labels.shape[axis] else labels.take(pixels, axis)
        if axis < len(axes) - 1:
            line_cells, line_areas = (
                (line_cells[:, None] * shape[axis] + cells).ravel(),
                xp.outer(line_areas, lengths).ravel(),
            )
    labels, is_first = labels.reshape(len(line_cells), -1), xp.ones((len(line_cells), len(cells)), bool)
    is_first[:, 1:] = (labels[:, 1:] != labels[:, :-1]) | (cells[1:] != cells[:-1])
    firsts = xp.flatnonzero(is_first)
    (lines, columns), values = xp.divmod(firsts, len(cells)), labels.ravel()[firsts].astype(np.int64)
    places, counts = xp.append(xp.zeros(1), lengths.cumsum()), xp.diff(xp.append(firsts, labels.size))
    areas = (places[columns + counts] - places[columns]) * line_areas[lines]
    size, count = math.prod(shape), int(values.max())
    if int(values.min()) < 0:
        raise ValueError("labels count from 1, and 0 is no region; these are negative")
    keys, entries = xp.unique(values * size + line_cells[lines] * shape[-1] + cells[columns], return_inverse=True)
    rows, areas = keys // size, xp.bincount(entries, areas)
    weights, starts = areas / xp.bincount(rows, areas)[rows], xp.searchsorted(rows, xp.arange(1, count + 2))
    first = int(starts[0])
    return _Shares(rows[first:] - 1, keys[first:] % size, weights[first:], starts - first)


def _checked(features: Any, labels: Any, channel_axis: int, name: str) -> tuple[Any, Any]:
    """The map with its channels last, and the labels as ours."""
    if np.ma.is_masked(features):
        raise TypeError(f"the {name} have masked values; fill them, and give label 0 to the pixels to leave out")
    features = features if arrays.is_array(features) and not arrays.is_lazy(features) else np.asarray(features)
    labels = arrays.adopt(labels, on_device="cupy" in sys.modules)
    if labels.dtype.kind not in "biu":
        raise TypeError(f"labels must be integers, not {labels.dtype}; pass what gpuseg.segment returned")
    if labels.ndim not in (2, 3) or features.ndim != labels.ndim + 1 or 0 in (*features.shape, *labels.shape):
        raise ValueError(
            f"the {name} must be a map with channels that covers the labels, not {tuple(features.shape)} "
            f"for {labels.shape}; reshape tokens to their rows and columns, and give a batch to the batch function"
        )
    order = list(range(features.ndim))
    order.append(order.pop(whole_number("channel_axis", channel_axis, -features.ndim, features.ndim - 1)))
    return features.permute(order) if hasattr(features, "permute") else features.transpose(order), labels


def _pooled(features: Any, labels: Any) -> Any:
    origin, table = arrays.Origin.of(features), features.reshape(-1, features.shape[-1])
    with arrays.on_device_of(labels):
        shares = _shares(labels, features.shape[:-1])
    if origin.library == "torch":
        table = table.contiguous() if table.is_floating_point() else table.float().contiguous()
        cells, weights, starts = map(origin.restore, shares[1:])
        # It sums in 32 bits or more, has a gradient, and holds no copy of the features for each entry.
        wide = table if table.element_size() >= 4 else table.float()
        bag = sys.modules["torch"].nn.functional.embedding_bag
        return bag(cells, wide, starts[:-1], mode="sum", per_sample_weights=weights.to(wide.dtype)).to(table.dtype)
    table = arrays.adopt(table, on_device=origin.library == "cupy")
    dtype, count = np.result_type(table.dtype, np.float32), len(shares.starts) - 1
    if origin.library != "cupy":
        from scipy import sparse

        _, cells, weights, starts = map(arrays.to_numpy, shares)
        return origin.restore(
            sparse.csr_array((weights.astype(dtype), cells, starts), (count, len(table)))
            @ table.astype(dtype, copy=False)
        )
    with arrays.on_device_of(table):
        cupy, (rows, cells, weights, _) = sys.modules["cupy"], map(origin.restore, shares)
        means, step = cupy.zeros((count, table.shape[1]), dtype), max(_GATHERED // table.shape[1], 1)
        for part in (slice(start, start + step) for start in range(0, len(rows), step)):
            cupy.add.at(means, rows[part], table[cells[part]] * weights[part, None].astype(dtype))
        return means


@untraced
def pool(features: Any, labels: Any, *, channel_axis: int = -1) -> Any:
    """Each region's mean of a feature map, with each cell weighted by the area that the region has in it.

    Parameters
    ----------
    features : ([d,] h, w, C) array
        It covers the image, at any resolution. Gradients flow to a PyTorch tensor.
    labels : ([D,] H, W) int array
        Label 0 is no region.
    channel_axis : int
        Of the features: 0 for PyTorch's (C, h, w).

    Returns
    -------
    (n, C) float array
        Of the features' kind and on their device. Row i is label i + 1, and is 0 if that label does not occur.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> gpuseg.pool(np.array([[[0.0], [6.0]]]), np.array([[1, 1, 1, 2]]))
    array([[2.],
           [6.]])
    """
    return _pooled(*_checked(features, labels, channel_axis, "features"))


@untraced
def snap(probabilities: Any, labels: Any, *, channel_axis: int = -1) -> Any:
    """Sharpens a network's blurred classes: each region takes the class of its highest mean probability.

    Parameters
    ----------
    probabilities : ([d,] h, w, classes) array
        It covers the image, at any resolution. Logits work too.
    labels : ([D,] H, W) int array
        A few hundred regions suit a photo. A pixel with label 0 takes the class of its own cell.
    channel_axis : int
        Of the probabilities.

    Returns
    -------
    ([D,] H, W) int64 array
        Classes from 0, of the probabilities' kind and on their device.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> gpuseg.snap(np.array([[[0.9, 0.1], [0.3, 0.7]]]), np.array([[1, 1, 1, 2]]))
    array([[0, 0, 0, 1]])
    """
    origin = arrays.Origin.of(probabilities) if not arrays.is_lazy(probabilities) else arrays.Origin()
    values, labels = _checked(probabilities, labels, channel_axis, "probabilities")
    votes, own = _pooled(values, labels).argmax(-1), arrays.Origin.of(labels)
    with arrays.on_device_of(labels):
        xp: Any = sys.modules[own.library]
        classes = xp.append(0, own.restore(arrays.adopt(votes, own.library == "cupy")))[labels.astype(np.intp)]
        if not labels.all():
            centres = [
                xp.asarray((2 * np.arange(n) + 1) * cells // (2 * n))
                for n, cells in zip(labels.shape, values.shape, strict=False)
            ]
            alone = own.restore(arrays.adopt(values.argmax(-1), own.library == "cupy"))
            classes = xp.where(labels == 0, alone[xp.ix_(*centres)], classes)
    return origin.restore(classes.astype(np.int64))


def _pairs(maps: Any, labels: Any, channel_axis: int) -> list[tuple[Any, Any, int]]:
    """A stack's `channel_axis` counts its first axis too."""
    if len(maps) != len(labels):
        raise ValueError(f"there are {len(maps)} maps and {len(labels)} label images; pass one for each")
    axis = channel_axis - (channel_axis > 0 and arrays.is_array(maps))
    return [(own, each, axis) for own, each in zip(maps, labels, strict=True)]


@untraced
def pool_batch(features: Any, labels: Any, *, channel_axis: int = -1) -> list[Any]:
    """`pool` for each image of a stack or a list.

    `channel_axis` is 1 for a stack of shape (N, C, h, w), and 0 for a list of (C, h, w).
    """
    return [pool(own, each, channel_axis=axis) for own, each, axis in _pairs(features, labels, channel_axis)]


@untraced
def snap_batch(probabilities: Any, labels: Any, *, channel_axis: int = -1) -> Any:
    """`snap` for each image of a stack or a list. Stacks give a stack.

    `channel_axis` is 1 for a stack of shape (N, C, h, w), and 0 for a list of (C, h, w).
    """
    found = [snap(own, each, channel_axis=axis) for own, each, axis in _pairs(probabilities, labels, channel_axis)]
    if not (found and arrays.is_array(labels)):
        return found
    module = sys.modules[arrays.Origin.of(found[0]).library]
    return getattr(module, "numpy", module).stack(found)
