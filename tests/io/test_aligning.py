"""Masks, seeds, truth, priors and stacked images that do not share the image's grid."""

from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import rasterio
import SimpleITK as sitk
import tifffile
from rasterio.transform import Affine
from rasterio.warp import Resampling, calculate_default_transform, reproject

from mrfseg import InputError, io
from tests.io.makers import UTM, dicom_series, noise, raster, rotation

VOLUME = noise(6, 9, 11, dtype=np.int16)
OBLIQUE = nibabel.affines.from_matvec(rotation(0.3, -0.5) * [0.8, 0.5, 2.5], [-20, 30, 5])


def nifti(path, values, affine=OBLIQUE):
    nibabel.save(nibabel.Nifti1Image(values, affine), path)
    return path


def test_every_flip_and_permutation_of_a_cropped_mask(tmp_path):
    scan = io.read(nifti(tmp_path / "a.nii", VOLUME))
    box = np.s_[1:5, 2:, :7]
    expected = np.zeros_like(VOLUME)
    expected[box] = VOLUME[box]
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        cropped = nibabel.load(tmp_path / "a.nii").slicer[box]
        nibabel.save(cropped.as_reoriented(np.transpose([order, signs])), tmp_path / "m.nii")
        assert np.array_equal(io.read_labels(tmp_path / "m.nii", scan).data, expected)


@pytest.mark.parametrize("name", ["m.nii.gz", "m.seg.nrrd", "m.mha"])
@pytest.mark.parametrize("box", [np.s_[:, ::-1, :], np.s_[2:9, 1:8, 1:4], np.s_[:, :, 3:4]])
def test_masks_from_dcm2niix_and_slicer_on_a_series(tmp_path, name, box):
    dicom_series(tmp_path / "ct", VOLUME, rotation(0.3, 0.2))
    image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(tmp_path / "ct"))
    sitk.WriteImage(image[box], tmp_path / name)
    expected = np.zeros_like(VOLUME)
    expected[box[::-1]] = VOLUME[box[::-1]]
    assert np.array_equal(io.read_seeds(tmp_path / name, io.read(tmp_path / "ct")).data, expected)


def test_one_slice_takes_its_part_of_a_volumes_mask(tmp_path):
    files = dicom_series(tmp_path / "ct", VOLUME, rotation(0.3, 0.2))
    io.write(tmp_path / "m.nii", VOLUME, like=io.read(tmp_path / "ct"))
    assert np.array_equal(io.read_labels(tmp_path / "m.nii", io.read(files[4])).data, VOLUME[4])


@pytest.mark.parametrize("name", ["m.nii", "m.nrrd"])
@pytest.mark.parametrize("sform", [OBLIQUE, np.diag([-0.8, 0.5, 2.5, 1]) + np.eye(4, k=3) * 4])
def test_itks_mask_where_qform_and_sform_differ(tmp_path, name, sform):
    image = nibabel.Nifti1Image(VOLUME, None)
    image.set_sform(sform, "mni")
    image.set_qform(np.diag([0.8, 0.5, 2.5, 1]), "scanner")
    nibabel.save(image, tmp_path / "a.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nii") > 100, tmp_path / name)
    assert np.array_equal(io.read_mask(tmp_path / name, io.read(tmp_path / "a.nii")), VOLUME > 100)


@pytest.mark.parametrize(("shift", "values"), [(2, VOLUME), (0.5, VOLUME[1:]), (40, VOLUME[1:])])
def test_a_misplaced_mask_is_refused(tmp_path, shift, values):
    scan = io.read(nifti(tmp_path / "a.nii", VOLUME))
    nifti(tmp_path / "m.nii", values, OBLIQUE @ (np.eye(4) + np.eye(4, k=3) * shift))
    with pytest.raises(InputError, match=r"m.nii: its grid .* --resample"):
        io.read_mask(tmp_path / "m.nii", scan)


def test_files_with_no_real_position_are_not_crops_of_each_other(tmp_path):
    scan = io.read(nifti(tmp_path / "a.nii", VOLUME, np.eye(4)))
    with pytest.raises(InputError, match="its grid"):
        io.read_mask(nifti(tmp_path / "m.nii", VOLUME[1:], np.eye(4)), scan)


