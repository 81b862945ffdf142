"""The parts of the judge, against naive references."""

import itertools

import numpy as np
import pytest
from scipy import ndimage, special, stats

from mrfseg.models.components import Mixtures
from mrfseg.models.discovery import partitions
from mrfseg.models.discovery.judge import Hearing
from mrfseg.models.discovery.lattice import LAGS, Lattice
from mrfseg.models.discovery.proposals import N_CELLS, nearest, proposals
from mrfseg.models.discovery.views import views
from mrfseg.models.rims import without_rims


@pytest.mark.parametrize("k", [1, 2, 4])
def test_the_partitions_equal_brute_force(k):
    table = partitions.table_of(np.random.default_rng(k).random(36), 8)
    every = [np.array([0, *inner, 8]) for inner in itertools.combinations(range(1, 8), k - 1)]
    sums = [table[cuts[:-1], cuts[1:]].sum() for cuts in every]
    assert np.array_equal(partitions.best_cuts(table, k), every[np.argmax(sums)])
    assert partitions.totals(table, k)[k, -1] == pytest.approx(np.logaddexp.reduce(sums))
    expected = np.zeros_like(table)
    for cuts, chance in zip(every, special.softmax(sums), strict=True):
        expected[cuts[:-1], cuts[1:]] += chance
    assert np.allclose(partitions.chances(table, k), expected)
    assert partitions.places(*np.triu_indices(9, 1), 8).tolist() == list(range(36))


@pytest.mark.parametrize("shape", [(23, 31), (9, 10, 11)])
def test_pairs_are_counted_and_never_across_a_gap(shape):
    rng = np.random.default_rng(0)
    usable, cells = rng.random(shape) > 0.08, rng.integers(4, size=shape).astype(np.uint8)
    expected = np.zeros((len(LAGS), 4, 4))
    for place, (index, lag) in itertools.product(np.ndindex(shape), enumerate(LAGS)):
        for step in np.eye(len(shape), dtype=int):
            line = tuple(np.array(place)[:, None] + np.outer(step, range(lag + 1)))
            if np.all(np.max(line, axis=1) < shape) and usable[line].all():
                expected[index, cells[place], cells[line][-1]] += 1
    planes = rng.normal(size=(2, usable.size)).astype("f")
    tally = Lattice(usable).tally(planes, planes, cells.ravel(), 4)
    assert np.array_equal(tally.pairs, expected + expected.transpose(0, 2, 1))
    assert np.allclose(tally.means[1], planes[:, (usable & (cells == 1)).ravel()].mean(axis=1))


def test_smoothing_lets_nothing_through_a_gap():
    lattice = Lattice(np.tile(np.arange(21) != 10, (9, 1)))
    planes = np.tile(np.sign(np.arange(21, dtype="f") - 10), (1, 9))
    for step in (1, 2, 4):
        assert np.array_equal(lattice.smoothed(planes, step), planes)


@pytest.mark.parametrize("bands", [1, 3])
def test_nearest_centres(bands):
    points, centres = (
        np.random.default_rng(n).normal(size=(n, bands)).astype("f") for n in (999, 40)
    )
    expected = np.square(points[:, None] - centres).sum(axis=2).argmin(axis=1)
    assert np.array_equal(nearest(points.T, centres), expected)


def test_the_cues_have_no_units_and_no_orientation():
    image = np.random.default_rng(0).normal(np.arange(50) // 20, 0.3, (40, 50))
    one, other = (
        Hearing.of([each], Lattice(np.ones(each.shape, bool))).heard[0].cues
        for each in (image, 1000 * image[::-1].T + 5)
    )
    for own, turned in zip(one, other, strict=True):
        assert np.allclose(own, turned, atol=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_view_evens_out_noise_that_grows_with_the_signal(sign):
    rng, levels = np.random.default_rng(0), np.tile(np.arange(120) // 40, (90, 1))
    lattice = Lattice(np.ones(levels.shape, bool))
    plane = views([sign * 8.0**levels * rng.gamma(9, size=levels.shape)], lattice)[0].planes[0]
    deviations = [plane[levels.ravel() == level].std() for level in (1, 2)]
    assert deviations[1] < 1.5 * deviations[0]
    assert views([rng.normal(levels, 0.2)], lattice)[0].curve == 0


def test_the_space_of_bands_shrinks_what_varies_within_classes():
    rng, labels = np.random.default_rng(0), np.tile(np.arange(120) // 60, (90, 1))
    light = ndimage.gaussian_filter(rng.normal(0, 20, labels.shape), 2)
    bands = [light + rng.normal(tint * labels, 0.03) for tint in (0.4, 0, -0.4)]
    space = views(bands, lattice := Lattice(labels >= 0))[1]
    sharpest = next(proposals(space, lattice))
    shares = np.bincount(sharpest.cells, labels.ravel()) / np.bincount(sharpest.cells)
    assert len(shares) == N_CELLS and np.abs(shares - 0.5).min() > 0.45


def test_mixtures_are_densities_that_follow_skewed_classes():
    shapes, ranks = [stats.gamma(4), stats.norm(30, 2)], (np.arange(1024) + 0.5) / 1024
    points = np.array([[shape.ppf(ranks)] for shape in shapes])
    classes = Mixtures.fitted(points, np.array([9999, 9999]), np.full((2, 1, 1), 1e-4))
    line = np.linspace(-100, 100, 4001)
    densities = np.exp(-classes.costs([line], np.ones(len(line), bool))) / classes.scale
    assert np.trapezoid(densities, line) == pytest.approx([1, 1], abs=1e-3)
    for density, shape in zip(densities, shapes, strict=True):
        assert np.trapezoid(np.abs(density - shape.pdf(line)), line) < 0.1


@pytest.mark.parametrize("axis", [0, 1])
def test_only_thin_blends_between_their_two_classes_are_rims(axis):
    values = np.array([0, 0.8, 1.2, 2, 1, 2, 1, 1, 1, 0, 1, -1, 2, 0, 1])
    mended = np.array([0, 0.0, 2.0, 2, 1, 2, 1, 1, 1, 0, 1, -1, 2, 0, 1])
    image, expected = (np.moveaxis(np.tile(line, (3, 1)), 1, axis) for line in (values, mended))
    found = without_rims(image.round().astype(int), [image], np.arange(3.0)[:, None], 2)
    assert np.array_equal(found, expected)
