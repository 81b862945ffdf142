"""Edges and ridges of a smooth plane or volume, from its first and second differences."""

from collections.abc import Sequence

import numpy as np

from mrfseg.compiled import flat, inlined, kernel

_THIRD_OF_ANGLE = (
    np.polynomial.Chebyshev.interpolate(lambda s: np.cos(np.arccos(s) * 2 / 3), 4, [0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
)
"""cos(t / 3) as a polynomial in cos(t / 2), to within 1e-4. Unlike arccos, it is vectorised."""


def edges_and_ridges(smooth: np.ndarray, units: Sequence[float], out: np.ndarray) -> None:
    """Fill `out`, shape `(1 + ndim, *grid)`, with the gradient's length and then the Hessian's
    eigenvalues, largest first. A difference along an axis is multiplied by its entry in `units`.
    """
    measure = _in_plane if smooth.ndim == 2 else _in_volume
    measure(np.pad(smooth, 1, "edge"), np.array(units, np.float32), out)


@kernel
def _in_plane(padded: np.ndarray, units: np.ndarray, out: np.ndarray) -> None:
    _, height, width = out.shape
    value, target, size, row = flat(padded), flat(out), height * width, width + 2
    half, (uy, ux) = np.float32(0.5), units
    for y in range(height):
        start, done = (y + 1) * row + 1, y * width
        for x in range(width):
            dy, dx = _slope(value, start + x, row) * uy, _slope(value, start + x, 1) * ux
            target[done + x] = np.sqrt(dy * dy + dx * dx)
        for x in range(width):
            yy = _bend(value, start + x, row) * uy * uy
            xx = _bend(value, start + x, 1) * ux * ux
            xy = _twist(value, start + x, row, 1) * uy * ux
            mean, gap = half * (yy + xx), half * (yy - xx)
            spread = np.sqrt(gap * gap + xy * xy)
            target[size + done + x] = mean + spread
            target[2 * size + done + x] = mean - spread


@kernel
def _in_volume(padded: np.ndarray, units: np.ndarray, out: np.ndarray) -> None:
    """The eigenvalues are the trigonometric roots of the characteristic cubic (Smith 1961)."""
    _, depth, height, width = out.shape
    value, target, size = flat(padded), flat(out), depth * height * width
    row, sheet = width + 2, (height + 2) * (width + 2)
    one, two, (uz, uy, ux) = np.float32(1), np.float32(2), units
    for z in range(depth):
        for y in range(height):
            start, done = (z + 1) * sheet + (y + 1) * row + 1, (z * height + y) * width
            for x in range(width):
                at = start + x
                dz, dy = _slope(value, at, sheet) * uz, _slope(value, at, row) * uy
                dx = _slope(value, at, 1) * ux
                target[done + x] = np.sqrt(dz * dz + dy * dy + dx * dx)
            # Each loop stores to one plane, or the compiler gives up on vectorising it.
            for x in range(width):
                at = start + x
                zz, yy = _bend(value, at, sheet) * uz * uz, _bend(value, at, row) * uy * uy
                target[2 * size + done + x] = (zz + yy + _bend(value, at, 1) * ux * ux) / (
                    one + two
                )
            for plane, sign in ((1, one), (3, -one)):
                for x in range(width):
                    at, mean = start + x, target[2 * size + done + x]
                    zz = _bend(value, at, sheet) * uz * uz - mean
                    yy = _bend(value, at, row) * uy * uy - mean
                    zy = _twist(value, at, sheet, row) * uz * uy
                    zx = _twist(value, at, sheet, 1) * uz * ux
                    yx = _twist(value, at, row, 1) * uy * ux
                    target[plane * size + done + x] = mean + _extreme(zz, yy, zy, zx, yx, sign)
            for x in range(width):
                at = done + x
                others = target[size + at] + target[3 * size + at]
                target[2 * size + at] = (one + two) * target[2 * size + at] - others


@inlined
def _extreme(zz: float, yy: float, zy: float, zx: float, yx: float, sign: float) -> float:
    """The largest eigenvalue of a symmetric matrix without trace; with `sign` -1, the smallest."""
    two, xx = np.float32(2), -zz - yy
    squares = zz * zz + yy * yy + xx * xx + two * (zy * zy + zx * zx + yx * yx)
    scale = np.sqrt(squares * np.float32(1 / 6))
    det = zz * (yy * xx - yx * yx) - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
    cosine = sign * det / (two * scale * scale * scale + np.float32(1e-30))
    half = np.sqrt(
        min(max(np.float32(0.5) * (np.float32(1) + cosine), np.float32(0)), np.float32(1))
    )
    third = np.float32(0)
    for power in range(4, -1, -1):
        third = third * half + _THIRD_OF_ANGLE[power]
    return sign * two * scale * third


@inlined
def _slope(value: np.ndarray, at: int, step: int) -> float:
    return np.float32(0.5) * (value[at + step] - value[at - step])


@inlined
def _bend(value: np.ndarray, at: int, step: int) -> float:
    return (value[at + step] - value[at]) + (value[at - step] - value[at])


@inlined
def _twist(value: np.ndarray, at: int, step: int, other: int) -> float:
    return np.float32(0.5) * (_slope(value, at + step, other) - _slope(value, at - step, other))
