"""No write, however it fails, costs the user a file."""

import errno
import os
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from mrfseg import InputError, io
from mrfseg.errors import SegmentationWarning
from mrfseg.io import atomic, formats
from mrfseg.io.formats import geotiff
from mrfseg.io.table import write_table
from mrfseg.io.windows import Lazy
from mrfseg.tiled.store import Store
from tests.io.makers import UTM, noise, raster

pytestmark = pytest.mark.filterwarnings("ignore:.*cannot hold")
OLD, NEW = noise(90, 111, seed=1), noise(90, 111, seed=2)
SUFFIXES = [
    end for form in formats.FORMATS.values() if form.suffixes for end in form.writes.split()
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def room_for(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        # Python 3.11 would keep the truncated bytecode of a module that is first imported here.
        with patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def check_twenty_failures(write):
    write(NEW)
    size = max(len(content or "") for path, content in contents().items() if path.stem != "like")
    write(OLD)
    before = contents()
    for room in [
        *np.linspace(0, size - 200, 17, dtype=int).tolist(),
        size - 100,
        size - 9,
        size - 1,
    ]:
        with pytest.raises(OSError, match=r"out\S*: could not be written"), room_for(room):
            write(NEW)
        assert contents() == before, room


@pytest.fixture
def room_comes_back(monkeypatch):
    """The gate then finds nothing amiss, so each writer has to report its own losses."""
    monkeypatch.setattr(atomic, "_finish", lambda draft, target: None)


@pytest.mark.usefixtures("room_comes_back")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_image_format_on_a_full_disk(suffix):
    check_twenty_failures(lambda values: io.write(f"out{suffix}", values))


@pytest.mark.usefixtures("room_comes_back")
@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".nrrd", ".mha"])
def test_fractions_on_a_full_disk(suffix):
    check_twenty_failures(lambda values: io.write(f"out{suffix}", values / 7))


@pytest.mark.usefixtures("room_comes_back")
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_map_on_a_full_disk(lazy, dtype):
    like = io.read(raster("like.tif", OLD[None], **UTM))

    def write(values):
        array = values.astype(dtype)
        array = Lazy(array.shape, array.dtype, array.__getitem__) if lazy else array
        io.write("out.tif", array, like, class_names={1: str(values[0, 0])})

    check_twenty_failures(write)


def test_a_table_on_a_full_disk():
    check_twenty_failures(lambda values: write_table(Path("out.csv"), [{"a": v} for v in values]))


def test_a_writer_that_keeps_quiet_about_a_full_disk():
    def write(values):
        with atomic.staging() as stage, stage(Path("out.new")).open("wb", buffering=0) as file:
            file.write(values.tobytes())

    check_twenty_failures(write)


def test_a_map_with_a_hole_is_not_published(monkeypatch):
    like = io.read(raster("like.tif", OLD[None], **UTM))
    io.write("out.tif", OLD / 7, like)
    before, count = contents(), geotiff._nonzero_in

    def after_a_loss(path, windows):
        whole = path.read_bytes()
        path.write_bytes(whole[:20000] + bytes(100) + whole[20100:])
        return count(path, windows)

    monkeypatch.setattr(geotiff, "_nonzero_in", after_a_loss)
    with pytest.raises(OSError, match="does not read back"):
        io.write("out.tif", NEW / 7, like)
    assert contents() == before


def test_outputs_are_put_back_if_one_cannot_be_moved(monkeypatch):
    names = ["a.tif", "b.zarr", "c.npy", "d.npy"]
    for name in (*names[:2], names[3]):
        io.write(name, OLD)
    Path("a.tif.ovr").write_text("overviews")
    before, replace = contents(), Path.replace

    def in_use(draft, target):
        if (draft.name, target) == ("d.npy", Path("d.npy")):
            raise PermissionError(errno.EACCES, "in use", str(draft))
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", in_use)
    with pytest.raises(OSError, match=r"d.npy: could not"), atomic.staging() as stage:
        for name in names:
            io.write(stage(Path(name)), NEW)
    assert contents() == before


@pytest.mark.parametrize("overwrite", [False, True])
def test_of_two_runs_on_one_output_the_later_fails(overwrite):
    labels, table = Path("out.npy"), Path("out.csv")
    if overwrite:
        io.write(labels, OLD)
    with (
        pytest.raises(OSError, match=r"out.npy: another run"),
        atomic.staging(atomic.snapshot([labels, table])) as stage,
    ):
        stage(table).write_text("slow")
        io.write(stage(labels), OLD)
        with atomic.staging(atomic.snapshot([labels])) as quicker:
            io.write(quicker(labels), NEW)
    assert list(contents()) == [labels]
    assert np.array_equal(np.load(labels), NEW)


