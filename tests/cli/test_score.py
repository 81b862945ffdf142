import json

import nibabel
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from typer.testing import CliRunner

from benchmarks.phantoms import two_circles, with_clustered_errors
from mrfseg import metrics
from mrfseg.cli import app
from tests.io.makers import UTM, raster

TRUTH = two_circles()[:, :200]
GOOD, POOR = (
    with_clustered_errors(TRUTH, rate, 2, np.random.default_rng(0)) for rate in (0.05, 0.2)
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, labels in {"truth": TRUTH, "good": GOOD, "poor": POOR}.items():
        Image.fromarray(labels).save(f"{name}.png")


def run(arguments):
    return CliRunner().invoke(app, ["score", *arguments.split()])


def scores(arguments):
    result = run(f"{arguments} --json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def cells(items):
    array = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        array[0, index] = item
    return array


def test_the_command_gives_the_librarys_scores():
    found, expected = scores("good.png --truth truth.png"), metrics.agreement(TRUTH, GOOD)
    for key in ("overall_accuracy", "kappa", "kappa_se", "dice", "confusion", "classes"):
        np.testing.assert_equal(found[key], getattr(expected, key))
    assert found["bootstrap"]["kappa"] == list(metrics.bootstrap(TRUTH, GOOD).kappa[1:])
    assert found["voi"] == metrics.region_scores(TRUTH, GOOD).voi
    assert found["notes"] == []
    assert f"kappa {expected.kappa:.4f}" in run("good.png --truth truth.png").stdout


def test_a_baseline_is_compared():
    expected = metrics.compare(TRUTH, GOOD, POOR)
    found = scores("good.png --truth truth.png --baseline poor.png")
    assert found["relative_improvement"] == expected.relative_improvement
    assert found["difference"]["kappa"] == expected.kappa._asdict()
    assert "is significant" in run("good.png --truth truth.png --baseline poor.png").stdout
    assert "may be chance" in run("truth.png --truth truth.png --baseline truth.png").stdout


def test_matching_is_suggested_and_done():
    Image.fromarray(3 - GOOD).save("swapped.png")
    assert "--match" in run("swapped.png --truth truth.png").stdout
    found = scores("swapped.png --truth truth.png --match one-to-one")
    assert found["matching"] == {"1": 2, "2": 1}
    assert found["overall_accuracy"] == (GOOD == TRUTH).mean()


def test_a_binary_mask():
    Image.fromarray((TRUTH == 1) * np.uint8(255)).save("mask.png")
    Image.fromarray(np.full_like(TRUTH, 255)).save("everything.png")
    share = (TRUTH == 1).mean()
    dice = scores("everything.png --truth mask.png")["dice"]
    assert dice == pytest.approx([0, 2 * share / (1 + share)])
    found = scores("good.png --truth mask.png --match many-to-one")
    assert found["overall_accuracy"] == (GOOD == TRUTH).mean()


def test_a_maps_no_data_is_left_out_on_either_side():
    truth, labels = np.uint8(TRUTH == 1), TRUTH.copy()
    truth[:50], labels[-30:] = 255, 0
    raster("truth.tif", truth[None], nodata=255, **UTM)
    raster("labels.tif", labels[None], nodata=0, **UTM)
    found = scores("labels.tif --truth truth.tif --match one-to-one")
    assert (found["overall_accuracy"], found["pri"]) == (1, 1)
    assert (found["no_data_pixels"], found["unscored_pixels"]) == (30 * 200, 80 * 200)


def test_a_cropped_result_answers_for_the_whole_truth():
    truth = np.pad(np.ones((8, 6, 6), np.uint8), 3)
    image = nibabel.Nifti1Image(truth, np.diag([2, 1, 1, 1.0]))
    nibabel.save(image, "truth.nii")
    nibabel.save(image.slicer[2:7, 2:-2, 2:-2], "half.nii")
    found = scores("half.nii --truth truth.nii --surfaces")
    assert (found["producers_accuracy"][1], found["users_accuracy"][1]) == (0.5, 1)
    assert (found["surfaces"]["unit"], found["surfaces"]["classes"][0]["hausdorff"]) == ("mm", 8)
    assert "Hausdorff" in run("half.nii --truth truth.nii --surfaces").stdout


def test_objects():
    numbered = np.uint8([[1, 1, 0, 2, 2, 3, 3, 4, 4]] * 2)
    Image.fromarray(numbered).save("numbered.png")
    Image.fromarray(numbered > 0).save("mask.png")
    assert scores("mask.png --truth numbered.png --objects")["f1"] == 2 / 6
    assert "1 of 2 objects match one of 4" in run("mask.png --truth numbered.png --objects").stdout


def test_colours_match_when_the_result_lacks_one():
    colours = np.uint8([[0, 0, 255], [0, 255, 0], [255, 0, 0]])
    truth = TRUTH.copy()
    truth[:10] = 0
    Image.fromarray(colours[truth]).save("painted.png")
    Image.fromarray(colours[TRUTH]).save("result.png")
    assert scores("result.png --truth painted.png")["overall_accuracy"] == (truth == TRUTH).mean()


def test_volumes_stored_as_floats_and_another_grid():
    volume = np.random.default_rng(0).integers(1, 4, (8, 9, 10)).astype(np.float32)
    for name, data, size in [("a", volume, 1), ("b", volume * 1.012, 1), ("c", volume, 2)]:
        nibabel.save(nibabel.Nifti1Image(data, np.diag([size, 1, 1, 1.0])), f"{name}.nii")
    assert scores("a.nii --truth b.nii")["kappa"] == 1
    assert "--resample" in run("a.nii --truth c.nii").stderr
    assert scores("c.nii --truth a.nii --resample")["scored_pixels"] == 4 * 9 * 10


def test_berkeley_files_and_several_truths():
    people = [{"Segmentation": labels, "Boundaries": labels * 0} for labels in (TRUTH, POOR)]
    savemat("people.mat", {"groundTruth": cells(people)})
    savemat("scales.mat", {"segs": cells([POOR, GOOD])})
    expected = metrics.region_scores([TRUTH, POOR], GOOD)._asdict()
    for arguments in (
        "good.png --truth people.mat",
        "good.png --truth truth.png --truth poor.png",
        "scales.mat --pick 1 --truth people.mat --baseline poor.png",
    ):
        assert scores(arguments).items() >= expected.items()
        assert f"PRI {expected['pri']:.4f}" in run(arguments).stdout
    assert run("scales.mat --truth people.mat").exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("good.png --truth absent.png", 1, "absent.png"),
        ("good.png --truth absent.mat", 1, "no such file"),
        ("good.png --truth cut.mat", 1, "damaged"),
        ("good.png --truth other.mat", 1, "groundTruth"),
        ("good.png --truth turned.mat", 1, "shape (200, 241)"),
        ("good.png --truth truth.png --unscored x", 2, "--unscored"),
        ("good.png --truth truth.png --regions --match one-to-one", 2, "regions"),
    ],
)
def test_refusals(tmp_path, arguments, status, message):
    savemat("other.mat", {"image": TRUTH})
    savemat("turned.mat", {"groundTruth": cells([{"Segmentation": TRUTH.T}])})
    (tmp_path / "cut.mat").write_bytes((tmp_path / "turned.mat").read_bytes()[:500])
    result = run(arguments)
    assert result.exit_code == status
    assert message in result.stderr
