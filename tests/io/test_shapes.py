"""Polygons, surfaces and DICOM segmentations, opened by libraries that did not write them."""

import json

import meshio
import nibabel
import numpy as np
import pydicom
import pyogrio.raw
import pytest
import shapely
import trimesh
from rasterio.features import rasterize
from rasterio.transform import Affine
from scipy import ndimage

from mrfseg import InputError, io
from tests.io.makers import PATIENT, UTM, dicom_series, noise, raster, rotation
from tests.io.test_writes import room_for

NAMES = {1: '=cmd|"x" \\ \N{GREEK SMALL LETTER ALPHA}\n<b>', 2: "r\xe9f'); DROP TABLE labels"}
SPECKLE = noise(30, 41) % 4
VOLUME = noise(7, 12, 13) % 3


def polygons(path):
    meta, _, shapes, columns = pyogrio.raw.read(path)
    return meta["crs"], shapely.from_wkb(shapes), dict(zip(meta["fields"], columns, strict=True))


@pytest.mark.parametrize("name", ["o.gpkg", "o.geojson"])
@pytest.mark.parametrize("crs", [None, "EPSG:32633", "+proj=laea +lat_0=12 +lon_0=3 +units=m"])
def test_polygons_are_valid_and_burn_back(tmp_path, name, crs):
    place = UTM["transform"] @ Affine.rotation(20) if crs else Affine.identity()
    scan = crs and io.read(raster(tmp_path / "a.tif", SPECKLE[None], crs=crs, transform=place))
    labels = np.where(noise(30, 41, seed=1) < 120, np.uint8(1), SPECKLE)
    io.write(tmp_path / name, labels, like=scan, class_names=NAMES)
    _, shapes, columns = polygons(tmp_path / name)
    assert shapely.is_valid(shapes).all()
    assert shapely.get_num_interior_rings(shapes).any()
    burnt = rasterize(zip(shapes, columns["class"], strict=True), labels.shape, transform=place)
    assert np.array_equal(burnt, labels)
    assert np.allclose(columns["area"], shapely.area(shapes))
    assert dict(zip(columns["class"], columns["name"], strict=True)) == NAMES | {3: None}
    if crs:
        assert np.array_equal(io.read_labels(tmp_path / name, scan).data, labels)


def test_areas_in_longitude_and_latitude_are_on_the_ground(tmp_path):
    place = Affine(1, 0, 10, 0, -1, 70)
    scan = io.read(raster(tmp_path / "a.tif", SPECKLE[None], crs="EPSG:4326", transform=place))
    io.write(tmp_path / "o.geojson", SPECKLE, like=scan)
    crs, _, columns = polygons(tmp_path / "o.geojson")
    expected = (SPECKLE == 2).sum(axis=1) @ scan.geometry.pixel_area(np.arange(30))
    assert columns["area"][columns["class"] == 2].sum() == pytest.approx(expected)
    assert (crs, columns["area_unit"][0]) == ("EPSG:4326", "m^2")


def test_qupaths_classes_and_no_polygons_at_all(tmp_path):
    io.write(tmp_path / "o.geojson", SPECKLE == 1, class_names={1: "tumour"})
    properties = json.loads((tmp_path / "o.geojson").read_text())["features"][0]["properties"]
    assert properties["classification"] == {"name": "tumour", "color": [0, 114, 178]}
    for name in ("o.gpkg", "o.geojson"):
        io.write(tmp_path / name, SPECKLE * 0)
        assert len(polygons(tmp_path / name)[1]) == 0


def surface_cases():
    one, slab = np.zeros((2, 5, 6, 7), np.uint8)
    one[2, 3, 4], slab[0] = 1, 200
    blobs = ndimage.gaussian_filter(np.float32(noise(24, 25, 26)), 2) > 125
    return [one, slab, VOLUME, blobs + np.uint8(1), np.indices((5, 6, 7)).sum(0) % 2]


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("labels", surface_cases())
def test_surfaces_are_watertight_and_hold_the_volume(tmp_path, labels, mirror):
    affine = nibabel.affines.from_matvec(rotation(1, 2) * [0.5 * mirror, 1, 3], [40, -50, 60])
    nibabel.save(nibabel.Nifti1Image(np.uint8(labels), affine), tmp_path / "a.nii")
    for name in ("o.stl", "o.vtk"):
        io.write(tmp_path / name, labels, like=io.read(tmp_path / "a.nii"))
    whole = trimesh.load(tmp_path / "o.stl")
    assert whole.is_watertight
    assert whole.is_winding_consistent
    assert whole.volume == pytest.approx(1.5 * np.count_nonzero(labels), rel=0.01)
    mesh = meshio.read(tmp_path / "o.vtk")
    for code in np.unique(labels[labels > 0]):
        faces = mesh.cells_dict["triangle"][mesh.cell_data["label"][0].ravel() == code]
        part = trimesh.Trimesh(mesh.points, faces)
        centre = nibabel.affines.apply_affine(affine, np.argwhere(labels == code).mean(axis=0))
        assert part.is_watertight
        assert part.volume == pytest.approx(1.5 * np.sum(labels == code), rel=0.01)
        assert part.center_mass == pytest.approx(centre, abs=0.5)


