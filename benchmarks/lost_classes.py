"""How often the default loses a class, beside multi-Otsu and a mixture.

A class is lost if its Dice is under 0.6 of what each pixel's value would give with the truth in
hand, where that is 0.5 or more.
"""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import typer
from scipy.optimize import linear_sum_assignment

import mrfseg
from benchmarks import generated, spoiled, unseen
from benchmarks.generated import Case

DATA = Path("../shared/data")
app = typer.Typer(add_completion=False)


def dices(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For counts `[true, found]`: each true class's Dice, and the found one that is its partner."""
    scores = 2 * table / np.maximum(table.sum(axis=0) + table.sum(axis=1)[:, None], 1)
    rows, partners = linear_sum_assignment(-scores)
    return scores[rows, partners], partners


def matched(labels: np.ndarray, case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Each true class's Dice, and whether each known pixel is right. Label 0 is never right."""
    known, k = case.truth > 0, case.n_classes
    truth, labels = case.truth[known].astype(int) - 1, labels[known].astype(int)
    table = np.bincount(truth * (k + 1) + labels, minlength=k * (k + 1)).reshape(k, k + 1)
    partners = dices(table[:, 1:])[1] + 1
    sizes = table.sum(axis=1) + table.sum(axis=0)[partners]
    return 2 * table[np.arange(k), partners] / sizes.clip(1), partners[truth] == labels


def within_reach(case: Case) -> np.ndarray:
    """The Dice of each class when every cell of values takes its commonest true class."""
    known, k = case.truth > 0, case.n_classes
    values = case.image[known].reshape(known.sum(), -1).astype(float)
    if values.shape[1] > 1:
        means = np.array([np.median(values[case.truth[known] == c + 1], axis=0) for c in range(k)])
        values = values @ np.linalg.svd(means - means.mean(axis=0))[2][: min(k - 1, 3)].T
    cells, count = np.zeros(len(values), int), (48, 10, 6)[min(values.shape[1], 3) - 1]
    for axis in values.T:
        ranks = np.quantile(axis, np.linspace(0.0005, 0.9995, count))
        cells = cells * 128 + np.union1d(ranks, np.linspace(*ranks[[0, -1]], count)).searchsorted(
            axis
        )
    cells = np.unique(cells, return_inverse=True)[1]
    votes = np.bincount(cells * k + case.truth[known] - 1, minlength=k * (cells.max() + 1))
    labels = np.zeros(known.shape, int)
    labels[known] = votes.reshape(-1, k).argmax(axis=1)[cells] + 1
    return matched(labels, case)[0]


def loses(labels: np.ndarray, case: Case) -> bool:
    found = matched(labels, case)[0]
    if found.min() >= 0.6:
        return False
    reach = within_reach(case)
    return bool(np.any((reach >= 0.5) & (found < 0.6 * reach)))


def segmented(case: Case, **options: object) -> mrfseg.Segmentation:
    with warnings.catch_warnings(action="ignore", category=mrfseg.errors.SegmentationWarning):
        return mrfseg.segment(case.image, case.n_classes, **case.options, **options)


def _by_otsu(values: np.ndarray, k: int) -> np.ndarray:
    from skimage.filters import threshold_multiotsu

    grey = values.mean(axis=1)
    return np.digitize(grey, threshold_multiotsu(grey, k, nbins=256 if k < 5 else 48))


def _by_mixture(values: np.ndarray, k: int) -> np.ndarray:
    from sklearn.mixture import GaussianMixture

    values = (values - values.mean(axis=0)) / (values.std() or 1)
    return (
        GaussianMixture(k, random_state=0).fit(values[:: len(values) // 5000 | 1]).predict(values)
    )


def _peer(by_value: Callable[[np.ndarray, int], np.ndarray], case: Case) -> np.ndarray:
    """Peers know nothing of padding, so it is masked for them."""
    labels, known = np.zeros(case.truth.shape, int), case.truth > 0
    values = case.image[known].reshape(known.sum(), -1).astype(float)
    try:
        with warnings.catch_warnings(action="ignore"):
            labels[known] = by_value(values, case.n_classes) + 1
    except ValueError:  # Too few bins hold anything.
        labels[known] = 1
    return labels


def report(cases: Iterable[Case], peers: bool, traits: bool) -> None:
    """Prints the share of cases that lose a class, and how honest the probabilities are."""
    lost, groups, near, seconds = defaultdict(list), defaultdict(list), [], 0.0
    for number, case in enumerate(cases):
        seconds -= time.process_time()
        result = segmented(case)
        seconds += time.process_time()
        lost["mrfseg"].append(failed := loses(result.labels, case))
        for name, peer in {"multi-Otsu": _by_otsu, "mixture": _by_mixture}.items() if peers else ():
            lost[name].append(loses(_peer(peer, case), case))
        scores, right = matched(result.labels, case)
        doubted = np.abs(result.uncertainty[case.truth > 0] - 0.1) < 0.05
        near.append((right[doubted].sum(), doubted.sum()))
        for trait in case.traits:
            groups[trait].append((failed, scores.mean(), *near[-1]))
        if failed and traits:
            print(number, *case.traits, scores.round(2), flush=True)
    for trait, rows in sorted(groups.items()) if traits else ():
        failed, dice, right, doubted = np.mean(rows, axis=0)
        print(f"{trait:16}{len(rows):5} lost {failed:.1%}, Dice {dice:.3f}, {right / doubted:.2f}")
    print(", ".join(f"{name} {np.mean(each):.1%}" for name, each in lost.items()), "lose a class")
    right, doubted = np.sum(near, axis=0)
    print(f"{right / doubted:.1%} right at a probability near 0.9; {seconds:.1f} s of CPU")


@app.command("generated")
def of_generated(
    cases: int = 1000, first: int = 10_000, peers: bool = True, traits: bool = False
) -> None:
    """Generated images. The judge was fitted on seeds from 1,000,000."""
    report(map(generated.generated, range(first, first + cases)), peers, traits)


@app.command("unseen")
def of_unseen(cases: int = 1000, first: int = 0, peers: bool = True, traits: bool = False) -> None:
    """Images from a generator on which nothing was fitted."""
    report(map(unseen.unseen, range(first, first + cases)), peers, traits)


@app.command("spoiled")
def of_spoiled(
    cases: int = 200, peers: bool = True, traits: bool = False, data: Path = DATA
) -> None:
    """Spoiled real images; of nuclei, sandstone and IBSR, those that the judge has not seen."""
    report((spoiled.spoiled(data, seed, held_out=True) for seed in range(cases)), peers, traits)


@app.command()
def crops(cases: int = 60, name: str = "0200", peers: bool = True, data: Path = DATA) -> None:
    """Crops of one sandstone slice. The judge has seen 0000 and 0400."""
    report((spoiled.sandstone_crop(data, name, seed) for seed in range(cases)), peers, False)


@app.command()
def stability(cases: int = 200, data: Path = DATA) -> None:
    """How often a flip, a transpose and another `rng` together keep 97% of the labels."""
    kept = []
    for seed in range(cases):
        case = generated.generated(seed) if seed % 4 else spoiled.spoiled(data, seed // 4, True)

        def turned(array: np.ndarray) -> np.ndarray:
            return array[::-1].swapaxes(0, 1)

        mask = None if case.mask is None else turned(case.mask)
        other = Case(turned(case.image), turned(case.truth), case.n_classes, mask)
        same = turned(segmented(case).labels) == segmented(other, rng=1).labels
        kept.append(same[other.truth > 0].mean())
        if kept[-1] < 0.97:
            print(seed, *case.traits, f"{kept[-1]:.3f}")
    print(f"{np.mean(np.array(kept) >= 0.97):.1%} of images keep 97% of their labels")


if __name__ == "__main__":
    app()
