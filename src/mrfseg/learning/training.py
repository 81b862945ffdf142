"""From samples to a classifier, with every choice made on strokes that were held out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrfseg.features.contrast import squared_steps
from mrfseg.features.layers import Layer, at_points, in_boxes
from mrfseg.features.multiscale import FilterBank
from mrfseg.grid import neighbour_offsets
from mrfseg.labelling import along_classes, cheapest, softmax
from mrfseg.learning.classifier import Classifier, Committee
from mrfseg.learning.committees import best_weight, fold_committees
from mrfseg.learning.distances import log_distances
from mrfseg.learning.embedding import Embedding
from mrfseg.learning.exposure import QUANTILES
from mrfseg.learning.sample import TrainingSample
from mrfseg.learning.scarcity import allowances
from mrfseg.learning.smoothing import Mosaic, best_beta
from mrfseg.learning.strokes import FOLDS, Examples
from mrfseg.learning.values import values_suffice
from mrfseg.resources import in_parallel

_SHARE_POWER = 0.4
"""Strokes weigh the classes alike, and accuracy by their areas. Overlap is best in between."""
_CARRIED_RARITY = 0.5
"""Another image has other shares, and the votes there are more timid."""
_LEAST_WON, _RARITY_STEP = 0.7, 0.1
_DISTANCE_WEIGHTS = (0.0, 0.5, 1.0, 2.0)


class TrainedClassifier(NamedTuple):
    classifier: Classifier
    shares: np.ndarray
    """The part of the images that each class is thought to cover."""
    beta: float
    local_costs: Layer | None
    """What holds only in the image that was painted: distance from its strokes, and its shares."""
    by_distance: bool
    """Whether that distance helps."""


def learn(
    samples: Sequence[TrainingSample],
    bank: FilterBank,
    embedding: Embedding | None,
    placed: bool,
    optional: bool,
) -> TrainedClassifier | None:
    """Train a classifier and choose its smoothing. Every class needs an example in some sample.

    If `placed`, there is one sample, and its own image is to be labelled. If learning is
    `optional`, the result is None where Gaussian classes will do.
    """
    examples = _joined([sample.examples for sample in samples])
    features = np.hstack([sample.features for sample in samples])
    folds = fold_committees(examples, features, bank)

    trials = [_held_out(sample, folds, bank, placed) for sample in samples]
    appearance = np.hstack([each.appearance for each in trials])
    held_costs = np.hstack([each.costs for each in trials])
    allowed = allowances(examples, held_costs)
    mistaken = held_costs.argmin(axis=0) != examples.classes
    if optional and values_suffice(examples, features, mistaken, bank):
        return None
    overview = np.hstack([each.overview for each in trials]) - along_classes(allowed, 1)
    shares = _shares(overview)
    rarities = _SHARE_POWER * np.log(shares.max() / shares)
    if (ndim := len(bank.aspect)) == 3:
        rarities = _for_unpainted_slices(rarities, overview, shares)
    carried = _CARRIED_RARITY * rarities - allowances(examples, appearance)
    rarities -= allowed
    brightness = np.hstack([each.overview.values[0, each.overview.inside] for each in samples])
    levels = np.quantile(brightness if brightness.size else features[0], QUANTILES)
    classifier = Classifier(
        bank, embedding, Committee.joined(folds), carried, _contrast(samples, bank), levels
    )
    mosaic = Mosaic.of(samples)
    costs = mosaic.stacked([each.patch_costs for each in trials])
    costs += along_classes(rarities if placed else carried, ndim)
    n_components = len(bank.projection)
    smooth = mosaic.stacked(
        [sample.patches.reading.values[n_components : 2 * n_components] for sample in samples]
    )
    beta = best_beta(mosaic, costs, classifier.weights(smooth), shares, examples.pieces.max() + 1)
    by_place, rest = trials[0].by_place, along_classes(rarities - carried, ndim)
    local = (
        by_place._replace(planes=by_place.planes + rest)
        if by_place
        else Layer(rest, (0,) * ndim, (1,) * ndim)
    )
    return TrainedClassifier(
        classifier, shares, beta, local if placed else None, by_place is not None
    )


class _HeldOut(NamedTuple):
    by_place: Layer | None
    overview: np.ndarray
    """The costs `(K, n)` at the unmasked points of the lattice."""
    patch_costs: np.ndarray
    """Shape `(K, n, *shape)`, each patch by the trees and the strokes outside its fold."""
    appearance: np.ndarray
    """The costs `(K, n)` of the examples, each by the trees that have not seen it."""
    costs: np.ndarray
    """Those, with any cost of distance from the strokes outside its fold."""


def _held_out(
    sample: TrainingSample, folds: Sequence[Committee], bank: FilterBank, placed: bool
) -> _HeldOut:
    """Try each fold's committee on what it has not seen, and weigh distance from the strokes."""
    examples, patches = sample.examples, sample.patches
    n_classes = len(folds[0].forest.votes)
    appearance, distances = np.zeros((2, n_classes, len(examples.classes)), np.float32)
    patch_costs = np.zeros((n_classes, *patches.painted.shape), np.float32)

    def without(fold: int) -> tuple[np.ndarray, Layer]:
        held, tried = examples.folds == fold, examples.folds[patches.middles] == fold
        votes = softmax(-folds[fold].costs(sample.overview.values[:, 0]))
        remote = log_distances(sample, votes, ~held, bank.aspect)
        appearance[:, held] = folds[fold].costs(sample.features[:, held])
        distances[:, held] = at_points([remote], examples.points[:, held])
        patch_costs[:, tried] = folds[fold].costs(patches.reading.values[:, tried])
        return votes, remote

    fold_votes, fold_distances = zip(*in_parallel(without, range(FOLDS)), strict=True)
    votes = np.mean(fold_votes, axis=0)
    costs, by_place = -np.log(votes + np.float32(1e-20)), None
    weight = best_weight(appearance, distances, _DISTANCE_WEIGHTS, examples) if placed else 0.0
    if weight:
        by_place = log_distances(sample, votes, np.ones(len(examples.classes), bool), bank.aspect)
        by_place = by_place._replace(planes=weight * by_place.planes)
        costs += by_place.planes
        for fold, remote in enumerate(fold_distances):
            tried = examples.folds[patches.middles] == fold
            boxes = patches.boxes._replace(corners=patches.boxes.corners[:, tried])
            patch_costs[:, tried] += weight * in_boxes([remote], boxes)
    return _HeldOut(
        by_place,
        costs[:, sample.overview.inside[0]],
        patch_costs,
        appearance,
        appearance + weight * distances,
    )


