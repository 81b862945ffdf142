import gc
import tracemalloc
import warnings

import numpy as np
import pytest
from scenes import accuracy, phantom

import mrfseg
from mrfseg import resources
from mrfseg.errors import SegmentationWarning

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
every_method = pytest.mark.parametrize("method", ["meanfield", "graphcut", "icm"])
may_warn = pytest.mark.filterwarnings("ignore::mrfseg.errors.SegmentationWarning")


@may_warn
@every_method
@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
def test_a_small_blob_among_zeros(method, scale):
    image = np.zeros((32, 32, 32))
    image[10:16, 10:16, 10:16] = np.random.default_rng(0).normal(1, 0.1, (6, 6, 6)) * scale
    result = mrfseg.segment(image, 3, method=method)
    assert np.array_equal(result.labels == 1, image == 0)
    assert np.isfinite(result.probabilities).all()


@may_warn
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("scattered", [False, True])
def test_no_class_lies_in_an_empty_stretch(k, scattered):
    rng = np.random.default_rng(0)
    image = np.r_[np.zeros(9500), rng.normal(0.8, 0.02, 500)]
    image = (rng.permutation(image) if scattered else image).reshape(100, 100)
    result = mrfseg.segment(image, k)
    assert np.array_equal(result.labels == 1, image == 0)
    assert np.abs(image.ravel() - result.model.means).min(axis=1).max() < 0.01


@every_method
@pytest.mark.parametrize("seed", range(3))
def test_more_classes_than_there_are_finishes_and_warns(method, seed):
    image, _ = phantom(k=2, sigma=0.2, seed=seed)
    with pytest.warns(SegmentationWarning, match="fewer than 3"):
        result = mrfseg.segment(image, 3, beta=10, method=method)
    assert result.classes.tolist() == [1, 2, 3] and result.probabilities.shape == (96, 96, 3)
    assert (np.diff(result.model.means.ravel()) >= 0).all()


@every_method
@pytest.mark.parametrize("far", [1e3, 1e30, -1e300])
def test_tight_classes_one_far_pixel_and_beta_50(method, far):
    image, truth = phantom(k=2, sigma=1e-3)
    image[40, 40] = far
    result = mrfseg.segment(image, 2, beta=50, method=method)
    assert result.probabilities.min() >= 0 and result.probabilities.max() <= 1
    assert np.allclose(result.probabilities.sum(axis=-1), 1, atol=1e-5)
    assert accuracy(result.labels, truth) > 0.998  # ICM rounds off some corners.


def test_redundant_bands_change_nothing():
    image, _ = phantom()
    expected = mrfseg.segment(image, 3).labels
    for bands in ([image] * 3, [np.full_like(image, 255), image], [image, 1 - 2 * image]):
        result = mrfseg.segment(np.stack(bands, axis=-1), 3, channel_axis=-1)
        assert np.array_equal(result.labels, expected)
        assert np.allclose(
            result.model.means[1], [band[expected == 2].mean() for band in bands], atol=0.02
        )


@every_method
@pytest.mark.parametrize(("count", "factor"), [(5, 100), (50, 100), (20, 8)])
def test_a_few_bright_pixels_do_not_merge_classes(method, count, factor):
    image, truth = phantom()
    image.flat[np.random.default_rng(0).choice(image.size, count)] = 2 * factor
    assert accuracy(mrfseg.segment(image, 3, method=method).labels, truth) > 0.97


def test_sparse_bright_spots_on_a_plain_background_are_a_class():
    rng = np.random.default_rng(0)
    spots = rng.random((128, 128)) < 0.002
    labels = mrfseg.segment(rng.normal(200.0 * spots, 1), 2).labels
    assert np.array_equal(labels == 2, spots)


@pytest.mark.parametrize("value", [-2000, 0, 2.5])
def test_padding_stays_out_of_the_fit_and_gets_label_0(value):
    image, truth = phantom((128, 128))
    image[:50], truth[:50] = value, 0
    result = mrfseg.segment(image, 3)
    assert accuracy(result.labels, truth) > 0.98
    assert np.array_equal(result.labels == 0, truth == 0)


