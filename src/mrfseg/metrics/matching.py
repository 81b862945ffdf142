"""Which true class each label stands for."""

from typing import Literal

import numpy as np

from mrfseg.errors import InputError
from mrfseg.resources import check_memory

Match = Literal["one-to-one", "many-to-one"] | None


def cross(rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A dense square table of the counts, from each cell's row and column index."""
    size = int(max(rows.max(), columns.max())) + 1
    check_memory(32 * size**2, f"a confusion matrix of {size} classes (are these regions?)")
    return np.bincount(rows * size + columns, counts, size**2).reshape(size, size).astype(np.int64)


def matched(
    truth: np.ndarray, labels: np.ndarray, counts: np.ndarray, match: Match, unscored: int | None
) -> tuple[np.ndarray, dict[int, int]]:
    """Renumber the cells' labels for the highest accuracy. Also returns `{old: new}`.

    The label `unscored` means "no answer" and stays. Labels that a one-to-one match leaves over
    get the lowest numbers that are free.
    """
    if match not in (None, "one-to-one", "many-to-one"):
        raise InputError(f"match must be 'one-to-one' or 'many-to-one', not {match!r}")
    answered = labels != unscored
    if match is None or not answered.any():
        return labels, {}
    classes, rows = np.unique(truth[answered], return_inverse=True)
    old, columns = np.unique(labels[answered], return_inverse=True)
    overlaps = cross(rows, columns, counts[answered])[: len(classes), : len(old)]
    if match == "many-to-one":
        new = classes[overlaps.argmax(axis=0)]
    else:
        from scipy.optimize import linear_sum_assignment

        chosen_rows, chosen_columns = linear_sum_assignment(overlaps, maximize=True)
        left_over = np.isin(np.arange(len(old)), chosen_columns, invert=True)
        taken = np.r_[np.unique(truth), unscored or 0]
        free = np.setdiff1d(np.arange(1, len(taken) + len(old) + 1), taken)
        new = free[np.cumsum(left_over) - 1]
        new[chosen_columns] = classes[chosen_rows]
    renumbered = labels.copy()
    renumbered[answered] = new[columns]
    return renumbered, dict(zip(old.tolist(), new.tolist(), strict=True))
