"""Mean-field inference on the Potts model (Celeux, Forbes and Peyrard 2003)."""

import numpy as np

from mrfseg.labelling import Labelling
from mrfseg.potts.beta import improved_beta
from mrfseg.potts.prior import PottsPrior, Tuning
from mrfseg.potts.sweeps import RUN, sweep
from mrfseg.resources import in_parallel

_SWEEPS_WHILE_TUNING, _SWEEPS = 2, 12
_SETTLED = 0.01
_BETA_SITES = 8192
_STRIP_RUNS = 256
_ANNEALING_PULLS = 2.5 * 1.07 ** np.arange(14)
"""Started cold, a strong prior would freeze the noise into islands."""


class MeanField(PottsPrior):
    """While it tunes, it begins at the labels given. Otherwise it anneals from the costs alone."""

    _posteriors = np.zeros(0, np.float32)

    def _relabel(self, costs: np.ndarray, nodes: np.ndarray) -> Labelling:
        grid = self.grid
        changed_costs = costs is not self._costs_source
        padded = self._padded(costs)
        first_call = not self._posteriors.size
        if first_call:
            self._posteriors = np.zeros_like(padded)
            self._runs = np.arange(grid.start, grid.stop, RUN)
            self._occupied = np.maximum.reduceat(nodes, self._runs) >= 0
        if first_call and self.tuning:
            self._posteriors[:] = nodes == np.arange(len(costs))[:, None]
        elif first_call:
            for beta in _ANNEALING_PULLS / self._total_coupling:
                if beta < self.beta:
                    self._sweep(beta, nodes, self._occupied)
        if changed_costs:
            self._unsettled = self._occupied
        for _ in range(_SWEEPS_WHILE_TUNING if self.tuning else _SWEEPS):
            moved = self._sweep(self.beta, nodes, self._unsettled) > _SETTLED
            self._unsettled = self._with_neighbours(moved) & self._occupied
        return self._labelling(nodes, grid.pixels(self._posteriors))

    def _sweep(self, beta: float, nodes: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Update the chosen runs, and return how far each run moved."""
        grid, changes = self.grid, np.zeros(len(self._runs), np.float32)
        pulls = np.float32(min(beta, 1e30)) * self._couplings
        length = max(_STRIP_RUNS, grid.start // RUN + 1)

        def update(first: int) -> None:
            runs = first + np.flatnonzero(chosen[first : first + length])
            moved = np.empty(len(runs), np.float32)
            scratch = np.empty((len(self._costs) + 4, RUN), np.float32)
            state = (self._costs, self._posteriors, nodes)
            sweep(grid.steps, pulls, *state, self._runs[runs], grid.stop, moved, scratch)
            changes[runs] = moved

        # Strips that touch never run together, so the number of threads makes no difference.
        for parity in (0, 1):
            strips = range(parity * length, len(chosen), 2 * length)
            in_parallel(update, [at for at in strips if chosen[at : at + length].any()])
        return changes

    def _with_neighbours(self, runs: np.ndarray) -> np.ndarray:
        spread = runs.copy()
        for shift in {*(self.grid.steps // RUN), *(-(-self.grid.steps // RUN))} - {0}:
            spread[shift:] |= runs[:-shift]
            spread[:-shift] |= runs[shift:]
        return spread

    def _memberships(self, nodes: np.ndarray, at: np.ndarray, n_classes: int) -> np.ndarray:
        if not self._posteriors.size:
            return super()._memberships(nodes, at, n_classes)
        return self._posteriors.take(at, axis=1)

    def _estimate_beta(
        self, tuning: Tuning, costs: np.ndarray, nodes: np.ndarray, most: float
    ) -> float:
        few = slice(None, None, len(tuning.sites) // _BETA_SITES | 1)
        votes = self._votes(nodes, self._site_nodes[few], len(costs))
        site_costs = costs.reshape(len(costs), -1).take(tuning.sites[few], axis=1)
        log_weights = np.log(self.weights).astype(np.float32)
        return improved_beta(min(self.beta, most), votes, log_weights, site_costs, most)
