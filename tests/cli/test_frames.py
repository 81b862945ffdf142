"""`--time all` and `--series all`."""

import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile

from mrfseg import io
from tests.cli.test_segment import call, right, rows
from tests.io.makers import blocks

IMAGE, TRUTH = blocks(40, 48)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fading(truth, count):
    gains = np.linspace(1, 0.5, count).reshape(-1, *[1] * truth.ndim)
    return np.random.default_rng(0).normal(100 + 100 * truth * gains, 15).astype(np.uint16)


def test_a_fading_film_gives_one_file_and_rows_for_each_frame():
    truth = blocks(6, 20, 24)[1]
    film = fading(truth, 5)
    about = {"axes": "TZYX", "finterval": 2.5, "spacing": 2, "unit": "um"}
    tifffile.imwrite("film.tif", film, imagej=True, metadata=about, resolution=(1, 1))
    line = "segment film.tif --time all -k 3 -o l.tif --probabilities p.ome.tif --table t.csv"
    assert "5 frames" in call(f"{line} --report p.html").stdout
    with tifffile.TiffFile("l.tif") as file:
        labels = file.asarray()
        assert (file.series[0].axes, file.imagej_metadata["finterval"]) == ("TZYX", 2.5)
    assert np.mean(labels == truth, axis=(1, 2, 3)).min() > 0.99
    assert np.mean(tifffile.imread("p.ome.tif").argmax(2) + 1 == labels) > 0.999
    assert len(rows("t.csv")) == 15
    for row in rows("t.csv"):
        frame = int(row["frame"])
        values = film[frame][labels[frame] == int(row["label"])]
        found = [float(row[column]) for column in ("time", "size", "mean", "sd")]
        assert found == pytest.approx([2.5 * frame, 2 * values.size, values.mean(), values.std()])
    assert "frame 4" in Path("p.html").read_text("utf-8")
    assert len([*Path().iterdir()]) == 5


def test_seeds_mark_the_first_frame_of_a_nifti_film():
    truth = blocks(6, 20, 24)[1]
    nibabel.save(nibabel.Nifti1Image(np.moveaxis(fading(truth, 4), 0, -1), np.eye(4)), "f.nii.gz")
    seeds = np.uint8(40 - 10 * truth) * (np.indices(truth.shape)[0] == 2)
    nibabel.save(nibabel.Nifti1Image(seeds, np.eye(4)), "seeds.nii.gz")
    call("segment f.nii.gz --time all --seeds seeds.nii.gz -o out/")
    labels = nibabel.load("out/f_labels.nii.gz").get_fdata()
    assert labels.shape == (6, 20, 24, 4) and np.mean(labels.T == 40 - 10 * truth.T) > 0.99


def test_a_mask_and_seeds_may_be_painted_on_the_whole_film():
    tifffile.imwrite("film.tif", fading(TRUTH, 5), imagej=True, metadata={"axes": "TYX"})
    frames, down, _ = np.indices((5, *TRUTH.shape))
    seeds = np.uint8(10 * TRUTH * (frames == 2) * (down == 30))
    seeds[4, 35, 0] = 30
    np.save("seeds.npy", seeds)
    np.save("mask.npy", down >= 3 * frames)
    line = "segment film.tif --time all --seeds seeds.npy --mask mask.npy -o l.npy --overwrite"
    call(line)
    labels = np.load("l.npy")
    assert np.mean(labels == 10 * TRUTH * (down >= 3 * frames)) > 0.99 and labels[4, 35, 0] == 30
    seeds[2][seeds[2] == 30] = 0
    np.save("seeds.npy", seeds)
    assert "no frame has seeds of every class" in call(line, status=1).stderr


def test_a_blank_frame_has_no_labels_and_disturbs_no_other():
    film = fading(TRUTH, 6).astype(np.float32)
    film[2] = np.nan
    tifffile.imwrite("film.ome.tif", film, metadata={"axes": "TYX"})
    result = call("segment film.ome.tif --time all -k 3 -o l.npy --table t.csv")
    labels = np.load("l.npy")
    assert "frame 2 has no labels" in result.stderr and rows("t.csv")[-1]["frame"] == "2"
    assert not labels[2].any() and np.mean(np.delete(labels, 2, 0) == TRUTH) > 0.99


def test_memory_does_not_grow_with_a_films_length(monkeypatch):
    monkeypatch.setattr("mrfseg.io.windows.SLAB_BYTES", 1 << 16)
    truth, peaks = blocks(120, 144)[1], []
    for count in (3, 3, 24):  # The first run loads the kernels.
        tifffile.imwrite("film.tif", fading(truth, count), imagej=True, metadata={"axes": "TYX"})
        tracemalloc.start()
        call("segment film.tif --time all -k 3 -o l.npy --probabilities p.npy --overwrite")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < Path("p.npy").stat().st_size / 4


def positions():
    """The second has none of the darkest class."""
    with tifffile.TiffWriter("plate.ome.tif") as file:
        for part in (IMAGE, np.hstack([IMAGE[:, 16:], IMAGE[:, 32:]])):
            file.write(part, metadata={"axes": "YX"})
    return TRUTH, np.hstack([TRUTH[:, 16:], TRUTH[:, 32:]])


def test_positions_share_their_classes_and_one_file():
    truths = positions()
    call("segment plate.ome.tif --series all -k 3 -o l.ome.tif --table t.csv")
    for series, truth in enumerate(truths):
        assert np.mean(io.read("l.ome.tif", series=series, painted=True).data == truth) > 0.99
    assert [row["series"] for row in rows("t.csv")] == [*"000111"]


def test_series_can_have_a_file_each():
    truths = positions()
    assert "{index}" in call("segment plate.ome.tif --series all -k 3 -o l.png", status=2).stderr
    assert "wrote l1.png" in call("segment plate.ome.tif --series all -k 3 -o l{index}.png").stdout
    assert right("l0.png", truths[0]) > 0.99 and right("l1.png", truths[1]) > 0.99


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("segment film.tif --time all -k 3 -o l.png", "no time axis"),
        ("regions film.tif --time all -o l.tif", "only segment"),
        ("segment film.tif --time -1 -k 3 -o l.tif", "or all"),
    ],
)
def test_wrong_calls(line, cause):
    tifffile.imwrite("film.tif", fading(TRUTH, 5), imagej=True, metadata={"axes": "TYX"})
    assert cause in call(line, status=2).stderr
