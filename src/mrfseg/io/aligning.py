"""One image laid on another's grid: exactly where that can be done, or resampled if asked."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.axes import resolve_axes
from mrfseg.io.colours import Pixels
from mrfseg.io.geometry import Geometry, arrange, shared_axes
from mrfseg.io.header import Header
from mrfseg.io.lattice import index_map, reindexed
from mrfseg.io.resampling import can_resample, resampled
from mrfseg.io.scan import Scan, is_lazy, naming
from mrfseg.io.stored import Part, Stored
from mrfseg.io.windows import Lazy, Window


def laid_on(scan: Scan, like: Scan | None, resample: bool, fill: float = 0) -> Scan:
    """Codes, or planes with their classes last, on `like`'s grid and in its order of axes.

    Where the file does not reach, they are `fill`. On a map such pixels are also unknown, as the
    result's `mask` says, while a scan's labels are cropped only where they are empty.
    """
    if like is None or not like.geometry.shape:
        return scan
    grid, reference = scan.geometry, like.geometry
    if order := shared_axes(grid, reference):
        channels = "" if scan.channel_axis is None else "C"
        data = arrange(scan.data, order + channels, reference.axes + channels)
        mask = None if scan.mask is None else arrange(scan.mask, order, reference.axes)
        return replace(scan, data=data, mask=mask, geometry=reference)

    codes, names = scan.channel_axis is None, (scan.sources[0], like.sources[0])
    values = scan.channels_last
    if scan.mask is not None:
        values = np.ma.masked_array(values, ~scan.mask[..., None])
    laid = _aligned(values, grid, reference, names, resample, codes)
    if is_lazy(like):

        def read(window: Window) -> np.ndarray:
            return np.ma.filled(laid[window], 0)[..., 0]

        lazy: Any = Lazy(reference.shape, laid.dtype, read) if codes else laid
        axis = None if codes else len(reference.shape)
        return replace(scan, data=lazy, channel_axis=axis, mask=None, geometry=reference)
    whole = laid[()]
    known = ~np.ma.getmaskarray(whole)[..., 0]
    data = np.ma.filled(whole, fill)
    return replace(
        scan,
        data=data[..., 0] if codes else data,
        channel_axis=None if codes else data.ndim - 1,
        mask=known if codes and reference.earth and not known.all() else None,
        geometry=reference,
    )


def on_one_grid(parts: list[Header], resample: bool) -> list[Header]:
    """The images of a stack, all on the finest of their grids, or the first of those as fine."""
    sizes = np.array([prod(part.geometry.scaled("mm")) for part in parts])
    finest = parts[int(np.argmax(sizes <= sizes.min() * 1.001)) if resample else 0]
    return [
        part if shared_axes(part.geometry, finest.geometry) else _on_grid_of(part, finest, resample)
        for part in parts
    ]


def _on_grid_of(part: Header, finest: Header, resample: bool) -> Header:
    grid, reference, names = part.geometry, finest.geometry, (part.path, finest.path)

    def read(window: Window) -> np.ndarray:
        direct = part.stored.by_window
        data, valid = part.decode(window[:-1] if direct else ())
        missing = np.broadcast_to(False if valid is None else ~valid, data.shape)
        return np.ma.masked_array(data, missing)[(..., window[-1]) if direct else window]

    values = Lazy((*grid.shape, part.channels - part.has_alpha), part.stored.dtype, read)
    laid = _aligned(values, grid, reference, names, resample, codes=False)

    def decode(wanted: Part) -> Pixels:
        block = laid[wanted.window]
        return Pixels(np.ma.getdata(block), ~np.ma.getmaskarray(block))

    stored = Stored(
        laid.shape,
        laid.dtype,
        reference.axes + "C",
        decode,
        reference,
        part.band_names and part.band_names[: laid.shape[-1]],
        companions=part.stored.companions,
        by_window=part.stored.by_window,
        series_count=part.series_count,
        label_suffix=part.stored.label_suffix,
    )
    return resolve_axes(part.path, stored)


def _aligned(
    values: np.ndarray | Lazy,
    grid: Geometry,
    reference: Geometry,
    names: tuple[Path, Path],
    resample: bool,
    codes: bool,
) -> Lazy:
    with naming(names[0]):
        matrix = index_map(grid, reference)
    if matrix is not None:
        return reindexed(values, grid, reference, matrix)
    if not can_resample(grid, reference):
        advice = "they do not both say where they lie, as --resample (resample=True) would need"
    elif not resample:
        advice = "if both lie where they say, add --resample (resample=True)"
    elif (laid := resampled(values, grid, reference, codes)) is None:
        advice = "they do not overlap, so register them first"
    else:
        return laid
    raise InputError(
        f"{names[0]}: its grid ({grid}) is not that of {names[1]} ({reference}); {advice}"
    )
