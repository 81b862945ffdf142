"""How much smoothing the specks in a classifier's output call for.

Labels are its likeliest classes, and -1 where masked. The constants are from `benchmarks.refine`.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from mrfseg.jobs.refine.speckle import Speckle, in_blocks, island_share, measure_speckle, roughness
from mrfseg.labelling import likeliest

PROBABILITY_FLOOR = 0.02
"""Added to each probability: a forest's zero means "no vote", not "impossible"."""

_MARGIN_SAMPLE = 8192


class Despeckling(NamedTuple):
    beta: float
    """In nats, as it would be with four neighbours."""
    offsets: np.ndarray
    """What to add to each class's costs."""
    whiteness: float
    """From 0 to 1, how sure it is that the errors fall pixel by pixel."""

    @classmethod
    def of(cls, planes: np.ndarray, labels: np.ndarray) -> Self:
        """Judge windows of labels `(n, *sides)`, with their probabilities."""
        ndim = labels.ndim - 1
        blocks = in_blocks(labels, ndim, -1)
        speckle = measure_speckle(blocks)
        if not (noise := _noise_level(speckle, blocks)):
            return cls(_harmless_beta(speckle), np.zeros(len(planes)), 0)
        offsets, margin = _offsets_and_margin(in_blocks(planes, ndim, 0), blocks, noise)
        needed = _needed_beta(speckle, blocks, margin)
        beta = (1 - noise) * _harmless_beta(speckle) + noise * needed
        return cls(beta, offsets, _whiteness(speckle))


def _whiteness(speckle: Speckle) -> float:
    return _ramp(speckle.specks, 0.26, 0.38)


def _noise_level(speckle: Speckle, labels: np.ndarray) -> float:
    """From 0, where the boundaries look real, to 1, where most look like noise."""
    white = _whiteness(speckle)
    # Real dots are islands too, but they come without specks.
    speckled = _ramp(speckle.specks, 0.045, 0.1)
    if white >= speckled:
        return white
    # Correlated errors form islands. In a volume, those join up by their corners.
    if labels.ndim - 1 < 3:
        islands = _ramp(island_share(labels, connectivity=2), 0.35, 0.5)
    else:
        islands = _ramp(island_share(labels, connectivity=1), 0.22, 0.28)
    return max(white, min(speckled, islands))


def _harmless_beta(speckle: Speckle) -> float:
    """The beta for input without noise: the most that structures this fine can bear."""
    most = min(max(-0.65 * math.log(1.8 * max(speckle.density, 1e-3)), 0.1), 1.15)
    # And none of that, unless there are specks to remove.
    return most * _ramp(speckle.specks, 0.025, 0.07)


def _needed_beta(speckle: Speckle, labels: np.ndarray, margin: float) -> float:
    """The beta for noisy input, at which neighbours outvote a pixel of the usual confidence."""
    ndim = labels.ndim - 1
    # Unless the noise is heavy, some roughness is thin structure, and volumes have more of that.
    relief = 0.19 * (ndim - 1) * _ramp(speckle.specks, 0.7, 0.45)
    # Dense roughness that specks do not explain is errors in clumps, which back each other up.
    unexplained = _ramp(roughness(labels) - speckle.specks, 0.34 if ndim < 3 else 0.37, 0.39)
    clumping = min(
        unexplained, _ramp(speckle.specks, 0.47, 0.42), _ramp(speckle.density, 0.28, 0.35)
    )
    return (1.2 - relief) * (1 + 0.35 * clumping) * math.sqrt(margin)


def _offsets_and_margin(
    planes: np.ndarray, labels: np.ndarray, noise: float
) -> tuple[np.ndarray, float]:
    """What to add to each class's costs, and the mean lead of the best class, in nats.

    A doubtful classifier that knows a class to be rare seldom picks it. Smoothing would count that
    rarity again at every pixel and erase the class, so the offsets give back what it lost.
    """
    within, used = tuple(range(labels.ndim - 1)), labels >= 0
    mixed_blocks = (labels != labels.max(within)).any(within, where=used)
    sample = planes[:, used & mixed_blocks]
    if not sample.size:
        return np.zeros(len(sample)), 0
    expected = sample.mean(1, dtype=float) + PROBABILITY_FLOOR
    picked = (
        np.bincount(likeliest(sample), minlength=len(sample)) / sample.shape[1] + PROBABILITY_FLOOR
    )
    lost = np.log(picked / expected)
    offsets = noise * np.maximum(lost - lost.max(), np.log(expected / expected.max()))
    scores = np.sort(
        np.log(sample[:, :: sample.shape[1] // _MARGIN_SAMPLE | 1].T + PROBABILITY_FLOOR) - offsets
    )
    return offsets, float(np.mean(scores[:, -1] - scores[:, -2]))


def _ramp(value: float, zero_at: float, one_at: float) -> float:
    return min(max(float(value - zero_at) / (one_at - zero_at), 0.0), 1.0)
