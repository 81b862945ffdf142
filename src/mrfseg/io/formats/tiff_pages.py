"""The stored values of a TIFF, whole or by window, and never from a file that is cut short."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile

from mrfseg.errors import InputError
from mrfseg.io.windows import Lazy, Window, extent, flat_file, paste

_DAMAGE = "page offset|offset to first|corrupted|missing|failed to read"
# Programs leave broken remarks and private tags in sound files. Any other tag bears on the pixels.
_REMARKS = {269, 271, 272, 285, 305, 306, 315, 316, 700}
_FIRST_PRIVATE_TAG = 32768
GDAL_TAGS = {42112, 42113}  # Band metadata and no-data.
MAP_TAGS = {33550, 33922, 34264, 34735, 34736, 34737, 50844}  # Position, geo keys and RPCs.
_INSTRUMENT_TAGS = {33560, 34118, 34412, 34680, 34682, 50838, 50839}
_MOST_OPEN_FILES = 16
_complaints: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


def _is_damage(message: str) -> bool:
    if not (lost := re.search(r"Tag (\d+) .*value offset", message)):
        return bool(re.search(_DAMAGE, message, re.IGNORECASE))
    if (tag := int(lost[1])) < _FIRST_PRIVATE_TAG:
        return tag not in _REMARKS
    return tag in GDAL_TAGS | MAP_TAGS | _INSTRUMENT_TAGS


def _collect(record: logging.LogRecord) -> bool:
    if (complaints := _complaints.get()) is None:
        return True
    if _is_damage(record.getMessage()):
        complaints.append(re.sub(r"<(tifffile|Tiff)[^>]*> ?", "", record.getMessage()))
    return False


tifffile.logger().addFilter(_collect)


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """tifffile only logs that tags or planes are lost, and goes on with defaults or zeros."""
    complaints: list[str] = []
    token = _complaints.set(complaints)
    try:
        with _through_companion(path) if path.suffix == ".ome" else tifffile.TiffFile(path) as file:
            yield file
    finally:
        _complaints.reset(token)
        if complaints:
            raise InputError(f"the file is truncated or damaged ({complaints[0]})")


def linked_names(notes: str) -> list[str]:
    """Return the names of the TIFFs that hold the planes of this OME-XML."""
    links = ElementTree.fromstring(notes).iterfind(".//{*}UUID[@FileName]")
    return [link.attrib["FileName"] for link in links]


def _through_companion(path: Path) -> Any:
    """Open the first of the TIFFs whose notes are in this file of OME-XML."""
    if not (names := linked_names(notes := path.read_text("utf-8-sig"))):
        raise InputError("its OME-XML names no TIFF that holds the pixels")
    return tifffile.TiffFile(path.parent / names[0], omexml=notes)


def check_whole(pages: Iterable[Any]) -> None:
    """Refuse pages whose pixels lie past the end of their file: some codecs would give zeros."""
    for page in pages:
        if page is None:
            raise InputError("the file is truncated or damaged (a plane is missing)")
        spans = zip(page.dataoffsets, page.databytecounts, strict=False)
        if max(map(sum, spans), default=0) > (file := page.parent.filehandle).size:
            raise InputError(f"the file is truncated: {file.name} ends before its pixels do")


class _Page(NamedTuple):
    """Where a page's strips or tiles lie, so that a window needs no pass over the other pages."""

    path: Path
    keyframe: tuple[Path, int]
    """The file and position of the tags that say how to decode them."""
    offsets: np.ndarray
    sizes: np.ndarray
    tables: bytes | None


