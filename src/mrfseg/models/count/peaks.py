"""Classes as peaks in the density of the levels of flat patches."""

import numpy as np

from mrfseg.models.count.patches import Noise, Patches
from mrfseg.models.kmeans import squared_distances

# Thin patches may be mixed pixels, and small ones noise.
_PIXELS_PER_INTERIOR = 6
_HALF_TRUSTED_SAMPLES = 8

# The variance of a patch's kernel: shares of the noise's, and then of the whole image's.
_NOISE_SHARE, _UNSURE_NOISE_SHARE, _IMAGE_SHARE = 0.09, 0.7, 0.06**2

_MOST_PEAKS = 40
_PROBES = np.array([0, 0.3, 0.5, 0.7, 1])  # Along the line between two peaks.
_HIGHEST_PASS = 0.65  # Of the lower peak.
_LEAST_DEPTH = 2.5  # In square roots of counts, whose chance variation is 0.5.

_SHADES_WITHIN = 3.5  # Sigmas.
_HIGHEST_DIP = 0.7  # Of the count at the lower level.


def patch_peaks(patches: Patches, noise: Noise, points: np.ndarray) -> np.ndarray:
    """Levels `(K, C)`, the main one first. `points` are some of the image's pixels."""
    levels, variances, sizes = patches.levels, patches.variances, patches.sizes
    weights = np.minimum(sizes, _PIXELS_PER_INTERIOR * patches.interiors + 1e-3)
    weights *= sizes / (sizes + _HALF_TRUSTED_SAMPLES * noise.area)
    # Patches cut from smooth noise vary less than the noise does.
    implied = 1 / (1 - noise.correlation)
    widths = np.sqrt(variances * np.maximum(variances, implied))
    widths *= _NOISE_SHARE + _UNSURE_NOISE_SHARE / (1 + patches.samples)
    widths += _IMAGE_SHARE * np.square(points).sum() / len(points) + 1e-6
    peaks = _density_peaks(levels, weights / noise.area**0.5, widths)

    order = np.argsort(variances)
    median = variances[order[np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]]
    peaks = _without_shades(peaks, max(median, implied), points)
    owner = squared_distances(levels, peaks).argmin(axis=0)
    shares = (owner == np.arange(len(peaks))[:, None]) * weights
    return shares @ levels / shares.sum(axis=1, keepdims=True)


def _density_peaks(points: np.ndarray, weights: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Points that stand clear of the best pass to any higher one, the highest first."""

    def density(probes: np.ndarray) -> np.ndarray:
        exponents = -0.5 * squared_distances(points, probes) / widths
        return np.exp(np.maximum(exponents, -30)) @ weights  # Far smaller numbers are slow.

    nodes = points[:_MOST_PEAKS]
    one, two = _gabriel_edges(nodes)
    heights = density(nodes)
    passes = np.min([density(nodes[one] * at + nodes[two] * (1 - at)) for at in _PROBES], axis=0)
    summit = np.arange(len(nodes))
    clear = np.ones(len(nodes), bool)
    for edge in np.argsort(-passes, kind="stable"):
        low, high = sorted(summit[[one[edge], two[edge]]], key=heights.__getitem__)
        if low != high:
            depth = heights[low] ** 0.5 - passes[edge] ** 0.5
            clear[low] = passes[edge] < _HIGHEST_PASS * heights[low] and depth > _LEAST_DEPTH
            summit[summit == low] = high
    return nodes[clear][np.argsort(-heights[clear], kind="stable")]


def _gabriel_edges(nodes: np.ndarray) -> tuple[np.ndarray, ...]:
    """The pairs of nodes that have no third one between them, rounding aside."""
    apart = squared_distances(nodes, nodes)
    by_a_third = (apart[:, None] + apart).min(axis=2)
    return np.nonzero(np.triu(by_a_third > 0.999 * apart - 1e-6, 1))


def _without_shades(peaks: np.ndarray, variance: float, points: np.ndarray) -> np.ndarray:
    """Levels far apart for the noise must show in the histogram, or are shades of one class."""
    kept, waiting = [0], list(range(1, len(peaks)))
    apart = squared_distances(peaks, peaks) / variance
    while waiting:
        new, old = min(((a, b) for a in waiting for b in kept), key=apart.__getitem__)
        waiting.remove(new)
        if apart[new, old] < _SHADES_WITHIN**2 or _dips(points, peaks[old], peaks[new]):
            kept.append(new)
    return peaks[kept] if len(kept) > 1 else peaks[:2]


def _dips(points: np.ndarray, start: np.ndarray, stop: np.ndarray) -> bool:
    """Whether far fewer pixels lie somewhere between two levels than at either."""
    length = np.linalg.norm(stop - start)
    offsets = (points - start) / length
    along = np.dot(offsets, (stop - start) / length)
    near_the_line = np.einsum("nc,nc->n", offsets, offsets) - along**2 < 0.5**2
    quarters = np.rint(4 * along[near_the_line])
    first, *between, last = (np.count_nonzero(quarters == quarter) for quarter in range(5))
    return bool(min(between) < _HIGHEST_DIP * min(first, last))
