"""Distance from the strokes, which belongs to one image and is no part of a model."""

import numpy as np

from mrfseg.features.contrast import over_mean, squared_steps
from mrfseg.features.filters import blur
from mrfseg.features.geodesic import geodesic_distances
from mrfseg.features.layers import Layer
from mrfseg.grid import neighbour_offsets
from mrfseg.learning.sample import TrainingSample

_FLAT_STEP = 0.1
"""The squared length of a step over even ground, where an average change in the votes adds 1."""


def log_distances(
    sample: TrainingSample, votes: np.ndarray, used: np.ndarray, aspect: np.ndarray
) -> Layer:
    """The logarithm of the distance from each class's `used` examples.

    `votes` are the forest's on the sample's lattice. Paths are longer where these change, so that
    a stroke reaches to the edges of the thing that it lies on.
    """
    lattice, examples = sample.lattice, sample.examples
    stride, ndim = np.array(lattice.stride), len(lattice.shape)
    cells = np.rint((examples.points[:, used] - lattice.corners) / stride[:, None]).astype(int)
    starts = np.zeros(votes.shape, bool)
    starts[examples.classes[used], *np.clip(cells.T, 0, np.subtract(lattice.shape, 1)).T] = True

    sides = stride * aspect / (stride * aspect).min()
    offsets = neighbour_offsets(ndim, 2 if ndim == 2 else 1)
    changes = over_mean(squared_steps(blur(votes, (0.7 / sides).tolist()), offsets))
    lengths = {
        offset: np.sqrt(change + _FLAT_STEP * float(np.square(offset * sides).sum()))
        for offset, change in changes.items()
    }
    distances = geodesic_distances(starts, lengths)
    # A class with no stroke in this image is as far as any other.
    painted = starts.reshape(len(starts), -1).any(axis=1)
    distances[~painted] = distances[painted].max(axis=0, initial=0)
    return Layer(np.log1p(distances), tuple(lattice.corners[:, 0].tolist()), lattice.stride)
