"""A file read by window is the file read whole, and one written from windows is the same file."""

import cloudpickle
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image

from mrfseg import InputError, io
from mrfseg.io import windows
from mrfseg.io.windows import Lazy
from tests.io.makers import UTM, raster

RNG = np.random.default_rng(0)
PLANE, VOLUME = RNG.integers(1, 255, (70, 90), "u1"), RNG.integers(0, 999, (12, 70, 90), "u2")
RGBA = np.dstack(
    [PLANE, PLANE[::-1], PLANE // 2, np.uint8(255) * (np.indices(PLANE.shape)[1] > 50)]
)
GAPPY = np.where(np.indices(VOLUME.shape)[2] < 40, 0, VOLUME)


@pytest.fixture(autouse=True)
def small_slabs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(windows, "SLAB_BYTES", 2000)


def tiff(array, **options):
    tifffile.imwrite("a.tif", array, **options)
    return "a.tif", {}


def geotiff(array, reading=None, **options):
    raster("a.tif", array, **UTM, **options)
    return "a.tif", reading or {}


def npy(array, **reading):
    np.save("a.npy", array)
    return "a.npy", reading


def raw(path):
    path.joinpath("a.raw").write_bytes(b"head" + VOLUME.astype(">u2").tobytes())
    return "a.raw", {"shape": VOLUME.shape, "dtype": ">u2", "offset": 4}


def slices(path, suffix):
    for number, plane in enumerate(VOLUME):
        Image.fromarray(plane).save(path / f"s{number}{suffix}")
    return path, {}


def bands(path):
    for number in range(3):
        raster(f"b{number}.tif", GAPPY[number : number + 1], nodata=0, **UTM)
    return [f"b{number}.tif" for number in range(3)], {}


def paged(path):
    for plane in VOLUME:
        tifffile.imwrite("a.tif", plane, append=True)
    return "a.tif", {}


def ome_zarr(path):
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    changes = [
        {"type": "scale", "scale": [1, 1, 2, 0.5, 0.5]},
        {"type": "translation", "translation": [0, 0, 10, 0, 3]},
    ]
    pyramid = {"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": changes}]}
    notes = {"ome": {"version": "0.5", "multiscales": [pyramid]}}
    data = np.array([[VOLUME, VOLUME + 1], [VOLUME + 2, VOLUME + 3]])
    group = zarr.create_group("a.ome.zarr", attributes=notes)
    group.create_array("s0", data=data, chunks=(1, 1, 8, 32, 32))
    return "a.ome.zarr", {"time": 1}


MAKERS = {
    "plain": lambda _: tiff(PLANE),
    "strips": lambda _: tiff(VOLUME, compression="zlib", rowsperstrip=16),
    "tiles": lambda _: tiff(PLANE, compression="lzw", tile=(32, 32)),
    "white is zero": lambda _: tiff(PLANE, photometric="miniswhite", metadata=None),
    "hyperstack": lambda _: tiff(VOLUME.reshape(6, 2, 70, 90), imagej=True),
    "alpha": lambda _: tiff(RGBA, photometric="rgb", tile=(32, 32)),
    "map alpha": lambda _: geotiff(np.moveaxis(RGBA, -1, 0), photometric="rgb", alpha="yes"),
    "no-data": lambda _: geotiff(GAPPY, {"bands": [5, 2]}, nodata=0, compress="deflate"),
    "columns first": lambda _: npy(np.asfortranarray(VOLUME)),
    "channels": lambda _: npy(VOLUME, channel_axis=0, bands=[2, 3]),
    "png slices": lambda path: slices(path, ".png"),
    "tiff slices": lambda path: slices(path, ".tif"),
    **{make.__name__: make for make in (raw, bands, paged, ome_zarr)},
}


@pytest.mark.parametrize("name", MAKERS)
def test_windows_match_the_whole(tmp_path, name):
    path, options = MAKERS[name](tmp_path)
    header = io.inspect(path, **options)
    assert header.stored.by_window
    whole, lazy = header.read(), cloudpickle.loads(cloudpickle.dumps(header.lazy().data))
    assert (lazy.shape, lazy.dtype) == (whole.channels_last.shape, whole.data.dtype)
    for spans in [(slice(2, 5), slice(3, 40), slice(7, 33)), (slice(5, 99), *[slice(35, 99)] * 2)]:
        window = spans[4 - lazy.ndim :]
        part = lazy[window]
        assert np.array_equal(np.ma.getdata(part), whole.channels_last[window])
        valid = True if whole.mask is None else whole.mask[window]
        assert np.all(np.ma.getmaskarray(part)[..., 0] != valid)


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".ome.zarr", ".npy", ".nii"])
@pytest.mark.parametrize("planes", [False, True])
@pytest.mark.filterwarnings("ignore:.*cannot hold")
def test_streamed_outputs_match_whole_ones(tmp_path, suffix, planes):
    path, options = ome_zarr(tmp_path)
    scan = io.read(path, **options)
    array = RNG.random((*VOLUME.shape, 5), "f4") if planes else (VOLUME % 3).astype("u1")
    io.write(f"whole{suffix}", array, scan)
    io.write(f"streamed{suffix}", Lazy(array.shape, array.dtype, array.__getitem__), scan)
    options = {"channel_axis": -1} if planes and suffix in (".npy", ".nii") else {}
    whole, streamed = (io.read(name + suffix, **options) for name in ("whole", "streamed"))
    assert np.array_equal(whole.data, streamed.data)
    if "ome" in suffix:
        assert np.array_equal(streamed.channels_last.squeeze(), array)
        assert (streamed.spacing, streamed.unit) == ((2, 0.5, 0.5), "um")
        assert streamed.geometry.origin["Z"] == 10


def test_a_streamed_geotiff_keeps_its_place():
    scan = io.read(geotiff(VOLUME)[0])
    io.write("b.tif", Lazy(PLANE.shape, PLANE.dtype, PLANE.__getitem__), scan)
    with rasterio.open("a.tif") as image, rasterio.open("b.tif") as labels:
        assert (labels.crs, labels.transform) == (image.crs, image.transform)
        assert np.array_equal(labels.read(1), PLANE)


def test_only_a_zarr_folder_is_replaced_and_never_the_input(tmp_path):
    io.write("a.zarr", PLANE)
    io.write("a.zarr", PLANE[:9], class_names={1: "pore"})
    assert np.array_equal(zarr.open("a.zarr/0")[...], PLANE[:9])
    assert io.read_labels("a.zarr").class_names == {1: "pore"}
    with pytest.raises(InputError, match="never overwritten"):
        io.write("a.zarr", PLANE[:9], io.read("a.zarr/0"))
    (tmp_path / "b.zarr").mkdir()
    with pytest.raises(InputError, match="is a folder"):
        io.write("b.zarr", PLANE)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.zarr", "b.zarr"]
