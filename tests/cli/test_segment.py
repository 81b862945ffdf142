import csv
import json
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter
from typer.testing import CliRunner

import mrfseg
from mrfseg import io
from mrfseg.cli import app
from tests.io.makers import PATIENT, UTM, blocks, dicom_series, raster
from tests.io.test_painted import polygons

IMAGE, TRUTH = blocks(40, 48)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(IMAGE).save("a.png")


def call(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def files():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.name != "a.png")


def rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def right(path, truth=TRUTH):
    return np.mean(io.read_labels(path).data == truth)


def test_the_command_gives_the_librarys_labels():
    printed = call("segment a.png -k 3 -o out.png").stdout
    assert np.array_equal(Image.open("out.png"), mrfseg.segment(IMAGE, 3).labels)
    assert right("out.png") > 0.99
    assert "33.3%" in printed
    assert "wrote out.png" in printed
    assert files() == ["out.png"]


def test_options_reach_the_library(monkeypatch):
    seen, segment = {}, mrfseg.segment

    def spy(image, **options):
        seen.update(options)
        return segment(image, **options)

    monkeypatch.setattr("mrfseg.api.segment", spy)
    call(
        "segment a.png -k 3 -o out.png --method icm --beta 0 --no-refit --max-iter 7 --rng 0 "
        "--connectivity 2 --start kmeans --variance 64 --paths 9 --min-size 4 --class-names a,3=c"
    )
    del seen["progress"]
    assert seen == {
        **{"n_classes": 3, "method": "icm", "beta": 0, "refit": False, "max_iter": 7, "rng": 0},
        **{"connectivity": 2, "start": "kmeans", "variance": 64, "n_paths": 9, "min_size": 4},
        "class_names": {1: "a", 3: "c"},
    }


def test_every_output_of_a_masked_volume():
    volume, truth = blocks(16, 18, 24)
    affine, mask = np.diag([-1, 1, 5, 1]), np.ones(volume.shape, np.uint8)
    mask[:2] = 0
    nibabel.save(nibabel.Nifti1Image(volume, affine), "t1.nii.gz")
    nibabel.save(nibabel.Nifti1Image(mask * 255, affine), "mask.nii.gz")
    printed = call(
        "segment t1.nii.gz --mask mask.nii.gz -k 3 -o l.nii --probabilities p.nii "
        "--fractions f.nii --field g.nii --corrected c.nii --table t.csv --save-model m.json "
        "--json --class-names =csf,grey,white"
    ).stdout
    images = {name: nibabel.load(f"{name}.nii") for name in "lpfgc"}
    assert all(np.array_equal(image.affine, affine) for image in images.values())
    assert right("l.nii", truth * mask) > 0.99
    for name in "pf":
        assert np.allclose(images[name].get_fdata().sum(-1)[2:], 1, atol=1e-4)
    restored = images["c"].get_fdata() * images["g"].get_fdata()
    assert np.allclose(restored[2:], volume[2:], rtol=1e-3)
    assert json.loads(printed)["masked_pixels"] == 2 * 18 * 24
    first = rows("t.csv")[0]
    assert (first["name"], first["size_unit"]) == ("'=csf", "mm^3")
    assert float(first["size"]) == 5 * int(first["pixels"])
    assert float(first["mean"]) == pytest.approx(60, abs=3)
    call("segment t1.nii.gz --model m.json -o again.nii")
    assert right("again.nii", truth) > 0.99


def test_one_image_in_every_form_gives_the_same_labels():
    Image.fromarray(IMAGE).convert("RGBA").save("rgba.png")
    Image.fromarray(IMAGE).save("b.webp", lossless=True)
    tifffile.imwrite("c.tif", IMAGE.astype(np.uint16) * 257)
    np.save("d.npy", IMAGE.astype(np.float32))
    nibabel.save(nibabel.Nifti1Image(IMAGE, np.eye(4)), "e.nii")
    raster("f.tif", IMAGE[None], **UTM)
    printed = call("segment a.png rgba.png b.webp c.tif d.npy e.nii f.tif -k 3 -o out --json")
    first, *others = (io.read(r["outputs"]["labels"]).data for r in json.loads(printed.stdout))
    assert all(np.array_equal(first, other) for other in others)


