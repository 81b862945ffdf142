"""The pixels that a fit looks at, and their neighbours at any distance."""

import numpy as np

_SAMPLE = 1 << 15
# The roots of x^(d+1) = x + 1. Multiples of their powers never fall into rows or columns.
_IRRATIONALS = {2: 1.324717957244746, 3: 1.2207440846057596}


def spread_out(inside: np.ndarray, most: int = _SAMPLE) -> np.ndarray:
    """Flat indices of up to `most` pixels, evenly spread, with no regular stride."""
    count = np.count_nonzero(inside)
    if count <= most:
        return np.flatnonzero(inside)
    jitter = np.random.default_rng(0).random(most)
    ranks = ((np.arange(most) + jitter) * (count / most)).astype(np.intp)
    return ranks if count == inside.size else np.flatnonzero(inside)[ranks]


def even_ranks(cells: np.ndarray, shift: float = 0.0) -> np.ndarray:
    """From 0 to 1 for cells `(n, ndim)` of a grid. Those below any one value lie evenly."""
    ndim = cells.shape[1]
    return ((cells * _IRRATIONALS[ndim] ** -np.arange(1, ndim + 1)).sum(axis=1) + shift) % 1


def values_at(bands: list[np.ndarray], at: np.ndarray) -> np.ndarray:
    """The pixels at these flat indices, as float64 of shape `(C, n)`."""
    if all(band.flags.c_contiguous for band in bands):
        return np.array([band.take(at) for band in bands], float)
    places = np.unravel_index(at, bands[0].shape)  # Slower, but `take` would copy each band.
    return np.array([band[places] for band in bands], float)


class Sites:
    """Up to `most` usable pixels, each looking along one axis, drawn at random."""

    def __init__(self, usable: np.ndarray, rng: np.random.Generator, most: int = _SAMPLE) -> None:
        self.at = spread_out(usable, most)
        """Flat indices."""
        lengths = np.array(usable.shape)
        strides = np.r_[np.cumprod(lengths[:0:-1])[::-1], 1]
        axes = rng.choice(np.flatnonzero(lengths >= min(2, lengths.max())), len(self.at))
        self._usable, self._strides, self._lengths = usable.ravel(), strides[axes], lengths[axes]
        self._places = self.at // self._strides % self._lengths

    def along(self, lag: int) -> np.ndarray:
        """The pixel `lag` further on from each site; or the site itself, if a gap intervenes."""
        reached = (self._places >= -lag) & (self._places < self._lengths - lag)
        there, step = self.at, self._strides if lag > 0 else -self._strides
        for _ in range(abs(lag)):
            there = there + step
            reached &= self._usable.take(there, mode="clip")
        return np.where(reached, there, self.at)
