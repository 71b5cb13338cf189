"""Fitting to examples, the model's file, and the commands that use it."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
import rasterio
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine, features

import gpuseg
from gpuseg.fitting import network, truths
from gpuseg.fitting.overlaps import NodeOverlaps
from gpuseg.image.placement import Georeference
from tests.jobs.support import COMMAND, ENVIRONMENT
from tests.methods.test_objects import discs, f1, objects


def plate(seed):
    """Large and small discs, of which only the small ones are wanted."""
    rng = np.random.default_rng(seed)
    centres = rng.permutation(np.mgrid[20:240:40, 20:240:40].reshape(2, -1).T + rng.uniform(-3, 3, (36, 2)))
    (small, truth), (large, _) = discs(centres[:18], 7, (240, 240), seed=seed), discs(centres[18:], 14, (240, 240), 0)
    return (small + large - 30).astype(np.uint8), truth.astype(np.int32)


@pytest.fixture(scope="module")
def fitted():
    return gpuseg.Objects.fit(*zip(plate(0), plate(1), strict=True))


def test_two_examples_teach_which_objects_are_wanted(fitted):
    image, truth = plate(2)
    assert f1(objects(image), truth) < 0.75 and f1(gpuseg.segment(image, method=fitted), truth) > 0.95
    assert fitted.report.is_fitted and fitted.report.f1 > 0.9 > fitted.report.built_in_f1


def test_examples_that_do_not_help_leave_the_built_in_model():
    image, truth = discs(np.mgrid[20:128:40, 20:160:40].reshape(2, -1).T)
    method = gpuseg.Objects.fit([image], [truth])
    assert method == gpuseg.Objects() and "built-in model is kept" in str(method.report)


@pytest.mark.parametrize("unknown", [0, -1, np.ma.masked])
def test_a_truth_may_cover_a_part_of_one_image(unknown):
    image, truth = plate(0)
    truth = np.ma.array(truth)
    truth[160:] = unknown
    method = gpuseg.Objects.fit([image], [truth if unknown is np.ma.masked else truth.data])
    assert f1(gpuseg.segment(image, method=method), plate(0)[1]) > 0.9


def test_a_saved_model_gives_the_same_labels_and_is_small(fitted, tmp_path):
    fitted.save(path := tmp_path / "cells.json")
    loaded, image = gpuseg.Objects.load(path), plate(3)[0]
    assert (loaded, loaded.report) == (fitted, fitted.report) and path.stat().st_size < 40_000
    np.testing.assert_array_equal(gpuseg.segment(image, model=path), gpuseg.segment(image, method=fitted))
    for encoding in "utf-8-sig", "utf-16":
        (tmp_path / "saved.json").write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
        assert gpuseg.Objects.load(tmp_path / "saved.json") == fitted


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "upgrade gpuseg"),
        ({"format": "other"}, "no model"),
        ({"trees": ["oak"]}, "damaged"),
        ({"threshold": float("nan")}, "damaged"),
        ({"first look": {}}, "lacks"),
        ({"diameter": "wide"}, "damaged"),
    ],
)
def test_a_bad_model_is_named(tmp_path, change, cause):
    gpuseg.Objects().save(path := tmp_path / "m.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=f"m.json .*{cause}"):
        gpuseg.Objects.load(path)


def outlines_of(truth, transform=Affine.identity()):  # noqa: B008
    return [
        {"type": "Feature", "geometry": shape} for shape, _ in features.shapes(truth, truth > 0, transform=transform)
    ]


def read_truth(image, path):
    return truths.labelled_part(image, path, "auto", {}, 2**26)


def test_qupaths_polygons_with_a_frame_round_the_labelled_part(tmp_path):
    image, truth = plate(0)
    truth[120:] = 0
    frame = {"type": "Polygon", "coordinates": [[[0, 0], [240, 0], [240, 120], [0, 120], [0, 0]]]}
    (path := tmp_path / "a.geojson").write_text(
        json.dumps([{"type": "Feature", "geometry": frame}, *outlines_of(truth)])
    )
    found = read_truth(image, path)
    assert f1(found.truth, truth) == 1 and np.array_equal(found.truth > 0, truth > 0)
    assert found.known[:120].all() and not found.known[120:].any()


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson"])
def test_a_gis_polygons_in_another_coordinate_system(tmp_path, name):
    geopandas = pytest.importorskip("geopandas")
    (image, truth), transform = plate(0), Affine(10, 0, 500000, 0, -10, 5000000)
    frame = geopandas.GeoDataFrame.from_features(
        [each | {"properties": {}} for each in outlines_of(truth, transform)], 32633
    )
    frame.to_crs(4326).to_file(tmp_path / name)
    placed = gpuseg.Raster(image, georeference=Georeference(frame.crs.to_wkt(), tuple(transform)[:6]))
    np.testing.assert_array_equal(read_truth(placed, tmp_path / name).truth > 0, truth > 0)


@given(seed=st.integers(0, 1000))
def test_a_nodes_overlap_equals_brute_force(seed):
    image, truth = discs(np.random.default_rng(seed).uniform(0, 30, (3, 2)), 7, (24, 30), 20, seed=seed)
    tree = gpuseg.hierarchy(image, mask=np.indices(truth.shape)[1] != 20, subject="scene")
    for node, (iou, label) in enumerate(zip(*NodeOverlaps(tree).best_matches(truth), strict=True)):
        mask = tree.paint([node]) > 0
        every = [(mask & (truth == each)).sum() / (mask | (truth == each)).sum() for each in (1, 2, 3)]
        assert iou == pytest.approx(every[label - 1] if label else 0) and (max(every) <= 0.5 or iou == max(every))


def test_training_learns_a_rule_that_no_line_parts():
    inputs = np.random.default_rng(0).normal(size=(4000, 2)).astype(np.float32)
    targets, start = np.float32(inputs.prod(axis=1) > 0), network.untrained(2, 0)
    found = network.trained(start, network.Samples(inputs, targets, np.ones(4000)), 500, 0.03, 0, start)
    *weights, biases, outputs = found[:-1].reshape(4, -1)
    assert ((np.maximum(inputs @ weights + biases, 0) @ outputs + found[-1] > 0) == targets).mean() > 0.95


def test_the_commands_fit_count_and_give_one_table(tmp_path):
    def run(*arguments):
        return subprocess.run([*COMMAND, *arguments], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True)

    for folder in "plate", "truth":
        (tmp_path / folder).mkdir()
    for seed, name in enumerate(["a", "b", "=c"]):
        tifffile.imwrite(tmp_path / f"plate/{name}.tif", plate(seed)[0])
    tifffile.imwrite(tmp_path / "truth/a.tif", plate(0)[1])
    (tmp_path / "truth/b.geojson").write_text(json.dumps({"features": outlines_of(plate(1)[1])}))
    assert "cross-validated" in run("fit", "plate", "truth", "-o", "cells.json").stdout
    job = ["segment", "plate", "-o", "out", "--spacing", "0.5um", "--min-size", "5um2", "--table"]
    assert run(*job, "--model", "cells.json").returncode == 0
    table = pd.read_csv(tmp_path / "out/regions.csv")
    assert table.groupby("image").size().to_dict() == {"./=c.tif": 18, "a.tif": 18, "b.tif": 18}
    assert table.equivalent_diameter_um.median() == pytest.approx(7, rel=0.05)
    assert "--overwrite" in run(*job, "--diameter", "19um").stderr  # the model is one of the job's settings
    assert run(*job, "--diameter", "19um", "--overwrite").returncode == 0
    assert pd.read_csv(tmp_path / "out/regions.csv").equivalent_diameter_um.median() == pytest.approx(14, rel=0.05)


def test_a_jobs_table_never_replaces_a_users_file(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", plate(0)[0])
    (tmp_path / "out").mkdir()
    (tmp_path / "out/regions.csv").write_text("my,notes\n")
    with pytest.warns(UserWarning, match="regions.edited-1.csv"):
        gpuseg.segment_files(tmp_path / "a.tif", tmp_path / "out", table=True)
    assert (tmp_path / "out/regions.edited-1.csv").read_text() == "my,notes\n"


def test_one_image_keeps_the_objects_on_its_middle_line(tmp_path):
    image, truth = discs([(y, x) for y in (25, 60, 95) for x in (25, 60, 95)], 9, (120, 120))
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 5e6)}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 120, 120, 1, dtype="float32", **place) as out:
        out.write(image.astype(np.float32), 1)
    (tmp_path / "a.geojson").write_text(json.dumps({"features": outlines_of(truth.astype(np.int32))}))
    for source in image, tmp_path / "a.tif":  # QuPath counts in pixels on a map too
        assert gpuseg.Objects.fit(source, tmp_path / "a.geojson").report.n_objects == 9
    with pytest.raises(ValueError, match="no object on unmasked"):
        gpuseg.Objects.fit(image, truth, mask=truth == 0)


def test_a_lone_volume_is_no_stack_of_pictures():
    z, y, x = np.indices((16, 20, 60))
    truth = (x // 20 + 1) * ((z - 8) ** 2 + (y - 10) ** 2 + (x % 20 - 10) ** 2 < 30)
    assert gpuseg.Objects.fit(100.0 * (truth > 0), truth, channel_axis=None).report[2:4] == (1, 3)
