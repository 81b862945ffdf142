"""Zeiss's CZI, through czifile. Each scene is a series, and its mosaic tiles are put together."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple
from xml.etree import ElementTree

import imagecodecs
import numpy as np
from tifffile import FileHandle

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.formats.microscopes import Acquisition, chosen
from mrfseg.io.stored import Stored
from mrfseg.io.windows import Window, extent, paste
from mrfseg.resources import in_parallel

czifile = require("czifile", "microscopy")

# Python 3.11 gets czifile 2019, which has other names and lacks the Zstandard of today's ZEN.
_IS_2019 = not hasattr(czifile.CziFile, "scenes")
_ZSTD_PLAIN, _ZSTD_WITH_HEADER = 5, 6


class _Block(NamedTuple):
    place: int
    scene: int
    tile: int
    starts: dict[str, int]
    sizes: dict[str, int]
    dtype: np.dtype


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    with czifile.CziFile(path) as file:
        entries, notes = file.subblock_directory, ElementTree.fromstring(file.metadata())
        # The rest are the levels of a pyramid.
        blocks = [_block(entry) for entry in entries if entry.shape == entry.stored_shape]
        if any(entry.file_part for entry in entries):
            raise InputError("it is split over several files; save it from ZEN as one")
        # ZEN writes the directory last. Without it, czifile would give the planes that it finds.
        if not blocks or file.header.directory_position >= path.stat().st_size:
            raise InputError("the file is truncated, or holds no image at full resolution")
    scenes = defaultdict(list)
    for block in sorted(blocks, key=lambda block: (block.scene, block.tile)):
        scenes[block.scene].append(block)
    images = [_described(path.absolute(), each, notes) for each in scenes.values()]
    return chosen(images, request.series)


def _block(entry: Any) -> _Block:
    axes = entry.axes if _IS_2019 else entry.dims
    starts, sizes = (dict(zip(axes, each, strict=True)) for each in (entry.start, entry.shape))
    scene = starts.pop("S", 0) if _IS_2019 else entry.scene_index
    if _IS_2019:
        sizes.pop("S", None)
        starts["S"], sizes["S"] = starts.pop("0"), sizes.pop("0")
    dtype = np.dtype(entry.dtype).base
    return _Block(entry.file_position, scene, entry.mosaic_index or 0, starts, sizes, dtype)


def _described(path: Path, blocks: list[_Block], notes: Any) -> Acquisition:
    first = {axis: min(block.starts[axis] for block in blocks) for axis in blocks[0].starts}
    sizes = {a: max(b.starts[a] + b.sizes[a] for b in blocks) - at for a, at in first.items()}
    sizes = {axis: length for axis, length in sizes.items() if length > 1 or axis in "YX"}
    corners = np.array([[block.starts[axis] - first[axis] for axis in sizes] for block in blocks])
    shapes = np.array([[block.sizes[axis] for axis in sizes] for block in blocks])
    places = np.array([block.place for block in blocks])
    dtype = np.result_type(*{block.dtype for block in blocks})
    distances = notes.iterfind("Metadata/Scaling/Items/Distance")
    metres = {each.get("Id"): float(each.findtext("Value") or 0) for each in distances}
    dimensions = "Metadata/Information/Image/Dimensions"
    return Acquisition(
        f"scene {max(blocks[0].scene, 0) + 1}",
        sizes,
        dtype,
        partial(_read, path, places, corners, shapes, list(sizes).index("Y"), dtype),
        {axis: metres.get(axis, 0) * 1e6 for axis in "XYZ"},
        float(notes.findtext(f"{dimensions}/T/Positions/Interval/Increment") or 0),
        tuple(each.get("Name", "") for each in notes.iterfind(f"{dimensions}/Channels/Channel")),
        dict(zip(sizes, shapes.max(0).tolist(), strict=True)),
    )


def _read(
    path: Path,
    places: np.ndarray,
    corners: np.ndarray,
    shapes: np.ndarray,
    rows_axis: int,
    dtype: np.dtype,
    window: Window,
) -> np.ndarray:
    starts, stops = zip(*((span.start, span.stop) for span in window), strict=True)
    # Planes are filled side by side. Within one, a later tile covers an earlier one.
    planes = defaultdict(list)
    for at in np.flatnonzero(((corners < stops) & (corners + shapes > starts)).all(1)):
        planes[corners[at, :rows_axis].tobytes()].append(int(at))
    values = np.zeros(extent(window), dtype)
    with _subblocks(path) as decoded:

        def fill(plane: list[int]) -> None:
            for at in plane:
                block = decoded(int(places[at])).reshape(shapes[at])
                paste(values, window, block, corners[at].tolist())

        in_parallel(fill, list(planes.values()))
    return values


@contextmanager
def _subblocks(path: Path) -> Iterator[Callable[[int], np.ndarray]]:
    """Give a function, which threads may share, that decodes the block at a place in the file."""
    if _IS_2019:
        with FileHandle(path) as handle:
            yield partial(_decoded_by_2019, handle, Lock())
        return
    with czifile.CziFile(path) as file:
        file.set_lock(True)
        entries = {entry.file_position: entry for entry in file.subblock_directory}
        yield lambda place: entries[place].read_segment_data(file).data()


def _decoded_by_2019(file: FileHandle, lock: Any, place: int) -> np.ndarray:
    with lock:
        entry = czifile.czifile.Segment(file, place).data()
        if entry.compression not in (_ZSTD_PLAIN, _ZSTD_WITH_HEADER):
            return entry.data()
        raw = entry.data(raw=True)
    header = raw[: raw[0]] if entry.compression == _ZSTD_WITH_HEADER else b""
    plain = np.frombuffer(imagecodecs.zstd_decode(raw[len(header) :]), np.uint8)
    if header[1:] == b"\1\1":  # All the low bytes come first.
        plain = np.stack(np.split(plain, 2), -1)
    samples = plain.reshape(-1).view(np.dtype(entry.dtype).base).reshape(-1, entry.shape[-1])
    return samples[:, [2, 1, 0, 3][: entry.shape[-1]]] if entry.shape[-1] > 2 else samples
