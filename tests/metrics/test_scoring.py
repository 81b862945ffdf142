"""Which pixels count, and the scores of boundaries and objects."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from mrfseg import metrics
from mrfseg.errors import InputError

MASK = np.pad(np.ones((10, 10), np.uint8), 5)


@pytest.mark.parametrize(
    "truth", [MASK, MASK * 255, MASK * np.uint16(65535), MASK > 0, MASK * 0.988]
)
@pytest.mark.parametrize("foreground", [1, 255])
def test_all_foreground_is_not_perfect(truth, foreground):
    everything = np.full(MASK.shape, foreground)
    assert metrics.agreement(truth, everything).dice.tolist() == [0, 0.4]
    assert metrics.bootstrap(truth, everything).overall_accuracy.value == 0.25
    assert metrics.agreement(truth, MASK * foreground).overall_accuracy == 1


def test_truth_on_no_data_is_left_out_and_counted():
    truth, labels = MASK + 1, MASK + 1
    labels[:2] = 0
    scores = metrics.agreement(truth, labels)
    assert (scores.overall_accuracy, scores.no_data, scores.classes.tolist()) == (1, 40, [1, 2])
    assert metrics.agreement(MASK * 255, labels, match="one-to-one").overall_accuracy == 1
    assert metrics.agreement(truth, labels, unscored=None).overall_accuracy == 0.9
    assert metrics.compare(truth, truth, labels).overall_accuracy.value == 0
    with pytest.raises(InputError, match="no data wherever"):
        metrics.agreement([1, 2, 0, 0], [0, 0, 1, 2])


def test_a_masks_background_is_an_answer():
    assert metrics.agreement([1, 1, 2, 2], [1, 0, 0, 0]).overall_accuracy == 0.25


def test_masked_truth_is_not_background():
    truth = np.ma.masked_array([0, 1, 1, 0], [False, False, False, True])
    assert metrics.agreement(truth, [0, 1, 1, 1]).overall_accuracy == 1


def test_a_label_left_over_takes_a_low_number():
    scores = metrics.agreement([0, 0, 255, 255, 255], [1, 1, 2, 2, 3], match="one-to-one")
    assert scores.matching == {1: 0, 2: 255, 3: 1}


def test_producers_and_users_accuracy():
    scores = metrics.agreement([1, 1, 1, 1, 2], [1, 1, 2, 3, 2])
    np.testing.assert_equal(scores.producers_accuracy, [0.5, 1, np.nan])
    np.testing.assert_equal(scores.users_accuracy, [1, 0.5, 0])


@pytest.mark.parametrize("spacing", [(0.5, 2), (3, 1, 0.7)])
def test_surface_distances_equal_brute_force(spacing):
    rng = np.random.default_rng(0)
    masks = [ndimage.gaussian_filter(rng.normal(size=(14,) * len(spacing)), 2) > 0 for _ in "ab"]
    gaps = cdist(*(np.argwhere(mask & ~ndimage.binary_erosion(mask)) * spacing for mask in masks))
    both = np.r_[gaps.min(0), gaps.min(1)]
    expected = (both.mean(), np.percentile(both, 95), both.max())
    assert metrics.surface_distances(*masks, spacing=spacing) == pytest.approx(expected)
    assert np.isnan(metrics.surface_distances(masks[0], masks[0] & False)).all()


def test_objects_are_paired_one_to_one():
    truth = [1, 1, 1, 1, 0, 2, 2, 3, 3, 0, 0, 4, 4, 4]
    found = [7, 7, 8, 8, 0, 5, 5, 5, 5, 5, 9, 6, 6, 6]
    assert metrics.object_scores(truth, found) == (4 / 9, 2 / 5, 2 / 4, 2, 4, 5, 0.75)
    assert metrics.object_scores(truth, found, iou=0.4).matched == 3
    assert metrics.object_scores(truth, np.zeros(14)).f1 == 0
    assert metrics.object_scores([0], [0]).f1 == 1
