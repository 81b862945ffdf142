"""Fit the weights of the three networks of the unsupervised default.

Run `classes` first, since `padding` and `smoothing` rest on its verdicts. Examples are kept in the
`--cache` folder, a thousand images to a file; empty it after changing any cue.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from benchmarks import generated, networks, spoiled
from benchmarks.generated import Case
from benchmarks.lost_classes import dices
from mrfseg.jobs.inputs import checked_scene
from mrfseg.jobs.segment.sample import sample_of
from mrfseg.models.discovery import network, padding, smoothing
from mrfseg.models.discovery.cues import with_count
from mrfseg.models.discovery.judge import Hearing
from mrfseg.models.discovery.lattice import Lattice, spread_evenly
from mrfseg.models.rims import without_rims
from mrfseg.models.screening import equal_to
from mrfseg.potts.meanfield import MeanField
from mrfseg.potts.prior import PULL_IF_WHITE, couplings

FIRST_SEED = 1_000_000
"""The benchmark and the tests use lower ones."""
Example = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Rows of cues, of targets and of weights."""
DATA, CACHE = Path("../shared/data"), Path("build/judge")
app = typer.Typer(add_completion=False)


def case_of(data: Path, seed: int, real_every: int = 6) -> Case:
    if seed % real_every == 0:
        return spoiled.spoiled(data, seed // real_every, held_out=False)
    if seed % 31 == 0:
        return generated.drawing(seed)
    return generated.generated(seed, {0: 1, 1: 7 + seed % 4}.get(seed % 41))


def sampled(case: Case, usable: np.ndarray) -> tuple[list[np.ndarray], Lattice, np.ndarray]:
    """The bands and the lattice that `segment` would fit on, and the truth's flat labels from 0."""
    scene = checked_scene(case.image, case.options["channel_axis"], usable, None)
    scene = sample_of(replace(scene, seeds=case.truth), np.random.default_rng(0)).scene
    bands = [np.ascontiguousarray(band) for band in scene.bands]
    return bands, Lattice(scene.mask), scene.seeds.ravel().astype(int) - 1


def class_examples(data: Path, seed: int) -> Iterator[Example]:
    """Some candidates of each proposal, with their best IoU. Likely ones are kept more often."""
    case, rng = case_of(data, seed), np.random.default_rng(seed)
    bands, lattice, truth = sampled(case, case.truth > 0)
    for proposal, cues in Hearing.of(bands, lattice).heard:
        joint = truth[lattice.at] * 256 + proposal.cells[lattice.at]
        counts = np.bincount(joint, minlength=256 * case.n_classes).reshape(-1, 256)
        below = np.pad(counts[:, proposal.row].cumsum(axis=1), ((0, 0), (1, 0)))
        first, last = np.triu_indices(below.shape[1], 1)
        shared = below[:, last] - below[:, first]
        overlaps = (shared / (shared.sum(axis=0) + below[:, -1:] - shared)).max(axis=0)
        cues = with_count(cues, len(proposal.row), case.n_classes)
        expected = network.verdicts(network.layers_of("classes"), cues)[:, 1]
        usual, chances = (0.02 + 0.25 * s**1.5 for s in (expected, np.fmax(expected, overlaps**2)))
        kept = rng.random(len(cues)) * len(cues) < chances * (700, 700, 500, 350)[proposal.level]
        yield cues[kept].astype(np.float16), overlaps[kept], (usual / chances)[kept]


def padding_examples(data: Path, seed: int) -> Iterator[Example]:
    """Each constant, under the true count. Padding is a class if more classes are asked for."""
    rng, kind = np.random.default_rng(seed), seed % 10
    if seed >= FIRST_SEED + 3000:  # The last two thousands have the kinds that are rare before.
        if kind:
            return
        case = spoiled.stripped(data, seed)
    elif seed >= FIRST_SEED + 2000:
        if kind > 4:
            return
        case = spoiled.framed(data, seed) if kind < 2 else generated.faded(seed)
        kind = 0
    elif kind == 0:
        case = spoiled.spoiled(data, seed // 10, held_out=False)
    elif kind == 1:
        case = generated.drawing(seed)
    else:
        case = generated.generated(seed, 1 if kind == 2 else None)
    plain = {"none", "one flat class"} & {*case.traits}
    if kind in (2, 3, 4) and case.padding is None and case.mask is None and not plain:
        case = generated.padded(case, rng)
    bands, lattice, truth = sampled(
        case, True | (case.truth > 0) if case.mask is None else case.mask
    )
    for value in padding.constants(bands, lattice):
        constant, k = equal_to(bands, value), case.n_classes
        if not len((rest := lattice.without(constant)).at):
            continue
        hearing = Hearing.of(bands, rest)
        is_padding = np.mean(truth[(constant & lattice.usable).ravel()] < 0) > 0.5
        asked = [(k, is_padding, 1.0)] * (k > 1)
        if is_padding and (k == 1 or "sandstone" not in case.traits):
            asked += [(k + 1, False, 0.35), (k + 2, False, 0.1)]
        for count, target, weight in asked:
            is_real = {"sandstone", "stripped"} & {*case.traits} and constant.mean() > 0.02
            weight *= 3 if is_real else 1
            cues = padding.padding_cues(bands, value, lattice, hearing, count)
            yield cues[None], np.array([[target]], "f"), np.array([weight])
        lattice = rest if is_padding else lattice


def smoothing_examples(data: Path, seed: int) -> Iterator[Example]:
    """How each way and pull compares with the best, and the temperature that each one needs."""
    case = case_of(data, seed, 5)
    if case.n_classes == 2 and seed % 2 and seed % 5:  # Rims need three classes or more.
        case = generated.generated(seed, 3)
    if (k := case.n_classes) == 1:
        return
    bands, lattice, truth = sampled(case, case.truth > 0)
    hearing = Hearing.of(bands, lattice)
    if not (verdict := hearing.verdict(k)):
        return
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
        error, partners = _error(found, truth, small, k)
        tried.append((error, found))
        warmths.append(_warmth(found.ravel(), partners[truth], small, costs, weights, pull))
    best = min(tried, key=lambda each: each[0])[1]
    mended = [without_rims(best, cropped, classes.means, width) for width in smoothing.RIM_WIDTHS]
    errors = [[_error(each, truth, small, k)[0] for each in mended], [each[0] for each in tried]]
    merits = [((min(each) + 0.004) / np.add(each, 0.004)) ** 2 for each in errors]
    yield cues[None], np.concatenate([*merits, warmths], dtype="f")[None], np.ones(1)


def _error(
    found: np.ndarray, truth: np.ndarray, lattice: Lattice, k: int
) -> tuple[float, np.ndarray]:
    """The mean of the errors by pixel and by class, and the partner of each true class."""
    joint = truth[lattice.at] * k + found.ravel()[lattice.at]
    table = np.bincount(joint, minlength=k * k).reshape(k, k)
    scores, partners = dices(table)
    right = table[np.arange(k), partners].sum() / table.sum()
    return 1 - (right + scores[table.any(axis=1)].mean()) / 2, partners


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


def examples(
    make: Callable[[Path, int], Iterator[Example]], data: Path, cache: Path, thousands: int
) -> list[np.ndarray]:
    cache.mkdir(parents=True, exist_ok=True)
    parts = []
    for chunk in range(thousands):
        if not (path := cache / f"{make.__name__}_{chunk}.npz").exists():
            seeds = range(FIRST_SEED + 1000 * chunk, FIRST_SEED + 1000 * chunk + 1000)
            made = [example for seed in seeds for example in make(data, seed)]
            np.savez(path, *map(np.concatenate, zip(*made, strict=True)))
        parts.append(list(np.load(path).values()))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


@app.command()
def classes(thousands: int = 10, epochs: int = 10, data: Path = DATA, cache: Path = CACHE) -> None:
    """The judge of candidate classes. Its last weights only choose which examples to keep."""
    cues, overlaps, weights = examples(class_examples, data, cache, thousands)
    cues[np.random.default_rng(0).random(len(cues)) < 0.25, -2:] = 0  # The count is not told.
    targets = np.column_stack([overlaps, overlaps**2, ((overlaps - 0.3) / 0.4).clip(0, 1)])
    layers = networks.fitted(cues, targets.astype("f"), weights, (128, 64, 32), epochs)
    np.savez(network.WEIGHTS / "classes", *layers)


@app.command("padding")
def fit_padding(thousands: int = 4, data: Path = DATA, cache: Path = CACHE) -> None:
    """The judge of constants."""
    rows = examples(padding_examples, data, cache, thousands)
    np.savez(network.WEIGHTS / "padding", *networks.fitted(*rows, (24,), 100, 64, decay=0.3))


@app.command("smoothing")
def fit_smoothing(thousands: int = 2, data: Path = DATA, cache: Path = CACHE) -> None:
    """The judge of the prior's strength, and of the probabilities' temperature."""
    rows = examples(smoothing_examples, data, cache, thousands)
    np.savez(network.WEIGHTS / "smoothing", *networks.fitted(*rows, (48, 32), 120, 64, decay=0.2))


if __name__ == "__main__":
    app()
