"""Every example in the README, the manual and the docstrings runs, on generated files."""

import doctest
import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import nibabel
import numpy as np
import pyogrio.raw
import pytest
import rasterio.shutil
import tifffile
from PIL import Image
from scipy.io import savemat
from typer.testing import CliRunner

from docs import generate_reference
from mrfseg import samples
from mrfseg.cli import app
from tests.io.makers import UTM, blocks, dicom, dicom_series, raster, save
from tests.io.test_painted import polygons

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These open a window or need other machines. Their own tests run them.
ELSEWHERE = ("mrfseg view", "--scheduler")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    cells, truth = samples.cells(432)
    (flat, flat_truth), (volume, volume_truth) = blocks(40, 48), blocks(8, 40, 48)
    strokes = np.zeros_like(truth)
    strokes[::12, ::12] = truth[::12, ::12]
    photo = np.dstack([cells, 80 * truth, cells // 2])
    (folder / "photos").mkdir()
    pictures = {"cells.png": cells, "truth.png": truth, "regions.png": truth}
    pictures |= {"photo.jpg": photo, "photos/a.jpg": photo, "photos/b.jpg": photo[::-1]}
    pictures |= {"strokes.png": strokes, "xray_strokes.png": strokes}
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(folder / name)
    save(dicom(cells.astype(np.uint16)), folder / "xray.dcm")
    dicom_series(folder / "ct_folder", volume.astype(np.uint16))

    scans = {"t1": volume, "t2": 255 - blocks(8, 40, 48, seed=1)[0], "brain": volume_truth > 0}
    for name, voxels in scans.items():
        nibabel.save(nibabel.Nifti1Image(voxels.astype("u1"), np.eye(4)), folder / f"{name}.nii.gz")
    for name in ("slices", "cores"):
        (folder / name).mkdir()
        for index, plane in enumerate(volume):
            tifffile.imwrite(folder / name / f"{index}.tif", plane)
    tifffile.imwrite(folder / "next_core.tif", volume)
    channels = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(folder / "cells.ome.tif", np.stack([cells, cells]), metadata=channels)
    for name in ("truth", "other"):
        tifffile.imwrite(folder / f"{name}.tif", truth)
    cell = np.empty((1, 1), object)
    cell[0, 0] = {"Segmentation": truth}
    savemat(folder / "2018.mat", {"groundTruth": cell})

    votes = np.float32(0.1 + 0.7 * np.equal.outer([1, 2, 3], flat_truth))
    rasters = {"scene": flat[None], "mosaic": flat[None], "scan": flat[None]}
    for name, bands in (rasters | {"votes": votes, "probabilities": votes}).items():
        raster(folder / f"{name}.tif", bands, **UTM)
    areas = polygons(folder / "areas.json", [{"cover": "water"}, {"cover": "forest"}])
    about, _, shapes, fields = pyogrio.raw.read(areas)
    layout = {"fields": about["fields"], "crs": about["crs"], "geometry_type": "Polygon"}
    pyogrio.raw.write(str(folder / "training.gpkg"), shapes, fields, **layout)

    _add_studies(folder, photo, volume, volume_truth)
    for product, step, bands in (("R10m", 1, "02 03 04 08"), ("R20m", 2, "11 12")):
        (folder / product).mkdir()
        place = UTM | {"transform": UTM["transform"] * rasterio.Affine.scale(step)}
        for band in bands.split():
            pixels = blocks(40, 48, seed=int(band))[0][None, ::step, ::step].astype(np.uint16)
            path = raster(folder / f"B{band}_{product[1:]}.tif", pixels, **place)
            jpeg = folder / product / f"T33UUP_20240601T101031_{path.stem}.jp2"
            rasterio.shutil.copy(path, jpeg, driver="JP2OpenJPEG", reversible=True, quality=100)
    return folder


def _add_studies(folder, photo, volume, truth):
    """The manifests are the docs' own."""
    Image.fromarray(photo[::-1, :, 0]).save(folder / "more_cells.png")
    for subject in ("s01", "s02"):
        arrays = {f"scans/{subject}": volume, f"masks/{subject}": truth > 0}
        for code, tissue in enumerate(("csf", "grey", "white"), 1):
            arrays[f"atlas/{subject}_{tissue}"] = np.where(truth == code, 0.8, 0.1)
        for name, voxels in arrays.items():
            (folder / name).parent.mkdir(exist_ok=True)
            nibabel.save(
                nibabel.Nifti1Image(np.float32(voxels), np.eye(4)), folder / f"{name}.nii.gz"
            )
    for page in PAGES:
        for (kind, table), (_, commands) in pairwise(blocks_of(page)):
            if kind == "csv" and (name := re.search(r"--manifest (\S+)", commands)):
                (folder / name[1]).write_text(table)
    tifffile.imwrite(
        folder / "film.ome.tif", volume[:3], metadata={"axes": "TYX"}, photometric="minisblack"
    )
    with tifffile.TiffWriter(folder / "plate.ome.tif") as plate:
        for plane in volume[:2]:
            plate.write(plane)


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def commands():
    for page in PAGES:
        text = "".join(code for kind, code in blocks_of(page) if kind in ("", "sh"))
        lines = re.findall(r"^mrfseg .*", text.replace("\\\n", ""), re.MULTILINE)
        if lines := [line for line in lines if not any(part in line for part in ELSEWHERE)]:
            yield pytest.param(lines, id=page.name)


@pytest.mark.parametrize("lines", list(commands()))
def test_commands(lines, inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for line in lines:
        words = shlex.split(line, comments=True)[1:]
        if words[0] == "score":
            shutil.copy("truth.tif", "labels.tif")
        elif words[0] != "demo":
            words.append("--overwrite")  # Examples stand alone, and may reuse a name.
        arguments = [str(p) for w in words for p in (sorted(Path().glob(w)) if "*" in w else [w])]
        if "--memory" in words:  # The cap would count all that other tests have left in memory.
            subprocess.run([sys.executable, "-m", "mrfseg.cli", *arguments], check=True)
            continue
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_python(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = "\n".join(code for kind, code in blocks_of(page) if kind == "python")
    exec(compile(code, page.name, "exec"), {})


def test_docstrings():
    sources = [path for path in (ROOT / "src").rglob("*.py") if ">>>" in path.read_text("utf-8")]
    for path in sources:
        module = import_module(".".join(path.relative_to(ROOT / "src").with_suffix("").parts))
        assert not doctest.testmod(module, optionflags=doctest.ELLIPSIS).failed, path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target


def test_the_reference_is_current():
    """By its words, since Typer's layout may change."""
    stored = set(generate_reference.PAGE.read_text("utf-8").split())
    fresh = " ".join(generate_reference.sections())
    assert set(re.findall(r"(?<= )--[a-z-]+(?= )|`mrfseg\S+`", fresh)) <= stored
