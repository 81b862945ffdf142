"""Costs and weights of any size, into the whole numbers that the max-flow works in.

`costs` has shape `(*grid, K)` here, and is C-contiguous with its labels either first or last.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.errors import InputError
from mrfseg.grid import Grid
from mrfseg.lanes import aligned_zeros
from mrfseg.potts.energy import flattened
from mrfseg.resources import in_parallel

_SAMPLE = 2048
_WEIGHT_BITS = 26  # For all of a pixel's weights, which leaves room for its costs and for `tied`.
_FEWEST_UNITS = 1 << 12  # In a typical weight or cost gap; with fewer, 64 bits are used.
_FEWEST_INTEGER_UNITS = 2  # So that half a weight is whole.
_MOST_UNITS = 2.0**1000  # Without weights, any difference in cost must decide.
_PIXELS_PER_TASK = 1 << 16


class Precision(NamedTuple):
    dtype: np.dtype
    units: float
    """To one of cost: a power of two."""

    @classmethod
    def serving(cls, costs: np.ndarray, weights: Collection[np.ndarray]) -> "Precision":
        """With the narrowest type that does."""
        narrow, wide = np.dtype(np.int32), np.dtype(np.int64)
        heaviest_pixel = 2 * sum(float(weight.max()) for weight in weights)
        if not math.isfinite(heaviest_pixel):
            raise InputError("the weights around one pixel add up to more than a float can hold")
        if heaviest_pixel == 0:
            return cls(narrow, _MOST_UNITS)
        units = math.ldexp(1, min(_WEIGHT_BITS - math.frexp(heaviest_pixel)[1], 980))
        if all(array.dtype.kind != "f" for array in (costs, *weights)):
            serves = units >= _FEWEST_INTEGER_UNITS
        else:
            by_pixel = costs.reshape(-1, costs.shape[-1])
            ranked = np.sort(by_pixel[:: len(by_pixel) // _SAMPLE | 1].astype(float))
            with np.errstate(invalid="ignore", over="ignore"):
                gaps = ranked[:, 1:2] - ranked[:, :1]
            sample = np.concatenate([each.flat[:: each.size // _SAMPLE | 1] for each in weights])
            serves = min(_typical(gaps), _typical(sample)) * units >= _FEWEST_UNITS
        return cls(narrow, units) if serves else cls(wide, units * 2**32)

    def halves(self, weight: np.ndarray) -> np.ndarray:
        return np.rint(np.multiply(weight, self.units / 2, dtype=float)).astype(self.dtype)

    def leads(self, costs: np.ndarray, beta: float, grid: Grid, labels: np.ndarray) -> np.ndarray:
        """By node, each cost's lead over the pixel's lowest; last, that of the node's label.

        They are divided by `beta`, so that the weights can stay as they are.
        """
        planes, width = costs.shape[-1] + 1, grid.shape[-1]
        leads = aligned_zeros((planes, grid.size), self.dtype)
        # A label dearer than all of a pixel's weights is never chosen, however much dearer it is.
        ceiling = float(1 << 8 * self.dtype.itemsize - 4)
        units = self.units / beta if beta else _MOST_UNITS
        rows_per_task = -(-_PIXELS_PER_TASK // width)

        def fill(row: int) -> bool:
            rows = (width, row * width, grid.row_starts[row : row + rows_per_task])
            scratch = np.empty((planes, width), costs.dtype)
            return _round_leads(*flattened(costs), *rows, labels, units, ceiling, leads, scratch)

        if not all(in_parallel(fill, range(0, len(grid.row_starts), rows_per_task))):
            raise InputError(_fault(costs, grid.pixels(labels) >= 0))
        return leads


def _typical(values: np.ndarray) -> float:
    positive = np.sort(values[values > 0])
    return float(positive[len(positive) // 2]) if len(positive) else math.inf


def _fault(costs: np.ndarray, inside: np.ndarray) -> str:
    lowest = costs.min(axis=-1)
    bad = ~np.isfinite(lowest) & inside
    pixel = tuple(np.argwhere(bad)[0].tolist())
    if lowest[pixel] == np.inf:
        return f"every label of pixel {pixel} has an infinite cost: allow one, or mask the pixel"
    return f"pixel {pixel} has a cost of {'NaN' if np.isnan(lowest[pixel]) else 'minus infinity'}"


@kernel
def _round_leads(
    costs: np.ndarray,
    pixel_stride: int,
    label_stride: int,
    width: int,
    first_pixel: int,
    row_starts: np.ndarray,
    labels: np.ndarray,
    units: float,
    ceiling: float,
    leads: np.ndarray,
    scratch: np.ndarray,
) -> bool:
    """They are rounded up, so that no tie is made. Returns whether all costs are usable."""
    cost, label, whole, row_cost = flat(costs), flat(labels), flat(leads), flat(scratch)
    narrow = leads.dtype.type
    n_labels, size = len(leads) - 1, labels.size
    lowest = n_labels * width
    usable = True
    for row in range(len(row_starts)):
        node, at = row_starts[row], (first_pixel + row * width) * pixel_stride
        for k in range(n_labels):
            for x in range(width):
                row_cost[k * width + x] = cost[at + x * pixel_stride + k * label_stride]
            for x in range(width):
                value, so_far = row_cost[k * width + x], row_cost[lowest + x]
                row_cost[lowest + x] = value if (k == 0) | (value < so_far) else so_far
        for k in range(n_labels):
            for x in range(width):
                value, least = row_cost[k * width + x], row_cost[lowest + x]
                lead = np.float64(value) - np.float64(least)
                if costs.itemsize == 8 and lead < 2.0**62:  # Large integers are exact only so.
                    lead = np.float64(value - least)
                inside = label[node + x] >= 0
                usable &= bool(lead >= 0) | (not inside)
                # Masked pixels may hold NaN, and must not move.
                scaled = np.ceil(lead * units)
                scaled = scaled if (scaled > 0) & inside else 0.0
                whole[k * size + node + x] = narrow(scaled if scaled < ceiling else ceiling)
        for x in range(width):
            whole[n_labels * size + node + x] = whole[max(label[node + x], 0) * size + node + x]
    return usable
