import numpy as np
import pytest
from scipy import ndimage, special
from skimage import draw

from mrfseg import InputError, refine, resources
from mrfseg.io import Scan
from mrfseg.jobs.refine.lines import like_neighbours
from mrfseg.jobs.refine.speckle import in_blocks, measure_speckle


def blobs(shape=(96, 120), count=3, size=7):
    fields = np.random.default_rng(0).normal(size=(count, *shape))
    return ndimage.gaussian_filter(fields, size, axes=range(1, fields.ndim)).argmax(0) + 1


def noisy(truth, deviation, blur=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=truth.shape), blur)
    return truth + noise * deviation / noise.std()


def votes(image, truth):
    """As a forest does, five nearest seeds give hard zeros and too much confidence."""
    rng = np.random.default_rng(2)
    seeds = np.concatenate([rng.choice(image[truth == code], 30) for code in np.unique(truth)])
    nearest = np.abs(image[..., None] - seeds).argsort()[..., :5] // 30
    return np.eye(truth.max())[nearest].mean(-2)


def errors(labels, truth):
    return np.mean(labels != truth)


TRUTH = blobs()
IMAGE = noisy(TRUTH, 0.45)
VOTES = votes(IMAGE, TRUTH)
REFINED = refine(VOTES).labels


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize(
    ("truth", "deviation", "blur", "left"),
    [
        (TRUTH, 0.35, 0, 0.2),
        (TRUTH, 0.8, 0, 0.4),
        (TRUTH, 0.5, 0.8, 0.6),
        (blobs((24, 28, 32), size=3), 0.4, 0, 0.3),
        (blobs((40, 40, 40), size=4), 0.35, 0.8, 0.6),
    ],
)
def test_most_errors_go(truth, deviation, blur, left, guided):
    image = noisy(truth, deviation, blur)
    probabilities = votes(image, truth)
    labels = refine(probabilities, image if guided else None).labels
    assert errors(labels, truth) < left * errors(probabilities.argmax(-1) + 1, truth)


@pytest.mark.parametrize("guided", [False, True])
@pytest.mark.parametrize("padding", [0, 20])
@pytest.mark.parametrize(
    "truth",
    [blobs(size=1.5), blobs((24, 28, 32), size=1.2), 1 + (np.indices((90, 90)) % 15 == 7).any(0)],
)
def test_fine_structure_is_not_harmed(truth, padding, guided):
    image = np.pad(noisy(truth, 0.2), padding, constant_values=1)
    truth = np.pad(truth, padding, constant_values=1)
    probabilities = special.softmax(-12.5 * (image[..., None] - np.unique(truth)) ** 2, -1)
    labels = refine(probabilities, image if guided else None).labels
    assert errors(labels, truth) <= errors(probabilities.argmax(-1) + 1, truth)


@pytest.mark.parametrize("guided", [False, True])
def test_clean_labels_on_a_gradual_border_are_left_alone(guided):
    """The picture's one strong edge makes the border, which is as well placed as can be, faint."""
    ramp = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(60, 90)), 2)
    image = np.tanh(ramp / ramp.std()) + 40 * (np.indices(ramp.shape)[1] > 80)
    found = refine(special.expit(4 * ramp / ramp.std()), image if guided else None)
    assert found.changed == 0


def test_thin_lines_under_white_noise_are_not_taken_for_clumps():
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(256, 256)), 8)
    truth = 1 + (abs(field) < 0.005)
    probabilities = votes(noisy(truth, 0.3), truth)
    before = errors(probabilities.argmax(-1) + 1, truth)
    assert errors(refine(probabilities).labels, truth) < 0.6 * before


def test_a_rare_class_survives_a_doubtful_classifier():
    truth = 1 + (np.hypot(*np.indices((128, 128)) - 64) < 40)
    log_odds = noisy(truth, 1) - 1.5 + special.logit(np.mean(truth == 2))
    assert errors(refine(special.expit(log_odds)).labels, truth) < 0.1  # Erased, it would be 0.31.


