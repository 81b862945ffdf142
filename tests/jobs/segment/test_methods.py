import json
import pickle

import numpy as np
import pytest
from scenes import accuracy, correlated_noise, phantom
from scipy import ndimage, stats

import mrfseg
from benchmarks import phantoms
from mrfseg.jobs.segment.methods import METHODS
from mrfseg.models.moments import Moments
from mrfseg.noise import measure_grain
from mrfseg.sampling import Sites

POTTS = ["meanfield", "graphcut", "icm"]


def test_moments_equal_numpys_and_join():
    rng = np.random.default_rng(1)
    points, members = rng.normal(size=(2, 500)), rng.random((3, 500))
    halves = [Moments.of(points[:, part], members[:, part]) for part in np.split(np.arange(500), 2)]
    counts, means, scatters = halves[0].joined(halves[1], 1)
    for k, weights in enumerate(members):
        assert np.allclose(means[k], np.average(points, axis=1, weights=weights))
        assert np.allclose(scatters[k] / counts[k], np.cov(points, aweights=weights, bias=True))


@pytest.mark.parametrize("setting", phantoms.SETTINGS, ids=str)
@pytest.mark.parametrize("method", POTTS)
def test_two_circles(method, setting):
    truth = phantoms.two_circles(phantoms.random_discs(7))
    result = mrfseg.segment(phantoms.noisy(truth, setting, 7), 2, method=method)
    assert accuracy(result.labels, truth) >= 0.99


@pytest.mark.parametrize("method", METHODS)
def test_the_result_is_whole(method):
    image, truth = phantom(sigma=0.25)
    mask = np.ones(image.shape, bool)
    mask[:10] = mask[40:50, 40:50] = False
    result = mrfseg.segment(image, 3, method=method, mask=mask, spacing=(2, 2))
    assert result.converged and np.isfinite(result.energies).all()
    assert accuracy(result.labels, truth * mask) > 0.93 and not result.labels[~mask].any()
    assert result.classes.tolist() == [1, 2, 3]
    assert np.allclose(result.model.means.ravel(), [1, 2, 3], atol=0.1)
    assert np.allclose(result.probabilities.sum(axis=-1), mask, atol=1e-5)
    assert accuracy(result.probabilities.argmax(axis=-1) + 1, result.labels) > 0.95
    assert result.volumes.sum() == 4 * mask.sum()
    assert json.loads(json.dumps(result.summary()))["masked_pixels"] == 1060
    assert np.array_equal(pickle.loads(pickle.dumps(result)).fractions, result.fractions)


@pytest.mark.parametrize("method", POTTS)
@pytest.mark.parametrize("connectivity", [1, 3])
def test_volumes_with_channels(method, connectivity):
    image, truth = phantom((24, 25, 26), sigma=0.6, width=4)
    image = np.stack([image, truth + np.random.default_rng(1).normal(0, 0.6, truth.shape)])
    result = mrfseg.segment(image, 3, method=method, connectivity=connectivity, channel_axis=0)
    assert accuracy(result.labels, truth) > 0.93


def test_ml_with_given_classes_takes_the_likeliest():
    image, _ = phantom(k=2, sigma=0.8)
    result = mrfseg.segment(image, model=mrfseg.Model([1, 2], [0.25, 1]), method="ml")
    expected = stats.norm([1, 2], [0.5, 1]).logpdf(image[..., None]).argmax(axis=-1) + 1
    assert np.array_equal(result.labels, expected)


def test_the_published_graph_cut_is_one_cut_on_fixed_classes():
    image, _ = phantom(k=2, sigma=0.6)
    model = mrfseg.Model([1, 2], 0.36)
    result = mrfseg.segment(image, model=model, method="graphcut", refit=False)
    costs = (image[..., None] - [1, 2]) ** 2 / 0.72
    assert np.array_equal(result.labels - 1, mrfseg.minimize(costs, result.beta).labels)
    assert np.array_equal(result.model.means, model.means)


@pytest.mark.parametrize("method", POTTS)
def test_beta_zero_gives_each_pixels_cheapest_label(method):
    image, _ = phantom()
    result = mrfseg.segment(image, 3, beta=0, method=method)
    odds = np.exp(-result.model.costs([image], np.isfinite(image))).T * result.model.weights
    assert accuracy(result.labels, odds.argmax(axis=-1).T + 1) > 0.9995


@pytest.mark.parametrize("start", ["modes", "kmeans", "random"])
def test_starts(start):
    image, _ = phantom(k=2, sigma=0.2)
    result = mrfseg.segment(image, 2, method="ml", start=start)
    assert np.allclose(result.model.means.ravel(), [1, 2], atol=0.02)


@pytest.mark.parametrize(
    ("variance", "expected"), [("class", [1, 9]), ("shared", [5, 5]), (2.5, [2.5, 2.5])]
)
def test_variance_rules(variance, expected):
    image = np.random.default_rng(0).normal(
        np.repeat([0, 20], 50), np.repeat([1, 3], 50), (99, 100)
    )
    covariances = mrfseg.segment(image, 2, variance=variance).model.covariances
    assert np.allclose(covariances.ravel(), expected, rtol=0.06)


