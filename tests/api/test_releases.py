"""What users stored with a release still opens, and labels change only with the version."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import gpuseg
from gpuseg.image import scaling
from gpuseg.io import read_labels
from gpuseg.jobs import cut_files
from gpuseg.methods import pseg, selection, superpixels
from gpuseg.methods.objects import method as objects
from gpuseg.methods.objects import search
from gpuseg.methods.perceptual import second_pass, subjects, tuning
from tests.api import digests
from tests.jobs.support import counts, manifest

FIXTURES = Path(__file__).parents[1] / "fixtures"
RECORDED = json.loads((FIXTURES / "labels.json").read_text())


@pytest.mark.parametrize("feature", digests.FEATURES)
def test_labels_change_only_with_the_version(feature):
    """A job resumes only within one version. For new labels, raise the version, and put what
    `python -m tests.api.digests` prints into the file under it.
    """
    assert digests.digest(feature) == RECORDED[gpuseg.__version__][feature]


def scaled(holder, factor=1.5):
    """For each number that a frozen dataclass holds and uses, a copy with that one changed."""
    numbers = {
        name: value for name, value in vars(holder).items() if isinstance(value, int | float) and 0 < value < np.inf
    }
    return [dataclasses.replace(holder, **{name: value * factor}) for name, value in numbers.items()]


def retuned(name, without=()):
    tuned = getattr(tuning, name)
    parts = [
        (part, each)
        for part in ("cues", "cost", "cut")
        if part not in without
        for each in scaled(getattr(tuned, part))[:2]
    ]
    return [(tuning, name, dataclasses.replace(tuned, **{part: each})) for part, each in parts]


CHANGES = {
    "photos": [*retuned("COLOUR_PHOTO", ["cut"]), *retuned("GREY_PHOTO", ["cut"]), (second_pass, "TOP_MERGES", 90)],
    "scenes": [*retuned("COLOUR_SCENE"), *retuned("BAND_SCENE"), *retuned("VOLUME_SCENE")],
    "subjects": [
        (subjects, "MOST_UNEVENNESS", 0.016),
        (subjects, "BACKGROUND_SHARE", 0.45),
        (subjects, "TISSUE_LEEWAY", 1),
    ],
    "drawings": [(subjects, "CRISP_SHARE", 1.01)],
    "scaling": [
        (scaling, name, 1.3 * getattr(scaling, name))
        for name in ("SIGNAL_STEPS", "SIGNAL_REACH", "LEAST_STEPS", "LEAST_GREY_STEPS", "CLEAR_STEPS")
    ],
    "edges": [(tuning, "EDGE_WEIGHT", 8), *retuned("BOUNDARIES", ["cues", "cost"])],
    "features": [
        *((second_pass, "FEATURE_WEIGHTS", each) for each in scaled(second_pass.FEATURE_WEIGHTS)),
        (second_pass, "FINEST_AREA", 48),
    ],
    "objects": [(search, "FIRST_THRESHOLD", 0.6), (search, "_LEAST_SPREAD", 1), (objects, "_SIZE_PENALTY", 0)],
    "goodness": [(selection, "MOST_REGIONS", 8)],
    "hmnn": [(selection, "DEFAULT_SIGMA", 10), (selection, "ROUNDS", ((16, 1),))],
    "pseg": [(pseg, "SPECK", 0.5)],
    "superpixels": [
        *((superpixels, "WEIGHTS", each) for each in scaled(superpixels.WEIGHTS)),
        (superpixels, "BOWL_DEPTH", 0.02),
        (superpixels, "AUTOMATIC_COUNT", 90),
    ],
}


@pytest.mark.parametrize("feature", CHANGES)
def test_each_digest_notices_a_change_to_its_constants(feature):
    for module, name, value in CHANGES[feature]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(module, name, value)
            assert digests.digest(feature) != RECORDED[gpuseg.__version__][feature], (name, value)


def test_the_output_of_a_job_of_format_version_1_opens_whole(tmp_path):
    out = shutil.copytree(FIXTURES / "job1" / "out", tmp_path / "out")
    rows = manifest(out)
    assert [row["status"] for row in rows] == ["failed", "done", "done"]
    assert counts(cut_files(out, tmp_path / "cut", n_segments=5)) == (2, 0, 0)
    for row in rows[1:]:
        labels = read_labels(out / row["labels"])
        assert labels.max() == int(row["regions"]) == 5
        np.testing.assert_array_equal(gpuseg.load(out / row["labels"].replace("labels.tif", "gpuseg")).cut(5), labels)
        np.testing.assert_array_equal(read_labels(tmp_path / "cut" / row["labels"]), labels)


def test_a_job_takes_over_a_ledger_of_format_version_1(tmp_path):
    job = shutil.copytree(FIXTURES / "job1", tmp_path / "job")
    summary = gpuseg.segment_files(job / "in", job / "out", n_segments=3, overwrite=True)
    assert counts(summary) == (2, 0, 1)
    assert read_labels(job / "out" / "photo.png.labels.tif").max() == 3
