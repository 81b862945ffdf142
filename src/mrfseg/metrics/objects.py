"""Scores of separate objects, such as nuclei: how many were found, missed and invented."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.metrics.table import contingency


class ObjectScores(NamedTuple):
    f1: float
    """1 where neither image has an object, as are precision and recall where they count none."""
    precision: float
    recall: float
    matched: int
    true_objects: int
    found_objects: int
    mean_iou: float
    """Of the matched pairs; NaN if there are none."""


def object_scores(truth: ArrayLike, labels: ArrayLike, *, iou: float = 0.5) -> ObjectScores:
    """Pair the objects of two images one to one, wherever they overlap enough.

    Parameters
    ----------
    truth, labels
        Of one shape, with a number for each object and 0 for the background.
    iou
        The least intersection over union of a pair.

    Returns
    -------
    The F1 score, and the counts behind it.

    >>> object_scores([1, 1, 0, 2, 2], [5, 5, 0, 0, 0]).recall
    0.5
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    if not 0 < iou <= 1:
        raise InputError(f"iou must lie above 0 and at most at 1, not {iou}")
    codes, counts = contingency({"the truth": truth, "labels": labels})
    rows, columns = (np.unique(code, return_inverse=True)[1] for code in codes)
    unions = np.bincount(rows, counts)[rows] + np.bincount(columns, counts)[columns] - counts
    close = codes.all(axis=0) & (counts >= iou * unions)
    overlaps = (counts / unions)[close]
    pairs = csr_array(
        (overlaps, (rows[close], columns[close])), (rows.max() + 1, columns.max() + 1)
    )
    paired = maximum_bipartite_matching(pairs, "column")[rows[close]] == columns[close]
    hits = int(paired.sum())
    true_count, count = (int(np.count_nonzero(np.unique(code))) for code in codes)
    return ObjectScores(
        f1=2 * hits / (true_count + count) if true_count + count else 1.0,
        precision=hits / count if count else 1.0,
        recall=hits / true_count if true_count else 1.0,
        matched=hits,
        true_objects=true_count,
        found_objects=count,
        mean_iou=float(overlaps[paired].mean()) if hits else np.nan,
    )
