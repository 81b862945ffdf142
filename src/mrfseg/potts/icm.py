"""Iterated conditional modes (Algorithm 2 of Flesia et al.)."""

import itertools

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.labelling import Labelling
from mrfseg.potts.prior import PottsPrior


class IteratedModes(PottsPrior):
    """Each call visits every pixel once: one place of each 3x3 window at a time."""

    def _relabel(self, costs: np.ndarray, nodes: np.ndarray) -> Labelling:
        grid = self.grid
        padded = grid.pad(self._weighted(costs), 0, np.float32)
        row_starts = grid.row_starts.reshape(grid.shape[:-1])
        pulls, scores = self.beta * self._couplings.astype(float), np.empty(len(costs))
        for *corner, column in itertools.product(range(3), repeat=len(grid.shape)):
            rows = row_starts[tuple(slice(at, None, 3) for at in corner)].ravel()
            _visit(grid.steps, pulls, padded, nodes, rows + column, grid.shape[-1] - column, scores)
        return self._labelling(costs, nodes)


@kernel
def _visit(
    steps: np.ndarray,
    pulls: np.ndarray,
    costs: np.ndarray,
    labels: np.ndarray,
    firsts: np.ndarray,
    length: int,
    scores: np.ndarray,
) -> None:
    """Equation 7 at every third node of these rows. A tie keeps the present label."""
    cost, label, score = flat(costs), flat(labels), flat(scores)
    step_of, pull = flat(steps), flat(pulls)
    for first in firsts:
        for node in range(first, first + length, 3):
            best = label[node]
            if best < 0:
                continue
            for k in range(len(costs)):
                score[k] = cost[k * labels.size + node]
            for edge in range(steps.size):
                for near in (label[node + step_of[edge]], label[node - step_of[edge]]):
                    if near >= 0:
                        score[near] -= pull[edge]
            for k in range(len(costs)):
                if score[k] < score[best]:
                    best = k
            label[node] = best
