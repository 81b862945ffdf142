"""The best way to cut a row of cells into classes, by dynamic programming."""

import numpy as np


def table_of(scores: np.ndarray, n_cells: int) -> np.ndarray:
    """Candidates' scores as a table `[first cut, last cut]`, minus infinity where there is none."""
    table = np.full((n_cells + 1, n_cells + 1), -np.inf)
    table[np.triu_indices(n_cells + 1, 1)] = scores
    return table


def totals(table: np.ndarray, most: int) -> np.ndarray:
    """`[k, cut]`: the best sum of scores for `k` classes that cover all cells before the cut."""
    best = np.full((most + 1, len(table)), -np.inf)
    best[0, 0] = 0
    for k in range(most):
        best[k + 1] = (best[k, :, None] + table).max(axis=0)
    return best


def best_cuts(table: np.ndarray, k: int) -> np.ndarray:
    """The `k + 1` cuts of the best partition, with both ends."""
    best, cuts = totals(table, k), [len(table) - 1]
    for before in best[-2::-1]:
        cuts.append(int(np.argmax(before + table[:, cuts[-1]])))
    return np.array(cuts[::-1])


def best_with(table: np.ndarray, k: int) -> np.ndarray:
    """For each candidate, the sum of the best partition into `k` that has it as a class."""
    before, after = totals(table, k - 1), totals(table[::-1, ::-1].T, k - 1)[::-1, ::-1]
    return table + (before[:, :, None] + after[:, None]).max(axis=0)


def places(first: np.ndarray, last: np.ndarray, n_cells: int) -> np.ndarray:
    """Where the runs between these cuts stand among all candidates."""
    return first * n_cells - first * (first - 1) // 2 + last - first - 1
