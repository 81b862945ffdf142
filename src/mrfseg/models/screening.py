"""What stays out of a fit: bands that add nothing, constant padding, and stray extremes."""

import numpy as np

from mrfseg.grid import local_mean, neighbour_offsets, pair_slices

_DEPENDENT_BELOW = 1e-11  # The share of a band's variance that the others leave unexplained.

# A constant is this many times as common as the values beside it; fewer suffice at either end.
_SPIKE_INSIDE, _SPIKE_AT_END = 40, 15
_SPIKE_SHARE, _SPIKE_PIXELS = 0.001, 16
_MOST_CONSTANTS = 4
_FEW_VALUES = 12  # With no more than these, every value towers.
_COHERENT = 0.6
_GAP_WIDTH = 0.25  # In standard deviations.
_GAP_SHARE = 0.02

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


def constants(
    bands: list[np.ndarray], inside: np.ndarray, points: np.ndarray, n_classes: int
) -> np.ndarray:
    """Values `(n, C)` that tower over the histogram of `points` and fill whole areas."""
    brightness = points.sum(axis=0)
    levels, counts = np.unique(brightness, return_counts=True)
    found = []
    if len(counts) > max(_FEW_VALUES, 2 * n_classes):
        framed = np.pad(counts, 2)
        beside = np.max([framed[:-4], framed[1:-3], framed[3:-1], framed[4:]], axis=0)
        needed = np.pad(np.full(len(counts) - 2, _SPIKE_INSIDE), 1, constant_values=_SPIKE_AT_END)
        fewest = max(_SPIKE_SHARE * counts.sum(), _SPIKE_PIXELS)
        spikes = counts > np.maximum(needed * beside, fewest)
        for level in levels[spikes][np.argsort(-counts[spikes])][:_MOST_CONSTANTS]:
            value = points[:, np.argmax(brightness == level)]
            if _coherence(equal_to(bands, value) & inside, inside) > _COHERENT:
                found.append(value)
    return np.reshape(found, (-1, len(bands)))


def _coherence(region: np.ndarray, inside: np.ndarray) -> float:
    """The chance that the neighbour of a pixel of the region is in it too."""
    within = touching = 0
    for offset in neighbour_offsets(region.ndim, 1):
        first, second = pair_slices(region.shape, offset)
        within += int(np.count_nonzero(region[first] & region[second]))
        touching += int(np.count_nonzero(region[first] & inside[second]))
    return within / max(touching, 1)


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


def stands_apart(value: np.ndarray, share: float, points: np.ndarray) -> bool:
    """Whether a gap parts `points` from a value that is `share` times as common as all of them.

    Saturation, the clipped end of some class, has no such gap.
    """
    near = np.abs(points - value[:, None]) <= _GAP_WIDTH * points.std(axis=1, keepdims=True)
    return bool(near.all(axis=0).mean() < _GAP_SHARE * share)
