"""DICOM beyond CT and MR series: segmentations, slides, SPECT and the like."""

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from mrfseg import InputError, io
from tests.io.makers import dicom, dicom_series, noise, save
from tests.io.test_dicom import item

VOLUME = noise(6, 10, 12, dtype=np.uint16)


def segmentation(path, masks, scale=1, **measures):
    """On the grid of `dicom_series`, without its empty frames."""
    frames = [(n, z) for n, mask in enumerate(masks, 1) for z in range(6) if mask[z].any()][::-1]
    dataset = dicom(
        np.uint8([masks[number - 1][depth] for number, depth in frames]) * np.uint8(scale),
        SOPClassUID=uid.SegmentationStorage,
        SegmentationType="FRACTIONAL",
        MaximumFractionalValue=255,
        SegmentSequence=[
            *item(SegmentNumber=1, SegmentLabel="tumour"),
            *item(SegmentNumber=2, SegmentLabel="liver"),
        ],
        SharedFunctionalGroupsSequence=item(
            PixelMeasuresSequence=item(PixelSpacing=[0.5, 0.8], **measures),
            PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        ),
        PerFrameFunctionalGroupsSequence=[
            item(
                PlanePositionSequence=item(ImagePositionPatient=[-20, 30, 5 + 2.5 * depth]),
                SegmentIdentificationSequence=item(ReferencedSegmentNumber=number),
            )[0]
            for number, depth in frames
        ],
    )
    return save(dataset, path)


@pytest.mark.parametrize(
    ("slices", "scale", "measures"),
    [
        ([1, 2, 5], 255, {}),
        ([1, 3, 5], 1, {"SpacingBetweenSlices": 2.5}),
        ([1, 4], 200, {"SliceThickness": 2.5}),
        ([1, 2, 3], 255, {"SliceThickness": 1.25}),
        ([1], 255, {"SliceThickness": 5}),
    ],
)
def test_segments_keep_their_numbers_and_names(tmp_path, slices, scale, measures):
    masks = np.zeros((2, *VOLUME.shape), bool)
    masks[0, 1, 3:5, 4:6] = masks[1, slices, 2:8, 1:9] = True
    dicom_series(tmp_path / "ct", VOLUME)
    path = segmentation(tmp_path / "seg.dcm", masks, scale, **measures)
    labels = io.read_labels(path, io.read(tmp_path / "ct"))
    assert np.array_equal(labels.data, np.where(masks[0], 1, 2 * masks[1]))
    assert labels.class_names == {1: "tumour", 2: "liver"}


@pytest.mark.parametrize("scattered", [False, True])
def test_a_slide_is_one_picture(tmp_path, scattered):
    picture = noise(20, 30, 3)
    corners = [(top, left) for top in (0, 10) for left in (0, 10, 20)]
    places = {}
    if scattered:
        corners = corners[:0:-1]
        places["PerFrameFunctionalGroupsSequence"] = [
            item(
                PlanePositionSlideSequence=item(
                    RowPositionInTotalImagePixelMatrix=top + 1,
                    ColumnPositionInTotalImagePixelMatrix=left + 1,
                )
            )[0]
            for top, left in corners
        ]
    dataset = dicom(
        np.array([picture[top : top + 10, left : left + 10] for top, left in corners]),
        PhotometricInterpretation="RGB",
        TotalPixelMatrixRows=17,
        TotalPixelMatrixColumns=28,
        SharedFunctionalGroupsSequence=item(
            PixelMeasuresSequence=item(PixelSpacing=[0.0005, 0.0005], SliceThickness=0.01)
        ),
        **places,
    )
    scan = io.read(save(dataset, tmp_path / "a.dcm"))
    if scattered:
        picture[:10, :10] = 0
        assert np.array_equal(scan.mask, picture[:17, :28, 0] > 0)
    assert np.array_equal(scan.data, picture[:17, :28])
    assert (scan.channel_axis, scan.spacing) == (2, (0.0005, 0.0005))


@pytest.mark.parametrize("gap", [4, -4])
def test_spect_lies_where_itk_puts_it(tmp_path, gap):
    dataset = dicom(
        VOLUME,
        SOPClassUID=uid.NuclearMedicineImageStorage,
        Modality="NM",
        ImageType=["ORIGINAL", "PRIMARY", "RECON TOMO", "EMISSION"],
        PixelSpacing=[2, 3],
        SpacingBetweenSlices=gap,
        SliceVector=list(range(1, 7)),
        DetectorInformationSequence=item(
            ImagePositionPatient=[-20, 30, 5], ImageOrientationPatient=[1, 0, 0, 0, 1, 0]
        ),
    )
    scan = io.read(save(dataset, tmp_path / "a.dcm"))
    assert np.array_equal(scan.data, VOLUME)
    io.write(tmp_path / "o.nrrd", scan.data, like=scan)
    ours, theirs = (sitk.ReadImage(tmp_path / name) for name in ("o.nrrd", "a.dcm"))
    for image in (ours, theirs):
        assert image.TransformIndexToPhysicalPoint((1, 1, 5)) == (-17, 32, 5 + 5 * gap)


@pytest.mark.parametrize(
    "elements",
    [
        {"ImagePlanePixelSpacing": [0.4, 0.3]},
        {"NominalScannedPixelSpacing": [0.4, 0.3]},
        {
            "SharedFunctionalGroupsSequence": item(
                FramePixelDataPropertiesSequence=item(ImagerPixelSpacing=[0.4, 0.3])
            )
        },
    ],
)
def test_other_homes_of_the_pixel_size(tmp_path, elements):
    scan = io.read(save(dicom(VOLUME[0], **elements), tmp_path / "a.dcm"))
    assert (scan.spacing, scan.unit) == ((0.4, 0.3), "mm")


@pytest.mark.parametrize(("kind", "dtype"), [("Float", "f4"), ("DoubleFloat", "f8")])
def test_float_padding(tmp_path, kind, dtype):
    dataset = dicom(VOLUME[0], BitsAllocated=8 * np.dtype(dtype).itemsize)
    del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation
    setattr(dataset, f"{kind}PixelData", VOLUME[0].astype(dtype).tobytes())
    setattr(dataset, f"{kind}PixelPaddingValue", 0.5)
    setattr(dataset, f"{kind}PixelPaddingRangeLimit", 30.5)
    assert np.array_equal(io.read(save(dataset, tmp_path / "a.dcm")).mask, VOLUME[0] > 30)


def test_spectroscopy_in_the_folder_is_passed_over(tmp_path):
    dicom_series(tmp_path, VOLUME)
    spectra = dicom(VOLUME[0], SOPClassUID=uid.MRSpectroscopyStorage, SpectroscopyData=bytes(64))
    del spectra.PixelData
    save(spectra, tmp_path / "I99")
    assert np.array_equal(io.read(tmp_path).data, VOLUME)
    with pytest.raises(InputError, match="no image"):
        io.read(tmp_path / "I99")
