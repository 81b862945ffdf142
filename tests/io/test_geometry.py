"""Outputs lie on their inputs, as judged by a library other than the one that wrote them."""

from itertools import product

import nibabel
import numpy as np
import pytest
import rasterio
import SimpleITK as sitk
import tifffile
from PIL import Image
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rasterio.transform import Affine

from mrfseg import InputError, io
from mrfseg.errors import SegmentationWarning
from tests.io.makers import UTM, dicom_series, noise, raster, rotation, unplaced

pytestmark = pytest.mark.filterwarnings("error::mrfseg.errors.SegmentationWarning")

VOLUME = noise(5, 6, 7, dtype=np.int16)
DIRECTIONS = {
    "straight": np.eye(3),
    "flipped": np.diag([-1.0, 1, 1]),
    "rotated": rotation(np.pi / 2, np.pi / 2),
    "oblique": rotation(0.3, -0.5),
}


def corners(image):
    indices = product(*((0, length - 1) for length in image.GetSize()))
    return np.array([image.TransformIndexToPhysicalPoint(index) for index in indices])


@pytest.mark.parametrize("output", ["o.nii.gz", "o.nrrd", "o.mha"])
@pytest.mark.parametrize("source", ["a.nii", "a.nrrd", "a.mha", "series"])
@pytest.mark.parametrize("direction", DIRECTIONS)
def test_medical_corners(tmp_path, direction, source, output):
    if source == "series":
        dicom_series(tmp_path / source, VOLUME, DIRECTIONS[direction])
        image = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(tmp_path / source))
    else:
        image = sitk.GetImageFromArray(VOLUME)
        image.SetSpacing((0.8, 0.5, 2.5))
        image.SetOrigin((-20, 30, 5))
        image.SetDirection(DIRECTIONS[direction].ravel())
        image.SetMetaData("descrip", "Zzyzx")
        sitk.WriteImage(image, tmp_path / source)
    scan = io.read(tmp_path / source)
    assert sorted(scan.spacing) == pytest.approx([0.5, 0.8, 2.5])
    io.write(tmp_path / output, scan.data, like=scan)
    written = sitk.ReadImage(tmp_path / output)
    assert np.allclose(corners(written), corners(image), atol=1e-3)
    assert np.array_equal(sitk.GetArrayFromImage(written), sitk.GetArrayFromImage(image))
    assert not any("Zzyzx" in written.GetMetaData(key) for key in written.GetMetaDataKeys())
    assert np.array_equal(io.read_labels(tmp_path / output, like=scan).data, scan.data)

    planes = np.stack([scan.data / 2, scan.data / 4], -1)
    io.write(tmp_path / output, planes, like=scan)
    assert np.array_equal(io.read_planes(tmp_path / output, like=scan).data, planes)
    assert io.read(tmp_path / output).channel_axis == 3


def test_a_tilted_gantry_keeps_its_shear(tmp_path):
    dicom_series(tmp_path / "series", VOLUME, rotation(0, 0.3), stride=(0, 0, 2))
    scan = io.read(tmp_path / "series")
    for name in ("o.nii", "o.nrrd"):
        io.write(tmp_path / name, scan.data, like=scan)
    assert np.allclose(nibabel.load(tmp_path / "o.nii").affine @ [0, 0, 4, 1], [20, -30, 13, 1])
    assert np.allclose(corners(sitk.ReadImage(tmp_path / "o.nrrd"))[1], [-20, 30, 13])


@pytest.mark.parametrize("output", ["o.nii", "o.nrrd"])
def test_one_dicom_slice_keeps_its_place(tmp_path, output):
    (file,) = dicom_series(tmp_path, VOLUME[:1], DIRECTIONS["oblique"])
    scan = io.read(file)
    io.write(tmp_path / output, scan.data, like=scan)
    written = corners(sitk.ReadImage(tmp_path / output))
    assert np.allclose(written, corners(sitk.ReadImage(file)), atol=1e-3)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_qform_and_sform_are_both_kept_and_the_scaling_is_not(tmp_path, kind):
    image = kind(VOLUME, None)
    image.set_qform(np.diag([-1, 1, 5, 1]), "scanner")
    image.set_sform(nibabel.affines.from_matvec(rotation(1, 2) * [1, 1, 5], [4, 5, 6]), "mni")
    image.header.set_slope_inter(0.37, -12)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"Zzyzx"))
    nibabel.save(image, tmp_path / "a.nii")
    scan = io.read(tmp_path / "a.nii")
    assert np.allclose(scan.data, VOLUME * 0.37 - 12, atol=1e-4)
    assert scan.spacing == (1, 1, 5)
    io.write(tmp_path / "o.nii", VOLUME % 3, like=scan)
    written = nibabel.load(tmp_path / "o.nii")
    for form in ("get_qform", "get_sform"):
        (ours, code), (theirs, their_code) = (
            getattr(i, form)(coded=True) for i in (written, image)
        )
        assert code == their_code
        assert np.allclose(ours, theirs, atol=1e-6)
    assert np.asarray(written.dataobj).dtype == np.uint8
    assert np.array_equal(written.dataobj, VOLUME % 3)
    assert b"Zzyzx" not in (tmp_path / "o.nii").read_bytes()


