import numpy as np
import pytest

from mrfseg import InputError, cutout, resources
from mrfseg.io import Scan

ROWS, COLUMNS = np.indices((150, 220))
DISC = np.hypot(ROWS - 70, COLUMNS - 70) < 40
SQUARE = (abs(ROWS - 80) < 25) & (abs(COLUMNS - 170) < 25)
RED, BLUE = (200, 60, 40), (50, 70, 210)
BOX = (22, 22, 118, 118)


def photograph(*objects, noise=8):
    picture = np.stack([60 + ROWS / 3, 150 - COLUMNS / 5, 70 + 0 * ROWS], -1)
    for shape, colour in objects:
        picture[shape] = colour
    picture += np.random.default_rng(0).normal(0, noise, picture.shape)
    return picture.clip(0, 255).astype(np.uint8)


def strokes(disc=1, background=2, square=0):
    marks = np.zeros(DISC.shape, np.uint16)
    marks[70, 45:60], marks[135, 20:200], marks[80, 160:180] = disc, background, square
    return marks


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()


PICTURE = photograph((DISC, RED))


@pytest.mark.parametrize(("scribbles", "box"), [(strokes(), None), (None, BOX), (strokes(), BOX)])
def test_one_object(scribbles, box):
    assert np.array_equal(cutout(PICTURE, scribbles, box=box).labels, 2 - DISC)


@pytest.mark.parametrize("box", [None, (20, 20, 205, 120)])
@pytest.mark.parametrize("colour", [BLUE, RED])
def test_several_objects_keep_their_codes(box, colour):
    found = cutout(photograph((DISC, RED), (SQUARE, colour)), strokes(300, 20, 10), box=box)
    assert np.array_equal(found.labels, np.select([DISC, SQUARE], [300, 10], 20))
    assert (found.background, found.classes.tolist()) == (20, [10, 20, 300])


def test_a_stroke_in_a_box_loses_no_part_that_the_box_alone_finds():
    body, legs = DISC & (ROWS < 60), DISC & (ROWS >= 60)
    marks = np.zeros(DISC.shape, np.uint8)
    marks[40, 65:75] = 1
    picture = photograph((body, RED), (legs, (90, 135, 100)))
    alone, both = (cutout(picture, each, box=BOX).foreground for each in (None, marks))
    assert iou(both, DISC) >= iou(alone, DISC) > 0.98


def test_swapping_the_codes_swaps_the_labels():
    assert np.array_equal(cutout(PICTURE, strokes(2, 1)).labels, 1 + DISC)


def test_a_twin_with_no_stroke_is_background_and_so_is_a_hole():
    ring = DISC & (np.hypot(ROWS - 70, COLUMNS - 80) > 14)
    assert np.array_equal(cutout(photograph((ring | SQUARE, RED)), strokes()).foreground, ring)


def test_an_unmarked_part_joins_what_surrounds_it():
    spot = np.hypot(ROWS - 70, COLUMNS - 85) < 10
    labels = cutout(photograph((DISC, RED), (SQUARE | spot, BLUE)), strokes(square=3)).labels
    assert np.array_equal(labels, np.select([DISC, SQUARE], [1, 3], 2))


@pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::mrfseg.errors.SegmentationWarning", "ignore:no object"
)
@pytest.mark.parametrize("seed", range(40))
def test_any_strokes_and_box_give_their_codes_back(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([2, 3, 9, 60, 300], 2))
    marks = np.zeros(shape, int)
    marks.flat[rng.integers(marks.size - 3) + np.arange(3)] = rng.permutation([1, 2, seed % 4])
    corner = rng.integers(shape[::-1])
    box = (*corner, *corner + rng.choice([1, 5, 400], 2)) if seed % 3 else None
    found = cutout(rng.random((*shape, 3)) * (seed % 5), marks, box=box)
    assert np.array_equal(found.labels[marks > 0], marks[marks > 0])
    assert np.isin(found.labels, found.classes).all()


def test_a_limb_too_thin_for_the_small_copy_is_kept():
    shape = DISC.repeat(4, 0).repeat(4, 1)
    picture = photograph((DISC, RED), noise=3).repeat(4, 0).repeat(4, 1)
    shape[280:282, 400:700], picture[280:282, 400:700] = True, RED
    found = cutout(picture, strokes().repeat(4, 0).repeat(4, 1)).foreground
    assert found[280:282, 400:700].mean() > 0.95
    assert iou(found, shape) > 0.995


def test_an_object_that_fills_half_the_frame():
    assert np.array_equal(cutout(photograph((ROWS < 100, RED)), strokes()).labels, 2 - (ROWS < 100))


@pytest.mark.parametrize("box", [None, BOX])
def test_strokes_keep_their_label_against_all_evidence(box):
    marks = strokes()
    marks[5, 200], marks[80, 80], marks[80, 81] = 1, 2, 1
    labels = cutout(PICTURE, marks, box=box).labels
    assert np.array_equal(labels[marks > 0], marks[marks > 0])
    assert iou(labels == 1, DISC) > 0.97


