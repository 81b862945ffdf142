"""The images that the default's three networks are fitted on, and the judge's examples."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks import class_count, generated, scenes, spoiled
from benchmarks.generated import Case, between
from mrfseg.jobs.inputs import checked_scene
from mrfseg.jobs.segment.sample import sample_of
from mrfseg.models.discovery.cues import REACH, cues_of, runs_of
from mrfseg.models.discovery.lattice import Lattice
from mrfseg.models.discovery.padding import Coordinates
from mrfseg.models.discovery.proposals import N_CELLS, proposals
from mrfseg.models.discovery.views import views

FIRST_SEED = 1_000_000
"""The benchmarks and the tests use lower ones."""
DATA, CACHE = Path("../shared/data"), Path("build/judge")
MOST_CLASSES = 10
STEP = REACH / 127
"""The cues of runs are stored in this unit, as bytes."""


def case_of(data: Path, seed: int) -> Case:
    rng = np.random.default_rng([seed, 1])
    small = ((96, 96), (128, 128), (128, 128), (192, 192), (256, 256), (36, 36, 36))
    kinds = {
        lambda: generated.generated(seed): 44,
        lambda: scenes.scene(seed): 29,
        lambda: class_count.drawn_phantom(rng.choice([*class_count.FAMILIES]), rng, small): 8,
        lambda: spoiled.spoiled(data, seed, held_out=False): 8,
        lambda: generated.generated(seed, 1): 3,
        lambda: generated.generated(seed, int(rng.integers(6, MOST_CLASSES + 1))): 3,
        lambda: generated.generated(seed, scale=between(rng, 2, 4)): 2,
        lambda: generated.drawing(seed): 2,
        lambda: generated.faded(seed): 1,
        lambda: generated.spotted(seed): 6,
        lambda: generated.thick_sliced(seed): 2,
    }
    return generated.drawn(kinds, rng)()


def sampled(
    case: Case, usable: np.ndarray | None
) -> tuple[list[np.ndarray], Lattice, np.ndarray, Coordinates]:
    """What `segment` would fit on, with the truth's flat labels from 0."""
    scene = checked_scene(case.image, case.options["channel_axis"], usable, None)
    scene = replace(scene, seeds=case.truth).cropped(scene.box())
    sample = sample_of(scene, np.random.default_rng(0))
    bands, truth = list(map(np.ascontiguousarray, sample.scene.bands)), sample.scene.seeds
    return bands, Lattice(sample.scene.mask), truth.ravel().astype(int) - 1, sample.coordinates


def examples(
    make: Callable[[Path, int], Iterable[dict]], data: Path, cache: Path, thousands: int
) -> Iterator[dict[str, np.ndarray]]:
    """The rows that are made of each thousand seeds, by column. They are kept in `cache`."""
    cache.mkdir(parents=True, exist_ok=True)
    for first in range(FIRST_SEED, FIRST_SEED + 1000 * thousands, 1000):
        if not (path := cache / f"{make.__name__}_{first}.npz").exists():
            rows = [row for seed in range(first, first + 1000) for row in make(data, seed)]
            np.savez(path, **{name: np.array([row[name] for row in rows]) for name in rows[0]})
        yield dict(np.load(path))


def joined(chunks: Iterable[dict[str, np.ndarray]]) -> list[np.ndarray]:
    return [np.concatenate(part) for part in zip(*(rows.values() for rows in chunks), strict=True)]


def with_padding_as_class(case: Case) -> Case:
    """What a user means who asks for one class more."""
    truth = np.where(case.truth > 0, case.truth, case.n_classes + 1).astype(np.uint8)
    return replace(case, truth=truth, n_classes=case.n_classes + 1, padding=None)


def rows_of(case: Case) -> list[dict[str, np.ndarray]]:
    """Each proposal's cues and true classes, padded to a full row of cells."""
    bands, lattice, truth, _ = sampled(case, case.truth > 0)
    lattice = lattice.for_values(bands)
    truth, k, rows = truth[lattice.at], case.n_classes, []
    for view in (seen := views(bands, lattice)):
        for proposal in proposals(view, lattice):
            cues, size = cues_of(proposal), len(proposal.row)
            runs = np.zeros((N_CELLS * (N_CELLS + 1) // 2, cues.runs.shape[1]), np.int8)
            runs[runs_of(N_CELLS)[1] <= size] = np.rint(cues.runs / STEP)
            joint = np.bincount(truth * 256 + proposal.cells[lattice.at], None, 256 * MOST_CLASSES)
            spare = (0, N_CELLS - size)
            rows.append(
                {
                    "cells": np.pad(cues.cells, (spare, (0, 0))).astype("e"),
                    "neighbours": np.pad(cues.neighbours, ((0, 0), spare, spare)).astype("e"),
                    "runs": runs,
                    "joint": np.pad(joint.reshape(-1, 256)[:, proposal.row], ((0, 0), spare)),
                    "size": size,
                    "is_first": not rows,
                }
            )
    alike = _most_alike(lattice.points(seen[-1].planes), truth, k)
    return [row | {"k": k, "alike": alike} for row in rows]


def _most_alike(points: np.ndarray, truth: np.ndarray, k: int) -> tuple[int, int]:
    """The two classes that a user would join who asked for one class fewer."""
    sizes = np.bincount(truth, minlength=k) + 1e-9
    means = np.transpose([np.bincount(truth, axis, k) / sizes for axis in points])

    def loss(pair: tuple[int, int]) -> float:
        return np.square(np.subtract(*means[[*pair]])).sum() / (1 / sizes[[*pair]]).sum() ** 0.5

    return min(combinations(range(k), 2), key=loss, default=(0, 0))


def judge_rows(data: Path, seed: int) -> list[dict[str, np.ndarray]]:
    case = case_of(data, seed)
    is_padded = case.padding is not None and case.mask is None and not case.truth.all()
    if is_padded and seed % 7 == 0 and case.n_classes < MOST_CLASSES:
        case = with_padding_as_class(case)
    return rows_of(case)
