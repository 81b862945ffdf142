import numpy as np
import pytest
from scipy import ndimage
from skimage import color, data

from mrfseg.components import connected
from mrfseg.features import filters
from mrfseg.features.colour import to_lab
from mrfseg.features.contrast import edge_weights, over_mean, squared_steps
from mrfseg.features.texture import N_TEXTONS, textons, texture_contrast
from mrfseg.jobs.regions import graph, histograms
from mrfseg.jobs.regions.numbering import gapless, nearby, one_for_each_region
from mrfseg.jobs.regions.superpixels import superpixels

SHAPES = [(45, 67), (1, 600), (600, 1), (2, 300), (300, 2)]


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def test_lab_matches_scikit_image():
    rgb = noise(3, 50, 60) ** 2
    rgb[:, 0, :2] = 0, 1
    np.testing.assert_allclose(to_lab(rgb), color.rgb2lab(rgb, channel_axis=0), atol=0.02)


def test_grey_has_no_hue_however_it_is_stored():
    grey = noise(1, 30, 40)
    assert np.array_equal(to_lab(grey), to_lab(grey.repeat(3, 0)))
    assert not to_lab(grey)[1:].any()


@pytest.mark.parametrize("shape", SHAPES)
def test_blur_matches_scipy(shape):
    planes = noise(2, *shape)
    expected = ndimage.gaussian_filter(planes, 1.2, mode="nearest", radius=4, axes=(1, 2))
    np.testing.assert_allclose(filters.blur(planes, 1.2), expected, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_second_moments_are_products_of_central_differences(shape):
    planes = noise(3, *shape)
    down, across = (ndimage.correlate1d(planes, [-0.5, 0, 0.5], a, mode="nearest") for a in (1, 2))
    expected = np.sum([down * down, down * across, across * across], 1)
    np.testing.assert_allclose(filters.second_moments(planes), expected, atol=1e-6)
    np.testing.assert_allclose(filters.gradients(planes[0]), [down[0], across[0]], atol=1e-6)


def test_texture_contrast_is_twice_the_slope_of_a_ramp_and_high_in_stripes():
    columns = np.tile(np.arange(80, dtype=np.float32), (40, 1))
    np.testing.assert_allclose(texture_contrast(columns)[:, 15:-15], 0.02, rtol=1e-3)
    assert not texture_contrast(0 * columns).any()
    stripes = texture_contrast(50 + 40 * np.sin(columns))[:, 15:-15]
    np.testing.assert_allclose(stripes, 2 * 0.4 * np.sin(1) / 2**0.5, rtol=0.2)


def test_textons_tell_direction_and_strength_apart():
    rows, columns = np.indices((30, 30), np.float32)
    ramps = [0 * rows, 2 * rows, 2 * columns, 8 * columns, -8 * columns]
    flat, *sloped, reverse = (textons(ramp)[15, 15] for ramp in ramps)
    assert flat == 0 and len({flat, *sloped}) == 4 and reverse == sloped[-1]
    assert len(np.unique(textons(40 * noise(90, 90)))) == N_TEXTONS


def test_edge_weights_follow_the_formula_and_masked_pixels_do_not_set_their_scale():
    picture, mask = 100 * noise(2, 30, 40), np.indices((30, 40))[1] < 25
    picture[:, ~mask] *= 50
    squares = [np.square(np.diff(picture[..., :25], axis=axis)).sum(0) for axis in (1, 2)]
    mean, full = np.concatenate(squares, None).mean(), {(1, 0): 3, (0, 1): 5}
    steps = over_mean(squared_steps(picture, [*full]), mask)
    weights = edge_weights(steps, full, softness=2, floor=0.1)
    for offset, square in zip(full, squares, strict=True):
        expected = full[offset] * (0.1 + 0.9 * np.exp(-square / mean / 2))
        np.testing.assert_allclose(weights[offset][:, : square.shape[1]], expected, rtol=1e-5)
    assert not over_mean(squared_steps(np.ones((1, 5, 5)), [(0, 1)]))[0, 1].any()


def test_texture_contrast_matches_a_plain_version():
    lightness = 100 * ndimage.gaussian_filter(noise(40, 50), 1) ** 4
    gradient = np.array(filters.gradients(lightness / 100))
    axes = np.array([[np.cos(turn), np.sin(turn)] for turn in np.arange(8) * np.pi / 8])
    along = np.einsum("ad,dyx->ayx", axes, gradient)
    energy, last, undecided = np.square(gradient).sum(0), 1, True
    for sigma in np.arange(1, 8) / 2:
        dominant = filters.blur(along**2, sigma).argmax(0)[None]
        agreement = abs(filters.blur(along, sigma)) / (filters.blur(abs(along), sigma) + 1e-9)
        polarity = filters.blur(np.take_along_axis(agreement, dominant, 0)[0], 2 * sigma)
        energy = np.where(undecided, filters.blur(np.square(gradient).sum(0), sigma), energy)
        undecided, last = undecided & (abs(polarity - last) > 0.02), polarity
    assert np.isclose(texture_contrast(lightness), 2 * np.sqrt(energy), rtol=1e-3).mean() > 0.995


def test_new_labels_keep_what_numbers_they_can():
    labels, previous = np.int32([[[0, 0, 1, 0, 0, 0, -1]], [[4, 4, 2, 4, 4, 4, -1]]])
    split = one_for_each_region(labels, previous)
    assert split.tolist() == [[5, 5, 2, 4, 4, 4, -1]]
    assert gapless(split).tolist() == [[1, 1, 2, 0, 0, 0, -1]]


def test_nearby_reaches_one_cell_beyond_a_label():
    labels = np.zeros((30, 50), np.int32)
    labels[9, 20], labels[:, 32:] = 1, -1
    expected = np.zeros((3, 30, 50), bool)
    expected[0, :, :40] = expected[1, :24, 8:32] = True
    assert np.array_equal(nearby(labels, 3), expected)


def test_colour_histograms_are_sums_of_tents():
    bins = histograms.COLOUR_BINS
    places = noise(3, 30, 40) * (np.float32(bins)[:, None, None] - 1.001)
    groups = np.random.default_rng(1).integers(-1, 4, (30, 40), np.int32)
    tents = [
        (1 - abs(place[..., None] - np.arange(count))).clip(0)
        for place, count in zip(places, bins, strict=True)
    ]
    expected = np.einsum("yxg,yxl,yxa,yxb->glab", groups[..., None] == range(4), *tents)
    np.testing.assert_allclose(histograms.colour_histograms(places, groups, 4), expected, atol=1e-4)


def test_hellinger_matches_its_definition():
    counts = noise(20, 333) ** 4
    counts[0, 1:] = counts[1, 0] = 0
    ends = np.array(np.triu_indices(20, 1), np.int32)
    shares = counts / counts.sum(1, keepdims=True)
    expected = np.sqrt(1 - np.sqrt(shares[ends].prod(0)).sum(1))
    found = histograms.hellinger(counts, counts.sum(1), ends)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def graph_of(regions, values):
    count = regions.max() + 1
    boundary_of, ends = graph.distinct_pairs(regions.take(graph.cracks(regions)), count)
    lengths = graph.add_rows(np.ones((len(boundary_of), 1), np.float32), boundary_of, ends.shape[1])
    sums = graph.add_pixels([np.ones_like(values), values], regions, count)
    return graph.RegionGraph(ends, lengths, sums)


def lengths_by_pair(found):
    return dict(zip(map(tuple, found.ends.T.tolist()), found.boundary_sums[:, 0], strict=True))


def test_a_contracted_graph_counts_what_the_merged_picture_holds():
    rng = np.random.default_rng(0)
    regions, values = rng.integers(-1, 50, (30, 40), np.int32), noise(30, 40)
    owners = np.arange(50, dtype=np.int32) % 7
    merged = np.where(regions < 0, -1, owners[regions])
    contracted = graph_of(regions, values).contracted(owners, 7)
    pairs = np.sort(
        [np.append(merged[1:], merged[:, 1:]), np.append(merged[:-1], merged[:, :-1])], 0
    )
    ends, counts = np.unique(pairs[:, (pairs[0] >= 0) & (pairs[0] != pairs[1])], 0, 0, 1, axis=1)
    assert lengths_by_pair(contracted) == dict(zip(map(tuple, ends.T), counts, strict=True))
    expected = [values[merged == owner].sum() for owner in range(7)]
    np.testing.assert_allclose(contracted.region_sums[:, 1], expected, rtol=1e-5)


def test_a_background_takes_its_specks_in_a_few_rounds():
    regions = np.zeros((90, 90), np.int32)
    regions[1::3, 1::3] = np.arange(1, 901).reshape(30, 30)
    rounds = []

    def score(current):
        rounds.append(len(current.region_sums))
        return np.arange(current.ends.shape[1])

    assert not graph.merge(graph_of(regions, noise(90, 90)), score).any()
    assert len(rounds) < 8


def test_superpixels_are_connected_and_stay_inside_the_mask():
    lab = to_lab(np.moveaxis(data.astronaut()[:200, 100:300], 2, 0) / 255)
    mask = np.hypot(*(np.indices((200, 200)) - 100)) < 90
    pieces = superpixels(lab, mask, 150)
    assert np.array_equal(pieces >= 0, mask)
    assert pieces.max() + 1 == connected(pieces)[1] == 150