def series(folder, **elements):
    study = {"StudyInstanceUID": "1.2.9", "FrameOfReferenceUID": "1.2.8", "SliceThickness": 2.5}
    files = dicom_series(
        folder, noise(7, 12, 13, dtype=np.int16), rotation(0.4, 2), **study | elements
    )
    return io.read(folder), [pydicom.dcmread(file) for file in files]


def test_a_series_surface_lies_in_dicoms_own_coordinates(tmp_path):
    scan, _ = series(tmp_path / "ct")
    labels = np.zeros_like(VOLUME)
    labels[0, 0, 0] = 1
    io.write(tmp_path / "o.stl", labels, like=scan)
    assert trimesh.load(tmp_path / "o.stl").center_mass == pytest.approx([-20, 30, 5], abs=1e-3)
    assert b"SPACE=LPS UNIT=mm" in (tmp_path / "o.stl").read_bytes()[:80]


@pytest.mark.parametrize("factor", [1, 100, 3000])
def test_a_seg_refers_to_its_series_and_reads_back(tmp_path, factor):
    patient = "M\xfcller^J\xf6rg"
    scan, slices = series(tmp_path / "ct", SpecificCharacterSet="ISO_IR 100", PatientName=patient)
    labels = VOLUME.astype(int) * factor
    labels[2] = 0
    names = {code * factor: name for code, name in NAMES.items()}
    io.write(tmp_path / "o.dcm", labels, like=scan, class_names=names)

    seg = pydicom.dcmread(tmp_path / "o.dcm")
    assert (seg.PatientName, seg.StudyInstanceUID) == (patient, "1.2.9")
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.3"
    depths, found = [each.SOPInstanceUID for each in slices], np.zeros_like(labels)
    for group, frame in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        source = group.DerivationImageSequence[0].SourceImageSequence[0].ReferencedSOPInstanceUID
        number = (
            group.SegmentIdentificationSequence[0].ReferencedSegmentNumber if factor == 1 else 1
        )
        found[depths.index(source)] += frame * number
    assert np.array_equal(found, labels)
    back = io.read_labels(tmp_path / "o.dcm", scan)
    assert np.array_equal(back.data, labels)
    first = '=cmd|"x" / \N{GREEK SMALL LETTER ALPHA} <b>'
    assert back.class_names == names | {factor: first}


def test_a_seg_of_one_slice_that_an_anonymiser_has_thinned(tmp_path):
    _, slices = series(tmp_path / "ct")
    scan = io.read(slices[3].filename)
    io.write(tmp_path / "o.dcm", VOLUME[3], like=scan)
    assert pydicom.dcmread(tmp_path / "o.dcm").PatientName == PATIENT
    assert np.array_equal(io.read_labels(tmp_path / "o.dcm", scan).data, VOLUME[3])


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("o.gpkg", VOLUME, "cannot hold a volume"),
        ("o.geojson", SPECKLE / 4, "cannot hold fractions"),
        ("o.geojson", noise(9, 9, 3), "labels only"),
        ("o.stl", SPECKLE, "labels of a volume"),
        ("o.vtk", VOLUME * 0, "no voxel"),
        ("o.dcm", VOLUME, "labels of a DICOM image"),
    ],
)
def test_refusals(tmp_path, name, array, message):
    with pytest.raises(InputError, match=message):
        io.write(tmp_path / name, array)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".stl", ".vtk", ".dcm"])
def test_a_full_disk_leaves_the_old_file(tmp_path, suffix):
    path, flat = tmp_path / f"o{suffix}", suffix in (".gpkg", ".geojson")
    like, labels = (None, VOLUME[0]) if flat else (series(tmp_path / "ct")[0], VOLUME)
    io.write(path, labels, like=like)
    old, names = path.read_bytes(), set(tmp_path.iterdir())
    for room in np.linspace(0, len(old) - 50, 20, dtype=int).tolist():
        with pytest.raises(OSError, match="could not be written"), room_for(room):
            io.write(path, labels, like=like)
        assert (path.read_bytes(), set(tmp_path.iterdir())) == (old, names)
