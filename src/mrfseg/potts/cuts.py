"""The graph cut as a step of the loop (Algorithm 3 of Flesia et al.)."""

import numpy as np

from mrfseg.labelling import Labelling
from mrfseg.potts.graphcut import GraphCut
from mrfseg.potts.prior import PottsPrior


class Cuts(PottsPrior):
    _solver: GraphCut | None = None

    def release(self) -> None:
        self._solver = None

    def _relabel(self, costs: np.ndarray, nodes: np.ndarray) -> Labelling:
        labels = self.grid.pixels(nodes)
        if self._solver is None:
            self._solver = GraphCut(self.grid.shape, self._shares, labels >= 0)
        return self._solver.label(self._weighted(costs), labels, self.beta)
