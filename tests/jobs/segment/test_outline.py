import numpy as np
import pytest
from scipy import ndimage

from mrfseg.distance import distance_to_outside
from mrfseg.errors import InputError
from mrfseg.io import windows
from mrfseg.jobs.profile import class_profile
from mrfseg.jobs.segment.outline import sample_outline


def rock(shape, porosity=0.2, grain=3):
    """Grains of 120 with a few of 600, pores of 30, and the distance from the core's axis."""
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.normal(size=shape).astype(np.float32), grain)
    levels = np.digitize(field, np.quantile(field, [porosity, 0.95]))
    y, x = np.ogrid[-1 : 1 : shape[-2] * 1j, -1 : 1 : shape[-1] * 1j]
    return np.float32([30, 120, 600])[levels], np.broadcast_to(np.hypot(y, x), shape)


def scanned(values, noise=10):
    return values + np.random.default_rng(1).normal(0, noise, values.shape).astype(np.float32)


def outline(image, spacing=None):
    return np.asarray(sample_outline(image[..., None], spacing))


def error(found, sample):
    return np.count_nonzero(found != sample) / np.count_nonzero(sample)


@pytest.mark.parametrize("padding", [None, 0, -3000, 100, 900, np.nan])
@pytest.mark.parametrize("radius", [0.3, 0.9])
def test_air_and_padding_are_left_out_and_pores_kept(padding, radius):
    values, distance = rock((400, 400), grain=2)
    image = scanned(np.where(distance < radius, values, 30))
    image[30:33, 198:201] = np.maximum(image[30:33, 198:201], 150)  # Dust.
    if padding is not None:
        image[distance > 1] = padding
    assert error(outline(image), distance < radius) < 0.007 / radius


@pytest.mark.parametrize("porosity", [0.01, 0.2, 0.6])
@pytest.mark.parametrize("shape", [(300, 400), (4, 200, 200)])
def test_a_sample_that_fills_the_image_is_all_kept(shape, porosity):
    values, distance = rock(shape, porosity)
    assert outline(scanned(values)).mean() > 0.98
    assert error(outline(scanned(values) * (distance < 1)), distance < 1) < 0.04


@pytest.mark.parametrize("shape", [(3, 200, 200), (70, 160, 160)])
def test_a_core_that_runs_through_a_volume(shape):
    values, distance = rock(shape, grain=2)
    image = scanned(np.where(distance < 0.8, values, 30))
    image[:, 70:110, 70:110] = image[0, 0, 0]  # A cavity as long as the core.
    found = sample_outline(image[..., None])
    assert error(np.asarray(found), distance < 0.8) < 0.025
    assert np.array_equal(found[1:3, 5:90, 17:60], np.asarray(found)[1:3, 5:90, 17:60])


def test_a_dark_sample_on_a_light_ground_and_a_clean_one():
    values, distance = rock((300, 300))
    image = np.where(distance < 0.7, np.minimum(values, 120), 30)
    for variant in (255 - scanned(image), image, image > 50):
        assert error(outline(variant), distance < 0.7) < 0.03
    with pytest.raises(InputError, match="blank"):
        outline(np.ones((50, 50)))


def test_slabs_give_the_same_outline_and_profile(monkeypatch):
    values, distance = rock((900, 900), grain=1)
    image = scanned(np.where(distance < 0.8, values, 30))
    whole = outline(image)
    monkeypatch.setattr(windows, "SLAB_BYTES", 25_300)
    assert np.array_equal(outline(image), whole)
    labels = (1 + (values > 30)) * whole
    profile = class_profile(labels, [1, 2], axis=1, step=0.5)
    assert np.array_equal(profile["pixels"], whole.sum(0))
    assert profile["share_1"][450] == np.mean(labels[whole[:, 450], 450] == 1)
    assert (profile["position"][10], np.isnan(profile["share_2"][0])) == (5, True)


@pytest.mark.parametrize("spacing", [(1, 1), (3e-4, 1e-4), (5, 0.7, 1)])
@pytest.mark.parametrize("share", [0.3, 0.99])
def test_distances_equal_scipys(spacing, share):
    inside = np.random.default_rng(0).random((31, 24, 17)[: len(spacing)]) < share
    expected = ndimage.distance_transform_edt(inside, spacing)
    assert np.allclose(distance_to_outside(inside.T, spacing[::-1]).T, expected, 1e-5, 0)
