"""Learning the classes' texture from seeds, in memory, by tiles or from several images."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrfseg.features.layers import Layer
from mrfseg.features.multiscale import FilterBank
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.segment.classify import View
from mrfseg.jobs.segment.guidance import Bands, Guide
from mrfseg.jobs.segment.notes import of_padding
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.settings import Settings
from mrfseg.learning.canvas import ArrayCanvas, Canvas
from mrfseg.learning.embedding import BackboneSource, Embedding
from mrfseg.learning.exposure import matched_exposure
from mrfseg.learning.padding import unpainted
from mrfseg.learning.sample import TrainingSample, first_look, training_sample
from mrfseg.learning.strokes import Examples, Marks, marks_in
from mrfseg.learning.training import learn
from mrfseg.models.model import Model

_RIDGE = 1e-3
"""Of each band's variance. It lets a class with few seeds have a covariance."""


class TrainedModel(NamedTuple):
    model: Model
    local_costs: Layer | None
    """The costs that hold only in the image that was painted."""
    notes: list[str]


class Trainer:
    """Learns a model from the strokes on one image or several. The first sets the filters for all.

    Unless `placed`, only a model is wanted, so distance from the strokes has no say.
    """

    def __init__(self, features: str | None, backbone: BackboneSource, placed: bool = True) -> None:
        self._features, self._backbone, self._placed = features, backbone, placed
        self._embedding: Embedding | None = None
        self._bank: FilterBank | None = None
        self._samples: list[TrainingSample] = []
        self._painted: list[np.ndarray] = []
        self._padding: list[np.ndarray] = []

    def add(self, canvas: Canvas, marks: Mapping[int, Marks]) -> None:
        """Keep what an image and the marks of each class on it have to teach."""
        if not marks or self._features == "values":
            return
        examples = Examples.of(marks, canvas.shape)
        bank, painted, padding = first_look(canvas, examples)
        bank = self._bank = self._bank or bank
        if self._features == "pretrained" and not self._embedding:
            self._embedding = Embedding.for_image(canvas, examples, bank.aspect, self._backbone)
        embedded = (
            self._embedding.layer(canvas, bank.aspect, self._backbone) if self._embedding else None
        )
        share = 1 / (1 + len(self._samples))
        self._samples.append(training_sample(canvas, examples, bank, embedded, share, padding))
        self._painted.append(painted)
        self._padding.append(padding)

    def learnt(self, guide: Guide, settings: Settings, like: Scene) -> TrainedModel | None:
        """The model for images `like` this scene, or None if Gaussian classes will do."""
        if self._bank is None or guide.codes is None:
            return None
        samples = [sample.numbered(guide.codes) for sample in self._samples]
        found = learn(
            samples, self._bank, self._embedding, self._placed, optional=settings.features is None
        )
        if found is None:
            return None
        classes = np.concatenate([sample.examples.classes for sample in samples])
        painted = np.zeros((len(like.bands), len(classes)))
        painted[filled_bands(like)] = np.hstack(self._painted)
        padding = unpainted(np.vstack(self._padding), np.hstack(self._painted))
        model = Model(
            *_moments(painted, classes),
            weights=found.shares,
            band_names=like.band_names,
            bands=np.array(filled_bands(like)),
            padding=padding,
            likelihood=found.classifier,
            method="graphcut",
            connectivity=1,
            beta=found.beta if settings.beta is None else settings.beta,
        )
        looks = "pretrained features" if self._embedding else "texture"
        cues = looks + " and their distance from the seeds" * found.by_distance
        note = f"The classes are told apart by their {cues}."
        return TrainedModel(guide.named(model), found.local_costs, [*of_padding(padding), note])


class Approach(NamedTuple):
    """How a scene is to be labelled, once any seeds have had their say."""

    settings: Settings
    """With a classifier as their model, if one was learnt."""
    view: View
    notes: list[str]


def approach_to(
    scene: Scene,
    settings: Settings,
    guide: Guide,
    trainer: Trainer | None,
    last: Segmentation | None,
) -> Approach:
    """Learn from the seeds unless Gaussian classes will do, or suit a classifier that is given.

    With a `trainer`, the scene is only a sample of the images that gave it.
    """
    if settings.classifier and trainer is None:
        used = Bands.of(scene, settings.model).picked(scene)
        settings, notes = for_exposure(settings, ArrayCanvas(used.bands, used.mask, used.spacing))
        return Approach(settings, View.of(scene), notes)
    if not settings.learns(seeded=scene.seeds is not None):
        return Approach(settings, View.of(scene), [])
    canvas = None
    if trainer is None:
        canvas = canvas_of(scene, last._canvas if last else None)
        trainer = Trainer(settings.features, settings.backbone)
        trainer.add(canvas, marks_of(scene))
    if (learnt := trainer.learnt(guide, settings, scene)) is None:
        return Approach(settings, View.of(scene, canvas), [])
    applying = replace(settings.applying(learnt.model), progress=settings.progress)
    return Approach(applying, View.of(scene, canvas, learnt.local_costs), learnt.notes)


def for_exposure(settings: Settings, canvas: Canvas) -> tuple[Settings, list[str]]:
    """Match the model's classifier to this image's exposure, with a note if that changed it."""
    model, classifier = settings.model, settings.classifier
    if model is None or classifier is None:
        return settings, []
    bank = classifier.suited_to(len(canvas.shape), None).bank
    if (matched := matched_exposure(canvas, bank, classifier.levels)) is None:
        return settings, []
    moved, change = replace(classifier, bank=matched[0]), matched[1]
    note = f"The image has the histogram of the painted one, {change}; the model allowed for that."
    return replace(settings, model=replace(model, likelihood=moved)), [note]


def filled_bands(scene: Scene) -> list[int]:
    return [band for band in range(len(scene.bands)) if band not in scene.empty_bands]


def marks_of(scene: Scene) -> dict[int, Marks]:
    return {} if scene.seeds is None else marks_in(scene.seeds, scene.mask, scene.mask.shape)


def canvas_of(scene: Scene, earlier: ArrayCanvas | None = None) -> ArrayCanvas:
    """The `earlier` canvas, with its features, if it shows the same image."""
    canvas = ArrayCanvas(
        [scene.bands[band] for band in filled_bands(scene)], scene.mask, scene.spacing
    )
    return earlier if earlier and earlier.shows(canvas) else canvas


def _moments(values: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each class's mean and covariance, from values `(C, n)`. They take no part in labelling."""
    groups = [values[:, classes == k] for k in range(classes.max() + 1)]
    variances = np.where(np.ptp(values, axis=1) > 0, values.var(axis=1), 1)
    covariances = [np.cov(group, ddof=0) + _RIDGE * np.diag(variances) for group in groups]
    return np.array([group.mean(axis=1) for group in groups]), np.array(covariances)
