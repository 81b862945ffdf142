import itertools
from collections import Counter

import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from mrfseg.errors import InputError
from mrfseg.metrics import agreement, region_scores, relative_improvement
from mrfseg.metrics.table import contingency


def images_of(confusion):
    return [np.repeat(index + 1, np.ravel(confusion)) for index in np.indices(np.shape(confusion))]


def test_the_published_example():
    confusion = [[106, 10, 4], [22, 28, 10], [2, 12, 6]]
    result = agreement(*images_of(confusion))
    assert result.confusion.tolist() == confusion
    assert result.overall_accuracy == 0.7
    assert (result.kappa, result.kappa_se) == pytest.approx((0.428571, 0.053711), abs=1e-6)
    assert result.dice == pytest.approx([212 / 250, 56 / 110, 12 / 40])


@pytest.mark.parametrize("seed", range(20))
def test_kappa_equals_statsmodels(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 9)
    confusion = rng.integers(1, 60, (size, size)) + np.diag(rng.integers(0, 30 * seed + 1, size))
    result, expected = agreement(*images_of(confusion)), cohens_kappa(confusion)
    assert (result.kappa, result.kappa_se, *result.kappa_interval()) == pytest.approx(
        (expected.kappa, expected.std_kappa, expected.kappa_low, expected.kappa_upp), rel=1e-9
    )


@pytest.mark.parametrize("values", [[1, 2, 3], [-7, 0, 2**40], range(5000)])
def test_the_table_counts_every_layout_across_chunks(values):
    first, second = np.random.default_rng(0).choice(values, (2, 600, 500))
    expected = Counter(zip(first.ravel().tolist(), second.ravel().tolist(), strict=True))
    table = contingency({"a": np.asfortranarray(first)[::-1], "b": second.astype(">i8")[::-1]})
    assert dict(zip(map(tuple, table.codes.T.tolist()), table.counts, strict=True)) == expected


def test_unscored_truth_and_unanswered_pixels_are_left_out():
    result = agreement([0, 0, 10, 10, 255, 255], [7, 10, 10, 0, 255, 255])
    assert result.classes.tolist() == [10, 255]
    assert (result.overall_accuracy, result.no_data) == (1, 1)
    assert agreement([False, False, True], [0, 1, 1], unscored=None).overall_accuracy == 2 / 3
    assert agreement([0, 128, 255], [0, 0, 255], unscored=128).overall_accuracy == 1


def test_floats_near_whole_numbers_are_labels():
    result = agreement(np.float32([0.988, 2.024, 3.012, np.nan]), [1, 2, 3, 3])
    assert result.confusion.tolist() == np.eye(3).tolist()


def test_one_class():
    same = agreement([2, 2, 2], [2, 2, 2])
    assert (same.kappa, same.kappa_se, same.kappa_interval()) == (1, 0, (1, 1))
    assert agreement([1, 2, 2], [2, 2, 2]).kappa == pytest.approx(0)
    assert agreement([1, 1], [2, 2]).kappa == 0


def test_nothing_overflows_at_512_cubed():
    truth, labels = (
        np.broadcast_to(np.repeat(np.uint8(quarters), 128)[:, None, None], (512,) * 3)
        for quarters in ([1, 1, 2, 2], [1, 2, 2, 2])
    )
    result = agreement(truth, labels)
    assert result.confusion.sum() == 512**3
    assert (result.kappa, result.kappa_se) == pytest.approx((0.5, np.sqrt(0.5625 / 512**3)))
    assert region_scores(truth, labels).pri == pytest.approx(0.625)


@pytest.mark.parametrize(("true_classes", "classes"), [(3, 3), (2, 4), (4, 2)])
def test_matching_is_the_best_of_its_kind(true_classes, classes):
    rng = np.random.default_rng(classes)
    truth, labels = rng.integers(1, true_classes + 1, 60), rng.integers(0, classes + 1, 60)
    numbers = range(1, max(true_classes, classes) + 1)
    for match, options in [
        ("one-to-one", itertools.permutations(numbers, classes)),
        ("many-to-one", itertools.product(numbers, repeat=classes)),
    ]:
        best = max((np.r_[0, option][labels] == truth)[labels > 0].mean() for option in options)
        result = agreement(truth, labels, match=match)
        assert result.overall_accuracy == pytest.approx(best)
        renumbered = [result.matching.get(label, 0) for label in labels]
        assert agreement(truth, renumbered).confusion.tolist() == result.confusion.tolist()


def test_relative_improvement():
    assert relative_improvement(0.95, 0.8) == pytest.approx(75)
    assert np.isnan(relative_improvement(1, 1))
    with pytest.raises(InputError, match=r"0\.\.1"):
        relative_improvement(95, 80)


@pytest.mark.parametrize(
    ("truth", "labels", "options", "message"),
    [
        ([1, 2], [1, 2, 3], {}, r"shape \(2,\).*shape \(3,\)"),
        ([1, 1.5], [1, 2], {}, "the truth .* 1.5"),
        ([1, 2], [1, np.inf], {}, "labels must be whole"),
        (["a"], [1], {}, "whole numbers"),
        ([], [], {}, "no pixels"),
        ([0, 0], [1, 2], {}, "not scored"),
        ([1], [1], {"match": "best"}, "one-to-one"),
        (np.arange(10**6), np.arange(10**6), {}, "confusion matrix of 999999 classes"),
    ],
)
def test_refusals(truth, labels, options, message):
    with pytest.raises(InputError, match=message):
        agreement(truth, labels, **options)
