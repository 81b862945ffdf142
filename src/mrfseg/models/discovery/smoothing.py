"""From the judge's labels to classes and a prior that will repeat them, and mend their noise."""

from typing import NamedTuple

import numpy as np

from mrfseg.labelling import logistic, softmax
from mrfseg.models.components import Mixtures
from mrfseg.models.discovery.judge import Hearing, Verdict
from mrfseg.models.discovery.lattice import Lattice, spread_evenly
from mrfseg.models.rims import rim_widths, without_rims
from mrfseg.models.variances import variance_floor
from mrfseg.network import networks_in
from mrfseg.sampling import values_at

PULLS = np.array([1.0, 2.5, 4.5, 8.0, 16.0, 36.0])
"""The strengths on offer: beta, times the total weight of a pixel's neighbours."""
RIM_WIDTHS = (0, 1, 2, 3)
TEMPERATURES = (0.3, 100.0)
"""The least and the most. Between them, the network's output is a share of the logarithm."""
MATCHING_PULL = 4.5  # Under a stronger pull, weights could hardly move a border.
_RIM_PRICE = 0.005  # What each pixel of width must add to the merit.
_POINTS = 1024  # Of each class.
_SITES = 1 << 13
_FARTHEST = 10  # Times the distance within which nine tenths of a class lie.
_NOISE_SHARE = 0.15  # Of the noise's variance, which is added to every component's.
_QUIET = 4  # A class whose own noise is this many times less gets less of that.


class Choice(NamedTuple):
    matched: bool
    """Whether the class weights are matched to the labels, or equal."""
    pull: float
    temperature: float
    """What the logits are divided by, to give honest probabilities."""
    rim_width: int


def choose(cues: np.ndarray) -> Choice:
    """The smoothing that is expected to make the fewest errors."""
    logits = networks_in("models/discovery/smoothing")[0](cues[:, None])[:, 0]
    expected = logistic(logits)
    rims, by_pull = np.split(expected, [len(RIM_WIDTHS)])
    merits, warmths = by_pull.reshape(2, 2, len(PULLS))
    matched = int(merits.max(axis=1).argmax())
    odds = softmax(merits[matched] / 0.01)  # A slight change of merit moves the pull slightly.
    low, high = TEMPERATURES
    temperature = low * (high / low) ** float(odds @ warmths[matched])
    pull = float(np.exp(odds @ np.log(PULLS)))
    width = RIM_WIDTHS[np.argmax(rims - _RIM_PRICE * np.array(RIM_WIDTHS))]
    return Choice(bool(matched), pull, temperature, width)


