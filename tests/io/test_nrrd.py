import bz2

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from mrfseg import InputError, io
from tests.io.makers import noise

VALUES = noise(5, 6, 7)


def nrrd(path, *fields, pixels=VALUES.tobytes(), encoding="raw"):  # noqa: B008
    lines = [
        *("NRRD0004", "# " + "a long comment " * 400, "type: uint8", "dimension: 3"),
        *("sizes: 7 6 5", f"encoding: {encoding}", "space: left-posterior-superior"),
        *("space directions: (0.5,0,0) (0,0.25,0) (0,0,2)", "space origin: (7,8,9)", *fields),
    ]
    path.write_bytes("\n".join([*lines, "", ""]).encode() + pixels)
    return path


@pytest.mark.parametrize("unit", ["microns", "um", "\N{MICRO SIGN}m", "micrometres"])
def test_microns_keep_their_size_in_every_output(tmp_path, unit):
    scan = io.read(nrrd(tmp_path / "a.nrrd", f'space units: "{unit}" "{unit}" "{unit}"'))
    assert (scan.spacing, scan.unit) == ((2, 0.25, 0.5), "um")
    for name in ("o.nrrd", "o.nii", "o.mha"):
        io.write(tmp_path / name, VALUES, like=scan)
        assert np.array_equal(io.read_labels(tmp_path / name, scan).data, VALUES)
    assert b'\nspace units: "um" "um" "um"\n' in (tmp_path / "o.nrrd").read_bytes()
    assert sitk.ReadImage(tmp_path / "o.nrrd").GetSpacing() == pytest.approx((0.5, 0.25, 2))
    header = nibabel.load(tmp_path / "o.nii").header
    assert (header.get_xyzt_units()[0], header.get_zooms()) == ("micron", (0.5, 0.25, 2))
    assert sitk.ReadImage(tmp_path / "o.mha").GetSpacing() == pytest.approx((5e-4, 2.5e-4, 2e-3))


def test_a_unit_for_each_axis(tmp_path):
    scan = io.read(nrrd(tmp_path / "a.nrrd", 'space units: "nm" "nm" "um"'))
    assert (scan.spacing, scan.unit) == (pytest.approx((2000, 0.25, 0.5)), "nm")


def test_a_mask_from_itk_which_drops_the_unit(tmp_path):
    path = nrrd(tmp_path / "a.nrrd", 'space units: "um" "um" "um"')
    sitk.WriteImage(sitk.ReadImage(path) > 100, tmp_path / "m.nrrd")
    assert np.array_equal(io.read_mask(tmp_path / "m.nrrd", io.read(path)), VALUES > 100)


def test_bzip2(tmp_path):
    packed = bz2.compress(VALUES.tobytes())
    (tmp_path / "b.raw.bz2").write_bytes(packed)
    for path in (
        nrrd(tmp_path / "a.nrrd", pixels=packed, encoding="bzip2"),
        nrrd(tmp_path / "b.nhdr", "data file: b.raw.bz2", pixels=b"", encoding="bz2"),
    ):
        scan = io.read(path)
        assert np.array_equal(scan.data, VALUES)
        assert scan.spacing == (2, 0.25, 0.5)
    with pytest.raises(InputError, match="truncated"):
        io.read(nrrd(tmp_path / "cut.nrrd", pixels=packed[:-20], encoding="bzip2"))


def test_a_one_slice_segmentation_is_a_volume(tmp_path):
    io.write(tmp_path / "a.seg.nrrd", VALUES[0] % 3, class_names={1: "bone", 2: "fat"})
    assert sitk.ReadImage(tmp_path / "a.seg.nrrd").GetSize() == (7, 6, 1)
    assert np.array_equal(io.read_labels(tmp_path / "a.seg.nrrd").data, VALUES[0] % 3)


def test_slicers_colours_are_kept(tmp_path):
    fields = ["Segment0_Name:=bone", "Segment0_LabelValue:=1", "Segment0_Color:=1 0.50196 0"]
    labels = io.read_labels(nrrd(tmp_path / "a.seg.nrrd", *fields))
    assert labels.class_colours == {1: "#ff8000"}
