"""xarray in and out."""

import dask
import numpy as np
import pytest
import rasterio

from mrfseg import InputError, io
from mrfseg.io.labelled import unwrapped
from tests.io.makers import UTM, noise, raster

xr, rioxarray = pytest.importorskip("xarray"), pytest.importorskip("rioxarray")
BANDS = noise(6, 20, 30, dtype="u2")
BANDS[2, :4] = 0


@pytest.fixture
def path(tmp_path):
    return raster(tmp_path / "a.tif", BANDS, names="abcdef", nodata=0, **UTM)


def test_a_scene_is_what_its_file_is(path):
    ours, theirs = io.from_xarray(rioxarray.open_rasterio(path)), io.read(path)
    for name in ("data", "channel_axis", "mask", "band_names", "spacing", "unit"):
        assert np.array_equal(getattr(ours, name), getattr(theirs, name)), name
    assert ours.geometry.earth == theirs.geometry.earth


@pytest.mark.parametrize("dims", [("band", "y", "x"), ("x", "y", "band")])
def test_results_lie_on_a_cut_of_the_scene(path, dims):
    scene = rioxarray.open_rasterio(path)[:, 2::2, 5:].transpose(*dims)
    labels = io.from_xarray(scene).channels_last[..., 0]
    back = io.to_xarray(labels, like=scene)
    assert (back.rio.crs, back.rio.nodata) == (scene.rio.crs, 0)
    assert (back == scene.isel(band=0)).all()
    for given in [(labels, scene), (back,), (back.T, scene)]:
        io.write(path.with_name("out.tif"), *given)
        with rasterio.open(path.with_name("out.tif")) as written:
            assert (written.crs, written.xy(0, 0)) == (UTM["crs"], (500055, 4649975))
            assert np.array_equal(written.read(1), BANDS[0, 2::2, 5:])


def test_a_lazy_scene_is_not_computed(path):
    scene = rioxarray.open_rasterio(path, chunks=10)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        scan, (mask,) = unwrapped(scene, scene[0] > 9)
        planes = io.to_xarray(scan.channels_last, scene)
    assert planes.dims == ("y", "x", "class")
    assert np.array_equal(np.isnan(scan.data), BANDS == 0)
    assert np.array_equal(mask, BANDS[0] > 9)


def test_a_dataset_s_variables_are_bands(path):
    scene = rioxarray.open_rasterio(path, band_as_variable=True)
    scan = io.from_xarray(scene.rename(band_1="blue"))
    assert (scan.band_names[0], scan.spacing, scan.channel_axis) == ("blue", (10, 10), 0)
    assert np.array_equal(np.nan_to_num(scan.data), BANDS)


def test_a_microscope_s_coordinates_give_the_spacing():
    coords = {
        "Z": ("Z", np.arange(6) * 2.0, {"units": "micrometer"}),
        "Y": ("Y", np.arange(20) * 500.0, {"units": "nm"}),
        "X": ("X", np.arange(30) * 0.5, {"units": "um"}),
    }
    stack = xr.DataArray(BANDS[None], coords, ["T", "Z", "Y", "X"])
    scan, _ = unwrapped(stack)
    assert (scan.data.shape, scan.channel_axis) == (BANDS.shape, None)
    assert (scan.spacing, scan.unit) == (pytest.approx((2, 0.5, 0.5)), "um")
    with pytest.raises(InputError, match=r"2 time points.*isel\(T=0\)"):
        unwrapped(xr.concat([stack, stack], "T"))
    assert isinstance(unwrapped(xr.DataArray(BANDS))[0], np.ndarray)


def test_guides_are_laid_by_name_and_coordinate(path):
    scene = rioxarray.open_rasterio(path)
    _, (seeds, nothing) = unwrapped(scene, scene[:1, ::-1].transpose("x", "band", "y"), None)
    assert np.array_equal(seeds, BANDS[0]) and nothing is None
    with pytest.raises(InputError, match="other x coordinates"):
        unwrapped(scene, scene[0].assign_coords(x=scene.x + 10))
