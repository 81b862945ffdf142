"""One image that samples a whole batch, so that one model can be fitted to all of it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np

from mrfseg import io
from mrfseg.cli.console import FAILURES, explain, tell
from mrfseg.cli.planning import Job
from mrfseg.errors import InputError
from mrfseg.io.geometry import arrange

_POOLED_PIXELS = 1 << 21
_TILE_SIDES = {2: 96, 3: 24}


def pooled(jobs: list[Job], mask_of: Callable[[io.Scan], np.ndarray | None]) -> io.Scan:
    """Tiles from every input, end to end, with a masked row between them.

    They are tiles and not scattered pixels because the fit also learns from neighbours. An input
    that cannot join is reported, and its job is marked as failed.
    """
    headers = [job.header for job in jobs if job.header]
    grid, strips, masks = headers[0].geometry, [], []
    alike = [each.geometry for each in headers if len(each.geometry.axes) == len(grid.axes)]
    lengths = [dict(zip(each.axes, each.shape, strict=True)) for each in alike]
    tile = [min(_TILE_SIDES[len(grid.axes)], *(n[axis] for n in lengths)) for axis in grid.axes]
    tiles_each = max(_POOLED_PIXELS // (prod(tile) * len(headers)), 1)
    first = None
    for job in jobs:
        if job.header is None:
            continue
        try:
            scan = job.header.read()
            values = _matching(scan, first or scan, len(grid.axes))
            valid = np.isfinite(values).all(-1)
            for mask in (scan.mask, mask_of(scan)):
                valid &= True if mask is None else mask
        except FAILURES as error:
            job.header, job.error = None, explain(error)
            tell(f"error: {job.error}")
            continue
        first = first or replace(scan, data=values[:0].copy(), channel_axis=-1, mask=None)
        channels = values.shape[-1]
        values = arrange(values, scan.geometry.axes + "C", grid.axes + "C")
        valid = arrange(valid, scan.geometry.axes, grid.axes)
        for window in _windows(valid, tile, tiles_each):
            strips += [values[window].copy(), np.zeros((1, *tile[1:], channels), values.dtype)]
            masks += [valid[window].copy(), np.zeros((1, *tile[1:]), bool)]
    if first is None or not strips:
        raise InputError("no input has pixels to fit the shared model to")
    data, valid = np.concatenate(strips), np.concatenate(masks)
    geometry = io.Geometry(valid.shape, grid.axes, steps=grid.steps, unit=grid.unit)
    return io.Scan(data, data.ndim - 1, valid, first.band_names, geometry)


def _matching(scan: io.Scan, first: io.Scan, rank: int) -> np.ndarray:
    """The scan's values, channels last and in the order of the first input's bands."""
    values, names, wanted = scan.channels_last, scan.band_names, first.band_names
    by_name = names and wanted and names != wanted
    if (
        values.ndim - 1 != rank
        or values.shape[-1] != first.channels_last.shape[-1]
        or (by_name and set(names or ()) != set(wanted or ()))
    ):
        raise InputError(
            f"{scan.sources[0]}: its dimensions or bands differ from those of {first.sources[0]}, "
            "so they cannot share a model"
        )
    return (
        values[..., [names.index(name) for name in wanted]]
        if names and wanted and by_name
        else values
    )


def _windows(valid: np.ndarray, tile: list[int], most: int) -> list[tuple[slice, ...]]:
    """Tiles that cover the grid and hold data; a fixed random choice if there are too many."""
    spans = [
        [slice(start, start + side) for start in np.linspace(0, n - side, -(-n // side), dtype=int)]
        for n, side in zip(valid.shape, tile, strict=True)
    ]
    windows = [window for window in product(*spans) if valid[window].any()]
    return [windows[n] for n in sorted(np.random.default_rng(0).permutation(len(windows))[:most])]
