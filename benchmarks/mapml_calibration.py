"""Score trial constants for MAP-ML on BSDS500 `train`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.bsds import photographs
from mrfseg.components import connected
from mrfseg.jobs.regions.mapml import CONSTANTS, map_ml
from mrfseg.jobs.regions.working_copy import WorkingCopy
from mrfseg.metrics import region_scores

TRIALS = [
    (700, 0.4, 0.2, 3),
    (1200, 0.4, 0.2, 3),
    (1200, 0.6, 0.2, 3),
    (1200, 0.4, 0.5, 3),
    (2500, 0.4, 0.2, 1.5),
    (2500, 0.4, 0.45, 2),
    (4000, 0.4, 0.3, 1),
    (4000, 0.4, 0.45, 1.2),
    (4000, 0.4, 0.3, 1.3),
    (4000, 0.4, 0.3, 1.5),
    (6000, 0.4, 0.45, 1.5),
    (8000, 0.4, 0.4, 1),
]


def main(
    data: Annotated[Path, typer.Option(help="The folder with bsds/.")] = Path("../shared/data"),
    most: int = 50,
) -> None:
    cases = list(photographs(data, "train", most))
    for smoothness, lightness, texture, softness in TRIALS:
        constants = CONSTANTS["calibrated"]._replace(
            smoothness=smoothness, lightness=lightness, texture=texture, softness=softness
        )
        scores = []
        for _, rgb, truths in cases:
            copy = WorkingCopy(np.moveaxis(rgb, 2, 0), None)
            outcome = map_ml(copy.lab, copy.inside, 100, constants=constants)
            scores.append(region_scores(truths, connected(outcome.labelling.labels)[0]))
        print(constants, "PRI, VoI, covering:", np.mean(scores, 0).round(3), flush=True)


if __name__ == "__main__":
    typer.run(main)
