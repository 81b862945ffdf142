"""Rims: where blur runs two classes together, the blend looks like a class between them."""

import math

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.resources import in_parallel
from mrfseg.sampling import values_at

_ASTRAY = 0.2  # How far off the line between two classes a blend may lie, as a share of its length.
_PIXELS_PER_TASK = 1 << 20


def without_rims(
    labels: np.ndarray, bands: list[np.ndarray], means: np.ndarray, width: int
) -> np.ndarray:
    """The labels, with each rim up to `width` pixels wide shared between the classes beside it.

    `labels` index `means`, of which there are fewer than 128, and are negative where masked.
    """
    mended = np.empty(labels.shape, np.int8)
    layers = max(_PIXELS_PER_TASK // labels[0].size, 8 * width, 1)

    def mend(first: int) -> None:
        halo = min(first, width)
        slab = slice(first - halo, first + layers + width)
        found = _shared_out(labels[slab], [band[slab] for band in bands], means, width)
        mended[first : first + layers] = found[halo : halo + layers]

    in_parallel(mend, range(0, len(labels), layers))
    return mended


def _shared_out(
    labels: np.ndarray, bands: list[np.ndarray], means: np.ndarray, width: int
) -> np.ndarray:
    labels, sides, _ = _rims(labels, means, width)
    at = np.flatnonzero(sides[0] >= 0)
    one, other = means[sides[:, at]]
    offsets = values_at(bands, at).T - (one + other) / 2
    labels.ravel()[at] = sides[((offsets * (other - one)).sum(axis=1) > 0).astype(int), at]
    return labels


def rim_widths(labels: np.ndarray, means: np.ndarray, most: int) -> np.ndarray:
    """For each width from 1 to `most`, the share of the borders at which such a rim begins."""
    counts = _rims(labels, means, most)[2]
    return counts[1:] / max(counts[0], 1)


def _rims(labels: np.ndarray, means: np.ndarray, width: int) -> tuple[np.ndarray, ...]:
    """A copy of the labels, the two classes beside each pixel of a rim, and the rims' counts."""
    gaps = means - means[:, None]
    lengths = np.square(gaps).sum(axis=2, keepdims=True)
    along = np.einsum("abc,amc->abm", gaps, gaps) / np.maximum(lengths, 1e-300)
    astray = np.square(gaps[:, None] - along[..., None] * gaps[:, :, None]).sum(axis=3)
    is_blend = (along > 0) & (along < 1) & (astray < _ASTRAY**2 * lengths)  # [one, other, middle]
    is_blend &= ~np.eye(len(means), dtype=bool)  # Rounding must not put an end between the ends.
    labels, blends = np.array(labels, np.int8, order="C"), np.array(is_blend, np.uint8, order="C")
    sides, counts = np.full((2, labels.size), -1, np.int8), np.zeros(width + 1, np.int64)
    for axis in range(labels.ndim) if blends.any() else ():
        stride = math.prod(labels.shape[axis + 1 :])
        _find_sides(labels, stride, labels.shape[axis], blends, sides, counts)
    return labels, sides, counts


@kernel
def _find_sides(
    labels: np.ndarray,
    stride: int,
    length: int,
    is_blend: np.ndarray,
    sides: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Note the classes at both ends of each short run along one axis that is a blend of them.

    `counts[0]` gains the borders, and `counts[n]` such runs of `n` pixels, as far as it reaches.
    """
    label, side, size, width = flat(labels), flat(sides), labels.size, len(counts) - 1
    for first in range(0, size, stride * length):
        end = first + stride * length
        for start in range(first + stride, end - stride):
            one, middle = label[start - stride], label[start]
            if one == middle or min(one, middle) < 0:
                continue
            counts[0] += 1
            stop, limit = start + stride, min(start + width * stride, end - stride - 1)
            while stop <= limit and label[stop] == middle:
                stop += stride
            other = label[stop]
            if stop - start <= width * stride and other >= 0 and is_blend[one, other, middle]:
                counts[(stop - start) // stride] += 1
                for pixel in range(start, stop, stride):
                    # The same pair wins whichever way the image is turned.
                    if side[pixel] < 0 or min(one, other) < side[pixel]:
                        side[pixel] = min(one, other)
                    side[size + pixel] = max(side[size + pixel], one, other)
