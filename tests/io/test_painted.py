import json

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image, ImageFilter
from pyogrio import raw
from rasterio.warp import transform_geom

from mrfseg import InputError, io
from mrfseg.errors import SegmentationWarning
from tests.io.makers import UTM, noise, raster

CODES = np.zeros((40, 48), np.uint8)
CODES[5:15, 4:20], CODES[22:33, 25:41] = 1, 2


def painted(path, colours, palette=False, **options):
    colours = np.array(colours, np.uint8)
    image = Image.fromarray(CODES if palette else colours[CODES])
    if palette:
        image.putpalette(colours.tobytes())
    image.save(path, **options)
    return path


def test_grey_values_and_palette_indices_are_the_codes(tmp_path):
    grey = painted(tmp_path / "grey.png", [[0] * 3, [10] * 3, [255] * 3])
    assert np.array_equal(io.read_labels(grey).data, np.array([0, 10, 255])[CODES])
    for name in ("a.png", "a.tif", "a.bmp"):
        path = painted(tmp_path / name, [[0, 0, 0], [255, 255, 0], [0, 0, 255]], palette=True)
        assert np.array_equal(io.read_labels(path).data, CODES)


@pytest.mark.parametrize("canvas", [(0, 0, 0, 255), (255, 255, 255, 255), (9, 99, 9, 0)])
def test_coloured_strokes_on_any_canvas(tmp_path, canvas):
    seeds = io.read_seeds(painted(tmp_path / "a.png", [canvas, (0, 0, 255, 255), (255, 0, 0, 255)]))
    assert np.array_equal(seeds.data, CODES)
    assert seeds.class_names == {1: "#0000ff", 2: "#ff0000"}


def test_a_white_canvas_at_any_palette_index(tmp_path):
    image = Image.fromarray(np.array([9, 0, 4], np.uint8)[CODES])
    image.putpalette([0, 0, 0] + [255, 0, 0] * 8 + [255] * 3)
    image.save(tmp_path / "paint.bmp")
    assert np.array_equal(io.read_seeds(tmp_path / "paint.bmp").data, CODES)


def test_black_is_a_stroke_on_a_transparent_layer(tmp_path):
    seeds = io.read_seeds(painted(tmp_path / "a.png", [(0, 0), (0, 255), (255, 255)]))
    assert np.array_equal(seeds.data, CODES)


def test_grey_strokes_on_white_are_ambiguous(tmp_path):
    Image.fromarray(np.pad(CODES * 99, 99, constant_values=255)).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="white canvas"):
        io.read_seeds(tmp_path / "a.png")


def test_a_few_shades_of_one_colour_are_soft_edges(tmp_path):
    shades = np.zeros((9, 9, 3), np.uint8)
    shades[4, :, 1] = 124 + np.arange(9)
    Image.fromarray(shades).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="soft edges"):
        io.read_seeds(tmp_path / "a.png")


def test_the_layers_of_a_slicer_segmentation(tmp_path):
    layers = np.stack([CODES == 1, CODES == 2, CODES == 9], -1)[None].astype(np.uint8)
    image = sitk.GetImageFromArray(layers, isVector=True)
    for layer, name in enumerate(("air", "bone", "unused")):
        for key, value in {"Name": name, "Layer": layer, "LabelValue": 1}.items():
            image.SetMetaData(f"Segment{layer}_{key}", str(value))
    sitk.WriteImage(image, tmp_path / "a.seg.nrrd")
    seeds = io.read_seeds(tmp_path / "a.seg.nrrd")
    assert np.array_equal(seeds.data, CODES)
    assert seeds.class_names == {1: "air", 2: "bone", 3: "unused"}


def test_white_is_a_class_of_the_truth(tmp_path):
    truth = io.read_labels(painted(tmp_path / "a.png", [[255] * 3, (0, 0, 255), (255, 0, 0)]))
    assert np.array_equal(truth.data, np.array([3, 1, 2])[CODES])


def test_masks(tmp_path):
    white = [[0] * 3, [255] * 3, [255] * 3]
    Image.fromarray(CODES > 0).save(tmp_path / "bits.png")
    tifffile.imwrite(tmp_path / "bits.tif", CODES > 0)
    for path in (
        tmp_path / "bits.png",
        tmp_path / "bits.tif",
        painted(tmp_path / "a.png", white),
        painted(tmp_path / "ringing.jpg", white, quality=75),
        painted(tmp_path / "ringing.webp", white),
        painted(tmp_path / "on_white.png", [[255] * 3, (255, 0, 0), (255, 0, 0)]),
        painted(tmp_path / "layer.png", [(0, 0, 0, 0), (0, 0, 0, 255), (0, 0, 0, 255)]),
    ):
        assert np.array_equal(io.read_mask(path), CODES > 0), path.name
    optimised = painted(tmp_path / "a.png", [[255] * 3, [0] * 3, [0] * 3], palette=True)
    assert np.array_equal(io.read_mask(optimised), CODES == 0)


