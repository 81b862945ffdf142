"""Masks, seeds, truth and priors, as people paint them, laid on an image's grid."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io import formats
from mrfseg.io.axes import ChannelAxis, settle
from mrfseg.io.colours import is_grey
from mrfseg.io.geometry import arrange, axes_on
from mrfseg.io.reading import Location, inspect
from mrfseg.io.scan import Header, Scan, is_lazy, naming
from mrfseg.io.windows import Lazy, Window
from mrfseg.resources import check_memory

_POLYGON_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp")
_MOST_COLOURS = 64
_ROUNDING = 0.1
_BYTES_TO_NUMBER = 16
_WHITE = 0xFFFFFF


def read_labels(
    path: Location,
    like: Scan | None = None,
    *,
    class_field: str | None = None,
    layer: str | None = None,
) -> Scan:
    """Whole-number codes in `.data`, 0 where unmarked, and any names in `.class_names`.

    Grey values and palette indices are the codes. Colours are numbered in the order of their hex
    values, which become their names. With `like`, the grids are checked and the axes put in its
    order; polygons need it, and take their classes from `class_field` of `layer`.
    """
    return _painted(Path(path), like, "labels", class_field, layer)


def read_seeds(
    path: Location,
    like: Scan | None = None,
    *,
    class_field: str | None = None,
    layer: str | None = None,
) -> Scan:
    """As `read_labels`, but coloured strokes may also lie on a white canvas."""
    return _painted(Path(path), like, "seeds", class_field, layer)


def read_mask(path: Location, like: Scan | None = None) -> np.ndarray:
    """True wherever the file is marked: not zero, black, transparent or no-data."""
    codes = _painted(Path(path), like, "mask", None, None).data
    if isinstance(codes, Lazy):
        return codes
    mask = codes != 0
    if not mask.any():
        raise InputError(f"{path}: the mask is empty")
    return mask


def read_planes(path: Location | Sequence[Location], like: Scan | None = None) -> Scan:
    """Values for each class, such as priors, with classes last and 0 where there is no data.

    They come from one file with an axis of classes, or from one file for each class.
    """
    paths = [path] if isinstance(path, str | PathLike) else path
    header = _inspect_on(Path(paths[0]), like, planes=True) if len(paths) == 1 else inspect(paths)
    if is_lazy(like):
        return _laid_on(header.lazy(), like)
    scan = header.read()
    data = scan.channels_last
    if scan.mask is not None:
        data = np.where(scan.mask[..., None], data, 0)
    return _laid_on(replace(scan, data=data, channel_axis=data.ndim - 1, mask=None), like)


def _painted(
    path: Path, like: Scan | None, role: str, field: str | None, layer: str | None
) -> Scan:
    if path.suffix.lower() in _POLYGON_SUFFIXES:
        from mrfseg.io.polygons import rasterize

        with naming(path):
            return rasterize(path, like, field, layer, classed=role != "mask")
    header = _inspect_on(path, like, planes=False)
    if is_lazy(like) and _holds_plain_codes(header):
        return _laid_on(_lazy_codes(header), like)
    if is_lazy(like):
        check_memory(_BYTES_TO_NUMBER * prod(header.geometry.shape), f"{path}: reading it whole")
    scan = header.read()
    with naming(path):
        codes, names = _codes(scan, header, role)
    labels = replace(scan, data=codes, channel_axis=None, mask=None, band_names=None)
    return _laid_on(replace(labels, class_names=scan.class_names or names), like)


def _holds_plain_codes(header: Header) -> bool:
    """Whether each window can be understood without the others."""
    stored = header.stored
    indexed = stored.palette is None or (
        not stored.palette[0, :3].any() and stored.palette[:, 3].all()
    )
    return bool(stored.decode_part and header.channels == 1 and indexed and not stored.lossy)


def _lazy_codes(header: Header) -> Scan:
    scan = header.lazy()
    values: Any = scan.data

    def read(window: Window) -> np.ndarray:
        with naming(header.path):
            return _whole_numbers(np.ma.filled(values[window], 0)[..., 0])

    dtype = _whole_numbers(np.zeros(1, values.dtype)).dtype
    codes: Any = Lazy(header.geometry.shape, dtype, read, header.piece)
    return replace(scan, data=codes, channel_axis=None, band_names=None)


def _inspect_on(path: Path, like: Scan | None, planes: bool) -> Header:
    """The image's grid settles what the file's own axes leave open."""
    request = formats.Request(painted=not planes)
    if like and path.suffix.lower() == ".raw":
        request = request._replace(shape=like.geometry.shape, dtype=np.uint8)
    grid = sorted(length for length in like.geometry.shape if length > 1) if like else None
    with naming(path):
        form = formats.identify(path, request)
        stored = form.load().inspect(path, request)
        lengths = {axis: length for axis, length in enumerate(stored.shape) if length > 1}
        letters = [stored.axes[axis] for axis in lengths]
        axis: ChannelAxis = "auto"
        if "T" not in letters and sorted(lengths.values()) == grid:
            axis = None
        elif "C" not in letters and planes:
            axis = _class_axis(stored.axes, lengths, grid)
        elif "C" not in letters and "T" not in letters and not like:
            axis = None
        return settle(path, stored, form.result_suffix(path), channel_axis=axis)


def _class_axis(axes: str, lengths: dict[int, int], grid: list[int] | None) -> ChannelAxis:
    def rest(axis: int) -> list[int]:
        return sorted(length for other, length in lengths.items() if other != axis)

    fitting = [a for a in lengths if (rest(a) == grid if grid else axes[a] in "TQ")]
    if len(lengths) < 3 or not fitting:
        return "auto"
    return max(fitting, key=lambda axis: (axes[axis] in "TQ", axes[axis] == "Z", axis))


def _laid_on(scan: Scan, like: Scan | None) -> Scan:
    if like is None or not like.geometry.shape:
        return scan
    order = axes_on(scan.geometry, like.geometry, (scan.sources[0], like.sources[0]))
    channels = "" if scan.channel_axis is None else "C"
    data = arrange(scan.data, order + channels, like.geometry.axes + channels)
    return replace(scan, data=data, geometry=like.geometry)


def _codes(scan: Scan, header: Header, role: str) -> tuple[np.ndarray, dict[int, str]]:
    values, marked, palette = scan.channels_last, scan.mask, header.stored.palette
    if palette is not None:
        indices = values[..., 0]
        if _indices_are_codes(indices, palette):
            return indices * (palette[:, 3] > 0)[indices], {}
        values, marked = palette[indices, :3], palette[indices, 3] > 0
        marked = None if marked.all() else marked
    if values.shape[-1] not in (1, 3):
        raise InputError(f"it has {values.shape[-1]} channels, and must have one, or RGB colours")
    if header.stored.lossy:
        return _two_tones(values), {}
    if values.shape[-1] == 3 and not is_grey(values):
        return _numbered_colours(values, marked, role)
    grey = values[..., 0]
    if marked is not None:
        grey = np.where(marked, grey, grey.dtype.type(0))
        if not grey.any() and not header.geometry.earth and grey.dtype.kind == "u":
            return marked.astype(np.uint8), {}  # Black strokes on a transparent layer.
    if role == "seeds" and grey.dtype == np.uint8:
        counts = np.bincount(grey.ravel())[1:]
        if np.count_nonzero(counts) > _MOST_COLOURS and counts.max() > 50 * np.median(counts):
            raise InputError("its strokes have soft edges, which blur their codes: use a pencil")
    return _whole_numbers(grey), {}


def _indices_are_codes(indices: np.ndarray, palette: np.ndarray) -> bool:
    """False where an optimiser has moved the background away from index 0."""
    used = np.flatnonzero(np.bincount(indices.ravel()))
    entries = palette[used]
    if used[0] != 0 or palette[0, 3] == 0 or not palette[0, :3].any():
        return True
    clear, black = entries[:, 3] == 0, ~entries[:, :3].any(1)
    return not (clear.any() or (black.any() and is_grey(entries)))


def _two_tones(values: np.ndarray) -> np.ndarray:
    """White on black, which alone survives lossy compression."""
    grey = values.max(-1)
    between = np.count_nonzero((grey > 64) & (grey < 192))
    coloured = (grey - values.min(-1)).max() > 64
    if coloured or between > 0.2 * np.count_nonzero(grey > 64) or 0 < grey.max() < 192:
        raise InputError("lossy compression has blurred its codes; save it as PNG or TIFF")
    return (grey > 127) * np.uint8(255)


def _numbered_colours(
    rgb: np.ndarray, marked: np.ndarray | None, role: str
) -> tuple[np.ndarray, dict[int, str]]:
    if rgb.dtype not in (np.uint8, np.uint16):
        raise InputError(f"it has 3 channels of {rgb.dtype}, and must have one, or RGB colours")
    rgb = rgb >> 8 if rgb.dtype == np.uint16 else rgb
    packed = rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2]
    if marked is not None:
        packed[~marked] = -1
    colours, counts = np.unique(packed, return_counts=True)
    if len(colours) > _MOST_COLOURS:
        raise InputError(
            f"it has {len(colours)} colours, too many for painted classes: paint with a hard "
            "pencil on an empty layer, and save that layer alone as PNG"
        )
    on_white = role == "seeds" and marked is None and colours[counts.argmax()] == _WHITE
    canvas = -1 if marked is not None else _WHITE if on_white else 0
    painted = colours != canvas
    codes = (np.cumsum(painted) * painted).astype(np.uint8)
    names = {code: f"#{colour:06x}" for code, colour in enumerate(colours[painted], 1)}
    return codes[np.searchsorted(colours, packed)], names


def _whole_numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values.astype(np.uint8) if values.dtype == bool else values
    values = np.where(np.isfinite(values), values, 0)
    whole = np.rint(values)
    errors = np.abs(values - whole)
    if errors.max() > _ROUNDING or np.abs(whole).max() >= 2**31:
        worst = values.flat[errors.argmax() if errors.max() > _ROUNDING else np.abs(whole).argmax()]
        raise InputError(
            f"it holds values such as {worst:.4g}, and must hold whole numbers; "
            "class probabilities belong in --priors (priors=)"
        )
    return whole.astype(np.int32)
