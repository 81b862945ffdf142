"""The judge's network. Cells tell each other what they see, and then every run of them is scored.

`benchmarks/judge_fit.py` fits it by running `outputs` on batches of JAX arrays.
"""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from mrfseg.models.discovery.cues import Cues, runs_of

Weights = Mapping[str, np.ndarray]
WEIGHTS = Path(__file__).with_name("judge.npz")


def scored(cues: Cues) -> np.ndarray:
    """Shape `(2, candidates)`: each run's log weight as a class, and the logit of its Dice."""
    size = len(cues.cells)
    links = np.concatenate([along_row(size), cues.neighbours.swapaxes(0, 1)], axis=1)
    # Worked out in float64 and rounded, since BLAS's last digits depend on its threads.
    return outputs(_stored(), cues.cells, links, cues.runs, parts_of_runs(size)).T.astype("f")


def outputs(
    weights: Weights, cells: np.ndarray, links: np.ndarray, runs: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """`links` is `(B, kinds, B)`: for each cell, several ways to average over the others."""
    *batch, size, _ = cells.shape
    states, links = cells @ weights["cells"], links.reshape(*batch, -1, size)
    for hear, bias, answer in zip(*(weights[n] for n in ("hear", "bias", "answer")), strict=True):
        heard = (links @ states).reshape(*batch, size, -1)
        states = states + _rectified(heard @ hear + bias) @ answer
    told = (states @ weights["parts"] + weights["parts_bias"]).reshape(*batch, 3 * size, -1)
    hidden = _rectified(runs @ weights["runs"] + parts @ told)
    hidden = _rectified(hidden @ weights["hidden"] + weights["hidden_bias"])
    return hidden @ weights["last"] + weights["last_bias"]


def _rectified(values: np.ndarray) -> np.ndarray:
    return values * (values > 0)


@cache
def along_row(size: int) -> np.ndarray:
    """Links from each cell to itself, to the two beside it, and to all below it and all above."""
    ahead = np.arange(size) - np.arange(size)[:, None]
    links = np.stack([ahead == 0, ahead == -1, ahead == 1, ahead < 0, ahead > 0], axis=1)
    return (links / links.sum(axis=2, keepdims=True).clip(1)).astype("f")


@cache
def parts_of_runs(size: int) -> np.ndarray:
    """Shape `(candidates, 3 * B)`. It picks a run's first cell, its last, and the mean of all."""
    first, last = (ends[:, None] for ends in runs_of(size))
    cell = np.arange(size)
    parts = [cell == first, cell == last - 1, ((first <= cell) & (cell < last)) / (last - first)]
    return np.stack(parts, axis=2, dtype=float).reshape(len(first), -1)


@cache
def _stored() -> Weights:
    with np.load(WEIGHTS) as stored:
        return {name: values.astype(float) for name, values in stored.items()}