@pytest.mark.parametrize("lazy", [False, True])
def test_a_clipped_south_up_map(tmp_path, lazy):
    values = noise(1, 30, 40)
    header = io.inspect(raster(tmp_path / "a.tif", values, **UTM))
    place = UTM["transform"] @ Affine.translation(5, 20) @ Affine.scale(1, -1)
    raster(tmp_path / "m.tif", values[:, 19:9:-1, 5:25], crs=UTM["crs"], transform=place)
    labels = io.read_labels(tmp_path / "m.tif", header.lazy() if lazy else header.read())
    expected = np.pad(values[0, 10:20, 5:25], ((10, 10), (5, 15)))
    assert np.array_equal(labels.data[()], expected)
    assert np.array_equal(labels.data[12:25, 0:9], expected[12:25, 0:9])
    assert not labels.data[0:5, 0:5].any()


def test_resampled_guides_equal_itks(tmp_path):
    fine = nibabel.affines.from_matvec(rotation(0.2, -0.4) * [0.3, 0.4, 1.1], [-20, 30, 6])
    scan = io.read(nifti(tmp_path / "a.nii", noise(20, 14, 25), fine))
    nifti(tmp_path / "m.nii", VOLUME)
    priors = [nifti(tmp_path / f"p{n}.nii", np.float32(VOLUME / 250) ** n) for n in (1, 2)]

    def itks(path, interpolator):
        reference = sitk.ReadImage(tmp_path / "a.nii")
        image = sitk.Resample(sitk.ReadImage(path), reference, sitk.Transform(), interpolator)
        return sitk.GetArrayFromImage(image).T

    labels = io.read_labels(tmp_path / "m.nii", scan, resample=True).data
    assert 0.2 < (labels > 0).mean() < 1
    assert np.array_equal(labels, itks(tmp_path / "m.nii", sitk.sitkNearestNeighbor))
    expected = np.stack([itks(path, sitk.sitkLinear) for path in priors], -1)
    assert np.allclose(io.read_planes(priors, scan, resample=True).data, expected, atol=1e-4)
    far = nifti(tmp_path / "far.nii", VOLUME, OBLIQUE + np.eye(4, k=3) * 500)
    with pytest.raises(InputError, match="do not overlap"):
        io.read_mask(far, scan, resample=True)


def gdals(path, like, resampling):
    with rasterio.open(path) as source, rasterio.open(like) as target:
        out = np.zeros(target.shape, np.float32)
        place = {"dst_transform": target.transform, "dst_crs": target.crs}
        return reproject(rasterio.band(source, 1), out, resampling=resampling, **place)[0]


def test_a_stack_takes_its_finest_grid_whole_and_by_window(tmp_path):
    paths = [
        raster(
            tmp_path / f"B{step}.tif",
            noise(1, 60 // step, 90 // step, dtype=np.uint16),
            crs=UTM["crs"],
            transform=UTM["transform"] @ Affine.scale(step),
        )
        for step in (2, 1, 6)
    ]
    with pytest.raises(InputError, match="--resample"):
        io.read(paths)
    scan = io.read(paths, resample=True)
    assert (scan.spacing, scan.band_names, scan.mask) == ((10, 10), ("B2", "B1", "B6"), None)
    expected = np.stack([gdals(path, paths[1], Resampling.bilinear) for path in paths], -1)
    assert np.allclose(scan.channels_last, expected, atol=1e-3)
    window = np.s_[13:31, 40:77]
    assert np.allclose(io.inspect(paths, resample=True).lazy().data[window], expected[window])


def test_a_truth_in_another_crs(tmp_path):
    scan = io.read(raster(tmp_path / "a.tif", noise(1, 60, 90), **UTM))
    bounds = rasterio.transform.array_bounds(50, 70, UTM["transform"])
    place, width, height = calculate_default_transform(UTM["crs"], "EPSG:4326", 30, 20, *bounds)
    raster(tmp_path / "t.tif", noise(1, height, width), crs="EPSG:4326", transform=place)
    truth = io.read_labels(tmp_path / "t.tif", scan, resample=True)
    expected = gdals(tmp_path / "t.tif", tmp_path / "a.tif", Resampling.nearest)
    assert np.array_equal(truth.data, expected)
    assert np.array_equal(truth.mask, expected > 0)


def test_a_binned_microscope_mask_and_one_with_no_pixel_size(tmp_path):
    def save(name, values, step):
        tifffile.imwrite(
            tmp_path / name,
            values,
            imagej=True,
            resolution=(1 / step,) * 2,
            metadata={"unit": "um"},
        )
        return tmp_path / name

    scan, codes = io.read(save("a.tif", noise(20, 30), 0.5)), noise(10, 15)
    labels = io.read_labels(save("m.tif", codes, 1), scan, resample=True).data
    assert np.array_equal(labels, codes.repeat(2, 0).repeat(2, 1))
    np.save(tmp_path / "m.npy", codes)
    with pytest.raises(InputError, match="do not both say where they lie"):
        io.read_labels(tmp_path / "m.npy", scan, resample=True)
