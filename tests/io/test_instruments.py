"""HDF5, MRC, FreeSurfer, the microscope makers' files, and whatever else GDAL opens."""

import gzip
import json
import socket
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio.shutil
import tifffile

from mrfseg import InputError, io
from tests.io import instruments
from tests.io.makers import UTM, noise, raster, rotation, unplaced

pytestmark = unplaced
SAVED = Path(__file__).parent / "saved"  # Arrays of `noise`, written by Zeiss's pylibCZIrw.
VOLUME = noise(6, 20, 30, dtype="u2")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def checked(path, pixels=None, **options):
    """Read a file, and check its windows, and that it is refused when its pixels are cut."""
    scan = io.read(path, **options)
    window = (slice(1, 3), slice(2, 7))
    assert np.array_equal(
        io.inspect(path, **options).lazy().data[window], scan.channels_last[window]
    )
    file = Path(pixels or path)
    whole = file.read_bytes()
    for length in (*(len(whole) * tenths // 10 for tenths in (1, 5, 9)), len(whole) - 30):
        file.write_bytes(whole[:length])
        try:
            assert np.array_equal(io.read(path, **options).data, scan.data) and length > 0.8 * len(
                whole
            )
        except InputError as error:
            assert "\n" not in str(error)
    file.write_bytes(whole)
    return scan


def test_hdf5_as_ilastik_writes_it():
    h5py = pytest.importorskip("h5py")
    values = noise(1, 6, 20, 30, 2)
    with h5py.File("a.h5", "w") as file:
        data = file.create_dataset("volume/data", data=values, compression="gzip")
        data.attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "tzyxc"]})
        data.attrs["element_size_um"] = np.float32([2, 0.3, 0.3])
    scan = checked("a.h5")
    assert np.array_equal(scan.data, values[0])
    assert (scan.channel_axis, scan.spacing, scan.unit) == (3, (2, 0.3, 0.3), "um")


def test_hdf5_as_a_synchrotron_writes_it():
    h5py, codecs = pytest.importorskip("h5py"), pytest.importorskip("hdf5plugin")
    with h5py.File("part.h5", "w") as file:
        file.create_dataset("data", data=VOLUME[:3], **codecs.Bitshuffle())
    layout = h5py.VirtualLayout((3, 20, 30), "u2")
    layout[:] = h5py.VirtualSource("part.h5", "data", (3, 20, 30))
    with h5py.File("a.nxs", "w") as file:
        file["entry/a_dark"], file["entry/angles"] = VOLUME[0], np.arange(9)
        file.create_virtual_dataset("entry/data", layout).attrs["axes"] = np.bytes_("z:y:x")
    with pytest.raises(InputError, match=r"2 series.*0: /entry/data \(3, 20, 30\); 1: /entry/a_"):
        io.read("a.nxs")
    scan = checked("a.nxs", "part.h5", series=0)
    assert np.array_equal(scan.data, VOLUME[:3]) and scan.channel_axis is None
    Path("part.h5").unlink()
    with pytest.raises(InputError, match="no such file"):
        io.read("a.nxs", series=0)


@pytest.mark.parametrize(("name", "compression"), [("a.mrc", None), ("a.map.gz", "gzip")])
def test_mrc(name, compression):
    with pytest.importorskip("mrcfile").new(name, VOLUME, compression) as file:
        file.voxel_size = (1.5, 2.2, 4)
    scan = checked(name)
    assert np.array_equal(scan.data, VOLUME)
    assert (scan.spacing, scan.unit) == (
        (4, 2.2, 1.5),
        "\N{LATIN CAPITAL LETTER A WITH RING ABOVE}",
    )


@pytest.mark.parametrize("name", ["a.mgz", "a.mgh"])
def test_freesurfer(name):
    affine = nibabel.affines.from_matvec(rotation(1, 2) * [1, 2, 3], [5, 6, 7])
    nibabel.save(nibabel.MGHImage(VOLUME.astype("i2"), affine), name)
    scan = checked(name)
    assert np.array_equal(scan.data, VOLUME)
    assert scan.spacing == pytest.approx((1, 2, 3))
    io.write("out.nii.gz", scan.data, scan)
    assert np.allclose(nibabel.load("out.nii.gz").affine, affine, atol=1e-4)


def czi(name):
    pytest.importorskip("czifile")
    Path(name).write_bytes(gzip.decompress((SAVED / f"{name}.gz").read_bytes()))
    return name


