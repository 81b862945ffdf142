"""Compressed maps, a file for each class, films and series."""

from pathlib import Path

import dask.array as da
import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from mrfseg import InputError, io
from mrfseg.io import patterns
from mrfseg.io.formats import freesurfer, tiff_pages
from mrfseg.io.windows import Lazy
from tests.io.makers import UTM, noise, raster

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot hold")
FILM = noise(4, 3, 2, 20, 30)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lazy(array):
    return Lazy(array.shape, array.dtype, array.__getitem__)


def fields(rows, columns):
    return np.kron(noise(rows // 50, columns // 50) % 4, np.ones((50, 50), "u1"))


@pytest.mark.parametrize(("side", "overviews"), [(300, []), (2100, [2, 4, 8, 16])])
def test_a_map_of_labels_is_tiled_and_small(side, overviews):
    labels = fields(side // 2, side)
    like = io.read(raster("a.tif", labels[None], **UTM))
    io.write("map.tif", labels, like)
    with rasterio.open("map.tif") as written:
        assert (written.block_shapes, written.compression.name) == ([(256, 256)], "deflate")
        assert written.overviews(1) == overviews
        assert np.array_equal(written.read(1), labels)
        assert set(written.read(1, out_shape=(9, 9)).flat) <= {0, 1, 2, 3}
    assert Path("map.tif").stat().st_size < labels.size / 10


@pytest.mark.parametrize("wrap", [np.asarray, lazy])
@pytest.mark.parametrize("scale", [1, 300, 70000])
def test_label_tiffs_have_the_compression_that_imagej_opens(wrap, scale):
    labels = (np.stack([fields(600, 700)] * 2) * np.int32(scale)).astype(np.min_scalar_type(scale))
    io.write("a.tif", wrap(labels))
    with tifffile.TiffFile("a.tif") as file:
        assert file.is_imagej and not file.is_bigtiff
        assert [(p.compression, p.predictor, p.is_tiled) for p in file.pages] == [(8, 1, False)] * 2
    with Image.open("a.tif") as image:
        image.seek(1)
        assert np.array_equal(image, labels[1])


@pytest.mark.parametrize("wrap", [np.asarray, lazy])
@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("p{}.tif", "p1.tif p2.tif"),
        ("p%02d.nii.gz", "p01.nii.gz p02.nii.gz"),
        ("pve_{index}.nii", "pve_0.nii pve_1.nii"),
        ("p_{name}.npy", "p____csf.npy p_grey_matter.npy"),
    ],
)
def test_a_placeholder_gives_a_file_for_each_class(wrap, pattern, names):
    nibabel.save(nibabel.Nifti1Image(noise(5, 6, 7), np.diag([2, 3, 4, 1])), "t1.nii")
    like, planes = io.read("t1.nii"), noise(5, 6, 7, 2, dtype="f4")
    io.write(pattern, wrap(planes), like, band_names=["../csf", "grey matter"])
    assert [path.name for path in patterns.existing(Path(pattern))] == names.split()
    assert len(list(Path().iterdir())) == 3
    for band, name in enumerate(names.split()):
        assert np.array_equal(io.read_labels(name, like).data, planes[..., band])


def test_a_placeholder_never_names_the_input_or_one_file_twice():
    np.save("t2.npy", noise(5, 6))
    like, planes = io.read("t2.npy"), noise(5, 6, 2, dtype="f4")
    with pytest.raises(InputError, match="never overwritten"):
        io.write("t{}.npy", planes, like)
    with pytest.raises(InputError, match="two classes"):
        io.write("{name}.npy", planes, like, band_names=["a b", "A_b"])
    assert [path.name for path in Path().iterdir()] == ["t2.npy"]


def test_a_volume_one_pixel_wide():
    io.write("a.tif", noise(5, 1, 1))
    assert np.array_equal(tifffile.imread("a.tif").ravel(), noise(5))


def film(**options):
    notes = {"axes": "TZCYX", "finterval": 1.5, "tunit": "min", "spacing": 2, "unit": "um"}
    tifffile.imwrite("film.tif", FILM, imagej=True, metadata=notes, **options)
    return io.inspect("film.tif", time=0)


def test_a_frame_is_decoded_alone(monkeypatch):
    header, decoded, fill = film(compression="zlib"), [], tiff_pages._fill
    monkeypatch.setattr(tiff_pages, "_fill", lambda *given: decoded.append(fill(*given)))
    assert (header.frames, header.geometry.interval) == (4, (1.5, "min"))
    assert np.array_equal(header.at_time(2).read().data, FILM[2])
    assert len(decoded) == 6
    stack = io.inspect(["film.tif", "film.tif"], time=0)
    assert np.array_equal(stack.at_time(3).read().data[3], FILM[3, :, 1])


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".ome.zarr", ".nii.gz"])
@pytest.mark.parametrize("planes", [False, True])
def test_a_film_keeps_its_axes_and_interval(suffix, planes):
    like = film().read()
    values = np.moveaxis(FILM, 2, -1).astype("f4") if planes else FILM[:, :, 0]
    io.write(f"out{suffix}", lazy(values), like, film=True)
    header = io.inspect(f"out{suffix}", time=0)
    assert (header.frames, header.geometry.interval) == (4, (90, "s"))
    for time in (1, 3):
        frame = header.at_time(time).read().channels_last
        frame = frame.transpose(2, 1, 0, 3) if "nii" in suffix else frame
        assert np.array_equal(frame.squeeze(), values[time])