@pytest.mark.parametrize("seed", range(8))
def test_padding_is_a_class_when_one_more_is_asked_for(seed):
    image, truth = phantom((128, 128), sigma=0.2, seed=seed)
    image[:50], truth[:50] = -1, 0
    assert accuracy(mrfseg.segment(image, 4).labels, truth + 1) > 0.99


def test_missing_pixels_get_0_and_have_no_pull():
    image, _ = phantom()
    mask = np.random.default_rng(1).random(image.shape) > 0.1
    expected = mrfseg.segment(np.where(mask, image, 1e20), 3, mask=mask)
    missing = np.where(mask, image, np.resize([np.nan, np.inf, -np.inf], image.shape))
    for given in (missing, np.ma.array(image, mask=~mask)):
        result = mrfseg.segment(given, 3)
        assert np.array_equal(result.labels, expected.labels)
        assert result.summary()["masked_pixels"] == np.count_nonzero(~mask)


@pytest.mark.parametrize("method", ["meanfield", "graphcut", "icm", "ml"])
@pytest.mark.parametrize("scattered", [False, True])
def test_three_close_values(method, scattered):
    truth = np.random.default_rng(0).integers(1, 4, (50, 50)) if scattered else phantom()[1]
    labels = mrfseg.segment(np.array([0, 0, 0.0007, 0.126])[truth], 3, method=method).labels
    assert np.array_equal(labels, truth)


def test_values_too_rare_for_the_sample():
    image = np.zeros((700, 700), np.uint8)
    image[3, 3], image[600, 9] = 1, 2
    assert np.array_equal(mrfseg.segment(image, 3).labels, image + 1)


@may_warn
@pytest.mark.parametrize("shape", [(1, 2), (1, 50), (50, 1), (2, 2), (1, 1, 9), (5, 1, 5)])
@pytest.mark.parametrize("method", ["meanfield", "graphcut", "icm", "ml"])
def test_tiny_images(shape, method):
    truth = np.arange(np.prod(shape)).reshape(shape) >= np.prod(shape) / 2
    image = truth + np.random.default_rng(0).normal(0, 0.01, shape)
    assert np.array_equal(mrfseg.segment(image, 2, method=method).labels, truth + 1)


def test_one_class():
    assert (mrfseg.segment(np.ones((9, 9)), 1).labels == 1).all()
    assert (mrfseg.segment(np.ones((9, 9)), "auto").labels == 1).all()


@may_warn
def test_300_classes_do_not_wrap():
    truth = np.arange(300).repeat(4).reshape(30, 40)
    labels = mrfseg.segment(truth, 300, max_iter=2).labels
    assert labels.dtype == np.uint16 and np.array_equal(labels, truth + 1)


@every_method
def test_threads_and_repeats_give_identical_labels(method):
    image, _ = phantom((600, 600), sigma=0.7)
    with resources.threads(1):
        alone = mrfseg.segment(image, 3, method=method).labels
    with resources.threads(3):
        assert np.array_equal(mrfseg.segment(image, 3, method=method).labels, alone)


def test_noise_draws_keep_the_class_order():
    _, truth = phantom()
    for seed in range(4):
        result = mrfseg.segment(np.random.default_rng(seed).normal(truth, 0.3), 3, rng=seed)
        assert accuracy(result.probabilities.argmax(axis=-1) + 1, truth) > 0.98
        assert np.allclose(result.model.means.ravel(), [1, 2, 3], atol=0.05)


@every_method
def test_converged_is_honest(method):
    image, _ = phantom(sigma=0.6)
    assert not mrfseg.segment(image, 3, method=method, max_iter=1).converged
    result = model = mrfseg.segment(image, 3, method=method)
    assert result.converged
    for _ in range(5):
        model = mrfseg.segment(image, model=model.model, refit=True)
    assert accuracy(model.labels, result.labels) > 0.99


