"""What stays out of a fit: bands that add nothing, and stray extremes."""

import numpy as np

from mrfseg.grid import local_mean

_DEPENDENT_BELOW = 1e-11  # The share of a band's variance that the others leave unexplained.

_FAR, _VERY_FAR = 1, 20  # In ranges of nearly all pixels.
_STRAY_PIXELS = 32


def independent_bands(points: np.ndarray) -> list[int]:
    """The bands of `(C, n)` that are neither constant nor a linear function of earlier ones."""
    varying = np.flatnonzero(np.ptp(points, axis=1))
    if len(varying) < 2:
        return varying.tolist() or [0]
    centred = points[varying] - points[varying].mean(axis=1, keepdims=True)
    centred /= np.abs(centred).max(axis=1, keepdims=True)
    unexplained = np.corrcoef(centred)
    kept = []
    for index, band in enumerate(varying.tolist()):
        if (column := unexplained[index].copy())[index] > _DEPENDENT_BELOW:
            kept.append(band)
            unexplained -= np.outer(column, column) / column[index]
    return kept


def equal_to(bands: list[np.ndarray], value: np.ndarray) -> np.ndarray:
    same = bands[0] == value[0]
    for band, level in zip(bands[1:], value[1:], strict=True):
        same &= band == level
    return same


def outliers(bands: list[np.ndarray], inside: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Pixels far beyond nearly all of `points`, unless they form sizeable patches within reach."""
    far, very_far = np.zeros((2, *inside.shape), bool)
    ranked = np.sort(points, axis=1)
    # Two thirds of a percent at either end; in a small image, up to five pixels.
    margin = max(points.shape[1] // 150, min(points.shape[1] // 50, 5))
    for band, low, high in zip(bands, ranked[:, margin], ranked[:, -1 - margin], strict=True):
        if high > low:
            for beyond, reach in ((far, _FAR * (high - low)), (very_far, _VERY_FAR * (high - low))):
                beyond |= (band < low - reach) | (band > high + reach)
    far &= inside
    if np.count_nonzero(far) <= _STRAY_PIXELS:
        return far
    return far & (very_far | (local_mean(far[None], inside, 1)[0] < 0.5))
