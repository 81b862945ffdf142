import numpy as np
import pytest
from scipy.special import ndtr

from mrfseg import cutout

RADIUS = np.hypot(*np.ogrid[-60:60, -60:100])
RED, GREEN = np.array([200, 60, 40]), np.array([60, 150, 70])
STROKES = np.zeros(RADIUS.shape, np.uint8)
STROKES[60, 45:75], STROKES[110, 10:150] = 1, 2


def composite(softness, noise=2):
    alpha = ndtr((35 - RADIUS) / softness)
    picture = alpha[..., None] * RED + (1 - alpha[..., None]) * GREEN
    picture += np.random.default_rng(0).normal(0, noise, picture.shape)
    return np.rint(picture).astype(np.uint8), alpha


@pytest.mark.parametrize("softness", [0.4, 1, 2])
def test_the_matte_is_as_soft_as_the_edge(softness):
    picture, alpha = composite(softness)
    found = cutout(picture, STROKES)
    assert found.matte.dtype == np.float32
    assert abs(found.matte - alpha).sum() < 0.35 * abs(found.foreground - alpha).sum()
    far = abs(RADIUS - 35) > 8
    assert np.array_equal(found.matte[far], RADIUS[far] < 35)


def test_a_sharp_edge_stays_sharp():
    found = cutout(np.where(RADIUS[..., None] < 35, RED, GREEN), STROKES)
    assert np.array_equal(found.matte, RADIUS < 35)


def test_the_picture_has_no_halo_and_no_hidden_background():
    picture, alpha = composite(1.5, noise=0)
    rgba = cutout(picture, STROKES).rgba()
    assert abs(rgba[(alpha > 0.3) & (alpha < 0.7), :3] - RED).max() < 12
    assert np.array_equal(rgba[RADIUS < 28, :3], picture[RADIUS < 28])
    assert not rgba[rgba[..., 3] == 0].any()


@pytest.mark.parametrize("change", [lambda p: p / 255, lambda p: p * np.uint16(257)])
def test_other_depths_give_the_same_picture(change):
    picture = composite(1)[0]
    plain, other = (cutout(each, STROKES).rgba().astype(int) for each in (picture, change(picture)))
    assert abs(plain - other).mean() < 0.01


def test_pixels_without_data_neither_show_nor_fade_their_neighbours():
    mask = np.indices(RADIUS.shape)[0] > 40
    matte = cutout(composite(1)[0], STROKES, mask=mask).matte
    assert not matte[~mask].any()
    assert (matte[mask & (RADIUS < 30)] == 1).all()


def test_nothing_found_is_all_transparent():
    with pytest.warns(UserWarning, match="no object"):
        assert not cutout(np.ones((30, 30)), box=(5, 5, 20, 20)).rgba().any()