def choice_cues(
    bands: list[np.ndarray],
    hearing: Hearing,
    verdict: Verdict,
    labels: np.ndarray,
    classes: "Classes",
) -> np.ndarray:
    """The judge's cues and scores, how often values alone miss its labels, and its rims."""
    lattice, dices, k = hearing.lattice, verdict.dices, len(verdict.dices)
    at = lattice.at[spread_evenly(len(lattice.at), _SITES // 2)]
    costs = classes.mixtures.costs(list(values_at(bands, at)), np.ones(len(at), bool))
    is_missed, counts = costs.argmin(axis=0) != labels[at], classes.counts
    missed = (np.bincount(labels[at], is_missed, k) + 0.1) / (np.bincount(labels[at], None, k) + 9)
    widths = rim_widths(_on_grid(labels, lattice), classes.means, 8)
    profile = np.cumsum(widths)[:5] / (widths.sum() + 0.002)
    overall = [np.log(k), np.log(is_missed.mean() + 0.002), *widths[:6] ** 0.5, widths.sum()]
    by_class = np.c_[verdict.weighed.cues.runs[verdict.runs], dices, np.log(missed)]
    # The whole of the sharpest row, as one run, tells how coarse the image and its noise are.
    sharpest = hearing.heard[0]
    whole = sharpest.cues.runs[len(sharpest.proposal.row) - 1, -9:-3]
    by_level = [each.totals[k] - hearing.totals[k] for each in hearing.heard]
    level = np.exp(by_level) @ [each.proposal.level for each in hearing.heard]
    overall += [level, *verdict.weighed.proposal.setting, *sharpest.cues.cells[0, -4:]]
    summaries = [by_class.min(axis=0), by_class.max(axis=0), counts @ by_class / counts.sum()]
    is_sliced = len(lattice.axes) < lattice.usable.ndim
    return np.concatenate([*summaries, overall, profile, whole, [is_sliced]], dtype="f")


class Classes(NamedTuple):
    mixtures: Mixtures
    counts: np.ndarray
    means: np.ndarray
    """These, and the covariances, are of each class's pure pixels."""
    covariances: np.ndarray


def classes_of(bands: list[np.ndarray], lattice: Lattice, labels: np.ndarray, k: int) -> Classes:
    """The classes of these flat labels."""
    own, each = labels[lattice.at], []
    for label in range(k):
        at = lattice.at[own == label]
        each.append(at if len(at) else lattice.at[:1])
    points = np.array([_typical(bands, at) for at in each])
    low, middle, high = np.quantile(points, [0.05, 0.5, 0.95], axis=2, keepdims=True)
    extent = np.ptp(middle, axis=0) + (high - low).max(axis=0)
    extent[extent == 0] = 1
    reach = _FARTHEST * (high - low) / 2 + 0.1 * extent
    points = points.clip(middle - reach, middle + reach)

    noise, *noises = (_noise(bands, lattice, at, extent) for at in (lattice.at, *each))
    # Under speckle, the image's usual noise would drown its dark classes.
    quietness = np.minimum(_QUIET * np.trace(noises, axis1=1, axis2=2) / (noise.trace() + 1e-30), 1)
    rounding = np.diag(variance_floor(np.concatenate(points[:, :, ::k], axis=1) / extent))
    floors = (_NOISE_SHARE * quietness[:, None, None] * noise + rounding) * extent * extent.T
    counts = np.array([len(at) for at in each])
    mixtures = Mixtures.fitted(points, counts, floors)

    # Pixels count by how deep inside their class they lie, since those at its edge are mixed.
    means, covariances = [], []
    for label, at in enumerate(each):
        at = at[spread_evenly(len(at), _SITES // 2)]
        around = np.concatenate([labels[lattice.beside(at, lag)] for lag in (1, 2, 3)])
        weights = (around == label).mean(axis=0) ** 3 + 1e-9
        values = values_at(bands, at).clip(*(middle + [[[[-1]]], [[[1]]]] * reach)[:, label])
        means.append(values @ weights / weights.sum())
        offsets = values - means[-1][:, None]
        covariances.append((offsets * weights) @ offsets.T / weights.sum())
    covariances += np.eye(len(bands)) * (floors + 1e-6 * np.array(covariances))
    return Classes(mixtures, counts, np.array(means), np.array(covariances))


def _noise(
    bands: list[np.ndarray], lattice: Lattice, at: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """About the covariance of the noise at these pixels, from their calmer second differences."""
    at = at[spread_evenly(len(at), _POINTS)]
    behind, ahead = (values_at(bands, each) for each in lattice.beside(at)[:2])
    bends = ((values_at(bands, at) - (behind + ahead) / 2) / unit).clip(-1, 1)
    calm = bends[:, np.argsort(np.square(bends).sum(axis=0))[: len(at) - len(at) // 10]]
    return calm @ calm.T / calm.shape[1]


def _typical(bands: list[np.ndarray], at: np.ndarray) -> np.ndarray:
    """Values `(C, _POINTS)` that stand for these pixels: quantiles along the first band."""
    ranks = ((np.arange(_POINTS) + 0.5) * len(at) / _POINTS).astype(int)
    if len(bands) == 1:
        return np.sort(values_at(bands, at))[:, ranks]
    return values_at(bands, at[np.argsort(values_at(bands[:1], at)[0])[ranks]])


def harmless_width(
    bands: list[np.ndarray], lattice: Lattice, labels: np.ndarray, classes: Classes, width: int
) -> int:
    """The widest rims, up to `width`, that leave every class at least half of its pixels."""
    whole = _on_grid(labels, lattice)
    for tried in range(width, 0, -1):
        moved = whole[without_rims(whole, bands, classes.means, tried) != whole]
        if np.all(2 * np.bincount(moved, minlength=len(classes.counts)) < classes.counts):
            return tried
    return 0


def _on_grid(labels: np.ndarray, lattice: Lattice) -> np.ndarray:
    return np.where(lattice.usable, labels.reshape(lattice.usable.shape).view(np.int8), np.int8(-1))


def matched_weights(
    bands: list[np.ndarray], lattice: Lattice, labels: np.ndarray, classes: Mixtures, pull: float
) -> np.ndarray:
    """The class weights under which each class, amid these labels, keeps its size."""
    at, k = lattice.at[spread_evenly(len(lattice.at), _SITES)], len(classes.shares)
    votes = (labels[lattice.beside(at)] == np.arange(k)[:, None, None]).mean(axis=1)
    logits = min(pull, MATCHING_PULL) * votes - classes.costs(
        list(values_at(bands, at)), np.ones(len(at), bool)
    )
    sizes, log_weights = np.bincount(labels[at], minlength=k), np.zeros(k)
    for _ in range(5):  # Newton's method, with a ridge that holds unseen classes level.
        shares = softmax(logits + log_weights[:, None])
        curvature = np.diag(shares.sum(axis=1) + 2) - shares @ shares.T
        slope = sizes - shares.sum(axis=1) - 2 * log_weights
        log_weights += np.linalg.solve(curvature, slope).clip(-1, 1)
    return softmax(log_weights)
