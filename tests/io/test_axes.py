import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

from mrfseg import InputError, io
from mrfseg.errors import SegmentationWarning
from tests.io.makers import UTM, noise, raster


@pytest.mark.parametrize(("shape", "axis"), [((3, 64, 64), 0), ((64, 64, 4), 2)])
@pytest.mark.parametrize("name", ["a.npy", "a.tif"])
def test_a_short_unnamed_axis_is_never_guessed(tmp_path, name, shape, axis):
    values, path = noise(*shape), tmp_path / name
    if name == "a.npy":
        np.save(path, values)
    else:
        tifffile.imwrite(path, values, photometric="minisblack")
    with pytest.raises(InputError, match=f"{name}.*--channel-axis {axis}.*--channel-axis none"):
        io.read(path)
    assert io.read(path, channel_axis=None).geometry.shape == shape
    scan = io.read(path, channel_axis=axis)
    assert (scan.channel_axis, scan.geometry.shape) == (axis, (64, 64))
    assert np.array_equal(scan.data, values)


@pytest.mark.parametrize("kind", [{"imagej": True}, {"ome": True}])
def test_metadata_decides_between_depth_channels_and_time(tmp_path, kind):
    values, path = noise(3, 8, 9), tmp_path / "a.tif"
    for axes, channel_axis in (("ZYX", None), ("CYX", 0)):
        tifffile.imwrite(path, values, photometric="minisblack", metadata={"axes": axes}, **kind)
        assert io.read(path).channel_axis == channel_axis
    tifffile.imwrite(path, values, photometric="minisblack", metadata={"axes": "TYX"}, **kind)
    with pytest.raises(InputError, match=r"3 time points.*--time"):
        io.read(path)
    with pytest.raises(InputError, match="0 to 2"):
        io.read(path, time=3)
    assert np.array_equal(io.read(path, time=2).data, values[2])
    assert io.read(path, channel_axis=0).geometry.shape == (8, 9)
    assert io.read(path, channel_axis=None).geometry.shape == (3, 8, 9)


def test_hyperstack(tmp_path):
    values = noise(2, 5, 3, 8, 9)
    notes = {"axes": "TZCYX", "spacing": 1.5, "unit": "\\u00B5m"}
    tifffile.imwrite(tmp_path / "a.tif", values, imagej=True, resolution=(2, 4), metadata=notes)
    scan = io.read(tmp_path / "a.tif", time=1, bands=[3, 1])
    assert np.array_equal(scan.data, values[1][:, [2, 0]])
    assert (scan.channel_axis, scan.spacing, scan.unit) == (1, (1.5, 0.25, 0.5), "um")


def test_ome_names_and_mixed_units(tmp_path):
    values = noise(2, 5, 8, 9)
    notes = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}, "PhysicalSizeZ": 2}
    for axis in "XY":
        notes |= {f"PhysicalSize{axis}": 100, f"PhysicalSize{axis}Unit": "nm"}
    tifffile.imwrite(tmp_path / "a.ome.tif", values, metadata=notes)
    scan = io.read(tmp_path / "a.ome.tif", bands=["GFP"])
    assert np.array_equal(scan.data, values[1])
    assert (scan.band_names, scan.unit) == (("GFP",), "nm")
    assert scan.spacing == pytest.approx((2000, 100, 100))
    with pytest.raises(InputError, match=r"no band 'RFP'.*DAPI, GFP"):
        io.read(tmp_path / "a.ome.tif", bands=["RFP"])


def test_a_display_table_does_not_change_measured_values(tmp_path):
    table = noise(3, 256, dtype=np.uint16) * 257
    tifffile.imwrite(tmp_path / "a.tif", noise(8, 9), imagej=True, colormap=table)
    assert np.array_equal(io.read(tmp_path / "a.tif").data, noise(8, 9))


