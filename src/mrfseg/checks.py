"""Checks on what users pass, each with a message that names the value."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from mrfseg.errors import InputError

_SLACK = 0.1  # Scaled integer files store 1, 2, 3 as 0.988, 2.024, 3.012.
_MOST_LAST_CHANNELS = 16
_PROBE_SIDE = 48
_BAND_LIKE_LEAD = 0.3


def one_of(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; not {value!r}")


def whole_number(name: str, value: Any, lowest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < lowest:
        raise InputError(f"{name} must be a whole number from {lowest} up, not {value!r}")


def is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def strength(name: str, value: Any) -> None:
    """None passes, since it leaves the choice to us."""
    if not (value is None or is_positive(value) or (isinstance(value, Real) and value == 0)):
        raise InputError(f"{name} must be a finite number, zero or more; not {value!r}")


def rounded_labels(
    values: np.ndarray, name: str, dtype: type[np.integer] = np.int64, advice: str = ""
) -> np.ndarray:
    """Floats rounded to `dtype`, with 0 for NaN, which means no data. Others pass as they are."""
    if values.dtype.kind != "f":
        return values
    values = np.where(np.isnan(values), 0, values)
    whole = np.rint(values)
    with np.errstate(invalid="ignore", over="ignore"):
        fits = (np.abs(values - whole) <= _SLACK) & (np.abs(whole) < np.iinfo(dtype).max)
    if not fits.all():
        raise InputError(f"{name} must be whole numbers, but hold {values[~fits][0]:g}{advice}")
    return whole.astype(dtype)


def may_hold_channels(array: Any) -> bool:
    """Whether a bare array of three axes might be a picture with bands, rather than a volume.

    Its shape may suggest so, or its values: from band to band all pixels rise or fall together,
    which from slice to slice they do not. Only a small block in the middle is read.
    """
    first, middle, last = shape = array.shape
    if {first, last} & {2, 3, 4} or 1 < last <= min(_MOST_LAST_CHANNELS, min(first, middle) / 2):
        return True
    if min(shape) < 3:
        return False
    window = tuple(slice(max(n - _PROBE_SIDE, 0) // 2, (n + _PROBE_SIDE) // 2) for n in shape)
    block, together = np.asarray(array[window]), []
    block = block.astype(np.result_type(block, np.float32))
    for axis in range(3):
        with np.errstate(invalid="ignore", over="ignore"):
            # Second differences, since a volume may well fade along an axis.
            bends = np.diff(np.ascontiguousarray(np.moveaxis(block, axis, 0)), 2, axis=0)
        leads = [np.count_nonzero(plane > 0) - np.count_nonzero(plane < 0) for plane in bends]
        together.append(np.abs(leads).mean() / bends[0].size)
    along_first, along_middle, along_last = together
    lead = abs(along_first - along_last)
    return bool(min(lead, max(along_first, along_last) - along_middle) > _BAND_LIKE_LEAD)
