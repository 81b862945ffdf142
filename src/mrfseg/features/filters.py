"""Filters over the last two axes of float32 arrays. Borders repeat their outermost pixel."""

from math import ceil

import numpy as np

from mrfseg.compiled import flat, kernel


def blur(planes: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian, cut at three sigmas."""
    reach = ceil(3 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    stack = np.require(planes, np.float32, ["C", "W"]).reshape(-1, *planes.shape[-2:])
    blurred = np.zeros_like(stack)
    padded_row = np.empty(stack.shape[2] + 2 * reach, np.float32)
    _convolve(stack, (taps / taps.sum()).astype(np.float32), padded_row, blurred)
    return blurred.reshape(planes.shape)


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
def _convolve(
    stack: np.ndarray, taps: np.ndarray, padded_row: np.ndarray, blurred: np.ndarray
) -> None:
    count, height, width = stack.shape
    reach = len(taps) // 2
    source, row, target = flat(stack), flat(padded_row), flat(blurred)
    for plane in range(count):
        for y in range(height):
            for x in range(width):
                row[reach + x] = 0
            for tap in range(len(taps)):
                weight = taps[tap]
                start = (plane * height + min(max(y + tap - reach, 0), height - 1)) * width
                for x in range(width):
                    row[reach + x] += weight * source[start + x]
            for x in range(reach):
                row[x] = row[reach]
                row[reach + width + x] = row[reach + width - 1]
            start = (plane * height + y) * width
            for tap in range(len(taps)):
                weight = taps[tap]
                for x in range(width):
                    target[start + x] += weight * row[x + tap]
