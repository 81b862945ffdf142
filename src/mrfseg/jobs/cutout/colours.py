"""A mixture of Gaussians for the colours of one object."""

from typing import NamedTuple, Self

import numpy as np

from mrfseg.labelling import Labelling, along_classes
from mrfseg.models.gaussian import Gaussians
from mrfseg.models.kmeans import kmeans, squared_distances
from mrfseg.models.moments import Moments

_COMPONENTS = 8
_FEWEST = 16  # Pixels for each component.
_STRAYS = 0.005  # A rarer colour is more likely another object's, wrongly labelled.
_SAMPLE = 1024
_ADDED_VARIANCE = 2.0  # In L*a*b* units squared: strokes show less variety than their objects.


class ColourMixture(NamedTuple):
    components: Gaussians
    shares: np.ndarray

    @classmethod
    def fit(cls, picture: np.ndarray, chosen: np.ndarray, start: Self | None = None) -> Self:
        """GrabCut's step of hard EM on a sample of the chosen pixels, from `start` or k-means.

        `picture` is `(C, *grid)`. If no pixel is chosen, the whole picture stands in.
        """
        places = np.flatnonzero(chosen) if chosen.any() else np.arange(chosen.size)
        colours = picture.reshape(len(picture), -1)[:, places[:: len(places) // _SAMPLE | 1]]
        colours = colours.astype(float)
        wanted = min(_COMPONENTS, 1 + colours.shape[1] // _FEWEST)
        if start is None or 2 * len(start.shares) <= wanted:
            centres = kmeans(colours.T, wanted, np.random.default_rng(0))
            members = squared_distances(colours.T, centres).argmin(0)
        else:
            members = start.component_costs(colours).argmin(0)
        common = np.flatnonzero(np.bincount(members) > _STRAYS * len(members))
        sizes, means, scatters = Moments.of(colours, members == common[:, None])
        covariances = scatters / sizes[:, None, None] + _ADDED_VARIANCE * np.eye(len(colours))
        return cls(Gaussians(means, covariances), sizes / sizes.sum())

    def component_costs(self, picture: np.ndarray) -> np.ndarray:
        costs = self.components.costs(picture)
        costs -= along_classes(np.log(self.shares), picture.ndim - 1)
        return costs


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
    return np.stack([mixture.component_costs(picture).min(0) for mixture in mixtures])


def colour_odds(picture: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The log-odds that a colour is of the `own` pixels rather than of the `others`."""
    costs = colour_costs([ColourMixture.fit(picture, each) for each in (others, own)], picture)
    return costs[0] - costs[1]
