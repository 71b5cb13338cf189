"""How well the default method and 3-D SLIC, each at its best setting, match labelled objects in a volume.

python -m benchmarks.volume img3d.tif mask3d.tif --spacing 2 1 1
"""

import argparse
import itertools

import numpy as np
import tifffile
from skimage import segmentation

import gpuseg


def overlaps(labels: np.ndarray, objects: np.ndarray) -> np.ndarray:
    """Each object's best intersection over union with a region."""
    width = int(objects.max()) + 1
    shared = np.bincount((labels.astype(np.int64) * width + objects).ravel(), minlength=(labels.max() + 1) * width)
    shared = shared.reshape(-1, width)
    sizes = shared.sum(axis=0)
    best = (shared / np.maximum(shared.sum(axis=1, keepdims=True) + sizes - shared, 1)).max(axis=0)
    return best[1:][sizes[1:] > 0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("volume")
    parser.add_argument("objects", help="a label volume with 0 as its background")
    parser.add_argument("--spacing", type=float, nargs=3, default=(1.0, 1.0, 1.0))
    args = parser.parse_args()
    volume, objects = tifffile.imread(args.volume), tifffile.imread(args.objects)

    tree = gpuseg.hierarchy(volume, channel_axis=None, spacing=args.spacing)
    settings = itertools.product((50, 75, 100, 150, 200, 300), (0.03, 0.1, 0.2, 0.3, 0.5, 1), (0, 1))
    candidates = {
        "perceptual, best cut": (tree.cut(count) for count in range(10, 300, 2)),
        "perceptual, automatic cut": [tree.cut()],
        "slic, best of 72 settings": (
            segmentation.slic(volume, count, compactness, sigma=sigma, spacing=args.spacing, channel_axis=None)
            for count, compactness, sigma in settings
        ),
    }
    print("| method | regions | mean IoU | objects with IoU over 0.5 |\n|---|---|---|---|")
    for name, partitions in candidates.items():
        labels = max(partitions, key=lambda labels: overlaps(labels, objects).mean())
        found = overlaps(labels, objects)
        print(f"| {name} | {labels.max()} | {found.mean():.3f} | {(found > 0.5).sum()} of {len(found)} |")


if __name__ == "__main__":
    main()
