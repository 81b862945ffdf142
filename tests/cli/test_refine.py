import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from scipy.special import softmax
from typer.testing import CliRunner

import mrfseg
from mrfseg.cli import app

TRUTH = np.indices((60, 90))[1] // 30 + 1
IMAGE = np.float32(TRUTH + np.random.default_rng(0).normal(0, 0.4, TRUTH.shape))
PLANES = np.float32(softmax(-3 * (IMAGE[..., None] - [1, 2, 3]) ** 2, -1))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("planes.npy", PLANES)
    np.save("logits.npy", np.log(PLANES))
    tifffile.imwrite("pages.tif", np.moveaxis(PLANES, -1, 0), photometric="minisblack")
    tifffile.imwrite("image.tif", IMAGE)
    Image.fromarray(np.uint8(PLANES * 255 + 0.5)).save("planes.png")


def run(arguments):
    return CliRunner().invoke(app, ["refine", *arguments.split()])


def refined(arguments, output="out.tif"):
    result = run(f"{arguments} -o {output} --json")
    assert result.exit_code == 0, result.output
    return mrfseg.io.read_labels(output), json.loads(result.stdout)


@pytest.mark.parametrize("name", ["planes.npy", "pages.tif", "planes.png"])
@pytest.mark.parametrize("guided", [False, True])
def test_files_give_what_the_library_does(name, guided):
    labels, record = refined(name + " --image image.tif" * guided)
    expected = mrfseg.refine(PLANES, IMAGE if guided else None)
    assert np.mean(labels.data != expected.labels) < 0.001
    assert record["beta"] == pytest.approx(expected.beta, rel=0.02)
    assert record["input"] == name


@pytest.mark.parametrize("arguments", ["planes.nii", "volume.npy --image image.nii"])
def test_volumes_keep_their_geometry(arguments):
    affine, volume = np.diag([2.0, 1, 1, 1]), np.stack([PLANES] * 5)
    nibabel.Nifti1Image(volume, affine).to_filename("planes.nii")
    nibabel.Nifti1Image(np.stack([IMAGE] * 5), affine).to_filename("image.nii")
    np.save("volume.npy", volume)
    labels, _ = refined(arguments, "out.nii")
    assert np.mean(labels.data != TRUTH) < 0.1
    assert np.array_equal(nibabel.load("out.nii").affine, affine)


@pytest.mark.parametrize("guided", [False, True])
def test_no_data_in_a_single_plane_is_not_background(guided):
    plane = PLANES[..., 0].copy()
    plane[:5] = -9999
    tifffile.imwrite("plane.tif", plane, extratags=[(42113, "s", 0, "-9999")])
    labels, record = refined("plane.tif" + " --image image.tif" * guided)
    assert record["masked_pixels"] == 5 * 90
    assert np.mean(labels.data[5:] != 1 + (TRUTH[5:] == 1)) < 0.01


def test_labels_come_from_the_option_or_the_planes_names():
    like = mrfseg.io.read("image.tif")
    mrfseg.io.write("coded.tif", PLANES, like, band_names=["class 10", "class 20", "class 255"])
    mrfseg.io.write("named.tif", PLANES, like, band_names=["water", "soil", "wood"])
    assert np.unique(refined("coded.tif")[0].data).tolist() == [10, 20, 255]
    _, record = refined("named.tif --classes 7,5,6", "other.tif")
    assert [(each["label"], each["name"]) for each in record["classes"]][:2] == [
        (7, "water"),
        (5, "soil"),
    ]


