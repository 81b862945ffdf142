"""Files as real programs save them, each a neighbour of one that was once misread."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio.warp
import tifffile
from PIL import Image
from rasterio import Affine

from mrfseg import InputError, io
from mrfseg.io import atomic
from tests.io.makers import UTM, noise, raster, unplaced

GREY = noise(40, 50)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("grid", [(20, 30), (3, 20, 30)])
@pytest.mark.parametrize("name", ["seeds.npy", "seeds.tif", "seeds.ome.tif"])
def test_one_frame_of_the_seeds_on_a_film(name, grid):
    seeds = noise(5, *grid) % 3
    seeds[1] = 0
    like = io.Scan(seeds[0], geometry=io.Geometry(grid, "ZYX"[-len(grid) :]))
    if name == "seeds.npy":
        np.save(name, seeds)
    else:
        notes = {"axes": "T" + like.geometry.axes} if "ome" in name else {}
        tifffile.imwrite(name, seeds, photometric="minisblack", metadata=notes)
    assert np.array_equal(io.read_seeds(name, like, time=4).data, seeds[4])
    assert not io.read_mask(name, like, time=1).any()


def test_four_probabilities_in_a_png_are_not_taken_for_three():
    shares = np.random.default_rng(0).dirichlet([0.2] * 4, GREY.shape)
    Image.fromarray(np.rint(255 * shares).astype(np.uint8)).save("shares.png")
    with pytest.raises(InputError, match="add up to a whole"):
        io.read_planes("shares.png")
    ink = np.zeros((*GREY.shape, 4), np.uint8)
    ink[:20, :, 3] = 255
    Image.fromarray(ink).save("ink.png")
    assert io.read("ink.png").mask.mean() == 0.5


@pytest.mark.parametrize(("dtype", "bits"), [("u1", 8), ("u2", 12)])
def test_the_alpha_of_a_narrow_swath_is_a_mask_by_window_too(dtype, bits):
    swath = np.zeros((1, 400, 50), dtype)
    swath[:, 5:15] = 1
    bands = np.concatenate([noise(3, 400, 50) * swath, swath * (2**bits - 1)])
    raster("swath.tif", bands, photometric="rgb", alpha="yes", nbits=bits, **UTM)
    header = io.inspect("swath.tif")
    assert np.array_equal(header.read().mask, swath[0])
    assert np.array_equal(~header.lazy().data[()].mask, np.dstack([swath[0]] * 3))


def metamorph(state):
    values = {"state": ("bool", state), "x": ("float", 0.5), "y": ("float", 0.25)}
    properties = "".join(
        f'<prop id="spatial-calibration-{name}" type="{kind}" value="{value}"/>'
        for name, (kind, value) in (values | {"units": ("string", "um")}).items()
    )
    notes = f"<MetaData><PlaneInfo>{properties}</PlaneInfo></MetaData>"
    return {"description": notes, "software": "MetaSeries"}


def fei(section):
    return {"extratags": [(34682, "s", 0, f"[User]\r\nDate=1\r\n{section}", False)]}


def tvips():
    first, second = (np.zeros(1, getattr(tifffile.TIFF, f"TVIPS_HEADER_V{n}")) for n in (1, 2))
    first["Version"], second["Magic"] = 2, 0xAAAAAAAA
    second["PixelSizeX"], second["PixelSizeY"] = 500, 250
    content = first.tobytes() + second.tobytes()
    return {"extratags": [(37706, "B", len(content), content, False)]}


def fluoview():
    header = np.zeros(1, tifffile.TIFF.MM_HEADER)
    header["Dimensions"]["Size"] = 1
    header["Dimensions"][0, :2] = [("X", 50, 0, 0.5, b"\xb5m"), ("Y", 40, 0, 0.25, b"\xb5m")]
    content, stamp = header.tobytes(), (34362, "d", 8, (0.0,) * 8, False)
    return {"extratags": [(34361, "B", len(content), content, False), stamp]}


@pytest.mark.parametrize(
    ("notes", "spacing"),
    [
        (metamorph("on"), (0.25, 0.5)),
        (metamorph("off"), None),
        (fei("[IScan]\r\nPixelWidth=5e-007\r\nPixelHeight=2.5e-007\r\n"), (0.25, 0.5)),
        (fei("[Scan]\r\nDwelltime=1e-006\r\n"), None),
        (tvips(), (0.25, 0.5)),
        (fluoview(), (0.25, 0.5)),
    ],
)
def test_an_instrument_s_dpi_is_never_its_pixel_size(notes, spacing):
    tifffile.imwrite("a.tif", GREY, metadata=None, resolution=(300, 300), **notes)
    scan = io.read("a.tif")
    assert (scan.spacing, scan.unit) == (spacing, spacing and "um")


@pytest.mark.parametrize(("unit", "micrometres"), [("fm", 1e-9), ("thou", 25.4), ("Mm", 1e12)])
def test_the_rarer_units_of_ome(unit, micrometres):
    sizes = {"PhysicalSizeX": 1, "PhysicalSizeXUnit": unit, "PhysicalSizeY": 2}
    tifffile.imwrite("a.ome.tif", GREY, metadata=sizes)
    assert io.read("a.ome.tif").spacing == pytest.approx((2, micrometres), rel=1e-9, abs=0)


def test_erdas_beside_an_envi_header_and_cut_short():
    raster("a.dat", GREY[None], "ENVI", **UTM)
    raster("a.img", GREY[None], "HFA", nodata=7, **UTM)
    assert np.array_equal(io.read("a.img").data, GREY)
    whole = Path("a.img").read_bytes()
    for length in np.linspace(100, len(whole) - 1, 20, dtype=int):
        Path("cut.img").write_bytes(whole[:length])
        with pytest.raises(InputError, match="truncated"):
            io.read("cut.img")


@unplaced
def test_pgm_and_gif_are_plain_pictures():
    for name in ("a.pgm", "a.gif"):
        Image.fromarray(GREY).save(name)
        scan = io.read(name)
        assert np.array_equal(scan.data, GREY)
        assert not scan.geometry.located_by
    Image.fromarray(GREY).save("b.gif", save_all=True, append_images=[Image.fromarray(~GREY)])
    with pytest.raises(InputError, match="animation"):
        io.read("b.gif")


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_beamline_s_file_links_to_its_detector_s(compression):
    h5py, volume = pytest.importorskip("h5py"), noise(9, 40, 50)
    with h5py.File("detector.h5", "w") as file:
        file.create_dataset("data", data=volume, compression=compression)
    with h5py.File("scan.nxs", "w") as file:
        file["entry/data"] = h5py.ExternalLink("detector.h5", "data")
        file["entry/again"], file["entry/up"] = map(h5py.SoftLink, ("/entry/data", "/"))
        file["entry/mask"] = GREY
    header = io.inspect("scan.nxs", series=0)
    assert np.array_equal(header.read().data, volume)
    assert (header.series_count, header.sources[1].name) == (2, "detector.h5")
    Path("detector.h5").unlink()
    with pytest.raises(InputError, match=r"detector\.h5, which is missing"):
        io.read("scan.nxs")


def test_names_with_control_codes_leave_xml_whole():
    like, name = io.read(raster("like.tif", GREY[None], **UTM)), "<a&\x01\x00b>"
    io.write("map.tif", GREY, like, class_names={1: name})
    assert ElementTree.parse("map.tif.aux.xml").findall(".//Category")[1].text == "<a&??b>"
    plain = io.Scan(GREY, geometry=io.Geometry(GREY.shape, "YX"))
    io.write("a.ome.tif", np.dstack([GREY, GREY]) / 2, plain, band_names=[name, "=1"])
    assert io.read("a.ome.tif").band_names == ("<a&??b>", "=1")


def test_a_percentage_in_a_name_is_no_placeholder():
    like = io.Scan(GREY, geometry=io.Geometry(GREY.shape, "YX"))
    io.write("10%dextran.npy", np.dstack([GREY, GREY]) / 2, like)
    assert [path.name for path in Path().iterdir()] == ["10%dextran.npy"]


def test_outputs_whose_placeholders_clash_are_refused():
    like = io.Scan(GREY, geometry=io.Geometry(GREY.shape, "YX"))
    with pytest.raises(OSError, match=r"p0\d.npy: two outputs"), atomic.staging() as stage:
        for name in ("p{:02d}.npy", "p%02d.npy"):
            io.write(stage(Path(name)), np.dstack([GREY, GREY]) / 2, like)
    assert not list(Path().iterdir())


def test_a_scene_with_alpha_is_resampled_into_a_stack():
    coarse = np.stack([GREY[:20, :25]] * 3 + [np.full((20, 25), 255, np.uint8)])
    coarse[:, :5] = 0
    raster("coarse.tif", coarse, **UTM | {"transform": Affine(20, 0, 500000, 0, -20, 4650000)})
    scan = io.read(["coarse.tif", raster("fine.tif", GREY[None], **UTM)], resample=True)
    assert scan.data.shape == (4, 40, 50)
    assert np.array_equal(scan.mask.all(1), np.arange(40) >= 10)


def test_a_dataset_of_one_variable_with_bands():
    xr, bands = pytest.importorskip("xarray"), noise(5, 40, 50)
    scan = io.from_xarray(xr.Dataset({"band_data": (("band", "y", "x"), bands)}))
    assert scan.channel_axis == 0
    assert np.array_equal(scan.data, bands)


@pytest.mark.parametrize("given", ["set", "set/a.companion.ome"])
def test_planes_that_a_companion_file_links_are_not_slices(given):
    Path("set").mkdir()
    channels, links = noise(5, 40, 50), ""
    start = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">'
    for n, plane in enumerate(channels):
        notes = start.format(n) + '<BinaryOnly MetadataFile="a.companion.ome"/></OME>'
        tifffile.imwrite(f"set/w{n}.ome.tif", plane, description=notes, metadata=None)
        links += f'<TiffData FirstC="{n}" PlaneCount="1"><UUID FileName="w{n}.ome.tif">'
        links += f"urn:uuid:{n}</UUID></TiffData>"
    Path("set/a.companion.ome").write_text(
        start.format("all") + '<Image><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="50" '
        'SizeY="40" SizeZ="1" SizeC="5" SizeT="1" PhysicalSizeX="2" PhysicalSizeY="2">'
        f"{links}</Pixels></Image></OME>"
    )
    Image.fromarray(GREY).save("set/a preview.png")
    scan = io.read(given)
    assert (scan.channel_axis, scan.spacing) == (0, (2, 2))
    assert np.array_equal(scan.data, channels)
    window = (slice(3, 9), slice(5, 20))
    assert np.array_equal(io.inspect(given).lazy().data[window], scan.channels_last[window])


@unplaced
def test_no_data_beside_the_file_for_a_later_band_alone():
    bands = noise(2, 40, 50)
    bands[1, :10] = 0
    raster("a.tif", bands)
    Path("a.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="2"><NoDataValue>0</NoDataValue></PAMRasterBand>'
        "</PAMDataset>"
    )
    assert np.array_equal(io.read("a.tif").mask, bands[1] > 0)


def test_a_scaled_band_keeps_its_fractions_when_it_is_cropped_to_a_stack():
    counts = noise(1, 8, 9).astype("u2")
    raster("a.tif", counts[:, :6], **UTM)
    with rasterio.open(raster("b.tif", counts, **UTM), "r+") as file:
        file.scales = (1e-3,)
    assert np.allclose(io.read(["a.tif", "b.tif"]).data[1], counts[0, :6] * 1e-3)


def test_mask_slices_whose_palettes_differ_are_read_by_their_colours():
    Path("mask").mkdir()
    marked = noise(3, 8, 9) > 99
    marked[1] = True
    for depth, plane in enumerate(marked):  # As an optimiser leaves them: only the colours in use.
        greys, indices = np.unique(plane * np.uint8(255), return_inverse=True)
        picture = Image.fromarray(indices.reshape(plane.shape).astype("u1"))
        picture.putpalette(greys.repeat(3).tobytes())
        picture.save(f"mask/{depth}.png")
    assert np.array_equal(io.read_mask("mask"), marked)


@pytest.mark.parametrize("crs", ["EPSG:3857", "EPSG:3395"])
def test_sizes_on_a_mercator_map_are_those_on_the_ground(crs):
    """The same piece of the Earth as a grid in degrees, whose areas have a closed form."""
    (west, east), (south, north) = rasterio.warp.transform("EPSG:4326", crs, [10, 14], [50, 60])
    places = {
        crs: Affine((east - west) / 50, 0, west, 0, (south - north) / 40, north),
        "EPSG:4326": Affine(4 / 50, 0, 10, 0, -10 / 40, 60),
    }
    ours, true = (
        io.read(raster("a.tif", GREY[None], crs=each, transform=place)).geometry
        for each, place in places.items()
    )
    rows = np.arange(40)
    assert ours.pixel_area(rows).sum() == pytest.approx(true.pixel_area(rows).sum(), rel=1e-4)
    assert ours.spacing == pytest.approx(true.spacing, rel=0.02)


def test_the_data_bar_of_an_electron_microscope_is_masked():
    tag = (34682, "s", 0, "[Image]\r\nResolutionX=50\r\nResolutionY=32\r\n", False)
    tifffile.imwrite("sem.tif", GREY, extratags=[tag])
    scan, inside = io.read("sem.tif"), np.indices(GREY.shape)[0] < 32
    assert np.array_equal(scan.data, GREY) and np.array_equal(scan.mask, inside)
    assert np.array_equal(io.inspect("sem.tif").read(np.s_[30:35, 0:9]).mask, inside[30:35, :9])