def test_nrrd_units(tmp_path):
    head = "NRRD0004\ntype: uint8\ndimension: 2\nsizes: 3 2\nencoding: raw\nspace dimension: 2\n"
    head += 'space directions: (0.5,0) (0,0.25)\nspace units: "um" "um"\nspace origin: (7,8)\n\n'
    (tmp_path / "a.nrrd").write_bytes(head.encode() + bytes(range(6)))
    scan = io.read(tmp_path / "a.nrrd")
    assert (scan.spacing, scan.unit) == ((0.25, 0.5), "um")
    io.write(tmp_path / "o.nrrd", scan.data, like=scan)
    written, image = (sitk.ReadImage(tmp_path / name) for name in ("o.nrrd", "a.nrrd"))
    assert np.allclose(corners(written), corners(image))
    assert io.read(tmp_path / "o.nrrd").unit == "um"


TRANSFORMS = {
    "north up": Affine(10, 0, 500000, 0, -20, 4650000),
    "south up": Affine(10, 0, 500000, 0, 20, 4650000),
    "rotated": Affine.translation(500000, 4650000) @ Affine.rotation(25) @ Affine.scale(10, -10),
}


def tiff_matrix(path):
    """The geotransform, from the tags and not through GDAL."""
    with tifffile.TiffFile(path) as file:
        tags = file.geotiff_metadata
    assert tags["ProjectedCSTypeGeoKey"] == 32633
    if "ModelTransformation" in tags:
        return np.array(tags["ModelTransformation"])[:2, [0, 1, 3]].ravel()
    (across, down, _), point = tags["ModelPixelScale"], tags["ModelTiepoint"]
    return np.array([across, 0, point[3], 0, -down, point[4]])


@pytest.mark.parametrize(
    ("name", "driver"), [("a.tif", "GTiff"), ("a.dat", "ENVI"), ("a.jp2", "JP2OpenJPEG")]
)
@pytest.mark.parametrize("kind", TRANSFORMS)
def test_map_corners(tmp_path, kind, name, driver):
    raster(tmp_path / name, noise(2, 40, 50), driver, crs=UTM["crs"], transform=TRANSFORMS[kind])
    with rasterio.open(tmp_path / name) as source:
        expected = source.transform[:6]
    scan = io.read(tmp_path / name)
    assert scan.unit == "m"
    io.write(tmp_path / "o.tif", noise(40, 50), like=scan)
    io.write(tmp_path / "p.tif", noise(40, 50, 3) / 255, like=scan)
    for output in ("o.tif", "p.tif"):
        assert np.allclose(tiff_matrix(tmp_path / output), expected, rtol=0, atol=1e-6)


def test_pixel_is_point(tmp_path):
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 9, 8, 1, dtype="uint8", **UTM) as dataset:
        dataset.update_tags(AREA_OR_POINT="Point")
    scan = io.read(tmp_path / "a.tif")
    io.write(tmp_path / "o.tif", noise(8, 9), like=scan)
    assert np.array_equal(tiff_matrix(tmp_path / "o.tif"), tiff_matrix(tmp_path / "a.tif"))
    with rasterio.open(tmp_path / "o.tif") as written:
        assert (written.tags()["AREA_OR_POINT"], written.transform) == ("Point", UTM["transform"])


def test_control_points_and_rpcs(tmp_path):
    points = [GroundControlPoint(r, c, 15 + c / 99, 42 - r / 77) for r in (0, 8) for c in (0, 9)]
    terms = [1.0] + [0.5] * 19
    rpcs = RPC(1, 2, 42, 1, terms, terms, 4, 4, 15, 1, terms, terms, 4, 4)
    raster(tmp_path / "a.tif", noise(1, 8, 9), gcps=points, crs="EPSG:4326", rpcs=rpcs)
    io.write(tmp_path / "o.tif", noise(8, 9), like=io.read(tmp_path / "a.tif"))
    with tifffile.TiffFile(tmp_path / "a.tif") as first, tifffile.TiffFile(tmp_path / "o.tif") as o:
        for tag in ("ModelTiepointTag", "RPCCoefficientTag", "GeoKeyDirectoryTag"):
            assert np.array_equal(o.pages[0].tags[tag].value, first.pages[0].tags[tag].value)


@pytest.mark.parametrize(("name", "world"), [("a.png", "a.pgw"), ("a.tif", "a.tfw")])
def test_world_files(tmp_path, name, world):
    Image.fromarray(noise(8, 9)).save(tmp_path / name)
    (tmp_path / world).write_text("2\r\n0\r\n0\r\n-2\r\n101\r\n199\r\n")
    assert io.inspect(tmp_path / name).stored.label_suffix == ".tif"
    io.write(tmp_path / "o.tif", noise(8, 9), like=io.read(tmp_path / name))
    with rasterio.open(tmp_path / "o.tif") as written:
        assert written.transform == Affine(2, 0, 100, 0, -2, 200)


