"""Views of an image: its values in units of their own, in which noise is about even."""

from typing import NamedTuple

import numpy as np

from mrfseg.labelling import softmax
from mrfseg.models.discovery.lattice import Lattice, spread_evenly
from mrfseg.sampling import values_at

_BULK = (0.002, 0.998)  # The quantiles whose distance is the unit of the values.
_LINEAR_REACH = 8.0  # In that unit. Farther values are drawn in, so that they rule no average.
_CURVES = np.arange(-9.0, 10.0)
_PAIRS = 4096
_AXES_LOOKED_AT, _MOST_AXES = 8, 4


class View(NamedTuple):
    planes: np.ndarray
    """Shape `(D, pixels of the grid)`, float32."""
    n_bands: int
    """Of the image."""
    curve: float
    """0 for the values as they are. It rises as the scale nears their logarithm, and it is
    negative where the noise shrinks towards the bright end."""


def views(bands: list[np.ndarray], lattice: Lattice) -> list[View]:
    """One band; or of several, their main axis and then their space."""
    points = [band.take(lattice.at) for band in bands]
    units = [_bulk_of(values) for values in points]
    curve = _evening_curve(bands, lattice, *np.transpose(units)[..., None])
    planes = np.zeros((len(bands), bands[0].size), np.float32)

    def fill(part: slice) -> None:
        for plane, values, (low, unit) in zip(planes, points, units, strict=True):
            plane[lattice.at[part]] = _curved(_in_units(values[part], low, unit), curve)

    lattice.in_parts(fill)
    if len(bands) == 1:
        return [View(planes, 1, curve)]
    return [View(axes.astype("f") @ planes, len(bands), curve) for axes in _axes(planes, lattice)]


def _bulk_of(values: np.ndarray) -> tuple[float, float]:
    """Where the bulk of the values starts, and how wide it is."""
    ranked = np.sort(values.astype(np.result_type(values, np.float32)))
    low, high = ranked[np.rint(np.multiply(_BULK, len(ranked) - 1)).astype(int)].tolist()
    if high > low:
        return low, high - low
    others = np.abs(ranked[ranked != low].astype(float) - low)  # Nearly all pixels have one value.
    return low, np.median(others) if len(others) else 1.0


def _in_units(values: np.ndarray, low: np.ndarray | float, unit: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return ((values.astype(float) - low) / unit).clip(-1e5, 1e5).astype(np.float32)


def _reach(curve: float) -> float:
    """How far from the end of the bulk the scale stays linear."""
    return _LINEAR_REACH * float(np.exp(-abs(curve)))


def _curved(values: np.ndarray, curve: float) -> np.ndarray:
    """Linear near one end of the bulk and logarithmic far from it. The bulk stays 1 wide."""
    reach = _reach(curve)
    return np.arcsinh((values - (curve < 0)) / reach) / float(np.arcsinh(1 / reach))


def _evening_curve(
    bands: list[np.ndarray], lattice: Lattice, lows: np.ndarray, units: np.ndarray
) -> float:
    """The curve under which the steps between neighbours are likeliest, as Box and Cox choose."""
    at = lattice.at[spread_evenly(len(lattice.at), max(_PAIRS // len(bands), 16))]
    around = lattice.beside(at)
    beside = around[np.arange(len(at)) % len(around), np.arange(len(at))]
    one, other = (_in_units(values_at(bands, each), lows, units) for each in (at, beside))
    one, other = one[one != other], other[one != other]
    if not len(one):
        return 0.0
    costs = 0.01 * np.abs(_CURVES)
    for index, curve in enumerate(_CURVES):
        reach = _reach(curve)
        steps = np.abs(_curved(one, curve) - _curved(other, curve)) * np.arcsinh(1 / reach)
        slopes = np.hypot((one + other) / 2 - (curve < 0), reach)
        costs[index] += 2 * np.log(np.sqrt(steps).mean() + 1e-12) + np.log(slopes).mean()
    best = softmax(-costs / 0.02) @ _CURVES
    return float(best - best.clip(-0.7, 0.7))  # Half the bend, as blurred edges are linear.


def _axes(planes: np.ndarray, lattice: Lattice) -> list[np.ndarray]:
    """The main axis `(1, C)`, and axes `(D, C)` along which a class is about round."""
    here = planes.take(lattice.at[spread_evenly(len(lattice.at), (1 << 20) // len(planes))], axis=1)
    here -= here.mean(axis=1, keepdims=True)
    spread = (here @ here.T).astype(float) / here.shape[1]
    at = lattice.at[spread_evenly(len(lattice.at), _PAIRS // 2)]
    ahead = np.concatenate([lattice.beside(at, lag)[1::2] for lag in (1, 2, 4)])
    steps = planes.take(ahead, axis=1) - planes.take(at, axis=1)[:, None]
    nearest = steps[:, : len(lattice.strides)].reshape(len(planes), -1)
    # Most of the noise is taken off, so that the axes follow what neighbours share.
    shared = spread - 0.45 * (nearest @ nearest.T) / nearest.shape[1]
    axes = np.linalg.eigh(shared)[1][:, ::-1][:, :_AXES_LOOKED_AT].T
    axes *= np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1)
    spread = axes @ spread @ axes.T
    floor = 1e-4 * np.trace(spread) / len(spread) + 1e-12
    whitener = _whitener(axes @ steps.reshape(len(planes), -1), floor)
    variances, turned = np.linalg.eigh(whitener @ spread @ whitener.T)
    space = turned[:, ::-1][:, :_MOST_AXES].T @ whitener
    space *= np.where(space @ spread[:, :1] < 0, -0.3, 0.3) / np.sqrt(variances[-1] + 1e-12)
    return [axes[:1], space @ axes]


def _whitener(steps: np.ndarray, floor: float) -> np.ndarray:
    """What makes the steps `(D, n)` within a class round. The long ones cross edges."""
    weights = np.ones(steps.shape[1])
    for _ in range(4):
        scatter = (steps * weights) @ steps.T / weights.sum()
        scatter += (floor + 0.01 * np.trace(scatter) / len(steps)) * np.eye(len(steps))
        whitener = np.linalg.inv(np.linalg.cholesky(scatter))
        squares = np.square(whitener @ steps).sum(axis=0)
        squares += np.median(squares) + 1e-6
        weights = 1 / (squares * np.sqrt(squares))
    return whitener
