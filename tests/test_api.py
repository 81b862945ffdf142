"""What the public functions promise, in memory and by tiles alike."""

from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from scenes import accuracy, phantom, sparse_seeds
from scipy import ndimage

import mrfseg
from mrfseg import InputError, errors, samples
from mrfseg.io import Scan
from tests.tiled.small import small_tiles  # noqa: F401

CELLS, CELL_TRUTH = samples.cells()
either_way = pytest.mark.parametrize(
    "held", [np.asarray, lambda array: da.from_array(array, 90)], ids=["memory", "tiles"]
)


@pytest.fixture(scope="module")
def model():
    return mrfseg.segment(CELLS, 3).model


@either_way
@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_summary_is_measured_from_the_labelled_pixels(held, offset):
    image = ndimage.gaussian_filter(phantom((220, 240))[0], 1.5) + offset
    image = np.dstack([image, phantom((220, 240), seed=1)[0] + 5 * image])
    image[:30, :50] = np.nan
    result = mrfseg.segment(held(image), 3, channel_axis=-1, spacing=(2, 3))
    labels = np.asarray(result.labels)
    for entry in result.summary()["classes"]:
        own = image[labels == entry["label"]]
        assert (entry["pixels"], entry["size"]) == (len(own), 6 * len(own))
        assert entry["mean"] == pytest.approx(own.mean(axis=0), rel=1e-12)
        assert entry["sd"] == pytest.approx(own.std(axis=0), rel=1e-5)


@either_way
def test_a_class_without_pixels_has_no_mean(held, model):
    background = np.random.default_rng(0).normal(75, 20, (150, 150))
    first, *others = mrfseg.segment(held(background), model=model).summary()["classes"]
    assert first["mean"] == pytest.approx([background.mean()])
    assert [(each["pixels"], each["mean"], each["sd"]) for each in others] == [
        (0, [None], [None])
    ] * 2


def test_codes_too_large_for_a_table_are_measured():
    image, truth = phantom()
    seeds = np.array([0, 7, 2**31, 4 * 10**9])[sparse_seeds(truth, 30)]
    result = mrfseg.segment(image, seeds=seeds, features="values")
    assert result.counts.tolist() == [np.sum(result.labels == code) for code in result.classes]


@either_way
@pytest.mark.parametrize(
    "changed", [CELLS / 255, CELLS + 1000.0, CELLS * 257.0, -1.0 * CELLS - 300], ids=list("/+*-")
)
def test_a_model_refuses_an_image_on_another_scale(held, model, changed):
    with pytest.raises(InputError, match="does not describe this image"):
        mrfseg.segment(held(changed), model=model)


@pytest.mark.parametrize("code", [1, 2, 3])
def test_a_model_takes_one_class_alone_padding_and_blank_slices(model, code):
    values = np.resize(CELLS[code == CELL_TRUTH], (100, 100)).astype(float)
    assert np.mean(mrfseg.segment(values, model=model).labels == code) > 0.97
    values[:90] = -9999
    assert np.mean(mrfseg.segment(values, model=model).labels[90:] == code) > 0.9
    assert mrfseg.segment(np.zeros((50, 50)), model=model).labels.shape == (50, 50)


@pytest.mark.parametrize("method", ["meanfield", "graphcut", "icm"])
def test_refit_false_beside_a_model_is_the_default(method):
    known = mrfseg.Model(means=[75, 128, 181], covariances=30**2)
    plain, told = (
        mrfseg.segment(CELLS, model=known, method=method, refit=refit) for refit in (None, False)
    )
    assert plain.beta == told.beta and np.array_equal(plain.labels, told.labels)


@pytest.mark.parametrize("method", ["meanfield", "icm"])
def test_reusing_the_callers_arrays_changes_no_result(method):
    def outputs(reuse):
        image, priors = CELLS[:150, :150] + 50.0, np.eye(3)[CELL_TRUTH[:150, :150] - 1] + 2
        result = mrfseg.segment(image, priors=priors, bias_field=True, method=method)
        if reuse:
            image[:], priors[:] = 1, 1
        return result.fractions, result.corrected, result.probabilities, result.measurements.means

    assert all(map(np.array_equal, outputs(False), outputs(True)))


def banded(count, axis):
    rng = np.random.default_rng(count)
    spectra = rng.normal(0, 1, (4, count)) + rng.normal(0, 2, count)
    image = spectra[phantom((64, 60))[1]] + rng.normal(0, 0.3, (64, 60, count))
    return np.moveaxis(image, -1, axis)


