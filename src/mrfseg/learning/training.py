"""From lessons to a classifier, with every choice made on strokes that were held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrfseg.features.contrast import squared_steps
from mrfseg.features.layers import Layer, at_points, probed
from mrfseg.features.multiscale import FilterBank
from mrfseg.grid import neighbour_offsets
from mrfseg.labelling import softmax
from mrfseg.learning.classifier import Classifier, rarity, surprise
from mrfseg.learning.forest import Forest
from mrfseg.learning.lesson import Lesson
from mrfseg.learning.place import remoteness
from mrfseg.learning.smoothing import Mosaic, best_beta
from mrfseg.learning.strokes import FOLDS, Examples, clearly_positive
from mrfseg.learning.values import values_suffice
from mrfseg.resources import in_parallel

_TREES_PER_FOLD = 8
_PLACE_WEIGHTS = (0.0, 0.5, 1.0, 2.0)
_TEMPERATURES = np.array([0.5, 0.7, 1, 1.4, 2], np.float32)


class Learnt(NamedTuple):
    classifier: Classifier
    beta: float
    places: list[Layer | None]
    """For each lesson, what distance from its strokes adds to the costs, if it helps."""


def learn(
    lessons: Sequence[Lesson], bank: FilterBank, placed: bool, optional: bool
) -> Learnt | None:
    """Every class must have an example in some lesson.

    Distance from the strokes is weighed only if `placed`. If learning is `optional`, the result is
    None where Gaussian classes will do.
    """
    examples = _joined([lesson.examples for lesson in lessons])
    features = np.hstack([lesson.features for lesson in lessons])
    weights = examples.weights
    held_out = examples.folds == np.arange(FOLDS)[:, None]
    taught = np.repeat(weights * ~held_out, _TREES_PER_FOLD, axis=0)
    forest = Forest.grown(features, examples.classes, taught, _repeats(features, examples))
    folds = [forest.part(fold, FOLDS) for fold in range(FOLDS)]

    located = [_located(lesson, folds, bank, placed) for lesson in lessons]
    mistaken = np.concatenate([each.mistaken for each in located])
    if optional and values_suffice(examples, features, mistaken, bank):
        return None
    areas = np.sum([each.areas for each in located], axis=0) + 1
    classifier = Classifier(bank, forest, areas / areas.sum(), _contrast(lessons, bank))
    mosaic = Mosaic.of(lessons)
    costs = mosaic.stacked([each.patch_costs for each in located])
    costs += rarity(classifier.shares, len(bank.aspect))
    n_components = len(bank.projection)
    smooth = mosaic.stacked(
        [lesson.patches.reading.values[n_components : 2 * n_components] for lesson in lessons]
    )
    beta = best_beta(mosaic, costs, classifier.weights(smooth), classifier.shares)
    return Learnt(classifier, beta, [each.place for each in located])


class _Located(NamedTuple):
    place: Layer | None
    areas: np.ndarray
    """How many points of the lattice each class is expected to hold."""
    patch_costs: np.ndarray
    """Shape `(K, n, *shape)`, each patch by the trees and the strokes outside its fold."""
    mistaken: np.ndarray
    """Whether each example, when held out, is taken for another class."""


def _located(lesson: Lesson, folds: Sequence[Forest], bank: FilterBank, placed: bool) -> _Located:
    """Weigh distance from one image's strokes."""
    examples, patches = lesson.examples, lesson.patches
    n_classes = len(folds[0].votes)
    looks, distances = np.zeros((2, n_classes, len(examples.classes)), np.float32)
    patch_costs = np.zeros((n_classes, *patches.painted.shape), np.float32)

    def without(fold: int) -> tuple[np.ndarray, Layer]:
        held, tried = examples.folds == fold, examples.folds[patches.middles] == fold
        votes = folds[fold].shares(lesson.overview.values[:, 0])
        remote = remoteness(lesson, votes, ~held, bank.aspect)
        looks[:, held] = surprise(folds[fold].shares(lesson.features[:, held]))
        distances[:, held] = at_points([remote], examples.points[:, held])
        patch_costs[:, tried] = surprise(folds[fold].shares(patches.reading.values[:, tried]))
        return votes, remote

    fold_votes, fold_remoteness = zip(*in_parallel(without, range(FOLDS)), strict=True)
    votes = np.mean(fold_votes, axis=0)
    costs, place = surprise(votes), None
    weight = _place_weight(looks, distances, examples) if placed else 0.0
    if weight:
        place = remoteness(lesson, votes, np.ones(len(examples.classes), bool), bank.aspect)
        place = place._replace(planes=weight * place.planes)
        costs += place.planes
        for fold, remote in enumerate(fold_remoteness):
            tried = examples.folds[patches.middles] == fold
            probe = patches.probe._replace(corners=patches.probe.corners[:, tried])
            patch_costs[:, tried] += weight * probed([remote], probe)
    areas = softmax(-costs)[:, lesson.overview.inside[0]].sum(axis=1, dtype=float)
    mistaken = (looks + weight * distances).argmin(axis=0) != examples.classes
    return _Located(place, areas, patch_costs, mistaken)


def _place_weight(looks: np.ndarray, distances: np.ndarray, examples: Examples) -> float:
    """The one that makes held-out strokes most probable, if distance clearly helps at all."""
    weights = examples.weights * examples.apart
    if len(np.unique(examples.classes[examples.apart])) < 2:
        return 0.0
    losses = []
    for weight in _PLACE_WEIGHTS:
        tempered = softmax(-(looks + weight * distances)[:, None] * _TEMPERATURES[:, None])
        own = tempered[examples.classes, :, np.arange(len(weights))]
        loss = -np.log(own + 1e-3) * weights[:, None]
        losses.append(np.bincount(examples.pieces, loss[:, loss.sum(axis=0).argmin()]))
    if not clearly_positive(losses[0] - losses[1]):
        return 0.0
    return _PLACE_WEIGHTS[np.sum(losses, axis=1).argmin()]


def _joined(parts: Sequence[Examples]) -> Examples:
    firsts = np.cumsum([0, *(part.pieces.max() + 1 for part in parts)])
    renumbered = [p._replace(pieces=p.pieces + at) for p, at in zip(parts, firsts, strict=False)]
    return Examples(*map(np.hstack, zip(*renumbered, strict=True)))


def _repeats(features: np.ndarray, examples: Examples) -> np.ndarray:
    """Each feature's design effect (Kish 1965), with the pieces as its clusters."""
    members = examples.classes == np.arange(examples.classes.max() + 1)[:, None]
    means = features @ (members / members.sum(axis=1, keepdims=True)).T
    residuals = features - means[:, examples.classes]
    sums = np.array([np.bincount(examples.pieces, row) for row in residuals])
    return np.square(sums).sum(axis=1) / (np.square(residuals).sum(axis=1) + 1e-12)


def _contrast(lessons: Sequence[Lesson], bank: FilterBank) -> np.ndarray:
    """The weights that make an average step between neighbours 1 long."""
    n_components = len(bank.projection)
    total = pairs = 0.0
    for lesson in lessons:
        values, inside = lesson.patches.reading
        smooth = np.where(inside, values[n_components], np.nan)
        offsets = [(0, *offset) for offset in neighbour_offsets(len(bank.aspect), 1)]
        for step in squared_steps([smooth], offsets).values():
            total, pairs = total + np.nansum(step), pairs + np.isfinite(step).sum()
    contrast = np.zeros(n_components)
    contrast[0] = np.sqrt((pairs + 1) / (total + 1e-6))
    return contrast
