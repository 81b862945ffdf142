import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage import data
from skimage.measure import label, regionprops

from mrfseg import InputError, io, regions
from mrfseg.features.colour import auto_contrast, to_lab
from mrfseg.features.texture import texture_contrast
from mrfseg.jobs.regions.mapml import CONSTANTS, map_ml
from mrfseg.metrics import region_scores
from mrfseg.resources import threads

COLOURS = np.array([[200, 40, 40], [40, 160, 60], [50, 60, 200], [220, 210, 80], [90, 90, 90]])
PHOTO = np.array(Image.fromarray(data.astronaut()).reduce(4))
LAB, EVERYWHERE = to_lab(auto_contrast(np.moveaxis(PHOTO, 2, 0))), np.ones(PHOTO.shape[:2], bool)
every_method = pytest.mark.parametrize("method", ["merge", "mapml", "mapml-original"])


def scene(height=90, width=120, noise=6):
    """Four quarters around a disc."""
    rows, columns = np.indices((height, width))
    truth = 2 * (rows >= height // 2) + (columns >= width // 2)
    truth[np.hypot(rows - height / 2, columns - width / 2) < height / 4] = 4
    rgb = COLOURS[truth] + np.random.default_rng(0).normal(0, noise, (height, width, 3))
    return rgb.clip(0, 255).astype(np.uint8), truth


def covering(truth, labels):
    return region_scores(truth, labels).covering


@every_method
@pytest.mark.parametrize("noise", [0, 6])
def test_a_plain_scene_is_found(method, noise):
    rgb, truth = scene(noise=noise)
    found = regions(rgb, method)
    assert found.count == 5 and found.converged
    assert covering(truth, found.labels) > 0.99


def test_flat_grey_steps_stay_apart():
    steps = np.tile(np.arange(300) // 50, (200, 1))
    assert np.array_equal(regions(steps).labels, steps + 1)


def test_textures_of_one_colour_are_told_apart():
    noise = np.random.default_rng(0).normal(size=(240, 360))
    left = np.indices(noise.shape)[1] < 180
    grain = np.where(left, gaussian_filter(noise, (0.5, 3)), gaussian_filter(noise, (3, 0.5)))
    assert covering(left, regions(grain).labels) > 0.9


@pytest.mark.parametrize("height", [150, 321, 500, 900])
def test_a_small_flat_disc_is_one_region(height):
    rows, columns = np.indices((height, height * 4 // 3)) / height
    disc = np.hypot(rows - 0.5, columns - 2 / 3) < 1 / 16
    assert np.array_equal(regions(COLOURS[1 * disc]).labels, disc + 1)


@every_method
@pytest.mark.parametrize("min_size", [100, 700])
def test_regions_are_connected_numbered_in_scan_order_and_large_enough(method, min_size):
    found = regions(PHOTO, method, min_size=min_size)
    assert np.array_equal(found.labels, label(found.labels, connectivity=1))
    assert found.count == found.labels.max() > 3
    assert found.sizes.min() >= min_size


def test_scale_moves_from_fine_to_coarse():
    counts = [regions(PHOTO, scale=scale, min_size=0).count for scale in (0.2, 1, 5, 1e9)]
    assert counts[0] > counts[1] > counts[2] > counts[3] == 1


def test_a_large_copy_gives_about_the_same_regions():
    picture = Image.fromarray(data.astronaut())
    large = regions(np.array(picture.resize((1536, 1536)))).labels
    assert covering(regions(np.array(picture)).labels, large[1::3, 1::3]) > 0.75


@every_method
def test_boundaries_of_a_large_picture_lie_on_its_own_pixels(method):
    rgb, truth = scene(1100, 1500)
    found = regions(rgb, method)
    assert found.count == 5
    assert covering(truth, found.labels) > 0.9995


@every_method
@pytest.mark.parametrize(
    "image",
    [np.full((50, 60, 3), 7), np.zeros((1, 1)), PHOTO[:9, :9], PHOTO[:1, :99], PHOTO[:99, :1]],
    ids=["constant", "one pixel", "small", "short row", "short column"],
)
def test_images_with_nothing_to_divide_are_one_region(method, image):
    assert np.array_equal(regions(image, method).labels, np.ones(image.shape[:2]))


@every_method
def test_a_single_row_or_column_is_divided(method):
    row = COLOURS[:3].repeat(200, 0)[None]
    assert regions(row, method).sizes.tolist() == [200] * 3
    assert regions(row.swapaxes(0, 1), method).sizes.tolist() == [200] * 3


@pytest.mark.parametrize("method", ["merge", "mapml"])
def test_storage_does_not_matter(method):
    expected = regions(PHOTO, method).labels
    frozen = PHOTO.copy()
    frozen.flags.writeable = False
    opaque = np.dstack([PHOTO, np.full(PHOTO.shape[:2], 255)])
    scan = io.Scan(np.moveaxis(PHOTO, 2, 0), channel_axis=0)
    for same in (frozen, np.asfortranarray(PHOTO), PHOTO.astype(">f8"), opaque, scan):
        assert np.array_equal(regions(same, method).labels, expected)
    for rescaled in (PHOTO / 255, PHOTO * np.uint16(257), PHOTO * 1e-6, PHOTO * 1e6, PHOTO + 1e4):
        assert covering(expected, regions(rescaled, method).labels) > 0.95
    grey = PHOTO[..., 1]
    as_rgb = np.dstack([grey] * 3)
    assert np.array_equal(regions(grey, method).labels, regions(as_rgb, method).labels)


@every_method
def test_threads_do_not_matter(method):
    with threads(1):
        alone = regions(PHOTO, method).labels
    with threads(4):
        assert np.array_equal(regions(PHOTO, method).labels, alone)


@every_method
@pytest.mark.parametrize("height", [90, 200])
def test_masked_pixels_get_0_and_have_no_pull(method, height):
    rgb, truth = scene(height)
    inside = np.ones(truth.shape, bool)
    inside[:20, :30] = inside[70, 100] = False
    expected = regions(rgb, method, mask=inside)
    assert np.array_equal(expected.labels > 0, inside)
    assert covering(truth[inside], expected.labels[inside]) > 0.99
    holed = np.where(inside[..., None], rgb, [np.nan, np.inf, 0])
    transparent = np.dstack([np.where(inside[..., None], rgb, 255), inside])
    for same in (holed, transparent, np.ma.masked_invalid(holed), io.Scan(rgb, 2, inside)):
        assert np.array_equal(regions(same, method).labels, expected.labels)
    assert np.isinf(holed).any()


@pytest.mark.parametrize("method", ["merge", "mapml"])
@pytest.mark.parametrize("spacing", [7, 5000])
def test_masks_too_fine_for_the_working_copy(method, spacing):
    rgb, _ = scene(900, 1200)
    inside = np.zeros(rgb.shape[:2], bool)
    inside[3::spacing, 3::spacing] = True
    found = regions(rgb, method, mask=inside)
    assert np.array_equal(found.labels > 0, inside) and found.count == inside.sum()


def test_specks_in_the_mask_leave_the_rest_its_regions():
    rgb, truth = scene(300, 400)
    inside = np.zeros(truth.shape, bool)
    inside[:200] = inside[::4, ::4] = True
    assert covering(truth[:200], regions(rgb, mask=inside).labels[:200]) > 0.99


def test_a_few_hot_pixels_do_not_darken_the_rest():
    rgb, truth = scene()
    rgb = rgb.astype(float)
    rgb[[5, 40, 80], [10, 100, 20]] = 25_000
    assert covering(truth, regions(rgb).labels) > 0.98


def test_measurements_and_pictures():
    rgb, _ = scene()
    found = regions(rgb, mask=np.indices((90, 120))[0] > 5)
    reference = regionprops(found.labels, rgb)
    np.testing.assert_equal(found.sizes, [region.area for region in reference])
    np.testing.assert_allclose(found.centres, [region.centroid for region in reference])
    np.testing.assert_allclose(found.means, [region.intensity_mean for region in reference])
    assert np.array_equal(found.mean_picture()[80, 110], found.means[-1].round())
    assert not found.mean_picture()[0].any()
    assert found.overlay()[80, 60].tolist() == [255, 255, 0]
    assert np.array_equal(found.overlay()[70:, 90:], rgb[70:, 90:])


def test_mapml_lowers_the_papers_energy():
    lab = LAB
    outcome = map_ml(lab, EVERYWHERE, min_size=0, constants="paper", max_iter=4)
    features = np.dstack([*lab, 255 * texture_contrast(lab[0])]).astype(float)
    labels = outcome.labelling.labels
    steps = np.concatenate([abs(np.diff(lab[0], axis=axis)) for axis in (0, 1)], None)
    unlike = np.concatenate([np.diff(labels, axis=axis) != 0 for axis in (0, 1)], None)
    smoothness = 2 * CONSTANTS["paper"].smoothness * np.exp(-steps / steps.mean())[unlike].sum()
    energy = np.square(features - outcome.classes.centres[labels]).sum() + smoothness
    assert outcome.energies[-1] == pytest.approx(energy, rel=1e-4)
    assert (np.diff(outcome.energies) < 0).all() and not outcome.converged


def test_only_the_original_gives_each_region_a_label():
    modified, original = (
        map_ml(LAB, EVERYWHERE, 30, original=each, n_labels=4).labelling.labels + 1
        for each in (False, True)
    )
    assert modified.max() <= 4 < label(modified, connectivity=1).max()
    assert len(np.unique(original)) == original.max() == label(original, connectivity=1).max()


@pytest.mark.parametrize(
    ("image", "settings", "message"),
    [
        (np.zeros((3, 20, 20)), {}, "channels last"),
        (np.zeros((0, 20)), {}, "shape"),
        (np.zeros(20), {}, "shape"),
        (io.Scan(np.zeros((20, 20, 4)), 2), {"method": "merge"}, "1 or 3 bands"),
        (io.Scan(np.zeros((20, 20, 20))), {}, "not a volume"),
        (PHOTO, {"size": 0}, "size must be"),
        (PHOTO, {"size": 50, "scale": 2}, "give one"),
        (PHOTO, {"size": 50, "method": "merge"}, "not a setting"),
        (np.zeros((20, 20), complex), {}, "real numbers"),
        (np.full((20, 20), np.nan), {}, "every pixel"),
        (PHOTO, {"mask": np.ones((3, 3))}, "mask has shape"),
        (PHOTO, {"method": "slic"}, "slic"),
        (PHOTO, {"scale": 0}, "scale"),
        (PHOTO, {"scale": np.nan}, "scale"),
        (PHOTO, {"min_size": -1}, "min_size"),
        (PHOTO, {"n_labels": 20}, "not a setting of the method merge"),
        (PHOTO, {"method": "mapml", "scale": 2}, "not a setting of the method mapml"),
        (PHOTO, {"method": "mapml", "n_labels": 2.5}, "n_labels"),
        (PHOTO, {"method": "mapml", "smoothness": -1}, "smoothness"),
        (PHOTO, {"method": "mapml", "constants": "mine"}, "constants"),
    ],
)
def test_bad_input_is_named(image, settings, message):
    with pytest.raises(InputError, match=message):
        regions(image, **settings)
