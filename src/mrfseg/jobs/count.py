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
# Stride, window shape, pixels looked at, merging limits. A stride sharpens blurred edges.
_IMAGE_VIEWS = (
    (1, (1, 64, 64), 65536, (1.5, 3.2)),
    (2, (1, 64, 64), 16384, (2.2,)),
    (3, (1, 64, 64), 32768, (2.2,)),
)
# In a block, patches of noise join up across weak borders, so slices take the low limits.
_VOLUME_VIEWS = (
    (1, (1, 64, 64), 36864, (1.5, 2.5)),
    (1, (32, 32, 32), 32768, (3.2,)),
    (3, (1, 64, 64), 16384, (2.2,)),
)
# Multiples of these, modulo 1, spread evenly over a cube.
_SPREAD = 1.220744085 ** -np.arange(1.0, 4)


def find_classes(features: np.ndarray, usable: np.ndarray, most: int = 12) -> np.ndarray:
    """Up to `most` class centres `(K, C)` of features `(C, *grid)`, from `usable` pixels alone."""
    if usable.ndim == 2:
        features, usable = features[:, None], usable[None]
    across = np.argmin(usable.shape)
    features, usable = np.moveaxis(features, across + 1, 1), np.moveaxis(usable, across, 0)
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
    candidates: list[np.ndarray] = []
    area = 1.0
    for stride, shape, budget, limits in _VOLUME_VIEWS if len(usable) > 1 else _IMAGE_VIEWS:
        windows, inside = _windows(features, usable, spots, stride, shape, budget)
        if not inside.any():
            continue
        values = np.zeros((inside.size, axes.shape[1]), np.float32)
        values[inside.ravel()] = np.dot(windows.compress(inside.ravel(), axis=0) - origin, axes)
        noise = measure_noise(values, inside)
        area = area if candidates else noise.area
        for patches in flat_patches(values, inside, noise, limits):
            peaks = _patch_peaks(patches, noise, points[:6000] @ noise.whitening)
            candidates.append(peaks @ np.linalg.pinv(axes @ noise.whitening) + origin)
    worth = min(1, n_usable / len(pixels) / area**0.5)
    groups = _split_at_valleys((_dithered(pixels) - origin) @ axes, np.arange(len(pixels)), worth)
    groups.sort(key=len, reverse=True)
    # A cut may shave the tail off a third class, so crumbs are dropped.
    centres = [pixels[g].mean(axis=0) for g in groups if len(g) > len(groups[0]) / 50]
    candidates.append(np.array(centres))
    return max(candidates, key=len)[:most].astype(np.float32)


