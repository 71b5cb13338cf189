"""COCO annotations against pycocotools."""

import doctest

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuseg import vectors
from gpuseg.io import write_labels

masks = pytest.importorskip("pycocotools.mask")
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # of pycocotools


def assert_equal_to_pycocotools(labels, found):
    assert [each["label"] for each in found] == sorted(set(labels.ravel().tolist()) - {0})
    for each in found:
        own = masks.encode(np.asfortranarray(labels == each["label"], np.uint8))
        assert each["segmentation"] == {"size": own["size"], "counts": own["counts"].decode()}
        assert (each["area"], each["bbox"]) == (masks.area(own), masks.toBbox(own).tolist())


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 9), st.integers(1, 5), st.sampled_from([1, 4, 70]))
def test_annotations_equal_those_of_pycocotools(seed, height, width, count, scale):
    rng = np.random.default_rng(seed)
    labels = rng.choice(rng.permutation([0, 1, 2, 300, 2**40])[:count], (height, width))
    labels = labels.repeat(scale, 0).repeat(scale, 1)
    assert_equal_to_pycocotools(labels, vectors.coco_annotations(labels))


def test_runs_go_on_from_one_strip_of_columns_to_the_next():
    labels = np.ones((2100, 1100), np.uint8)
    labels[5:9, 500:520] = 2
    assert_equal_to_pycocotools(labels, vectors.coco_annotations(labels))


def test_the_file_opens_in_pycocotools_and_decodes_to_the_labels(tmp_path):
    from pycocotools.coco import COCO

    labels, name = np.random.default_rng(0).integers(0, 6, (20, 30)) * 3, 'a "猫"\udce9.jpg'
    write_labels(tmp_path / "labels.png", labels)
    vectors.write_coco(tmp_path / "cat.json", tmp_path / "labels.png", name)
    data_set = COCO(str(tmp_path / "cat.json"))
    assert data_set.loadImgs(1) == [{"id": 1, "file_name": name, "height": 20, "width": 30}]
    found = data_set.loadAnns(data_set.getAnnIds(imgIds=1, catIds=data_set.getCatIds("region")))
    assert np.array_equal(sum(each["label"] * data_set.annToMask(each) for each in found), labels)


def test_ids_for_a_data_set():
    found = vectors.coco_annotations([[5, 9]], image_id=np.int64(7), category_id=3, first_id=40)
    assert [(each["id"], each["image_id"], each["category_id"]) for each in found] == [(40, 7, 3), (41, 7, 3)]
    assert type(found[0]["image_id"]) is int
    assert doctest.testmod(vectors.coco).failed == 0


@pytest.mark.parametrize(
    ("labels", "error", "cause"),
    [
        (np.ones((2, 2, 2), int), ValueError, "one slice"),
        (np.ones((2, 2)), TypeError, "must be integers"),
        (np.broadcast_to(1, (2**16, 2**15)), ValueError, "use polygons"),
    ],
)
def test_labels_that_coco_cannot_hold(labels, error, cause):
    with pytest.raises(error, match=cause):
        vectors.coco_annotations(labels)
