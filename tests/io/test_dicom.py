import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

from mrfseg import InputError, io
from tests.io.makers import PATIENT, dicom, dicom_series, noise, rotation, save

VOLUME = noise(6, 10, 12, dtype=np.int16)


def item(**elements):
    dataset = Dataset()
    for name, value in elements.items():
        setattr(dataset, name, value)
    return [dataset]


def test_slices_are_ordered_by_position_and_rescaled_one_by_one(tmp_path):
    def each(depth):
        return {"RescaleSlope": 1 + depth / 2, "RescaleIntercept": -100 * depth}

    dicom_series(tmp_path, VOLUME, rotation(0.4, 2.0), each=each)
    (tmp_path / "notes.txt").write_text("not a slice")
    depths = np.arange(6)[:, None, None]
    scan = io.read(tmp_path)
    assert np.array_equal(scan.data, VOLUME * (1 + depths / 2) - 100 * depths)
    assert scan.spacing == pytest.approx((2.5, 0.5, 0.8))


def test_a_disc_with_nested_folders_and_a_copied_slice(tmp_path):
    files = dicom_series(tmp_path / "DICOM" / "S1", VOLUME)
    files[2].with_name("I2 (1)").write_bytes(files[2].read_bytes())
    assert np.array_equal(io.read(tmp_path).data, VOLUME)


def test_mixed_series_are_listed_without_the_patient(tmp_path):
    dicom_series(tmp_path, VOLUME, SeriesNumber=2)
    dicom_series(tmp_path, VOLUME[:3] + 1, prefix="J", SeriesNumber=7, SeriesInstanceUID="1.2.4")
    with pytest.raises(InputError, match=r"2 series.*--series.*6 files.*3 files") as caught:
        io.read(tmp_path)
    assert PATIENT not in str(caught.value)
    assert np.array_equal(io.read(tmp_path, series=1).data, VOLUME[:3] + 1)


def test_a_missing_slice(tmp_path):
    files = dicom_series(tmp_path, VOLUME)
    files[2].unlink()
    with pytest.raises(InputError, match=f"missing.*{files[1].name} and {files[3].name}"):
        io.read(tmp_path)


@pytest.mark.parametrize("kept", [0, 60, 140, 200, 400, 600, -20])
def test_a_truncated_last_slice_is_not_passed_over(tmp_path, kept):
    last = dicom_series(tmp_path, VOLUME)[-1]
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(InputError, match=f"{last.name}: .*(truncated|empty)"):
        io.read(tmp_path)


def test_repeated_positions_are_time(tmp_path):
    dicom_series(tmp_path, VOLUME, prefix="late", InstanceNumber=2)
    dicom_series(tmp_path, VOLUME + 1, InstanceNumber=1)
    with pytest.raises(InputError, match="2 time points"):
        io.read(tmp_path)
    assert np.array_equal(io.read(tmp_path, time=1).data, VOLUME)


def test_a_cine_loop_is_not_a_volume(tmp_path):
    with pytest.raises(InputError, match="6 time points"):
        io.read(save(dicom(VOLUME, FrameTime=33), tmp_path / "a.dcm"))


def test_enhanced_multi_frame(tmp_path):
    depths = [3, 0, 5, 1, 4, 2]
    dataset = dicom(
        VOLUME[depths],
        SharedFunctionalGroupsSequence=item(
            PixelMeasuresSequence=item(PixelSpacing=[0.5, 0.8], SliceThickness=9),
            PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        ),
        PerFrameFunctionalGroupsSequence=[
            item(
                PlanePositionSequence=item(ImagePositionPatient=[0, 0, 2 * depth]),
                PixelValueTransformationSequence=item(RescaleSlope=depth + 1, RescaleIntercept=0),
            )[0]
            for depth in depths
        ],
    )
    scan = io.read(save(dataset, tmp_path / "a.dcm"))
    assert np.array_equal(scan.data, VOLUME * np.arange(1, 7)[:, None, None])
    assert scan.spacing == (2, 0.5, 0.8)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    "syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]
)
def test_compressed_pixels(tmp_path, syntax, colour):
    values = noise(40, 50, 3) if colour else noise(40, 50, dtype=np.int16) * 9 - 1000
    dataset = dicom(values, PhotometricInterpretation="RGB" if colour else "MONOCHROME2")
    unsigned = values if colour else values.view(np.uint16)
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    else:
        if syntax == uid.JPEGLosslessSV1:
            bits = 8 * values.itemsize
            frame = imagecodecs.jpeg8_encode(unsigned, lossless=True, bitspersample=bits)
        elif syntax == uid.JPEGLSLossless:
            frame = imagecodecs.jpegls_encode(unsigned)
        else:
            frame = imagecodecs.jpeg2k_encode(values, codecformat="j2k", mct=False)
        dataset.PixelData = encapsulate([bytes(frame)])
        dataset["PixelData"].VR = "OB"
        dataset.file_meta.TransferSyntaxUID = syntax
    assert np.array_equal(io.read(save(dataset, tmp_path / "a.dcm")).data, values)


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, None]
)
def test_other_encodings(tmp_path, syntax):
    dataset = dicom(noise(80, 90, dtype=np.uint16))
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
        save(dataset, tmp_path / "a.dcm")
    else:  # As old scanners wrote it, with no preamble.
        del dataset.file_meta
        dataset.save_as(tmp_path / "a.dcm", implicit_vr=True, little_endian=True)
    assert np.array_equal(io.read(tmp_path / "a.dcm").data, noise(80, 90))


def test_padding_is_masked(tmp_path):
    padded = np.where(VOLUME < 30, np.int16(-2000), VOLUME)
    dicom_series(tmp_path, padded, PixelPaddingValue=-2000, RescaleIntercept=-1024, RescaleSlope=1)
    assert np.array_equal(io.read(tmp_path).mask, VOLUME >= 30)


@pytest.mark.filterwarnings("ignore:.*cannot hold")
@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.mha", "a.tif"])
def test_no_patient_field_reaches_an_output(tmp_path, name):
    dicom_series(tmp_path / "series", VOLUME)
    scan = io.read(tmp_path / "series")
    io.write(tmp_path / name, scan.data > 100, like=scan)
    assert b"Zzyzx" not in (tmp_path / name).read_bytes()
    assert "Zzyzx" not in repr(scan)


def test_a_disc_with_its_viewers_pictures(tmp_path):
    volume = noise(4, 8, 9, dtype=np.int16)
    dicom_series(tmp_path / "DICOM" / "ST0", volume)
    (tmp_path / "DICOMDIR").write_bytes(bytes(128) + b"DICM")
    io.write(tmp_path / "logo.bmp", noise(5, 5))
    assert np.array_equal(io.read(tmp_path).data, volume)
