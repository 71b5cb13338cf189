"""Segmenting images and building their hierarchies: one, a batch or a stream."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from gpuseg.api import intake
from gpuseg.api.tasks import Result, Segmentation
from gpuseg.image import arrays
from gpuseg.image.raster import Array, ImageOptions, Raster
from gpuseg.methods import Method
from gpuseg.system.untraced import untraced
from gpuseg.tree.cuts import CutOptions
from gpuseg.tree.hierarchy import Hierarchy

Errors = Literal["raise", "yield"]
Labels = NDArray[np.int32]


class HierarchyOptions(ImageOptions, total=False):
    method: str | Method | None
    diameter: float | str | None
    appearance: str | None
    model: Any
    min_size: int | str | None
    shrink: int | None


class SegmentOptions(HierarchyOptions, CutOptions, total=False):
    """`segment` explains each."""


@overload
def segment(image: np.ndarray | Raster[np.ndarray], **options: Unpack[SegmentOptions]) -> Labels: ...
@overload
def segment(image: Raster[Array] | Array, **options: Unpack[SegmentOptions]) -> Array: ...
@untraced
def segment(image: Any, **options: Any) -> Any:
    """Segments one image. With no `n_segments`, `threshold` or `select`, it chooses the level of detail itself.

    Parameters
    ----------
    image : ([D,] H, W[, C]) array or Raster
        From NumPy, CuPy, PyTorch or JAX, of any real dtype. Colour integers span their dtype and colour floats
        are 0..1. Grey values and bands may have any range.
    method : {"perceptual", "objects", "superpixels", "hmnn", "pseg"}, or an object such as `Objects(diameter=30)`
        "objects" labels cells, grains and the like, and leaves the background 0. It takes no level of detail.
    diameter, appearance, model : optional
        The hints of `Objects`, and the path of a model that it saved. Each of them chooses that method.
    n_segments : int, optional
        Exactly this many regions, but at most the leaves. A mask's pieces are each a region at least. Those under
        `min_size` come on top of the count, and so, where the pieces alone exceed it, do those under the mean size.
    threshold : float, optional
        Applies every merge of altitude <= `threshold`. A scene's automatic cut is at 1.
    region_size : float or str, optional
        The regions' mean size in pixels, or for a calibrated `Raster` an area such as "2ha" or "50um2".
    select : {"goodness"}, optional
        Takes the cut of highest Si·Se among those of at most 1,024 regions.
    min_size : int or str, optional
        Leaves no region of fewer pixels, or under an area such as "50um2", unless it has no neighbour. It applies
        first, so `n_segments` counts regions that are large enough, and is clamped to how many of those there are.
    shrink : int, optional
        Works on the image reduced so many times along each axis, which is far faster and loses the finest regions.
        The labels keep the full size and follow the full-size edges, and sizes stay in the image's own pixels.
    mask : ([D,] H, W) bool array, optional
        True where a pixel is to be used. The others get label 0, and their values change nothing.
    leaves : ([D,] H, W) int array, optional
        Your own superpixels to start from. Each connected piece of a value, 0 included, is one leaf.
    markers : ([D,] H, W) int array, optional
        0 where unmarked. Each region grows from the pixels of one value, and takes that value as its label.
        A piece of the mask with no marker gets 0.
    channel_axis : int or None, optional
        None for a grey image or volume. Left out, (H, W) is grey, (H, W, 3) is RGB and other shapes are errors.
    colorspace : {"rgb", "rgba", "gray", "lab", "bands", "edges"}, optional
        With "rgba", fully transparent pixels are masked. With "edges" the image is a map of boundary
        probabilities, and a merge's altitude is their mean along its boundary.
    bands : sequence of int or str, optional
        The bands to use, by their numbers from 0 or by a file's names for them.
    band_weights : sequence of float, optional
        How much each of the bands in use counts. Only the ratios matter.
    value_range : (low, high), or a pair for each band, optional
        The values to scale from, so that every image of a collection is scaled alike. By default each image's own.
    edges : ([D,] H, W) array, optional
        Your own boundary probabilities, 0..1, which add to the image's own contrast.
    features : ([d,] h, w, C) array, or function, optional
        A map that covers the image, at any resolution and with 2 to 4,096 channels, such as a network's tokens.
        Regions whose mean features point the same way merge sooner. A vector of zeros stands for unknown.
        A function gets a list of up to 16 images, and returns a map for each.
    spacing : sequence of float, or str, optional
        The size of a pixel along each axis but the channels'. With a unit, as in "0.645um" or "2,0.5,0.5um", it also
        gives tables and sizes their scale.
    subject : {"auto", "photo", "scene"}
        A photo has a few large things in a frame, and its level of detail follows the whole picture. A scene
        (fields, a slide, cells) goes on beyond its frame, and nothing far away changes its regions. With "auto",
        georeferenced images, slides, bands and volumes are scenes and colour pictures are photos. A grey
        picture is a scene if it shows objects on one plain background.
    backend : {"auto", "cuda", "cpu", "numpy"}, optional
        By default `GPUSEG_BACKEND`, or else "auto". All give the same labels.

    Returns
    -------
    ([D,] H, W) int32 array
        Connected regions, 1..n in raster order, in the image's kind of array and on its device.

    See Also
    --------
    hierarchy : Builds the whole hierarchy, to be cut many times.
    segment_batch, segment_stream, segment_files : The same for many images.

    References
    ----------
    .. [1] Abdullah, Tischer, Wijewickrema and Paplinski, "Hierarchical Mutual Nearest Neighbour Image
           Segmentation".
    .. [2] Martínez-Usó, Pla and García-Sevilla, "Unsupervised colour image segmentation by low-level perceptual
           grouping", Pattern Analysis and Applications, 2011.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> image = np.zeros((2, 6, 3), np.uint8)
    >>> image[:, 2:4] = 200, 30, 30
    >>> gpuseg.segment(image)
    array([[1, 1, 2, 2, 3, 3],
           [1, 1, 2, 2, 3, 3]], dtype=int32)
    """
    labels, origin = intake.run_one(Segmentation.taken_from(options).labels_task(), image, **options)
    return origin.restore(labels)


@overload
def segment_batch(images: np.ndarray, **options: Unpack[SegmentOptions]) -> Labels: ...
@overload
def segment_batch(images: list[np.ndarray], **options: Unpack[SegmentOptions]) -> list[Labels]: ...
@overload
def segment_batch(images: Any, **options: Unpack[SegmentOptions]) -> Any: ...
@untraced
def segment_batch(images: Any, **options: Any) -> Any:
    """Segments many images at once. Each image's labels are those that it gets alone.

    Parameters
    ----------
    images : (N, [D,] H, W[, C]) array, or list of images of any sizes
        For a stack with its channels first, (N, C, H, W), pass `channel_axis=1`.
    **options
        Those of `segment`. Arrays such as `mask` have an entry for each image.

    Returns
    -------
    (N, [D,] H, W) int32 array, or list of label images

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> gpuseg.segment_batch(np.zeros((5, 8, 9, 3), np.uint8)).shape
    (5, 8, 9)
    """
    if not arrays.is_array(images):
        return list(segment_stream(images, **options))
    return intake.run_stack(Segmentation.taken_from(options).labels_task(), images, **options)


@overload
def segment_stream(images: Iterable[np.ndarray], **options: Unpack[SegmentOptions]) -> Iterator[Labels]: ...
@overload
def segment_stream(
    images: Iterable[Any], *, errors: Errors = ..., **options: Unpack[SegmentOptions]
) -> Iterator[Any]: ...
def segment_stream(images: Iterable[Any], *, errors: Errors = "raise", **options: Any) -> Iterator[Any]:
    """Yields each image's labels, in order, reading only a few batches ahead.

    Parameters
    ----------
    images : iterable of images
    errors : {"raise", "yield"}
        With "yield", a bad image's exception takes the place of its labels and the stream goes on.
    **options
        As in `segment_batch`.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> [labels.shape for labels in gpuseg.segment_stream(np.zeros((n, n)) for n in (2, 3))]
    [(2, 2), (3, 3)]
    """
    results = _handling(errors, intake.run(Segmentation.taken_from(options).labels_task(), images, **options))
    return (labels if isinstance(labels, Exception) else origin.restore(labels) for labels, origin in results)


@untraced
def hierarchy(image: Any, **options: Unpack[HierarchyOptions]) -> Hierarchy:
    """Builds one image's whole hierarchy of regions. Its cuts equal `segment`'s labels.

    Parameters
    ----------
    image : ([D,] H, W[, C]) array or Raster
    **options
        Those of `segment` that do not choose the level of detail.

    Returns
    -------
    Hierarchy

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> tree = gpuseg.hierarchy(np.array([[0, 0, 90, 90, 99, 99]], np.uint8))
    >>> tree.cut(n_segments=2)
    array([[1, 1, 2, 2, 2, 2]], dtype=int32)
    """
    rest: dict[str, Any] = dict(options)
    return _tree_of(*intake.run_one(_uncut(rest).task(tree=True), image, **rest))


@untraced
def hierarchy_batch(images: Any, **options: Unpack[HierarchyOptions]) -> list[Hierarchy]:
    """Builds the hierarchies of many images at once.

    Parameters
    ----------
    images, **options
        As in `segment_batch`, less the level of detail.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> [tree.n_leaves for tree in gpuseg.hierarchy_batch([np.zeros((2, 2)), np.array([[0, 0, 9, 9]])])]
    [1, 2]
    """
    return list(hierarchy_stream(images, **options))


@overload
def hierarchy_stream(images: Iterable[Any], **options: Unpack[HierarchyOptions]) -> Iterator[Hierarchy]: ...
@overload
def hierarchy_stream(
    images: Iterable[Any], *, errors: Errors, **options: Unpack[HierarchyOptions]
) -> Iterator[Hierarchy | Exception]: ...
def hierarchy_stream(images: Iterable[Any], *, errors: Errors = "raise", **options: Any) -> Iterator[Any]:
    """Yields each image's `Hierarchy`, in order.

    Parameters
    ----------
    images, errors, **options
        As in `segment_stream`, less the level of detail.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> next(gpuseg.hierarchy_stream(iter([np.zeros((2, 2))]))).n_leaves
    1
    """
    results = _handling(errors, intake.run(_uncut(options).task(tree=True), images, **options))
    return (result if isinstance(result, Exception) else _tree_of(result, origin) for result, origin in results)


def _uncut(options: dict[str, Any]) -> Segmentation:
    if (segmentation := Segmentation.taken_from(options)).cut:
        raise TypeError("a hierarchy holds every level of detail; choose one with its cut method")
    return segmentation


def _handling(errors: Errors, results: Iterator[tuple[Any, arrays.Origin]]) -> Iterator[tuple[Any, arrays.Origin]]:
    if errors not in ("raise", "yield"):
        raise ValueError(f'errors must be "raise" or "yield", not {errors!r}')
    return intake.raising(results) if errors == "raise" else results


def _tree_of(result: Result, origin: arrays.Origin) -> Hierarchy:
    result.tree.leaves = origin.restore(result.tree.leaves)
    return result.tree
