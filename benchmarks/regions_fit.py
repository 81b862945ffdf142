"""Fit the weights of the merging cues on BSDS500 `train`, and print them.

A logistic regression predicts how far people separate two touching regions. Its examples are the
boundaries that merging meets, so it is refitted a few times, each time merging with its last fit.
With `--pretrained` it has a hidden layer and the backbone's cues, and is written into the source.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image
from scipy.special import expit, xlogy

from benchmarks.bsds import photographs
from benchmarks.training import cross_entropy, trained, write
from mrfseg.features.pretrained import load_backbone, patch_features
from mrfseg.jobs.regions import pretrained
from mrfseg.jobs.regions.cues import SET_BY_HAND, WEIGHTS, boundary_scores, cues
from mrfseg.jobs.regions.graph import RegionGraph, merge
from mrfseg.jobs.regions.merging import oversegment
from mrfseg.jobs.regions.working_copy import WorkingCopy
from mrfseg.network import Network

EXAMPLES_PER_ROUND = 60
LAST_SCORE_MERGED = 0.7
GREY_EVERY = 3
UNITS, DECAY = 16, 2e-3


@dataclass
class Case:
    graph: RegionGraph
    overlaps: np.ndarray
    """The pixels that each superpixel shares with each true region, divided among the people."""


def prepare(rgb: np.ndarray, truths: list[np.ndarray], with_backbone: bool) -> Case:
    planes = np.moveaxis(np.atleast_3d(rgb), 2, 0)
    copy = WorkingCopy(planes, None)
    pieces, graph = oversegment(copy.lab, copy.inside)
    if with_backbone:
        patches = patch_features(planes, load_backbone()).values
        graph = pretrained.with_patches(graph, pieces, patches)
    count = len(graph.region_sums)
    tables = [
        np.bincount(
            (pieces + count * (truth.astype(int) - 1)).ravel(), None, count * int(truth.max())
        )
        for truth in truths
    ]
    return Case(graph, np.concatenate(tables).reshape(-1, count).T / len(truths))


def mixing(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The entropy, times the pixels, that is lost when two sets of pixels become one."""
    return xlogy(one + other, one + other) - xlogy(one, one) - xlogy(other, other)


def examples(case: Case, cues: Callable, score: Callable, rng: np.random.Generator) -> np.ndarray:
    """Rows of: how separate people find two regions (0 to 1), how much it matters, the cues."""
    measures = case.graph.region_sums.shape[1]
    rows = []

    def recording(carrying: RegionGraph) -> np.ndarray:
        graph = carrying._replace(region_sums=carrying.region_sums[:, :measures])
        stake = mixing(*graph.region_sums[graph.ends, 0].astype(float))
        # The last rounds merge one pair each, so they meet the same boundaries again and again.
        importance = stake**0.8 * min(1, len(graph.region_sums) / 25)
        chance = np.minimum(1, EXAMPLES_PER_ROUND * importance / importance.sum())
        drawn = rng.random(len(chance)) < chance
        overlaps = carrying.region_sums[graph.ends[:, drawn], measures:].astype(float)
        separate = 1 - mixing(*overlaps).sum(1) / stake[drawn]
        values = [cue[drawn] for name, cue in cues(graph).items() if name not in SET_BY_HAND]
        rows.append(np.column_stack([separate.clip(0, 1), (importance / chance)[drawn], *values]))
        return score(graph)

    carried = np.hstack([case.graph.region_sums, case.overlaps], dtype=np.float32)
    start = case.graph._replace(region_sums=np.ascontiguousarray(carried))
    merge(start, recording, threshold=LAST_SCORE_MERGED)
    return np.concatenate(rows)


def logistic_regression(rows: np.ndarray) -> np.ndarray:
    separate, importance, values = rows[:, 0], rows[:, 1], rows[:, 2:]
    weights = np.zeros(values.shape[1])
    for _ in range(8):
        predicted = expit(values @ weights)
        curvature = values.T * (importance * predicted * (1 - predicted)) @ values
        weights -= np.linalg.solve(curvature, values.T @ (importance * (predicted - separate)))
    return weights


def plain_weights(cases: list[Case], refits: int) -> dict[str, float]:
    fitted = [name for name in cues(cases[0].graph) if name not in SET_BY_HAND]
    weights = WEIGHTS | dict.fromkeys(fitted, 0.0)
    weights |= {"colour_distance": 3, "lightness_edge": 1, "smaller_area": 0.5, "constant": -6}
    rng = np.random.default_rng(0)
    for _ in range(refits):
        score = partial(boundary_scores, weights=weights)
        rows = np.concatenate([examples(case, cues, score, rng) for case in cases])
        weights |= dict(zip(fitted, logistic_regression(rows).round(2).tolist(), strict=True))
    return weights


def pretrained_network(cases: list[Case], refits: int) -> Network:
    """Its first examples are those that the plain weights meet. Later ones are added."""
    names = [name for name in pretrained.cues(cases[0].graph) if name not in SET_BY_HAND]
    rng, found = np.random.default_rng(0), []

    def score(graph: RegionGraph) -> np.ndarray:
        return boundary_scores(pretrained.without_patches(graph))

    for _ in range(refits):
        found += [examples(case, pretrained.cues, score, rng) for case in cases]
        rows = np.concatenate(found, dtype=np.float32)
        batches = cross_entropy(rows[:, 2:], rows[:, :1], rows[:, 1])
        network = trained(batches, [UNITS, 1], 5000, names=names, skip=True, penalty=DECAY)
        score = partial(pretrained.boundary_scores, network=network)
    return network


def main(
    data: Annotated[Path, typer.Option(help="The folder that holds bsds/.")] = Path(
        "../shared/data"
    ),
    refits: int = 3,
    with_backbone: Annotated[bool, typer.Option("--pretrained")] = False,
) -> None:
    cases = []
    for index, (_, rgb, truths) in enumerate(photographs(data, "train")):
        cases.append(prepare(rgb, truths, with_backbone))
        if index % GREY_EVERY == 0:
            grey = np.array(Image.fromarray(rgb).convert("L"))
            cases.append(prepare(grey, truths, with_backbone))
    if with_backbone:
        return write("jobs/regions/pretrained", [pretrained_network(cases, refits)])
    for name, weight in plain_weights(cases, refits).items():
        print(f'    "{name}": {weight:.2f},')


if __name__ == "__main__":
    typer.run(main)
