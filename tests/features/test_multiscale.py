import numpy as np
import pytest
from scipy import ndimage

from mrfseg.features.curvature import edges_and_ridges
from mrfseg.features.filters import blur, blur_radius
from mrfseg.features.layers import Layer, at_points, in_window
from mrfseg.features.multiscale import FilterBank
from mrfseg.windows import corner_of, grown, strips, whole


def bank_for(bands, spacing):
    return FilterBank.for_pixels(np.reshape(bands, (len(bands), -1)), spacing)


@pytest.mark.parametrize(("border", "mode"), [("edge", "nearest"), ("symmetric", "reflect")])
@pytest.mark.parametrize("shape", [(9, 33, 41), (1, 2, 300), (5, 7, 1)])
def test_blur_matches_scipy(shape, border, mode):
    volume, sigmas = np.random.default_rng(0).random(shape), (0.7, 2.0, 1.3)
    radius = [blur_radius(sigma) for sigma in sigmas]
    expected = ndimage.gaussian_filter(volume, sigmas, mode=mode, radius=radius)
    np.testing.assert_allclose(blur(volume, sigmas, border=border), expected, atol=1e-5)
    kept = expected[::2, :, ::4]
    coarse = blur(volume, sigmas, (2, 1, 4), border)
    np.testing.assert_allclose(coarse[whole(kept.shape)], kept, atol=1e-5)


@pytest.mark.parametrize("shape", [(20, 45), (6, 9, 45)])
def test_ridges_are_the_eigenvalues_of_the_hessian(shape):
    smooth, ndim = np.random.default_rng(1).random(shape, np.float32), len(shape)
    units = [0.5, 1.0, 2.0][:ndim]
    found = np.empty((1 + ndim, *shape), np.float32)
    edges_and_ridges(smooth, units, found)
    slopes = [np.gradient(smooth, axis=a) * units[a] for a in range(ndim)]
    hessian = np.array([[np.gradient(s, axis=a) * units[a] for a in range(ndim)] for s in slopes])
    for a in range(ndim):
        hessian[a, a] = ndimage.correlate1d(smooth, [1, -2, 1], a) * units[a] ** 2
    eigenvalues = np.linalg.eigvalsh(np.moveaxis(hessian, (0, 1), (-2, -1)))[..., ::-1]
    expected = np.array([np.linalg.norm(slopes, axis=0), *np.moveaxis(eigenvalues, -1, 0)])
    inner = (slice(None), *[slice(1, -1)] * ndim)
    np.testing.assert_allclose(found[inner], expected[inner], atol=5e-3)


@pytest.mark.parametrize("step", [(1, 1), (4, 2), (2.5, 13.7), (2, 1, 4)])
def test_layers_are_read_by_linear_interpolation(step):
    ndim = len(step)
    layer = Layer(np.random.default_rng(2).random((2, *[9] * ndim), np.float32), (3,) * ndim, step)
    window = (slice(1, 30),) * ndim
    pixels = np.mgrid[window].reshape(ndim, -1)
    places = (pixels - 3) / np.array(step)[:, None]
    expected = [ndimage.map_coordinates(p, places, order=1, mode="nearest") for p in layer.planes]
    np.testing.assert_allclose(at_points([layer], pixels), expected, atol=1e-5)
    np.testing.assert_allclose(in_window([layer], window).reshape(2, -1), expected, atol=1e-5)


def test_strips_cover_their_window_once():
    seen = np.zeros((7, 9, 11), int)
    for strip in strips(np.s_[1:7, 2:9, 0:11], 30):
        seen[strip] += 1
    assert (seen[1:, 2:] == 1).all() and seen.sum() == 6 * 7 * 11


@pytest.mark.parametrize(
    ("shape", "spacing", "window"),
    [
        ((500, 430), (1, 1), np.s_[231:262, 5:219]),
        ((300, 430), (3, 1), np.s_[131:162, 399:430]),
        ((30, 40, 190), (2, 1, 1), np.s_[17:19, 3:30, 91:99]),
    ],
)
@pytest.mark.parametrize("masked", [False, True])
def test_a_tile_with_its_halo_has_the_features_of_the_whole(shape, spacing, window, masked):
    rng = np.random.default_rng(3)
    bands = rng.random((2, *shape))
    mask = rng.random(shape) > 0.3 * masked
    bank = bank_for(bands, spacing)
    expected = in_window(bank.layers(bands, mask), window)
    outer = grown(window, bank.reach, whole(shape))
    assert mask[outer].size < mask.size
    tile = bank.layers(bands[:, *outer], mask[outer], window, corner_of(outer))
    assert len(expected) == bank.n_features
    np.testing.assert_array_equal(in_window(tile, window), expected)


def test_masked_pixels_have_no_effect():
    image = np.random.default_rng(4).random((50, 60))
    mask = np.indices(image.shape).sum(axis=0) > 30
    bank = bank_for([image], (1, 1))
    clean, spoilt = (
        in_window(bank.layers([band], mask), whole(image.shape))
        for band in (image, np.where(mask, image, np.nan))
    )
    np.testing.assert_array_equal(clean, spoilt)


def test_units_and_redundant_bands_make_no_difference():
    image = np.random.default_rng(5).random((40, 40))
    plain, odd = (
        in_window(bank_for(bands, (1, 1)).layers(bands), whole(image.shape))
        for bands in ([image], [image * 1e-6 + 1e4, np.full_like(image, 0.1), image * 1e6])
    )
    np.testing.assert_allclose(odd, plain, atol=1e-4)
