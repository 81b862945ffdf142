"""How many classes an image holds, and where their centres lie.

A class is a peak, either of the pixels' histogram or of the levels of the image's flat patches,
which shows classes that noise hides in the histogram. Each view misses classes far more often
than it invents one, so the view that finds the most is believed.
"""

import numpy as np

from mrfseg.models.kmeans import squared_distances
from mrfseg.models.patches import Noise, Patches, flat_patches, measure_noise

_SAMPLE = 32768
_AXES = 4
# Stride, pixels looked at, and merging limits. Strides sharpen blurred edges and whiten noise.
_VIEWS = ((1, 65536, (1.5, 3.2)), (2, 16384, (2.2,)), (3, 32768, (2.2,)))
# Multiples of these, modulo 1, spread evenly over a square or a cube.
_SPREAD = {2: 1.324717957 ** -np.arange(1.0, 3), 3: 1.220744085 ** -np.arange(1.0, 4)}
Q = dict(c=0.3, se=0.7, floor=0.04, z=3.5, ratio=0.75, thin=3, mins=20, ap=0.5, d3=1, far=4.5, dip=0.5, share=0, hz=2.5, hr=0.9)


def find_classes(features: np.ndarray, usable: np.ndarray, most: int = 12) -> np.ndarray:
    """Up to `most` class centres `(K, C)` of features `(C, *grid)`, from `usable` pixels alone."""
    spots, n_usable = _spread_over(usable)
    pixels = features[(slice(None), *spots)].T.astype(np.float32)
    if not len(pixels):
        return np.zeros((1, len(features)), np.float32)
    origin, axes = _principal_axes(pixels)
    _, first, counts = np.unique(pixels @ axes[:, -1], return_index=True, return_counts=True)
    # With no noise each value is a class. Rounded noise has few values too, but some are rare.
    if len(counts) <= most and counts.min() > 0.005 * len(pixels):
        return pixels[first]

    points = (pixels - origin) @ axes
    candidates, areas = [], []
    for stride, budget, limits in _VIEWS:
        windows, inside = _windows(features, usable, spots, stride, budget)
        if not inside.any():
            continue
        windows = np.dot(np.where(inside[..., None], windows - origin, 0).reshape(inside.size, -1), axes)
        noise = measure_noise(windows, inside)
        areas.append(noise.area)
        for patches in flat_patches(windows, inside, noise, limits):
            peaks = _patch_peaks(patches, noise, points @ noise.whitening)
            candidates.append(peaks @ np.linalg.pinv(axes @ noise.whitening) + origin)
    worth = min(1, n_usable / len(pixels) / areas[0] ** 0.5)
    groups = _split_at_valleys((_dithered(pixels) - origin) @ axes, np.arange(len(pixels)), worth)
    candidates.append(np.array([pixels[g].mean(axis=0) for g in sorted(groups, key=len)[::-1]]))
    return max(candidates, key=len)[:most].astype(np.float32)


def _spread_over(usable: np.ndarray) -> tuple[np.ndarray, float]:
    """Coordinates `(ndim, n)` of usable pixels, evenly spread, and about how many there are."""
    if usable.size > 2 * _SAMPLE:
        turns = np.outer(_SPREAD[usable.ndim], np.arange(2 * _SAMPLE))
        spots = ((turns - np.floor(turns)).T * usable.shape).T.astype(int)
        spots = spots.compress(usable[tuple(spots)], axis=1)
        if spots.shape[1] > _SAMPLE // 4:
            return spots[:, :_SAMPLE], usable.size * spots.shape[1] / (2 * _SAMPLE)
    every = np.flatnonzero(usable)
    some = np.random.default_rng(0).choice(every, min(len(every), _SAMPLE), replace=False)
    return np.array(np.unravel_index(some, usable.shape)), len(every)