@pytest.mark.parametrize(
    ("marks", "background", "expected"),
    [
        (strokes(7, 0), None, (7, 2)),
        (strokes(0, 2), None, (1, 2)),
        (strokes(0, 1), None, (2, 1)),
        (strokes(2, 0), 9, (2, 9)),
        (strokes(1, 0) > 0, None, (1, 2)),
    ],
)
def test_the_codes_with_a_box(marks, background, expected):
    labels = cutout(PICTURE, marks, box=BOX, background=background).labels
    assert np.array_equal(labels, np.where(DISC, *expected))


@pytest.mark.parametrize("box", [(0, 0, 220, 150), (-50, -50, 999.5, 999), (30, 30, 111, 111)])
def test_loose_and_tight_boxes(box):
    assert iou(cutout(PICTURE, box=box).foreground, DISC) > 0.99


@pytest.mark.parametrize("radius", [9, 400])
def test_large_pictures_are_cut_to_the_pixel(radius):
    rows, columns = np.ogrid[:1300, :1700]
    disc = np.hypot(rows - 600, columns - 900) < radius
    picture = np.where(disc, 170, 90) + np.random.default_rng(0).normal(0, 6, disc.shape)
    marks = np.zeros(disc.shape, np.uint8)
    marks[600, 896:904], marks[100, 100:900] = 1, 2
    assert iou(cutout(picture, marks).foreground, disc) > 0.995


@pytest.mark.parametrize(
    "picture",
    [
        PICTURE / 255,
        PICTURE * 1e-6,
        PICTURE + 1e4,
        (PICTURE * np.uint16(257)).astype(">u2"),
        np.asfortranarray(PICTURE),
        np.dstack([PICTURE, np.full(DISC.shape, 255, np.uint8)]),
        PICTURE[..., 0],
        Scan(np.moveaxis(PICTURE, 2, 0), channel_axis=0),
    ],
)
def test_forms_of_the_picture(picture):
    assert np.array_equal(cutout(picture, strokes() * 1.012).foreground, DISC)


def test_pixels_without_data_get_0_and_inputs_are_not_changed():
    picture, marks = PICTURE.astype(np.float32), strokes()
    picture[:, 150:] = np.nan
    picture.flags.writeable = marks.flags.writeable = False
    assert np.array_equal(cutout(picture, marks).labels, (2 - DISC) * (COLUMNS < 150))


def test_threads_do_not_matter_and_progress_is_told():
    picture, steps = photograph((DISC, (110, 120, 70)), noise=30), []
    with resources.threads(1):
        alone = cutout(picture, strokes(), progress=lambda *step: steps.append(step)).labels
    assert np.array_equal(alone, cutout(picture, strokes()).labels)
    assert iou(alone == 1, DISC) > 0.8
    assert steps == sorted(set(steps))
    assert steps[0][0] == 1


@pytest.mark.parametrize("shape", [(1, 2), (2, 1), (3, 3), (1, 40_000), (30, 30)])
def test_tiny_thin_and_blank_pictures(shape):
    marks = np.zeros(shape, int)
    marks.flat[0], marks.flat[-1] = 1, 2
    labels = cutout(np.zeros(shape), marks).labels
    assert (labels.flat[0], labels.flat[-1]) == (1, 2)
    assert np.isin(labels, [1, 2]).all()


def test_a_box_with_nothing_in_it_warns():
    with pytest.warns(UserWarning, match="no object"):
        assert (cutout(np.zeros((30, 30)), box=(5, 5, 20, 20)).labels == 2).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "scribbles, a box"),
        ({"scribbles": strokes(1, 0)}, "only the code 1"),
        ({"scribbles": strokes(0, 0)}, "no strokes"),
        ({"scribbles": strokes()[1:]}, r"\(149, 220\)"),
        ({"scribbles": strokes() * 0.7}, "0.7"),
        ({"scribbles": -strokes().astype(int)}, "-2"),
        ({"scribbles": COLUMNS}, "219 codes"),
        ({"scribbles": strokes(), "mask": ~DISC}, "code 1 lies on masked"),
        ({"scribbles": strokes(), "background": 3}, r"\[1, 2\]"),
        ({"box": (50, 50, 20, 80)}, "holds no pixel"),
        ({"box": (300, 0, 400, 80)}, "220 wide"),
        ({"box": (1, 2, 3)}, "four numbers"),
        ({"box": BOX, "background": 0}, "from 1"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        cutout(PICTURE, **options)


@pytest.mark.parametrize("bands", [4, 6, 30])
def test_an_object_is_found_where_one_band_rises_as_the_next_falls(bands):
    disc = np.hypot(*np.ogrid[-30:50, -45:45]) < 18
    stains = np.random.default_rng(0).normal(0, 0.4, (*disc.shape, bands))
    stains[..., 0] += disc
    stains[..., 1] += ~disc
    found = cutout(stains, box=(15, 4, 85, 70), channel_axis=-1)
    assert np.mean(found.foreground != disc) < 0.02
    assert found.rgba().shape == (*disc.shape, 4)
