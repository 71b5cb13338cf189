"""For each feature of gpuseg, a digest of what it gives on inputs that reach all its constants."""

import hashlib

import numpy as np
from skimage import data

import gpuseg
from gpuseg.startup.samples import noise, patchwork
from tests import cases

PHOTO = data.chelsea()[::2, ::2]
GREY = data.camera()[::3, ::3]


def trees(images, **options):
    for tree in gpuseg.hierarchy_batch(images, **options):
        yield from (tree.leaves, tree.merges, tree.altitudes, tree.cut(), tree.subject)


def small_cases():
    return [raster for batch in cases.batches().values() for raster in batch]


def cells(spacing):
    """Discs on a noisy background, as large as the grey photo."""
    y, x = np.indices(GREY.shape)
    return 30 + 90 * ((y % spacing - 6) ** 2 + (x % spacing - 6) ** 2 < 30) + noise(GREY.shape, spacing) // 32


def blends(one, other, steps=24):
    """Pictures that lead from one kind to another, so that some of them lie near any limit between the two."""
    return [((one.astype(int) * (steps - n) + other.astype(int) * n) // steps).astype(np.uint8) for n in range(steps)]


def subjects():
    images = [*blends(cells(12), GREY), *blends(cells(40), GREY), *blends(255 - cells(13), GREY[::-1])]
    stains = np.array([[200, 90, 160], [120, 90, 220]], np.uint8)[noise(GREY.shape, 7) % 2]
    images += [stains - grey[..., None] // 3 for grey in images[:24]]
    yield from (tree.subject for tree in gpuseg.hierarchy_batch(images))


def drawings():
    """A drawing whose upper rows are ever more noisy."""
    for rows in range(8):
        image = cases.drawing()[0]
        image[:rows] = noise(image[:rows].shape, 0)
        yield from trees([image])
    yield from trees([cases.outlined()])
    mild = np.pad((np.indices((600, 600)) // 150).sum(axis=0) * 3 + 99, 9).astype(np.uint8)  # flat, but no sharp print
    mild[:30, :30] = 255
    yield from trees([mild])


def scaling():
    coins = data.coins()[::3, ::3].astype(np.uint16) * 13
    bands = np.dstack(
        [coins, coins // 40 + noise(coins.shape, 1), coins // 900, cells(30)[: len(coins), : coins.shape[1]]]
    )
    yield from trees([coins, noise((40, 40), 2), cells(40).astype(np.float32)])
    smooth = np.dstack([np.indices((30, 200))[1], patchwork((30, 200), 1)])  # a clear band beside a noisy one
    yield from trees([bands, smooth, noise((30, 30, 2), 3)], colorspace="bands")


def edges():
    ridges = (PHOTO[..., 0] / 255.0) * (PHOTO[..., 0] / 255.0)
    yield from trees([PHOTO], edges=[ridges])
    yield from trees([ridges], colorspace="edges")


def features():
    maps = [patchwork((10, 15), 24).astype(np.float32) - 128, patchwork((3, 4), 24).astype(np.float32) - 128]
    yield from trees([PHOTO, PHOTO], features=maps)


def markers():
    marks = (noise(PHOTO.shape[:2], 4) == 0) * (noise(PHOTO.shape[:2], 5) % 7)
    yield from (gpuseg.segment(PHOTO, markers=marks, method=method) for method in ("perceptual", "pseg"))


def superpixels():
    yield from trees([PHOTO, *small_cases()], method="superpixels")
    yield from (gpuseg.segment(GREY, method="superpixels", n_segments=count) for count in (300, 600, 3000))


def objects():
    images = [cells(15), 255 - cells(22), data.coins()[::2, ::2], data.immunohistochemistry()[:150, :150], GREY]
    yield from gpuseg.segment_batch([*images, *blends(cells(30), noise(GREY.shape, 1) // 8, 8)], method="objects")
    yield from gpuseg.segment_batch(images, method=gpuseg.Objects(diameter=14, appearance="dark"))


FEATURES = {
    "photos": lambda: trees([PHOTO, GREY, data.coffee()[::8, ::8]], subject="photo"),
    "scenes": lambda: trees(
        [PHOTO, GREY, gpuseg.Raster(patchwork((9, 30, 30), 1)[..., 0], channel_axis=None)], subject="scene"
    ),
    "small cases": lambda: trees(small_cases()),
    "subjects": subjects,
    "drawings": drawings,
    "scaling": scaling,
    "edges": edges,
    "features": features,
    "markers": markers,
    "goodness": lambda: gpuseg.segment_batch([PHOTO, GREY, patchwork((150, 150), 3)], select="goodness"),
    "hmnn": lambda: trees([PHOTO, data.coins(), *small_cases()], method="hmnn"),
    "pseg": lambda: trees([PHOTO, data.coins(), *small_cases()], method="pseg"),
    "superpixels": superpixels,
    "objects": objects,
    "shrink": lambda: (each for shrink in (2, 5) for each in trees([PHOTO, *small_cases()], shrink=shrink)),
}


def digest(feature):
    hashed = hashlib.sha256()
    for result in FEATURES[feature]():
        hashed.update(np.asarray(result).tobytes())
    return hashed.hexdigest()[:16]


if __name__ == "__main__":
    import json

    print(json.dumps({feature: digest(feature) for feature in FEATURES}, indent=2))
