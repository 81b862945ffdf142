import numpy as np
import pytest
from skimage.metrics import variation_of_information

from mrfseg.errors import InputError
from mrfseg.metrics import region_scores


def naive_scores(truth, labels):
    truth, labels = truth.ravel(), labels.ravel()
    pairs = np.triu_indices(truth.size, 1)
    rand = ((truth[:, None] == truth) == (labels[:, None] == labels))[pairs].mean()
    regions = labels == np.unique(labels)[:, None]
    covering = sum(
        true.mean() * ((regions & true).sum(1) / (regions | true).sum(1)).max()
        for true in truth == np.unique(truth)[:, None]
    )
    return rand, variation_of_information(truth, labels).sum(), covering


@pytest.mark.parametrize("regions", [1, 3, 40, 1000])
def test_scores_equal_their_definitions(regions):
    rng = np.random.default_rng(regions)
    truths = rng.integers(6, size=(3, 10, 5)).repeat(5, axis=2)
    labels = rng.integers(regions, size=(10, 25))
    expected = [naive_scores(truth, labels) for truth in truths]
    for several in (truths, list(truths), iter(truths)):
        assert region_scores(several, labels) == pytest.approx(np.mean(expected, axis=0))
    assert region_scores(truths[0], labels) == pytest.approx(expected[0])


def test_numbering_does_not_matter():
    truth = np.random.default_rng(0).integers(9, size=(20, 20))
    assert region_scores([truth], 10**12 - truth * 1000) == pytest.approx((1, 0, 1))
    assert region_scores([[[4]]], [[0]]) == (1, 0, 1)


def test_refusals():
    with pytest.raises(InputError, match="no truth"):
        region_scores([], np.ones((2, 3)))
    with pytest.raises(InputError, match=r"\(3, 2\).*\(2, 3\)"):
        region_scores([np.ones((3, 2))], np.ones((2, 3)))