def test_beta_and_mask_are_obeyed():
    Image.fromarray(TRUTH > 1).save("mask.png")
    result = run("planes.npy --beta 0 --mask mask.png -o out.png")
    assert "1,800 (33%) masked; beta 0 changed 0" in result.stdout
    assert np.array_equal(Image.open("out.png"), (PLANES.argmax(-1) + 1) * (TRUTH > 1))


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("planes.npy --beta -1", 2, "--beta"),
        ("planes.npy --classes 0,1,2", 2, "--classes"),
        ("logits.npy --image image.tif", 1, "logits.npy: the values run"),
        ("absent.npy", 1, "absent.npy"),
        ("planes.npy --image absent.png", 1, "absent.png"),
        ("planes.npy --channel-axis none", 1, "--channel-axis -1"),
    ],
)
def test_failures_write_nothing(arguments, status, message):
    result = run(f"{arguments} -o out.tif")
    assert (result.exit_code, Path("out.tif").exists()) == (status, False)
    assert message in result.stderr


@pytest.mark.parametrize("name", ["labels.png", "labels.tif"])
@pytest.mark.parametrize("guided", [False, True])
def test_a_map_of_labels_and_seeds(name, guided):
    like, codes = mrfseg.io.read("image.tif"), np.array([10, 20, 30], np.uint8)
    mrfseg.io.write(name, codes[PLANES.argmax(-1)], like)
    seeds = np.zeros(TRUTH.shape, np.uint8)
    seeds[5, 5] = 30
    tifffile.imwrite("seeds.tif", seeds)
    labels, _ = refined(f"{name} --seeds seeds.tif" + " --image image.tif" * guided)
    assert labels.data[5, 5] == 30
    assert np.mean(labels.data != codes[TRUTH - 1]) < 0.03


@pytest.mark.parametrize("name", ["coarse.npy", "coarse.tif", "plane.tif"])
@pytest.mark.parametrize("tiles", ["", "--memory 1GB"])
def test_coarse_probabilities_and_the_refined_ones(name, tiles, monkeypatch):
    monkeypatch.setattr("mrfseg.cli.large.Limits._fits", lambda *_: not tiles)
    truth = 1 + (np.indices((60, 90))[1] >= 42)
    tifffile.imwrite("image.tif", np.float32(truth + (IMAGE - TRUTH) / 8))
    cells = np.eye(6, dtype=np.float32)[truth - 1].reshape(6, 10, 9, 10, 6).mean((1, 3))
    np.save("coarse.npy", cells)
    tifffile.imwrite("coarse.tif", np.moveaxis(cells, -1, 0), photometric="minisblack")
    tifffile.imwrite("plane.tif", cells[..., 1])
    labels, record = refined(f"{name} --image image.tif --probabilities p.npy {tiles}")
    assert np.array_equal(labels.data, truth) and record["stride"] == 10
    assert np.array_equal(np.load("p.npy").argmax(-1) + 1, truth)


@pytest.mark.parametrize("as_labels", [False, True])
def test_a_coarser_map_is_placed_by_its_coordinates(as_labels):
    def write(name, planes, side, west):
        transform = rasterio.Affine(side, 0, west, 0, -side, 1000)
        count, height, width = planes.shape
        profile = {"crs": "EPSG:32617", "transform": transform, "dtype": planes.dtype}
        with rasterio.open(name, "w", "GTiff", width, height, count, **profile) as file:
            file.write(planes)

    wide = 1 + (np.indices((64, 128))[1] >= 75)
    truth = wide[:60, 32:122]
    write("scene.tif", np.float32(truth + (IMAGE - TRUTH) / 8)[None], 1, 32)
    cells = np.float32([wide == 1, wide == 2]).reshape(2, 8, 8, 16, 8).mean((2, 4))
    write("coarse.tif", np.uint8(1 + cells.argmax(0))[None] if as_labels else cells, 8, 0)
    assert np.array_equal(refined("coarse.tif --image scene.tif")[0].data, truth)


@pytest.mark.parametrize("tiles", ["", "--memory 1GB"])
def test_notes_are_printed(tiles, monkeypatch):
    monkeypatch.setattr("mrfseg.cli.large.Limits._fits", lambda *_: not tiles)
    np.save("codes.npy", PLANES.argmax(-1).astype("u1"))
    assert "Code 0" in run(f"codes.npy -o out.tif {tiles}").stdout