@either_way
@pytest.mark.parametrize(("count", "axis"), [(12, -1), (7, 0), (12, 0), (100, -1)])
def test_bare_bands_are_not_taken_for_a_volume(held, count, axis):
    with pytest.raises(InputError, match="channel_axis"):
        mrfseg.segment(held(banded(count, axis)), 3)


@pytest.mark.parametrize("shape", [(8, 64, 64), (12, 60, 64), (64, 64, 20), (40, 40, 40)])
def test_volumes_need_no_word_even_if_they_fade(shape):
    image = phantom(shape, width=4)[0] * np.linspace(1, 0.8, shape[0])[:, None, None]
    assert mrfseg.segment(image, 3).labels.shape == shape


def test_a_mask_or_a_spacing_shows_that_a_thin_array_is_a_volume():
    image = phantom((64, 64, 12), width=4)[0]
    for hint in ({"mask": image > 0}, {"spacing": (1, 1, 5)}, {"channel_axis": None}):
        assert mrfseg.segment(image, 3, **hint).labels.shape == image.shape


def test_an_xarrays_band_dimension_holds_its_channels():
    xarray = pytest.importorskip("xarray")
    scene = xarray.DataArray(banded(12, 0), dims=("band", "y", "x"))
    mask = xarray.DataArray(np.tri(60, 64, 30, bool), dims=("x", "y"))
    expected = mrfseg.segment(scene.data, 3, channel_axis=0, mask=mask.data.T).labels
    assert np.array_equal(mrfseg.segment(scene, 3, mask=mask).labels, expected)


@either_way
def test_bands_without_any_data_are_left_out_and_named(held):
    image = banded(5, -1).repeat(2, axis=0)
    expected = mrfseg.segment(held(image[..., [0, 2, 4]]), 3, channel_axis=-1).labels
    image[..., [1, 3]] = np.nan
    result = mrfseg.segment(Scan(held(image), -1, band_names=tuple("abcde")), 3)
    assert np.array_equal(result.labels, expected)
    assert "Bands left out as wholly no-data: b, d." in result.notes
    assert result.summary()["classes"][0]["mean"][1] is None


def test_a_seed_error_gives_the_name_of_its_class():
    seeds = Scan(sparse_seeds(CELL_TRUTH, 9), class_names={2: "water"})
    with pytest.raises(InputError, match=r"class 2 \(water\)"):
        mrfseg.segment(CELLS, seeds=seeds, mask=CELL_TRUTH != 2)


def test_one_model_for_images_that_each_lack_a_class():
    (low, low_truth), (high, high_truth) = (phantom(k=2, sigma=0.2, seed=seed) for seed in (1, 2))
    model = mrfseg.fit(iter([low, high + 1]), 3, masks=[None, high_truth > 0])
    assert accuracy(mrfseg.segment(low, model=model).labels, low_truth) > 0.98
    assert accuracy(mrfseg.segment(high + 1, model=model).labels, high_truth + 1) > 0.98
    with pytest.raises(InputError, match=r"image 2: .*dimensions"):
        mrfseg.fit([low, np.ones((20, 20, 20))], 3)
    with pytest.raises(InputError, match="fewer masks"):
        mrfseg.fit([low, high], 3, masks=[None])


@either_way
def test_an_automatic_mask_leaves_out_the_air(held):
    grains, truth = phantom((240, 240), k=2, sigma=0.1, width=3)
    core = np.linalg.norm(np.indices(truth.shape) - 120, axis=0) < 100
    image = np.where(core, grains, np.random.default_rng(0).normal(1, 0.1, core.shape))
    result = mrfseg.segment(held(image), 2, mask="auto")
    assert np.mean((np.asarray(result.labels) > 0) == core) > 0.95
    shares = result.profile()["share_1"]
    assert np.isnan(shares[0]) and 0.2 < shares[120] < 0.8


def test_a_warning_points_at_the_callers_line_and_is_withheld_in_one_thread_only():
    with pytest.warns(mrfseg.SegmentationWarning) as caught, errors.withheld_warnings() as kept:
        errors.warn("ours")
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: errors.warn("another's")).result()
    assert (kept, [str(each.message) for each in caught]) == (["ours"], ["another's"])
    assert caught[0].filename == __file__


def test_images_with_different_empty_bands_share_no_model():
    first = np.random.default_rng(0).normal(np.indices((40, 40, 3))[0] > 19, 0.2)
    second = np.where([False, True, False], np.nan, first)
    with pytest.raises(mrfseg.InputError, match=r"image 2.*other bands are empty"):
        mrfseg.fit([first, second], 2, channel_axis=-1)
