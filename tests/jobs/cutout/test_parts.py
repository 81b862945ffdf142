import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from scipy.stats import multivariate_normal

from mrfseg.features.contrast import squared_steps
from mrfseg.features.geodesic import geodesic_distances
from mrfseg.features.resample import resized, shape_with_voxels, shrunk_seeds
from mrfseg.grid import neighbour_offsets, pair_slices
from mrfseg.jobs.cutout.colours import ColourMixture, colour_costs
from mrfseg.models.gaussian import Gaussians


def test_geodesic_distances_are_dijkstras():
    rng = np.random.default_rng(0)
    picture, starts = rng.random((2, 31, 47)), rng.random((3, 31, 47)) < 0.005
    lengths = squared_steps(picture, neighbour_offsets(2, 2))
    index, colours = np.arange(31 * 47).reshape(31, 47), picture.reshape(2, -1)
    first, second = (
        np.concatenate([index[pair_slices(index.shape, offset)[end]].ravel() for offset in lengths])
        for end in (0, 1)
    )
    weights = np.square(colours[:, first] - colours[:, second]).sum(0)
    graph = coo_array((weights, (first, second)), (index.size,) * 2).tocsr()
    for found, start in zip(geodesic_distances(starts, lengths), starts, strict=True):
        expected = dijkstra(graph, False, index[start], min_only=True)
        np.testing.assert_allclose(found.ravel(), expected, rtol=1e-4)


def test_colour_costs_are_those_of_the_fitted_gaussians():
    rng = np.random.default_rng(0)
    clusters = [
        rng.normal(size=(size, 3)) @ rng.normal(size=(3, 3)) + centre
        for size, centre in ((600, 10), (200, 60))
    ]
    colours = np.concatenate(clusters).T
    split = ColourMixture(Gaussians.around(np.repeat([[10.0] * 3, [60] * 3], 4, 0)), np.ones(8))
    mixture = ColourMixture.fit(colours, np.ones(800, bool), split)
    densities = [
        multivariate_normal(each.mean(0), np.cov(each.T, bias=True) + 2 * np.eye(3)).logpdf(
            colours.T
        )
        + np.log(len(each) / 800)
        for each in clusters
    ]
    np.testing.assert_allclose(
        colour_costs([mixture], colours)[0], -np.max(densities, 0), atol=0.01
    )


def test_shrinking_loses_no_stroke_and_the_rarer_label_wins():
    seeds = np.random.default_rng(0).choice(np.int8([-1, 0, 1]), (60, 90), p=[0.8, 0.15, 0.05])
    cells = seeds.reshape(20, 3, 30, 3)
    assert np.array_equal(shrunk_seeds(seeds, (20, 30)), cells.max((1, 3)))


def test_a_volume_shrinks_to_the_means_of_its_blocks():
    volume = np.random.default_rng(0).random((1, 8, 9, 10), np.float32)
    means = volume.reshape(1, 4, 2, 3, 3, 5, 2).mean((2, 4, 6))
    np.testing.assert_allclose(resized(volume, (4, 3, 5))[0], means, rtol=1e-5)
    assert shape_with_voxels((10, 200, 200), (5, 1, 1), 25_000) == (10, 50, 50)