@pytest.mark.parametrize("kind", ["grey", "last", "first", "scaled", "bytes", "hot pixel", "scan"])
def test_boundaries_move_to_the_images_edges(kind):
    columns = np.indices((64, 80))[1]
    truth = 1 + (columns >= 40)
    grey, flat = noisy(truth, 0.05), np.ones(truth.shape)
    image = {
        "grey": grey,
        "last": np.dstack([grey, flat, grey]),
        "first": np.stack([flat, grey]),
        "bytes": np.uint8(grey * 100),
        "scaled": grey * 1e-6,
        "hot pixel": grey + np.pad([[1000]], ((5, 58), (5, 74))),
        "scan": Scan(grey[None], channel_axis=0),
    }[kind]
    misplaced = special.expit((columns - 42.5) / 6)
    assert errors(refine(misplaced).labels, truth) > 0.03
    assert np.array_equal(refine(misplaced, image).labels, truth)


def test_a_sharp_but_misplaced_boundary_moves_too():
    columns = np.indices((64, 80))[1]
    truth = 1 + (columns >= 40)
    assert np.array_equal(
        refine(np.where(columns >= 42, 0.7, 0.3), noisy(truth, 0.05)).labels, truth
    )


def test_the_labels_minimise_the_stated_energy():
    probabilities = np.random.default_rng(0).dirichlet([1, 1], (3, 4))
    found = refine(probabilities, beta=0.3)
    every = (np.arange(1 << 12)[:, None] >> np.arange(12) & 1).reshape(-1, 3, 4)
    costs = found.smoothing.offsets - np.log(probabilities + 0.02)
    energies = np.where(every, costs[..., 1], costs[..., 0]).sum((1, 2))
    for first, second, weight in [
        (every[:, 1:], every[:, :-1], 1),
        (every[..., 1:], every[..., :-1], 1),
        (every[:, 1:, 1:], every[:, :-1, :-1], 0.5**0.5),
        (every[:, 1:, :-1], every[:, :-1, 1:], 0.5**0.5),
    ]:
        energies += 0.3 * weight * (first != second).sum((1, 2))
    assert np.array_equal(found.labels, every[energies.argmin()] + 1)


def test_beta_is_reported_and_obeyed():
    found = refine(VOTES, IMAGE)
    assert found.changed == np.count_nonzero(found.labels != VOTES.argmax(-1) + 1)
    with resources.threads(1):
        assert np.array_equal(refine(VOTES, IMAGE, beta=found.beta).labels, found.labels)
    assert np.array_equal(refine(VOTES, IMAGE, beta=0).labels, VOTES.argmax(-1) + 1)


@pytest.mark.parametrize(
    "probabilities",
    [
        VOTES * 100,
        np.rint(VOTES * 255).astype(np.uint8),
        np.rint(VOTES * 5).astype(">i2"),
        np.asfortranarray(VOTES, np.float16),
        VOTES - 1e-7,
        Scan(np.moveaxis(VOTES, -1, 0), channel_axis=0),
    ],
)
def test_scales_and_layouts(probabilities):
    assert errors(refine(probabilities).labels, REFINED) < 0.002


def test_one_hot_input():
    assert errors(refine(np.eye(3, dtype=bool)[VOTES.argmax(-1)]).labels, TRUTH) < 0.06
    assert np.array_equal(refine(np.eye(3)[TRUTH - 1]).labels, TRUTH)


@pytest.mark.parametrize("scale", [1, 100, 255, 65535])
def test_a_single_plane_is_the_foreground(scale):
    plane = VOTES[..., 0]
    assert errors(refine(plane * scale).labels, refine(np.dstack([1 - plane, plane])).labels) < 1e-3


