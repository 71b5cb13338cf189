"""Segmenting images and building their hierarchies: one, a batch or a stream."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, Literal, Unpack

import numpy as np

from gpuseg import arrays, inputs, intake, methods
from gpuseg.backends.operations import Batch, Forest, Operations
from gpuseg.cuts import Cut, merges_for_count, merges_up_to
from gpuseg.execution import Task
from gpuseg.intake import ImageOptions
from gpuseg.methods import Method, selection
from gpuseg.raster import ChannelAxis, Raster
from gpuseg.tree import Hierarchy

Errors = Literal["raise", "yield"]


def segment(
    image: Any,
    *,
    method: str | Method = "perceptual",
    n_segments: int | None = None,
    threshold: float | None = None,
    select: str | None = None,
    min_size: int | None = None,
    mask: Any = None,
    leaves: Any = None,
    channel_axis: ChannelAxis = "auto",
    colorspace: str | None = None,
    spacing: Any = None,
    backend: str | None = None,
) -> Any:
    """Segments one image. With no `n_segments`, `threshold` or `select`, it chooses the level of detail itself.

    Parameters
    ----------
    image : ([D,] H, W[, C]) array or Raster
        From NumPy, CuPy, PyTorch or JAX, of any real dtype. Colour integers span their dtype and colour floats
        are 0..1. Grey values and bands may have any range.
    method : {"perceptual", "hmnn", "pseg"}, Perceptual, HMNN or PSEG
    n_segments : int, optional
        Exactly this many regions, clamped to what exists: at most the leaves, at least the mask's pieces.
    threshold : float, optional
        Applies every merge of altitude <= `threshold`.
    select : {"goodness"}, optional
        Takes the cut of highest Si·Se among those of at most 1,024 regions.
    min_size : int, optional
        Leaves no region of fewer pixels, unless it has no neighbour. It applies first, so `n_segments` counts
        regions that are large enough, and is clamped to how many of those the hierarchy has.
    mask : ([D,] H, W) bool array, optional
        True where a pixel is to be used. The others get label 0, and their values change nothing.
    leaves : ([D,] H, W) int array, optional
        Your own superpixels to start from. Each connected piece of a value, 0 included, is one leaf.
    channel_axis : int or None, optional
        None for a grey image or volume. Left out, (H, W) is grey, (H, W, 3) is RGB and other shapes are errors.
    colorspace : {"rgb", "rgba", "gray", "lab", "bands"}, optional
        With "rgba", fully transparent pixels are masked.
    spacing : sequence of float, optional
        The size of a pixel along each axis but the channels'. Only the ratios count.
    backend : {"auto", "cuda", "cpu", "numpy"}, optional
        By default `GPUSEG_BACKEND`, or else "auto". All give the same labels.

    Returns
    -------
    ([D,] H, W) int32 array
        Connected regions, 1..n in raster order, in the image's kind of array and on its device.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> image = np.zeros((2, 6, 3), np.uint8)
    >>> image[:, 2:4] = 200, 30, 30
    >>> gpuseg.segment(image)
    array([[1, 1, 2, 2, 3, 3],
           [1, 1, 2, 2, 3, 3]], dtype=int32)
    """
    task = _labels_task(method, Cut(n_segments, threshold, select), min_size)
    labels, origin = intake.run_one(
        task,
        image,
        leaves,
        mask=mask,
        channel_axis=channel_axis,
        colorspace=colorspace,
        spacing=spacing,
        backend=backend,
    )
    return origin.restore(labels)


def segment_stream(
    images: Iterable[Any],
    *,
    method: str | Method = "perceptual",
    n_segments: int | None = None,
    threshold: float | None = None,
    select: str | None = None,
    min_size: int | None = None,
    leaves: Any = None,
    errors: Errors = "raise",
    **options: Unpack[ImageOptions],
) -> Iterator[Any]:
    """Yields each image's labels, in order, reading only a few batches ahead.

    The arguments are `segment`'s, with `mask` and `leaves` having an entry for each image. With
    `errors="yield"`, a bad image's exception takes the place of its labels and the stream goes on.
    """
    task = _labels_task(method, Cut(n_segments, threshold, select), min_size)
    results = _handling(errors, intake.run(task, images, leaves, **options))
    return (labels if isinstance(labels, Exception) else origin.restore(labels) for labels, origin in results)


def segment_batch(
    images: Any,
    *,
    method: str | Method = "perceptual",
    n_segments: int | None = None,
    threshold: float | None = None,
    select: str | None = None,
    min_size: int | None = None,
    leaves: Any = None,
    **options: Unpack[ImageOptions],
) -> Any:
    """Segments many images: a stack (N, H, W, C) gives a stack (N, H, W), and a list of any sizes gives a list.

    The arguments are `segment`'s, with `mask` and `leaves` having an entry for each image. For a stack with
    its channels first, (N, C, H, W), pass `channel_axis=1`. Each image's labels are those it gets alone.
    """
    task = _labels_task(method, Cut(n_segments, threshold, select), min_size)
    if not arrays.is_array(images):
        return [
            origin.restore(labels) for labels, origin in intake.raising(intake.run(task, images, leaves, **options))
        ]
    results = (labels for labels, _ in intake.raising(intake.run(task, images, leaves, **options)))
    stack = arrays.stack(results, len(images))
    if stack is None:  # one blank image tells the shape
        options["mask"] = None
        stack = segment_batch(np.zeros((1, *images.shape[1:]), np.uint8), **options)[:0]
    return arrays.Origin.of(images).restore(stack)


def hierarchy(
    image: Any,
    *,
    method: str | Method = "perceptual",
    min_size: int | None = None,
    leaves: Any = None,
    **options: Unpack[ImageOptions],
) -> Hierarchy:
    """Builds one image's whole hierarchy. The arguments are `segment`'s, and its cuts equal `segment`'s labels."""
    return _restored(*intake.run_one(_hierarchy_task(method, min_size, options), image, leaves, **options))


