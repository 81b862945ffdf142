"""The exact distance transform, an axis at a time (Felzenszwalb and Huttenlocher 2012)."""

from collections.abc import Sequence
from math import prod

import numpy as np

from mrfseg.compiled import kernel
from mrfseg.resources import in_parallel

_PIXELS_PER_TASK = 1 << 18


def distance_to_outside(inside: np.ndarray, spacing: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return each pixel's distance to the nearest False one, as float32, or infinity if none is."""
    squares, finest = np.empty(inside.shape, np.float32), min(spacing)
    layers = np.require(inside, bool, ["C", "W"]).reshape(len(inside), -1)
    _along_first_axis(layers, squares.reshape(layers.shape), np.float32(spacing[0] / finest))

    def along_the_rest(part: np.ndarray) -> None:
        for axis in range(1, part.ndim):
            lines = part.reshape(prod(part.shape[:axis]), part.shape[axis], -1)
            _lower_envelopes(lines, float(spacing[axis] / finest) ** 2)

    in_parallel(
        along_the_rest,
        np.array_split(squares, min(len(squares), squares.size // _PIXELS_PER_TASK + 1)),
    )
    np.sqrt(squares, out=squares)
    squares *= np.float32(finest)
    return squares


@kernel
def _along_first_axis(inside: np.ndarray, squares: np.ndarray, step: np.float32) -> None:
    """Count the steps to the outside forwards and then backwards, a whole layer at a time."""
    one, zero = np.float32(1), np.float32(0)
    steps = np.full(inside.shape[1], np.inf, np.float32)
    for layer in range(len(inside)):
        for at in range(len(steps)):
            steps[at] = squares[layer, at] = steps[at] + one if inside[layer, at] else zero
    for layer in range(len(inside) - 1, -1, -1):
        for at in range(len(steps)):
            steps[at] = min(steps[at] + one, squares[layer, at])
            squares[layer, at] = (steps[at] * step) ** 2


@kernel
def _lower_envelopes(lines: np.ndarray, weight: float) -> None:
    """Along the middle axis, lower each value to the least of value + weight * offset ** 2."""
    length = lines.shape[1]
    apex, floor, start = np.empty(length, np.int64), np.empty(length), np.empty(length)
    for outer in range(lines.shape[0]):
        for inner in range(lines.shape[2]):
            line, count = lines[outer, :, inner], 0
            for at in range(length):
                value = line[at]
                if value == np.inf:
                    continue
                if value == 0 and 0 < at < length - 1 and line[at - 1] == 0 and line[at + 1] == 0:
                    continue  # Only the ends of a run of zeros are nearest to anything else.
                crossing = -np.inf
                while count:
                    last = apex[count - 1]
                    crossing = ((value - floor[count - 1]) / (weight * (at - last)) + at + last) / 2
                    if crossing > start[count - 1]:
                        break
                    count -= 1
                apex[count], floor[count], start[count] = at, value, crossing
                count += 1
            lowest = 0
            for at in range(length if count else 0):
                if line[at] != 0:
                    while lowest + 1 < count and start[lowest + 1] < at:
                        lowest += 1
                    line[at] = floor[lowest] + weight * (at - apex[lowest]) ** 2
