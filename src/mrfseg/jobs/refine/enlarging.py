"""Arrays that are coarser than the image, laid on its grid."""

from functools import partial
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.windows import Lazy, Window

_LEAST_RATIO = 1.25  # Any nearer, and one of the two was more likely cropped.

Shape = tuple[int, ...]


def strides_between(
    cells: Shape, grid: Shape, given: tuple[float, ...] | None
) -> tuple[float, ...]:
    """The side of a cell along each axis. Unless `given`, the cells cover the grid exactly."""
    if len(cells) != len(grid):
        raise _mismatch(cells, grid, "they need the same axes; is channel_axis right?")
    ratios = np.divide(grid, cells)
    if given:
        if np.any(abs(np.divide(grid, given) - cells) > 1):
            raise _mismatch(cells, grid, f"that does not fit a stride of {given}")
        return given
    if ratios.min() < 1 or ratios.max() < _LEAST_RATIO:
        raise _mismatch(cells, grid, "they must be the same, or the probabilities coarser")
    turned = np.divide(grid, cells[::-1])
    if 1 + np.ptp(ratios) / ratios.min() > 1.2 * (1 + np.ptp(turned) / turned.min()):
        raise _mismatch(cells, grid, "one of them seems to be transposed")
    return tuple(ratios.tolist())


def repeated_on(array: Any, grid: Shape, strides: tuple[float, ...]) -> Any:
    """A NumPy, Dask or `Lazy` array with each cell repeated over its pixels, and still unread."""
    cells = tuple(
        ((np.arange(length) + 0.5) / stride).astype(int).clip(0, count - 1)
        for length, stride, count in zip(grid, strides, array.shape, strict=False)
    )
    if not isinstance(array, np.ndarray | Lazy):
        return _repeated(array, cells)
    return Lazy((*grid, *array.shape[len(grid) :]), array.dtype, partial(_window, array, cells))


def _window(array: Any, cells: tuple[np.ndarray, ...], window: Window) -> np.ndarray:
    wanted = [along[span] for along, span in zip(cells, window, strict=False)]
    part = array[(*(slice(along[0], along[-1] + 1) for along in wanted), *window[len(cells) :])]
    return _repeated(part, tuple(along - along[0] for along in wanted))


def _repeated(array: Any, cells: tuple[np.ndarray, ...]) -> Any:
    for axis in reversed(range(len(cells))):
        array = np.take(array, cells[axis], axis)
    return array


def _mismatch(cells: Shape, grid: Shape, reason: str) -> InputError:
    return InputError(
        f"the image lies on a grid of {grid}, and the probabilities on one of {cells}, "
        f"classes last: {reason}"
    )
