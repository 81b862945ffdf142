"""Turning costs and weights of any size into the whole numbers that the max-flow works in.

`costs` has shape `(*grid, K)` here, and is C-contiguous with its labels either first or last.
"""

import math
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.errors import InputError
from mrfseg.lanes.aligned import aligned_zeros
from mrfseg.potts.energy import flattened
from mrfseg.potts.pairs import Pairs
from mrfseg.resources import in_parallel

_NARROW: np.dtype = np.dtype(np.int32)
_WIDE: np.dtype = np.dtype(np.int64)
_SAMPLE = 2048
_WEIGHT_BITS = 26  # For all of a pixel's weights, which leaves room for its costs and for `tied`.
_PENALTY_BITS = 56  # Likewise, in 64 bits.
_FEWEST_UNITS = 1 << 12  # In a typical weight or cost gap; with fewer, 64 bits are used.
_FEWEST_ENTRY_UNITS = 1 << 20  # An entry's error is the same for every pair, so it adds up.
_MOST_ENTRY_UNITS = 1 << 44
_FEWEST_INTEGER_UNITS = 2  # So that half a weight is whole.
_MOST_UNITS = 2.0**1000  # Without weights, any difference in cost must decide.
_PIECE = 256  # So many pixels are rounded at a time, in the cache.
_PIECES_PER_TASK = 256


