"""Mean-field inference on the Potts model (Celeux, Forbes and Peyrard 2003)."""

import numpy as np

from mrfseg.labelling import Labelling
from mrfseg.potts.beta import improved_beta
from mrfseg.potts.prior import PottsPrior, Tuning
from mrfseg.potts.sweeps import RUN, sweep
from mrfseg.resources import in_parallel, thread_count

_SWEEPS_WHILE_TUNING, _SWEEPS = 2, 24
_SETTLED_THOUSANDTHS, _SETTLED_AGAIN = 10, 250
_BETA_SITES = 8192
_STRIP_RUNS = 256
_ANNEALING_PULLS = 2.5 * 1.09 ** np.arange(11)
"""Started cold, a strong prior would freeze the noise into islands."""


def _fold(nodes: np.ndarray, out: np.ndarray) -> None:
    out[0], out[1] = nodes[0::2], nodes[1::2]


def _unfold(folded: np.ndarray, out: np.ndarray) -> None:
    out[0::2], out[1::2] = folded


class MeanField(PottsPrior):
    """While it tunes, it begins at the labels given. Otherwise it anneals from the costs alone."""

    _posteriors = np.zeros(0, np.float32)
    _costs_source: np.ndarray | None = None
    _unsettled: np.ndarray
    resumes = False
    """The labels given come from much the same costs, which spares it the annealing."""

    def probabilities(self, costs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self.posteriors()

    def posteriors(self) -> np.ndarray:
        """As the last call left them, shape `(K, *grid)`."""
        planes = np.empty((len(self._posteriors), *self.grid.shape), np.float32)

        def unfold(k: int) -> None:
            nodes = np.empty(self.grid.size, np.float32)
            _unfold(self._posteriors[k], nodes)
            planes[k] = self.grid.pixels(nodes)

        in_parallel(unfold, range(len(planes)))
        return planes

    def release(self) -> None:
        self._costs_source = None

    def _relabel(self, costs: np.ndarray, nodes: np.ndarray) -> Labelling:
        first_call = not self._posteriors.size
        if first_call:
            self._begin(len(costs), nodes)
        if self.tuning or costs is not self._costs_source:
            self._take(costs)
        if first_call and not (self.tuning or self.resumes):
            for beta in _ANNEALING_PULLS / self._total_coupling:
                if beta < self.beta:
                    self._sweep(beta, self._occupied)
        settled = _SETTLED_AGAIN if self.resumes else _SETTLED_THOUSANDTHS
        for _ in range(_SWEEPS_WHILE_TUNING if self.tuning else _SWEEPS):
            if not self._unsettled.any():
                break
            moved = self._sweep(self.beta, self._unsettled) > settled
            self._unsettled = self._with_neighbours(moved) & self._occupied
        _unfold(self._labels, nodes)
        labelling = self._labelling(costs, nodes)
        if self.tuning:
            return labelling._replace(posteriors=self.posteriors())
        return labelling

    def _begin(self, n_classes: int, nodes: np.ndarray) -> None:
        grid, half = self.grid, self.grid.size // 2
        self._labels = np.empty((2, half), np.int32)
        _fold(nodes, self._labels)
        self._costs, self._posteriors = np.zeros((2, n_classes, 2, half), np.float32)
        if self.tuning or self.resumes:
            self._posteriors[:] = np.equal.outer(np.arange(n_classes), self._labels)
        self._firsts = np.arange(grid.start // 2, (grid.stop + 1) // 2, RUN)
        self._occupied = np.maximum.reduceat(nodes, 2 * self._firsts) >= 0
        colours = np.arange(2)[:, None, None]
        self._neighbours = self._folded(colours + np.outer(grid.steps, [1, -1])) - colours * half

    def _folded(self, nodes: np.ndarray) -> np.ndarray:
        return (nodes & 1) * (self.grid.size // 2) + (nodes >> 1)

    def _take(self, costs: np.ndarray) -> None:
        rarities = self._rarities()

        def fold(k: int) -> None:
            nodes = np.zeros(self.grid.size, np.float32)
            np.add(costs[k], rarities[k], out=self.grid.pixels(nodes))
            _fold(nodes, self._costs[k])

        in_parallel(fold, range(len(costs)))
        self._costs_source, self._unsettled = None if self.tuning else costs, self._occupied

    def _sweep(self, beta: float, chosen: np.ndarray) -> np.ndarray:
        """Update the chosen runs, and return how far each run moved."""
        changes = np.zeros(len(self._firsts), np.int32)
        pulls = np.float32(min(beta, 1e30)) * self._couplings
        state = (self._neighbours, pulls, self._costs, self._posteriors, self._labels)
        length = max(_STRIP_RUNS, self.grid.start // (2 * RUN) + 1)

        def update(runs: np.ndarray) -> None:
            moved = np.empty(len(runs), np.int32)
            scratch = np.empty((len(self._costs), RUN), np.float32)
            sweep(*state, self._firsts[runs], (self.grid.stop + 1) // 2, moved, scratch)
            changes[runs] = moved

        # Strips that touch never run together, so the number of threads makes no difference.
        runs = np.flatnonzero(chosen)
        for parity in (0, 1):
            turn = runs[runs // length % 2 == parity]
            targets = turn[:: -(-len(turn) // thread_count()) or 1]
            cuts = turn.searchsorted(targets[1:] // length * length)
            in_parallel(update, [share for share in np.split(turn, cuts) if len(share)])
        return changes

    def _with_neighbours(self, runs: np.ndarray) -> np.ndarray:
        spread, steps = runs.copy(), self.grid.steps
        for shift in {*(steps // (2 * RUN)), *(-(-steps // (2 * RUN)))} - {0}:
            spread[shift:] |= runs[:-shift]
            spread[:-shift] |= runs[shift:]
        return spread

    def _memberships(self, nodes: np.ndarray, at: np.ndarray, n_classes: int) -> np.ndarray:
        if not self._posteriors.size:
            return super()._memberships(nodes, at, n_classes)
        return self._posteriors.reshape(n_classes, -1).take(self._folded(at), axis=1)

    def _estimate_beta(
        self, tuning: Tuning, costs: np.ndarray, nodes: np.ndarray, most: float
    ) -> float:
        few = slice(None, None, len(tuning.sites) // _BETA_SITES | 1)
        votes = self._votes(nodes, self._site_nodes[few], len(costs))
        site_costs = costs.reshape(len(costs), -1).take(tuning.sites[few], axis=1)
        return improved_beta(min(self.beta, most), votes, -self._rarities(), site_costs, most)
