import numpy as np
import pytest

from mrfseg import InputError, cutout, resources

Z, Y, X = np.indices((40, 44, 60))
BALL = np.sqrt((Z - 20) ** 2 + (Y - 22) ** 2 + (X - 18) ** 2) < 10
TWIN = np.sqrt((Z - 24) ** 2 + (Y - 22) ** 2 + (X - 42) ** 2) < 8


def volume(*objects, noise=0.3):
    return sum(objects) + np.random.default_rng(0).normal(0, noise, Z.shape)


def strokes(inside=1, outside=2, twin=0):
    """On one slice: a dash in the ball, and a loop around it."""
    marks = np.zeros(Z.shape, np.uint8)
    marks[20][abs(np.hypot(Y[0] - 22, X[0] - 18) - 13) < 0.5] = outside
    marks[20, 22, 14:23], marks[24, 22, 39:46] = inside, twin
    return marks


def dice(found, truth):
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


@pytest.mark.parametrize("sign", [1, -1])
def test_one_slice_gives_the_object_and_not_its_twin(sign):
    found = cutout(sign * volume(BALL, TWIN), strokes(7, 3))
    assert (found.background, found.classes.tolist()) == (3, [3, 7])
    assert dice(found.foreground, BALL) > 0.96


def test_several_objects():
    labels = cutout(volume(BALL, -1.0 * TWIN), strokes(twin=5)).labels
    assert dice(labels == 1, BALL) > 0.95
    assert dice(labels == 5, TWIN) > 0.9


def test_a_narrow_bridge_is_no_way_out():
    bridge = (abs(Z - 24) < 2) & (abs(Y - 22) < 2) & (X > 18) & (X < 42)
    assert not cutout(volume(BALL | TWIN | bridge, noise=0.1), strokes()).foreground[TWIN].any()


def test_bone_and_air_do_not_hide_a_faint_edge():
    scan = volume(BALL)
    scan[:, :6], scan[:7] = -100, 100
    assert dice(cutout(scan, strokes()).foreground, BALL) > 0.95


def test_thick_slices():
    found = cutout(volume(BALL)[::4], strokes()[::4], channel_axis=None, spacing=(4, 1, 1))
    assert dice(found.foreground, BALL[::4]) > 0.95
    assert found.volumes[0] == pytest.approx(BALL.sum(), rel=0.1)


def test_a_volume_larger_than_the_working_copy():
    z, y, x = np.ogrid[-60:60, -60:60, -70:70]
    radius = np.sqrt(z**2 + y**2 + (x / 1.3) ** 2)
    marks = np.zeros(radius.shape, np.uint8)
    marks[60][abs(radius[60] - 36) < 0.5], marks[60, 60, 50:90] = 2, 1
    scan = (radius < 30) + np.random.default_rng(0).normal(0, 0.5, radius.shape)
    assert dice(cutout(scan, marks).foreground, radius < 30) > 0.98


@pytest.mark.parametrize("marks", [None, strokes(1, 0)])
def test_a_box(marks):
    found = cutout(volume(BALL, TWIN), marks, box=(5, 9, 7, 31, 35, 33))
    assert dice(found.foreground, BALL) > 0.95


def test_forms_of_the_volume():
    scan = volume(BALL)
    plain = cutout(scan, strokes()).foreground
    for other in (scan * 1e-6, np.rint(scan * 500 + 3e4).astype(">u2"), np.stack([scan] * 5, -1)):
        assert dice(cutout(other, strokes()).foreground, plain) > 0.98
    with resources.threads(1):
        assert np.array_equal(cutout(scan, strokes()).foreground, plain)
    scan[Z > 25] = np.nan
    labels = cutout(scan, strokes()).labels
    assert np.array_equal(labels == 0, Z > 25)
    assert dice(labels == 1, BALL & (Z <= 25)) > 0.95


@pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::mrfseg.errors.SegmentationWarning", "ignore:no object"
)
@pytest.mark.parametrize("seed", range(40))
def test_any_strokes_and_box_give_their_codes_back(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.choice([1, 2, 9, 50], 2), rng.choice([3, 9, 50]))
    marks = np.zeros(shape, int)
    marks.flat[rng.choice(marks.size, 3, replace=False)] = rng.permutation([1, 2, seed % 4])
    corner = rng.integers(shape[::-1])
    box = (*corner, *corner + rng.choice([1, 5, 400], 3)) if seed % 3 else None
    scan, spacing = rng.random(shape) * (seed % 5), rng.choice([1, 5], 3)
    found = cutout(scan, marks, box=box, channel_axis=None, spacing=spacing)
    assert np.array_equal(found.labels[marks > 0], marks[marks > 0])
    assert np.isin(found.labels, found.classes).all()
    assert np.array_equal(found.matte[marks > 0], found.foreground[marks > 0])
    assert 0 <= found.matte.min() <= found.matte.max() <= 1


def test_what_stays_ambiguous_is_refused():
    with pytest.raises(InputError, match="may be a volume"):
        cutout(volume(BALL), box=(5, 9, 31, 35))
    with pytest.raises(InputError, match="six numbers"):
        cutout(volume(BALL), strokes(), box=(5, 9, 31, 35))
