"""How much of each class a mixed pixel holds."""

import numpy as np

from mrfseg.grid import local_mean
from mrfseg.models.model import Model
from mrfseg.models.standardizer import Standardizer

_SPREAD_INSIDE, _SPREAD_AT_BORDER = 0.03, 0.12
"""The variance of a pixel's fraction about that of its surroundings."""


def fractions(
    bands: list[np.ndarray], inside: np.ndarray, model: Model, probabilities: np.ndarray
) -> np.ndarray:
    """Shape `(K, *grid)`, summing to 1 where the probabilities do.

    A pixel is a blend of its likeliest class and the commonest other around it. The blend that its
    value implies is weighed against the blend of its surroundings, each by its precision.
    """
    if len(probabilities) == 1:
        return probabilities.copy()
    units = Standardizer.of_classes(model.densities())
    features, classes = units.features(bands, inside), units.inward(model.densities())
    first = probabilities.argmax(axis=0)[None]
    # Labels, since a faint probability everywhere would let noise pass for a share.
    around = local_mean(np.equal.outer(range(len(probabilities)), first[0]), inside, 1)
    first_share = np.take_along_axis(around, first, 0)[0]
    np.put_along_axis(around, first, -1, 0)
    second = around.argmax(axis=0)[None]
    second_share = np.take_along_axis(around, second, 0)[0]
    expected = second_share / (first_share + second_share + np.float32(1e-12))
    spread = _SPREAD_INSIDE + 4 * _SPREAD_AT_BORDER * expected * (1 - expected)

    means, covariances = classes.means, classes.covariances
    gaps = means - means[:, None]
    directions = np.linalg.solve((covariances + covariances[:, None]) / 2, gaps[..., None])[..., 0]
    pair = (first[0], second[0])
    evidence = np.zeros(inside.shape, np.float32)
    for channel, direction, mean in zip(features, directions.T, means.T, strict=True):
        evidence += direction.T.astype("f")[pair] * (channel - mean.astype("f")[first[0]])
    precision = (directions * gaps).sum(axis=-1).astype("f")[pair]
    blend = ((evidence + expected / spread) / (precision + 1 / spread)).clip(0, 1)
    blend *= second_share > 0

    shares = np.zeros_like(around)
    np.put_along_axis(shares, first, (1 - blend) * inside, 0)
    np.put_along_axis(shares, second, blend * inside, 0)
    return shares
