import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from mrfseg import io
from mrfseg.tiled import store
from tests.cli.test_segment import call
from tests.io.makers import UTM, raster, unplaced
from tests.io.test_painted import polygons
from tests.io.test_writes import room_for
from tests.scenes import phantom, sparse_seeds
from tests.tiled.small import agreement, small_tiles  # noqa: F401

VALUES, TRUTH = phantom((260, 300))
IMAGE = (VALUES * 50 + 30).clip(1, 255).astype(np.uint8)
TILED = " --memory 90GB"
KILLED = """
import os, sys
from mrfseg.cli import main
from mrfseg.cli import segment as command
from mrfseg.tiled import segment, store, tiling
command._pixel_bytes, tiling.TILE_PIXELS[2] = lambda *_: 10**7, 100**2
tiling.Tiling.tile_bytes, tiling._SURVEY_BYTES, segment.MOST_SAMPLE_PIXELS = 0, 200_000, 5000
put = store._put
store._put = lambda path, data: os._exit(9) if path.name == "1-1.json" else put(path, data)
main()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """With `TILED`, every image is too large; without it, none is."""
    from mrfseg.cli.large import Limits

    choose = Limits.choose
    monkeypatch.setattr(
        Limits,
        "choose",
        lambda self, plan, size, *rest: choose(self, plan, huge if self.memory else size, *rest),
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MRFSEG_THREADS", "2")  # With more, a break may come before any tile ends.
    tifffile.imwrite("a.tif", IMAGE, compression="zlib", rowsperstrip=20)


def huge(header):
    return 10**9


def names():
    return sorted(path.name for path in Path().iterdir())


def both(line):
    """The records of a run in memory and a tiled one, whose outputs begin with w and t."""
    return [
        json.loads(call(line.replace("@", start) + " --json" + extra).stdout)
        for start, extra in (("w", ""), ("t", TILED))
    ]


@pytest.mark.parametrize("suffix", [".tif", ".ome.zarr", ".png"])
def test_tiles_give_what_memory_does(suffix):
    whole, tiled = both(f"segment a.tif -k 3 -o @{suffix} --probabilities @p.tif --table @.csv")
    labels = io.read_labels(f"t{suffix}").data
    assert "tiles" not in whole
    assert tiled["tiles"] == 9
    assert agreement(labels, io.read_labels(f"w{suffix}").data) > 0.998
    assert [each["pixels"] for each in tiled["classes"]] == np.bincount(labels.ravel())[1:].tolist()
    assert np.array_equal(tifffile.imread("tp.tif").argmax(0) + 1, labels)
    assert len(names()) == 7


def test_a_map_with_no_data_a_mask_and_seeds():
    bands = np.stack([IMAGE, IMAGE[::-1]])
    bands[:, :140, :140] = 0
    raster("m.tif", bands, nodata=0, compress="deflate", **UTM)
    raster("mask.tif", (TRUTH != 1)[None].astype("u1") | (IMAGE % 2), nodata=0, **UTM)
    tifffile.imwrite("seeds.tif", (sparse_seeds(TRUTH, 300) * 100).astype("u2"))
    whole, tiled = both("segment m.tif --mask mask.tif --seeds seeds.tif -o @.tif")
    assert (tiled["masked_pixels"], tiled["notes"]) == (whole["masked_pixels"], whole["notes"])
    with rasterio.open("t.tif") as ours, rasterio.open("w.tif") as theirs:
        assert ours.profile == theirs.profile
        assert agreement(ours.read(), theirs.read()) > 0.995


def test_polygons_are_burnt_by_window():
    raster("m.tif", IMAGE[None], **UTM)
    polygons(Path("p.geojson"), [{"class": "water"}, {"class": "wood"}])
    lazy = io.read_seeds("p.geojson", io.inspect("m.tif").lazy())
    whole = io.read_seeds("p.geojson", io.read("m.tif"))
    assert lazy.class_names == whole.class_names
    assert np.array_equal(lazy.data[3:200, 7:99], whole.data[3:200, 7:99])
    assert whole.data[3:200, 7:99].any()


def test_slices_with_priors():
    values, truth = phantom((40, 50, 60), width=4)
    Path("scan").mkdir()
    for number, plane in enumerate((values * 50 + 30).clip(0, 255).astype("u1")):
        Image.fromarray(plane).save(f"scan/{number}.png")
    np.save("priors.npy", np.eye(3, dtype="f4")[truth - 1] + 1)
    both("segment scan --priors priors.npy --spacing 2,1,1 --unit um -o @.ome.tif")
    assert io.read("t.ome.tif").spacing == (2, 1, 1)
    assert agreement(io.read("t.ome.tif").data, io.read("w.ome.tif").data) > 0.998


@pytest.mark.parametrize("image", ["", "--image a.tif"])
def test_refine(image):
    call("segment a.tif -k 3 --method ml -o l.tif --probabilities p.tif")
    whole, tiled = both(f"refine p.tif {image} --classes 7,8,300 -o @.tif")
    assert tiled["beta"] == pytest.approx(whole["beta"])
    assert tiled["changed_pixels"] == pytest.approx(whole["changed_pixels"], rel=0.01)
    assert agreement(tifffile.imread("t.tif"), tifffile.imread("w.tif")) > 0.999


def test_a_killed_run_resumes_to_the_same_labels():
    line = "segment a.tif -k 3 -o l.tif" + TILED
    call(line.replace("l.tif", "unbroken.tif"))
    assert subprocess.run([sys.executable, "-c", KILLED, *line.split()]).returncode == 9
    assert names() == ["a.tif", "l.tif.unfinished", "unbroken.tif"]
    assert "Resumed: " in call(line).stderr
    assert Path("l.tif").read_bytes() == Path("unbroken.tif").read_bytes()
    assert names() == ["a.tif", "l.tif", "unbroken.tif"]


def fill_the_disk(monkeypatch, line):
    fsync, calls = os.fsync, iter(range(8))

    def failing(descriptor):
        if next(calls, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as full:
        full.setattr(store.os, "fsync", failing)
        return call(line, 1).stderr


def test_a_full_disk_is_named_and_the_run_resumes(monkeypatch):
    line = "segment a.tif -k 3 -o l.tif" + TILED
    said = fill_the_disk(monkeypatch, line)
    assert "No space left" in said
    assert "the same command resumes" in said
    assert names() == ["a.tif", "l.tif.unfinished"]
    assert "Resumed: " in call(line).stderr
    call(line.replace("l.tif", "unbroken.tif"))
    assert Path("l.tif").read_bytes() == Path("unbroken.tif").read_bytes()


@pytest.mark.parametrize("place", [{}, UTM], ids=["tiff", "geotiff"])
@unplaced
def test_a_disk_that_fills_under_the_output_loses_no_tile(place):
    raster("m.tif", IMAGE[None], **place)
    line = "segment m.tif -k 3 -o l.tif --probabilities p.tif" + TILED
    call(line.replace("l.tif", "unbroken.tif").replace("p.tif", "q.tif"))
    with room_for(Path("q.tif").stat().st_size - 100):
        said = call(line, 1).stderr
    assert "p.tif: could not be written" in said
    assert not Path("l.tif").exists()
    assert "Resumed: 9 of 9" in call(line).stderr
    assert Path("l.tif").read_bytes() == Path("unbroken.tif").read_bytes()


@pytest.mark.parametrize("change", ["", " --beta 0.5", " --probabilities p.tif"])
def test_a_changed_run_does_not_resume(monkeypatch, change):
    call("segment a.tif -k 3 -o w.tif --save-model m.json")
    line = "segment a.tif --model m.json -o l.tif" + TILED
    fill_the_disk(monkeypatch, line)
    if not change:
        edited = IMAGE.copy()
        edited[0, 0] ^= 1
        tifffile.imwrite("a.tif", edited)
    assert "have changed" in call(line + change, 1).stderr
    assert "Resumed" not in call(f"{line}{change} --overwrite").stderr


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--bias-field" + TILED, "bias field"),
        ("--method mesh" + TILED, "method mesh"),
        ("--min-size 5" + TILED, "--min-size"),
        ("--memory lots", "such as 800MB"),
        ("--memory 1MB", "or more"),
    ],
)
def test_wrong_calls_do_no_work(options, words):
    assert words in call(f"segment a.tif -k 3 -o l.tif {options}", 2).stderr
    assert names() == ["a.tif"]


def test_tiling_starts_by_itself(monkeypatch):
    monkeypatch.setattr("mrfseg.cli.segment._pixel_bytes", lambda *_: 1000)
    monkeypatch.setattr("mrfseg.resources.machine_memory", lambda: 70_000_000)
    assert json.loads(call("segment a.tif -k 3 -o l.tif --json").stdout)["tiles"] == 9
