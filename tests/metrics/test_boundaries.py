import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from gpuseg import metrics
from gpuseg.metrics import matching


def split_at(column):
    """A 300×400 image in two parts. Its diagonal is 500, so boundaries match within 3.75 pixels."""
    return np.tile(np.arange(400) >= column, (300, 1))


@given(seed=st.integers(0, 10**6), radius=st.sampled_from([0.5, 1, 1.5, 2, 4.34, 30]))
def test_matching_is_as_large_and_as_short_as_a_dense_solver_finds(seed, radius):
    rng = np.random.default_rng(seed)
    rows, columns = (np.argwhere(rng.random((18, 22)) < rng.uniform(0.05, 0.6)) for _ in range(2))
    distance = cdist(rows, columns)
    cost = np.where(distance <= radius, np.round(distance * 100), 1e9)
    best = cost[linear_sum_assignment(cost)]
    partners = matching.solve(rows, columns, radius)
    paired = np.flatnonzero(partners < len(columns))
    assert len(set(partners[paired])) == len(paired) == np.count_nonzero(best < 1e9)
    assert cost[paired, partners[paired]].sum() == best[best < 1e9].sum()


def test_more_pairs_come_before_shorter_ones():
    # Pairing the 199 coincident points would cost nothing, and leave both ends alone.
    ours = np.array([(0, x) for x in range(200)])
    assert len(matching.match(ours, np.add(ours, (0, 1)), 1)) == 200


def test_the_nearest_point_is_the_one_matched_whichever_set_is_larger():
    three, one = np.array([(0, 0), (0, 2), (0, 5)]), np.array([(0, 3)])
    assert matching.match(three, one, 4).tolist() == [1]
    assert matching.match(one, three, 4).tolist() == [0]


def test_opposite_edges_of_the_frame_are_not_neighbours():
    assert not len(matching.match(np.array([(0, 50)]), np.array([(1, 0)]), 3))


def test_boundary_pixels_are_where_the_block_down_and_right_is_mixed():
    labels = np.array([[1, 1, 1], [1, 1, 1], [1, 1, 2]])
    found = metrics.Partitions.from_labels([labels]).boundaries(0)
    assert found.astype(int).tolist() == [[0, 0, 0], [0, 1, 1], [0, 1, 0]]


def test_counts_within_and_past_the_tolerance():
    series = [split_at(103), split_at(104), split_at(0), split_at(100) + 1 * split_at(103)]
    counts = metrics.compare_boundaries(series, [split_at(100), split_at(99), split_at(300)])
    assert counts.tolist() == [[300, 900, 300, 300], [0, 900, 0, 300], [0, 900, 0, 0], [600, 900, 300, 600]]


def test_pooling_interpolates_between_thresholds():
    # Recall and precision go from (1, 0.2) to (0.2, 1): F is 1/3 at both, and 0.6 half-way.
    scores = metrics.boundary_scores([np.array([[10, 10, 10, 50], [2, 10, 2, 2]])])
    assert (scores.f.ods, scores.f.ois) == pytest.approx((0.6, 1 / 3), abs=1e-4)
    assert scores.average_precision == pytest.approx(81 * 0.6 / 100)


def test_pooling_gpbs_official_curve_gives_its_official_scores(data):
    folder = data / "bsds500/reference/gpb-test"
    _, recall, precision, _ = np.loadtxt(folder / "eval_bdry_thr.txt").T
    official = np.loadtxt(folder / "eval_bdry.txt")
    scores = metrics.boundary_scores([np.stack([recall, recall**0, precision, recall**0], axis=1)])
    assert (scores.f.ods, scores.average_precision) == pytest.approx(official[[3, 7]], abs=1e-5)


def test_volumes_are_refused():
    with pytest.raises(ValueError, match="2-D"):
        metrics.compare_boundaries(np.ones((2, 3, 4), int), np.ones((2, 3, 4), int))


def test_the_plot_draws_the_curve_and_keeps_names_as_text():
    scores = metrics.boundary_scores([np.array([[10, 10, 10, 50], [2, 10, 2, 2], [0, 10, 0, 0]])])
    figure = metrics.precision_recall_plot({r"_a$\oops$": scores})
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert np.array_equal(axes.lines[0].get_xydata(), [[1, 0.2], [0.2, 1], [0, np.nan]], equal_nan=True)
    assert axes.get_legend().get_texts()[0].get_text() == r"_a$\oops$ (F = 0.600)"