def test_several_images_in_one_tiff(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        file.write(noise(8, 9))
        file.write(noise(8, 9, seed=1))
    with pytest.raises(InputError, match=r"2 series.*--series"):
        io.read(tmp_path / "a.ome.tif")
    assert np.array_equal(io.read(tmp_path / "a.ome.tif", series=1).data, noise(8, 9, seed=1))


def test_a_stack_appended_page_by_page(tmp_path):
    for plane in noise(6, 8, 9):
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    assert np.array_equal(io.read(tmp_path / "a.tif").data, noise(6, 8, 9))


def test_a_fourth_band_of_data_is_not_taken_for_alpha(tmp_path):
    bands = noise(4, 8, 9)
    bands[3, 0, 0] = 0
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="rgb", planarconfig="separate")
    for path in (tmp_path / "a.tif", raster(tmp_path / "geo.tif", bands, **UTM)):
        scan = io.read(path)
        assert np.array_equal(scan.data, bands)
        assert scan.mask is None


def test_nifti_time(tmp_path):
    values = noise(6, 7, 5, 3)
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), tmp_path / "a.nii")
    with pytest.raises(InputError, match=r"3 time points.*--channel-axis 3"):
        io.read(tmp_path / "a.nii")
    assert np.array_equal(io.read(tmp_path / "a.nii", time=1).data, values[..., 1])
    assert io.read(tmp_path / "a.nii", channel_axis=-1).channel_axis == 3


def test_raw(tmp_path):
    values, path = noise(5, 6, 7, dtype=">u2"), tmp_path / "a.raw"
    path.write_bytes(b"head" + values.tobytes())
    with pytest.raises(InputError, match="--shape and --dtype"):
        io.read(path)
    with pytest.raises(InputError, match=r"424 bytes.*420"):
        io.read(path, shape=(5, 6, 7), dtype=">u2")
    scan = io.read(path, shape=(5, 6, 7), dtype=">u2", offset=4, spacing=(3, 1, 1), unit="um")
    assert np.array_equal(scan.data, values)
    assert (scan.spacing, scan.unit) == ((3, 1, 1), "um")


def test_slices_in_natural_order(tmp_path):
    volume = noise(12, 6, 7)
    for depth, plane in enumerate(volume):
        Image.fromarray(plane).save(tmp_path / f"core3_z{depth}.png")
    for stray in ("scan.log", "Thumbs.db", "._core3_z1.png"):
        (tmp_path / stray).write_text("not a slice")
    assert np.array_equal(io.read(tmp_path).data, volume)
    Image.new("L", (3, 3)).save(tmp_path / "preview.bmp")
    with pytest.warns(SegmentationWarning, match="preview.bmp"):
        assert np.array_equal(io.read(tmp_path).data, volume)
    (tmp_path / "preview.bmp").unlink()
    (tmp_path / "core3_z5.png").unlink()
    with pytest.raises(InputError, match=r"missing between core3_z4.png and core3_z6.png"):
        io.read(tmp_path)
    Image.new("L", (3, 3)).save(tmp_path / "core3_z5.png")
    with pytest.raises(InputError, match=r"core3_z5.png has shape"):
        io.read(tmp_path)


def test_channels_and_depths_in_one_folder_are_not_stacked_together(tmp_path):
    for depth, channel in np.ndindex(3, 2):
        Image.new("L", (3, 3)).save(tmp_path / f"z{depth}_c{channel}.png")
    with pytest.raises(InputError, match="own folder"):
        io.read(tmp_path)


def test_files_as_channels(tmp_path):
    values, paths = noise(2, 6, 7, 5), [tmp_path / f"sub07_{n}_brain.nii" for n in ("T1", "T2")]
    for path, channel in zip(paths, values, strict=True):
        nibabel.save(nibabel.Nifti1Image(channel, np.diag([1, 1, 5, 1])), path)
    scan = io.read(paths)
    assert np.array_equal(scan.data, values)
    assert (scan.channel_axis, scan.band_names, scan.spacing) == (0, ("T1", "T2"), (1, 1, 5))
    with pytest.raises(InputError, match="never overwritten"):
        io.write(paths[1], values[0], like=scan)
    nibabel.save(nibabel.Nifti1Image(values[1], np.diag([1, 1, 4, 1])), paths[1])
    with pytest.raises(InputError, match=r"1 x 1 x 4 mm.*1 x 1 x 5 mm"):
        io.read(paths)
