"""Fit the network that tells padding from a constant area that is a class."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from benchmarks import generated, scenes, spoiled, training
from benchmarks.generated import Case, Rng, between
from benchmarks.judge_examples import CACHE, DATA, examples, joined, sampled
from mrfseg.models.discovery import padding
from mrfseg.models.screening import equal_to


def _with_holes(case: Case, rng: Rng) -> Case:
    """No data among the data: clouds, or the gaps between a scanner's lines."""
    grid, (low, high) = case.truth.shape, (case.image.min(), case.image.max())
    heights = generated.smooth_noise(grid, between(rng, 4, 20), rng)
    if rng.random() < 0.4:
        heights = np.cos(
            np.tensordot([1, *rng.normal(0, 0.1, len(grid) - 1)], np.indices(grid), 1) / 4
        )
    hidden = heights > np.quantile(heights, 1 - between(rng, 0.02, 0.3))
    value = float(rng.choice([-9999, low - (high - low) * between(rng, 0.3, 30), 65535]))
    image = case.image.copy()
    image[hidden] = value
    return replace(case, image=image, truth=case.truth * ~hidden, padding=value)


def _with_flat_class(case: Case, rng: Rng) -> Case:
    """A background that was erased, or the darkest or brightest class saturated."""
    classes = [case.image[case.truth == label + 1] for label in range(case.n_classes)]
    image = case.image.copy()
    if rng.random() < 0.35:
        label = np.argmax([len(each) * rng.random() for each in classes])
        image[case.truth == label + 1] = np.median(classes[label], axis=0)
    elif rng.random() < 0.5:
        image = image.clip(min(np.quantile(each, rng.uniform(0.3, 1)) for each in classes), None)
    else:
        image = image.clip(None, max(np.quantile(each, rng.uniform(0, 0.7)) for each in classes))
    return replace(case, image=image)


def _case_of(data: Path, seed: int) -> Case:
    rng = np.random.default_rng([seed, 2])

    def altered(n_classes: int | None = None, scale: float = 1) -> Case:
        case = generated.generated(seed, n_classes, scale)
        if not case.truth.all() or {"none", "one flat class", "clipped"} & {*case.traits}:
            return case
        ways = {generated.padded: 5, _with_holes: 0.6, _with_flat_class: 3 * (n_classes != 1)}
        return generated.drawn(ways, rng)(case, rng)

    kinds = {
        altered: 44,
        lambda: altered(1): 1,
        lambda: altered(scale=between(rng, 2.5, 4)): 2,
        lambda: scenes.scene(seed): 33,
        lambda: generated.drawing(seed): 6,
        lambda: generated.faded(seed): 3,
        lambda: spoiled.spoiled(data, seed, held_out=False): 6,
        lambda: spoiled.framed(data, seed): 1.5,
        lambda: spoiled.stripped(data, seed): 1.5,
    }
    return generated.drawn(kinds, rng)()


def padding_rows(data: Path, seed: int) -> Iterator[dict]:
    case = _case_of(data, seed)
    bands, lattice, truth, coordinates = sampled(case, case.mask)
    for value in padding.constants(bands, lattice):
        constant = equal_to(bands, value)
        if len((rest := lattice.without(constant)).at):
            is_padding = np.mean(truth[(constant & lattice.usable).ravel()] < 0) > 0.5
            cues = padding.constant_cues(bands, value, lattice, rest, coordinates)
            yield {"cues": cues, "target": [is_padding]}
            lattice = rest if is_padding else lattice


def main(thousands: int = 24, steps: int = 4000, data: Path = DATA, cache: Path = CACHE) -> None:
    cues, targets = joined(examples(padding_rows, data, cache, thousands))
    batches = training.cross_entropy(cues, targets, np.ones(len(cues)))
    network = training.trained(batches, [64, 32, 1], steps, rate=0.003, decay=0.7)
    training.write("models/discovery/padding", [network])


if __name__ == "__main__":
    typer.run(main)
