import itertools

import numpy as np
import pytest
from scipy import ndimage

from mrfseg.models.count import find_classes, patches


def noise(shape, sigma, rng):
    field = ndimage.gaussian_filter(rng.normal(size=shape), sigma, mode="wrap")
    return field / field.std()


def cells(shape, k, rng):
    sites = rng.uniform(0, shape, (4 * k, len(shape)))
    points = np.moveaxis(np.indices(shape), 0, -1)
    return (np.square(sites).sum(axis=1) - 2 * points @ sites.T).argmin(axis=-1) % k


def centres(*channels, usable=None, **options):
    """In the image's own units, by rising first channel."""
    image = np.stack(channels, axis=-1)
    usable = np.ones(channels[0].shape, bool) if usable is None else usable
    mean, spread = image[usable].mean(axis=0), image[usable].std() or 1
    features = np.moveaxis((image - mean) / spread, -1, 0).astype(np.float32, order="C")
    found = find_classes(features, usable, **options) * spread + mean
    return found[np.argsort(found[:, 0])]


@pytest.mark.parametrize(
    ("shape", "share"), [((160, 160), 0.9), ((400, 300), 0.9), ((48,) * 3, 0.8)]
)
def test_classes_two_sigmas_apart(shape, share):
    errors = []
    for seed, (k, sigma) in enumerate(itertools.product(range(2, 7), (0, 0.7, 1.5, 2))):
        rng = np.random.default_rng(seed)
        found = centres(2 * cells(shape, k, rng) + noise(shape, sigma, rng))[:, 0]
        if len(found) == k:
            errors.append(np.abs(found - 2 * np.arange(k)).max())
    assert len(errors) >= share * 20
    assert np.median(errors) < 0.3
    assert max(errors) < 1


@pytest.mark.parametrize("shape", [(20, 20), (128, 128), (600, 600), (40, 40, 40)])
@pytest.mark.parametrize("sigma", [0, 1, 2])
def test_noise_is_one_class(shape, sigma):
    assert len(centres(noise(shape, sigma, np.random.default_rng(0)))) == 1


@pytest.mark.parametrize("deviation", [0.7, 1, 3])
def test_rounding_makes_no_classes(deviation):
    assert len(centres(np.rint(deviation * noise((200, 200), 0, np.random.default_rng(0))))) == 1


def test_classes_that_no_single_channel_separates():
    rng = np.random.default_rng(0)
    means = np.array([[0, 0, 0], [0.1, 2, 2], [2, 0, 2], [2.1, 2, 0]])
    image = means[cells((128, 128), 4, rng)] + rng.normal(size=(128, 128, 3))
    found = centres(*np.moveaxis(image, -1, 0))
    assert len(found) == 4
    assert np.linalg.norm(found[:, None] - means, axis=2).min(axis=0).max() < 0.3


@pytest.mark.parametrize("channels", [1, 3, 40])
def test_scattered_classes_with_clear_modes(channels):
    rng = np.random.default_rng(0)
    image = 6 * rng.integers(4, size=(100, 100)) + rng.normal(size=(channels, 100, 100))
    assert centres(*image)[:, 0] == pytest.approx([0, 6, 12, 18], abs=0.2)


def test_every_value_of_a_noiseless_image_is_a_class():
    values = np.array([0, 0.0007, 0.126])
    found = centres(np.random.default_rng(0).choice(values, (50, 50)))
    assert found[:, 0] == pytest.approx(values, abs=1e-6)


def test_a_small_class_in_a_noiseless_image():
    image = np.zeros((200, 200))
    image[100:], image[20:30, 20:30] = 1, 2
    assert centres(image)[:, 0] == pytest.approx([0, 1, 2], abs=0.01)


def test_unequal_variances():
    rng = np.random.default_rng(0)
    labels = cells((200, 200), 2, rng)
    found = centres(rng.normal(60 * labels, np.where(labels, 15, 65)))
    assert found[:, 0] == pytest.approx([0, 60], abs=8)


@pytest.mark.parametrize("side", [200, 1500])
def test_unusable_pixels_have_no_effect(side):
    rng = np.random.default_rng(0)
    image, usable = np.zeros((side, side)), np.zeros((side, side), bool)
    usable[31:171, 45:185] = rng.random((140, 140)) > 0.02
    image[31:171, 45:185] = 2 * cells((140, 140), 3, rng) + rng.normal(size=(140, 140))
    found = centres(image, usable=usable)
    image[~usable] = rng.normal(0, 1e6, np.count_nonzero(~usable))
    assert len(found) == 3
    assert np.array_equal(centres(image, usable=usable), found)


def test_most_caps_the_count():
    rng = np.random.default_rng(0)
    assert len(centres(cells((99, 99), 6, rng) + 0.1 * noise((99, 99), 0, rng), most=4)) == 4


@pytest.mark.parametrize("shape", [(1, 1), (1, 300), (2, 2), (300, 1, 1), (3, 90000)])
@pytest.mark.parametrize("share", [0, 0.1, 1])
def test_thin_and_sparse_grids_give_finite_centres(shape, share):
    rng = np.random.default_rng(0)
    found = find_classes(rng.normal(size=(2, *shape)).astype(np.float32), rng.random(shape) < share)
    assert found.shape[0] >= 1
    assert found.shape[1] == 2
    assert np.isfinite(found).all()


@pytest.mark.parametrize("sigma", [0, 1, 1.5])
def test_noise_correlation_matches_theory(sigma):
    field = noise((256, 256), sigma, np.random.default_rng(0)).astype(np.float32)
    measured = patches.measure_noise(field.reshape(-1, 1), np.ones((1, 256, 256), bool))
    assert measured.correlation == pytest.approx(sigma and np.exp(-0.25 / sigma**2), abs=0.06)


def test_merging_keeps_the_sums_of_its_patches_and_borders():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1200, 2)).astype(np.float32)
    pairs = patches._pairs(np.ones((1, 30, 40), bool), 1)
    steps = values[pairs[:, 1]] - values[pairs[:, 0]]
    totals, borders = np.insert(values, [0, 0], 1, axis=1), np.insert(steps, 0, 1, axis=1)
    ends, patch = pairs.copy(), np.arange(1200, dtype=np.int32)
    left = patches._merge(totals, ends, borders, patch, 0.5, 0.2, np.linspace(0.2, 1.5, 8))

    assert 10 < len(set(patch)) < 600
    for root in set(patch):
        assert totals[root, 2:] == pytest.approx(values[patch == root].sum(axis=0), abs=1e-3)
    expected = {}
    for (one, two), step in zip(patch[pairs], steps, strict=True):
        if one != two:
            key = min(one, two), max(one, two)
            expected[key] = expected.get(key, 0) + np.r_[1, step * np.sign(two - one)]
    assert left == len(expected)
    for (one, two), border in zip(ends[:left], borders, strict=False):
        assert border == pytest.approx(expected[one, two], abs=1e-3)
