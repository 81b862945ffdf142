"""Classes that are only their means, with squared distance as the cost."""

from typing import NamedTuple, Self

import numpy as np

from mrfseg.labelling import Labelling
from mrfseg.resources import check_memory, in_parallel


class Means(NamedTuple):
    centres: np.ndarray
    """Shape `(K, C)`."""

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
