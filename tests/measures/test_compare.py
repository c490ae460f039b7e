import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linear_sum_assignment

from evoseg_fiji import InputError
from evoseg_fiji.tissue.measuring import compare
from evoseg_fiji.tissue.measuring.agreement import compare_labels

small_labels = arrays(np.uint8, (2, 3, 4), elements=st.integers(0, 5))


def test_the_papers_best_individual_scores_as_published(shared_data):
    gland = shared_data / "stacks" / "gland_a"
    result = compare(gland / "paper_best.tif", gland / "paper_manual.tif")
    assert (round(result.foreground, 3), round(result.cells, 3)) == (0.926, 0.911)


def test_cells_are_matched_by_overlap_unless_ids_are_asked_for():
    labels, truth = np.array([2, 2, 1, 1, 0]), np.array([1, 1, 2, 2, 2])
    assert compare_labels(labels, truth).partners.tolist() == [2, 1]
    assert compare_labels(labels, truth).cells == pytest.approx((1 + 2 / 3) / 2)
    assert compare_labels(labels, truth, by_id=True).cells == 0
    assert compare_labels(labels, truth, by_id=True).foreground == 0.8


def test_lost_and_surplus_cells_score_zero():
    assert compare_labels(np.array([1, 0]), np.array([1, 2])).cells == 0.5
    assert compare_labels(np.array([1, 2]), np.array([1, 0])).cells == 0.5
    assert compare_labels(np.array([1, 2]), np.array([1, 0]), by_id=True).cells == 1
    assert compare_labels(np.array([0, 0]), np.array([1, 2])).summary()["jaccard_cells"] == 0


def test_huge_ids_cost_nothing():
    labels = np.array([2**62, 2**62, 5, 0])
    assert (
        compare_labels(labels, labels, by_id=True).cells
        == compare_labels(labels, labels // 5).cells
        == 1
    )


@settings(derandomize=True, deadline=None, database=None)
@given(small_labels, small_labels.filter(np.any))
def test_the_matching_is_the_best_one(labels, truth):
    found, true = ([image == k for k in np.unique(image[image > 0])] for image in (labels, truth))
    table = np.array([[(a & b).sum() / (a | b).sum() for a in found] for b in true])
    best = table[linear_sum_assignment(table, maximize=True)].sum()
    assert compare_labels(labels, truth).cells == pytest.approx(best / max(table.shape))


def test_unequal_shapes_and_an_empty_truth_are_refused():
    with pytest.raises(InputError, match="shape"):
        compare_labels(np.ones((2, 3), int), np.ones((3, 2), int))
    with pytest.raises(InputError, match="no cell"):
        compare_labels(np.ones(3, int), np.zeros(3, int))
