import itertools
import os
import subprocess
import sys

import numpy as np
import potts_reference as reference
import pytest
from scipy import ndimage, optimize, special

import mrfseg
from mrfseg.potts.beta import pseudo_likelihood_beta
from mrfseg.potts.cuts import Cuts
from mrfseg.potts.icm import IteratedModes
from mrfseg.potts.meanfield import MeanField
from mrfseg.potts.prior import PottsPrior, couplings

GRIDS = [((23, 30), 1), ((23, 30), 2), ((7, 8, 9), 1), ((7, 8, 9), 3), ((1, 700), 1)]


def votes(planes, connectivity):
    footprint = ndimage.generate_binary_structure(planes.ndim - 1, connectivity).astype(float)
    footprint.flat[footprint.size // 2] = 0
    return ndimage.correlate(planes.astype(float), footprint[None], mode="constant")


def one_hot(labels, k):
    return np.equal.outer(np.arange(k), labels)


def problem(shape, connectivity, kind, beta):
    rng = np.random.default_rng(len(shape) + connectivity)
    costs = rng.normal(0, 1.5, (3, *shape)).astype(np.float32)
    costs[0][rng.random(shape) < 0.05] = np.inf
    labels = np.where(rng.random(shape) < 0.9, costs.argmin(axis=0), -1).astype(np.int32)
    return costs, labels, kind(couplings(len(shape), connectivity, None), shape, beta, np.ones(3))


@pytest.mark.parametrize(("shape", "connectivity"), GRIDS)
def test_icm_equals_the_naive_visiting_scheme(shape, connectivity):
    costs, labels, prior = problem(shape, connectivity, IteratedModes, 0.4)
    expected = labels.copy()
    for corner in itertools.product(range(3), repeat=len(shape)):
        cycle = tuple(slice(at, None, 3) for at in corner)
        best = (0.4 * votes(one_hot(expected, 3), connectivity) - costs).argmax(axis=0)
        expected[cycle] = np.where(labels >= 0, best, -1)[cycle]
    assert np.array_equal(prior.label(costs, labels).labels, expected)


@pytest.mark.parametrize(("shape", "connectivity"), GRIDS)
def test_mean_field_reaches_its_fixed_point(shape, connectivity):
    costs, labels, prior = problem(shape, connectivity, MeanField, 0.3 / connectivity)
    found = prior.label(costs, labels)
    posteriors = prior.probabilities(lambda: costs, found.labels)
    logits = prior.beta * votes(posteriors, connectivity) - costs
    expected = special.softmax(logits, axis=0) * (labels >= 0)
    assert np.abs(posteriors - expected).max() < 0.005
    assert np.array_equal(found.labels, np.where(labels >= 0, posteriors.argmax(axis=0), -1))


@pytest.mark.parametrize(
    ("shape", "connectivity"), [((300, 330), 1), ((300, 330), 2), ((40, 45, 50), 1)]
)
def test_sweeping_only_restless_runs_settles_a_strong_prior(shape, connectivity, monkeypatch):
    monkeypatch.setattr("mrfseg.potts.meanfield._STRIP_RUNS", 50)
    monkeypatch.setattr("mrfseg.potts.meanfield._FEWEST_SHARED_RUNS", 7)
    rng = np.random.default_rng(2)
    truth = ndimage.gaussian_filter(rng.normal(size=(3, *shape)), 4, axes=range(1, len(shape) + 1))
    image = rng.normal(truth.argmax(axis=0), 0.6)
    costs = (np.square(np.subtract.outer(range(3), image)) / 0.72).astype(np.float32)
    shares, found = couplings(len(shape), connectivity, None), []
    for threads in (1, 3):
        prior = MeanField(shares, shape, 3 / len(shares), np.ones(3))
        with mrfseg.threads(threads):
            found.append(prior.label(costs, np.zeros(shape, np.int32)).labels)
    assert prior.settled and np.array_equal(*found)
    posteriors = prior.posteriors()
    expected = special.softmax(prior.beta * votes(posteriors, connectivity) - costs, axis=0)
    assert np.mean(np.abs(posteriors - expected).max(axis=0) > 0.05) < 1e-3


def test_a_grain_divides_the_energy_that_mean_field_sees():
    costs, labels, fine = problem((23, 30), 1, MeanField, 1.5)
    coarse = MeanField(couplings(2, 1, None), (23, 30), 6.0, np.ones(3), grain=4)
    assert coarse.label(4 * costs, labels).energy == pytest.approx(
        4 * fine.label(costs, labels).energy
    )
    assert np.allclose(coarse.posteriors(), fine.posteriors(), atol=1e-4)


@pytest.mark.parametrize("kind", [PottsPrior, IteratedModes, MeanField, Cuts])
@pytest.mark.parametrize(("shape", "connectivity"), GRIDS[1:3])
def test_energy_and_conditionals(kind, shape, connectivity):
    costs, labels, prior = problem(shape, connectivity, kind, 0.5)
    found = prior.label(costs, labels)
    weights = dict.fromkeys(reference.offsets(len(shape), connectivity), 0.5)
    edges = reference.pairs(shape, weights, labels >= 0)
    energy = reference.energy(np.moveaxis(costs, 0, -1), edges, found.labels)
    assert found.energy == pytest.approx(energy, abs=1e-3)
    if kind is MeanField:
        return
    expected = special.softmax(0.5 * votes(one_hot(found.labels, 3), connectivity) - costs, axis=0)
    assert np.allclose(
        prior.probabilities(lambda: costs, found.labels), expected * (labels >= 0), atol=1e-5
    )


def test_spacing_divides_by_distance():
    assert couplings(3, 1, (2, 2, 10)) == {(1, 0, 0): 1, (0, 1, 0): 1, (0, 0, 1): 0.2}
    assert couplings(2, 2, (3, 4))[1, 1] == 0.6
    assert couplings(2, 2, None)[1, 1] == 1


def test_beta_maximises_the_pseudo_likelihood():
    labels = ndimage.median_filter(np.random.default_rng(0).integers(0, 3, (40, 40)), 2)
    counts = votes(one_hot(labels, 3), 2).reshape(3, -1)
    best = optimize.minimize_scalar(
        lambda beta: -special.log_softmax(beta * counts, axis=0)[labels.ravel(), range(1600)].sum()
    )
    assert pseudo_likelihood_beta(counts, labels.ravel(), 5) == pytest.approx(best.x, abs=1e-4)


@pytest.mark.parametrize(("checkered", "expected"), [(0, 5), (1, 0)])
def test_beta_is_bounded_where_there_is_no_root(checkered, expected):
    labels = np.indices((9, 9)).sum(axis=0) % 2 * checkered
    counts = votes(one_hot(labels, 2), 1).reshape(2, -1)
    assert pseudo_likelihood_beta(counts, labels.ravel(), 5) == expected


def potts_field(k, beta, connectivity, rng):
    """By Gibbs sampling."""
    labels = rng.integers(0, k, (150, 150))
    for _, row, column in itertools.product(range(40), range(2), range(2)):
        logits = beta * votes(one_hot(labels, k), connectivity)[:, row::2, column::2]
        labels[row::2, column::2] = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
    return labels


@pytest.mark.parametrize(
    ("k", "beta", "connectivity"), [(2, 0.4, 1), (3, 0.85, 1), (2, 0.3, 2), (3, 0.2, 2)]
)
def test_beta_is_recovered_from_simulated_fields(k, beta, connectivity):
    rng = np.random.default_rng(k)
    image = potts_field(k, beta, connectivity, rng) + rng.normal(0, 0.1, (150, 150))
    for options in ({}, {"method": "icm"}, {"method": "graphcut", "refit": False}):
        options |= {"connectivity": connectivity, "variance": "class"}
        found = mrfseg.segment(image, k, **options).beta
        assert found == pytest.approx(beta, rel=0.1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
@pytest.mark.parametrize("shape", [(300, 301), (41, 40, 43)])
def test_a_table_of_costs_gives_the_labels_and_energy_of_the_costs_themselves(shape, dtype):
    rng = np.random.default_rng(0)
    image = (ndimage.uniform_filter(rng.random(shape), 5) > 0.5) * 40 + rng.normal(90, 15, shape)
    image, mask = (image - 100 * (dtype == np.int16)).astype(dtype), rng.random(shape) < 0.9
    means = np.array([90, 130]) - 100 * (dtype == np.int16)
    options = {"model": mrfseg.Model(means, 15**2), "beta": 0.8, "mask": mask}
    tabled, plain = (mrfseg.segment(each, **options) for each in (image, image.astype(float)))
    assert np.array_equal(tabled.labels, plain.labels)
    assert np.array_equal(tabled.probabilities.argmax(axis=-1)[mask] + 1, tabled.labels[mask])
    costs = np.square(image[..., None] - means) / (2 * 15**2)
    excess = np.take_along_axis(costs, tabled.labels[..., None] // 2, -1)[..., 0] - costs.min(-1)
    codes = tabled.labels.astype(int)
    unlike = sum(
        np.sum(np.delete(codes, 0, axis) * np.delete(codes, -1, axis) == 2)
        for axis in range(len(shape))
    )
    assert tabled.energies[-1] == pytest.approx(excess[mask].sum() + 0.8 * unlike, rel=1e-4)


def test_mean_field_is_the_same_without_avx2_and_stays_within_its_arrays(tmp_path):
    script = (
        "import zlib, numpy as np, mrfseg; from mrfseg import samples;"
        "image, known = samples.cells()[0], mrfseg.Model([75, 128, 181], 900);"
        "cut = [image[:99, :130], image[:1], image[:60, :60].reshape(15, 16, 15)];"
        "found = [mrfseg.segment(i, model=known, beta=0.7, connectivity=2, channel_axis=None)"
        " for i in cut];"
        "print([zlib.crc32(each.probabilities.argmax(-1).astype('u1').data) for each in found])"
    )
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    printed = [
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables)
        for variables in ({}, plain)
    ]
    assert printed[0] == printed[1]
