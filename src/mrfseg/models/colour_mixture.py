"""A mixture of Gaussians for the colours of one object."""

from typing import NamedTuple, Self

import numpy as np

from mrfseg.models.kmeans import kmeans, squared_distances

_COMPONENTS = 8
_FEWEST = 16  # Pixels for each component.
_STRAYS = 0.005  # A rarer colour is more likely another object's, wrongly labelled.
_SAMPLE = 1024
_ADDED_VARIANCE = 2.0  # In L*a*b* units squared: strokes show less variety than their objects.
_PIXELS_AT_ONCE = 1 << 13


class ColourMixture(NamedTuple):
    """Each component's log density is linear in a colour's terms of up to second order."""

    coefficients: np.ndarray
    """Shape `(components, terms)`."""

    @classmethod
    def fit(cls, picture: np.ndarray, chosen: np.ndarray, start: Self | None = None) -> Self:
        """One step of hard EM on a sample of the chosen pixels, from `start` or from k-means.

        `picture` is `(C, *grid)`. If no pixel is chosen, the whole picture stands in.
        """
        places = np.flatnonzero(chosen) if chosen.any() else np.arange(chosen.size)
        colours = picture.reshape(len(picture), -1)[:, places[:: len(places) // _SAMPLE | 1]]
        colours = colours.astype(float)
        terms = _terms(colours)
        wanted = min(_COMPONENTS, 1 + colours.shape[1] // _FEWEST)
        if start is None or 2 * len(start.coefficients) <= wanted:
            centres = kmeans(colours.T, wanted, np.random.default_rng(0))
            members = squared_distances(colours.T, centres).argmin(0)
        else:
            members = (start.coefficients @ terms).argmax(0)
        common = np.flatnonzero(np.bincount(members) > _STRAYS * len(members))
        sums = (members == common[:, None]) @ terms.T
        channels, sizes = len(colours), sums[:, 0]
        means = sums[:, 1 : 1 + channels] / sizes[:, None]
        rows, columns = np.triu_indices(channels)
        moments = np.empty((len(sums), channels, channels))
        moments[:, rows, columns] = moments[:, columns, rows] = sums[:, 1 + channels :]
        covariances = moments / sizes[:, None, None] - means[:, :, None] * means[:, None]
        covariances += _ADDED_VARIANCE * np.eye(channels)

        precisions = np.linalg.inv(covariances)
        linear = np.einsum("kij,kj->ki", precisions, means)
        spread = np.linalg.slogdet(2 * np.pi * covariances)[1]
        constant = np.log(sizes / sizes.sum()) - (spread + (linear * means).sum(1)) / 2
        quadratic = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1)
        return cls(np.column_stack([constant, linear, quadratic]).astype(np.float32))


def colour_costs(mixtures: list[ColourMixture], colours: np.ndarray) -> np.ndarray:
    """`(C, n)` into `(K, n)`: minus the log density of each mixture's likeliest component."""
    costs = np.empty((len(mixtures), colours.shape[1]), np.float32)
    for first in range(0, colours.shape[1], _PIXELS_AT_ONCE):
        part = slice(first, first + _PIXELS_AT_ONCE)
        terms = _terms(colours[:, part])
        for row, mixture in zip(costs, mixtures, strict=True):
            row[part] = -(mixture.coefficients @ terms).max(0)
    return costs


def _terms(colours: np.ndarray) -> np.ndarray:
    products = [colour * colours[index:] for index, colour in enumerate(colours)]
    return np.concatenate([np.ones_like(colours[:1]), colours, *products])
