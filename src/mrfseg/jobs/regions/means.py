"""Classes that are only their means, with squared distance as the cost."""

from typing import NamedTuple, Self

import numpy as np

from mrfseg.labelling import Labelling
from mrfseg.models.kmeans import kmeans, squared_distances
from mrfseg.resources import check_memory, in_parallel

_SAMPLE = 4096


class Means(NamedTuple):
    centres: np.ndarray
    """Shape `(K, C)`."""

    @classmethod
    def from_kmeans(cls, values: np.ndarray, count: int, rng: np.random.Generator) -> Self:
        """Clusters of values `(C, n)`, numbered so that the solver expands the largest first.

        That is quicker, since a small cluster then takes no ground that it must give up again.
        """
        sample = values[:, :: values.shape[1] // _SAMPLE | 1].T
        centres = kmeans(sample, count, rng)
        sizes = np.bincount(squared_distances(sample, centres).argmin(0), minlength=count)
        order = np.argsort(-sizes, kind="stable")
        # It expands the first label, then the last, then the rest.
        return cls(centres[np.r_[order[:1], order[2:], order[1:2]]])

    def costs(self, features: np.ndarray) -> np.ndarray:
        shape = (len(self.centres), *features.shape[1:])
        check_memory(4 * len(self.centres) * features[0].size, f"a table of costs of shape {shape}")
        costs = np.zeros(shape, np.float32)

        def fill(label: int) -> None:
            for channel, centre in zip(features, self.centres[label].tolist(), strict=True):
                costs[label] += np.square(channel - centre)

        in_parallel(fill, range(len(costs)))
        return costs

    def refit(self, features: np.ndarray, labelling: Labelling) -> Self:
        """The mean of each label. Every label up to the highest must be in use."""
        bins = labelling.labels.ravel().astype(np.intp) + 1
        sums = np.stack([np.bincount(bins, channel.ravel())[1:] for channel in features], 1)
        return type(self)(sums / np.bincount(bins)[1:, None])
