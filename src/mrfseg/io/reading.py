"""From a path, or several, to a `Scan`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mrfseg.errors import InputError, warn
from mrfseg.io import formats
from mrfseg.io.aligning import on_one_grid
from mrfseg.io.axes import ChannelAxis, resolve_axes
from mrfseg.io.colours import Pixels
from mrfseg.io.geometry import arrange, shared_axes
from mrfseg.io.header import Header
from mrfseg.io.scan import Scan, naming
from mrfseg.io.stored import Part, Stored
from mrfseg.io.units import MILLIMETRES

Location = str | PathLike[str]


def paths_of(path: Location | Sequence[Location]) -> list[Path]:
    paths = [Path(path)] if isinstance(path, str | PathLike) else [Path(each) for each in path]
    if not paths:
        raise InputError("there is no file to read")
    return paths


def read(path: Location | Sequence[Location], **options: Any) -> Scan:
    """Read a file, a folder of slices, or a list of files as the channels of one image.

    Parameters
    ----------
    path, options : as `inspect` takes them.

    Returns
    -------
    A `Scan`, with the pixels in `data`, and their `mask`, `spacing` and `geometry`.

    Examples
    --------
    >>> scan = read("scene.tif", bands=[4, 3, 2])  # doctest: +SKIP
    """
    return inspect(path, **options).read()


def inspect(
    path: Location | Sequence[Location],
    *,
    time: int | None = None,
    channel_axis: ChannelAxis = "auto",
    bands: Sequence[int | str] | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    series: int | None = None,
    shape: Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    offset: int = 0,
    painted: bool = False,
    resample: bool = False,
) -> Header:
    """Find an image's shape, axes and geometry without decoding it.

    Parameters
    ----------
    path : a file, a folder of slices, or a list of files that are the channels of one image.
    time : the time point to take, from 0.
    channel_axis : the stored axis that holds channels, or None if none does.
    bands : the channels to keep, by name or by number from 1.
    spacing, unit : the pixel size along each spatial axis, in place of the file's.
    series : which image to take from a file or DICOM folder with several, from 0.
    shape, dtype, offset : the layout of a raw file, slowest axis first, and the bytes before it.
    painted : keep palette indices and stored values, as labels need.
    resample : put several files that lie on different grids on the finest of them.

    Returns
    -------
    A `Header`. Its `read()` gives the `Scan`, and its `lazy()` one that stays in the file.

    Examples
    --------
    >>> inspect("film.ome.tif", time=0).frames  # doctest: +SKIP
    200
    """
    if unit and (unit not in MILLIMETRES or spacing is None):
        raise InputError(f"a unit goes with a spacing, and is one of {', '.join(MILLIMETRES)}")
    request = formats.Request(series, tuple(shape or ()), dtype, offset, painted)

    paths, found = paths_of(path), []
    for each in paths:
        with naming(each):
            found.append(formats.inspect(each, request))
    for_films = [_decoded_once(stored) for stored in found]
    choices: dict[str, Any] = {"bands": bands, "spacing": spacing, "unit": unit}

    def at_time(found: list[Stored], time: int | None) -> Header:
        parts, own = [], choices if len(paths) == 1 else {}
        for each, stored in zip(paths, found, strict=True):
            with naming(each):
                parts.append(resolve_axes(each, stored, time, channel_axis, **own))
        header = parts[0]
        if len(parts) > 1:
            stack = _as_channels(on_one_grid(parts, resample))
            with naming(paths[0]):
                header = resolve_axes(paths[0], stack, **choices)
        frames = max(part.frames for part in parts)
        return replace(header, frames=frames, other_frame=partial(at_time, for_films))

    header = at_time(found, time)
    geometry = header.geometry
    if geometry.steps and not geometry.spacing and not painted:
        unknown = " and ".join(axis.lower() for axis in geometry.axes if axis not in geometry.steps)
        warn(
            f"{header.path}: it gives no pixel size along {unknown}, so sizes are in pixels; "
            "--spacing (spacing=) supplies it"
        )
    return header


def _decoded_once(stored: Stored) -> Stored:
    """Where a format can only decode a film whole, keep it for as many reads as it has frames."""
    if stored.by_window or stored.time_axis is not None or "T" not in stored.axes:
        return stored
    copies: list[Pixels] = []

    def decode(part: Part) -> Pixels:
        with suppress(IndexError):
            return copies.pop()
        whole = stored.decode(part)
        copies.extend([whole] * (stored.shape[stored.axes.index("T")] - 1))
        return whole

    return replace(stored, decode=decode)


def _as_channels(parts: list[Header]) -> Stored:
    """Describe images on one grid as the channels of a single image."""
    first = parts[0]
    grid = first.geometry
    orders = [shared_axes(part.geometry, grid) or grid.axes for part in parts]
    names: list[str] = []
    own_names: list[str] = []
    for part, stem in zip(parts, _distinct_stems([part.path for part in parts]), strict=True):
        count = part.channels - part.has_alpha
        names += [stem] if count == 1 else [f"{stem} {band + 1}" for band in range(count)]
        own_names += (part.band_names or ())[:count]
    if len(set(own_names)) == len(names):
        names = own_names

    shape = (len(names), *grid.shape)
    pieces = [
        [part.piece[order.index(axis)] for axis in grid.axes]
        for part, order in zip(parts, orders, strict=True)
    ]

    def decode(wanted: Part) -> Pixels:
        window, planes, masks = wanted.window[1:], [], []
        for part, order in zip(parts, orders, strict=True):
            if not window:
                part.check_size()
            data, valid = part.decode(window and tuple(window[grid.axes.index(a)] for a in order))
            planes.append(arrange(data, order + "C", "C" + grid.axes))
            masks.append(True if valid is None else arrange(valid, order + "C", "C" + grid.axes))
        chosen = wanted.window[:1]
        if all(mask is True for mask in masks):
            return Pixels(np.concatenate(planes)[chosen])
        known = [np.broadcast_to(mask, p.shape) for mask, p in zip(masks, planes, strict=True)]
        return Pixels(np.concatenate(planes)[chosen], np.concatenate(known)[chosen])

    return Stored(
        shape,
        np.result_type(*(part.stored.dtype for part in parts)),
        "C" + grid.axes,
        decode,
        grid,
        tuple(names),
        companions=tuple(source for part in parts for source in part.sources),
        by_window=all(part.stored.by_window for part in parts),
        piece=(1, *np.max(pieces, axis=0).tolist()),
        series_count=min(part.series_count for part in parts),
        label_suffix=first.stored.label_suffix,
    )


def shared_start(names: Sequence[Sequence[str]]) -> int:
    """How many leading parts all these names have in common."""
    columns = zip(*names, strict=False)
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, columns)))


def _distinct_stems(paths: list[Path]) -> list[str]:
    """T1 and T2 from sub07_T1.nii and sub07_T2.nii, so that a model suits the next subject."""
    words = [re.split(r"[-_. ]", formats.stem(path)) for path in paths]
    start = shared_start(words)
    end = shared_start([each[::-1] for each in words])
    return ["_".join(each[start : len(each) - end] or each) for each in words]
