"""TIFF, BigTIFF, ImageJ and OME-TIFF, through tifffile."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.colours import Pixels, label_colours
from mrfseg.io.formats import calibration, tiff_colours
from mrfseg.io.geometry import arrange
from mrfseg.io.header import Part, Stored
from mrfseg.io.windows import Lazy, Window, flat_file, slabs

_GDAL_TAGS = {42112, 42113}  # Band metadata and no-data.
_MAP_TAGS = {33550, 33922, 34264, 34735, 50844}  # Scale, tie points, matrix, geo keys and RPCs.
_ALPHAS = ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
_CLASS_NAMES = "Class names: "
_LARGEST_CLASSIC_TIFF = 2**32 - 2**25
# Tags 270 and 273 are the description, which names the axes, and the offsets of the pixels.
_DAMAGE = "page offset|offset to first|corrupted|missing|failed to read|Tag 27[03] .*value offset"
_complaints: ContextVar[list[str] | None] = ContextVar("complaints", default=None)


def _collect(record: logging.LogRecord) -> bool:
    if (complaints := _complaints.get()) is None:
        return True
    if re.search(_DAMAGE, record.getMessage(), re.IGNORECASE):
        complaints.append(re.sub(r"<(tifffile|Tiff)[^>]*> ?", "", record.getMessage()))
    return False


tifffile.logger().addFilter(_collect)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """tifffile only logs that planes are lost, and returns fewer of them, or zeros."""
    complaints: list[str] = []
    token = _complaints.set(complaints)
    try:
        with tifffile.TiffFile(path) as file:
            yield file
    finally:
        _complaints.reset(token)
        if complaints:
            raise InputError(f"the file is truncated or damaged ({complaints[0]})")


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    with _opened(path) as file:
        tags = set(file.pages.first.tags.keys())
        if tags & (_MAP_TAGS | _GDAL_TAGS) or formats.place_beside(path, form):
            stored = formats.FORMATS["GeoTIFF"].load().inspect(path, form, request)
            if stored.geometry.earth or tags & _GDAL_TAGS:
                return stored
        return _describe(path.absolute(), file, request)


def _describe(path: Path, file: Any, request: formats.Request) -> Stored:
    numbers = _chosen_series(file, request.series)
    series = file.series[numbers[0]]
    page, values = series.keyframe, _values(path, file, numbers)
    axes = re.sub("[^XYZCTS]", "Q", series.axes).rjust(values.ndim, "Q")
    convert, palette, adds_rgb = tiff_colours.of(file, series, request.painted)
    shape, merged = list(values.shape), "C" in axes and "S" in axes
    if merged:  # Channels that each have colour samples become one axis.
        channels, samples = axes.index("C"), axes.index("S")
        shape[samples] *= shape[channels]
        del shape[channels]

    def decode(part: Part) -> Pixels:
        data = values[part.window[: values.ndim]]
        if merged:
            data = np.moveaxis(data, channels, samples - 1).reshape(shape)
        return convert(data)

    letters = (axes.replace("C", "") if merged else axes).replace("S", "C") + "C" * adds_rgb
    lengths = (*shape, 3) if adds_rgb else tuple(shape)
    geometry, names = calibration.read(file, numbers[0])
    count = lengths[letters.index("C")] if "C" in letters else 1
    planes = {each.parent.filehandle.path for each in series if each} if series.is_multifile else ()
    notes = str((file.imagej_metadata or {}).get("Info", ""))
    classes = json.loads(notes.removeprefix(_CLASS_NAMES)) if notes.startswith(_CLASS_NAMES) else {}
    return Stored(
        lengths,
        series.dtype,
        letters,
        decode,
        geometry,
        names if names and len(set(names)) == len(names) == count else None,
        class_names={int(code): name for code, name in classes.items()},
        palette=palette,
        lossy=page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG),
        alpha="S" in axes and not merged and tuple(page.extrasamples[-1:]) in _ALPHAS,
        companions=tuple(map(Path, planes)),
        by_window=not merged,
        piece=values.piece,
    )


def _chosen_series(file: Any, wanted: int | None) -> list[int]:
    """One series; or all, for a stack that tifffile saved page by page, a series for each."""
    images = [n for n, each in enumerate(file.series) if n == 0 or not each.keyframe.is_reduced]
    shapes, first = [file.series[n].shape for n in images], file.series[0]
    if wanted is None and len(set(shapes)) == 1 and first.kind == "shaped" and len(first) == 1:
        return images
    return [images[formats.choose_series([f"shape {shape}" for shape in shapes], wanted)]]


def _values(path: Path, file: Any, numbers: list[int]) -> Lazy:
    series, paged = file.series[numbers[0]], len(numbers) > 1
    # Plain pixels in one run need no second pass over the tags, which a folder of slices feels.
    offset = None if paged or series.is_multifile else series.dataoffset
    if offset is not None and offset + series.nbytes <= file.filehandle.size:
        return flat_file(path, series.shape, series.dtype.newbyteorder(file.byteorder), offset)

    def read(window: Window) -> np.ndarray:
        with _opened(path) as file:
            if not paged:
                return _series_values(file.series[numbers[0]], window)
            return np.stack(
                [_series_values(file.series[n], window[1:]) for n in numbers[window[0]]]
            )

    page = series.keyframe
    block = {"Y": page.tilelength, "X": page.tilewidth}
    if not page.is_tiled:
        block = {"Y": page.rowsperstrip or page.imagelength, "X": page.imagewidth}
    piece = tuple(min(block.get(a, 1), n) for a, n in zip(series.axes, series.shape, strict=True))
    return Lazy((len(numbers),) * paged + series.shape, series.dtype, read, (1,) * paged + piece)


def _series_values(series: Any, window: Window) -> np.ndarray:
    if all(span == slice(0, n) for span, n in zip(window, series.shape, strict=False)):
        return series.asarray().reshape(series.shape)
    with series.aszarr(level=0) as store:
        return require("zarr", "large").open_array(store, mode="r")[window]


def write(path: Path, result: formats.Result) -> None:
    geometry = result.geometry
    rgb = "C" in result.axes and (result.array.dtype, result.array.shape[-1]) == (np.uint8, 3)
    have = result.axes.replace("C", "S") if rgb else result.axes
    axes = "".join(axis for axis in "ZCYXS" if axis in have)
    array = arrange(result.array, have, axes)
    options: dict[str, Any] = {"photometric": "rgb" if rgb else "minisblack"}
    data: Any = array
    if isinstance(array, Lazy):
        data = (array[window] for window in slabs(array))
        options |= {"shape": array.shape, "dtype": array.dtype}
    if geometry.orientation != 1:
        options["extratags"] = [(calibration.ORIENTATION_TAG, "H", 1, geometry.orientation, False)]
    if result.is_labels and array.dtype == np.uint8:
        table = label_colours(result.class_colours).T.astype(np.uint16) * 257
        options |= {"photometric": "palette", "colormap": table}
    options |= calibration.resolution(geometry)
    if formats.suffix(path).startswith(".ome"):
        metadata = calibration.ome(geometry, axes, array.shape, result.band_names)
        big = array.nbytes > _LARGEST_CLASSIC_TIFF
        tifffile.imwrite(path, data, ome=True, bigtiff=big, metadata=metadata, **options)
        return
    metadata = calibration.imagej(geometry) | {"axes": axes}
    # ImageJ's own way past 4 GB serves stacks, but not a single plane of that size.
    if prod(array.shape[axes.index("Y") :]) * array.dtype.itemsize > _LARGEST_CLASSIC_TIFF:
        options["bigtiff"] = True
    if array.dtype.itemsize == 4 and array.dtype.kind != "f":
        # ImageJ opens 32-bit integers, but tifffile's ImageJ mode will not write them.
        description = tifffile.imagej_description(array.shape, **metadata)
        tifffile.imwrite(path, data, description=description, metadata=None, **options)
        return
    if result.class_names:
        metadata["Info"] = _CLASS_NAMES + json.dumps(result.class_names)
    if result.band_names and "C" in axes:
        metadata["Labels"] = list(result.band_names) * (len(array) if "Z" in axes else 1)
    tifffile.imwrite(path, data, imagej=True, metadata=metadata, **options)
