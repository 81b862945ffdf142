"""Labels between the iterations of MAP-ML.

They keep what numbers they can: the loop takes a new number for a changed pixel, and the solver
keeps a flow for each number.
"""

import numpy as np

from mrfseg.components import connected, renumbered
from mrfseg.features.filters import blur
from mrfseg.metrics.table import contingency

_CELL = 8


def one_for_each_region(labels: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """A label for each connected region. A previous label goes to the region that has most."""
    regions, count = connected(labels)
    overlaps = contingency({"regions": regions, "previous": previous}, unscored=-1)
    heirs: dict[int, int] = {}
    for region, label in overlaps.codes.T[np.argsort(-overlaps.counts, kind="stable")].tolist():
        heirs.setdefault(label, region)
    numbers = np.arange(count) + previous.max() + 1
    for label, region in reversed(heirs.items()):
        numbers[region] = label
    return renumbered(regions, numbers)


def gapless(labels: np.ndarray) -> np.ndarray:
    """The highest labels take the numbers that have fallen out of use."""
    used = np.flatnonzero(np.bincount(labels.ravel() + 1)[1:])
    numbers = np.arange(used[-1] + 1)
    numbers[used[used >= len(used)]] = np.setdiff1d(np.arange(len(used)), used)
    return renumbered(labels, numbers)


def nearby(labels: np.ndarray, count: int) -> np.ndarray:
    """Shape `(count, *grid)`: whether a label occurs in a pixel's cell, or in one beside it."""
    rows, columns = (np.arange(length) // _CELL for length in labels.shape)
    present = np.zeros((count + 1, rows[-1] + 1, columns[-1] + 1), bool)  # The last takes -1.
    present[labels, rows[:, None], columns] = True
    return (blur(present[:-1], sigma=0.3) > 0).take(columns, 2).take(rows, 1)