def test_a_volume_of_foreground_probabilities():
    truth = blobs((20, 24, 28), 2, 3)
    image = noisy(truth, 0.4)
    plane = special.expit(6 * (image - 1.5))
    assert errors(refine(plane, image).labels, truth) < 0.03
    assert errors(refine(plane[..., None]).labels, truth) < 0.03
    with pytest.raises(InputError, match="None"):
        refine(plane)


def test_channels_of_unsigned_integers_weigh_as_floats_do():
    image = np.uint8((IMAGE * 40 + 50).clip(0, 255))
    assert refine(VOTES, image).smoothing == refine(VOTES, image * 1.0).smoothing


def test_no_data_gets_0_and_classes_name_the_planes():
    probabilities, image, mask = VOTES.copy(), IMAGE.copy(), np.ones(TRUTH.shape, bool)
    probabilities[:2], probabilities[2:4, :, 1], image[4:6] = 0, np.nan, np.inf
    probabilities[6:8], mask[6:8] = -9999, False
    probabilities.flags.writeable = image.flags.writeable = False
    labels = refine(probabilities, image, mask=mask, classes=[30, 10, 300]).labels
    assert not labels[:8].any()
    assert errors(labels[8:], np.choose(TRUTH[8:] - 1, [30, 10, 300])) < 0.05


def test_thick_slices_are_smoothed_each_by_itself():
    truth = np.stack([TRUTH, TRUTH[::-1], TRUTH[:, ::-1]] * 2)
    probabilities = votes(noisy(truth, 0.35), truth)
    assert errors(refine(probabilities, spacing=(8, 1, 1)).labels, truth) < 0.04


def test_speckle_of_independent_errors_is_what_theory_says():
    labels = np.int32(np.random.default_rng(0).random((1, 500, 500)) < 0.05)
    speckle = measure_speckle(in_blocks(labels, 2, -1))
    assert speckle == pytest.approx((2 * 0.05 * 0.95, 0.5 / 0.95), rel=0.08)


@pytest.mark.parametrize("grid", [(1, 1), (1, 50), (2, 2), (1, 9, 9), (3, 1, 2)])
def test_tiny_and_thin_grids(grid):
    assert (refine(np.full((*grid, 2), [0.2, 0.8]), np.ones(grid)).labels == 2).all()


@pytest.mark.parametrize(
    ("probabilities", "options", "message"),
    [
        (np.log(VOTES + 0.01), {}, "softmax"),
        (np.log(VOTES + 0.01) + 5, {}, "softmax"),
        (np.moveaxis(VOTES, -1, 0), {}, "first axis"),
        (IMAGE.clip(0), {}, "any scale"),
        (TRUTH - 2, {}, "mask any no-data"),
        (VOTES, {"seeds": 5 * (TRUTH == 1)}, "seeds hold 5"),
        (VOTES, {"seeds": TRUTH.T}, "seeds must have shape"),
        (VOTES, {"stride": 8}, "needs an image"),
        (VOTES, {"image": IMAGE, "stride": 0}, "stride must be"),
        (VOTES[2:], {"image": IMAGE}, "must be the same, or"),
        (VOTES[::8, ::8], {"image": IMAGE.T}, "transposed"),
        (VOTES[::8, ::8], {"image": IMAGE, "stride": 4}, "does not fit a stride"),
        (VOTES[0, 0], {}, "shape"),
        (VOTES * np.nan, {}, "every pixel"),
        (VOTES, {"image": IMAGE.T}, r"\(120, 96\)"),
        (VOTES, {"image": VOTES, "channel_axis": 0}, r"\(120, 3\)"),
        (VOTES, {"mask": np.ones((3, 3))}, "mask"),
        (VOTES, {"beta": -1}, "-1"),
        (VOTES, {"classes": [0, 1, 2]}, "from 1"),
        (VOTES, {"classes": [1, 2]}, "3 different"),
        (VOTES, {"spacing": (1, 0)}, "spacing"),
    ],
)
def test_bad_input_is_named(probabilities, options, message):
    with pytest.raises(InputError, match=message):
        refine(probabilities, **options)


