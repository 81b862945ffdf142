"""Scores of a labelling into classes: accuracy, kappa and Dice."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.metrics.matching import Match, cross, matched
from mrfseg.metrics.scoring import Unscored, scoring
from mrfseg.metrics.table import contingency


@dataclass(frozen=True, eq=False)
class Agreement:
    classes: np.ndarray
    """Every label that the scored pixels have, in the truth or in the result, in rising order."""
    confusion: np.ndarray
    """Pixel counts: a row for each true class and a column for each label, as in `classes`."""
    overall_accuracy: float
    kappa: float
    """Cohen's kappa. It is 1 where both images hold one and the same class."""
    kappa_se: float
    """Its standard error for independent pixels (Fleiss, Cohen and Everitt 1969)."""
    dice: np.ndarray
    """One for each of `classes`."""
    matching: dict[int, int]
    """With `match`, the class that each of the result's labels was scored as."""
    no_data: int
    """How many pixels of the truth were left out because the result has no data there."""

    @property
    def producers_accuracy(self) -> np.ndarray:
        """For each of `classes`, the share of its true pixels that were found: its recall."""
        return self._share_right(axis=1)

    @property
    def users_accuracy(self) -> np.ndarray:
        """For each of `classes`, the share of the pixels given it that are right: its precision."""
        return self._share_right(axis=0)

    def _share_right(self, axis: int) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self.confusion.diagonal() / self.confusion.sum(axis=axis)

    def kappa_interval(self, confidence: float = 0.95) -> tuple[float, float]:
        """The normal interval. It is too narrow where errors cluster: see `bootstrap`."""
        margin = -NormalDist().inv_cdf(tail(confidence)) * self.kappa_se
        return max(self.kappa - margin, -1.0), min(self.kappa + margin, 1.0)


def agreement(
    truth: ArrayLike, labels: ArrayLike, *, match: Match = None, unscored: Unscored = "auto"
) -> Agreement:
    """Score `labels` against a `truth` of the same shape.

    Parameters
    ----------
    truth, labels
        Whole numbers. Pixels with no data are left out: masked ones, and a result's 0.
    match
        Unsupervised classes have arbitrary numbers: "one-to-one" pairs them with the truth's, and
        "many-to-one" lets several stand for one true class.
    unscored
        The truth's value to leave out, or None to score every pixel. "auto" leaves out 0, unless
        the truth is a mask such as 0 and 255, whose 0 is the background.

    Returns
    -------
    The confusion matrix, and the scores that follow from it.

    >>> agreement([1, 1, 2, 2, 0], [5, 5, 5, 4, 4], match="one-to-one").overall_accuracy
    0.75
    """
    truth, results, left_out, no_data = scoring(truth, {"labels": labels}, unscored, match)
    (true_codes, codes), counts = contingency({"the truth": truth, **results}, left_out)
    codes, matching = matched(true_codes, codes, counts, match, left_out)
    classes, indices = np.unique(np.r_[true_codes, codes], return_inverse=True)
    confusion = cross(indices[: len(counts)], indices[len(counts) :], counts)
    pixels = int(counts.sum())
    true_sizes, sizes, hits = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    accuracy = int(hits.sum()) / pixels
    chance = float((true_sizes / pixels) @ (sizes / pixels))
    kappa = float(cohen_kappa(np.array(accuracy), np.array(chance)))
    # The published formula is the variance, over pixels, of each cell's influence on kappa.
    influence = np.eye(len(classes)) - np.add.outer(sizes, true_sizes) * ((1 - kappa) / pixels)
    influence -= np.vdot(influence, confusion) / pixels
    spread = math.sqrt(np.vdot(influence**2, confusion)) / pixels
    kappa_se = spread / (1 - chance) if chance < 1 else 0.0
    dice = 2 * hits / (true_sizes + sizes)
    return Agreement(classes, confusion, accuracy, kappa, kappa_se, dice, matching, no_data)


def relative_improvement(accuracy: float, baseline_accuracy: float) -> float:
    """The percentage of the baseline's errors that are gone. NaN if it had none."""
    if not (0 <= accuracy <= 1 and 0 <= baseline_accuracy <= 1):
        raise InputError(f"accuracies lie in 0..1, unlike {accuracy} and {baseline_accuracy}")
    errors = 1 - baseline_accuracy
    return 100 * (accuracy - baseline_accuracy) / errors if errors else math.nan


def cohen_kappa(accuracy: np.ndarray, chance: np.ndarray) -> np.ndarray:
    return np.divide(accuracy - chance, 1 - chance, out=np.ones_like(chance), where=chance < 1)


def tail(confidence: float) -> float:
    """The probability beyond each end of an interval."""
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, as 0.95 does, not {confidence}")
    return (1 - confidence) / 2
