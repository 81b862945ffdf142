"""The bare solver."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.grid import checked_mask
from mrfseg.potts.forbidden import forbids, solve_forbidding
from mrfseg.potts.graphcut import Minimizer
from mrfseg.potts.matrix import matrix_pairs
from mrfseg.potts.pairs import GridPairs, Pairs
from mrfseg.potts.weights import Weights, by_offset
from mrfseg.resources import check_memory

if TYPE_CHECKING:
    from scipy.sparse import sparray

_MOST_TABLE_LABELS = 46340  # So that an index into the table fits in 32 bits.


class Minimum(NamedTuple):
    labels: np.ndarray
    """Shape `grid` or `(N,)`, int32: an index into the cost axis, or -1 where masked."""
    energy: float
    """The chosen costs plus what the pairs pay; an `int` if all the numbers given are."""


def minimize(
    costs: ArrayLike,
    weights: "Weights | sparray",
    mask: np.ndarray | None = None,
    connectivity: int = 1,
    init: ArrayLike | None = None,
    *,
    pair_costs: ArrayLike | None = None,
) -> Minimum:
    """Label a grid or a graph at the least cost: exactly for two labels, by expansion for more.

    Parameters
    ----------
    costs : shape `(*grid, K)`, or `(N, K)` for a graph; integer or float. Infinity forbids a label.
    weights : the weight of each pair of neighbours. For a grid: one number; or one array for each
        axis, shaped like `np.diff(labels, axis=a)`; or `{offset: array}`, each array shorter than
        the grid by the offset, or of the grid's shape and read at the pair's first pixel. For a
        graph: a SciPy sparse matrix `(N, N)`, in which each entry is a pair. An entry and its
        mirror image count once, so a symmetric matrix means the same as its upper triangle.
    mask : shape `grid`. Pixels where it is false take no part, and get label -1.
    connectivity : with one weight, the most axes along which neighbours may differ.
    init : shape `grid`, the labels to start from.
    pair_costs : shape `(K, K)`. The pair `p`, `p + offset`, or the pair of row `p` and a column,
        pays its weight times the entry in the row of `p`'s label and the column of the other's.
        Infinity forbids two labels to touch. Left out, unlike labels pay 1 and like ones 0.

    Returns
    -------
    `labels` and their `energy`. If the table is a metric, no expansion move improves them. With two
    labels they are the minimum, unless the diagonal sums to more than the other two entries.

    Examples
    --------
    >>> minimize([[[0, 5], [2, 1], [0, 5]]], 3).labels
    array([[0, 0, 0]], dtype=int32)
    >>> steps = [[0, 1, 4], [1, 0, 1], [4, 1, 0]]
    >>> minimize([[0, 9, 9], [0, 1, 0], [9, 9, 0]], 1, pair_costs=steps)
    Minimum(labels=array([0, 1, 2], dtype=int32), energy=3)
    """
    costs = np.asarray(costs)
    if costs.ndim not in (2, 3, 4) or costs.size == 0:
        raise InputError(
            f"costs must have shape (*grid, K), with 1 to 3 grid axes, none empty: {costs.shape}"
        )
    if costs.dtype.kind not in "biuf":
        raise InputError(f"costs must be real numbers, not {costs.dtype}")
    shape, n_labels = costs.shape[:-1], costs.shape[-1]
    check_memory(4 * costs.size, f"a graph cut on costs of shape {costs.shape}")
    mask = checked_mask(mask, shape)
    start = None if init is None else _checked_start(np.asarray(init), shape, n_labels, mask)
    table = None if pair_costs is None else _checked_table(np.asarray(pair_costs), n_labels)
    pairs: Pairs
    if hasattr(weights, "tocsr"):  # Importing SciPy to ask it would slow down every grid.
        pairs = matrix_pairs(weights, costs, mask, connectivity)
    else:
        directed = table is not None and not np.array_equal(table, table.T)
        pairs = GridPairs(shape, by_offset(weights, shape, connectivity, directed), mask)
    costs = np.require(costs, _compiled_type(costs), ["C", "A"])
    if table is not None and forbids(table):
        found = solve_forbidding(pairs, table, costs, start)
    else:
        found = Minimizer(pairs, table).solve(costs, start)
    return Minimum(found.labels, found.energy)


def _checked_table(table: np.ndarray, n_labels: int) -> np.ndarray:
    if table.shape != (n_labels, n_labels):
        raise InputError(
            f"pair_costs has shape {table.shape}, but {n_labels} labels need {(n_labels,) * 2}"
        )
    if n_labels > _MOST_TABLE_LABELS:
        raise InputError(f"pair_costs may have up to {_MOST_TABLE_LABELS} labels, not {n_labels}")
    if table.dtype.kind not in "biuf":
        raise InputError(f"pair_costs must be real numbers, not {table.dtype}")
    if faults := np.argwhere(~(table > -np.inf)).tolist():
        raise InputError(f"pair_costs{faults[0]} is {table[tuple(faults[0])]}")
    if table.min() == np.inf:
        raise InputError("no labelling has a finite energy: every entry of pair_costs is infinite")
    return np.ascontiguousarray(table, _compiled_type(table))


def _compiled_type(costs: np.ndarray) -> type:
    kinds: tuple[type, ...] = (np.int32, np.int64, np.float32)
    if costs.dtype.kind == "u" and costs.itemsize == 8 and costs.max() < 2**63:
        return np.int64
    return next((kind for kind in kinds if np.can_cast(costs.dtype, kind)), np.float64)


def _checked_start(
    init: np.ndarray, shape: tuple[int, ...], n_labels: int, mask: np.ndarray | None
) -> np.ndarray:
    if init.shape != shape:
        raise InputError(f"init has shape {init.shape}, but the grid has {shape}")
    if init.dtype.kind not in "biu":
        raise InputError(f"init must hold whole numbers, not {init.dtype}")
    used = init if mask is None else init[mask]
    for extreme in (used.min(initial=0), used.max(initial=0)):
        if not 0 <= extreme < n_labels:
            raise InputError(f"init holds label {extreme}, but labels run from 0 to {n_labels - 1}")
    return init.astype(np.int32)