def _spread_over(usable: np.ndarray) -> tuple[np.ndarray, float]:
    """Coordinates `(ndim, n)` of usable pixels, evenly spread, and about how many there are."""
    if usable.size > 2 * _SAMPLE:
        turns = np.outer(_SPREAD, np.arange(2 * _SAMPLE))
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
    features: np.ndarray,
    usable: np.ndarray,
    spots: np.ndarray,
    stride: int,
    shape: tuple[int, ...],
    budget: int,
) -> tuple[np.ndarray, np.ndarray]:
    """About `budget` pixels `(n, C)`, and which are usable, shaped `(windows, *window)`."""
    image, usable = features[..., ::stride, ::stride], usable[:, ::stride, ::stride]
    sides = np.minimum(usable.shape, shape)
    if usable.size <= budget:
        sides[1:] = usable.shape[1:]
    corners = spots[:, :2000].T // (1, stride, stride) // sides * sides
    corners = np.minimum(corners, usable.shape - sides)
    chosen = list(dict.fromkeys(map(tuple, corners.tolist())))[: -(-budget // sides.prod())]
    boxes = [tuple(map(slice, corner, corner + sides)) for corner in chosen]
    pixels = np.hstack([image[(slice(None), *box)].reshape(len(image), -1) for box in boxes])
    inside = np.stack([usable[box] for box in boxes])
    return pixels.T, inside[:, 0] if sides[0] == 1 else inside


def _patch_peaks(patches: Patches, noise: Noise, points: np.ndarray) -> np.ndarray:
    """Peaks of the density of patch levels, the main one first."""
    levels, variances, samples, sizes, interiors = patches
    # Thin patches may be mixed pixels, and small ones noise.
    weights = np.minimum(sizes, 6 * interiors + 1e-3) * sizes / (sizes + 8 * noise.area)
    # Patches cut from smooth noise vary less than the noise does.
    implied = 1 / (1 - noise.correlation)
    widths = np.sqrt(variances * np.maximum(variances, implied)) * (0.09 + 0.7 / (1 + samples))
    widths += 0.06**2 * np.square(points).sum() / len(points) + 1e-6
    peaks = _density_peaks(levels, weights / noise.area**0.5, widths)

    # Levels far apart for the noise must show in the histogram, or are shades of one class.
    order = np.argsort(variances)
    usual = variances[order[np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]]
    kept, waiting = [0], list(range(1, len(peaks)))
    apart = squared_distances(peaks, peaks) / max(usual, implied)
    while waiting:
        new, old = min(((a, b) for a in waiting for b in kept), key=apart.__getitem__)
        waiting.remove(new)
        if apart[new, old] < 3.5**2 or _dips(points, peaks[old], peaks[new]):
            kept.append(new)
    peaks = peaks[kept] if len(kept) > 1 else peaks[:2]
    owner = squared_distances(levels, peaks).argmin(axis=0)
    shares = (owner == np.arange(len(peaks))[:, None]) * weights
    return shares @ levels / shares.sum(axis=1, keepdims=True)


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
            depth = heights[low] ** 0.5 - passes[edge] ** 0.5
            clear[low] = passes[edge] < 0.65 * heights[low] and depth > 2.5
            summit[summit == low] = high
    return nodes[clear][np.argsort(-heights[clear], kind="stable")]


def _dips(points: np.ndarray, start: np.ndarray, stop: np.ndarray) -> bool:
    """Whether far fewer pixels lie somewhere between two levels than at either."""
    offsets = (points - start) / np.linalg.norm(stop - start)
    along = np.dot(offsets, (stop - start) / np.linalg.norm(stop - start))
    along = along[np.einsum("nc,nc->n", offsets, offsets) - along**2 < 0.25]
    counts = np.bincount(np.rint(4 * along).clip(-1, 5).astype(int) + 1, minlength=7)[1:6]
    return bool(counts[1:4].min() < 0.7 * min(counts[0], counts[4]))


def _dithered(pixels: np.ndarray) -> np.ndarray:
    """Spread rounded values over their step, since the gaps between them are not valleys."""
    steps = np.zeros(pixels.shape[1], np.float32)
    for index, channel in enumerate(pixels[:2048].T):
        values, counts = np.unique(channel, return_counts=True)
        if len(values) > 1:
            steps[index] = np.median(np.diff(values).repeat(np.minimum(counts[1:], counts[:-1])))
    return pixels + 1.2 * steps * np.random.default_rng(0).standard_normal(pixels.shape, np.float32)


def _split_at_valleys(points: np.ndarray, members: np.ndarray, worth: float) -> list[np.ndarray]:
    """Cut at the clearest valley along any principal axis, and again in each part.

    A pixel is `worth` a part of an independent sample.
    """
    own = points.take(members, axis=0)
    own -= own.mean(axis=0)
    best, below = 2.5, None
    for axis in np.linalg.eigh(own.T @ own)[1].T:
        bins = (np.dot(own, axis).clip(-20, 20) * 50 + 1000).astype(int)
        bins -= bins.min()
        for width in (2, 4, 8, 16):
            bell = np.exp(-0.5 * np.square(np.arange(-3 * width, 3 * width + 1) / width))
            density = np.convolve(np.bincount(bins) * worth, bell)[3 * width : -3 * width]
            left, right = np.maximum.accumulate([density, density[::-1]], axis=1)
            rims = np.minimum(left, right[::-1])
            depth = (np.sqrt(rims) - np.sqrt(density)) * (density < 0.9 * rims)
            if depth.max() > best:
                best, below = depth.max(), bins <= depth.argmax()
    if below is None:
        return [members]
    return [g for side in (below, ~below) for g in _split_at_valleys(points, members[side], worth)]