def test_no_patient_field_is_printed_or_saved():
    dicom_series(Path("series"), blocks(8, 20, 24)[0].astype(np.int16))
    printed = call("segment series -k 3 -o l.nrrd --table t.csv --save-model m.json --json").output
    saved = b"".join(Path(name).read_bytes() for name in ("l.nrrd", "t.csv", "m.json"))
    assert PATIENT[:5].encode() not in saved + printed.encode()


def test_bands_from_files_with_training_polygons():
    for band in (3, 4):
        raster(f"scene_B{band}.tif", blocks(40, 48, seed=band)[0][None], **UTM)
    kinds = [{"kind": name} for name in ("crop", "\x1b[2Jtown", "water")]
    polygons(Path("training.geojson"), kinds, [(x, 5, x + 8, 15) for x in (20, 2, 36)])
    printed = call(
        "segment scene_B3.tif scene_B4.tif --stack --seeds training.geojson -o l.tif --table t.csv"
    ).stdout
    assert "\x1b" not in printed
    assert right("l.tif") > 0.99
    assert {"mean_B3", "mean_B4"} <= rows("t.csv")[0].keys()
    with rasterio.open("l.tif") as written:
        assert (written.transform, written.tags(1)["CLASS_3"]) == (UTM["transform"], "water")


def test_sizes_in_longitude_and_latitude_are_in_square_metres():
    globe = {"crs": "EPSG:4326", "transform": rasterio.Affine(9, 0, -180, 0, -3.75, 90)}
    raster("globe.tif", IMAGE.T[None], **globe)
    record = json.loads(call("segment globe.tif -k 3 -o l.tif --json --report r.html").stdout)
    sizes = np.array([each["size"] for each in record["classes"]])
    assert record["size_unit"] == "m^2"
    assert sizes.sum() == pytest.approx(5.10066e14, rel=1e-3)
    assert sizes / sizes.sum() == pytest.approx([0.25, 0.5, 0.25], abs=0.005)
    assert f"{sizes[0]:,.0f}" in Path("r.html").read_text("utf-8")


def test_a_degree_of_longitude_is_shorter_in_the_north():
    place = rasterio.Affine(1e-3, 0, 10, 0, -1e-3, 60.02)
    scan = io.read(raster("north.tif", IMAGE[None], crs="EPSG:4326", transform=place))
    assert (scan.spacing, scan.unit) == (pytest.approx((111.412, 55.800), abs=1e-3), "m")


def test_priors_order_the_classes():
    np.save("atlas.npy", np.where(TRUTH[..., None] == [3, 2, 1], 0.8, 0.1))
    call("segment a.png --priors atlas.npy -o l.png")
    assert right("l.png", 4 - TRUTH) > 0.99


@pytest.mark.parametrize("how", ["", "--shared-model", "by tiles"])
def test_the_table_holds_the_statistics_of_the_written_labels(how, monkeypatch):
    if how == "by tiles":
        monkeypatch.setattr("mrfseg.cli.large.Limits._fits", lambda *_: False)
    for name, gain in (("b", 1), ("c", 1.1)):
        blurred = gaussian_filter(blocks(90, 120)[0] * gain, 2)
        raster(f"{name}.tif", np.float32(blurred)[None], **UTM)
    printed = call(f"segment b.tif c.tif -k 3 -o out {how.removeprefix('by tiles')}").stdout
    for row in rows("out/summary.csv"):
        scan = io.read(row["input"])
        values = scan.data[
            io.read_labels(f"out/{row['input'][0]}_labels.tif").data == int(row["label"])
        ]
        expected = [values.size, values.size * np.prod(scan.spacing), values.mean(), values.std()]
        found = [float(row[column]) for column in ("pixels", "size", "mean", "sd")]
        assert found == pytest.approx(expected, rel=1e-5)
        assert f"{float(row['mean']):.5g}" in printed