def drawn_lines(kind):
    marked, rng = np.zeros((128, 128), bool), np.random.default_rng(0)
    if kind == "straight":
        marked[64] = True
    elif kind == "grid":
        marked[::6] = marked[:, ::9] = True
    elif kind == "circle":
        marked[draw.circle_perimeter(64, 64, 40)] = True
    elif kind == "dashes":
        marked[::16] = np.arange(128) % 12 < 6
    elif kind == "crossing":
        for ends in rng.integers(0, 128, (8, 4)):
            marked[draw.line(*ends)] = True
    else:
        marked = np.zeros((30, 30, 30), bool)
        marked[draw.line_nd((0, 3, 1), (29, 25, 20))] = marked[5, 20] = True
    return marked


@pytest.mark.parametrize("kind", ["straight", "grid", "circle", "dashes", "crossing", "volume"])
@pytest.mark.parametrize("confidence", [0.6, 0.95, 1])
@pytest.mark.parametrize("guided", [False, True])
def test_clean_lines_of_one_pixel_stay(kind, confidence, guided):
    marked = drawn_lines(kind)
    plane = np.where(marked, confidence, 1 - confidence)[..., None]
    found = refine(plane, noisy(marked, 0.1) if guided else None)
    assert np.array_equal(found.labels, marked + 1)