def values(path: Path, file: Any, numbers: list[int]) -> Lazy:
    """Return one series of an open `TiffFile`, or several of one shape along a new first axis."""
    chosen = [file.series[number] for number in numbers]
    series, keyframe = chosen[0], chosen[0].keyframe
    shape, dtype = (len(chosen),) * (len(chosen) > 1) + series.shape, series.dtype
    # Plain pixels in one run need no second pass over the tags, which a folder of slices feels.
    offset = None if len(chosen) > 1 or series.is_multifile else series.dataoffset
    if offset is not None and offset + series.nbytes <= file.filehandle.size:
        return flat_file(
            Path(file.filehandle.path), shape, dtype.newbyteorder(file.byteorder), offset
        )
    check_whole(found := [page for each in chosen for page in each])

    def whole() -> np.ndarray:
        with opened(path) as file:
            parts = [file.series[number].asarray() for number in numbers]
        return (np.stack(parts) if len(parts) > 1 else parts[0]).reshape(shape)

    # A page has five axes: planar samples, depth, rows, columns and interleaved samples.
    page_shape = keyframe.shaped
    inner = [axis for axis, length in enumerate(page_shape) if length > 1]
    own = [axis for axis, length in enumerate(shape) if length > 1]
    own = own[len(own) - len(inner) :]
    fits = [shape[axis] for axis in own] == [page_shape[axis] for axis in inner]
    if not (own and fits and prod(shape[: own[0]]) == len(found)) or series.transform:
        return Lazy(shape, dtype, lambda window: whole()[window], shape)
    order = np.arange(len(found)).reshape(shape[: own[0]])
    pages = [_located(page) for page in found]

    def read(window: Window) -> np.ndarray:
        if extent(window) == shape:
            return whole()
        spans = dict(zip(inner, (window[axis] for axis in own), strict=True))
        within = tuple(spans.get(axis, slice(0, 1)) for axis in range(len(page_shape)))
        wanted = [pages[number] for number in np.ravel(order[window[: own[0]]])]
        return _decoded(wanted, within, dtype).reshape(extent(window))

    block = dict(zip(own, (_block(keyframe)[axis] for axis in inner), strict=True))
    return Lazy(shape, dtype, read, tuple(min(block.get(a, 1), n) for a, n in enumerate(shape)))


def _located(page: Any) -> _Page:
    return _Page(
        Path(page.parent.filehandle.path),
        (Path(page.keyframe.parent.filehandle.path), page.keyframe.offset),
        np.array(page.dataoffsets, np.int64),
        np.array(page.databytecounts, np.int64),
        page.jpegtables,
    )


def _block(page: Any) -> tuple[int, ...]:
    """Return the size of a strip or tile along the five axes of its page."""
    if page.is_tiled:
        return 1, page.tiledepth, page.tilelength, page.tilewidth, page.shaped[-1]
    return 1, 1, page.rowsperstrip or page.imagelength, *page.shaped[-2:]


def _decoded(pages: list[_Page], window: Window, dtype: np.dtype) -> np.ndarray:
    """Decode the strips or tiles under one window of each of these pages."""
    planes = np.zeros((len(pages), *extent(window)), dtype)
    keyframes: dict[tuple[Path, int], Any] = {}
    with ExitStack() as files:
        for page, plane in zip(pages, planes, strict=True):
            if page.keyframe not in keyframes:
                file = files.enter_context(opened(page.keyframe[0]))
                file.filehandle.seek(page.keyframe[1])
                keyframes[page.keyframe] = tifffile.TiffPage(file, index=0)
            _fill(plane, window, page, keyframes[page.keyframe])
            if len(keyframes) > _MOST_OPEN_FILES:
                keyframes.clear()
                files.close()
    return planes


def _fill(plane: np.ndarray, window: Window, page: _Page, keyframe: Any) -> None:
    block = _block(keyframe)
    counts = [-(-length // side) for length, side in zip(keyframe.shaped, block, strict=True)]
    under = (
        range(span.start // side, -(-span.stop // side))
        for span, side in zip(window, block, strict=True)
    )
    with page.path.open("rb") as file:
        for place in product(*under):
            if not page.sizes[number := int(np.ravel_multi_index(place, counts))]:
                continue  # A sparse file leaves out what is all zeros.
            file.seek(page.offsets[number])
            segment, corner, _ = keyframe.decode(
                file.read(page.sizes[number]),
                number,
                jpegtables=page.tables,
                jpegheader=keyframe.jpegheader,
            )
            paste(plane, window, segment[None], corner)
