"""One look at all of a classifier's output: its range, and the windows that settings come from.

Merging the surveys of an image's tiles gives the survey of the whole.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from mrfseg.sampling import Windows, window_shape

MOST_CODES = 256
"""In a map of labels."""
_WINDOW_PIXELS = 128 * 128


def window_sides(grid: tuple[int, ...], axes: Sequence[int]) -> tuple[int, ...]:
    """The sides of windows that span `axes`, and divide them evenly."""
    sides = [1] * len(grid)
    lengths = tuple(grid[axis] for axis in axes)
    for axis, most in zip(axes, window_shape(lengths, _WINDOW_PIXELS), strict=True):
        sides[axis] = math.ceil(grid[axis] / math.ceil(grid[axis] / most))
    return tuple(sides)


class Survey(NamedTuple):
    windows: Windows
    values: np.ndarray
    """Shape `(K, n, *sides)`, as `finite_planes` gives them."""
    bands: np.ndarray
    """Shape `(C, n, *sides)`."""
    inside: np.ndarray
    """Shape `(n, *sides)`."""
    extremes: np.ndarray
    """The lowest and the highest value."""
    codes: np.ndarray | None
    """The distinct values of a single plane, if they are few and whole."""
    seed_codes: np.ndarray

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        inside: np.ndarray,
        bands: Sequence[np.ndarray],
        seeds: np.ndarray | None,
        sides: tuple[int, ...],
        origin: tuple[int, ...],
        is_sampled: bool,
    ) -> Self:
        """Survey the part of an image that begins at `origin`. Some of it must be `inside`."""
        # Where every window is taken anyway, none has to be judged.
        changes = _changes(values, inside, sides) if is_sampled else inside
        windows = Windows.of([changes], inside, sides, origin=origin)
        windows = windows.taken(_chosen(windows, sides))
        corners = windows.corners - origin
        used = values if inside.all() else values[:, inside]
        return cls(
            windows,
            _cut(values, corners, sides, np.float32),
            _cut(bands, corners, sides, np.result_type(*bands, np.float32)),
            _cut([inside], corners, sides, np.bool_)[0],
            np.array([used.min(), used.max()]),
            _few_whole_values(used) if len(values) == 1 else None,
            np.zeros(0, int) if seeds is None else np.unique(seeds[seeds > 0]),
        )

    @classmethod
    def merged(cls, surveys: Sequence[Self | None]) -> Self | None:
        if not (parts := [part for part in surveys if part]):
            return None
        windows = Windows(*map(np.concatenate, zip(*(part.windows for part in parts), strict=True)))
        kept = _chosen(windows, parts[0].inside.shape[1:])
        extremes = np.concatenate([part.extremes for part in parts])
        codes = [part.codes for part in parts if part.codes is not None]
        return cls(
            windows.taken(kept),
            np.concatenate([part.values for part in parts], 1)[:, kept],
            np.concatenate([part.bands for part in parts], 1)[:, kept],
            np.concatenate([part.inside for part in parts])[kept],
            np.array([extremes.min(), extremes.max()]),
            _few_whole_values(np.concatenate(codes)) if len(codes) == len(parts) else None,
            np.unique(np.concatenate([part.seed_codes for part in parts])),
        )


def _cut(
    planes: Sequence[np.ndarray] | np.ndarray,
    corners: np.ndarray,
    sides: tuple[int, ...],
    dtype: DTypeLike,
) -> np.ndarray:
    """Cut windows out as `(planes, windows, *sides)`, with zeros past the planes' ends."""
    windows = np.zeros((len(planes), len(corners), *sides), dtype)
    for number, corner in enumerate(corners.tolist()):
        at = tuple(slice(start, start + side) for start, side in zip(corner, sides, strict=True))
        for window, plane in zip(windows[:, number], planes, strict=True):
            window[tuple(map(slice, plane[at].shape))] = plane[at]
    return windows


def _chosen(windows: Windows, sides: tuple[int, ...]) -> np.ndarray:
    """Blank windows say nothing, so they are chosen only if there are no others."""
    changing = windows.brightness > 0
    candidates = np.flatnonzero(changing if changing.any() else ~changing)
    return candidates[windows.taken(candidates).chosen(sides)]


def _changes(values: np.ndarray, inside: np.ndarray, sides: tuple[int, ...]) -> np.ndarray:
    """How much the values change from each pixel to the next ones in its own window."""
    changes = np.zeros(inside.shape, np.float32)
    for axis in np.flatnonzero(np.array(sides) > 1):
        total, used = np.moveaxis(changes, axis, 0), np.moveaxis(inside, axis, 0)
        counted = used[1:] & used[:-1]
        counted[sides[axis] - 1 :: sides[axis]] = False
        for plane in np.moveaxis(values[: max(len(values) - 1, 1)], axis + 1, 1):
            total[:-1] += abs(plane[1:] - plane[:-1]) * counted
    return changes


def _few_whole_values(values: np.ndarray) -> np.ndarray | None:
    if not np.array_equal(values, np.rint(values)):
        return None
    distinct = np.unique(values)
    return distinct if len(distinct) <= MOST_CODES else None
