import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from mrfseg.cli import app

DISC = np.hypot(*np.indices((80, 100)) - 40) < 22
BOX = "--box 10,10,70,70"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = np.random.default_rng(0).integers(20, size=(*DISC.shape, 3))
    picture = np.where(DISC[..., None], (200, 60, 40), (60, 150, 70)) + noise
    Image.fromarray(np.uint8(picture)).save("photo.png")
    codes = np.zeros(DISC.shape, np.uint8)
    codes[40, 30:50], codes[13, 12:68] = 1, 2
    Image.fromarray(codes).save("codes.png")
    paints = np.uint8([(0, 0, 0, 0), (255, 0, 0, 255), (0, 0, 255, 255)])
    Image.fromarray(paints[codes]).save("paint.png")


def run(arguments):
    return CliRunner().invoke(app, ["cutout", "photo.png", "-o", "out.png", *arguments.split()])


@pytest.mark.parametrize(
    ("arguments", "inside", "outside"),
    [
        ("--seeds codes.png", 1, 2),
        (BOX, 1, 2),
        (f"--seeds codes.png {BOX}", 1, 2),
        ("--seeds paint.png", 2, 1),
        (f"--seeds paint.png {BOX} --background 1", 2, 1),
    ],
)
def test_labels_and_summary(arguments, inside, outside):
    result = run(f"{arguments} --json")
    assert result.exit_code == 0, result.output
    assert np.array_equal(Image.open("out.png"), np.where(DISC, inside, outside))
    record = json.loads(result.stdout)
    assert record["background"] == outside
    assert record["classes"][inside - 1]["pixels"] == DISC.sum()


def test_the_text_names_colours_and_the_background():
    text = run("--seeds paint.png").stdout
    assert "label 1 is the background" in text
    assert "2  #ff0000" in text


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "--seeds"),
        ("--box 1,2,3", 2, "X0,Y0,X1,Y1"),
        ("--box 50,10,20,70", 2, "X0 < X1"),
        ("--box 200,10,300,70", 1, "holds no pixel"),
        ("--seeds absent.png", 1, "absent.png"),
        (f"{BOX} --object cut.jpg", 2, ".png"),
        (f"{BOX} --backbone folder", 2, "--features pretrained"),
        (f"--seeds paint.png {BOX}", 1, "1 for #0000ff"),
    ],
)
def test_failures_write_nothing(arguments, status, message):
    result = run(arguments)
    assert (result.exit_code, Path("out.png").exists()) == (status, False)
    assert message in result.stderr


@pytest.mark.parametrize("features", ["", "--features pretrained"])
def test_the_object_is_written_with_transparency(features):
    result = run(f"--seeds codes.png --object cut.png --report page.html {features}")
    assert result.exit_code == 0, result.output
    rgba = np.array(Image.open("cut.png"))
    assert np.array_equal(rgba[..., 3] > 127, DISC)
    assert np.array_equal(rgba[30:50, 30:50, :3], np.array(Image.open("photo.png"))[30:50, 30:50])


@pytest.mark.parametrize("hint", ["--seeds strokes.nii", "--box 2,5,12,22,25,32"])
def test_a_volume_keeps_its_geometry(hint):
    radius = np.linalg.norm(np.indices((24, 30, 40)).T - (12, 15, 22), axis=-1).T
    marks = np.zeros(radius.shape, np.uint8)
    marks[12][abs(radius[12] - 10) < 0.5], marks[12, 15, 19:26] = 2, 1
    affine = np.diag([2, 2, 2, 1.0])
    for name, voxels in (("ct.nii", np.int16(100 * (radius < 7))), ("strokes.nii", marks)):
        nibabel.save(nibabel.Nifti1Image(voxels, affine), name)
    call = f"cutout ct.nii -o out.nii --report page.html {hint}"
    result = CliRunner().invoke(app, call.split())
    assert result.exit_code == 0, result.output
    written = nibabel.load("out.nii")
    assert np.array_equal(written.affine, affine)
    assert ((written.get_fdata() == 1) != (radius < 7)).sum() < 0.05 * (radius < 7).sum()
