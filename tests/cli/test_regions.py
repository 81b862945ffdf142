import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data
from typer.testing import CliRunner

import mrfseg
from mrfseg.cli import app

PHOTO = np.array(Image.fromarray(data.astronaut()).reduce(4))[:100]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("photo.png")


def run(arguments, status=0):
    result = CliRunner().invoke(app, ["regions", *arguments.split()])
    assert result.exit_code == status, result.output
    return result


def pixels(path):
    return np.array(Image.open(path))


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_every_output_is_the_librarys():
    result = run("photo.png -o l.png --overlay o.png --means m.png --table t.csv")
    found = mrfseg.regions(PHOTO)
    assert f"{found.count} regions" in result.stdout
    assert np.array_equal(pixels("l.png"), found.labels)
    assert np.array_equal(pixels("o.png"), found.overlay())
    assert np.array_equal(pixels("m.png"), found.mean_picture())
    assert [int(row["pixels"]) for row in rows("t.csv")] == found.sizes.tolist()
    assert [float(row["mean_blue"]) for row in rows("t.csv")] == found.means[:, 2].tolist()


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--scale 0.3 --min-size 20", {"scale": 0.3, "min_size": 20}),
        ("--method mapml --n-labels 4 --rng 2", {"method": "mapml", "n_labels": 4, "rng": 2}),
        ("--method mapml --smoothness 300", {"method": "mapml", "smoothness": 300}),
    ],
)
def test_settings_reach_the_library(options, settings):
    record = json.loads(run(f"photo.png -o l.tif --json {options}").stdout)
    found = mrfseg.regions(PHOTO, **settings)
    assert np.array_equal(mrfseg.io.read("l.tif").data, found.labels)
    assert len(record["regions"]) == record["count"] == found.count


def test_the_iteration_limit_is_reported():
    result = run("photo.png -o l.png --method mapml --constants paper --max-iter 1")
    assert "not converged after 1" in result.stderr


def test_a_batch_of_grey_transparent_and_broken_files():
    alpha = np.full(PHOTO.shape[:2], 255, np.uint8)
    alpha[:30] = 0
    Image.fromarray(np.dstack([PHOTO, alpha])).save("rgba.png")
    Image.fromarray(PHOTO[..., 1] * np.uint16(16)).save("grey.png")
    Path("broken.png").write_bytes(Path("photo.png").read_bytes()[:900])
    result = run("rgba.png broken.png grey.png -o out --means out --table t.csv", status=1)
    assert "broken.png" in result.stderr
    assert np.array_equal(pixels("out/rgba_labels.png") > 0, alpha > 0)
    assert np.array_equal(pixels("out/grey_labels.png"), mrfseg.regions(PHOTO[..., 1]).labels)
    assert pixels("out/grey_means.png").shape == PHOTO.shape
    assert {row["input"] for row in rows("t.csv") if row["error"]} == {"broken.png"}


def test_a_mask_file():
    inside = np.indices(PHOTO.shape[:2])[1] < 90
    Image.fromarray(inside).save("mask.png")
    run("photo.png --mask mask.png -o l.png")
    assert np.array_equal(pixels("l.png"), mrfseg.regions(PHOTO, mask=inside).labels)


@pytest.mark.parametrize(
    "options", ["--scale 0", "--n-labels 5", "--method mapml --scale 2", "--overlay photo.png"]
)
def test_a_wrong_call_writes_nothing(options):
    run(f"photo.png -o l.png --overwrite {options}", status=2)
    assert [path.name for path in Path().iterdir()] == ["photo.png"]
    assert np.array_equal(pixels("photo.png"), PHOTO)
