"""A whole study from one table."""

import csv
import json
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image

from mrfseg import io
from mrfseg.cli.console import WrongCall
from mrfseg.cli.guides import Guides
from mrfseg.cli.manifest import read_manifest
from tests.cli.test_segment import call, right, rows
from tests.io.makers import blocks

IMAGE, TRUTH = blocks(40, 48)
ROWS = np.indices(TRUTH.shape)[0]
RED, GREEN, BLUE = (200, 0, 0), (0, 160, 0), (0, 0, 255)


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """Three images with masks of their own, in a folder that is not the working one."""
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    for number, name in enumerate("abc"):
        Image.fromarray(blocks(40, 48, seed=number)[0]).save(f"data/{name}.png")
        io.write(f"data/{name}_mask.png", 5 * number <= ROWS)


def manifest(*lines):
    Path("data/study.csv").write_text("\n".join(lines), "utf-8", newline="")
    return "segment --manifest data/study.csv -o out"


def entries(*lines):
    manifest(*lines)
    return read_manifest(Path("data/study.csv"), Guides())


def strokes(name, colours):
    """A stroke of each of these colours, by class."""
    picture = np.zeros((*TRUTH.shape, 3), np.uint8)
    for code, colour in colours.items():
        picture[(code == TRUTH) & (ROWS % 10 == 5)] = colour
    Image.fromarray(picture).save(f"data/{name}")


def test_one_table_equals_the_single_runs():
    lines = [f"{name}.png,{name}_mask.png,s{name},{age}" for age, name in enumerate("abc", 60)]
    call(f"{manifest('image,mask,name,age', *lines)} -k 3")
    table = rows("out/summary.csv")
    assert [row.pop("age") for row in table] == ["60"] * 3 + ["61"] * 3 + ["62"] * 3
    for name in "abc":
        files = f"data/{name}.png --mask data/{name}_mask.png"
        call(f"segment {files} -k 3 -o {name}.png --table {name}.csv")
        alone = [row | {"input": f"s{name}"} for row in rows(f"{name}.csv")]
        assert [row for row in table if row["input"] == f"s{name}"] == alone
        assert right(f"out/s{name}_labels.png", io.read_labels(f"{name}.png").data) == 1


def test_every_row_is_checked_first_and_a_bad_one_stops_no_other(monkeypatch):
    io.write("data/small.png", TRUTH[:9])
    bad = {
        "gone.png,,": "no such file",
        "b.png,small.png,": "its grid",
        "c.png,gone_too.png,": "gone_too.png: no such file",
        ",a_mask.png,": "row 6: it names no image",
        "a.png,,../up": "cannot be that of a file",
        "a.png,,First": "row 2 is named First too",
        "a.png,,x,y": "more cells",
    }
    monkeypatch.setattr("mrfseg.cli.startup.load_numba", lambda: sys.stderr.write("work\n"))
    result = call(f"{manifest('image,mask,name', 'a.png,a_mask.png,first', *bad)} -k 3", status=1)
    before_any_work = result.stderr.partition("work\n")[0]
    errors = [row["error"] for row in rows("out/summary.csv") if row["error"]]
    for cause, error in zip(bad.values(), errors, strict=True):
        assert cause in before_any_work and cause in error
    assert [path.name for path in Path("out").glob("*.png")] == ["first_labels.png"]


@pytest.mark.parametrize(
    "lines",
    [
        ["\ufeffImage;Mask\r", "a.png;a_mask.png\r", ";\r"],
        ["sep=;", "image;mask", "a.png;a_mask.png"],
        ["Our study, May", "", "masks\timages\t", " a_mask.png\t a.png \t"],
        ['"","image","mask","seeds"', '"1","a.png","a_mask.png",NA'],
        ["image, mask, priors", '..\\data\\a.png, "a_mask.png", n/a'],
    ],
)
def test_a_table_is_read_as_people_save_it(lines):
    (entry,) = entries(*lines)
    assert [path.resolve() for path in (*entry.paths, *entry.guides.paths)] == [
        Path("data/a.png").resolve(),
        Path("data/a_mask.png").resolve(),
    ]


@pytest.mark.parametrize(
    "lines",
    [["image", "a.png; b.png"], ["image,image", "a.png,b.png"], ["image_1,Image 2", "a.png,b.png"]],
)
def test_a_row_can_stack_images(lines):
    call(f"{manifest(*lines)} -k 3")
    assert {"mean_a", "mean_b"} <= rows("out/summary.csv")[0].keys()


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["a.png,a_mask.png"], "no column headed image"),
        (["image,mask"], "no rows"),
        (["image,brain_mask", "a.png,a_mask.png"], "head it mask"),
        (["image,maks", "a.png,a_mask.png"], "head it mask"),
    ],
)
def test_a_table_that_could_mislead_is_refused(lines, cause):
    with pytest.raises(WrongCall, match=cause):
        entries(*lines)