class Precision(NamedTuple):
    dtype: np.dtype
    units: float
    """To one of cost: a power of two, and the product of the weights' units and the table's."""
    weight_units: float
    table: np.ndarray | None = None
    """In its units, from 0 up. A forbidden entry is minus half its penalty."""

    @classmethod
    def narrowest(
        cls, costs: np.ndarray, pairs: Pairs, table: np.ndarray | None, slack: float
    ) -> "Precision":
        """In the narrowest type that is precise enough, for the arguments of `Minimizer`."""
        entries, forbidden = _entries(table, pairs, slack)
        heaviest = pairs.heaviest_pixel() * (float(entries.max()) or 1)
        if not math.isfinite(heaviest):
            raise InputError("the weights around one pixel add up to more than a float can hold")
        if heaviest == 0:
            return cls(_NARROW, _MOST_UNITS, 0)
        units = math.ldexp(1, min(_WEIGHT_BITS - math.frexp(heaviest)[1], 980))
        dtype, penalty = _NARROW, 0
        entry_units, serves = _entry_units(units, costs, pairs, entries)
        if forbidden.any() or not serves:
            dtype, units = _WIDE, units * 2**32
            if forbidden.any():
                penalty = 1 << _PENALTY_BITS - pairs.most_neighbours().bit_length()
                units = min(units if entries.any() else _MOST_UNITS, _power_below(penalty, slack))
            entry_units, _ = _entry_units(units, costs, pairs, entries)
        if table is None:
            return cls(dtype, units, units)
        whole = np.where(forbidden, -penalty, np.rint(entries * entry_units).astype(dtype))
        return cls(dtype, units, units / entry_units if entries.any() else 0, whole)

    def halves(self, weight: np.ndarray) -> np.ndarray:
        """Half of each weight, rounded. Where the table forbids pairs, none vanishes."""
        half = self.weight_units / 2
        if weight.dtype.kind != "f" and half >= 1:
            return np.multiply(weight, int(half), dtype=self.dtype, casting="unsafe")
        halves = np.rint(np.multiply(weight, half, dtype=float)).astype(self.dtype)
        forbids = self.table is not None and self.table.min() < 0
        return np.maximum(halves, weight > 0) if forbids else halves

    def leads(self, costs: np.ndarray, beta: float, pairs: Pairs, labels: np.ndarray) -> np.ndarray:
        """By node, each cost's lead over the pixel's lowest; last, that of the node's label.

        They are divided by `beta`, so that the weights can stay as they are.
        """
        planes, rows = costs.shape[-1] + 1, pairs.rows
        leads = aligned_zeros((planes, len(labels)), self.dtype)
        # A label dearer than all of a pixel's weights is never chosen, however much dearer it is.
        ceiling = float(1 << 8 * self.dtype.itemsize - 4)
        units = self.units / beta if beta else _MOST_UNITS
        pieces = len(rows.starts) * -(-rows.width // _PIECE)
        per_task = _PIECES_PER_TASK * max(_PIECE // rows.width, 1)

        def fill(first: int) -> bool:
            task = (*rows, first, min(first + per_task, pieces))
            scratch = np.empty((planes, _PIECE), costs.dtype)
            return _round_leads(*flattened(costs), *task, labels, units, ceiling, leads, scratch)

        if not all(in_parallel(fill, range(0, pieces, per_task))):
            raise InputError(cost_fault(costs, pairs.labels(labels) >= 0))
        return leads


def _entries(table: np.ndarray | None, pairs: Pairs, slack: float) -> tuple[np.ndarray, np.ndarray]:
    """The table less its lowest entry, with 0 for those that are forbidden; and which they are."""
    if table is None:
        return np.ones(1), np.zeros(1, bool)
    entries = np.subtract(table, table.min(), dtype=float if table.dtype.kind == "f" else object)
    entries, forbidden = entries.astype(float), np.zeros(table.shape, bool)
    if slack < math.inf:
        weights = [each.astype(float) for each in pairs.weights]
        lightest = min([each.min(initial=math.inf, where=each > 0) for each in weights], default=1)
        forbidden = entries > 2 * slack / lightest
    return np.where(forbidden, 0, entries), forbidden


def _entry_units(
    units: float, costs: np.ndarray, pairs: Pairs, entries: np.ndarray
) -> tuple[float, bool]:
    """The table's share of `units`, and whether that leaves enough for all numbers."""
    exact = next((2.0**bits for bits in range(9) if not (entries * 2**bits % 1).any()), math.inf)
    whole_weights = all(each.dtype.kind != "f" for each in pairs.weights)
    most = units / _FEWEST_INTEGER_UNITS
    if whole_weights and exact <= most and costs.dtype.kind != "f":
        return exact, True
    entry, costs_served = _typical(entries), _typical_gap(costs) * units >= _FEWEST_UNITS
    if not entries.any():
        return 1, costs_served
    if whole_weights and (exact <= most or most * entry >= _FEWEST_ENTRY_UNITS):
        return min(exact, most), costs_served
    sample = np.concatenate([each.flat[:: each.size // _SAMPLE | 1] for each in pairs.weights])
    weight, share = _typical(sample), 1.0
    if entries.size > 1:
        # A typical entry gets as many units as a typical weight, unless either would overflow.
        even = math.sqrt(units * weight * entry)
        even = max(min(even, _MOST_ENTRY_UNITS * (entry / entries.max())), entry / entries.max())
        share = min(exact, _power_below(even, entry))
    fine = share == exact or share * entry >= _FEWEST_ENTRY_UNITS
    return share, costs_served and fine and weight * units / share >= _FEWEST_UNITS


def _power_below(dividend: float, divisor: float) -> float:
    """A power of two that is a little less than the quotient."""
    return math.ldexp(1, min(math.frexp(dividend)[1] - math.frexp(divisor)[1] - 1, 980))


def _typical_gap(costs: np.ndarray) -> float:
    """Between a pixel's two cheapest labels."""
    by_pixel = costs.reshape(-1, costs.shape[-1])
    ranked = np.sort(by_pixel[:: len(by_pixel) // _SAMPLE | 1].astype(float))
    with np.errstate(invalid="ignore", over="ignore"):
        return _typical(ranked[:, 1:2] - ranked[:, :1])


def mostly_tied(costs: np.ndarray, labels: np.ndarray | None = None) -> bool:
    """Whether most rows of costs `(N, K)` prefer no label, as where there are only seeds.

    Rows whose `labels` are negative are masked.
    """
    some = slice(None, None, len(costs) // 256 | 1)
    tied = (costs[some] == costs[some, :1]).all(axis=1)
    tied = tied if labels is None else tied[labels[some] >= 0]
    return bool(2 * np.count_nonzero(tied) > len(tied))


def _typical(values: np.ndarray) -> float:
    positive = np.sort(values[values > 0])
    return float(positive[len(positive) // 2]) if len(positive) else math.inf


def cost_fault(costs: np.ndarray, inside: np.ndarray) -> str:
    """Name a pixel that has no finite lowest cost."""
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
    row_width: int,
    row_starts: np.ndarray,
    order: np.ndarray | None,
    first_piece: int,
    end_piece: int,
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
    lowest, per_row = n_labels * _PIECE, -(-row_width // _PIECE)
    usable = True
    for piece in range(first_piece, end_piece):
        row, column = piece // per_row, piece % per_row * _PIECE
        node, at = row_starts[row] + column, row * row_width + column
        width = min(_PIECE, row_width - column)
        for k in range(n_labels):
            for x in range(width):
                pixel = at + x if order is None else flat(order)[at + x]
                row_cost[k * _PIECE + x] = cost[pixel * pixel_stride + k * label_stride]
            for x in range(width):
                value, so_far = row_cost[k * _PIECE + x], row_cost[lowest + x]
                row_cost[lowest + x] = value if (k == 0) | (value < so_far) else so_far
        for k in range(n_labels):
            for x in range(width):
                value, least = row_cost[k * _PIECE + x], row_cost[lowest + x]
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
