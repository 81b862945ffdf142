import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from statsmodels.stats.multitest import multipletests
from typer.testing import CliRunner

import mrfseg
from mrfseg import io, metrics, samples
from mrfseg.cli import app
from mrfseg.compare import compare, holm
from tests.browser import DESKTOP, MARKUP, PHONE, changes
from tests.io.makers import blocks

IMAGE, TRUTH = samples.cells(96)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("a.png")
    io.write("truth.png", TRUTH)


def call(line, *more, status=0):
    words = ["compare", *line.split(), *more]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def study(line):
    record = json.loads(call(f"{line} -o page.html --json --overwrite").stdout)
    return record, {run["method"]: run for run in record["methods"]}


def test_the_scores_are_those_of_each_method_alone():
    io.write("shuffled.png", np.array([0, 9, 4, 6])[TRUTH])
    record, runs = study("a.png -k 3 --truth shuffled.png")
    assert set(runs) == {"meanfield", "graphcut", "icm", "ml", "pcvt", "mesh"}
    baseline = np.mean(mrfseg.segment(IMAGE, 3, method="ml").labels == TRUTH)
    for method in ("graphcut", "icm", "mesh"):
        alone = metrics.agreement(TRUTH, mrfseg.segment(IMAGE, 3, method=method).labels)
        run, gain = runs[method], (alone.overall_accuracy - baseline) / (1 - baseline)
        assert run["kappa"]["low"] < alone.kappa < run["kappa"]["high"] and run["seconds"] > 0
        assert run["kappa"]["value"] == pytest.approx(alone.kappa)
        assert run["relative_improvement"] == pytest.approx(100 * gain)
    significant = {(t["better"], t["worse"]): t["significant"] for t in record["differences"]}
    assert len(significant) == 15 and significant["meanfield", "ml"]
    assert not all(significant.values())


def test_the_map_counts_the_methods_that_are_outvoted():
    found = compare(io.Scan(IMAGE), ["meanfield", "icm", "ml", "mesh"], n_classes="auto")
    stack = np.array([*found.labels.values()])
    commonest = np.max([(stack == code).sum(axis=0) for code in np.unique(stack)], axis=0)
    assert np.array_equal(found.dissent, 4 - commonest)
    assert found.summary["disputed"] == np.mean(commonest < 4) > 0


@pytest.mark.parametrize("classes", [3, 5])
def test_the_disagreement_does_not_depend_on_the_truth(classes):
    rows = np.indices(TRUTH.shape)[0]
    io.write("sparse.png", np.where((rows % 16 == 0) & (TRUTH > 1), 40 * TRUTH, 0))
    line = f"a.png -k {classes} --methods meanfield,icm,ml"
    (plain, plain_runs), (scored, runs) = study(line), study(f"{line} --truth sparse.png")
    assert scored["disputed"] == plain["disputed"]
    assert all(runs[method]["differs"] == plain_runs[method]["differs"] for method in runs)


def test_holms_correction_agrees_with_statsmodels():
    p_values = np.random.default_rng(0).random(15) ** 4
    assert np.allclose(holm(p_values.tolist()), multipletests(p_values, method="holm")[1])


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_volume_in_a_browser(visit, width):
    image, truth = blocks(6, 20, 24)
    np.save("v.npy", np.random.default_rng(0).normal(image, 40))
    np.save("t.npy", truth)
    printed = call("v.npy -k 3 --truth t.npy -o page.html").stdout
    assert "pcvt was left out" in printed and "(6, 20, 24)" in printed
    page = visit(Path("page.html"), width)
    assert changes(page, "opacity", 10) == [True] * 5 + [False]
    assert changes(page, "slice", 0) == [True] * 6
    assert "Significant differences" in page.inner_text("main")


def test_markup_in_names_stays_text(visit, monkeypatch):
    name = "&amp;'{{7}}.png" if sys.platform == "win32" else f"{MARKUP}.png"
    Path("a.png").rename(name)
    io.write("named.tif", TRUTH, class_names={1: MARKUP})
    monkeypatch.setattr(sys, "argv", ["/somewhere/mrfseg", "compare", name])
    call("-k 3 --methods icm --truth named.tif -o page.html", name)
    page = visit(Path("page.html"), PHONE)
    assert page.inner_text("h1") == name and MARKUP in page.inner_text(".keys")
    assert page.inner_text("pre").startswith("mrfseg compare '")


def test_seeded_and_masked_pixels_are_not_scored():
    rows = np.indices(TRUTH.shape)[0]
    io.write("seeds.png", TRUTH * (rows % 8 == 0))
    io.write("mask.png", rows < 80)
    line = "a.png --seeds seeds.png --mask mask.png --methods meanfield --truth"
    record, runs = study(f"{line} truth.png")
    assert record["scored_pixels"] == 70 * 96 and list(runs) == ["meanfield", "ml"]
    assert runs["meanfield"]["overall_accuracy"]["value"] > 0.95
    io.write("renumbered.png", 200 - TRUTH)
    assert study(f"{line} renumbered.png")[1]["meanfield"]["kappa"] == pytest.approx(
        runs["meanfield"]["kappa"]
    )
    assert "outside the seeds" in call(f"{line} seeds.png -o other.html", status=1).stderr


def test_a_binary_truth_is_scored_only_when_its_zero_is_said_to_be_a_class():
    Image.fromarray((TRUTH > 1).astype(np.uint8) * 255).save("binary.png")
    line = "a.png -k 2 --methods meanfield --truth binary.png"
    assert "--unscored none" in call(f"{line} -o page.html", status=1).stderr
    record, runs = study(f"{line} --unscored none")
    assert record["scored_pixels"] == TRUTH.size
    assert runs["meanfield"]["overall_accuracy"]["value"] > 0.9


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a.png -o page.html", "number of classes"),
        ("a.png -k 3 -o labels.png", ".html"),
        ("a.png -k 3 -o missing/page.html", "does not exist"),
        ("a.png truth.png -k 3 -o page.html", "one image"),
        ("a.png -k 3 -o page.html --methods icm,best", "--methods takes"),
    ],
)
def test_wrong_calls(line, cause):
    assert cause in call(line, status=2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["a.png", "truth.png"]
