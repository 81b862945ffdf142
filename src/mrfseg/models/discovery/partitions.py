"""The ways to cut a row of cells into classes, by dynamic programming.

A table holds the log weight of every run of cells, at `[first cut, last cut]`. A partition weighs
the product of its classes' weights.
"""

import numpy as np

from mrfseg.models.discovery.cues import runs_of


def table_of(values: np.ndarray, n_cells: int) -> np.ndarray:
    """The candidates' values as a table, minus infinity where there is no run."""
    table = np.full((n_cells + 1, n_cells + 1), -np.inf)
    table[runs_of(n_cells)] = values
    return table


def totals(table: np.ndarray, most: int, combine: np.ufunc = np.logaddexp) -> np.ndarray:
    """`[k, cut]`: the log weight of all partitions into `k` of the cells before the cut.

    With `np.maximum` to combine them, it is that of the best one.
    """
    reached = np.full((most + 1, len(table)), -np.inf)
    reached[0, 0] = 0
    for k in range(most):
        reached[k + 1] = combine.reduce(reached[k, :, None] + table)
    return reached


def best_cuts(table: np.ndarray, k: int) -> np.ndarray:
    """The `k + 1` cuts of the best partition, with both ends."""
    best, cuts = totals(table, k, np.maximum), [len(table) - 1]
    for before in best[-2::-1]:
        cuts.append(int(np.argmax(before + table[:, cuts[-1]])))
    return np.array(cuts[::-1])


def chances(table: np.ndarray, k: int) -> np.ndarray:
    """As a table: the probability that each run is one of `k` classes."""
    before, after = totals(table, k), totals(table[::-1, ::-1].T, k - 1)[::-1, ::-1]
    return np.exp(before[:-1, :, None] + table + after[:, None] - before[-1, -1]).sum(axis=0)


def places(first: np.ndarray, last: np.ndarray, n_cells: int) -> np.ndarray:
    """Where the runs between these cuts stand among all candidates."""
    return first * n_cells - first * (first - 1) // 2 + last - first - 1