def hierarchy_stream(
    images: Iterable[Any],
    *,
    method: str | Method = "perceptual",
    min_size: int | None = None,
    leaves: Any = None,
    errors: Errors = "raise",
    **options: Unpack[ImageOptions],
) -> Iterator[Any]:
    """Yields each image's `Hierarchy`, as `segment_stream` yields labels."""
    task = _hierarchy_task(method, min_size, options)
    results = _handling(errors, intake.run(task, images, leaves, **options))
    return (tree if isinstance(tree, Exception) else _restored(tree, origin) for tree, origin in results)


def hierarchy_batch(
    images: Any,
    *,
    method: str | Method = "perceptual",
    min_size: int | None = None,
    leaves: Any = None,
    **options: Unpack[ImageOptions],
) -> list[Hierarchy]:
    """A `Hierarchy` for each image of a stack or a list, which are taken as in `segment_batch`."""
    return list(hierarchy_stream(images, method=method, min_size=min_size, leaves=leaves, **options))


def _handling(errors: Errors, results: Iterator[tuple[Any, arrays.Origin]]) -> Iterator[tuple[Any, arrays.Origin]]:
    if errors not in ("raise", "yield"):
        raise ValueError(f'errors must be "raise" or "yield", not {errors!r}')
    return intake.raising(results) if errors == "raise" else results


def _builder(method: Method, min_size: int | None) -> Any:
    size = 0 if min_size is None else inputs.whole_number("min_size", min_size, 0)

    def build(ops: Operations, batch: Batch) -> Forest:
        return method.build(ops, batch, None if batch.rasters[0].leaves is None else ops.given_leaves(batch), size)

    return build


def _labels_task(name: str | Method, cut: Cut, min_size: int | None) -> Task:
    method = methods.resolve(name)
    build = _builder(method, min_size)

    def run(ops: Operations, batch: Batch) -> list[Any]:
        forest = build(ops, batch)
        if cut.n_segments is not None:
            applied = merges_for_count(cut.n_segments, forest.leaves.counts, forest.merge_counts)
        elif cut.threshold is not None:
            applied = np.array([merges_up_to(cut.threshold, altitudes) for altitudes in method.altitudes(forest)])
        elif cut.select is not None:
            sigma = getattr(method, "sigma", selection.DEFAULT_SIGMA)
            applied = selection.merges_of_best_partition(ops, forest, sigma, selection.MOST_REGIONS)
        else:
            applied = method.automatic_merges(ops, batch, forest)
        return forest.paint(applied)

    return Task(run, method.bytes_needed)


def _hierarchy_task(name: str | Method, min_size: int | None, options: ImageOptions) -> Task:
    method = methods.resolve(name)
    build = _builder(method, min_size)

    def count_regions(raster: Raster) -> int:
        return arrays.highest(segment(raster, method=method, min_size=min_size, backend=options.get("backend")))

    def run(ops: Operations, batch: Batch) -> list[Hierarchy]:
        forest = build(ops, batch)
        if isinstance(method, methods.HMNN):  # its automatic level costs several times its hierarchy
            n_auto: Any = [functools.partial(count_regions, inputs.copy_of(raster)) for raster in batch.rasters]
        else:
            n_auto = (forest.leaves.counts - method.automatic_merges(ops, batch, forest)).tolist()
        parts = zip(forest.leaves.paint(), forest.merges(), method.altitudes(forest), n_auto, strict=True)
        return [Hierarchy(*tables, method=method.name, n_auto=count) for *tables, count in parts]

    return Task(run, method.bytes_needed)


def _restored(tree: Hierarchy, origin: arrays.Origin) -> Hierarchy:
    tree.leaves = origin.restore(tree.leaves)
    return tree
