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
from tifffile import COMPRESSION, PHOTOMETRIC

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.colours import (
    Pixels,
    is_grey,
    is_label_table,
    label_colours,
    through_palette,
)
from mrfseg.io.formats import calibration
from mrfseg.io.geometry import arrange
from mrfseg.io.scan import Part, Stored
from mrfseg.io.windows import Lazy, Window, flat_file, slabs

# Pixel scale, tie points, transformation, geo keys, GDAL's metadata and no-data, RPCs.
_GEO_TAGS = (33550, 33922, 34264, 34735, 42112, 42113, 50844)
_ORIENTATION_TAG = 274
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


def inspect(path: Path, request: formats.Request) -> Stored:
    with _opened(path) as file:
        if any(tag in file.pages.first.tags for tag in _GEO_TAGS) or formats.has_map_sidecar(path):
            stored = formats.FORMATS["GeoTIFF"].load().inspect(path, request)
            if (
                stored.geometry.earth
                or 42113 in file.pages.first.tags
                or 42112 in file.pages.first.tags
            ):
                return stored
        return _describe(path.absolute(), file, request)


def _describe(path: Path, file: Any, request: formats.Request) -> Stored:
    images = [n for n, each in enumerate(file.series) if n == 0 or not each.keyframe.is_reduced]
    shapes = [file.series[n].shape for n in images]
    # A stack saved page by page with tifffile is one series for each page.
    paged = len(images) > 1 and len(set(shapes)) == 1 and file.series[0].kind == "shaped"
    paged = paged and request.series is None and len(file.series[0]) == 1
    chosen = 0 if paged else formats.choose_series([f"shape {s}" for s in shapes], request.series)
    series = file.series[images[chosen]]
    page, stored_shape = series.keyframe, series.shape
    axes = "".join(a if a in "XYZCTS" else "Q" for a in series.axes)
    if paged:
        stored_shape, axes = (len(images), *stored_shape), "Q" + axes
    # Channels that each have colour samples become one axis.
    order = re.sub("C(.*)S", r"\1CS", axes)
    lengths = dict(zip(axes, stored_shape, strict=True))
    moved = order != axes or "CS" in axes
    shape = tuple(lengths[a] for a in order) if moved else stored_shape
    if moved:
        at = order.index("C")
        shape = (*shape[:at], shape[at] * shape[at + 1], *shape[at + 2 :])
    final_axes = order.replace("CS", "C").replace("S", "C")

    # In a microscopist's file, the colour table and white-is-zero only say how to show values.
    measured = file.is_imagej or file.is_ome or series.kind == "shaped"
    palette = _palette(page) if page.photometric == PHOTOMETRIC.PALETTE else None
    coloured = palette is not None and not (
        file.is_imagej or file.is_ome or request.painted or is_label_table(palette)
    )
    inverted = page.photometric == PHOTOMETRIC.MINISWHITE and not (measured or request.painted)
    inverted = inverted and series.dtype.kind in "bu"
    has_alpha = "S" in axes and not moved and tuple(page.extrasamples[-1:]) in ((1,), (2,))
    inks = page.photometric == PHOTOMETRIC.SEPARATED and lengths.get("S") == 4
    inks = inks and series.dtype.kind == "u"
    brightest = 2**page.bitspersample - 1 if isinstance(page.bitspersample, int) else 0

    # Plain pixels in one run need no second pass over the tags, which a folder of slices feels.
    offset = None if paged or series.is_multifile else series.dataoffset
    stored_dtype = series.dtype.newbyteorder(file.byteorder)
    if offset is not None and offset + series.nbytes > file.filehandle.size:
        offset = None

    def stored_values(window: Window) -> np.ndarray:
        if offset is not None and window:
            return flat_file(path, stored_shape, stored_dtype, offset)[window]
        if offset is not None:
            values = np.fromfile(path, stored_dtype, prod(stored_shape), offset=offset)
            return values.reshape(stored_shape)
        with _opened(path) as file:
            if paged:
                pages = images[window[0]] if window else images
                return np.stack([_series_values(file.series[n], window[1:]) for n in pages])
            return _series_values(file.series[images[chosen]], window)

    def decode(part: Part | None = None) -> Pixels:
        data = stored_values(part.window[: len(stored_shape)] if part else ())
        if moved:
            data = np.moveaxis(data, axes.index("C"), order.index("C")).reshape(shape)
        if coloured and palette is not None:
            return through_palette(data, palette)
        if inks:
            light, black = np.split(1 - data.astype(np.float32) / brightest, [3], axes.index("S"))
            return Pixels(np.rint(light * black * brightest).astype(data.dtype))
        if inverted:
            data = ~data if data.dtype == bool else brightest - data
        return Pixels(data)

    if coloured and palette is not None and not is_grey(palette):
        shape, final_axes = (*shape, 3), final_axes + "C"
    geometry, names = calibration.read(file, images[chosen])
    planes = {each.parent.filehandle.path for each in series if each} if series.is_multifile else ()
    notes = str((file.imagej_metadata or {}).get("Info", ""))
    classes = json.loads(notes.removeprefix(_CLASS_NAMES)) if notes.startswith(_CLASS_NAMES) else {}
    count = shape[final_axes.index("C")] if "C" in final_axes else 1
    block = dict(zip("YX", (page.tilelength, page.tilewidth), strict=True))
    if not page.is_tiled:
        block = {"Y": page.rowsperstrip or page.imagelength, "X": page.imagewidth}
    piece = [min(block.get(axis, 1), n) for axis, n in zip(final_axes, shape, strict=True)]
    return Stored(
        shape,
        series.dtype,
        final_axes,
        decode,
        geometry,
        names if names and len(set(names)) == len(names) == count else None,
        palette=None if coloured or measured else palette,
        class_names={int(code): name for code, name in classes.items()},
        lossy=page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG),
        alpha=has_alpha,
        companions=tuple(map(Path, planes)),
        decode_part=None if moved else decode,
        piece=tuple(piece) if offset is None else (),
    )


def _series_values(series: Any, window: Window) -> np.ndarray:
    if all(span == slice(0, n) for span, n in zip(window, series.shape, strict=False)):
        return series.asarray().reshape(series.shape)
    with series.aszarr(level=0) as store:
        return require("zarr", "large").open_array(store, mode="r")[window]


def _palette(page: Any) -> np.ndarray:
    table = page.colormap.T
    # The standard asks for 16 bits a colour, and some writers store 8.
    rgb = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
    return np.column_stack([rgb, np.full(len(rgb), 255, np.uint8)])


def write(path: Path, result: formats.Result) -> None:
    geometry = result.geometry
    rgb = result.axes.endswith("C") and result.array.dtype == np.uint8
    rgb = rgb and result.array.shape[-1] == 3
    have = result.axes.replace("C", "S") if rgb else result.axes
    axes = "".join(axis for axis in "ZCYXS" if axis in have)
    array = arrange(result.array, have, axes)
    options: dict[str, Any] = {"photometric": "rgb" if rgb else "minisblack"}
    data: Any = array
    if isinstance(array, Lazy):
        data = (array[window] for window in slabs(array))
        options |= {"shape": array.shape, "dtype": array.dtype}
    if geometry.orientation != 1:
        options["extratags"] = [(_ORIENTATION_TAG, "H", 1, geometry.orientation, False)]
    if result.is_labels and array.dtype == np.uint8:
        options |= {"photometric": "palette", "colormap": label_colours().T.astype(np.uint16) * 257}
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