def test_czi_scenes_are_series():
    scan = checked(czi("scenes.czi"), series=1, time=1)
    assert np.array_equal(scan.data, noise(2, 2, 2, 3, 8, 9, dtype="u2")[1, 1])
    assert (scan.band_names, scan.spacing, scan.unit) == (("DAPI", "GFP"), (2, 0.25, 0.5), "um")


def test_a_czi_mosaic_is_one_picture():
    picture = np.zeros((13, 16, 3), np.uint8)
    picture[:8, :9], picture[5:, 7:] = noise(8, 9, 3), noise(8, 9, 3, seed=1)
    assert np.array_equal(checked(czi("mosaic.czi")).data, picture[..., ::-1])


def test_lif():
    liffile = pytest.importorskip("liffile")
    images = [noise(2, 5, 2, 20, 30, dtype="u2", seed=seed) for seed in range(2)]
    scan = checked(path := instruments.lif(Path("a.lif"), images), series=1, time=1)
    assert np.array_equal(scan.data, liffile.imread(path, 1)[1])
    assert (scan.channel_axis, scan.spacing, scan.geometry.interval) == (
        1,
        (2, 0.5, 0.5),
        (30, "s"),
    )


def test_nd2_positions_are_series():
    nd2 = pytest.importorskip("nd2")
    film = noise(2, 3, 4, 2, 20, 30, dtype="u2")
    scan = checked(path := instruments.nd2(Path("a.nd2"), film), series=2, time=1)
    assert np.array_equal(nd2.imread(path), film)
    assert np.array_equal(scan.data, film[1, 2])
    assert (scan.band_names, scan.spacing) == (("dye 0", "dye 1"), (2, 0.5, 0.5))
    assert scan.geometry.interval == (30, "s")


@pytest.mark.parametrize(
    ("name", "driver"),
    [
        *[("a.img", "HFA"), ("a.asc", "AAIGrid"), ("a.bil", "EHdr"), ("a.rst", "RST")],
        *[("a.nc", "netCDF"), ("a.sdat", "SAGA"), ("a.ntf", "NITF"), ("a.vrt", "VRT")],
    ],
)
def test_what_gdal_opens(name, driver):
    band = noise(1, 200, 300, dtype="i2")
    rasterio.shutil.copy(raster("a.tif", band, nodata=7, **UTM), name, driver)
    scan = checked(name, "a.tif" if driver == "VRT" else None)
    assert np.array_equal(scan.data, band[0]) and np.array_equal(scan.mask, band[0] != 7)
    assert scan.geometry.earth["transform"] == UTM["transform"]


def vrt(name, inner):
    band = f'<VRTRasterBand dataType="Byte" band="1">{inner}</VRTRasterBand>'
    Path(name).write_text(f'<VRTDataset rasterXSize="9" rasterYSize="8">{band}</VRTDataset>')
    return name


def source(name):
    return f"<SimpleSource><SourceFilename>{name}</SourceFilename></SimpleSource>"


def test_a_vrt_stays_on_this_computer(monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        service = f'<Service name="TMS"><ServerUrl>{address}</ServerUrl></Service>'
        Path("service.xml").write_text(f"<GDAL_WMS>{service}</GDAL_WMS>")
        for inner in [
            source(address),
            source(f"/vsicurl/{address}"),
            source(address).lower(),
            f'<SimpleSource SourceFilename="{address}"/>',
            source(vrt("inner.vrt", source(address))),
            source("service.xml"),
        ]:
            with pytest.raises(InputError, match=r"not a (file on this computer|raster)"):
                io.read(vrt("a.vrt", inner))
        raster("local.tif", noise(1, 8, 9), **UTM)
        assert Path("local.tif") in io.read(vrt("a.vrt", source("local.tif"))).sources
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize("name", ["a.xyz", "a.tar.gz", "a.dm4"])
def test_an_unknown_format_is_called_unknown(name):
    content = b"Some other program's file. " * 99
    Path(name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    with pytest.raises(InputError, match="format is unknown"):
        io.read(name)


@pytest.mark.parametrize("save", [np.save, tifffile.imwrite])
def test_unnamed_axes_that_look_like_bands_are_not_taken_for_a_volume(save):
    name = "a.npy" if save is np.save else "a.tif"
    save(name, noise(40, 50, 12))
    with pytest.raises(InputError, match=r"12 channels.*--channel-axis 2"):
        io.read(name)
    save(name, noise(7, 40, 50) // 9 + np.uint8([90, 10, 200, 30, 150, 0, 80])[:, None, None])
    with pytest.raises(InputError, match=r"7 channels.*--channel-axis 0"):
        io.read(name)
    assert io.read(name, channel_axis=None).data.shape == (7, 40, 50)