def test_one_model_learns_from_the_seeds_of_all_rows():
    strokes("a_seeds.png", {1: RED, 2: GREEN})
    strokes("b_seeds.png", {3: BLUE})
    line = manifest("image,seeds", "a.png,a_seeds.png", "b.png,b_seeds.png", "c.png,")
    call(f"{line} --shared-model --save-model m.json")
    for name in "abc":
        painted = np.asarray(Image.open(f"out/{name}_labels.png").convert("RGB"))
        assert np.mean(painted == np.array([RED, GREEN, BLUE])[TRUTH - 1]) > 0.99
    assert len(json.loads(Path("m.json").read_text())["classes"]) == 3


def test_a_colour_has_one_label_in_all_rows():
    strokes("a_seeds.png", {1: RED, 2: GREEN, 3: BLUE})
    strokes("b_seeds.png", {1: RED, 2: GREEN})
    line = manifest("image,seeds", "a.png,a_seeds.png", "b.png,b_seeds.png", "c.png,")
    assert "c.png: it has no seeds" in call(line, status=1).stderr
    pairs = {(row["label"], row["name"]) for row in rows("out/summary.csv") if row["label"]}
    assert pairs == {("1", "#0000ff"), ("2", "#00a000"), ("3", "#c80000")}


def test_a_rerun_skips_what_is_done_and_keeps_the_table_whole():
    line = f"{manifest('image,mask', 'a.png,a_mask.png', 'b.png,late.png')} -k 3 --report p.html"
    call(line, status=1)
    assert "--resume" in call(line, status=2).stderr
    made = Path("out/a_labels.png").stat().st_mtime_ns
    Path("data/b_mask.png").rename("data/late.png")
    assert "a.png: done in an earlier run" in call(f"{line} --resume").stdout
    assert Path("out/a_labels.png").stat().st_mtime_ns == made
    resumed = rows("out/summary.csv")
    assert f"<td>{int(resumed[0]['pixels']):,}</td>" in Path("p.html").read_text("utf-8")
    call(f"{line} --overwrite")
    assert rows("out/summary.csv") == resumed


@pytest.mark.parametrize("change", ["mask", "options", "output"])
def test_a_rerun_never_passes_off_a_stale_result(change):
    line = f"{manifest('image,mask', 'a.png,a_mask.png')} -k 3 --resume"
    call(line)
    if change == "mask":
        io.write("data/a_mask.png", ROWS > 20)
    if change == "output":
        Path("out/a_labels.png").unlink()
    else:
        line += " --beta 0" * (change == "options")
        assert "have changed" in call(line, status=1).stderr
        line += " --overwrite"
    assert "wrote out" in call(line).stdout and "earlier" in call(line).stdout


def test_a_rerun_replaces_only_its_own_tables():
    line = f"{manifest('image', 'a.png')} -k 3 --resume"
    call(line)
    Path("mine.csv").write_text("earlier work")
    assert "mine.csv: it exists" in call(f"{line} --table mine.csv", status=2).stderr


def test_inputs_named_by_bids_get_derivative_names():
    names = ["sub-01/ses-a/anat/sub-01_ses-a_desc-preproc_T1w", "sub-02_T1w", "sub-02_T2w"]
    for name in names:
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(blocks(6, 20, 24)[0], np.eye(4)), f"data/{name}.nii.gz")
    line = manifest("image", *(f"{name}.nii.gz" for name in names))
    call(f"{line} -k 3 --probabilities out --class-names CSF,GM,WM")
    stems = ["sub-01/ses-a/anat/sub-01_ses-a", "sub-02_desc-T1w", "sub-02_desc-T2w"]
    assert {path.as_posix() for path in Path("out").rglob("*.nii.gz")} == {
        f"out/{stem}_{suffix}.nii.gz" for stem in stems for suffix in ("dseg", "probseg")
    }
    with Path("out/dseg.tsv").open() as file:
        assert [*csv.reader(file, delimiter="\t")][:2] == [["index", "name"], ["1", "CSF"]]
    assert "derivative" in Path("out/dataset_description.json").read_text()


def test_no_output_replaces_a_file_that_the_manifest_names():
    Path("out").mkdir()
    io.write("out/a_labels.png", TRUTH)
    line = f"{manifest('image,mask', 'a.png,../out/a_labels.png')} -k 3 --overwrite"
    assert "never overwritten" in call(line, status=2).stderr
