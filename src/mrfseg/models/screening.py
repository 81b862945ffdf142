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
    # Far pixels, such as a code for no data, are drawn in along their line to a usual one. That
    # keeps any linear relation, and they would otherwise make all bands look alike.
    points = points[np.ix_(varying, np.unique(keys_of(points), return_index=True)[1])]
    offsets = points - points[:, [points.shape[1] // 2]]
    sizes = np.abs(offsets)
    offsets /= np.maximum(np.median(sizes, axis=1), 1e-12 * sizes.max(axis=1) + 1e-300)[:, None]
    offsets /= np.maximum(np.abs(offsets).max(axis=0), 1)
    offsets /= np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-300
    unexplained = offsets @ offsets.T
    kept = []
    for index, band in enumerate(varying.tolist()):
        if (column := unexplained[index].copy())[index] > _DEPENDENT_BELOW:
            kept.append(band)
            unexplained -= np.outer(column, column) / column[index]
    return kept


def keys_of(points: np.ndarray) -> np.ndarray:
    """One number for each of the points `(C, n)`, which keeps different points apart."""
    return np.sqrt(np.arange(1, len(points) + 1)) @ points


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
