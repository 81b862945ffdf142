"""How strongly a classifier's output should be smoothed, judged on `speckle.sample_blocks`.

Labels are its likeliest classes, and -1 where masked. The constants are from `benchmarks.refine`.
"""

import math
from collections.abc import Iterable

import numpy as np

from mrfseg.jobs.refine.speckle import MARGIN, Speckle, island_share, roughness, shifted
from mrfseg.labelling import likeliest

DOUBT = 0.02
"""Added to each probability: a forest's zero means "no vote", not "impossible"."""

_STEP_PERCENTILE = 99.9  # A few hot pixels must not make every other edge look faint.
_LEAD_SAMPLE = 8192


def noise_level(speckle: Speckle, labels: np.ndarray) -> float:
    """From 0, where the boundaries look real, to 1, where most look like noise."""
    white = _ramp(speckle.specks, 0.26, 0.38)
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


def bearable_strength(speckle: Speckle, misfit: float) -> float:
    """Without noise: a quarter of the weights around a pixel that structures this fine can bear."""
    most = min(max(-0.65 * math.log(1.8 * max(speckle.density, 1e-3)), 0.1), 1.15)
    # And none of that, unless there are specks to remove or boundaries to move.
    return most * max(_ramp(speckle.specks, 0.025, 0.07), misfit)


def needed_strength(speckle: Speckle, labels: np.ndarray, lead: float) -> float:
    """With noise: enough for the neighbours to outvote a pixel of the usual confidence."""
    ndim = labels.ndim - 1
    # Unless the noise is heavy, some roughness is thin structure, and volumes have more of that.
    relief = 0.19 * (ndim - 1) * _ramp(speckle.specks, 0.7, 0.45)
    # Dense roughness that specks do not explain is errors in clumps, which back each other up.
    unexplained = _ramp(roughness(labels) - speckle.specks, 0.34 if ndim < 3 else 0.37, 0.39)
    clumping = min(
        unexplained, _ramp(speckle.specks, 0.47, 0.42), _ramp(speckle.density, 0.28, 0.35)
    )
    return (1.2 - relief) * (1 + 0.35 * clumping) * math.sqrt(lead)


def offsets_and_lead(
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
    expected = sample.mean(1, dtype=float) + DOUBT
    picked = np.bincount(likeliest(sample), minlength=len(sample)) / sample.shape[1] + DOUBT
    lost = np.log(picked / expected)
    offsets = noise * np.maximum(lost - lost.max(), np.log(expected / expected.max()))
    scores = np.sort(np.log(sample[:, :: sample.shape[1] // _LEAD_SAMPLE | 1].T + DOUBT) - offsets)
    return offsets, float(np.mean(scores[:, -1] - scores[:, -2]))


def edges(bands: Iterable[np.ndarray], used: np.ndarray) -> tuple[tuple[float, ...], np.ndarray]:
    """Scales that give all bands that vary an equal say, and the scaled bands' squared steps.

    There are no scales if none varies.
    """
    spreads, total = [], np.zeros((), np.float32)
    for band in bands:
        steps = _steps(band, used)
        unpadded = (steps > 0).any(tuple(range(used.ndim)))
        counted = steps[unpadded & ~np.isnan(steps)]
        spread = 0.0
        if len(counted):
            limit = np.percentile(counted, _STEP_PERCENTILE) or np.inf
            spread = float(np.minimum(counted, limit).mean())
            total = total + steps / spread
        spreads.append(spread)
    if not (varying := np.count_nonzero(spreads)):
        return (), total
    scales = tuple(spread and 1 / math.sqrt(2 * varying * spread) for spread in spreads)
    return scales, total / (2 * varying)


def misfit(planes: np.ndarray, labels: np.ndarray, steps: np.ndarray) -> float:
    """From 0 to 1, how sure it is that the boundaries miss the `edges` of the image."""
    used = labels >= 0
    boundary = _steps(labels, used) > 0
    if not boundary.any():
        return 0
    flatness = np.exp(-steps[boundary]).mean()
    # A classifier whose probabilities hardly jump at a boundary does not know just where it is.
    jump = np.sqrt(sum(_steps(plane, used)[boundary] for plane in planes) / 2).mean()
    # But a boundary on a faint edge is well placed, if that is the strongest edge nearby.
    on_ridge = [
        (along > np.roll(along, shift, axis))[boundary[axis]]
        for axis, along in enumerate(steps)
        for shift in (-MARGIN, MARGIN)
    ]
    astray = _ramp(np.concatenate(on_ridge).mean(), 0.65, 0.6)
    return min(max(_ramp(flatness, 0.55, 0.65), _ramp(jump, 0.3, 0.15)), astray)


def _steps(blocks: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Squared steps to the next pixel on each axis, as `(axes, *sides, count)`; NaN if masked."""
    values = np.where(used, blocks, np.float64("nan"))
    ahead = np.stack([shifted(values, axis, 1) for axis in range(blocks.ndim - 1)])
    return np.square(ahead - shifted(values))


def _ramp(value: float, zero_at: float, one_at: float) -> float:
    return min(max(float(value - zero_at) / (one_at - zero_at), 0.0), 1.0)
