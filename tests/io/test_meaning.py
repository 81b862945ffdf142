"""Files are read as their programs meant them."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image, ImageOps
from rasterio.control import GroundControlPoint

from mrfseg import InputError, io
from mrfseg.errors import SegmentationWarning
from mrfseg.io.windows import Lazy
from tests.io.makers import UTM, noise, raster, unplaced

pytestmark = unplaced
GREY, INSIDE = noise(40, 50), noise(40, 50, seed=1) > 60


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_both_ways(path, **options):
    """Read a file whole, and check that its windows agree."""
    scan, lazy = io.read(path, **options), io.inspect(path, **options).lazy()
    window = (slice(3, 31), slice(17, 39))
    part = lazy.data[window]
    assert np.array_equal(np.ma.getdata(part), scan.channels_last[window], equal_nan=True)
    valid = True if scan.mask is None else scan.mask[window]
    assert np.all(np.ma.getmaskarray(part)[..., 0] != valid)
    assert (lazy.band_names, lazy.empty_bands) == (scan.band_names, scan.empty_bands)
    return scan


def with_tags_last(path):
    Image.fromarray(GREY.astype("f4")).save(path, compression="tiff_lzw", dpi=(300, 300))


def with_sample_formats_last(path):
    tifffile.imwrite(path, noise(9, 11, 7, dtype="f4"), planarconfig="contig", metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["SampleFormat"].overwrite((3,) * 7, dtype="I")


def with_overviews_and_mask(path):
    with rasterio.open(raster(path, GREY[None], compress="lzw", **UTM), "r+") as dataset:
        dataset.write_mask(INSIDE)
        dataset.build_overviews([2])


@pytest.mark.parametrize(
    "save",
    [
        with_tags_last,
        with_sample_formats_last,
        with_overviews_and_mask,
        lambda path: tifffile.imwrite(path, GREY, compression="lzw", tile=(16, 16)),
        lambda path: tifffile.imwrite(path, GREY, compression="jpeg"),
        lambda path: tifffile.imwrite(path, noise(5, 9, 11), compression="packbits", imagej=True),
    ],
)
def test_a_tiff_cut_anywhere_is_refused_or_unharmed(save):
    save(path := Path("a.tif"))
    content, whole = path.read_bytes(), io.read(path)
    for length in [*range(9, len(content), len(content) // 20), *range(-99, 0, 5)]:
        path.write_bytes(content[:length])
        try:
            scan = io.read(path)
        except InputError as error:
            assert "truncated" in str(error)
            continue
        assert np.array_equal(scan.data, whole.data) and np.array_equal(scan.mask, whole.mask)
        assert (scan.data.dtype, scan.spacing) == (whole.data.dtype, whole.spacing)


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (16, 32), "compression": "jpeg", "photometric": "rgb"},
        {"rowsperstrip": 7, "compression": "zlib", "predictor": True, "photometric": "rgb"},
        {"tile": (16, 16), "planarconfig": "separate", "photometric": "rgb"},
        {"tile": (2, 16, 16), "volumetric": True, "photometric": "minisblack"},
    ],
)
def test_windows_of_every_layout(options):
    interleaved = options["photometric"] == "rgb" and "planarconfig" not in options
    tifffile.imwrite(
        "a.tif", noise(5, 40, 50, 3) if interleaved else noise(5, 3, 40, 50), **options
    )
    header = io.inspect("a.tif", channel_axis=3 if interleaved else 1)
    for window in [np.s_[1:4, 9:33, 31:50], np.s_[4:5, 39:40, 0:1]]:
        assert np.array_equal(header.lazy().data[window], header.read().channels_last[window])


@pytest.mark.parametrize("place", [{}, UTM])
@pytest.mark.parametrize("doubt", [0, 30])
def test_four_probability_bands_are_four_classes(place, doubt):
    votes = np.eye(4, dtype="u1")[GREY % 4] * 255
    votes[~INSIDE] = [doubt, 255 - doubt, 0, 0]
    scan = read_both_ways(raster("a.tif", np.moveaxis(votes, -1, 0), **place))
    assert scan.mask is None
    assert np.array_equal(scan.channels_last, votes)


@pytest.mark.parametrize("dtype", ["f4", "i4", "u1"])
@pytest.mark.parametrize("count", [1, 3])
def test_the_alpha_of_gdalwarp_is_a_mask(dtype, count):
    bands = np.stack([GREY * INSIDE] * count + [INSIDE * 255]).astype(dtype)
    raster("a.tif", bands, photometric="minisblack" if count == 1 else "rgb", alpha="yes", **UTM)
    raster("b.tif", GREY[None], **UTM)
    for path, options, channels in [
        ("a.tif", {}, count),
        ("a.tif", {"bands": [1]}, 1),
        (["a.tif", "b.tif"], {}, count + 1),
    ]:
        scan = read_both_ways(path, **options)
        assert scan.channels_last.shape[-1] == channels
        assert np.array_equal(scan.mask, INSIDE)


def test_a_paletted_map_is_a_picture_but_its_labels_are_indices():
    table = noise(256, 3, seed=2)
    with rasterio.open(raster("a.tif", (GREY * INSIDE)[None], nodata=0, **UTM), "r+") as dataset:
        dataset.write_colormap(1, dict(enumerate(table.tolist())))
    scan = read_both_ways("a.tif")
    assert np.array_equal(scan.mask, INSIDE)
    assert np.array_equal(scan.channels_last[INSIDE], table[GREY[INSIDE]])
    assert np.array_equal(read_both_ways("a.tif", bands=[2]).data, scan.data[1])
    labels = io.read_labels("a.tif")
    assert np.array_equal(labels.data, GREY * INSIDE)
    assert labels.class_colours[9] == "#" + bytes(table[9]).hex()


@pytest.mark.parametrize("turn", range(1, 9))
def test_a_tiff_is_read_upright_and_its_labels_lie_on_it_in_any_viewer(turn):
    Image.fromarray(GREY).save("a.tif", tiffinfo={274: turn}, dpi=(200, 400))
    shown = Image.fromarray(GREY)
    shown.getexif()[274] = turn
    scan = read_both_ways("a.tif")
    assert np.array_equal(scan.data, ImageOps.exif_transpose(shown))
    assert scan.spacing == ((1 / 400, 1 / 200) if turn < 5 else (1 / 200, 1 / 400))
    for labels in (scan.data, Lazy(scan.data.shape, scan.data.dtype, scan.data.__getitem__)):
        io.write("out.tif", labels, scan)
        assert np.array_equal(tifffile.imread("out.tif"), GREY)
        assert np.array_equal(io.read_labels("out.tif", scan).data, scan.data)
        assert io.read("out.tif").spacing == scan.spacing


@pytest.mark.parametrize(
    ("tag", "text", "size"),
    [
        (34682, "[Scan]\r\nPixelWidth=3.4e-006\r\nPixelHeight=3.4e-006\r\n", 3.4),
        (34118, "0\r\n0\r\n0\r\n5e-009\r\nAP_PIXEL_SIZE\r\nPixel Size = 5 nm\r\n", 5 * 1.024 / 50),
        (34118, "0\r\nAP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 12.5 nm\r\n", 0.0125),
    ],
)
def test_an_electron_microscope_s_own_pixel_size(tag, text, size):
    tifffile.imwrite("a.tif", GREY, resolution=(64, 64), extratags=[(tag, "s", 0, text)])
    scan = io.read("a.tif")
    assert (scan.spacing, scan.unit) == (pytest.approx((size, size)), "um")


def test_ome_units_are_converted_and_written_as_ome_spells_them():
    sizes = {"X": (500, "pm"), "Y": (500, "pm"), "Z": (2, "nm")}
    notes = {f"PhysicalSize{a}{end}": sizes[a][bool(end)] for a in sizes for end in ("", "Unit")}
    tifffile.imwrite("a.ome.tif", noise(5, 8, 9), metadata={"axes": "ZYX", **notes})
    assert io.read("a.ome.tif").spacing == pytest.approx((2000, 500, 500))
    for unit, written in [("nanometers", "nm"), ("US survey feet", "m"), ("steps", "pixel")]:
        tifffile.imwrite("a.tif", GREY, imagej=True, resolution=(2, 2), metadata={"unit": unit})
        io.write("out.ome.tif", GREY, io.read("a.tif"))
        notes = ElementTree.fromstring(tifffile.tiffcomment("out.ome.tif")).find(".//{*}Pixels")
        assert notes.get("PhysicalSizeXUnit") == written


def test_control_points_at_pixel_centres_stay_where_they_are():
    points = [GroundControlPoint(*at) for at in [(0, 0, 15, 42), (0, 9, 16, 42), (8, 0, 15, 41)]]
    with rasterio.open(raster("a.tif", GREY[None], gcps=points, crs="EPSG:4326"), "r+") as dataset:
        dataset.update_tags(AREA_OR_POINT="Point")
    io.write("out.tif", GREY, io.read("a.tif"))
    with tifffile.TiffFile("a.tif") as image, tifffile.TiffFile("out.tif") as labels:
        assert labels.geotiff_metadata == image.geotiff_metadata


@pytest.mark.parametrize(
    ("name", "how"),
    [("a.tif", "inside"), *((n, how) for n in ("a.tif", "a.png") for how in ("msk", "aux"))],
)
def test_gdal_s_no_data_counts_without_a_crs(name, how):
    Image.fromarray(GREY * INSIDE).save(name)
    if how == "aux":
        band = '<PAMRasterBand band="1"><NoDataValue>0</NoDataValue></PAMRasterBand>'
        Path(f"{name}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    else:
        inside = rasterio.Env(GDAL_TIFF_INTERNAL_MASK=how == "inside")
        with inside, rasterio.open(raster("a.tif", GREY[None]), "r+") as dataset:
            dataset.write_mask(INSIDE)
        if how == "msk":
            Path("a.tif.msk").rename(f"{name}.msk")
    assert np.array_equal(read_both_ways(name).mask, INSIDE)


@pytest.mark.parametrize("form", ["no-data", "nan", "stack"])
def test_bands_that_are_wholly_no_data_are_left_out_and_named(form):
    gap = np.nan if form == "nan" else -9999
    bands = noise(6, 40, 50, dtype="f4")
    bands[[1, 4]] = bands[0, :5] = bands[2, 1:] = gap
    bands[2, 39], bands[0, 0] = 7, 7  # Sparse, but not empty.
    profile = UTM if form == "nan" else UTM | {"nodata": gap}
    path = raster("a.tif", bands, **profile)
    if form == "stack":
        path = [raster(f"band {n}.tif", band[None], **profile) for n, band in enumerate(bands, 1)]
    with pytest.warns(SegmentationWarning, match="no-data: (band )?2, (band )?5$"):
        scan = read_both_ways(path)
    assert np.array_equal(scan.data, bands[[0, 2, 3, 5]], equal_nan=True)
    assert [name[-1] for name in scan.band_names] == ["1", "3", "4", "6"]
    assert form == "nan" or np.flatnonzero(scan.mask.any(1)).tolist() == [0, 39]
    planes = io.read_planes(path).data
    assert planes[0, 0].tolist() == np.where(np.arange(6) % 3 == 1, 0, bands[:, 0, 0]).tolist()


def test_a_folder_of_linked_ome_planes():
    planes = noise(2, 3, 40, 50)
    names = {at: "plane_c{}_z{}.ome.tif".format(*at) for at in np.ndindex(2, 3)}
    links = "".join(
        f'<TiffData FirstC="{c}" FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{name}">urn:uuid:{c}{z}</UUID></TiffData>'
        for (c, z), name in names.items()
    )
    Path("planes").mkdir()
    for (c, z), name in names.items():
        notes = (
            '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" '
            f'UUID="urn:uuid:{c}{z}"><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" '
            f'Type="uint8" SizeX="50" SizeY="40" SizeZ="3" SizeC="2" SizeT="1">{links}</Pixels>'
            "</Image></OME>"
        )
        tifffile.imwrite(f"planes/{name}", planes[c, z], description=notes, metadata=None)
    assert np.array_equal(io.read("planes").data, planes)
    part = io.inspect("planes").lazy().data[1:3, 5:9]
    assert np.array_equal(part, np.moveaxis(planes, 0, -1)[1:3, 5:9])
    Path("planes", names[1, 1]).unlink()
    with pytest.raises(InputError, match=r"missing|failed to read"):
        io.read("planes")


def test_zarr_series_are_in_natural_order():
    zarr.create_group("a.zarr", zarr_format=2)
    for number in range(12):
        io.write(f"a.zarr/{number}.zarr", GREY // 2 + number)
    for number in (2, 10):
        assert np.array_equal(io.read("a.zarr", series=number).data, GREY // 2 + number)
    assert io.inspect("a.zarr", series=0).series_count == 12


@pytest.mark.parametrize("compression", ["zstd", "lzma", "deflate"])
def test_ycbcr_is_rgb_under_any_lossless_codec(compression):
    rgb = noise(20, 30, 3) // 2 + 64
    stored = np.asarray(Image.fromarray(rgb).convert("YCbCr"))
    tifffile.imwrite("a.tif", stored, photometric="ycbcr", compression=compression)
    assert np.abs(io.read("a.tif").data - rgb.astype(int)).mean() < 2
