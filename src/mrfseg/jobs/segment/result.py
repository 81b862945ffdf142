"""What `segment` returns."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.result import Displayed
from mrfseg.jobs.segment.passes import Pass
from mrfseg.models.fractions import fractions
from mrfseg.models.model import Model


@dataclass(eq=False, repr=False)
class Segmentation(Displayed):
    """Labels, and the model behind them. Larger outputs are worked out when first asked for."""

    labels: np.ndarray
    """Shape `grid`, unsigned; 0 where masked."""
    model: Model
    energies: np.ndarray
    """After each iteration over the whole image, in nats, up to a constant."""
    converged: bool
    variance: str
    """The class variances that were used, in words."""
    notes: list[str]
    """What was chosen or left out, in sentences."""
    bias_field: np.ndarray | None
    """The gain, shape `grid`, if one was asked for."""
    _scene: Scene = field(kw_only=True)
    _box: tuple[slice, ...] = field(kw_only=True)
    _pass: Pass = field(kw_only=True)
    _order: np.ndarray = field(kw_only=True)

    @property
    def classes(self) -> np.ndarray:
        """The label of each class, in the order of the planes and of the model."""
        return self.model.classes

    @property
    def method(self) -> str:
        return str(self.model.method)

    @property
    def beta(self) -> float | None:
        """Nats per unlike pair; None for the mesh methods, which have no beta."""
        return self.model.beta

    @cached_property
    def probabilities(self) -> np.ndarray:
        """Shape `(*grid, K)`, float32; they sum to 1, or are all 0 where masked."""
        return self._laid_out(self._pass.probabilities())

    @cached_property
    def uncertainty(self) -> np.ndarray:
        """Shape `grid`, float32: 1 less the largest probability, or 0 where masked."""
        whole = np.zeros(self.labels.shape, np.float32)
        largest = self._pass.probabilities().max(axis=0)
        np.subtract(1, largest, out=whole[self._box], where=self.labels[self._box] > 0)
        return whole

    @cached_property
    def fractions(self) -> np.ndarray:
        """Like `probabilities`, but the share of each class in a pixel that may be mixed."""
        return self._laid_out(fractions(*self._pass.evidence(), self._pass.probabilities()))

    @cached_property
    def corrected(self) -> np.ndarray | None:
        """The image divided by `bias_field`, in the image's own layout."""
        if self.bias_field is None:
            return None
        planes = [band / self.bias_field for band in self._scene.bands]
        axis = self._scene.channel_axis
        return planes[0] if axis is None else np.stack(planes, axis)

    @cached_property
    def counts(self) -> np.ndarray:
        """The pixels of each class."""
        return np.array([np.count_nonzero(self.labels == int(code)) for code in self.classes])

    @property
    def volumes(self) -> np.ndarray:
        """The area or volume of each class, in the units of the spacing."""
        return self.counts * math.prod(self._scene.spacing or (1.0,))

    def summary(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        model, labelled = self.model, int(self.counts.sum())
        return {
            "method": self.method,
            "class_model": model.class_model,
            "beta": self.beta,
            "variance": self.variance,
            "iterations": len(self.energies),
            "converged": self.converged,
            "masked_pixels": self.labels.size - labelled,
            "notes": self.notes,
            "classes": [
                {
                    "label": code,
                    "name": (model.class_names or {}).get(code),
                    "pixels": int(self.counts[k]),
                    "fraction": int(self.counts[k]) / labelled,
                    "size": float(self.volumes[k]),
                    "mean": model.means[k].tolist(),
                    "sd": np.sqrt(np.diag(model.covariances[k])).tolist(),
                }
                for k, code in enumerate(self.classes.tolist())
            ],
        }

    def __repr__(self) -> str:
        return (
            f"Segmentation(shape={self.labels.shape}, classes={self.classes.tolist()}, "
            f"method={self.method!r}, beta={self.beta and round(self.beta, 3)}, "
            f"converged={self.converged})"
        )

    def _laid_out(self, planes: np.ndarray) -> np.ndarray:
        whole = np.zeros((*self.labels.shape, len(planes)), np.float32)
        for place, k in enumerate(self._order):
            whole[self._box][..., place] = planes[k]
        return whole
