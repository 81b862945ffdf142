"""What `segment` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mrfseg.features.layers import Layer
from mrfseg.io.windows import Window
from mrfseg.jobs.result import Result
from mrfseg.jobs.segment.label import Labelled
from mrfseg.learning.canvas import ArrayCanvas
from mrfseg.learning.classifier import Classifier
from mrfseg.models.fractions import fractions
from mrfseg.models.model import Model
from mrfseg.resources import check_memory, serial_blas


@dataclass(eq=False, repr=False, kw_only=True)
class Segmentation(Result):
    """Labels, and the model behind them. Larger outputs are worked out when first asked for."""

    model: Model
    energies: np.ndarray
    """After each iteration over the whole image, in nats, up to a constant."""
    converged: bool
    variance: str
    """The class variances that were used, in words."""
    bias_field: np.ndarray | None
    """The gain, shape `grid`, if one was asked for."""
    _labelled: Labelled
    _box: Window
    """Where in the grid `_labelled` lies."""
    _order: np.ndarray
    """The place of each class in the model of `_labelled`."""
    _offsets: np.ndarray | None = None
    """Shape `(C, *grid)`: what the shading added to each band, beside its gain."""
    _local_costs: Layer | None
    """What was added to the model's costs in this image, such as distance from the seeds."""
    _canvas: ArrayCanvas | None
    """The image's features, for a rerun with more seeds."""

    @property
    def method(self) -> str:
        return str(self.model.method)

    @property
    def features(self) -> str:
        """What tells the classes apart: `"values"`, `"texture"` or `"pretrained"`."""
        likelihood = self.model.likelihood
        return likelihood.features if isinstance(likelihood, Classifier) else "values"

    @property
    def beta(self) -> float | None:
        """Nats per unlike pair; None for the mesh methods, which have no beta."""
        return self.model.beta

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Shape `(*grid, K)`, float32; they sum to 1, or are all 0 where masked."""
        return self._laid_out(self._planes())

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """Shape `grid`, float32: 1 less the largest probability, or 0 where masked."""
        whole = np.zeros(self.labels.shape, np.float32)
        largest = self._planes().max(axis=0)
        np.subtract(1, largest, out=whole[self._box], where=self.labels[self._box] > 0)
        return whole

    def uncertainty_at(self, index: tuple[np.ndarray, ...]) -> np.ndarray:
        """`uncertainty[index]`, without working it out for the pixels that a page leaves out."""
        inside = self.labels[index] > 0
        if 2 * inside.size > self.labels.size:
            return self.uncertainty[index]
        places = zip(np.broadcast_arrays(*index), self._box, strict=True)
        in_box = [along[inside] - span.start for along, span in places]
        sites = np.ravel_multi_index(in_box, self._labelled.labels.shape)
        if not len(sites) or (found := self._labelled.probabilities_at(sites)) is None:
            return self.uncertainty[index]
        values = np.zeros(inside.shape, np.float32)
        values[inside] = 1 - found.max(axis=0)
        return values

    @cached_property
    def fractions(self) -> np.ndarray:
        """Like `probabilities`, but the share of each class in a pixel that may be mixed."""
        if self.features != "values":  # Textures do not blend in proportion.
            return self.probabilities
        scene, model = self._labelled.scene, self._labelled.model
        return self._laid_out(fractions(scene.bands, scene.mask, model, self._planes()))

    @cached_property
    def corrected(self) -> np.ndarray | None:
        """The image less any haze and divided by `bias_field`, in the image's own layout."""
        if self.bias_field is None:
            return None
        bands = self.scene.bands if self._offsets is None else self.scene.bands - self._offsets
        planes = [band / self.bias_field for band in bands]
        axis = self.scene.channel_axis
        return planes[0] if axis is None else np.stack(planes, axis)

    def summary(self) -> dict[str, Any]:
        """Plain values, ready for JSON. What cannot be measured is None."""
        return {
            "method": self.method,
            "features": self.features,
            "class_model": self.model.class_model,
            "beta": self.beta,
            "variance": self.variance,
            "iterations": len(self.energies),
            "converged": self.converged,
            **super().summary(),
        }

    def __repr__(self) -> str:
        return (
            f"Segmentation(shape={self.labels.shape}, classes={self.classes.tolist()}, "
            f"method={self.method!r}, beta={self.beta and round(self.beta, 3)}, "
            f"converged={self.converged})"
        )

    @serial_blas
    def _planes(self) -> np.ndarray:
        shape = (*self.labels.shape, len(self.classes))
        check_memory(8 * self.labels.size * shape[-1], f"working out planes of shape {shape}")
        return self._labelled.probabilities()

    def _laid_out(self, planes: np.ndarray) -> np.ndarray:
        whole = np.zeros((*self.labels.shape, len(planes)), np.float32)
        for place, k in enumerate(self._order):
            whole[self._box][..., place] = planes[k]
        return whole
