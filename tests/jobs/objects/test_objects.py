import dask.array as da
import nibabel
import numpy as np
import pytest
from scipy import ndimage
from skimage import measure

import mrfseg
from mrfseg import InputError, io
from mrfseg.tiled import objects as tiled
from tests.io.makers import UTM, noise, raster


def blobs(*shape):
    field = ndimage.gaussian_filter(np.float32(noise(*shape)), 1.2)
    return np.digitize(field, np.quantile(field, [0.6, 0.85])).astype(np.uint8)


def balls(shape, centres, radii, spacing=1):
    points = np.moveaxis(np.indices(shape), 0, -1) * spacing
    gaps = np.linalg.norm(points[..., None, :] - centres, axis=-1) - radii
    return (gaps.argmin(axis=-1) + 1) * (gaps.min(axis=-1) < 0)


@pytest.mark.parametrize(("shape", "spacing"), [((70, 90), (0.5, 2)), ((15, 22, 30), (3, 1, 0.7))])
def test_measurements_equal_regionprops(shape, spacing):
    classes, image = blobs(*shape), noise(*shape, 2)
    found = mrfseg.objects(classes, image, spacing=spacing)
    assert np.array_equal(found.labels, measure.label(classes, connectivity=1))
    regions = measure.regionprops(found.labels, image, spacing=spacing)
    table = found.table
    for ours, theirs in {
        "pixels": "num_pixels",
        "size": "area",
        "equivalent_diameter": "equivalent_diameter_area",
        "major_axis": "axis_major_length",
    }.items():
        assert table[ours] == pytest.approx([each[theirs] for each in regions], abs=1e-6)
    thick = np.flatnonzero(table["minor_axis"])
    ratios = [regions[row].axis_major_length / regions[row].axis_minor_length for row in thick]
    assert table["elongation"][thick] == pytest.approx(ratios)
    assert np.isnan(np.delete(table["elongation"], thick)).all()
    centres = np.transpose([table[axis] for axis in "zyx"[-len(shape) :]])
    assert np.allclose(centres, [each.centroid for each in regions])
    means = np.transpose([table["mean_1"], table["mean_2"]])
    assert np.allclose(means, [each.intensity_mean for each in regions])
    edges = [
        0 in each.bbox or (np.array(each.bbox[len(shape) :]) == shape).any() for each in regions
    ]
    assert table["touches_edge"].tolist() == edges
    assert table["class"].tolist() == [classes[tuple(each.coords[0])] for each in regions]


def test_one_class_small_objects_and_no_data():
    classes = np.array([[2, 2, 0, 2, 1], [2, 0, 0, 0, 1], [0, 0, 2, 2, 1]])
    image = np.where(np.eye(3, 5), np.nan, np.arange(5.0))
    found = mrfseg.objects(np.asfortranarray(classes), image, label=2, min_size=2)
    assert found.labels.tolist() == [[1, 1, 0, 0, 0], [1, 0, 0, 0, 0], [0, 0, 2, 2, 0]]
    assert (found.table["mean"].tolist(), found.left_out) == ([0.5, 3], 1)
    for nothing in (classes * 0, da.from_array(classes * 0)):
        for split in (False, True):
            assert mrfseg.objects(nothing, image, split=split).summary()["classes"] == []
    assert mrfseg.objects(classes >= 0, split=True).count == 1


def test_a_files_units_axes_and_place(tmp_path):
    volume = np.zeros((6, 7, 8), np.uint8)
    volume[1:3, 2:5, 4] = 1
    affine = nibabel.affines.from_matvec(np.diag([-2, 1, 5]), [10, 20, 30])
    nibabel.save(nibabel.Nifti1Image(volume, affine), tmp_path / "a.nii")
    found = mrfseg.objects(volume, io.read(tmp_path / "a.nii"))
    row = [found.table[name][0] for name in ("size", "x", "z", "world_x", "world_z")]
    assert (row, found.unit) == ([60, 3, 20, 7, 50], "mm")
    table = mrfseg.objects(io.read_labels(raster(tmp_path / "a.tif", volume[1:2], **UTM))).table
    row = [table[name][0] for name in ("size", "world_x", "world_y")]
    assert row == [300, 500045, 4649965]