@pytest.mark.parametrize("dtype", ["u1", ">i2", "u8", "f2", ">f4", np.longdouble])
def test_layout_and_type_do_not_matter(dtype):
    image = np.rint(phantom()[0] * 40 + 20)
    awkward = np.asfortranarray(image[::-1].astype(dtype))[::-1]
    awkward.flags.writeable = False
    assert np.array_equal(mrfseg.segment(awkward, 3).labels, mrfseg.segment(image, 3).labels)


@every_method
@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e4), (1e-30, 0), (1, 1e9)])
def test_scale_and_offset_do_not_matter(method, scale, offset):
    image, _ = phantom()
    labels = [mrfseg.segment(i, 3, method=method).labels for i in (image, image * scale + offset)]
    assert accuracy(*labels) > 0.9995


def test_full_range_uint16():
    image, truth = phantom()
    stretched = ((image - image.min()) / np.ptp(image) * 65535).astype(np.uint16)
    assert accuracy(mrfseg.segment(stretched, 3).labels, truth) > 0.98


IMAGE, TRUTH = phantom((20, 20))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image": np.ones((9, 9))}, "only 1 distinct value,"),
        ({"image": np.eye(9, dtype=bool)}, "only 2 distinct values"),
        ({"image": np.full((9, 9), np.nan)}, "no pixel"),
        ({"image": np.zeros((3, 64, 64))}, "channel_axis"),
        ({"image": np.zeros((64, 64, 4))}, "channel_axis"),
        ({"image": np.zeros((9, 9, 9, 9))}, "channel_axis"),
        ({"image": np.zeros(9)}, r"\(9,\)"),
        ({"image": np.zeros((0, 9))}, "empty"),
        ({"image": "scan.tif"}, "io.read"),
        ({"image": IMAGE * 1j}, "complex"),
        ({"image": np.broadcast_to(0.0, (10**6, 10**6))}, "GB"),
        ({"image": np.zeros((9, 9, 9)), "method": "mesh"}, "2-D"),
        ({"n_classes": None}, "give n_classes"),
        ({"n_classes": 0}, "not 0"),
        ({"n_classes": 2.5}, "not 2.5"),
        ({"n_classes": 10**6}, "limit"),
        ({"n_classes": 2, "seeds": TRUTH}, "n_classes is 2, but the seeds mark 3"),
        ({"seeds": TRUTH + 0.4}, r"whole numbers, but hold \d\.4"),
        ({"seeds": -TRUTH}, "-3"),
        ({"seeds": TRUTH[1:]}, r"\(19, 20\)"),
        ({"seeds": TRUTH, "mask": TRUTH != 2}, "class 2"),
        ({"priors": np.ones((20, 20))}, "priors must have shape"),
        ({"mask": np.full((20, 20), 0.5)}, "priors"),
        ({"beta": -1}, "-1"),
        ({"beta": np.nan}, "nan"),
        ({"spacing": (1, 0)}, r"\[1.0, 0.0\]"),
        ({"method": "magic"}, "'magic'"),
        ({"class_model": "magic"}, "'magic'"),
        ({"class_model": "student", "model": mrfseg.Model([1, 2, 3], 1)}, "has gaussian classes"),
        ({"variance": 0}, "not 0"),
        ({"connectivity": 3}, "not 3"),
        ({"init": TRUTH}, "earlier result"),
        ({"max_iter": 0}, "max_iter"),
        ({"model": "model.json"}, "Model.load"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(mrfseg.InputError, match=message):
        mrfseg.segment(**{"image": IMAGE, "n_classes": 3, **change})


def test_many_calls_leave_nothing_behind():
    model = mrfseg.segment(IMAGE, 3).model

    def calls(count):
        for _ in range(count):
            mrfseg.segment(IMAGE, model=model)
            mrfseg.minimize(np.ones((20, 20, 3)), 1)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    calls(1)
    tracemalloc.start()
    # On one thread, since a task that is still queued for another keeps its arrays alive.
    with warnings.catch_warnings(action="ignore"), resources.threads(1):
        before, after = calls(20), calls(150)
    tracemalloc.stop()
    assert after - before < 100_000
