"""Classes as groups of pixels that valleys of the histogram part."""

import numpy as np

# Points come in units of their widest standard deviation.
_BINS_PER_UNIT, _FARTHEST = 50, 20
_BLURS = (2, 4, 8, 16)  # In bins.
_HIGHEST_FLOOR = 0.9  # Of the lower rim.
_LEAST_DEPTH = 2.5  # In square roots of counts, whose chance variation is 0.5.
_CRUMB = 0.02  # Of the largest group.
_DITHER_STEPS = 1.2
_STEP_SAMPLE = 2048


def groups_between_valleys(points: np.ndarray, worth: float) -> list[np.ndarray]:
    """Indices into points `(n, C)`, each `worth` a part of an independent sample."""
    groups = sorted(_split(points, np.arange(len(points)), worth), key=len, reverse=True)
    # A cut may shave the tail off a third class, so crumbs are dropped.
    return [group for group in groups if len(group) > _CRUMB * len(groups[0])]


def dithered(pixels: np.ndarray) -> np.ndarray:
    """Spread rounded values over their step, since the gaps between them are not valleys."""
    steps = np.zeros(pixels.shape[1], np.float32)
    for index, channel in enumerate(pixels[:_STEP_SAMPLE].T):
        values, counts = np.unique(channel, return_counts=True)
        if len(values) > 1:
            steps[index] = np.median(np.diff(values).repeat(np.minimum(counts[1:], counts[:-1])))
    noise = np.random.default_rng(0).standard_normal(pixels.shape, np.float32)
    return pixels + _DITHER_STEPS * steps * noise


def _split(points: np.ndarray, members: np.ndarray, worth: float) -> list[np.ndarray]:
    """Cut at the clearest valley along any principal axis, and again in each part."""
    own = points.take(members, axis=0)
    own -= own.mean(axis=0)
    deepest, below = _LEAST_DEPTH, None
    for axis in np.linalg.eigh(own.T @ own)[1].T:
        along = np.dot(own, axis).clip(-_FARTHEST, _FARTHEST)
        bins = np.floor(along * _BINS_PER_UNIT).astype(int)
        bins -= bins.min()
        counts = np.bincount(bins) * worth
        for blur in _BLURS:
            depths = _depths(counts, blur)
            if depths.max() > deepest:
                deepest, below = depths.max(), bins <= depths.argmax()
    if below is None:
        return [members]
    return _split(points, members[below], worth) + _split(points, members[~below], worth)


def _depths(counts: np.ndarray, blur: int) -> np.ndarray:
    """How far each bin of the blurred histogram lies below the lower of its two rims."""
    reach = 3 * blur
    bell = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / blur))
    density = np.convolve(counts, bell)[reach:-reach]
    rims = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    return (np.sqrt(rims) - np.sqrt(density)) * (density < _HIGHEST_FLOOR * rims)
