"""Options that would silently do something other than what was typed."""

from pathlib import Path

import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from mrfseg import io
from mrfseg.cli import app
from tests.io.makers import UTM, blocks, raster
from tests.io.test_painted import polygons

IMAGE, TRUTH = blocks(40, 48)
COMMANDS = typer.main.get_command(app).commands


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "b.png"):
        Image.fromarray(IMAGE).save(name)
    io.write("marks.png", TRUTH)


def call(line, status):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_keeps_only_its_last_value(name):
    for option in COMMANDS[name].params:
        if option.opts[0].startswith("-") and not option.multiple and not option.is_flag:
            error = call(f"{name} {option.opts[0]} 1 {option.opts[-1]} 2", 2)
            assert f"{option.opts[0]} is given 2 times" in error


@pytest.mark.parametrize(
    ("options", "remedy"),
    [("--mask a.png --mask b.png", "--manifest"), ("--refit --no-refit", "give it once")],
)
def test_a_repeated_option_names_its_remedy(options, remedy):
    assert remedy in call(f"segment a.png b.png -k 3 -o out {options}", 2)
    assert not Path("out").exists()


def test_a_switch_may_be_repeated():
    call("segment a.png -k 3 -o l.png --overwrite --overwrite", 0)


@pytest.mark.parametrize("job", ["segment", "cutout"])
def test_the_seeds_of_one_image_are_not_laid_on_a_batch(job):
    error = call(f"{job} a.png b.png --seeds marks.png -o out", 2)
    assert "--manifest" in error and "--stack" in error
    assert not Path("out").exists()


def test_polygons_suit_a_batch_as_they_lie_on_the_map():
    for seed in (0, 1):
        raster(f"{seed}.tif", blocks(40, 48, seed=seed)[0][None], **UTM)
    kinds = [{"class": code} for code in (1, 2, 3)]
    polygons(Path("areas.geojson"), kinds, [(x, 5, x + 8, 15) for x in (2, 20, 36)])
    call("segment 0.tif 1.tif --seeds areas.geojson -o out", 0)
    assert (io.read_labels("out/1_labels.tif").data == TRUTH).mean() > 0.99