def test_a_file_for_each_class():
    line = "segment a.png -k 3 -o l.png --probabilities p_{name}.tif --class-names x,y,z --json"
    assert json.loads(call(line).stdout)["outputs"]["probabilities"] == files()[1:]
    assert files() == ["l.png", "p_x.tif", "p_y.tif", "p_z.tif"]
    assert np.mean((io.read("p_y.tif").data > 0.5) == (TRUTH == 2)) > 0.99
    assert "p_x.tif: it exists" in call(line.replace("l.png", "m.png"), status=2).stderr


def test_an_inputs_name_is_never_a_placeholder():
    Path("a.png").rename("a{}.png")
    call("segment a{}.png -k 3 -o out/ --probabilities out/")
    assert files()[-2:] == ["out/a___labels.png", "out/a___probabilities.tif"]


def test_the_air_around_a_sample_is_left_out_of_its_shares_along_an_axis():
    depth, down, across = np.indices((6, 120, 120))
    inside = np.hypot(down - 60, across - 60) < 50
    pores = inside & (np.hypot(down % 20 - 10, across % 20 - 10) < 2 + depth / 2)
    pores &= np.hypot(down - 60, across - 60) < 40
    rock = np.random.default_rng(0).normal(np.where(inside & ~pores, 150, 40), 8)
    tifffile.imwrite("core.tif", rock.astype(np.uint8), metadata={"axes": "ZYX"})
    call("segment core.tif -k 2 --mask auto -o l.tif --profile along.csv")
    shares = [float(row["share_1"]) for row in rows("along.csv")]
    assert shares == pytest.approx(pores.sum((1, 2)) / inside.sum((1, 2)), abs=0.015)


def test_a_mask_on_another_grid_is_resampled_on_request():
    volume, truth = blocks(16, 18, 24)
    mask = np.zeros((8, 9, 12), np.uint8)
    mask[2:] = 1
    coarse = np.diag([2.0, 2, 2, 1])
    coarse[:3, 3] = 0.5
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4)), "t1.nii")
    nibabel.save(nibabel.Nifti1Image(mask, coarse), "mask.nii")
    assert "--resample" in call("segment t1.nii --mask mask.nii -k 3 -o l.nii", status=1).stderr
    call("segment t1.nii --mask mask.nii -k 3 -o l.nii --resample")
    assert right("l.nii", truth * (np.indices(truth.shape)[0] >= 4)) > 0.99


def test_a_file_that_another_run_wrote_meanwhile_is_kept(monkeypatch):
    segment = mrfseg.segment

    def slower(*arguments, **options):
        Path("l.png").write_text("the other run's")
        return segment(*arguments, **options)

    monkeypatch.setattr("mrfseg.api.segment", slower)
    assert "another run" in call("segment a.png -k 3 -o l.png", status=1).stderr
    assert Path("l.png").read_text() == "the other run's"


def test_reaching_the_iteration_limit_is_said():
    result = call("segment a.png -k 5 --max-iter 1 --method icm -o l.png --json")
    assert json.loads(result.stdout)["converged"] is False
    assert "warning: a.png: " in result.stderr
    assert result.stderr.count("--max-iter") == 1


def test_one_bad_file_among_a_hundred():
    for number in range(100):
        Image.fromarray(IMAGE[:12]).save(f"{number}.png")
    Path("41.png").write_bytes(Path("41.png").read_bytes()[:200])
    result = call(f"segment {' '.join(f'{n}.png' for n in range(100))} -k 3 -o out", status=1)
    (error,) = (line for line in result.stderr.splitlines() if line.startswith("error"))
    assert error.startswith("error: 41.png: the file is truncated")
    done = {f"{number}_labels.png" for number in range(100) if number != 41}
    assert {path.name for path in Path("out").iterdir()} == done | {"summary.csv"}
    assert len(rows("out/summary.csv")) == 99 * 3 + 1


