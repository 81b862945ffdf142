"""Deciding which stored axes are space, channels and time, and refusing to guess."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Literal

import numpy as np

from mrfseg.checks import may_hold_channels
from mrfseg.errors import InputError
from mrfseg.io.geometry import Geometry
from mrfseg.io.header import Header
from mrfseg.io.stored import Part, Stored
from mrfseg.io.windows import Lazy, Window, extent

ChannelAxis = int | Literal["auto"] | None
_MOST_PROBED_VALUES = 1 << 20


def resolve_axes(
    path: Path,
    stored: Stored,
    time: int | None = None,
    channel_axis: ChannelAxis = "auto",
    bands: Sequence[int | str] | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
) -> Header:
    """Decide what each stored axis is, from what the file says and what the user chose."""
    shape = stored.shape
    if stored.dtype.kind not in "buif":
        raise InputError(f"its values are {stored.dtype}, and only real numbers can be segmented")
    if len(shape) < 2 or min(shape) < 1:
        raise InputError(f"an array of shape {shape} is not an image")
    # Axes that get no letter are dropped.
    letters = [
        letter if length > 1 or letter in "XY" or len(shape) == 2 else ""
        for letter, length in zip(stored.axes, shape, strict=True)
    ]
    index: list[int | slice] = [slice(None) if letter else 0 for letter in letters]
    frames = 1
    if time is not None and (spare := "T" if "T" in letters else "Q") in letters:
        axis = letters.index(spare)
        if not 0 <= time < shape[axis]:
            raise InputError(f"it has time points 0 to {shape[axis] - 1}, and no {time}")
        letters[axis], index[axis], frames = "", time, shape[axis]
    elif time:
        raise InputError(f"it has no time axis, so no time point {time}")
    if channel_axis == "auto":
        _refuse_time(letters, shape)
        _refuse_unnamed(letters, stored, may_probe=time is None)
    else:
        _move_channels(letters, shape, channel_axis)
    _name_space(letters, shape)

    axes = "".join(letters)
    grid = tuple(n for letter, n in zip(letters, shape, strict=True) if letter not in ("", "C"))
    geometry = replace(stored.geometry, shape=grid, axes=axes.replace("C", ""))
    count = shape[letters.index("C")] if "C" in letters else 1
    renamed = "".join(new or old for new, old in zip(letters, stored.axes, strict=True))
    if renamed.find("C") != stored.axes.find("C"):
        stored = replace(stored, band_names=None, by_band=False, alpha=False)
    names = stored.band_names
    if not (names and all(names) and len(set(names)) == len(names) == count):
        names = None
    chosen = [_band_index(band, names, count) for band in bands] if bands else None
    return Header(
        path,
        replace(stored, axes="".join(n or "Q" for n in letters)),
        tuple(index),
        axes,
        chosen if count > 1 else None,
        tuple(names[band] for band in chosen) if names and chosen else names,
        geometry if spacing is None else _respaced(geometry, spacing, unit),
        frames,
    )


def _looks_banded(stored: Stored, letters: list[str]) -> bool:
    """Tell from a small block whether one of three unnamed axes may hold channels."""
    if not stored.by_window or prod(stored.piece) > _MOST_PROBED_VALUES:
        return False
    shape = tuple(length for letter, length in zip(letters, stored.shape, strict=True) if letter)

    def read(window: Window) -> np.ndarray:
        spans = iter(window)
        whole = tuple(next(spans) if letter else slice(0, 1) for letter in letters)
        return stored.decode(Part(whole)).data.reshape(extent(window))

    return may_hold_channels(Lazy(shape, stored.dtype, read))


def _refuse_time(letters: list[str], shape: tuple[int, ...]) -> None:
    if "T" in letters:
        axis = letters.index("T")
        remedies = ["choose one with --time N (time=N), from 0"]
        if "C" not in letters:
            remedies.append(f"use them as channels with --channel-axis {axis}")
        if len("".join(letters)) == 3:
            remedies.append("as depth with --channel-axis none")
        raise InputError(f"it holds {shape[axis]} time points: {', or '.join(remedies)}")


def _refuse_unnamed(letters: list[str], stored: Stored, may_probe: bool) -> None:
    shape, kept = stored.shape, [axis for axis, letter in enumerate(letters) if letter]
    if "Q" not in letters or "C" in letters or len(kept) < 3:
        return
    short = [axis for axis in (kept[0], kept[-1]) if shape[axis] <= 4]
    if len(kept) == 3 and not short and may_probe and _looks_banded(stored, letters):
        short = [min(kept[-1], kept[0], key=shape.__getitem__)]
    if len(kept) == 3 and short:
        raise InputError(
            f"its shape {shape} could be a volume or an image with {shape[short[0]]} channels, "
            f"and the file does not say: give --channel-axis {short[0]} (channel_axis={short[0]}) "
            "for channels, or --channel-axis none (channel_axis=None) for a volume"
        )
    if len(kept) > 3:
        raise InputError(
            f"the file does not say what the axes of its shape {shape} are: give the channels' "
            "with --channel-axis N (channel_axis=N), or take a time point with --time N (time=N)"
        )


def _move_channels(letters: list[str], shape: tuple[int, ...], axis: int | None) -> None:
    if axis is not None and not -len(shape) <= axis < len(shape):
        raise InputError(f"its shape {shape} has no axis {axis} to hold channels")
    if axis is not None and letters[axis] in ("", "C"):
        _refuse_time(letters, shape)
    letters[:] = ["Q" if letter in ("C", "T") else letter for letter in letters]
    if axis is not None and letters[axis]:
        letters[axis] = "C"


def _name_space(letters: list[str], shape: tuple[int, ...]) -> None:
    space = [axis for axis, letter in enumerate(letters) if letter not in ("", "C")]
    if len(space) not in (2, 3):
        raise InputError(
            f"its shape {shape} leaves {len(space)} spatial axes, and an image has 2 or 3: "
            "see --time (time=) and --channel-axis (channel_axis=)"
        )
    wanted = "ZYX"[-len(space) :]
    if not {letters[axis] for axis in space} <= {*wanted, "Q"}:
        for axis in space:
            letters[axis] = "Q"
    unused = (letter for letter in wanted if letter not in letters)
    for axis in space:
        if letters[axis] == "Q":
            letters[axis] = next(unused)


def _band_index(band: int | str, names: tuple[str, ...] | None, count: int) -> int:
    if names and band in names:
        return names.index(str(band))
    if str(band).isdecimal() and 1 <= int(band) <= count:
        return int(band) - 1
    named = f" ({', '.join(names)})" if names else ""
    raise InputError(f"it has no band {band!r}: its bands are 1 to {count}{named}")


def _respaced(geometry: Geometry, spacing: Sequence[float], unit: str | None) -> Geometry:
    if len(spacing) != len(geometry.axes) or not all(0 < step < np.inf for step in spacing):
        raise InputError(
            f"spacing {tuple(spacing)} must be {len(geometry.axes)} positive numbers, "
            f"in the order {', '.join(geometry.axes.lower())}"
        )
    # The file's place in the world stays, so that results still lie on it.
    steps = dict(zip(geometry.axes, map(float, spacing), strict=True))
    unit = unit or (None if geometry.dpi else geometry.unit)
    origin = geometry.origin if unit == geometry.unit else {}
    return replace(geometry, steps=steps, unit=unit, origin=origin, dpi=None, pixel_area=None)
