import numpy as np
import pytest
from PIL import Image
from scipy import stats
from scipy.sparse.linalg import ArpackError
from skimage import data as photos
from skimage import graph, measure

import gpuseg
from benchmarks import baselines, quality, study
from gpuseg import metrics
from gpuseg.io import write_labels
from tests.trees import same_partition

PHOTOS = {
    "a": photos.astronaut()[:480:12, :480:12],
    "b": photos.coffee()[::10, :400:10],
    "c": photos.chelsea()[:280:7, :280:7],
}
THIRDS = np.tile(np.arange(40) // 14, (40, 1))


@pytest.fixture
def arguments(tmp_path):
    pytest.importorskip("cv2")
    for folder in "images/test", "groundTruth/test", "[mine]":
        (tmp_path / folder).mkdir(parents=True)
    for name, photo in PHOTOS.items():
        Image.fromarray(photo).save(tmp_path / f"images/test/{name}.png")
        write_labels(tmp_path / f"groundTruth/test/{name}.png", THIRDS)
        write_labels(tmp_path / f"[mine]/{name}.png", THIRDS)
    return [str(tmp_path), "--cache", str(tmp_path / "cache")]


def rows(table):
    """A Markdown table's cells, by each line's first."""
    return {first: rest for first, *rest in (line[2:-2].split(" | ") for line in table.strip().splitlines()[2:])}


def test_friedman_equals_scipy_and_the_papers_degrees_of_freedom():
    scores = np.random.default_rng(0).normal(np.arange(7)[:, None] / 9, 1, (7, 100))
    chi2 = stats.friedmanchisquare(*scores).statistic
    statistic, critical, p_value = study.friedman(stats.rankdata(scores, axis=0))
    assert statistic == pytest.approx(99 * chi2 / (600 - chi2))
    assert critical == pytest.approx(2.114, abs=1e-3)  # 6 and 594 degrees of freedom
    assert p_value == pytest.approx(stats.f.sf(statistic, 6, 594))


def test_ranks_follow_each_measures_direction():
    people = np.array([[1.0], [2], [4]]) * np.ones(5)
    scores = {"low": people - 1, "tied": people, "high": 10 - people, study.PEOPLE: people}
    ranks, _ = map(rows, study.tables(scores))
    assert ranks["low"] == ["1", "1.0 (3)", "1.0 (3)", "4.0 (0)", "4.0 (0)", "1.00"]
    assert ranks["tied"] == ["2", *["2.5 (0)"] * 4, "1.00"]
    assert ranks["high"] == ["8", "4.0 (0)", "4.0 (0)", "1.0 (3)", "1.0 (3)", "-1.00"]


def test_srm_equals_its_definition():
    image, q = PHOTOS["a"][:20, :24].astype(int), 256  # under 1,000 pixels, so no region is too small
    index = np.arange(480).reshape(20, 24)
    pairs = [
        *zip(index[:, :-1].flat, index[:, 1:].flat, strict=True),
        *zip(index[:-1].flat, index[1:].flat, strict=True),
    ]
    pixels, labels = image.reshape(-1, 3), index.ravel().copy()
    for a, b in sorted(pairs, key=lambda pair: np.abs(pixels[pair[0]] - pixels[pair[1]]).max()):
        ours, theirs = pixels[labels == labels[a]], pixels[labels == labels[b]]
        n = np.array([len(ours), len(theirs)])
        bound = 256**2 * (np.minimum(256, n) * np.log(1 + n) + 2 * np.log(6 * 480)) / (2 * q * n)
        if np.all((ours.mean(0) - theirs.mean(0)) ** 2 < bound.sum()):
            labels[labels == labels[b]] = labels[a]
    assert len(np.unique(labels)) > 3
    assert same_partition(baselines.srm(np.uint8(image), q), labels.reshape(20, 24))


def test_srm_leaves_connected_regions_of_a_thousandth_or_more():
    labels = baselines.srm(photos.astronaut()[::4, ::4], 4096)
    assert np.bincount(labels.ravel()).min() >= labels.size / 1000
    assert measure.label(labels + 1, connectivity=1).max() == labels.max() + 1


def test_normalised_cuts_get_scikit_images_own_graph(monkeypatch):
    monkeypatch.setattr(graph, "cut_normalized", lambda superpixels, rag, **_: (superpixels, rag))
    superpixels, rag = baselines.normalised_cuts(PHOTOS["b"], 1e-3)
    expected = graph.rag_mean_color(PHOTOS["b"], superpixels, connectivity=1, mode="similarity")
    ours, theirs = ({frozenset(ends): w for *ends, w in g.edges(data="weight")} for g in (rag, expected))
    assert ours == pytest.approx(theirs)


def test_a_photo_on_which_the_eigensolver_fails_stays_uncut(monkeypatch):
    def fail(*_, **__):
        raise ArpackError(3)

    monkeypatch.setattr(graph, "cut_normalized", fail)
    with pytest.warns(UserWarning, match="did not converge"):
        assert np.array_equal(baselines.normalised_cuts(PHOTOS["a"], 1e-3), np.zeros((40, 40)))


def test_the_study_takes_a_folder_as_a_method_and_keeps_its_baselines(arguments, capsys, monkeypatch):
    arguments += ["--add", "a|b", f"{arguments[0]}/[mine]"]
    study.main(arguments)
    printed = capsys.readouterr().out
    ranks = rows(printed.split("\n\n")[0])
    assert len(ranks) == 11
    assert ranks[r"a\|b"] == ranks["people"]
    assert ranks["pseg"][0] == f"{np.median([gpuseg.segment(p, method='pseg').max() for p in PHOTOS.values()]):.0f}"
    monkeypatch.delattr(baselines.Baseline, "labels")
    study.main(arguments)
    assert capsys.readouterr().out == printed


def test_the_quality_table_holds_each_methods_scores(arguments, capsys):
    quality.main([*arguments, "--methods", "perceptual", "--baselines", "srm", "watershed"])
    table = rows(capsys.readouterr().out)

    def pri(segment, **options):
        return np.mean([metrics.pri(segment(photo, **options), THIRDS) for photo in PHOTOS.values()])

    assert table["**perceptual**, automatic cut"][1] == f"{pri(gpuseg.segment):.3f}"
    assert table["SRM"][1].startswith(f"{max(pri(baselines.srm, q=q) for q in baselines.SRM.settings):.3f} / ")
    assert {len(cells) for cells in table.values()} == {6}
