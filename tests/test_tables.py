"""Region tables against scikit-image and brute force."""

import numpy as np
import pandas as pd
import pytest
from skimage import measure

import gpuseg
from tests import cases, literal

PROPERTIES = ["label", "area", "bbox", "centroid", "intensity_mean", "intensity_std"]


def labelled_images():
    rng, photo = np.random.default_rng(0), cases.photo()
    return {
        "photo": (photo, gpuseg.segment(photo, n_segments=3), -1),
        "large offset": (1e9 + rng.normal(size=(30, 40)), rng.integers(0, 5, (30, 40)) * 11, None),
        "sparse labels": (photo[:6, :6, 0], rng.integers(0, 4, (6, 6)) * 5000, None),
        "volume": (
            rng.integers(-900, 900, (4, 9, 8, 5), np.int16),
            rng.integers(0, 9, (4, 9, 8), np.uint8),
            -1,
        ),
    }


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
@pytest.mark.parametrize("name", labelled_images())
def test_tables_agree_with_regionprops_and_brute_force(name, backend):
    image, labels, channel_axis = labelled_images()[name]
    table = gpuseg.region_table(image, labels, channel_axis=channel_axis, backend=backend)
    expected = pd.DataFrame(measure.regionprops_table(labels, image.astype(float), PROPERTIES))
    pd.testing.assert_frame_equal(pd.DataFrame(table.regions), expected, check_dtype=False, rtol=1e-9)
    edges = sorted([a, b, len(pairs)] for (a, b), pairs in literal.touching_pixels(labels).items() if a < b)
    assert pd.DataFrame(table.edges).to_numpy().tolist() == edges
    both_ways = {tuple(pair) for pair in table.regions["label"][table.edge_index.T]}
    assert both_ways == set(literal.touching_pixels(labels))


def test_a_batch_gives_each_images_table():
    images = np.stack([cases.photo(), cases.photo()[::-1], cases.photo()])
    labels = gpuseg.segment_batch(images, n_segments=12) * np.array([1, 1, 0])[:, None, None]
    tables = gpuseg.region_table_batch(images, labels)
    assert [len(table.regions["label"]) for table in tables] == [12, 12, 0]
    for table, image, own in zip(tables, images, labels, strict=True):
        alone = gpuseg.region_table(image, own)
        np.testing.assert_equal((table.regions, table.edges), (alone.regions, alone.edges))