def test_no_data_is_masked_and_not_inherited(tmp_path):
    bands = noise(3, 8, 9, dtype=np.float32)
    bands[1, 2, 3] = 1e20
    raster(tmp_path / "a.tif", bands, names=("red", "nir", "swir"), nodata=1e20, **UTM)
    scan = io.read(tmp_path / "a.tif")
    assert np.argwhere(~scan.mask).tolist() == [[2, 3]]
    chosen = io.read(tmp_path / "a.tif", bands=["swir", 1])
    assert (chosen.band_names, chosen.mask) == (("swir", "red"), None)
    assert np.array_equal(chosen.data, bands[[2, 0]])
    io.write(tmp_path / "o.tif", scan.mask * 2, like=scan, class_names={2: "<water & ice>"})
    with rasterio.open(tmp_path / "o.tif") as written:
        assert (written.dtypes, written.nodata, written.scales) == (("uint8",), 0, (1,))
        assert written.colormap(1)[2] == (230, 159, 0, 255)
    assert io.read_labels(tmp_path / "o.tif").class_names == {2: "<water & ice>"}
    io.write(tmp_path / "o.tif", scan.mask * 2, like=scan)
    assert not (tmp_path / "o.tif.aux.xml").exists()


@pytest.mark.parametrize("output", ["o.tif", "o.ome.tif"])
@pytest.mark.parametrize("largest", [3, 300, 70000])
def test_microscope_calibration(tmp_path, output, largest):
    notes = {"axes": "ZYX", "spacing": 1.5, "unit": "micron", "xorigin": -8, "zorigin": 2}
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, imagej=True, resolution=(4, 5), metadata=notes)
    scan, labels = io.read(tmp_path / "a.tif"), np.where(VOLUME > 99, largest, np.int64(1))
    io.write(tmp_path / output, labels, like=scan)
    written = io.read(tmp_path / output)
    assert np.array_equal(written.data, labels)
    assert written.data.itemsize == np.min_scalar_type(largest).itemsize
    assert (written.spacing, written.unit) == ((1.5, 0.2, 0.25), "um")
    assert written.geometry.origin == {"X": 2, "Z": -3}
    with Image.open(tmp_path / output) as image:
        assert (image.tag_v2[282], image.tag_v2[283], image.n_frames) == (4, 5, 5)


def test_print_resolution_and_orientation_carry_over(tmp_path):
    Image.fromarray(noise(8, 9)).save(tmp_path / "a.tif", dpi=(600, 300), tiffinfo={274: 3})
    scan = io.read(tmp_path / "a.tif")
    assert (scan.spacing, scan.unit) == ((1 / 300, 1 / 600), "inch")
    io.write(tmp_path / "o.tif", scan.data, like=scan)
    with Image.open(tmp_path / "o.tif") as written, Image.open(tmp_path / "a.tif") as image:
        assert written.info["dpi"] == (600, 300)
        assert np.array_equal(written, image)
    Image.fromarray(noise(8, 9)).save(tmp_path / "a.tif", dpi=(72, 72))
    assert io.read(tmp_path / "a.tif").spacing is None


@pytest.mark.parametrize("output", ["o.png", "o.npy", "o.nii"])
def test_a_format_that_cannot_hold_the_geometry_warns(tmp_path, output):
    scan = io.read(raster(tmp_path / "a.tif", noise(1, 8, 9), **UTM))
    with pytest.warns(SegmentationWarning, match=f"{output}.*cannot hold.*map position"):
        io.write(tmp_path / output, scan.data, like=scan)


def test_a_mask_on_another_grid_is_refused_and_rounding_passes(tmp_path):
    def volume(name, shift):
        affine = nibabel.affines.from_matvec(rotation(1, 2), [shift, 0, 0])
        nibabel.save(nibabel.Nifti1Image(VOLUME, affine), tmp_path / name)
        return tmp_path / name

    scan = io.read(volume("a.nii", 40))
    assert io.read_mask(volume("mask.nii", 40.0001), scan).all()
    with pytest.raises(InputError, match=r"mask.nii.* 40.5;.*a.nii.* 40;"):
        io.read_mask(volume("mask.nii", 40.5), scan)
    scene = io.read(raster(tmp_path / "a.tif", noise(1, 8, 9), **UTM))
    mask = raster(tmp_path / "mask.tif", noise(1, 8, 9), **UTM | {"crs": "EPSG:32634"})
    with pytest.raises(InputError, match=r"EPSG:32634.*EPSG:32633"):
        io.read_mask(mask, scene)


@unplaced
def test_sidecars_that_give_no_place(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 8, 9), imagej=True, metadata={"axes": "ZYX"})
    (tmp_path / "a.tif.aux.xml").write_text("<PAMDataset/>")
    assert io.read(tmp_path / "a.tif").data.shape == (5, 8, 9)
    Image.fromarray(noise(8, 9)).save(tmp_path / "b.png")
    (tmp_path / "b.pgw").write_text("2\n0\n0\n-2\n101\n199\n", "utf-16")
    with pytest.warns(SegmentationWarning, match="b.pgw cannot be read"):
        io.read(tmp_path / "b.png")