def test_correlated_noise_keeps_a_tiny_class_and_thin_structure():
    rng = np.random.default_rng(0)
    truth = np.digitize(correlated_noise((60, 60, 40), 2.5, rng), [-2.3, 0.35]) + 1
    image = ndimage.gaussian_filter(np.array([0, 25.0, 70, 100])[truth], 0.6)
    result = mrfseg.segment(image + 5 * correlated_noise(truth.shape, 1, rng), 3)
    assert accuracy(result.labels, truth) > 0.9
    assert accuracy(result.labels, truth * (truth == 1)) > 0.7


@pytest.mark.parametrize("method", POTTS)
@pytest.mark.parametrize(("zoom", "order"), [(2, 0), (3, 1), (3, 3)])
def test_an_enlarged_image_is_segmented_nearly_as_well_as_the_original(method, zoom, order):
    truth = phantoms.two_circles()[::2, ::2]
    image = phantoms.noisy(truth, phantoms.UNIMODAL[3], 5)
    image = ndimage.zoom(image, zoom, order=order, mode="nearest", grid_mode=True)
    result = mrfseg.segment(image, 2, method=method)
    assert accuracy(result.labels, truth.repeat(zoom, axis=0).repeat(zoom, axis=1)) > 0.98
    assert result.model.grain > 2
    if method == "meanfield":
        saved = mrfseg.Model.from_json(result.model.to_json())
        assert np.array_equal(mrfseg.segment(image, model=saved).labels, result.labels)


@pytest.mark.parametrize(
    ("width", "blur", "coarse"), [(2, 1, False), (20, 0, False), (20, 1, True)]
)
def test_only_correlated_noise_on_thick_structure_has_a_grain(width, blur, coarse):
    _, truth = phantom((256, 256), k=2, width=width)
    image = truth + 0.5 * correlated_noise(truth.shape, blur, np.random.default_rng(0))
    grain = measure_grain([image], truth > 0)
    assert (grain.width > 1) == (grain.lag > 1) == coarse


def test_sites_never_look_across_a_gap():
    usable = np.random.default_rng(0).random((20, 30)) > 0.1
    sites = Sites(usable, np.random.default_rng(1))
    for lag in (-3, 1, 4):
        here, there = (np.column_stack(np.divmod(at, 30)) for at in (sites.at, sites.along(lag)))
        assert set((there - here).sum(axis=1)) == {0, lag}
        for low, high in zip(np.minimum(here, there), np.maximum(here, there), strict=True):
            assert usable[low[0] : high[0] + 1, low[1] : high[1] + 1].all()


def test_a_large_image_is_fitted_on_windows_and_a_corner_class_is_found():
    image, truth = phantom((1500, 1500), k=2, sigma=0.3, width=20)
    image[-70:, :70] += 5 - truth[-70:, :70]
    truth[-70:, :70] = 3
    labels = mrfseg.segment(image, 3).labels
    assert accuracy(labels, truth) > 0.99 and accuracy(labels, truth * (truth == 3)) > 0.99


def test_spacing_weakens_far_neighbours():
    rng = np.random.default_rng(0)
    truth = np.broadcast_to(rng.integers(1, 3, 30), (30, 30, 30))
    image, model = truth + rng.normal(0, 1.5, truth.shape), mrfseg.Model([1, 2], 2.25)
    thick, even = (
        accuracy(mrfseg.segment(image, model=model, beta=1, spacing=spacing).labels, truth)
        for spacing in ((1, 1, 5), (1, 1, 1))
    )
    assert thick > 0.94 > 0.9 > even


@pytest.mark.parametrize("method", ["meanfield", "graphcut"])
def test_bias_field(method):
    image, truth = phantom((128, 128), sigma=0.12, width=4)
    gain = 1 + 0.3 * np.sin(np.linspace(-2, 2, 128))[:, None] * np.linspace(-1, 1, 128)
    image = (image + 2) * gain
    result = mrfseg.segment(image, 3, bias_field=True, method=method)
    assert accuracy(result.labels, truth) > 0.99 > accuracy(mrfseg.segment(image, 3).labels, truth)
    assert np.abs(result.bias_field - gain).mean() < 0.01
    assert np.allclose(result.corrected * result.bias_field, image)
    again = mrfseg.segment(1.2 * image, model=result.model, bias_field=True)
    assert accuracy(again.labels, truth) > 0.99


def test_fractions_follow_mixed_pixels():
    _, fine = phantom((384, 384), k=2, width=8)
    share = (fine == 2).reshape(96, 4, 96, 4).mean(axis=(1, 3))
    result = mrfseg.segment(share + np.random.default_rng(0).normal(0, 0.07, share.shape), 2)
    errors = [np.std(planes[..., 1] - share) for planes in (result.fractions, result.probabilities)]
    assert errors[0] < 0.6 * errors[1]
    assert np.allclose(result.fractions.sum(axis=-1), 1)


def test_min_size():
    labels = mrfseg.segment(phantom()[0], 3, method="ml", min_size=12).labels
    for code in (1, 2, 3):
        assert np.bincount(ndimage.label(labels == code)[0].ravel())[1:].min() >= 12


@pytest.mark.parametrize("k", [2, 4])
def test_auto(k):
    image, truth = phantom((160, 160), k, sigma=0.5, width=10)
    assert accuracy(mrfseg.segment(image, "auto").labels, truth) > 0.97


def test_progress_can_cancel():
    def cancel(done, most):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        mrfseg.segment(phantom()[0], 3, progress=cancel)