def test_inputs_of_one_name_do_not_collide():
    names = ["x/scan.png", "y/scan.png", "y/scan.bmp", "x_scan.png"]
    for rolled, name in enumerate(names):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.roll(IMAGE, 5 * rolled, 1)).save(name)
    printed = call(f"segment {' '.join(names)} -k 3 -o out --probabilities out --json").stdout
    for rolled, record in enumerate(json.loads(printed)):
        assert right(record["outputs"]["labels"], np.roll(TRUTH, 5 * rolled, 1)) > 0.99
    assert len(list(Path("out").iterdir())) == 9


def test_a_shared_model_keeps_classes_that_one_input_lacks():
    Image.fromarray(IMAGE[:, :32]).save("dark.png")
    Image.fromarray(IMAGE[:, 16:]).save("bright.png")
    tifffile.imwrite("volume.tif", blocks(9, 9, 9)[0], metadata={"axes": "ZYX"})
    result = call(
        "segment dark.png volume.tif bright.png -k 3 --shared-model --save-model m.json -o out", 1
    )
    assert "error: volume.tif: its dimensions or priors differ" in result.stderr
    assert right("out/dark_labels.png", TRUTH[:, :32]) > 0.99
    assert right("out/bright_labels.png", TRUTH[:, 16:]) > 0.99
    call("segment a.png --model m.json -o l.png")
    assert right("l.png") > 0.99


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o l.png", "number of classes"),
        ("-k three -o l.png", "'three'"),
        ("-k 0 -o l.png", "'0'"),
        ("-k 3 --beta -1 -o l.png", "-1"),
        ("-k 3 --spacing 0,1 -o l.png", "'0,1'"),
        ("-k 3 -o a.png --overwrite", "never overwritten"),
        ("-k 3 -o l.png --table a.png --overwrite", "never overwritten"),
        ("-k 3 -o absent/l.png", "does not exist"),
        ("-k 3 -o l.jpg", "lossy"),
        ("-k 3 -o l.png --probabilities p.png", "fractions"),
        ("-k 3 -o l.tif --probabilities l.tif", "two outputs"),
        ("b.png -k 3 -o l.png", "--stack"),
        ("-k 3 -o l.png --resume", "--manifest"),
        ("-k 3 -o out --manifest a.png", "either"),
        ("b.png -k 3 -o out --save-model m.json", "--shared-model"),
    ],
)
def test_a_wrong_call_fails_before_the_work(monkeypatch, options, cause):
    monkeypatch.setattr(io.Header, "read", None)
    (line,) = call(f"segment a.png {options}", status=2).stderr.splitlines()
    assert cause in line
    assert files() == []


def test_an_output_is_replaced_only_on_request():
    Path("l.png").write_text("earlier work")
    assert "--overwrite" in call("segment a.png -k 3 -o l.png", status=2).stderr
    assert Path("l.png").read_text() == "earlier work"
    call("segment a.png -k 3 -o l.png --overwrite")
    assert right("l.png") > 0.99


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("absent.png", "absent.png: no such file"),
        ("flat.png", "flat.png: "),
        ("a.png --mask flat.png", "flat.png: its grid"),
        ("a.png --model flat.png", "flat.png"),
    ],
)
def test_a_failed_input_leaves_nothing(options, named):
    Image.new("L", (9, 9), 7).save("flat.png")
    result = call(f"segment {options} -k 3 -o out/ --table t.csv", status=1)
    (line,) = result.stderr.splitlines()
    assert named in line
    assert not result.stdout
    assert files() == ["flat.png"]


def test_the_demo_runs_twice_and_spares_other_files():
    for _ in range(2):
        assert "mrfseg-demo" in call("demo").stdout
    assert right("mrfseg-demo/labels.png", io.read("mrfseg-demo/truth.png").data) > 0.97
    Path("labels.png").write_text("earlier work")
    call("demo -o .", status=2)
    assert Path("labels.png").read_text() == "earlier work"
