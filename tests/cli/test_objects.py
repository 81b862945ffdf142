import csv
import json
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import mrfseg
from mrfseg import io
from mrfseg.cli import app, large
from tests.io.makers import UTM, noise, raster
from tests.jobs.objects.test_objects import balls, blobs

CLASSES, IMAGE = blobs(60, 70), noise(2, 60, 70)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan = io.read(raster("image.tif", IMAGE, names=["=red", "nir"], **UTM))
    io.write("classes.tif", CLASSES, like=scan, class_names={2: "=pond"})


def call(arguments, status=0):
    result = CliRunner().invoke(app, ["objects", *arguments.split()])
    assert result.exit_code == status, (result.output, result.exception)
    return result


def rows(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("tiled", [False, True])
def test_the_command_gives_the_librarys_objects(monkeypatch, tiled):
    monkeypatch.setattr(large.Limits, "_fits", lambda *_: not tiled)
    expected = mrfseg.objects(CLASSES == 2, IMAGE, spacing=10)
    printed = call("classes.tif --image image.tif --class 2 -o o.tif --table t.csv").stdout
    assert f"{expected.count} objects" in printed
    assert np.array_equal(io.read_labels("o.tif", io.read("image.tif")).data, expected.labels)
    table = rows("t.csv")
    assert [float(row["size"]) for row in table] == expected.table["size"].tolist()
    assert [float(row["mean_nir"]) for row in table] == expected.table["mean_2"].tolist()
    assert (table[0]["name"], table[0]["unit"]) == ("'=pond", "m")
    record = json.loads(call("classes.tif -o all.tif --json").stdout)
    assert record["count"] == mrfseg.objects(CLASSES).count
    assert record["classes"][1]["count"] == expected.count
    assert not list(Path().glob("*.unfinished"))


def test_a_batch_with_an_empty_and_a_bad_file():
    pair = balls((40, 60), [[20, 20], [20, 38]], 11) > 0
    io.write("pair.png", pair)
    io.write("empty.png", pair & False)
    Path("bad.png").write_text("no picture")
    call("pair.png empty.png bad.png --split --spacing 2,2 --unit um -o out --table t.csv", 1)
    table = rows("t.csv")
    assert [(row["input"], row["unit"]) for row in table] == [("pair.png", "um")] * 2 + [
        ("bad.png", "")
    ]
    assert "no object" in call("empty.png -o o.geojson --table e.csv").stderr
    assert Path("e.csv").read_text("utf-8-sig").startswith("input,label,class,pixels,size")
    call("pair.png empty.png --image image.tif -o out2", 2)