@pytest.mark.parametrize("scale", [0.5, 1, 4])
def test_touching_discs_of_unlike_sizes_are_parted(scale):
    centres, radii = np.array([[30, 30], [30, 56], [50, 42], [80, 80]]), np.array([17, 12, 10, 9])
    truth = balls((int(100 * scale),) * 2, centres * scale, radii * scale)
    found = mrfseg.objects(truth > 0, split=True)
    assert mrfseg.objects(truth > 0).count == 2
    assert np.array_equal(found.labels > 0, truth > 0)
    assert mrfseg.metrics.object_scores(truth, found.labels, iou=0.85).f1 == 1


def test_a_close_packing_is_parted():
    centres = [
        (12 + 16.5 * row, 12 + 19 * column + 9.5 * (row % 2))
        for row in range(5)
        for column in range(5)
    ]
    truth = balls((90, 112), centres, 10)
    assert mrfseg.metrics.object_scores(truth, mrfseg.objects(truth > 0, split=True).labels).f1 == 1


@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 4, 1.2])
def test_ellipses_rods_and_holes_stay_whole(angle):
    y, x = np.mgrid[-60:60, -60:60]
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    ellipse = np.hypot(along / 2.5, across) < 18
    rod = np.hypot(np.maximum(abs(along) - 45, 0), across) < 5.3
    for shape in (ellipse, rod, ellipse & (np.hypot(x, y) > 5), ellipse & (noise(120, 120) > 2)):
        assert mrfseg.objects(shape, split=True).count == 1


def test_splitting_respects_spacing():
    spacing = np.array([4, 1, 1])
    truth = balls((16, 30, 50), [[19, 15, 15], [39, 15, 15], [39, 15, 34]], 12, spacing)
    found = mrfseg.objects(truth > 0, split=True, spacing=spacing)
    assert mrfseg.metrics.object_scores(truth, found.labels, iou=0.8).f1 == 1


@pytest.mark.parametrize("shape", [(61, 50), (23, 14, 15)])
@pytest.mark.parametrize("rows", [1, 7])
def test_slabs_give_what_memory_gives(monkeypatch, shape, rows):
    monkeypatch.setattr(tiled, "_SLAB_PIXELS", rows * np.prod(shape[1:]))
    classes, image = blobs(*shape), noise(2, *shape)
    whole = mrfseg.objects(classes, image, min_size=3, spacing=0.3)
    found = mrfseg.objects(da.from_array(classes), da.from_array(image), min_size=3, spacing=0.3)
    assert not isinstance(found.labels, np.ndarray)
    assert np.array_equal(found.labels, whole.labels)
    assert np.array_equal(found.labels[5:17, 3:9], whole.labels[5:17, 3:9])
    assert found.left_out == whole.left_out
    for name, column in whole.table.items():
        np.testing.assert_allclose(found.table[name], column, atol=1e-9, err_msg=name)


@pytest.mark.parametrize(
    ("mask", "options", "message"),
    [
        (np.full((4, 4), 0.5), {}, "threshold it"),
        (np.full((4, 4), -1), {}, "from 0"),
        (np.ones(4), {}, "2 or 3 axes"),
        (np.ones((4, 4)), {"image": np.ones((4, 5))}, r"shape \(4, 5\)"),
        (np.ones((4, 4)), {"spacing": (1, 0)}, "spacing"),
        (np.ones((4, 4)), {"label": 0}, "label"),
        (np.broadcast_to(True, (4000,) * 3), {"split": True}, "crop the image"),
    ],
)
def test_refusals(mask, options, message):
    with pytest.raises(InputError, match=message):
        mrfseg.objects(mask, **options)
