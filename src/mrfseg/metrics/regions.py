"""Scores of a partition into regions, whose numbers mean nothing (Arbelaez et al. 2011)."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.metrics.table import Table, contingency


class RegionScores(NamedTuple):
    """Each is a mean over the truths."""

    pri: float
    """Probabilistic Rand index: the share of pixel pairs that both join or both split."""
    voi: float
    """Variation of information, in bits. Lower is better."""
    covering: float
    """Each true region's best intersection over union, weighted by its area."""


def region_scores(
    truths: ArrayLike | Iterable[ArrayLike], labels: ArrayLike, *, unscored: int | None = None
) -> RegionScores:
    """Score `labels` against one truth of the same shape, or several.

    Every value is a region, 0 included, whether or not its pixels are connected. Pixels are left
    out where a truth is `unscored`.

    >>> region_scores([[[1, 1, 2, 2]]], [[7, 7, 7, 7]])
    RegionScores(pri=0.333..., voi=1.0, covering=0.5)
    """
    labels = np.asanyarray(labels)
    several: Any = truths
    if not isinstance(several, np.ndarray):
        several = list(several) if isinstance(several, Iterable) else [several]
    if len(several) == 0:
        raise InputError("there is no truth to score against")
    if np.ndim(several[0]) == labels.ndim - 1:
        several = [truths]
    scores = [
        _score(contingency({"the truth": truth, "labels": labels}, unscored)) for truth in several
    ]
    return RegionScores(*np.mean(scores, axis=0).tolist())


def _score(table: Table) -> RegionScores:
    overlaps = table.counts.astype(np.float64)  # Their squares overflow int64 on large volumes.
    true_regions, regions = (np.unique(code, return_inverse=True)[1] for code in table.codes)
    true_areas = np.bincount(true_regions, overlaps)
    true_area, area = true_areas[true_regions], np.bincount(regions, overlaps)[regions]
    pixels = float(overlaps.sum())
    disputed_pairs = float(overlaps @ (true_area + area - 2 * overlaps))
    best_overlap = np.zeros(len(true_areas))
    np.maximum.at(best_overlap, true_regions, overlaps / (true_area + area - overlaps))
    return RegionScores(
        pri=1 - disputed_pairs / max(pixels * (pixels - 1), 1),
        voi=float(overlaps @ np.log2(true_area * area / overlaps**2)) / pixels,
        covering=float(true_areas @ best_overlap) / pixels,
    )
