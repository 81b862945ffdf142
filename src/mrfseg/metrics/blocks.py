"""Intervals that hold when errors cluster, from resampling whole blocks of the image."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mrfseg.errors import InputError
from mrfseg.metrics.classes import cohen_kappa, relative_improvement, tail
from mrfseg.metrics.matching import Match, matched
from mrfseg.metrics.scoring import Unscored, scoring
from mrfseg.metrics.table import Table, contingency
from mrfseg.resources import check_memory, serial_blas

# Few, large blocks contain the correlation; Student's t pays for their being few.
_DEFAULT_BLOCKS = 16
_FEWEST_BLOCKS = 8
_RESAMPLES = 2000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Bootstrap(NamedTuple):
    overall_accuracy: Estimate
    kappa: Estimate
    blocks: int


class Comparison(NamedTuple):
    """The result's scores less the baseline's. An interval without 0 marks a real difference."""

    overall_accuracy: Estimate
    kappa: Estimate
    relative_improvement: float
    p_value: float
    """Two-sided, for equal overall accuracy."""
    blocks: int


class _Resampled(NamedTuple):
    scores: np.ndarray
    """Axes: result; accuracy or kappa; blocks or halved blocks; the image, then its resamples."""
    blocks: int
    freedom: float

    def error(self, scores: np.ndarray) -> float:
        whole, halved = scores[:, 1:].var(axis=1)
        whole *= 1 + 1 / self.freedom  # Resampling n blocks understates it by (n - 1) / n.
        # Blocks miss the correlation across their borders, and halved blocks miss twice as much.
        # If those vary more, the few whole blocks were alike by chance.
        return math.sqrt(max(2 * whole - halved, halved))

    def margin(self, scores: np.ndarray, confidence: float) -> float:
        from scipy.special import stdtrit

        return -float(stdtrit(self.freedom, tail(confidence))) * self.error(scores)


def bootstrap(
    truth: ArrayLike,
    labels: ArrayLike,
    *,
    match: Match = None,
    unscored: Unscored = "auto",
    confidence: float = 0.95,
    block_size: int | None = None,
    rng: int | np.random.Generator = 0,
) -> Bootstrap:
    """Block-bootstrap intervals for the overall accuracy and kappa of `agreement`.

    `block_size` is a block's side in pixels, and should be several times that of a patch of
    errors. Left out, the image is cut into about 16 blocks.
    """
    resampled = _resample(truth, {"labels": labels}, match, unscored, block_size, rng)
    accuracy, kappa = (
        _skewed(float(scores[0, 0]), resampled.margin(scores, confidence), lowest)
        for scores, lowest in zip(resampled.scores[0], (0.0, -1.0), strict=True)
    )
    return Bootstrap(accuracy, kappa, resampled.blocks)


def compare(
    truth: ArrayLike,
    labels: ArrayLike,
    baseline: ArrayLike,
    *,
    match: Match = None,
    unscored: Unscored = "auto",
    confidence: float = 0.95,
    block_size: int | None = None,
    rng: int | np.random.Generator = 0,
) -> Comparison:
    """Whether `labels` really differ from `baseline` in score: `bootstrap` on paired blocks."""
    from scipy.special import stdtr

    results = {"labels": labels, "the baseline": baseline}
    resampled = _resample(truth, results, match, unscored, block_size, rng)
    gains = resampled.scores[0] - resampled.scores[1]
    accuracy, kappa = (
        Estimate(*(gain[0, 0] + np.r_[0, -1, 1] * resampled.margin(gain, confidence)).tolist())
        for gain in gains
    )
    distance = abs(accuracy.value) / max(resampled.error(gains[0]), 1e-300)
    p_value = 2 * float(stdtr(resampled.freedom, -distance))
    improvement = relative_improvement(*resampled.scores[:, 0, 0, 0].tolist())
    return Comparison(accuracy, kappa, improvement, p_value, resampled.blocks)


def holm(p_values: list[float]) -> list[float]:
    """Holm's correction: of fifteen uncorrected tests, one would often pass by chance."""
    order = np.argsort(p_values)
    rising = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(rising, 1)[np.argsort(order)].tolist()


def _skewed(value: float, margin: float, lowest: float) -> Estimate:
    """Rare errors are skewed, so the interval is symmetric in the logit and not in the score."""
    shortfall, surplus = 1 - value, value - lowest
    logit_margin = margin * (1 - lowest) / (shortfall * surplus) if shortfall * surplus else 0
    odds_factor = math.exp(min(logit_margin, 50))
    low, high = (
        1 - (1 - lowest) * shortfall / (shortfall + surplus * factor)
        for factor in (1 / odds_factor, odds_factor)
    )
    return Estimate(value, min(low, value), max(high, value))


