import json
import sys
from pathlib import Path

import numpy as np
import pytest
from markupsafe import escape
from matplotlib.figure import Figure
from PIL import Image
from typer.testing import CliRunner

import mrfseg
from mrfseg.cli import app
from mrfseg.io.colours import label_colours
from mrfseg.report import pages
from tests.browser import MARKUP, PHONE, changes, each, pictures
from tests.io.makers import PATIENT, blocks, dicom_series, noise

PHOTO = noise(60, 80, 3) // 12
PHOTO[20:40, 30:60] += np.uint8([200, 100, 20])
CHANCES = PHOTO[..., 0] / 255
JOBS = [
    "segment a.png -k 2",
    "regions a.png",
    "regions a.png --method mapml",
    "cutout a.png --box 20,10,70,50",
    "refine p.npy --image a.png",
    "refine p.npy",
    "objects m.png",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    Image.fromarray(PHOTO).save("a.png")
    np.save("p.npy", CHANCES)
    Image.fromarray(CHANCES > 0.5).save("m.png")


def call(line, *more, status=0):
    sys.argv[:] = [str(Path.cwd() / "mrfseg"), *line.split(), *more]
    result = CliRunner().invoke(app, sys.argv[1:], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def written():
    return sorted(
        path.name for path in Path().iterdir() if path.name not in ("a.png", "p.npy", "m.png")
    )


@pytest.mark.parametrize("job", JOBS)
def test_every_job_writes_a_page(visit, job):
    line = f"{job} -o out.png --report page.html"
    assert "wrote page.html" in call(line).stdout
    page = visit(Path("page.html"))
    assert changes(page, "#opacity", 90)[0]
    assert page.inner_text("pre") == f"mrfseg {line}"
    pixels = np.count_nonzero(np.asarray(Image.open("out.png")) == 1)
    assert f"{pixels:,}" in page.inner_text("table")


@pytest.mark.parametrize("job", ["segment -k 2", "regions", "cutout --box 20,10,70,50"])
def test_a_batch_has_one_page_which_explains_its_failures(visit, job):
    name = "&amp;'{{7}}.png" if sys.platform == "win32" else f"{MARKUP}.png"
    Image.fromarray(PHOTO).save(name)
    Path("bad.png").write_text("not a picture")
    call(f"{job} a.png bad.png -o out --report out/all.html", name, status=1)
    page = visit(Path("out/all.html"), PHONE)
    assert page.locator("h3").all_inner_texts() == ["a.png", name]
    assert "bad.png failed: it is named as PNG" in page.inner_text(".warning")
    assert page.locator("table").count() == 1
    assert page.locator("th[scope=row]").all_inner_texts() == ["a.png", name, "bad.png"]
    assert changes(page, "#opacity", 0) == [True, True]


def test_a_batchs_page_keeps_each_inputs_notes():
    Image.fromarray(PHOTO[..., [0, 1, 1]]).save("b.png")
    printed = call("segment a.png b.png -k 2 -o out --report all.html --json").stdout
    notes = json.loads(printed)[1]["notes"]
    assert notes and all(escape(note) in Path("all.html").read_text("utf-8") for note in notes)


def test_a_batch_that_fails_altogether_leaves_no_page_that_says_done(visit):
    Image.fromarray(PHOTO).save("b.png")
    line = "segment a.png b.png -k 2 -o out --report all.html --overwrite"
    call(line)
    for name in ("a.png", "b.png"):
        Path(name).write_bytes(Path(name).read_bytes()[:300])
    call(line, status=1)
    page = visit(Path("all.html"))
    assert page.locator("dd").all_inner_texts() == ["0", "2"]
    assert page.locator(".warning").all_inner_texts() == [
        f"{name} failed: the file is truncated or damaged" for name in ("a.png", "b.png")
    ]


@pytest.mark.parametrize("names", ["", "--class-names thing,rest"])
def test_painted_seeds_keep_their_colours(visit, names):
    strokes = np.zeros_like(PHOTO)
    strokes[30, 35:55], strokes[5, 5:70] = (0, 160, 0), (200, 0, 0)
    Image.fromarray(strokes).save("strokes.png")
    call(f"segment a.png --seeds strokes.png -o out.png --report page.html {names}")
    page = visit(Path("page.html"))
    assert each(page, "table span", "it.style.color") == ["rgb(0, 160, 0)", "rgb(200, 0, 0)"]
    changes(page, "#opacity", 100)
    shown = np.asarray(pictures(page)[0].resize((80, 60), Image.Resampling.NEAREST))
    assert np.array_equal(shown[[25, 50], 45], [(0, 160, 0), (200, 0, 0)])
    assert np.array_equal(np.asarray(Image.open("out.png").convert("RGB"))[25, 45], (0, 160, 0))


def test_the_page_holds_the_warnings_but_no_patient_or_folder():
    volume = np.random.default_rng(0).normal(blocks(5, 40, 48)[0], 30).astype(np.int16)
    dicom_series(Path("series"), volume, prefix="Zzyzx")
    call("segment series -k 3 --max-iter 1 --method icm -o out.npy --report page.html")
    page = Path("page.html").read_text("utf-8")
    assert "not converged after 1" in page and "cannot hold the input" in page
    assert "Volume (mm³)" in page
    assert PATIENT[:5] not in page and Path.cwd().name not in page


def test_warnings_from_reading_the_header_are_kept():
    Image.fromarray(PHOTO).save("b.jpg", "png")
    call("regions b.jpg -o out.png --report page.html")
    assert "it is named as" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize("job", JOBS[:2] + JOBS[3:5])
def test_a_page_that_cannot_be_made_stops_the_job_before_it_starts(job, monkeypatch):
    monkeypatch.setattr("mrfseg.cli.running.run", None)
    Path("old.html").write_text("mine")
    for path, cause in [("no/page.html", "not exist"), ("b.png", ".html"), ("old.html", "exists")]:
        assert cause in call(f"{job} -o out.png --report {path}", status=2).stderr
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert ".[report]" in call(f"{job} -o out.png --report page.html", status=1).stderr
    assert written() == ["old.html"] and Path("old.html").read_text() == "mine"


def test_the_page_appears_with_the_other_outputs_or_not_at_all(monkeypatch):
    def full(*_):
        raise OSError("no space left")

    monkeypatch.setattr("mrfseg.io.table.write_table", full)
    call("segment a.png -k 2 -o out.png --table t.csv --report page.html", status=1)
    assert written() == []


@pytest.mark.parametrize(
    "job",
    [
        lambda: mrfseg.regions(PHOTO),
        lambda: mrfseg.cutout(PHOTO, box=(20, 10, 70, 50)),
        lambda: mrfseg.refine(CHANCES, PHOTO),
        lambda: mrfseg.refine(CHANCES),
    ],
)
def test_every_result_displays_itself(job):
    result = job()
    cell = result._repr_html_()
    assert "<img" in cell and f"<td>{np.sum(result.labels == 1):,}</td>" in cell
    overlay = result.plot(Figure().add_subplot()).images[1].get_array()
    assert np.array_equal(overlay[..., :3], label_colours()[result.labels])


@pytest.mark.parametrize("shape", [(1500, 2100), (40, 300, 400)])
@pytest.mark.parametrize("job", ["segment -k 3", "refine"])
def test_a_run_by_tiles_shows_the_whole_image_thinned(job, shape, monkeypatch):
    pytest.importorskip("dask")
    shown, page_of = [], pages.job_page
    monkeypatch.setattr(pages, "job_page", lambda *got: shown.append(got[0]) or page_of(*got))
    monkeypatch.setattr("mrfseg.resources.PROGRAM_BYTES", 2**60)  # Nothing fits beside it.
    monkeypatch.setattr("mrfseg.report.overview._MOST_VALUES", 1_200_000)
    monkeypatch.setattr("mrfseg.io.windows.SLAB_BYTES", 100_001)
    image = blocks(*shape)[0]
    np.save("big.npy", image / np.float32(255))
    call(f"{job} big.npy --channel-axis none -o out.npy --report page.html")
    labels, (found,) = np.load("out.npy"), shown
    thinned = tuple(slice(None, None, stride) for stride in found.strides)
    assert min(found.strides) > 1 and np.array_equal(found.labels, labels[thinned])
    assert np.allclose(found.bands[0] * 255, image[thinned])
    assert found.measurements.counts.tolist() == np.bincount(labels.ravel())[1:].tolist()
    assert "Masked" not in Path("page.html").read_text("utf-8")
