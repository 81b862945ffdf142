"""Fit the network that chooses the prior's strength, the rims' width and the temperature."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer

from benchmarks import generated, spoiled, training
from benchmarks.judge_examples import CACHE, DATA, case_of, examples, joined, sampled
from benchmarks.lost_classes import dices
from mrfseg.models.discovery import smoothing
from mrfseg.models.discovery.judge import Hearing
from mrfseg.models.discovery.lattice import Lattice, spread_evenly
from mrfseg.models.rims import without_rims
from mrfseg.potts.meanfield import MeanField
from mrfseg.potts.prior import PULL_IF_WHITE, couplings

_COOLING = 0.97  # The mean of the best temperatures leaves most images too doubtful.


def smoothing_rows(data: Path, seed: int) -> Iterator[dict]:
    """How each way and pull compares with the best, and the temperature that each one needs."""
    if seed % 12 == 0:
        case = spoiled.spoiled(data, seed // 12, held_out=False)
    else:
        case = generated.rimmed(seed) if seed % 4 == 1 else case_of(data, seed)
    if (k := case.n_classes) == 1:
        return
    bands, lattice, truth, _ = sampled(case, case.truth > 0)
    hearing = Hearing.of(bands, lattice, k)
    if not (verdict := hearing.verdict(k)):
        return
    lattice = hearing.lattice
    inside, labels = lattice.usable, verdict.labels()
    classes = smoothing.classes_of(bands, lattice, labels, k)
    cues = smoothing.choice_cues(bands, hearing, verdict, labels, classes)
    # The middle of a large sample stands for it, since every choice has to be tried.
    layers = max(30_000 * inside.size // len(lattice.at) // inside[0].size, 12)
    part = slice(first := max((len(inside) - layers) // 2, 0), first + layers)
    small, truth = Lattice(inside[part]), truth.reshape(inside.shape)[part].ravel()
    if not len(small.at):
        return
    cropped, tried, warmths = [band[part] for band in bands], [], []
    costs, weights = classes.mixtures.costs(cropped, small.usable), np.full(k, 1 / k)
    for matched, pull in itertools.product((False, True), smoothing.PULLS):
        if matched and pull <= smoothing.MATCHING_PULL:  # Beyond it they stay the same.
            weights = smoothing.matched_weights(bands, lattice, labels, classes.mixtures, pull)
        shares, grain = couplings(inside.ndim, 1, None), max(pull / PULL_IF_WHITE, 1)
        solver = MeanField(
            shares, costs.shape[1:], pull / (2 * inside.ndim), weights, grain, "cold"
        )
        found = np.array(solver.label(costs, small.usable.astype(np.int32) - 1).labels)
        partners = _scores(found, truth, small, k)[2]
        tried.append(found)
        warmths.append(_warmth(found.ravel(), partners[truth], small, costs, weights, pull))
    best = tried[(of_pulls := _merits(tried, truth, small, k)).argmax()]
    widths = (
        smoothing.harmless_width(bands, lattice, labels, classes, w) for w in smoothing.RIM_WIDTHS
    )
    mended = [without_rims(best, cropped, classes.means, width) for width in widths]
    targets = np.concatenate([_merits(mended, truth, small, k), of_pulls, warmths], dtype="f")
    yield {"cues": cues, "targets": targets}


def _merits(tried: list[np.ndarray], truth: np.ndarray, lattice: Lattice, k: int) -> np.ndarray:
    """1 for the labels with the fewest errors, a half for far worse, and 0 if a class is lost."""
    errors, scores, _ = map(
        np.array, zip(*(_scores(f, truth, lattice, k) for f in tried), strict=True)
    )
    kept = np.where(scores.max(axis=0) > 0.4, scores / scores.max(axis=0).clip(0.4), 1).min(axis=1)
    closeness = ((errors.min() + 0.004) / (errors + 0.004)) ** 2
    return (0.5 + 0.5 * closeness) * np.interp(kept, (0.5, 0.8), (0, 1))


def _scores(
    found: np.ndarray, truth: np.ndarray, lattice: Lattice, k: int
) -> tuple[float, np.ndarray, np.ndarray]:
    """The mean of the errors by pixel and by class, and each true class's Dice and partner."""
    joint = truth[lattice.at] * k + found.ravel()[lattice.at]
    table = np.bincount(joint, minlength=k * k).reshape(k, k)
    scores, partners = dices(table)
    right = table[np.arange(k), partners].sum() / table.sum()
    return 1 - (right + scores[table.any(axis=1)].mean()) / 2, scores, partners


def _warmth(
    found: np.ndarray,
    truth: np.ndarray,
    lattice: Lattice,
    costs: np.ndarray,
    weights: np.ndarray,
    pull: float,
) -> float:
    """How far along the range of temperatures lies the one with the best Brier score."""
    at, k = lattice.at[spread_evenly(len(lattice.at), 3000)], len(costs)
    votes = (found[lattice.beside(at)] == np.arange(k)[:, None, None]).mean(axis=1)
    logits = pull * votes - costs.reshape(k, -1)[:, at] + np.log(weights)[:, None]
    own = (found[at], np.arange(len(at)))
    leads, logits[own] = logits[own], -np.inf
    leads = np.abs(leads - logits.max(axis=0)).astype("f")
    temperatures = np.geomspace(*smoothing.TEMPERATURES, 25, dtype="f")
    claimed = 0.5 + 0.5 * np.tanh(0.5 * leads / temperatures[:, None])
    briers = np.square(claimed - (truth[at] == found[at])).sum(axis=1)
    return np.argmin(briers + 0.05 * np.log(temperatures) ** 2) / 24


def main(thousands: int = 20, steps: int = 5000, data: Path = DATA, cache: Path = CACHE) -> None:
    """Run it after `judge_fit`, with an empty cache, since its cues are the judge's verdicts."""
    cues, targets = joined(examples(smoothing_rows, data, cache, thousands))
    targets[:, -2 * len(smoothing.PULLS) :] *= _COOLING
    batches = training.cross_entropy(cues, targets, np.ones(len(cues)))
    network = training.trained(batches, [96, 64, targets.shape[1]], steps, rate=0.003, decay=0.6)
    training.write("models/discovery/smoothing", [network])


if __name__ == "__main__":
    typer.run(main)
