import json
import re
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
from mrfseg.report.conclusion import conclusion
from tests.browser import DESKTOP, MARKUP, PHONE, changes, each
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
def test_a_volume_in_a_browser(browse, width):
    image, truth = blocks(6, 20, 24)
    np.save("v.npy", np.random.default_rng(0).normal(image, 40))
    np.save("t.npy", truth)
    printed = call("v.npy -k 3 --truth t.npy --methods icm,pcvt -o page.html").stdout
    assert "pcvt was left out" in printed and "(6, 20, 24)" in printed
    page = browse(Path("page.html"), width)
    assert changes(page, "#opacity", 10) == [True] * 4
    assert changes(page, "[data-axis='0']", 0) == [True] * 4
    assert changes(page, "#plane", 2) == [True] * 4
    assert "icm scores best" in each(page, ".conclusion")[0] and "icm scores best" in printed
    assert re.fullmatch(r"(< )?\d\.\d{3}", each(page, ".pairs td")[1])


def scores(gaps):
    """A summary in which `a` is right on 90%, and leads each other method by a gap and interval."""
    accuracies = {"a": 0.9} | {name: 0.9 - gap[0] for name, gap in gaps.items()}
    return {
        "methods": [{"method": m, "overall_accuracy": {"value": v}} for m, v in accuracies.items()],
        "differences": [
            {
                "better": "a",
                "worse": name,
                "overall_accuracy": {"value": gap, "low": low, "high": high},
                "significant": significant,
            }
            for name, (gap, low, high, significant) in gaps.items()
        ],
    }


def test_the_conclusion_names_the_best_and_the_tied_and_explains_a_large_gap():
    close, beaten = (0.001, -0.01, 0.01, False), (0.2, 0.1, 0.3, True)
    assert conclusion(scores({"b": close, "c": close, "d": beaten})) == (
        "a scores best, with 90.00% right; b and c are tied with it; d is significantly worse."
    )
    unsure = conclusion(scores({"b": close, "c": (0.08, -0.02, 0.18, False)}))
    assert "8.0 points to c is not significant" in unsure and "from -2.0 to 18.0" in unsure
    assert "once 2 tests" in conclusion(scores({"b": close, "c": (0.08, 0.01, 0.15, False)}))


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


@pytest.mark.parametrize("classes", [2, 3])
def test_a_truth_of_0_and_255_shows_its_classes_apart(visit, classes):
    Image.fromarray((TRUTH > 1).astype(np.uint8) * 255).save("binary.png")
    record, runs = study(f"a.png -k {classes} --methods meanfield --truth binary.png")
    assert record["scored_pixels"] == TRUTH.size
    assert runs["meanfield"]["overall_accuracy"]["value"] > 0.85
    page = visit(Path("page.html"))
    titles = [text[2:] for text in each(page, ".keys > span")]
    assert titles == ["1 background", *["2 (not in the truth)"] * (classes - 2), "255"]
    assert len({*each(page, ".keys span span", "it.style.color")}) == classes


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
