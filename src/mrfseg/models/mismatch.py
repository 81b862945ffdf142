"""Whether a saved model plainly does not describe an image, as when their units differ."""

import numpy as np

from mrfseg.errors import InputError
from mrfseg.models.model import Model
from mrfseg.sampling import spread_out, values_at

_SITES = 4096
_FEWEST_SITES = 32
_FAR_DEVIATIONS, _FAR_SHARE = 6.0, 0.75
# The image's spread over the narrowest class's. Even an image of one class spreads more than the
# first, and more than the second unless it lies at that class's mean.
_TOO_NARROW, _NARROW, _OFF_CENTRE_DEVIATIONS = 0.03, 0.25, 2.0


def check_described(bands: list[np.ndarray], inside: np.ndarray, model: Model) -> None:
    """Refuse an image whose values lie far from every class, or span next to nothing of them.

    An image may lack classes, and hold padding or things that the model has never seen.
    """
    points = _without_padding(values_at(bands, spread_out(inside, _SITES)))
    if points.shape[1] < _FEWEST_SITES:
        return
    covariances = model.covariances
    unit = np.linalg.inv(np.linalg.cholesky(covariances.mean(axis=0))) / len(bands) ** 0.5

    def distances(values: np.ndarray) -> np.ndarray:
        """From each class to each of the values `(C, n)`, in pooled deviations a band."""
        with np.errstate(over="ignore", invalid="ignore"):
            whitened = unit @ values
            return np.array([np.linalg.norm(whitened.T - unit @ m, axis=1) for m in model.means])

    # Classes with little noise still describe what lies between them.
    gaps = np.sort(distances(model.means.T), axis=0)[min(1, len(model.means) - 1)]
    near = (distances(points) <= np.maximum(gaps, _FAR_DEVIATIONS)[:, None]).any(axis=0)
    low, middle, high = np.quantile(points, [0.02, 0.5, 0.98], axis=1)
    narrowest = np.sqrt(covariances.diagonal(axis1=1, axis2=2).min(axis=0))
    spread = ((high - low) / 4 / narrowest).max()
    off_centre = distances(middle[:, None]).min() > _OFF_CENTRE_DEVIATIONS
    if 1 - near.mean() > _FAR_SHARE or spread < (_NARROW if off_centre else _TOO_NARROW):
        band = int(np.argmax(np.abs(middle - model.means).min(axis=0) / narrowest))
        means = model.means[:, band]
        raise InputError(
            f"the model does not describe this image: its classes have means from "
            f"{means.min():.4g} to {means.max():.4g}, but the image's values lie from "
            f"{low[band]:.4g} to {high[band]:.4g}. Bring the image to the scale and offset that "
            "the model was fitted on, or fit a model to this image"
        )


def _without_padding(points: np.ndarray) -> np.ndarray:
    """The points `(C, n)` without their commonest value, which may be padding."""
    if not points.shape[1]:
        return points
    brightness = points.sum(axis=0)
    levels, counts = np.unique(brightness, return_counts=True)
    return points[:, brightness != levels[counts.argmax()]]
