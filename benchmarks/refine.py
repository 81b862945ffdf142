"""Mean IoU of scikit-learn classifiers before and after `mrfseg.refine`, with and without noise."""

from collections import defaultdict
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import mrfseg
from benchmarks import solver
from benchmarks.problems import UNITS_PER_NAT, Problem
from benchmarks.refine_cases import (
    Half,
    cases,
    classified,
    mean_iou,
    scenes,
    stroke_cases,
    with_noise,
)
from benchmarks.timing import describe_machine, fastest


def race(data: Path) -> None:
    """All of `refine`, beside bkgco's cut alone on the same Potts energy."""
    print(describe_machine("bkgco"))
    rng = np.random.default_rng(0)
    for scene in scenes(data, 1):
        if scene.name not in ("small blobs", "3-D blobs", "sandstone"):
            continue
        case = classified(with_noise(scene, 0.35, 0, rng), "white", "sparse forest", rng)
        seconds, found = fastest(partial(mrfseg.refine, case.probabilities))
        smoothing = found.smoothing
        costs = smoothing.offsets - np.log(case.probabilities + smoothing.doubt)
        weights = {
            offset: np.full(
                scene.truth.shape - np.abs(offset), round(UNITS_PER_NAT * found.beta * share), "i4"
            )
            for offset, share in smoothing.neighbourhood.closeness.items()
        }
        problem = Problem(np.rint(UNITS_PER_NAT * (costs - costs.min())).astype(np.int32), weights)
        theirs, labels = fastest(partial(solver.with_bkgco, problem, solver.edge_list(problem)))
        print(
            f"{scene.name} {case.probabilities.shape}: {1000 * seconds:.0f} ms, bkgco "
            f"{1000 * theirs:.0f} ms, {np.mean(labels + 1 == found.labels.ravel()):.2%} alike"
        )


def main(
    data: Path = Path("../shared/data"),
    half: Annotated[Half, typer.Option(help="Which half of each set.")] = "held-out",
    speed: Annotated[bool, typer.Option(help="Time it in place of scoring it.")] = False,
) -> None:
    if speed:
        return race(data)
    groups = defaultdict(lambda: defaultdict(list))
    for scene, noise, classifier, probabilities, classes in chain(
        cases(data, half), stroke_cases(data, half)
    ):
        given = {"mask": scene.mask, "classes": classes, "channel_axis": -1}
        found = [
            mrfseg.refine(probabilities, image, **given).labels for image in (None, scene.image)
        ]
        scores = [
            mean_iou(labels, scene.truth) for labels in (classes[probabilities.argmax(-1)], *found)
        ]
        groups[classifier, noise][scene.name].append(scores)
    print("classifier | added noise | set | before | refined | refined with the image")
    for (classifier, noise), sets in groups.items():
        means = {name: np.mean(scores, 0) for name, scores in sets.items()}
        for name, scores in (means | {"mean": np.mean([*means.values()], 0)}).items():
            print(classifier, noise, name, *(f"{each:.3f}" for each in scores), sep=" | ")


if __name__ == "__main__":
    typer.run(main)
