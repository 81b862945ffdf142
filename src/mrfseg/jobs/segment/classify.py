"""Labelling a scene under a model that has a classifier: features, costs and one graph cut."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mrfseg.features.contrast import Pairs
from mrfseg.features.filters import blur
from mrfseg.features.layers import Layer, in_window
from mrfseg.io.windows import Window
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.costs import steered, without_padding
from mrfseg.jobs.segment.label import Labelled, first_labels
from mrfseg.jobs.segment.refit import Fit
from mrfseg.jobs.segment.settings import Settings
from mrfseg.labelling import Labelling, one_hot, softmax
from mrfseg.learning.canvas import ArrayCanvas
from mrfseg.learning.classifier import Classifier
from mrfseg.potts.graphcut import GraphCut
from mrfseg.windows import relative, whole

_BORDER_WIDTH, _DOUBTED, _MOST_DOUBT = 2.0, 0.7, 0.49
"""With these, uncertainty matches how often a label is wrong (`benchmarks.strokes calibration`)."""


class View(NamedTuple):
    """How a scene lies in its image, and what is known of that image already."""

    corner: tuple[int, ...]
    window: Window
    """The part of the image that is to be labelled."""
    local_costs: Layer | None = None
    canvas: ArrayCanvas | None = None
    embedded: list[Layer] | None = None
    """The whole image's pretrained features."""

    @classmethod
    def of(
        cls, scene: Scene, canvas: ArrayCanvas | None = None, local_costs: Layer | None = None
    ) -> "View":
        """The view of a scene that is the whole image."""
        return cls((0,) * scene.mask.ndim, whole(scene.mask.shape), local_costs, canvas)


@dataclass(eq=False)
class _ContrastCut:
    """A graph cut that is cheaper along the image's edges."""

    weights: Pairs
    beta: float
    aspect: np.ndarray
    _costs: np.ndarray = field(init=False)

    def label(self, costs: np.ndarray, labels: np.ndarray) -> Labelling:
        self._costs = costs
        return GraphCut(labels.shape, self.weights, labels >= 0).label(costs, labels, self.beta)

    def probabilities(self, costs: object, labels: np.ndarray) -> np.ndarray:
        """The cut's verdict is doubted where the classifier disagrees, and near its borders, which
        no stroke has shown. It stays the likeliest class.
        """
        chosen = one_hot(labels, len(self._costs)).astype(np.float32)
        inside = labels >= 0
        doubts = blur(
            softmax(-self._costs) * inside + chosen, (_BORDER_WIDTH / self.aspect).tolist()
        )
        doubts *= np.isfinite(self._costs) & inside
        doubts /= np.maximum(doubts.sum(axis=0), np.float32(1e-30))
        doubts *= _DOUBTED * (1 - chosen)
        doubts *= _MOST_DOUBT / np.maximum(doubts.sum(axis=0), np.float32(_MOST_DOUBT))
        return doubts + chosen * (1 - doubts.sum(axis=0))

    def release(self) -> None:
        self.weights = {}


def label(scene: Scene, fit: Fit, settings: Settings, view: View) -> Labelled:
    """Label the view's window of the scene."""
    model, (corner, window, local_costs, canvas, embedded) = fit.model, view
    assert isinstance(model.likelihood, Classifier) and settings.beta is not None
    classifier = model.likelihood.suited_to(scene.mask.ndim, scene.spacing)
    bank = classifier.bank
    layers = canvas.layers(bank) if canvas else bank.layers(scene.bands, scene.mask, window, corner)
    if embedded is None:
        embedded = classifier.embedded(
            ArrayCanvas(scene.bands, scene.mask, scene.spacing), settings.backbone
        )
    layers = layers + embedded
    scene = scene.cropped(relative(window, corner))
    if len(model.padding):
        seeded = scene.seeds is not None and scene.seeds > 0
        scene = replace(scene, mask=without_padding(scene, model).mask | scene.mask & seeded)
    costs = steered(classifier.costs_in(window, scene.mask, layers, local_costs), scene, model)
    cut = _ContrastCut(
        classifier.weights(in_window(layers[1:2], window)), settings.beta, bank.aspect
    )
    del layers
    found = cut.label(costs, first_labels(costs, scene.mask))
    cut.release()
    if settings.progress:
        settings.progress(1, 1)
    model = replace(model, beta=settings.beta)
    return Labelled(scene, model, cut, found.labels, [found.energy], True)