def test_the_frames_of_a_zipped_nifti_in_any_order():
    image = nibabel.Nifti1Image(FILM[:, :, 0].T / 7, np.eye(4), dtype="i2")
    nibabel.save(image, "a.nii.gz")
    header, whole = io.inspect("a.nii.gz", time=0), nibabel.load("a.nii.gz").get_fdata()
    for time in (1, 2, 0, 3, 3):
        assert np.array_equal(header.at_time(time).read().data, whole[..., time])


def test_a_film_that_only_decodes_whole_is_decoded_once(monkeypatch):
    nibabel.save(nibabel.MGHImage(FILM[:, :, 0].T, np.eye(4)), "a.mgz")
    header, opened, unzipped = io.inspect("a.mgz", time=0), [], freesurfer.unzipped
    monkeypatch.setattr(freesurfer, "unzipped", lambda path: opened.append(path) or unzipped(path))
    frames = [header.at_time(time).read().data for time in range(header.frames)]
    assert np.array_equal(frames, FILM[:, :, 0].transpose(0, 3, 2, 1))
    assert len(opened) == 1


def test_a_large_dask_array_is_computed_once_and_narrowed(monkeypatch):
    monkeypatch.setattr("mrfseg.io.spooling.SLAB_BYTES", 0)
    labels, computed = fields(600, 700).astype(np.int64) * 100, []
    chunks = da.from_array(labels, 350).map_blocks(lambda b: computed.append(1) or b, meta=labels)
    io.write("out.tif", chunks, io.read(raster("a.tif", noise(1, 600, 700), **UTM)))
    assert (len(computed), len(list(Path().iterdir()))) == (4, 2)
    assert np.array_equal(written := tifffile.imread("out.tif"), labels) and written.dtype == "u2"


def test_a_format_without_time_refuses_a_film():
    with pytest.raises(InputError, match="no time axis"):
        io.write("out.png", FILM[:, 0, 0], film=True)


def test_several_series_in_one_file():
    like = film().read()
    other = io.Scan(noise(8, 9), geometry=io.Geometry((8, 9), "YX", steps={"X": 3, "Y": 3}))
    io.write_series("out.ome.tif", [(lazy(FILM[0, :, 0]), like), (other.data, other)])
    first, second = (io.inspect("out.ome.tif", series=number) for number in (0, 1))
    assert (first.series_count, first.geometry.spacing) == (2, (2, 1, 1))
    assert second.geometry.spacing == (3, 3)
    assert np.array_equal(second.read().data, other.data)
