"""Lines one pixel wide, told from specks by their length.

A Potts prior pays for a line by its length, just as the line's evidence grows, so smoothing that
removes specks would remove any line too. Lines that chance cannot explain are therefore held fixed.
"""

import math

import numpy as np

from mrfseg.compiled import flat, kernel

_SHORTEST, _LONGEST_BY_CHANCE = 10, 24
_MOST_ALIKE = 4  # At a crossing. The edge of a wider region has five or more.
_CHANCE_IN_NATS = 14
_WAYS_ON = {1: 1, 2: 5, 3: 15}  # The neighbours by which a chain can grow, for each count of axes.


def like_neighbours(labels: np.ndarray, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """Compare each label with its neighbours along the last `ndim` axes. -1 is masked.

    Returns how many of the pixels that touch each one share its label, and whether it is thin:
    few do, and the rest are of one class, which excludes the rim between two others.
    """
    grid = labels.shape[labels.ndim - ndim :]
    padded = np.pad(labels.reshape(-1, *grid), [(0, 0)] + [(1, 1)] * ndim, constant_values=-1)
    strides = np.divide(padded.strides[1:], padded.itemsize).astype(np.int64)
    steps = strides @ (np.indices((3,) * ndim).reshape(ndim, -1) - 1)
    alike, thin = np.zeros((2, *padded.shape), np.uint8)
    _count_alike(padded, steps[steps != 0], alike, thin)
    inner = (slice(None), *[slice(1, -1)] * ndim)
    return alike[inner].reshape(labels.shape), thin[inner].reshape(labels.shape).view(bool)


def shortest_line(lengths: np.ndarray, pixels: int, ndim: int) -> int:
    """The length of chain that noise all but never makes, or 0 if it makes long ones.

    `lengths` are the `chain_lengths` of a sample of this many `pixels`.
    """
    # Real lines are thin too, but noise leaves at least half of its pixels in short chains.
    thin = np.count_nonzero(lengths)
    by_chance = min(thin, 2 * (thin - np.count_nonzero(lengths >= _SHORTEST)))
    growth = _WAYS_ON[ndim] * by_chance / pixels
    if growth >= math.exp(-_CHANCE_IN_NATS / _LONGEST_BY_CHANCE):
        return 0
    return max(math.ceil(_CHANCE_IN_NATS / -math.log(max(growth, 1e-9))), _SHORTEST)


def chain_lengths(labels: np.ndarray, thin: np.ndarray, ndim: int) -> np.ndarray:
    """For each `thin` pixel, the size of the chain of such pixels of its label; elsewhere 0."""
    from scipy import ndimage

    touching = np.ones((1,) * (labels.ndim - ndim) + (3,) * ndim, bool)
    touching = np.pad(touching, [(1, 1)] * (labels.ndim - ndim) + [(0, 0)] * ndim)
    lengths = np.zeros(labels.shape, np.int32)
    places = np.flatnonzero(thin)
    classes = labels.take(places)
    for label in np.flatnonzero(np.bincount(classes)):
        own = places[classes == label]
        marked = np.zeros(labels.shape, bool)
        marked.put(own, True)
        chains = ndimage.label(marked, touching)[0].take(own)
        lengths.put(own, np.bincount(chains)[chains])
    return lengths


@kernel
def _count_alike(
    padded: np.ndarray, steps: np.ndarray, counts: np.ndarray, is_thin: np.ndarray
) -> None:
    label, count, thin = flat(padded), flat(counts), flat(is_thin)
    first, stop = steps.max(), padded.size - steps.max()
    for step in steps:
        for pixel in range(first, stop):
            count[pixel] += label[pixel + step] == label[pixel]
    for pixel in range(first, stop):
        if label[pixel] >= 0 and count[pixel] <= _MOST_ALIKE:
            other, kinds, unlike = -1, 0, 0
            for step in steps:
                beside = label[pixel + step]
                if beside >= 0 and beside != label[pixel]:
                    unlike += 1
                    kinds += beside != other
                    other = beside
            thin[pixel] = kinds == 1 and unlike >= count[pixel]
