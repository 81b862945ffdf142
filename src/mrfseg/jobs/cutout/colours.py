"""A mixture of Gaussians for the colours of one object."""

from typing import NamedTuple, Self

import numpy as np

from mrfseg.labelling import Labelling
from mrfseg.models.kmeans import kmeans, squared_distances
from mrfseg.models.moments import Moments

_COMPONENTS = 8
_FEWEST = 16  # Pixels for each component.
_STRAYS = 0.005  # A rarer colour is more likely another object's, wrongly labelled.
_SAMPLE = 1024
_ADDED_VARIANCE = 2.0  # In L*a*b* units squared: strokes show less variety than their objects.
_PIXELS_AT_ONCE = 1 << 13


class ColourMixture(NamedTuple):
    """Each component's log density is linear in a colour's terms of up to second order.

    So one matrix product prices all components, where `Gaussians` would whiten for each.
    """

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
        wanted = min(_COMPONENTS, 1 + colours.shape[1] // _FEWEST)
        if start is None or 2 * len(start.coefficients) <= wanted:
            centres = kmeans(colours.T, wanted, np.random.default_rng(0))
            members = squared_distances(colours.T, centres).argmin(0)
        else:
            members = (start.coefficients @ _terms(colours)).argmax(0)
        common = np.flatnonzero(np.bincount(members) > _STRAYS * len(members))
        sizes, means, scatters = Moments.of(colours, members == common[:, None])
        covariances = scatters / sizes[:, None, None] + _ADDED_VARIANCE * np.eye(len(colours))

        precisions = np.linalg.inv(covariances)
        linear = np.einsum("kij,kj->ki", precisions, means)
        spread = np.linalg.slogdet(2 * np.pi * covariances)[1]
        constant = np.log(sizes / sizes.sum()) - (spread + (linear * means).sum(1)) / 2
        rows, columns = np.triu_indices(len(colours))
        quadratic = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1)
        return cls(np.column_stack([constant, linear, quadratic]).astype(np.float32))


class ColourClasses(NamedTuple):
    """A mixture for each label, and costs `(K, *grid)` that depend on place alone."""

    mixtures: list[ColourMixture]
    place_costs: np.ndarray
    weight: float
    cap: float
    """The most that a colour can count against a label."""

    def costs(self, features: np.ndarray) -> np.ndarray:
        costs = colour_costs(self.mixtures, features)
        costs -= costs.min(0)
        return self.weight * np.minimum(costs, self.cap, out=costs) + self.place_costs

    def refit(self, features: np.ndarray, labelling: Labelling) -> Self:
        mixtures = [
            ColourMixture.fit(features, labelling.labels == label, mixture)
            for label, mixture in enumerate(self.mixtures)
        ]
        return self._replace(mixtures=mixtures)


def colour_costs(mixtures: list[ColourMixture], picture: np.ndarray) -> np.ndarray:
    """`(C, *grid)` into `(K, *grid)`: minus the log density of each one's likeliest component."""
    colours = picture.reshape(len(picture), -1)
    costs = np.empty((len(mixtures), colours.shape[1]), np.float32)
    for first in range(0, colours.shape[1], _PIXELS_AT_ONCE):
        part = slice(first, first + _PIXELS_AT_ONCE)
        terms = _terms(colours[:, part])
        for row, mixture in zip(costs, mixtures, strict=True):
            row[part] = -(mixture.coefficients @ terms).max(0)
    return costs.reshape(len(mixtures), *picture.shape[1:])


def colour_odds(picture: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The log-odds that a colour is of the `own` pixels rather than of the `others`."""
    costs = colour_costs([ColourMixture.fit(picture, each) for each in (others, own)], picture)
    return costs[0] - costs[1]


def _terms(colours: np.ndarray) -> np.ndarray:
    products = [colour * colours[index:] for index, colour in enumerate(colours)]
    return np.concatenate([np.ones_like(colours[:1]), colours, *products])
