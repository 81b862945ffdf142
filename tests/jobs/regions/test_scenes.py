import csv
from pathlib import Path

import numpy as np
import pytest
import rasterio
from scipy import ndimage
from skimage.measure import label
from typer.testing import CliRunner

from mrfseg import InputError, io, regions
from mrfseg.cli import app
from mrfseg.metrics import region_scores


def fields(bands, side=12, count=12, noise=0.03):
    """A patchwork of square fields, each with a spectrum of its own."""
    rng = np.random.default_rng(0)
    truth = np.arange(count**2).reshape(count, count).repeat(side, 0).repeat(side, 1)
    image = rng.random((count**2, bands))[truth] + rng.normal(0, noise, (*truth.shape, bands))
    return image.astype(np.float32), truth


def covering(truth, labels):
    return region_scores(truth, labels).covering


def write_map(path, image, names=None):
    profile = {"crs": "EPSG:32617", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4e6)}
    height, width, count = image.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype="float32", **profile
    ) as file:
        file.write(np.moveaxis(image, 2, 0))
        if names:
            file.descriptions = names


@pytest.mark.parametrize("bands", [2, 4])
@pytest.mark.parametrize("noise", [0, 8])
def test_a_last_band_that_is_data_is_not_taken_for_alpha(bands, noise):
    image = np.full((60, 80, bands), 90.0)
    image[:, :30, -1], image[:, 30:, -1] = 0, 180
    image += np.random.default_rng(0).normal(0, noise, image.shape)
    found = regions(image.clip(0, 255).astype(np.uint8))
    assert found.sizes.tolist() == [1800, 3000]
    assert found.means.shape == (2, bands)


def test_a_feathered_alpha_is_still_alpha():
    alpha = (40 - np.hypot(*np.indices((90, 90)) - 45)).clip(0, 5) * 51
    found = regions(np.dstack([np.full((90, 90, 3), 70), alpha]).astype(np.uint8))
    assert np.array_equal(found.labels, alpha >= 1)


@pytest.mark.parametrize("bands", [4, 12, 100])
def test_every_field_is_found_with_any_bands(bands):
    image, truth = fields(bands)
    assert covering(truth, regions(image, channel_axis=-1).labels) > 0.93


def test_a_map_of_three_bands_is_a_scene(tmp_path):
    image, truth = fields(3, side=5, count=60)
    write_map(tmp_path / "map.tif", image)
    found = regions(io.read(tmp_path / "map.tif"))
    assert found.method == "scene" and found.count > 1500
    assert covering(truth, regions(io.read(tmp_path / "map.tif"), size=25).labels) > 0.9


def test_a_bare_picture_of_small_things_is_not_one_region():
    image, truth = fields(3, side=4, count=100)
    assert regions(image, "merge").count == 1
    assert regions(image, min_size=0).count > truth.max() / 10


def test_lines_of_one_pixel_survive_in_a_large_scene():
    image = np.random.default_rng(0).normal(size=(700, 900, 5)).astype(np.float32)
    image[300] += 8
    assert regions(image).sizes[[0, -1]].tolist() == [300 * 900, 399 * 900]


@pytest.mark.parametrize("size", [20, 300])
def test_size_is_the_mean_area(size):
    image = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(120, 150)), 2)
    found = regions(image, size=size)
    assert found.sizes.mean() == size
    assert np.array_equal(found.labels, label(found.labels, connectivity=1))


def test_scale_moves_from_fine_to_coarse():
    image, _ = fields(5)
    counts = [regions(image, scale=scale).count for scale in (1e-4, 1, 4, 1e9)]
    assert counts[0] > counts[1] > counts[2] > counts[3] == 1


def test_units_layout_and_constant_bands_do_not_matter():
    image, _ = fields(5)
    expected = regions(image).labels
    for same in (image * [1e-6, 1e6, 1, 3, 9] + [0, 0, 100, 0, 0], image[..., [0, 1, 2, 3, 4]]):
        assert covering(expected, regions(same).labels) > 0.99
    assert np.array_equal(regions(np.dstack([image, 0 * expected])).labels, expected)
    assert np.array_equal(regions(np.moveaxis(image, 2, 0), channel_axis=0).labels, expected)
    for first in (1, 5):
        with pytest.raises(InputError, match="channel_axis=0"):
            regions(np.moveaxis(image, 2, 0)[:first])


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (30, 30)])
def test_nothing_to_divide(shape):
    assert (regions(np.ones((*shape, 5)), channel_axis=-1).labels == 1).all()


def test_no_data_gets_0_and_statistics_are_numpys():
    image, truth = fields(5)
    image[:30, :50, 2] = image[100, 100] = np.nan
    inside = np.isfinite(image).all(2)
    found = regions(image)
    assert np.array_equal(found.labels > 0, inside)
    assert covering(truth[inside], found.labels[inside]) > 0.93
    members = [image[found.labels == code].astype(float) for code in range(1, found.count + 1)]
    np.testing.assert_allclose(found.means, [each.mean(0) for each in members])
    np.testing.assert_allclose(found.deviations, [each.std(0) for each in members])
    assert found.overlay().shape == found.mean_picture().shape == (*truth.shape, 3)


def test_the_command_names_each_bands_statistics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    image, _ = fields(5)
    write_map("map.tif", image, ["blue", "green", "red", "nir", "swir"])
    arguments = "regions map.tif --bands 4,3,2 --size 144 -o l.tif --table t.csv --report r.html"
    result = CliRunner().invoke(app, arguments.split())
    assert "144 regions by scene" in result.stdout, result.output
    labels = io.read("l.tif").data
    row = list(csv.DictReader(Path("t.csv").read_text("utf-8-sig").splitlines()))[6]
    assert float(row["mean_nir"]) == pytest.approx(image[labels == 7, 3].mean())
    assert float(row["sd_green"]) == pytest.approx(image[labels == 7, 1].std())
