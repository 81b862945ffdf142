"""TIFF, BigTIFF, ImageJ and OME-TIFF, through tifffile."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE

from mrfseg.io import formats, orientation
from mrfseg.io.colours import Pixels, label_colours
from mrfseg.io.formats import calibration, tiff_colours, tiff_pages
from mrfseg.io.geometry import Geometry, arrange
from mrfseg.io.stored import Part, Stored
from mrfseg.io.windows import Lazy, slabs
from mrfseg.resources import in_parallel

DEFLATE_LEVEL = 5
_ALPHAS = ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
_CLASS_NAMES = "Class names: "
_LARGEST_CLASSIC_TIFF = 2**32 - 2**25
_STRIP_BYTES = 1 << 18


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    with tiff_pages.opened(path) as file:
        tags = set(file.pages.first.tags.keys())
        placed, masked = formats.notes_beside(path, form)
        masked = masked or bool(tags & tiff_pages.GDAL_TAGS) or _has_mask_page(file)
        if placed or masked or tags & tiff_pages.MAP_TAGS:
            tiff_pages.check_whole(file.pages)
            stored = formats.FORMATS["GDAL"].load().inspect(path, form, request)
            if stored.geometry.earth:
                return stored
            if masked:
                geometry, _ = calibration.read(file, 0)
                return replace(stored, geometry=replace(geometry, orientation=1))
        return _describe(path.absolute(), file, request)


def _has_mask_page(file: Any) -> bool:
    """GDAL keeps a mask behind the image, or behind its overviews."""
    for page in () if file.is_imagej or file.is_ome else file.pages:
        if page.is_mask or (page.index and not page.is_reduced):
            return bool(page.is_mask)
    return False


def names_all(files: list[Path]) -> bool:
    """Tell whether the first of these files has OME notes that link the others to it."""
    with tiff_pages.opened(files[0]) as file:
        linked = tiff_pages.linked_names(file.ome_metadata) if file.is_ome else ()
    return {file.name for file in files[1:]} <= {*linked}


def _describe(path: Path, file: Any, request: formats.Request) -> Stored:
    numbers, series_count = _chosen_series(file, request.series)
    series = file.series[numbers[0]]
    page, values = series.keyframe, tiff_pages.values(path, file, numbers)
    axes = re.sub("[^XYZCTS]", "Q", series.axes).rjust(values.ndim, "Q")
    geometry, names = calibration.read(file, numbers[0])
    if {*"XY"} <= {*axes}:
        values = orientation.upright(values, axes, geometry.orientation)
        geometry = orientation.turned(geometry, geometry.orientation)
    else:
        geometry = replace(geometry, orientation=1)
    convert, palette, adds_rgb = tiff_colours.of(file, series, request.painted)
    shape, merged = list(values.shape), "C" in axes and "S" in axes
    if merged:  # Channels that each have colour samples become one axis.
        channels, samples = axes.index("C"), axes.index("S")
        shape[samples] *= shape[channels]
        del shape[channels]

    bar = None if request.painted or geometry.orientation != 1 else calibration.scanned_rows(file)

    def decode(part: Part) -> Pixels:
        data = values[part.window[: values.ndim]]
        if merged:
            data = np.moveaxis(data, channels, samples - 1).reshape(shape)
        pixels = convert(data)
        if bar:
            axis, valid = letters.index("Y"), np.ones(pixels.data.shape, bool)
            top = part.window[axis].start if part.window else 0
            valid.swapaxes(0, axis)[max(bar - top, 0) :] = False
            return Pixels(pixels.data, valid)
        return pixels

    letters = (axes.replace("C", "") if merged else axes).replace("S", "C") + "C" * adds_rgb
    lengths = (*shape, 3) if adds_rgb else tuple(shape)
    planes = {each.parent.filehandle.path for each in series if each} if series.is_multifile else ()
    notes = str((file.imagej_metadata or {}).get("Info", ""))
    classes = json.loads(notes.removeprefix(_CLASS_NAMES)) if notes.startswith(_CLASS_NAMES) else {}
    return Stored(
        lengths,
        series.dtype,
        letters,
        decode,
        geometry,
        names,
        class_names={int(code): name for code, name in classes.items()},
        palette=palette,
        lossy=page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG),
        alpha="S" in axes and not merged and tuple(page.extrasamples[-1:]) in _ALPHAS,
        companions=tuple(map(Path, planes)),
        by_window=not merged,
        piece=values.piece and values.piece + (3,) * adds_rgb,
        series_count=series_count,
    )


def _chosen_series(file: Any, wanted: int | None) -> tuple[list[int], int]:
    """Return one series, or all for a stack that was saved page by page; and how many there are."""
    images = [n for n, each in enumerate(file.series) if n == 0 or not each.keyframe.is_reduced]
    shapes, first = [file.series[n].shape for n in images], file.series[0]
    if wanted is None and len(set(shapes)) == 1 and first.kind == "shaped" and len(first) == 1:
        return images, 1
    number = formats.choose_series([f"shape {shape}" for shape in shapes], wanted)
    return [images[number]], len(images)


def write(path: Path, result: formats.Output, *others: formats.Output) -> None:
    if formats.suffix(path).startswith(".ome"):
        _write_ome(path, [result, *others])
        return
    array, axes, options = _image(result, imagej=True)
    metadata = calibration.imagej(_stored_geometry(result), axes)
    # ImageJ's own way past 4 GB serves uncompressed stacks, but not a single plane of that size.
    if prod(array.shape[axes.index("Y") :]) * array.dtype.itemsize > _LARGEST_CLASSIC_TIFF:
        options["bigtiff"] = True
    if array.dtype.itemsize == 4 and array.dtype.kind != "f":
        # ImageJ opens 32-bit integers, but tifffile's ImageJ mode will not write them.
        description = tifffile.imagej_description(array.shape, **metadata)
        tifffile.imwrite(path, description=description, metadata=None, **options)
        return
    if result.class_names:
        metadata["Info"] = _CLASS_NAMES + json.dumps(result.class_names)
    if result.band_names and "C" in axes:
        metadata["Labels"] = list(result.band_names) * prod(array.shape[: axes.index("C")])
    tifffile.imwrite(path, imagej=True, metadata=metadata, **options)


def _write_ome(path: Path, results: list[formats.Output]) -> None:
    """Write an OME-TIFF with a series for each result."""
    big = sum(result.array.nbytes for result in results) > _LARGEST_CLASSIC_TIFF
    with tifffile.TiffWriter(path, ome=True, bigtiff=big) as file:
        for result in results:
            array, axes, options = _image(result, imagej=False)
            notes = calibration.ome(_stored_geometry(result), axes, array.shape, result.band_names)
            file.write(metadata=notes, **options)


def _stored_geometry(result: formats.Output) -> Geometry:
    return orientation.turned(result.geometry, result.geometry.orientation)


def _image(result: formats.Output, imagej: bool) -> tuple[Any, str, dict[str, Any]]:
    """Return the array as it is to be stored, its axes, and the keywords for tifffile."""
    turn = result.geometry.orientation
    rgb = "C" in result.axes and (result.array.dtype, result.array.shape[-1]) == (np.uint8, 3)
    have = result.axes.replace("C", "S") if rgb else result.axes
    axes = "".join(axis for axis in "TZCYXS" if axis in have)
    array = orientation.as_stored(arrange(result.array, have, axes), axes, turn)
    if array.shape[-1] == 1 and imagej:  # tifffile would take a single column for samples.
        array, axes = array.reshape((*array.shape, 1)), axes + "S"
    options: dict[str, Any] = {
        # As bytes: tifffile hands arrays to NumPy, which keeps quiet if their end is lost.
        "data": (np.asarray(array[window], array.dtype).tobytes() for window in slabs(array)),
        "shape": array.shape,
        "dtype": array.dtype,
        "photometric": "rgb" if rgb else "minisblack",
        **calibration.resolution(_stored_geometry(result)),
    }
    if turn != 1:
        options["extratags"] = [(orientation.TAG, "H", 1, turn, False)]
    if result.is_labels and array.dtype == np.uint8:
        table = label_colours(result.class_colours).T.astype(np.uint16) * 257
        options |= {"photometric": "palette", "colormap": table}
    # ImageJ reads past 4 GB only in uncompressed stacks.
    too_large = imagej and array.nbytes > _LARGEST_CLASSIC_TIFF
    if result.is_labels and array.shape[-1] > 1 and not too_large:
        # Deflate in strips, with no predictor, is what ImageJ opens without a plugin.
        rows = min(max(_STRIP_BYTES // array.shape[-1] // array.dtype.itemsize, 1), array.shape[-2])
        options |= {"data": _strips(array, rows), "compression": "zlib", "rowsperstrip": rows}
    return array, axes, options


def _strips(array: Any, rows: int) -> Iterator[bytes | bytearray]:
    """Compress an array strip by strip. tifffile would need each plane whole."""
    from imagecodecs import deflate_encode

    piece = (*[1] * (array.ndim - 2), rows, array.shape[-1])
    for window in slabs(Lazy(array.shape, array.dtype, array.__getitem__, piece)):
        slab = np.ascontiguousarray(array[window])
        planes = slab.reshape(-1, *slab.shape[-2:])
        strips = [plane[at : at + rows] for plane in planes for at in range(0, len(plane), rows)]
        yield from in_parallel(partial(deflate_encode, level=DEFLATE_LEVEL), strips)
