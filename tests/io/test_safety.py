import csv
import os
import struct
import sys
import zlib

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from mrfseg import InputError, io
from mrfseg.errors import TooLargeError
from mrfseg.io.formats import array
from mrfseg.io.table import write_table
from tests.io.makers import UTM, noise, raster, unplaced
from tests.io.test_pictures import LOSSLESS

VOLUME = noise(6, 20, 30)
WHOLE_FILES = {
    **{name: save for name, save in LOSSLESS.items() if name[-3:] not in ("hdr", "mhd")},
    "a.jpg": lambda path: Image.fromarray(noise(90, 90)).save(path),
    "a.nii": lambda path: nibabel.save(nibabel.Nifti1Image(VOLUME, None), path),
    "a.mha": lambda path: sitk.WriteImage(sitk.GetImageFromArray(VOLUME), path),
    "zipped.mha": lambda path: sitk.WriteImage(sitk.GetImageFromArray(VOLUME), path, True),
    "imagej.tif": lambda path: tifffile.imwrite(path, VOLUME, imagej=True),
    "stack.ome.tif": lambda path: tifffile.imwrite(path, VOLUME, metadata={"axes": "ZYX"}),
    "pages.tif": lambda path: tifffile.imwrite(path, VOLUME, metadata=None, compression="zlib"),
}


@pytest.mark.parametrize("name", WHOLE_FILES)
@unplaced
def test_empty_truncated_and_misnamed_files_get_one_line(tmp_path, capfd, name):
    path = tmp_path / name
    WHOLE_FILES[name](path)
    whole = path.read_bytes()
    cut = [whole[: int(len(whole) * share)] for share in (0, 0.02, 0.3, 0.6, 0.85)]
    for content in (*cut, b"<html>Not found</html>"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"empty|truncated|no image format") as caught:
            io.read(path)
        assert str(caught.value).startswith(f"{path}: ")
        assert "\n" not in str(caught.value)
    assert capfd.readouterr().err == ""


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"a.png: no such file"):
        io.read(tmp_path / "a.png")


@pytest.mark.skipif(sys.platform != "linux", reason="needs names in any encoding")
def test_names_that_are_not_utf8(tmp_path):
    latin = os.fsdecode(b"caf\xe9")
    io.write(tmp_path / "a.nrrd", VOLUME, class_names={1: latin})
    with pytest.raises(OSError, match="could not be written"):
        io.write(tmp_path / f"{latin}.nrrd", VOLUME)
    with pytest.raises(InputError, match="rename the file"):
        io.read((tmp_path / "a.nrrd").rename(tmp_path / f"{latin}.nrrd"))


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.full((5, 5), None))
    with pytest.raises(InputError, match="real numbers"):
        io.read(tmp_path / "a.npy")


def claim_too_much(path):
    side = 1_000_000 if path.stem != "geo" else 100_000_000  # Tiles would fill any disk.
    if path.suffix == ".png":
        Image.new("L", (8, 8)).save(path)
        data = path.read_bytes()
        head = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
        path.write_bytes(data[:12] + head + struct.pack(">I", zlib.crc32(head)) + data[33:])
    elif path.suffix == ".nii":
        header = nibabel.Nifti1Header()
        header.set_data_shape((30000,) * 3)
        path.write_bytes(header.binaryblock + bytes(99))
    elif path.suffix == ".npy":
        with path.open("wb") as file:
            layout = {"descr": "<f4", "fortran_order": False, "shape": (side, side)}
            np.lib.format.write_array_header_1_0(file, layout)
    elif path.suffix == ".nrrd":
        path.write_text(
            "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 30000 30000 30000\nencoding: gzip\n\n"
        )
    else:
        if path.stem == "geo":
            raster(path, noise(1, 8, 8), compress="deflate", **UTM)
        else:
            tifffile.imwrite(path, noise(8, 8), metadata=None, compression="zlib")
        with tifffile.TiffFile(path, mode="r+") as file:
            for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                file.pages[0].tags[tag].overwrite(side, dtype="I")
    return path


@pytest.mark.parametrize("name", ["a.png", "a.nii", "a.npy", "a.nrrd", "a.tif", "geo.tif"])
def test_a_header_that_claims_too_much_is_refused(tmp_path, name):
    with pytest.raises(TooLargeError, match=f"{name}: too large.*GB"):
        io.read(claim_too_much(tmp_path / name))


def test_an_input_is_never_overwritten(tmp_path):
    np.save(tmp_path / "a.npy", VOLUME)
    (tmp_path / "link.npy").symlink_to(tmp_path / "a.npy")
    scan = io.read(tmp_path / "link.npy")
    for name in ("a.npy", "link.npy"):
        with pytest.raises(InputError, match="never overwritten"):
            io.write(tmp_path / name, VOLUME * 0, like=scan)
    assert np.array_equal(np.load(tmp_path / "a.npy"), VOLUME)


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch, failure):
    def fail_halfway(path, result):
        path.write_bytes(b"half")
        raise failure

    io.write(tmp_path / "a.npy", VOLUME)
    monkeypatch.setattr(array, "write", fail_halfway)
    with pytest.raises(type(failure)):
        io.write(tmp_path / "a.npy", VOLUME * 0)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]
    assert np.array_equal(np.load(tmp_path / "a.npy"), VOLUME)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.Nii.gz", "a.nrrd", "a.MHA", "a.npy"])
@pytest.mark.parametrize(("count", "size"), [(255, 1), (300, 2), (70000, 4)])
def test_labels_get_the_smallest_type_and_never_wrap(tmp_path, name, count, size):
    labels = np.arange(280 * 260).reshape(280, 260) % (count + 1)
    if name == "a.png" and size == 4:
        with pytest.raises(InputError, match="70000"):
            io.write(tmp_path / name, labels)
        assert not list(tmp_path.iterdir())
        return
    io.write(tmp_path / name, labels)
    written = io.read(tmp_path / name).data
    assert written.itemsize == size
    assert np.array_equal(written, labels)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.nrrd"])
def test_class_names_are_stored(tmp_path, name):
    names = {1: "pore", 7: 'Kalk "grün" = 2'}
    io.write(tmp_path / name, np.array([[1, 7], [0, 1]]), class_names=names)
    assert io.read_labels(tmp_path / name).class_names == names


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("a.jpg", VOLUME[0], "lossy"),
        ("a.xyz", VOLUME[0], "must end in"),
        ("a.png", VOLUME, "volume"),
        ("a.png", VOLUME[0] / 2, "fractions"),
        ("absent/a.png", VOLUME[0], "does not exist"),
    ],
)
def test_wrong_outputs(tmp_path, name, values, cause):
    with pytest.raises(InputError, match=cause):
        io.write(tmp_path / name, values)


def test_text_cells_cannot_become_formulas(tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", " \t=1", "a;=1", "water, deep"]
    write_table(tmp_path / "a.csv", [{"=name": text, "mean": -2.5} for text in texts])
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        cells, means = zip(*csv.reader(file), strict=True)
    assert cells == ("'=name", "'=1+1", "'+1", "'-1", "'@SUM(A1)", "' \t'=1", "a;'=1", texts[-1])
    assert means[1] == "-2.5"
