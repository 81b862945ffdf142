import numpy as np
import pytest
from skimage.measure import label

from mrfseg.components import absorb_small, connected

SHAPES = [(37, 41), (1, 700), (700, 1), (9, 11, 13), (20, 1, 30)]


def reference(labels):
    return label(labels, background=-1, connectivity=1) - 1


@pytest.mark.parametrize("shape", SHAPES)
def test_regions_match_scikit_image(shape):
    labels = np.random.default_rng(0).integers(-1, 3, shape)
    regions, count = connected(labels)
    assert np.array_equal(regions, reference(labels))
    assert count == regions.max() + 1


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("min_size", [1, 2, 7, 50, 10**12])
def test_only_small_regions_change_and_none_is_left(shape, min_size):
    labels = np.random.default_rng(1).choice([-1, 0, 1, 5], shape, p=[0.1, 0.5, 0.2, 0.2])
    inside = labels >= 0
    absorbed = absorb_small(labels, min_size)

    def size_at(labels):
        regions = reference(labels)[inside]
        return np.bincount(regions)[regions]

    assert np.array_equal(absorbed >= 0, inside)
    assert (size_at(absorbed) >= np.minimum(min_size, size_at(inside - 1))).all()
    large = size_at(labels) >= min_size
    assert np.array_equal(absorbed[inside][large], labels[inside][large])


def test_a_speck_takes_the_label_that_borders_it_most():
    labels = np.zeros((30, 30), np.int32)
    labels[:, 20:] = 1
    expected = labels.copy()
    labels[5:8, 20:23] = 2
    assert np.array_equal(absorb_small(labels, 10), expected)


def test_a_fully_masked_image_has_no_regions():
    labels = np.full((4, 5), -1)
    assert connected(labels)[1] == 0
    assert np.array_equal(absorb_small(labels, 3), labels)