def test_a_second_run_leaves_the_first_one_s_tiles_alone():
    store = Store(Path("out.tif.unfinished"))
    with store.claimed():
        plain = store.unpacked(Lazy(NEW.shape, NEW.dtype, NEW.__getitem__, (9, 111)), 2)
        with pytest.raises(OSError, match="another run"), Store(store.folder).claimed():
            pass
        assert np.array_equal(plain, NEW)
    assert not contents()


def test_sidecars_of_an_old_map_are_set_aside():
    like = io.read(raster("like.tif", OLD[None], **UTM))
    io.write("out.tif", OLD, like, class_names={1: "ours"})
    io.write("out.tif", OLD, like, class_names={1: "ours again"})
    assert len(contents()) == 3
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open("out.tif", "r+") as old:
        old.write_mask(OLD > 99)
    notes = Path("out.tif.aux.xml")
    notes.write_text(notes.read_text().replace("ours again", "edited"))
    Path("out.tif.msk.old").write_text("from before")
    before = contents()
    with pytest.warns(SegmentationWarning, match="is now"):
        io.write("out.tif", NEW, like)
    assert Path("out.tif.msk.old1").read_bytes() == before[Path("out.tif.msk")]
    assert Path("out.tif.aux.xml.old").read_bytes() == before[notes]
    with rasterio.open("out.tif") as new:
        assert (len(new.files), new.read_masks().all()) == (1, True)


def test_an_old_geopackage_s_journal_is_not_played_into_the_new_one():
    io.write("out.gpkg", OLD // 99)
    with closing(sqlite3.connect("out.gpkg")) as qgis:
        qgis.executescript("PRAGMA journal_mode=WAL; DELETE FROM gpkg_contents")
        with pytest.warns(SegmentationWarning, match="is now"):
            io.write("out.gpkg", NEW // 99)
        assert not Path("out.gpkg-wal").exists()
    with closing(sqlite3.connect("out.gpkg")) as new:
        assert new.execute("SELECT table_name FROM gpkg_contents").fetchall() == [("labels",)]


def test_files_that_only_look_like_sidecars_stay():
    io.write("out.nii", OLD)
    Path("out.nii.msk").write_text("mine")
    io.write("out.nii", NEW)
    assert Path("out.nii.msk").read_text() == "mine"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX rights")
def test_drafts_have_their_folder_s_rights_and_a_private_output_stays_private():
    Path("plain").mkdir()
    with atomic.staging() as stage:
        assert stage(Path("out")).parent.stat().st_mode == Path("plain").stat().st_mode
    io.write("out.npy", OLD)
    Path("out.npy").chmod(0o600)
    io.write("out.npy", NEW)
    assert Path("out.npy").stat().st_mode & 0o777 == 0o600


def test_a_loop_of_links_is_named():
    Path("a.tif").symlink_to("a.tif")
    for call in (io.read, lambda path: io.write(path, NEW)):
        for path in ("a.tif", "a.tif/b.tif"):
            with pytest.raises(InputError, match=os.strerror(errno.ELOOP).lower()):
                call(path)


@pytest.mark.parametrize("paletted", [False, True])
@pytest.mark.parametrize("output", ["out.png", "out.tif", "map.tif"])
def test_painted_colours_reach_the_output(output, paletted):
    codes, table = OLD % 3, np.uint8([[0, 0, 0], [0, 160, 0], [255, 0, 16]])
    strokes = Image.fromarray(codes if paletted else table[codes])
    if paletted:
        strokes.putpalette(table.tobytes())
    strokes.save("seeds.png")
    colours = io.read_seeds("seeds.png").class_colours
    assert colours == {1: "#00a000", 2: "#ff0010"}
    like = io.read(raster("like.tif", OLD[None], **UTM)) if output == "map.tif" else None
    io.write(output, codes, like, class_names={1: "leaf"}, class_colours=colours)
    if output == "out.png":
        assert np.array_equal(Image.open(output).convert("RGB"), table[codes])
    else:
        with tifffile.TiffFile(output) as file:
            assert np.array_equal(file.pages[0].colormap.T[:3] >> 8, table)
    assert np.array_equal(io.read(output).data, codes)