@pytest.mark.parametrize("kind", ["straight", "circle", "crossing", "volume"])
def test_specks_go_and_the_lines_among_them_stay(kind):
    marked = drawn_lines(kind)
    specks = np.random.default_rng(1).random(marked.shape) < 0.01
    found = refine(np.where(marked | specks, 0.95, 0.05)[..., None]).labels == 2
    assert found[marked].mean() > 0.95
    assert found[specks & ~marked].mean() < 0.2


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_like_neighbours_are_counted_as_a_filter_does(ndim):
    labels = np.random.default_rng(0).integers(-1, 3, (6, 7, 40), np.int32)
    size = (1,) * (3 - ndim) + (3,) * ndim
    expected = ndimage.generic_filter(
        labels,
        lambda near: np.sum(near == near[len(near) // 2]) - 1,
        size,
        mode="constant",
        cval=-1,
    )
    assert np.array_equal(like_neighbours(labels, ndim)[0][labels >= 0], expected[labels >= 0])


def test_doubtful_clumps_in_large_regions_go():
    """As a forest on filters leaves them in a mosaic of textures."""
    truth, rng = blobs((256, 256), 4, 40), np.random.default_rng(0)
    clumps = ndimage.gaussian_filter(rng.normal(size=(256, 256, 4)), (3, 3, 0))
    errors_made = 0.45 * clumps / clumps.std() + rng.normal(0, 0.15, clumps.shape)
    probabilities = special.softmax(1.5 * (np.eye(4)[truth - 1] + errors_made), -1)
    assert errors(probabilities.argmax(-1) + 1, truth) > 0.12
    assert errors(refine(probabilities).labels, truth) < 0.04


@pytest.mark.parametrize("beta", [None, 0, 50])
def test_seeds_are_kept(beta):
    seeds = np.random.default_rng(0).choice(4, TRUTH.shape, p=[0.97, 0.01, 0.01, 0.01])
    mask = np.indices(TRUTH.shape)[0] > 3
    found = refine(VOTES, IMAGE, seeds=seeds, beta=beta, mask=mask)
    marked = (seeds > 0) & mask
    assert np.array_equal(found.labels[marked], seeds[marked])
    assert (found.probabilities[marked].max(-1) == 1).all()
    assert np.array_equal(found.labels > 0, mask)


def test_a_stroke_pulls_its_doubtful_surroundings():
    plane = np.full((40, 40), 0.49)
    seeds = np.zeros((40, 40), int)
    seeds[10:30, [10, 29]] = seeds[[10, 29], 10:30] = 2
    assert (refine(plane, seeds=seeds, beta=1).labels[10:30, 10:30] == 2).all()


def test_seeds_name_the_planes_of_the_classifier_that_they_trained():
    seeds = np.choose(TRUTH - 1, [10, 20, 255]) * (np.indices(TRUTH.shape)[0] == 40)
    found = refine(VOTES, seeds=seeds)
    assert errors(found.labels, np.choose(TRUTH - 1, [10, 20, 255])) < 0.05


@pytest.mark.parametrize("codes", [(1, 2, 3), (10, 20, 255), (11, 41, 95), (7, 300, 70000)])
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_a_map_of_labels_keeps_its_codes(codes, dtype):
    labels = np.choose(VOTES.argmax(-1), codes).astype(dtype)
    labels[:5] = 0
    found = refine(labels)
    assert found.classes.tolist() == [*codes] and not found.labels[:5].any()
    assert errors(found.labels[5:], np.choose(TRUTH[5:] - 1, codes)) < 0.06


def test_a_volume_of_labels():
    truth = blobs((24, 28, 32), size=3)
    labels = np.where(np.random.default_rng(0).random(truth.shape) < 0.1, truth % 3 + 1, truth)
    assert errors(refine(labels).labels, truth) < 0.04


def test_a_map_of_one_class_and_a_seed_of_another():
    labels, seeds = np.full((9, 9), 5), np.pad([[8]], 4)
    assert refine(labels).probabilities.shape == (9, 9, 1)
    assert np.array_equal(refine(labels, seeds=seeds).labels, np.maximum(labels, seeds))


def test_votes_in_a_single_plane_of_bytes_are_not_labels():
    assert refine(np.rint(VOTES[..., 0] * 255).astype(np.uint8)).classes.tolist() == [1, 2]


def test_the_probabilities_agree_with_the_labels_and_beat_the_input():
    mask = np.indices(TRUTH.shape)[0] > 3
    found, true = refine(VOTES, IMAGE, mask=mask), np.eye(3)[TRUTH - 1]
    assert np.array_equal(found.probabilities.argmax(-1)[mask] + 1, found.labels[mask])
    np.testing.assert_allclose(found.probabilities.sum(-1), mask, atol=1e-5)
    assert np.square(found.probabilities - true)[mask].sum() < np.square(VOTES - true).sum() / 4
    np.testing.assert_allclose(refine(VOTES, beta=0).probabilities, VOTES, atol=1e-6)


def test_a_result_does_not_change_with_the_callers_arrays():
    planes, image = VOTES.copy(), IMAGE.copy()
    found, expected = refine(planes, image), refine(VOTES, IMAGE)
    planes[:], image[:] = 0, 0
    assert np.array_equal(found.probabilities, expected.probabilities)
    assert found.summary()["classes"][0]["mean"] == [pytest.approx(IMAGE[found.labels == 1].mean())]


def test_a_speckled_zero_is_a_class_and_keeps_its_code():
    noisy_labels = VOTES.argmax(-1)
    found = refine(noisy_labels)
    assert np.mean(found.labels == refine(noisy_labels + 1).labels - 1) > 0.99
    assert errors(found.labels, TRUTH - 1) < 0.06 and "Code 0" in found.notes[0]
    assert found.classes.tolist() == [1, 2] and found.probabilities.shape[-1] == 2


def test_scattered_gaps_stay_no_data_unless_zero_is_listed():
    gaps = np.random.default_rng(0).random(TRUTH.shape) < 0.03
    assert np.array_equal(refine(TRUTH * ~gaps).labels == 0, gaps)
    assert np.mean(refine(TRUTH * ~gaps, classes=[0, 1, 2, 3]).labels == 0) < 0.003


def test_the_background_of_a_coarse_map_moves_to_the_edges():
    radius = np.hypot(*np.indices((128, 128)) - 61)
    truth = (radius < 45).astype(int) + (radius < 22)
    image = np.random.default_rng(0).normal(truth, 0.1)
    assert errors(refine(truth[8::16, 8::16], image).labels, truth) < 0.02