def test_blurred_codes_are_refused(tmp_path):
    colours = [(0, 0, 0), (255, 0, 0), (0, 255, 0)]
    with pytest.raises(InputError, match="lossy"):
        io.read_seeds(painted(tmp_path / "a.jpg", colours))
    Image.fromarray(noise(40, 48, 3)).save(tmp_path / "photo.png")
    with pytest.raises(InputError, match="colours, too many"):
        io.read_seeds(tmp_path / "photo.png")
    rows, columns = np.mgrid[-99:99, -99:99]
    disc = Image.fromarray((np.hypot(rows, columns) < 60) * np.uint8(255))
    disc.filter(ImageFilter.GaussianBlur(1)).save(tmp_path / "soft.png")
    with pytest.raises(InputError, match="soft edges"):
        io.read_seeds(tmp_path / "soft.png")


def test_nearly_whole_numbers_are_rounded_and_fractions_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[0.988, 2.024], [3.012, np.nan]]))
    assert io.read_labels(tmp_path / "a.npy").data.tolist() == [[1, 2], [3, 0]]
    np.save(tmp_path / "a.npy", np.array([[0, 0.4], [1, 1]]))
    with pytest.raises(InputError, match=r"a.npy.*0.4.*priors"):
        io.read_mask(tmp_path / "a.npy")


def test_a_bare_array_follows_the_image_and_a_tiff_keeps_its_own_axes(tmp_path):
    values = noise(6, 7, 6)
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), tmp_path / "a.nii")
    scan = io.read(tmp_path / "a.nii")
    np.save(tmp_path / "seeds.npy", values)
    tifffile.imwrite(tmp_path / "seeds.tif", values.T)
    for name in ("seeds.npy", "seeds.tif"):
        assert np.array_equal(io.read_labels(tmp_path / name, scan).data, values)


def test_priors_from_one_file_or_one_for_each_class(tmp_path):
    priors, paths = noise(6, 7, 5, 3) / 255, [tmp_path / f"{n}.nii" for n in "abc"]
    for path, values in zip([*paths, tmp_path / "all.nii"], [*np.moveaxis(priors, -1, 0), priors]):  # noqa: B905
        nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), path)
    for source in (paths, tmp_path / "all.nii"):
        assert np.array_equal(io.read_planes(source, io.read(paths[0])).data, priors)


def polygons(path, properties, boxes=((4, 5, 20, 15), (25, 22, 41, 33))):
    """Boxes of the scene's pixels, as GeoJSON in longitude and latitude."""
    features = []
    for (left, top, right, bottom), values in zip(boxes, properties, strict=True):
        ring = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        shape = {"type": "Polygon", "coordinates": [[UTM["transform"] @ point for point in ring]]}
        shape = transform_geom(UTM["crs"], "EPSG:4326", shape)
        features.append({"type": "Feature", "properties": values, "geometry": shape})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.fixture
def scene(tmp_path):
    return io.read(raster(tmp_path / "scene.tif", noise(1, 40, 48), **UTM))


@pytest.mark.parametrize("name", ["a.geojson", "a.gpkg", "a.shp"])
def test_polygons_are_reprojected(tmp_path, scene, name):
    fields = [{"kind": "forêt", "code": 10}, {"kind": "water", "code": 20}]
    meta, _, shapes, columns = raw.read(polygons(tmp_path / "first.geojson", fields))
    path = tmp_path / name
    raw.write(path, shapes, columns, meta["fields"], crs=meta["crs"], geometry_type="Polygon")
    with pytest.raises(InputError, match=r"--class-field.*kind, code"):
        io.read_seeds(path, scene)
    assert np.array_equal(io.read_seeds(path, scene, class_field="code").data, CODES * 10)
    named = io.read_seeds(path, scene, class_field="kind")
    assert np.array_equal(named.data, CODES)
    assert named.class_names == {1: "forêt", 2: "water"}
    assert np.array_equal(io.read_mask(path, scene), CODES > 0)


@pytest.mark.parametrize("fault", [{"geometry": None}, {"type": "feature"}])
def test_a_feature_without_a_shape_is_not_dropped_silently(tmp_path, scene, fault):
    path = polygons(tmp_path / "a.geojson", [{"class": 1}, {"class": 2}])
    collection = json.loads(path.read_text())
    collection["features"][0] |= fault
    path.write_text(json.dumps(collection))
    with pytest.warns(SegmentationWarning, match="1 of 2 features"):
        io.read_seeds(path, scene)


def test_overlapping_classes_mark_nothing(tmp_path, scene):
    path = polygons(tmp_path / "a.json", [{"class": 1}, {"class": 2}], [(0, 0, 4, 1), (2, 0, 6, 1)])
    assert io.read_seeds(path, scene).data[0, :7].tolist() == [1, 1, 0, 0, 2, 2, 0]


@pytest.mark.parametrize(
    ("values", "left", "cause"),
    [((0, 1), 0, "0 means unmarked"), ((None, 1), 0, "no value"), ((1, 2), 900, "check its CRS")],
)
def test_unusable_polygons(tmp_path, scene, values, left, cause):
    boxes = [(left, 0, left + 4, 4), (left, 9, left + 4, 14)]
    path = polygons(tmp_path / "a.geojson", [{"class": value} for value in values], boxes)
    with pytest.raises(InputError, match=f"a.geojson.*{cause}"):
        io.read_seeds(path, scene)
