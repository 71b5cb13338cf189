"""Pooling, snapping and proposals on BSDS500, each beside what it replaces, on one core."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage
from skimage import segmentation, transform

import gpuseg
from benchmarks import timing
from benchmarks.baselines import data_set_parser, samples_of
from gpuseg import metrics
from gpuseg.benchmark.measures import best_seconds

Photo = tuple[np.ndarray, np.ndarray]  # with the labels of its first truth


def share_of_time(photos: list[Photo], first: Callable[[Any], Any], then: Callable[[Any], Any]) -> float:
    """The time of `then` on what `first` gives, over the time of `first`."""
    times = [best_seconds({"": partial(first, image), "then": partial(then, first(image))}, 3) for image, _ in photos]
    return sum(each["then"] for each in times) / sum(each[""] for each in times)


def pooling(photos: list[Photo]) -> None:
    features = np.random.default_rng(0).normal(size=(32, 32, 1536)).astype(np.float32)
    share = share_of_time(photos[:20], partial(gpuseg.segment, n_segments=400), partial(gpuseg.pool, features))
    print(f"pooling 1,536 channels at 32 × 32 over 400 regions: {share:.2f} of the time of segmenting\n")


def snapping(photos: list[Photo]) -> None:
    """A network's output is played by the truth's largest segments, reduced and then blurred by one cell."""
    rows = []
    for stride, regions in (8, 800), (16, 200), (32, 100):
        scores = []
        for image, truth in photos:
            classes = np.minimum(np.argsort(np.argsort(-np.bincount(truth.ravel())))[truth], 11)
            cells = tuple(round(length / stride) for length in truth.shape)
            sharp = transform.resize_local_mean(np.eye(12, dtype=np.float32)[classes], cells, channel_axis=-1)
            blurred = ndimage.gaussian_filter(sharp, (1, 1, 0))
            bilinear = transform.resize(blurred, truth.shape, order=1, mode="edge").argmax(axis=-1)
            snapped = gpuseg.snap(blurred, gpuseg.segment(image, n_segments=regions))
            scores.append([_scores(found, classes) for found in (bilinear, snapped)])
        rows.append([stride, regions, *(f"{one:.3f} / {other:.3f}" for one, other in np.mean(scores, axis=0).T)])
    timing.print_table(["stride", "regions", "pixels right: bilinear / snap", "mean IoU", "boundary recall"], rows)


def _scores(found: np.ndarray, classes: np.ndarray) -> tuple[float, float, float]:
    """A true boundary is recalled if one is found within 2 pixels."""
    shared, own, true = (np.bincount(each.ravel(), minlength=12) for each in (found[found == classes], found, classes))
    is_near = ndimage.maximum_filter(segmentation.find_boundaries(found), 3)
    recall = is_near[segmentation.find_boundaries(classes)].mean()
    return shared.sum() / classes.size, np.mean(shared[true > 0] / (own + true - shared)[true > 0]), recall


def selective_search(image: np.ndarray) -> np.ndarray:
    import cv2

    cv2.setNumThreads(1)
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(np.ascontiguousarray(image[..., ::-1]))
    search.switchToSelectiveSearchFast()
    left, top, width, height = search.process().T
    return np.column_stack([top, left, top + height, left + width])


def _best_overlaps(boxes: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each true segment of 500 pixels or more, the highest IoU of a box with its own."""
    spans = zip(ndimage.find_objects(truth), np.bincount(truth.ravel())[1:], strict=True)
    true = np.array([[span[0].start, span[1].start, span[0].stop, span[1].stop] for span, area in spans if area >= 500])
    shared = (
        (np.minimum(true[:, None, 2:], boxes[:, 2:]) - np.maximum(true[:, None, :2], boxes[:, :2])).clip(0).prod(-1)
    )
    true_areas, areas = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (true, boxes))
    return (shared / (true_areas[:, None] + areas - shared)).max(axis=1)


def proposals(photos: list[Photo]) -> None:
    share = share_of_time(photos[:20], gpuseg.hierarchy, lambda tree: tree.boxes(2000))
    print(f"2,000 boxes: {share:.2f} of the time of the tree\n")
    rows = []
    tools = {"gpuseg": lambda image: gpuseg.hierarchy(image).boxes(2000), "selective search, fast": selective_search}
    for name, tool in tools.items():
        found: list[np.ndarray] = []
        seconds = best_seconds({name: lambda run=tool, into=found: into.extend(run(image) for image, _ in photos)}, 1)
        for count in 100, 2000:
            best = np.concatenate(
                [_best_overlaps(own[:count], each[1]) for own, each in zip(found, photos, strict=True)]
            )
            recalls = (f"{np.mean(best >= least):.2f}" for least in (0.5, 0.7))
            rows.append([name, count, *recalls, f"{1e3 * seconds[name] / len(photos):.0f}"])
    timing.print_table(["proposals", "most boxes", "recall at IoU 0.5", "at 0.7", "ms a photo"], rows)


def main() -> None:
    samples = samples_of(data_set_parser(__doc__, cached=False).parse_args())
    photos = [(gpuseg.io.read(each.image).pixels, metrics.read_partitions(each.truth).labels(0)) for each in samples]
    timing.use_cores(1)
    for part in pooling, snapping, proposals:
        part(photos)


if __name__ == "__main__":
    main()
