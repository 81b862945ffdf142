"""The Orientation tag of TIFF and EXIF, by which viewers turn a stored picture upright."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from mrfseg.io.geometry import Geometry
from mrfseg.io.windows import Lazy

TAG = 274
# The stored axes that run backwards. From 5 on, rows and columns are then swapped.
_FLIPS = {2: "X", 3: "YX", 4: "Y", 6: "Y", 7: "YX", 8: "X"}
_SWAPS = (5, 6, 7, 8)
_OTHER = {"X": "Y", "Y": "X", "Z": "Z"}

Array = TypeVar("Array", np.ndarray, Lazy)


def upright(array: Array, axes: str, orientation: int) -> Array:
    """Turn a stored array as viewers do. `axes` names its axes, before and after."""
    return _swapped(_flipped(array, axes, orientation), axes, orientation)


def as_stored(array: Array, axes: str, orientation: int) -> Array:
    """Undo `upright`."""
    return _flipped(_swapped(array, axes, orientation), axes, orientation)


def turned(geometry: Geometry, orientation: int) -> Geometry:
    """Swap the sizes along x and y, if the orientation swaps those axes."""
    if orientation not in _SWAPS:
        return geometry
    return replace(
        geometry,
        steps={_OTHER[axis]: step for axis, step in geometry.steps.items()},
        origin={_OTHER[axis]: start for axis, start in geometry.origin.items()},
        dpi=geometry.dpi and geometry.dpi[::-1],
    )


def upright_shape(shape: tuple[int, int], orientation: int) -> tuple[int, int]:
    return shape[::-1] if orientation in _SWAPS else shape


def _flipped(array: Array, axes: str, orientation: int) -> Array:
    for axis in map(axes.index, _FLIPS.get(orientation, "")):
        array = array.flipped(axis) if isinstance(array, Lazy) else np.flip(array, axis)
    return array


def _swapped(array: Array, axes: str, orientation: int) -> Array:
    if orientation not in _SWAPS:
        return array
    order, rows, columns = list(range(array.ndim)), axes.index("Y"), axes.index("X")
    order[rows], order[columns] = columns, rows
    return array.transpose(order)
