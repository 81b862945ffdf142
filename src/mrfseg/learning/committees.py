"""The committee for some examples: trees that see texture, trees that see only values, and a linear
probe of any pretrained features. Held-out strokes say how much each counts.
"""

from collections.abc import Sequence

import numpy as np

from mrfseg.features.multiscale import FilterBank
from mrfseg.labelling import one_hot, softmax
from mrfseg.learning.classifier import Committee, vote_costs
from mrfseg.learning.forest import MOST_LEAVES, Forest
from mrfseg.learning.scarcity import augmented
from mrfseg.learning.strokes import FOLDS, Examples, clearly_positive

_TREES_PER_FOLD, _TREES_BESIDE_BACKBONE = 12, 32
"""More trees are steadier, and take no time to speak of beside a pretrained network."""
_VALUE_QUARTERS = range(4)
"""How many quarters of the trees may see only values."""
_VALUE_LEAVES_PER_CLASS = 32
_EMBEDDED_FOR_TREES = 16
_RIDGE, _PROBE_WEIGHTS = 0.003, (0.0, 1.0, 2.0, 4.0)
_FEW_PIECES, _NEARLY_BEST, _HARMLESS = 30, 0.03, 1.15
_TEMPERATURES = np.array([0.35, 0.5, 0.7, 1, 1.4, 2], np.float32)


def fold_committees(examples: Examples, features: np.ndarray, bank: FilterBank) -> list[Committee]:
    """For each fold, a committee that has not seen it."""
    taught = examples.weights * (examples.folds != np.arange(FOLDS)[:, None])
    seen = features[: bank.n_features + _EMBEDDED_FOR_TREES]
    trees = _TREES_PER_FOLD if len(features) == bank.n_features else _TREES_BESIDE_BACKBONE
    forests, votes = _forests(examples, seen, taught, 2 * len(bank.projection), trees)
    if len(features) == bank.n_features:
        return [Committee(forest, None) for forest in forests]

    embedded = np.vstack([features[bank.n_features :], np.ones(features.shape[1])])
    targets, penalty = (
        np.eye(len(votes))[examples.classes],
        np.r_[[_RIDGE] * (len(embedded) - 1), 0],
    )
    probes, scores = [], np.zeros_like(votes)
    for fold, weights in enumerate(taught):
        weighted, held = embedded * (weights / weights.sum()), examples.folds == fold
        probes.append(
            -np.linalg.solve(weighted @ embedded.T + np.diag(penalty), weighted @ targets).T
        )
        scores[:, held] = probes[-1] @ embedded[:, held]
    weight = best_weight(vote_costs(votes), scores, _PROBE_WEIGHTS, examples)
    return [
        Committee(forest, (weight * probe).astype(np.float32))
        for forest, probe in zip(forests, probes, strict=True)
    ]


def best_weight(
    costs: np.ndarray, cue: np.ndarray, weights: Sequence[float], examples: Examples
) -> float:
    """The weight for a cue that is added to held-out costs `(K, n)`: 0, unless it helps.

    Strokes understate the worth of a cue that does little harm even at full weight. That one needs
    less proof, and gets the most weight that is nearly the best.
    Only whole strokes count, as a cue may know the rest of a stroke by where it lies.
    """
    if len(np.unique(examples.classes[examples.whole_stroke])) < 2:
        return 0.0
    counted = examples.weights * examples.whole_stroke
    losses = [
        np.bincount(examples.pieces, _log_losses(costs + weight * cue, examples.classes, counted))
        for weight in weights
    ]
    totals = np.sum(losses, axis=1)
    harmless = totals[-1] <= _HARMLESS * totals[0]
    strictness = min(_FEW_PIECES / len(losses[0]), 1) if harmless else 1
    if not clearly_positive(losses[0] - losses[1], strictness=strictness):
        return 0.0
    return weights[np.flatnonzero(totals <= totals.min() + harmless * _NEARLY_BEST * totals[0])[-1]]


def _forests(
    examples: Examples, features: np.ndarray, taught: np.ndarray, n_values: int, trees: int
) -> tuple[list[Forest], np.ndarray]:
    """A forest for each row of weights in `taught`, and their votes `(K, n)` on the rest."""
    design_effects, classes = _design_effects(features, examples), examples.classes
    leaves = min(_VALUE_LEAVES_PER_CLASS * (classes.max() + 1), MOST_LEAVES)
    counts = [trees * quarters // 4 for quarters in _VALUE_QUARTERS]
    runs = trees, max(counts)
    shown, sources = augmented(examples, features)
    taught = (taught / np.bincount(sources))[:, sources]
    families = [
        Forest.grown(
            shown, classes[sources], np.repeat(taught, run, axis=0), design_effects, seen, most
        )
        for run, seen, most in zip(
            runs, (len(features), n_values), (MOST_LEAVES, leaves), strict=True
        )
    ]
    votes = np.zeros((2, classes.max() + 1, len(classes)), np.float32)
    for family, run, tried in zip(families, runs, votes, strict=True):
        for fold in range(FOLDS):
            held = examples.folds == fold
            tried[:, held] = family.part(fold * run, run).shares(features[:, held])

    mixes = {n: votes[0] + (votes[1] - votes[0]) * (n / trees) for n in counts}
    count = min(
        mixes, key=lambda n: _log_losses(vote_costs(mixes[n]), classes, examples.weights).sum()
    )
    kept = list(zip(families, runs, (trees - count, count), strict=True))
    forests = [
        Forest.joined([family.part(fold * run, n) for family, run, n in kept if n])
        for fold in range(FOLDS)
    ]
    return forests, mixes[count]


def _log_losses(costs: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each example's weighted loss under costs `(K, n)`, once these are scaled to do best."""
    tempered = softmax(-costs[:, None] * _TEMPERATURES[:, None])
    losses = -np.log(tempered[classes, :, np.arange(len(classes))].clip(1e-3, 1)) * weights[:, None]
    return losses[:, losses.sum(axis=0).argmin()]


def _design_effects(features: np.ndarray, examples: Examples) -> np.ndarray:
    """For each feature, how many examples it takes to make one independent piece of evidence.

    This is Kish's design effect, with the pieces of stroke as its clusters.
    """
    members = one_hot(examples.classes, examples.classes.max() + 1)
    means = features @ (members / members.sum(axis=1, keepdims=True)).T
    residuals = features - means[:, examples.classes]
    sums = np.array([np.bincount(examples.pieces, row) for row in residuals])
    return np.square(sums).sum(axis=1) / (np.square(residuals).sum(axis=1) + 1e-12)