@serial_blas
def _resample(
    truth: ArrayLike,
    results: Mapping[str, ArrayLike],
    match: Match,
    unscored: Unscored,
    block_size: int | None,
    rng: int | np.random.Generator,
) -> _Resampled:
    truth, results, left_out, _ = scoring(truth, results, unscored, match)
    (codes, counts), cuts, effective_blocks = _cut(truth, results, left_out, block_size)
    answers = [
        matched(codes[0], labels, counts, match, left_out)[0]
        for labels in codes[1 : 1 + len(results)]
    ]
    generator = np.random.default_rng(rng)
    scores = [_draw(codes[0], answers, counts, cut, generator) for cut in cuts]
    return _Resampled(
        np.stack(scores, axis=2), int(cuts[0].max()) + 1, max(effective_blocks - 1, 1)
    )


def _draw(
    truth: np.ndarray,
    answers: list[np.ndarray],
    counts: np.ndarray,
    block_of_cell: np.ndarray,
    generator: np.random.Generator,
) -> np.ndarray:
    """Each answer's accuracy and kappa on the table's cells, then on resamples of their blocks."""
    blocks, classes = int(block_of_cell.max()) + 1, np.unique(truth)
    check_memory(
        8 * (2 * _RESAMPLES * blocks + 3 * (_RESAMPLES + blocks) * len(classes)),
        f"resampling {blocks} blocks of {len(classes)} classes",
    )
    weights = np.ones((1 + _RESAMPLES, blocks))
    weights[1:] = generator.multinomial(blocks, np.full(blocks, 1 / blocks), _RESAMPLES)

    def class_sizes(labels: np.ndarray) -> np.ndarray:
        known = np.isin(labels, classes)  # Other labels add nothing to the chance of agreeing.
        sizes = np.zeros((blocks, len(classes)))
        np.add.at(sizes, (block_of_cell[known], classes.searchsorted(labels[known])), counts[known])
        return weights @ sizes

    true_sizes = class_sizes(truth)
    pixels = true_sizes.sum(axis=1)
    scores = []
    for labels in answers:
        accuracy = weights @ np.bincount(block_of_cell, counts * (labels == truth)) / pixels
        chance = (true_sizes * class_sizes(labels)).sum(axis=1) / pixels**2
        scores.append((accuracy, cohen_kappa(accuracy, chance)))
    return np.array(scores)


def _cut(
    truth: ArrayLike, results: Mapping[str, ArrayLike], unscored: int | None, block_size: int | None
) -> tuple[Table, list[np.ndarray], float]:
    """The table by position, each cell's block and halved block, and the worth in equal blocks."""
    if block_size is not None and block_size < 1:
        raise InputError(f"the block size must be at least 1 pixel, not {block_size}")
    shape = np.shape(truth)
    side = float(block_size or max(shape, default=1))
    while not block_size and side > 1 and math.prod(_parts(shape, side)) < _DEFAULT_BLOCKS:
        side /= 1.05
    while True:
        indices: tuple[np.ndarray, ...] = np.indices(shape, sparse=True)
        positions = {
            f"axis {axis}": np.broadcast_to(index * 2 * parts // shape[axis], shape)
            for axis, (index, parts) in enumerate(zip(indices, _parts(shape, side), strict=True))
        }
        table = contingency({"the truth": truth, **results, **positions}, unscored)
        halves = table.codes[1 + len(results) :]
        cuts = [
            np.unique(cut, axis=1, return_inverse=True)[1].ravel() for cut in (halves // 2, halves)
        ]
        sizes = np.bincount(cuts[0], table.counts)
        effective_blocks = float(sizes.sum() ** 2 / (sizes @ sizes))
        # A sparse truth leaves most blocks empty, and needs smaller ones.
        if block_size or side <= 1 or effective_blocks >= _FEWEST_BLOCKS:
            break
        side /= 1.5
    if len(sizes) < 2:
        raise InputError(
            f"an interval needs several blocks, and one of side {side:g} holds the truth"
        )
    return table, cuts, effective_blocks


def _parts(shape: tuple[int, ...], side: float) -> list[int]:
    return [max(1, round(length / max(side, 1))) for length in shape]
