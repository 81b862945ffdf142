"""The arrays that `viewer.js` draws and reads out, packed so that they fit in a page."""

import zlib
from base64 import b64encode
from collections.abc import Callable, Mapping
from math import prod
from typing import Any

import numpy as np

from mrfseg.report.legend import DISTINCT_COLOURS, Key, colour
from mrfseg.report.view import View

Layers = Callable[[View], dict[str, np.ndarray]]
"""Gives the whole-number arrays that are drawn over the image, by name, as `View.cut` would."""

_PAGE_BYTES = 4_200_000
_MOST_PIXELS = 16_000_000
_TRIAL_PIXELS = 200_000
_MARGIN = 0.95
_LOW_BYTE = np.uint32(0xFF)


def packed(whole: View, layers: Layers, keys: Mapping[int, Key]) -> tuple[View, dict[str, Any]]:
    """As many pixels as fit in a page, and all that its script needs to show them, fit for JSON."""

    def attempt(pixels: float) -> tuple[View, dict[str, Any], float]:
        view = whole.thinned(pixels)
        bands = [
            {"name": name, "black": black, "white": white, **_packed(view.cut(values))}
            for name, values, black, white in view.bands
        ]
        drawn = {name: _packed(array) for name, array in layers(view).items()}
        weight = sum(len(each["bytes"]) for each in (*bands, *drawn.values()))
        return view, {"bands": bands, "layers": drawn}, prod(view.shape) * _PAGE_BYTES / weight

    view, arrays, room = attempt(_TRIAL_PIXELS)
    if view.shape != whole.shape:
        view, arrays, room = attempt(min(room * _MARGIN, _MOST_PIXELS))
    while room < prod(view.shape):
        view, arrays, room = attempt(room * _MARGIN)
    axes = [
        {
            "name": axis.name.lower(),
            "places": (axis.kept * axis.stride).tolist(),
            "size": axis.length * axis.step,
        }
        for axis in view.axes
    ]
    return view, arrays | {
        "axes": axes,
        "channels": view.channels,
        "keys": keys,
        "colours": [colour(code) for code in range(1, 256)],
        "outlined": len(keys) > DISTINCT_COLOURS,
    }


def _packed(array: np.ndarray) -> dict[str, Any]:
    """Whole numbers stay exact, and others keep four digits. Bytes are laid out to deflate well."""
    values, offset = _narrowed(array)
    values = np.ascontiguousarray(values, values.dtype.newbyteorder("<"))
    by_significance = values.reshape(-1, 1).view(np.uint8).T.ravel()
    changes = np.diff(by_significance, prepend=np.uint8(0))
    return {
        "type": values.dtype.name,
        "offset": offset,
        "bytes": b64encode(zlib.compress(changes.data, 2)).decode(),
    }


def _narrowed(array: np.ndarray) -> tuple[np.ndarray, float]:
    """The array in a type that JavaScript has, and a number to add to it."""
    if array.dtype == np.uint8:
        return array, 0
    finite = array[np.isfinite(array)] if array.dtype.kind == "f" else array
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    is_whole = array.dtype.kind != "f" or np.array_equal(array, np.rint(array))
    if is_whole and finite.size == array.size and high - low < 2**32:
        return (array - np.float64(low)).astype(np.min_scalar_type(int(high - low))), low
    offset = low if abs(low) > high - low else 0.0
    bits = (array - np.float64(offset)).astype(np.float32).view(np.uint32)
    return ((bits + _LOW_BYTE // 2) & ~_LOW_BYTE).view(np.float32), offset
