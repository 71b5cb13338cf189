"""Regions as COCO annotations with compressed run-length masks, all encoded at once."""

import hashlib
import itertools
import json
import os
from typing import Any

import numpy as np

from gpuseg.image.arrays import to_numpy
from gpuseg.image.options import whole_number
from gpuseg.io.names import FORMAT_VERSION
from gpuseg.system.atomic import write_atomically
from gpuseg.vectors.sources import flat_labels

MAX_PIXELS = 2**31 - 1  # pycocotools counts in 32 bits
#: What every data set begins with.
HEAD = {
    "info": {"description": "gpuseg regions", "format_version": FORMAT_VERSION},
    "licenses": [],
    "categories": [{"id": 1, "name": "region", "supercategory": "region"}],
}
_STRIP = 512  # the columns that are read at once, at least


def coco_annotations(
    labels: Any, *, image_id: int = 1, category_id: int = 1, first_id: int = 1
) -> list[dict[str, Any]]:
    """One COCO annotation for each region, in the order of the labels.

    Parameters
    ----------
    labels : (H, W) int array, or the path of a label file
        Label 0 is no region.
    image_id, category_id : int
        The same for every annotation.
    first_id : int
        The first annotation's `id`. The ids of a data set must all differ, so count on from the image before.

    Returns
    -------
    list of dict
        Ready for `json.dump`, with `id`, `image_id`, `category_id`, `iscrowd` (0), `label`, `area`, `bbox` as
        [x, y, width, height], and `segmentation` as the compressed RLE that `pycocotools.mask.decode` takes.

    References
    ----------
    .. [1] Lin et al., "Microsoft COCO: Common Objects in Context", ECCV 2014.

    Examples
    --------
    >>> import numpy as np
    >>> first, second = coco_annotations(np.array([[1, 1, 2], [1, 2, 2]]))
    >>> second["bbox"], second["area"], second["segmentation"]
    ([1, 0, 2, 2], 3, {'size': [2, 3], 'counts': '33'})
    """
    given = {"image_id": image_id, "category_id": category_id, "first_id": first_id}
    image_id, category_id, first_id = (whole_number(name, value, 0) for name, value in given.items())
    labels = flat_labels(labels)
    height, width = map(int, labels.shape)
    if height * width > MAX_PIXELS:
        raise ValueError(
            f"a COCO mask has at most {MAX_PIXELS:,} pixels, and this has {height * width:,}; use polygons"
        )
    values, starts, ends = _runs(labels)
    names, firsts = np.unique(values, return_index=True)
    areas, boxes = np.add.reduceat(ends - starts, firsts), _boxes(starts, ends, firsts, height)
    texts = _compressed(*_counts(starts, ends, firsts, height * width))
    rows = zip(map(int, names.tolist()), areas.tolist(), boxes.tolist(), texts, strict=True)
    return [
        {
            "id": number,
            "image_id": image_id,
            "category_id": category_id,
            "iscrowd": 0,
            "label": label,
            "area": area,
            "bbox": box,
            "segmentation": {"size": [height, width], "counts": text},
        }
        for number, (label, area, box, text) in enumerate(rows, first_id)
    ]


def write_coco(path: str | os.PathLike[str], labels: Any, file_name: str, image_id: int = 1) -> None:
    """Writes a COCO data set of one image, which `pycocotools.coco.COCO` opens. It appears whole or not at all.

    Parameters
    ----------
    path : path-like
    labels : (H, W) int array, or the path of a label file
    file_name : str
        The image's, as the data set's users will look for it.
    image_id : int
        The image's id, and that of its first annotation.

    Examples
    --------
    >>> write_coco("cat.json", gpuseg.segment(image), "cat.jpg")  # doctest: +SKIP
    """
    labels = flat_labels(labels)
    height, width = map(int, labels.shape)
    image = {"id": image_id, "file_name": os.fspath(file_name), "height": height, "width": width}
    annotations = coco_annotations(labels, image_id=image_id, first_id=image_id)
    write_atomically(
        path, json.dumps(HEAD | {"images": [image], "annotations": annotations}, separators=(",", ":")).encode()
    )


def id_for(name: str) -> int:
    """From an image's name alone, so that every worker, part and rerun of a job agrees. It fits a float64."""
    return 1 + (int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:8]) >> 12)


def _runs(labels: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The label, the start and the end of each run down the columns, by label and then by place."""
    height, width = labels.shape
    step, found = _STRIP * max(4096 // height, 1), []
    for left in range(0, width, step):
        strip = to_numpy(labels[0:height, left : min(left + step, width)]).T.ravel()
        starts = np.append(0, np.flatnonzero(strip[1:] != strip[:-1]) + 1)
        found.append((strip[starts], starts + left * height))
    values, starts = map(np.concatenate, zip(*found, strict=True))
    is_new = np.append(True, values[1:] != values[:-1])  # a run may go on into the next strip
    values, starts = values[is_new], starts[is_new]
    order = np.argsort(values, kind="stable")
    order = order[values[order] != 0]
    return values[order], starts[order], np.append(starts[1:], height * width)[order]


def _boxes(starts: np.ndarray, ends: np.ndarray, firsts: np.ndarray, height: int) -> np.ndarray:
    (left, top), (right, bottom) = np.divmod(starts, height), np.divmod(ends - 1, height)
    top[left != right], bottom[left != right] = 0, height - 1
    low = np.minimum.reduceat(np.stack([left, top], axis=1), firsts)
    return np.hstack([low, np.maximum.reduceat(np.stack([right, bottom], axis=1), firsts) + 1 - low])


def _counts(starts: np.ndarray, ends: np.ndarray, firsts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each region's lengths outside and inside by turns, one region after another, and where each region's begin."""
    gaps = starts - np.roll(ends, 1)
    gaps[firsts] = starts[firsts]
    lasts = np.append(firsts, len(starts))[1:] - 1
    rests = np.zeros_like(gaps)
    rests[lasts] = size - ends[lasts]
    counts = np.stack([gaps, ends - starts, rests], axis=1)
    kept = (counts > 0) | [True, True, False]
    return counts[kept], np.append(0, np.cumsum(kept.sum(axis=1)))[firsts]


def _compressed(counts: np.ndarray, firsts: np.ndarray) -> list[str]:
    """From a mask's fourth count on, COCO takes the change from the last but one.

    It writes each number in two's complement, five bits to a letter, lowest first. A sixth bit says that more follow.
    """
    places = np.arange(len(counts)) - np.repeat(firsts, np.diff(firsts, append=len(counts)))
    numbers = np.where(places > 2, counts - np.roll(counts, 2), counts)
    lengths = np.frexp(np.where(numbers < 0, ~numbers, numbers))[1] // 5 + 1
    bounds = np.append(0, np.cumsum(lengths))
    digits = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
    letters = (np.repeat(numbers, lengths) >> 5 * digits & 31 | 32).astype(np.uint8)
    letters[bounds[1:] - 1] -= 32
    text = (letters + ord("0")).tobytes().decode()
    cuts = [*bounds[firsts].tolist(), len(text)]
    return [text[start:end] for start, end in itertools.pairwise(cuts)]
