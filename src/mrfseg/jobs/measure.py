"""The size and brightness of each class, measured on the pixels that got its label.

Every table, summary and report takes its numbers from here, in memory and by tiles.
"""

import math
from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.io.geometry import Geometry
from mrfseg.resources import in_parallel

_PIXELS_PER_TASK = 1 << 18
_LARGEST_TABULATED_CODE = 1 << 24


class Measurements(NamedTuple):
    """Row `k` of each array describes the `k`th class."""

    counts: np.ndarray
    """Its pixels."""
    sizes: np.ndarray
    """Its area or volume in the units of the spacing, or in pixels where there is none."""
    means: np.ndarray
    """Shape `(K, C)`; NaN for a class without pixels."""
    deviations: np.ndarray
    """Likewise the standard deviations, as `numpy.std` gives them."""

    def joined(self, other: "Measurements") -> "Measurements":
        """Measure both sets of pixels as one, by the formula of Chan, Golub and LeVeque."""
        counts = self.counts + other.counts
        share = (other.counts / np.maximum(counts, 1))[:, None]
        gaps = other.means - self.means
        with np.errstate(over="ignore", invalid="ignore"):
            within = (1 - share) * self.deviations**2 + share * other.deviations**2
            both = self.means + share * gaps, np.sqrt(within + share * (1 - share) * gaps**2)
        means, deviations = (
            np.select([share == 0, share == 1], [own, others], mixed)
            for own, others, mixed in zip(self[2:], other[2:], both, strict=True)
        )
        return Measurements(counts, self.sizes + other.sizes, means, deviations)

    def to_lists(self) -> list[list]:
        return [column.tolist() for column in self]

    @classmethod
    def total(cls, parts: Iterable[Iterable[list]]) -> "Measurements":
        """The measurements of an image from those of its parts, each as `to_lists` gave it."""
        return reduce(cls.joined, (cls(*map(np.array, part)) for part in parts))


def measure(
    labels: np.ndarray,
    classes: np.ndarray,
    bands: list[np.ndarray],
    geometry: Geometry,
    first_row: int = 0,
) -> Measurements:
    """Measure the pixels whose label is one of `classes`, in each of the `bands`.

    Where the labels are a part of the image, `first_row` says where they begin in its `geometry`.
    """
    rows = max(_PIXELS_PER_TASK // labels[0].size, 1)
    n_classes, index_of = len(classes), _indexer(classes)

    def of_rows(first: int) -> Measurements:
        part = slice(first, first + rows)
        indices = index_of(labels[part])
        counts = np.bincount(indices.ravel(), minlength=n_classes + 1)
        sizes = counts * float(math.prod(geometry.spacing or ()))
        if geometry.pixel_area:  # In longitude and latitude, it differs from row to row.
            areas = geometry.pixel_area(first_row + first + np.arange(len(indices)))
            sizes[:] = np.bincount(indices.ravel(), areas.repeat(indices[0].size), n_classes + 1)
        means, squares = np.zeros((2, len(bands), n_classes + 1))
        for band, mean, square in zip(bands, means, squares, strict=True):
            _moments(np.array(band[part], float, order="C"), indices, counts, mean, square)
        return Measurements(counts[:-1], sizes[:-1], means.T[:-1], np.sqrt(squares).T[:-1])

    return reduce(Measurements.joined, in_parallel(of_rows, range(0, len(labels), rows)))


def _indexer(classes: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from labels to their places in `classes`, and from 0 to the place after those."""
    codes = np.r_[classes, 0].astype(np.int64)
    order = np.argsort(codes)
    if codes.max() > _LARGEST_TABULATED_CODE:
        return lambda labels: order[codes[order].searchsorted(labels)]
    table = np.full(codes.max() + 1, len(classes), np.intp)
    table[codes] = np.arange(len(codes))
    return table.take


@kernel
def _moments(
    values: np.ndarray,
    indices: np.ndarray,
    counts: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
) -> None:
    value, index, mean, variance = flat(values), flat(indices), flat(means), flat(variances)
    for pixel in range(values.size):
        mean[index[pixel]] += value[pixel]
    for k in range(means.size):
        mean[k] /= counts[k]
    for pixel in range(values.size):
        variance[index[pixel]] += (value[pixel] - mean[index[pixel]]) ** 2
    for k in range(means.size):
        variance[k] /= counts[k]