def _principal_axes(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a projection onto the main axes in which the widest has unit spread."""
    origin = pixels.mean(axis=0, dtype=float)
    centred = pixels - origin
    variances, axes = np.linalg.eigh(centred.T @ centred / len(pixels))
    widest = max(variances[-1], 1e-20)
    count = np.clip(np.count_nonzero(variances > 1e-4 * widest), 1, _AXES)
    return origin.astype(np.float32), (axes[:, -count:] / widest**0.5).astype(np.float32)


def _windows(
    features: np.ndarray, usable: np.ndarray, spots: np.ndarray, stride: int, budget: int
) -> tuple[np.ndarray, np.ndarray]:
    """About `budget` pixels of every `stride`-th: `(n, *window, C)`, and which are usable."""
    thinned = (slice(None, None, stride),) * usable.ndim
    image, usable = np.moveaxis(features, 0, -1)[thinned], usable[thinned]
    if usable.size <= budget:
        return image[None], usable[None]
    shape = np.array(usable.shape)
    sides = np.minimum(shape, 64 if np.count_nonzero(shape > 4) < 3 else 24)
    corners = np.minimum(spots[:, :1000].T // stride // sides * sides, shape - sides)
    chosen = list(dict.fromkeys(map(tuple, corners.tolist())))[: -(-budget // sides.prod())]
    boxes = [tuple(map(slice, corner, corner + sides)) for corner in chosen]
    return np.stack([image[box] for box in boxes]), np.stack([usable[box] for box in boxes])


def _patch_peaks(patches: Patches, noise: Noise, points: np.ndarray) -> np.ndarray:
    """Peaks of the density of patch levels, the main one first."""
    levels, variances, samples, sizes, interiors = patches
    # Thin patches may be mixed pixels, and small ones noise.
    weights = np.minimum(sizes, Q["thin"] * interiors + 1e-3) * sizes / (sizes + Q["mins"])
    weights /= noise.area ** Q["ap"]
    widths = variances * (Q["c"] ** 2 + Q["se"] / (1 + samples))
    widths += Q["floor"] ** 2 * np.square(points).sum() / len(points)
    peaks = _density_peaks(levels, weights, widths)
    order = np.argsort(variances)
    usual = variances[order[np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]]

    # Levels far apart for the noise must show in the histogram too, or they are shades of one class.
    kept, waiting = [0], list(range(1, len(peaks)))
    distances = squared_distances(peaks, peaks)
    while waiting:
        new, old = min(((a, b) for a in waiting for b in kept), key=lambda pair: distances[pair])
        waiting.remove(new)
        if distances[new, old] < Q["far"] ** 2 * usual or _dips(points, peaks[old], peaks[new]):
            kept.append(new)
    return peaks[kept] if len(kept) > 1 else peaks[:2]


def _density_peaks(points: np.ndarray, weights: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Points that stand clear of the best pass to any higher one, the highest first."""
    nodes = points[:40]
    apart = squared_distances(nodes, nodes)
    one, two = np.nonzero(np.triu((apart[:, None] + apart).min(axis=2) > 0.999 * apart - 1e-6, 1))
    along = np.array([0, 0.3, 0.5, 0.7, 1])[:, None, None]
    probes = np.concatenate([nodes, *(nodes[one] * along + nodes[two] * (1 - along))])
    density = np.exp(np.maximum(-0.5 * squared_distances(points, probes) / widths, -30)) @ weights
    heights, passes = density[: len(nodes)], density[len(nodes) :].reshape(5, -1).min(axis=0)
    summit = np.arange(len(nodes))
    clear = np.ones(len(nodes), bool)
    for edge in np.argsort(-passes, kind="stable"):
        low, high = sorted(summit[[one[edge], two[edge]]], key=heights.__getitem__)
        if low != high:
            clear[low] = passes[edge] < Q["ratio"] * heights[low] and heights[low] ** 0.5 - passes[edge] ** 0.5 > Q["z"] and heights[low] > Q["share"] * weights.sum()
            summit[summit == low] = high
    return nodes[clear][np.argsort(-heights[clear], kind="stable")]


def _dips(points: np.ndarray, start: np.ndarray, stop: np.ndarray) -> bool:
    """Whether far fewer pixels lie somewhere between two levels than at either."""
    along = np.dot(points - start, (stop - start) / np.square(stop - start).sum())
    counts = np.bincount(np.rint(4 * along).clip(-1, 5).astype(int) + 1, minlength=7)[1:6]
    return bool(counts[1:4].min() < Q["dip"] * min(counts[0], counts[4]))


def _dithered(pixels: np.ndarray) -> np.ndarray:
    """Spread rounded values over their step, since the gaps between them are not valleys."""
    gaps = [np.diff(np.unique(channel)) for channel in pixels[:4096].T]
    steps = np.array([np.median(gap) if len(gap) else 0 for gap in gaps], np.float32)
    return pixels + steps * (np.random.default_rng(0).random(pixels.shape, np.float32) - 0.5)


def _split_at_valleys(points: np.ndarray, members: np.ndarray, worth: float) -> list[np.ndarray]:
    """Cut at the clearest valley along any principal axis, and again in each part.

    A pixel is `worth` a part of an independent sample.
    """
    own = points.take(members, axis=0)
    own -= own.mean(axis=0)
    best, below = Q["hz"], None
    for axis in np.linalg.eigh(own.T @ own)[1].T:
        bins = (np.dot(own, axis).clip(-20, 20) * 50 + 1000).astype(int)
        bins -= bins.min()
        for width in (2, 4, 8, 16):
            bell = np.exp(-0.5 * np.square(np.arange(-3 * width, 3 * width + 1) / width))
            density = np.convolve(np.bincount(bins) * worth, bell)[3 * width : -3 * width]
            rims = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
            depth = (np.sqrt(rims) - np.sqrt(density)) * (density < Q["hr"] * rims)
            if depth.max() > best:
                best, below = depth.max(), bins <= depth.argmax()
    if below is None:
        return [members]
    return [g for side in (below, ~below) for g in _split_at_valleys(points, members[side], worth)]
