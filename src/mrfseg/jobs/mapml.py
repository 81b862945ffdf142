"""MAP-ML: the one loop with colour and texture features, means as classes, and contrast weights.

The modified algorithm is Karande and Kshirsagar's, and the original is Chen et al.'s (2010).
"""

from typing import NamedTuple

import numpy as np

from mrfseg.components import absorb_small, connected
from mrfseg.jobs.loop import Outcome, Progress, alternate
from mrfseg.labelling import Labelling
from mrfseg.models.kmeans import kmeans
from mrfseg.models.means import Means
from mrfseg.photo.colour import to_lab
from mrfseg.photo.contrast import contrast_weights
from mrfseg.photo.resample import nearest_inside
from mrfseg.photo.texture import texture_contrast
from mrfseg.potts.graphcut import GraphCut
from mrfseg.resources import check_memory


class Constants(NamedTuple):
    smoothness: float
    """The paper's c."""
    lightness: float
    """The factor on L* (0..100) among the features. a* and b* have 1."""
    texture: float
    """The factor on texture contrast (0..255)."""
    softness: float
    """Sigma, over the mean difference in L* between neighbours."""
    tolerance: float
    """The share of the pixels that may still change when the loop stops."""


CONSTANTS = {
    "paper": Constants(smoothness=100, lightness=1, texture=1, softness=1, tolerance=0),
    # The best of `python -m benchmarks.mapml_calibration`, on the training split of BSDS500.
    "calibrated": Constants(
        smoothness=6000, lightness=0.4, texture=0.45, softness=1.5, tolerance=0.002
    ),
}
_BYTES_PER_PIXEL = 200


def map_ml(
    picture: np.ndarray,
    mask: np.ndarray | None,
    min_size: int,
    *,
    original: bool = False,
    n_labels: int = 10,
    constants: str | Constants = "calibrated",
    smoothness: float | None = None,
    max_iter: int = 20,
    rng: int | np.random.Generator = 0,
    progress: Progress | None = None,
) -> Outcome[Means]:
    """Segment a picture from `photo.colour.exposed`."""
    chosen = CONSTANTS[constants] if isinstance(constants, str) else constants
    inside = np.ones(picture.shape[1:], bool) if mask is None else mask
    check_memory(
        (_BYTES_PER_PIXEL + 8 * n_labels) * inside.size, f"MAP-ML on {inside.shape} pixels"
    )
    lab = to_lab(picture[:, *nearest_inside(inside)])
    texture = 255 * chosen.texture * texture_contrast(lab[0])
    features = np.stack([chosen.lightness * lab[0], lab[1], lab[2], texture])

    # The paper's energy counts each pair twice.
    factor = 2 * (chosen.smoothness if smoothness is None else smoothness)
    weights = contrast_weights(lab[:1], mask, softness=chosen.softness)
    prior = GraphCut(inside.shape, {offset: factor * w for offset, w in weights.items()}, mask)
    classes = Means(kmeans(features[:, inside].T, n_labels, np.random.default_rng(rng)))
    start = np.where(inside, classes.costs(features).argmin(0), -1).astype(np.int32)

    def relabel(labelling: Labelling) -> Labelling:
        labels = absorb_small(labelling.labels, min_size)
        return labelling._replace(labels=connected(labels)[0] if original else _gapless(labels))

    return alternate(
        features,
        classes,
        prior,
        start,
        max_iter=max_iter,
        tolerance=chosen.tolerance,
        relabel=relabel,
        progress=progress,
    )


def _gapless(labels: np.ndarray) -> np.ndarray:
    used = np.bincount(labels.ravel() + 1)[1:] > 0
    return np.append(np.cumsum(used) - 1, -1).astype(np.int32).take(labels)