def _shares(costs: np.ndarray) -> np.ndarray:
    """Estimate the classes' shares by one step of EM, as the trees take them to be equal."""
    odds = softmax(-costs)
    odds *= odds.sum(axis=1, keepdims=True)
    areas = (odds / odds.sum(axis=0)).sum(axis=1, dtype=float) + 1
    return areas / areas.sum()


def _for_unpainted_slices(
    rarities: np.ndarray, costs: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Most of a volume lies in slices without strokes, where the votes for a rare class are timid.

    Where a class would win far less than its share of the costs `(K, n)`, its rarity is lowered
    until it wins about as much more.
    """

    def won(rarities: np.ndarray) -> np.ndarray:
        labels = cheapest(costs + along_classes(rarities, 1))
        return np.bincount(labels, minlength=len(shares)) / max(len(labels), 1) / shares

    wanted = _LEAST_WON + 1.5 * (_LEAST_WON - won(rarities))
    while (short := (won(rarities) < wanted) & (rarities > 0)).any():
        rarities = np.maximum(rarities - _RARITY_STEP * short, 0)
    return rarities


def _joined(parts: Sequence[Examples]) -> Examples:
    firsts = np.cumsum([0, *(part.pieces.max() + 1 for part in parts)])
    renumbered = [p._replace(pieces=p.pieces + at) for p, at in zip(parts, firsts, strict=False)]
    return Examples(*map(np.hstack, zip(*renumbered, strict=True)))


def _contrast(samples: Sequence[TrainingSample], bank: FilterBank) -> np.ndarray:
    """The weights that make an average step between neighbours 1 long."""
    n_components = len(bank.projection)
    total = pairs = 0.0
    for sample in samples:
        values, inside = sample.patches.reading
        smooth = np.where(inside, values[n_components], np.nan)
        offsets = [(0, *offset) for offset in neighbour_offsets(len(bank.aspect), 1)]
        for step in squared_steps([smooth], offsets).values():
            total, pairs = total + np.nansum(step), pairs + np.isfinite(step).sum()
    contrast = np.zeros(n_components)
    contrast[0] = np.sqrt((pairs + 1) / (total + 1e-6))
    return contrast
