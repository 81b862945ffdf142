"""The energy of a labelling."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.grid import Offset, pair_slices
from mrfseg.resources import in_parallel

_FEW_PIXELS, _PIXELS_PER_TASK = 1 << 18, 1 << 16


class PairValues(NamedTuple):
    """What the first and the second pixel of some pairs hold, and one weight or one for each."""

    first: np.ndarray
    second: np.ndarray
    weight: np.ndarray


def energy(
    costs: np.ndarray,
    weights: Mapping[Offset, np.ndarray],
    labels: np.ndarray,
    beta: float = 1,
    tolls: np.ndarray | None = None,
) -> float:
    """The chosen costs, plus beta times the weights of unlike pairs. Whole numbers stay exact.

    `costs` is as `flattened` takes it, and `labels` is C-contiguous, with -1 where masked.
    `tolls` adds to the cost of each label.
    """
    return total_energy(costs, labels, grid_pairs(weights, labels), beta, None, tolls)


def total_energy(
    costs: np.ndarray,
    labels: np.ndarray,
    pairs: Iterable[PairValues],
    beta: float,
    table: np.ndarray | None,
    tolls: np.ndarray | None = None,
) -> float:
    """The same, for any pairs of `labels` and any table of their costs."""
    parts = [partial(pair_energy, pairs, table, masked=bool(labels.min() < 0))]
    for first in range(0, labels.size, _PIXELS_PER_TASK):
        parts.append(partial(_chosen_costs, costs, labels, tolls, first))
    mapped: Callable[..., Iterable[float]] = in_parallel if labels.size > _FEW_PIXELS else map
    paired, *chosen = mapped(call, parts)
    return sum(chosen) + beta * paired


def grid_pairs(weights: Mapping[Offset, np.ndarray], pixels: np.ndarray) -> Iterator[PairValues]:
    for offset, weight in weights.items():
        first, second = pair_slices(pixels.shape, offset)
        yield PairValues(pixels[first], pixels[second], weight)


def pair_energy(pairs: Iterable[PairValues], table: np.ndarray | None, masked: bool) -> float:
    """The weights times the table's entries, or without a table the weights of unlike pairs."""
    total: float = 0
    for first, second, weight in pairs:
        counted = first != second if table is None else np.broadcast_to(weight > 0, first.shape)
        if masked:
            counted = counted & (first >= 0) & (second >= 0)
        if table is not None:
            entries = table.take(first[counted] * len(table) + second[counted])
            total += _total(_products(weight[counted] if weight.ndim else weight, entries))
        elif weight.ndim:
            total += _total(weight[counted])
        else:
            total += weight.item() * int(np.count_nonzero(counted))
    return total


def _products(weights: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """Exact for whole numbers of any size."""
    if "f" in (weights.dtype.kind, entries.dtype.kind):
        return np.multiply(weights, entries, dtype=float)
    largest = max(int(entries.max(initial=0)), -int(entries.min(initial=0)))
    kind = np.int64 if largest * int(weights.max(initial=0)) < 2**63 else object
    return weights.astype(kind) * entries.astype(kind)


def _chosen_costs(
    costs: np.ndarray, labels: np.ndarray, tolls: np.ndarray | None, first: int
) -> float:
    """What the pixels of one task pay, from this flat index on."""
    values, pixel_stride, label_stride = flattened(costs)
    labels = labels.ravel()[first : first + _PIXELS_PER_TASK]
    chosen = np.empty(len(labels), costs.dtype)
    tolls = np.zeros(costs.shape[-1], costs.dtype) if tolls is None else tolls
    _gather(values[first * pixel_stride :], pixel_stride, label_stride, tolls, labels, chosen)
    return _total(chosen)


def flattened(costs: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Costs `(*grid, K)` as they lie in memory, and the steps to the next pixel and the next label.

    They are C-contiguous with their labels last, or first before `np.moveaxis`.
    """
    if costs.flags.c_contiguous:
        return costs.ravel(), costs.shape[-1], 1
    return np.moveaxis(costs, -1, 0).ravel(), 1, costs.size // costs.shape[-1]


def _total(values: np.ndarray) -> float:
    """The sum, exact for whole numbers of any size."""
    if values.dtype.kind == "f":
        return float(values.sum(dtype=np.float64))
    if values.itemsize < 8:
        return int(values.sum(dtype=np.int64))
    return (int((values >> 32).sum()) << 32) + int((values & 0xFFFFFFFF).sum())


@kernel
def _gather(
    costs: np.ndarray,
    pixel_stride: int,
    label_stride: int,
    tolls: np.ndarray,
    labels: np.ndarray,
    chosen: np.ndarray,
) -> None:
    cost, toll, label, paid = flat(costs), flat(tolls), flat(labels), flat(chosen)
    for pixel in range(labels.size):
        own = label[pixel]
        paid[pixel] = 0
        if own >= 0:
            paid[pixel] = cost[pixel * pixel_stride + own * label_stride] + toll[own]
