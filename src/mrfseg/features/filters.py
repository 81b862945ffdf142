"""Gaussians and gradients of float32 arrays.

SciPy's Gaussian gives the same numbers, but in several times the time (`benchmarks/filters.py`).
"""

from collections.abc import Sequence
from math import ceil, prod
from typing import Literal

import numpy as np

from mrfseg.compiled import flat, kernel


def blur_radius(sigma: float) -> int:
    """How many pixels to each side `blur` reads."""
    return ceil(3 * sigma)


def blur(
    planes: np.ndarray,
    sigma: float | Sequence[float],
    steps: Sequence[int] | None = None,
    border: Literal["edge", "symmetric"] = "edge",
) -> np.ndarray:
    """A Gaussian, cut at three sigmas, over the last two axes or over one axis for each sigma.

    With `steps`, only the pixels at their multiples are kept, up to the first that lies at or past
    the end. `border` is a mode of `numpy.pad`.
    """
    sigmas = list(sigma) if isinstance(sigma, Sequence) else [sigma, sigma]
    blurred = np.require(planes, np.float32, ["C", "W"])
    for axis, width, step in zip(
        range(-len(sigmas), 0), sigmas, steps or [1] * len(sigmas), strict=True
    ):
        radius, shape = blur_radius(width), list(blurred.shape)
        taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (width or 1)) ** 2)
        taps = (taps / taps.sum()).astype(np.float32)
        length, kept = shape[axis], -(-(shape[axis] - 1) // step) + 1
        sources = np.arange(-radius, (kept - 1) * step + radius + 1)
        if border == "edge":
            sources = np.minimum(np.maximum(sources, 0), length - 1)
        else:
            sources = np.minimum(sources % (2 * length), ~sources % (2 * length))
        lines = blurred.reshape(prod(shape[:axis]), length, -1)
        shape[axis] = kept
        blurred = np.empty(shape, np.float32)
        convolve = _convolve_rows if axis == -1 else _convolve_columns
        convolve(lines, sources, taps, step, blurred.reshape(len(lines), kept, -1))
    return blurred


def gradients(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Central differences down the rows of one plane, and along them."""
    padded = np.pad(plane / 2, 1, "edge")
    return padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]


def second_moments(planes: np.ndarray) -> np.ndarray:
    """Products of `gradients`, summed over the planes: down^2, down * across, across^2."""
    moments = np.zeros((3, *planes.shape[1:]), np.float32)
    _add_moments(np.require(planes, np.float32, ["C", "W"]), moments)
    return moments


@kernel
def _add_moments(planes: np.ndarray, moments: np.ndarray) -> None:
    count, height, width = planes.shape
    value, moment, size = flat(planes), flat(moments), height * width
    half = np.float32(0.5)
    for y in range(height):
        above, below = width * (y > 0), width * (y + 1 < height)
        for plane in range(count):
            # The first and last columns go apart, so that the loop between them is vectorised.
            for first, stop, left, right in (
                (0, 1, 0, min(width - 1, 1)),
                (1, width - 1, 1, 1),
                (max(width - 1, 1), width, 1, 0),
            ):
                for pixel in range(y * width + first, y * width + stop):
                    at = plane * size + pixel
                    down = half * (value[at + below] - value[at - above])
                    across = half * (value[at + right] - value[at - left])
                    moment[pixel] += down * down
                    moment[size + pixel] += down * across
                    moment[2 * size + pixel] += across * across


@kernel
def _convolve_columns(
    lines: np.ndarray, sources: np.ndarray, taps: np.ndarray, step: int, blurred: np.ndarray
) -> None:
    """Along the middle axis of `lines`, whose padded form is `lines[:, sources]`."""
    count, length, width = lines.shape
    kept, radius = blurred.shape[1], len(taps) // 2
    source, target = flat(lines), flat(blurred)
    for line in range(count):
        for y in range(kept):
            out, centre = (line * kept + y) * width, y * step + radius
            start, weight = (line * length + sources[centre]) * width, taps[radius]
            for x in range(width):
                target[out + x] = weight * source[start + x]
            for tap in range(1, radius + 1):
                before = (line * length + sources[centre - tap]) * width
                after = (line * length + sources[centre + tap]) * width
                weight = taps[radius + tap]
                for x in range(width):
                    target[out + x] += weight * (source[before + x] + source[after + x])


@kernel
def _convolve_rows(
    lines: np.ndarray, sources: np.ndarray, taps: np.ndarray, step: int, blurred: np.ndarray
) -> None:
    """Like `_convolve_columns`, for `lines` whose last axis has length 1."""
    count, length, _ = lines.shape
    kept, radius = blurred.shape[1], len(taps) // 2
    span = (kept - 1) * step + 1
    padded, sums = np.empty(len(sources), np.float32), np.empty(span, np.float32)
    source, target, row, total = flat(lines), flat(blurred), flat(padded), flat(sums)
    for line in range(count):
        for x in range(length):
            row[radius + x] = source[line * length + x]
        for x in range(radius):
            row[x] = row[radius + sources[x]]
        for x in range(radius + length, len(sources)):
            row[x] = row[radius + sources[x]]
        weight = taps[radius]
        for x in range(span):
            total[x] = weight * row[radius + x]
        for tap in range(1, radius + 1):
            weight = taps[radius + tap]
            for x in range(span):
                total[x] += weight * (row[radius - tap + x] + row[radius + tap + x])
        if step == 1:  # Apart, so that it is vectorised.
            for x in range(kept):
                target[line * kept + x] = total[x]
        else:
            for x in range(kept):
                target[line * kept + x] = total[x * step]
    padded[0] = sums[0] = 0  # Keeps them alive: Numba does not count `flat` as a use.
