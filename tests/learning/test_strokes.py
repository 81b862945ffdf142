import numpy as np
import pytest
from scipy import ndimage

from mrfseg.learning import strokes
from mrfseg.learning.scarcity import augmented
from mrfseg.learning.strokes import Examples, marks_in, merged_marks


@pytest.mark.parametrize("shape", [(40, 37), (9, 12, 11), (30, 1)])
def test_strokes_are_the_connected_parts_of_the_seeds(shape):
    seeds = np.random.default_rng(0).random(shape) < 0.6 / 2 ** len(shape)
    (marks,) = marks_in(seeds, np.ones(shape, bool), shape).values()
    expected = ndimage.label(seeds, np.ones((3,) * len(shape)))[0][seeds] - 1
    assert np.array_equal(marks.strokes(shape), expected)


def test_many_seeds_are_thinned_alike_whole_and_by_tiles(monkeypatch):
    monkeypatch.setattr(strokes, "_MOST_PIXELS", 200)
    seeds = np.random.default_rng(1).choice(3, (50, 70), p=[0.3, 0.69, 0.01])
    mask = np.ones(seeds.shape, bool)
    tiles = [marks_in(seeds[a:b], mask[a:b], seeds.shape, (a, 0)) for a, b in ((0, 7), (7, 50))]
    whole, merged = marks_in(seeds, mask, seeds.shape), merged_marks(seeds.shape, tiles)
    assert whole[1].level > whole[2].level == 0
    for code in (1, 2):
        assert np.array_equal(whole[code].pixels, merged[code].pixels)


def test_a_stroke_is_held_out_whole_unless_it_is_the_only_one():
    seeds = np.zeros((60, 200), int)
    seeds[0:50:10, 5:190], seeds[55, 5:190], seeds[58, 3] = 1, 2, 3
    examples = Examples.of(marks_in(seeds, seeds > 0, seeds.shape), seeds.shape)
    rows, folds = examples.points[0], examples.folds
    assert [len({*folds[rows == row]}) for row in (0, 10, 20, 30, 40, 55)] == [1] * 5 + [4]
    assert np.array_equal(examples.whole_stroke, examples.classes == 1)
    assert folds[rows == 58].tolist() == [-1]


@pytest.mark.parametrize(("count", "is_scarce"), [(20, False), (1, True)])
def test_a_class_is_scarce_for_few_seeds_and_not_for_being_small(count, is_scarce):
    seeds = np.zeros((60, 200), int)
    seeds[30, ::5], seeds[5, :count] = 1, 2
    examples = Examples.of(marks_in(seeds, seeds > 0, seeds.shape), seeds.shape)
    examples = examples._replace(classes=examples.classes - 1)
    features = np.random.default_rng(0).random((3, 40 + count), np.float32)
    shown, sources = augmented(examples, features)
    assert np.array_equal(shown[:, : 40 + count], features)
    assert set(examples.classes[sources[40 + count :]]) == ({1} if is_scarce else set())
