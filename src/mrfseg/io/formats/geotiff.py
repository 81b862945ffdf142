"""Writing GeoTIFF, through rasterio. Labels are compressed and tiled, with overviews if large."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io import formats, sidecars
from mrfseg.io.colours import label_colour
from mrfseg.io.formats import tiff, tiff_pages
from mrfseg.io.formats.gdal import CLASS_TAG
from mrfseg.io.formats.gdal_sources import opened, rasterio
from mrfseg.io.geometry import arrange
from mrfseg.io.scan import naming
from mrfseg.io.windows import SLAB_BYTES, Lazy, Window, blocks, slabs
from mrfseg.resources import thread_count

_TILE_SIDE = 256
_LONGEST_WITHOUT_OVERVIEWS = 1024


def write(path: Path, result: formats.Output) -> None:
    array = arrange(result.array, result.axes, "CYX")
    place = dict(result.geometry.earth)
    area_or_point = place.pop("area_or_point", None)
    settings: dict[str, Any] = {"GDAL_CACHEMAX": SLAB_BYTES}
    if "gcps" in place:
        place.setdefault("crs", rasterio.crs.CRS())
    if "gcps" in place and "transform" not in place and area_or_point:
        # GDAL moves control points to pixel centres the wrong way when it writes them.
        settings["GTIFF_POINT_GEO_IGNORE"] = True
        place["gcps"] = [
            rasterio.control.GroundControlPoint(at.row - 0.5, at.col - 0.5, at.x, at.y, at.z)
            for at in place["gcps"]
        ]
    coloured = result.is_labels and array.dtype in (np.uint8, np.uint16)
    profile = place | _layout(array, result.is_labels, coloured)
    with rasterio.Env(**settings), rasterio.open(path.absolute(), "w", **profile) as dataset:
        if area_or_point:
            dataset.update_tags(AREA_OR_POINT=area_or_point)
        if coloured:
            whole_table = array.dtype == np.uint8 or isinstance(array, Lazy)
            codes = range((np.iinfo(array.dtype).max if whole_table else int(array.max())) + 1)
            colours = {code: label_colour(code, result.class_colours) for code in codes}
            dataset.write_colormap(1, colours)
        names = result.class_names
        dataset.update_tags(1, **{f"{CLASS_TAG}{code}": name for code, name in names.items()})
        for band, name in enumerate(result.band_names, 1):
            dataset.set_band_description(band, name)
        # A compressed tile has to be written whole, and once.
        row_of_tiles = (1, _TILE_SIDE, SLAB_BYTES // _TILE_SIDE)
        windows = list(blocks(array.shape, row_of_tiles) if result.is_labels else slabs(array))
        nonzero = 0
        for window in windows:
            dataset.write(values := np.ascontiguousarray(array[window]), **_selecting(window))
            nonzero += _nonzero(values)
        if result.is_labels and (longest := max(array.shape)) > _LONGEST_WITHOUT_OVERVIEWS:
            levels = range(1, ((longest - 1) // _TILE_SIDE).bit_length() + 1)
            dataset.build_overviews([2**n for n in levels], rasterio.enums.Resampling.nearest)
    if _nonzero_in(path, windows) != nonzero:
        raise OSError("it does not read back whole, so the disk is probably full")
    if coloured and names:
        sidecars.write_class_names(path, names)


def _selecting(window: Window) -> dict[str, Any]:
    """Return rasterio's keywords for a window of bands, rows and columns."""
    (first, end), *spans = ((span.start, span.stop) for span in window)
    return {"indexes": list(range(first + 1, end + 1)), "window": tuple(spans)}


def _nonzero(values: np.ndarray) -> int:
    return int(np.count_nonzero(values != 0))  # NumPy counts booleans far faster than floats.


def _nonzero_in(path: Path, windows: list[Window]) -> int | None:
    """Count what a file holds, if it opens. GDAL keeps quiet about losses, which read as zeros."""
    with suppress(InputError), naming(path):
        with tiff_pages.opened(path) as file:
            tiff_pages.check_whole(file.pages)
        with opened(path.absolute(), "GTiff", by_window=True) as dataset:
            return sum(_nonzero(dataset.read(**_selecting(at))) for at in windows)
    return None


def _layout(array: np.ndarray, is_labels: bool, coloured: bool) -> dict[str, Any]:
    rgb = array.dtype == np.uint8 and len(array) == 3
    layout = {
        "driver": "GTiff",
        "count": len(array),
        "height": array.shape[1],
        "width": array.shape[2],
        "dtype": array.dtype,
        "photometric": "palette" if coloured else "rgb" if rgb else "minisblack",
        "interleave": "pixel" if rgb else "band",
    }
    if not is_labels:
        return layout
    return layout | {
        "nodata": 0,
        "tiled": True,
        "blockxsize": _TILE_SIDE,
        "blockysize": _TILE_SIDE,
        "compress": "deflate",
        "zlevel": tiff.DEFLATE_LEVEL,
        "bigtiff": "if_safer",
        "num_threads": thread_count(),
    }
