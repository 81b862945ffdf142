"""Mean-field inference on the Potts model (Celeux, Forbes and Peyrard 2003)."""

import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mrfseg.labelling import Labelling
from mrfseg.potts.beta import improved_beta
from mrfseg.potts.prior import PULL_IF_WHITE, PottsPrior
from mrfseg.potts.sweeps import RUN, sweep
from mrfseg.resources import in_parallel, thread_count

_SWEEPS_A_STEP, _SWEEPS = 2, 24
_SETTLED, _SETTLED_IF_RESUMED = 30, 250
"""In thousandths: a run rests until some pixel's probabilities nearby move by more than this."""
_FEW_SITES = 2048
_STRIP_RUNS = 256
_LARGEST_BETA = 1e30  # Its sums must be finite in float32.
_ANNEALING_PULLS = np.geomspace(2.5, 5.7, 7)
"""Started cold, a strong prior would freeze the noise into islands."""


def _fold(nodes: np.ndarray, out: np.ndarray) -> None:
    out[0], out[1] = nodes[0::2], nodes[1::2]


def _unfold(folded: np.ndarray, out: np.ndarray) -> None:
    out[0::2], out[1::2] = folded


def _shared_out(runs: np.ndarray, strips: np.ndarray) -> list[np.ndarray]:
    """About as many runs for each thread, cut only between strips."""
    each = max(math.ceil(len(runs) / thread_count()), 1)
    return [
        share for share in np.split(runs, strips.searchsorted(strips[each::each])) if len(share)
    ]


class MeanField(PottsPrior):
    """Started cold, it anneals from the costs alone. Otherwise it begins at the labels given."""

    _posteriors = np.zeros(0, np.float32)
    _costs_source: np.ndarray | None = None
    _unsettled: np.ndarray

    def probabilities(self, costs: Callable[[], np.ndarray], labels: np.ndarray) -> np.ndarray:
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

    @property
    def _temperature(self) -> float:
        """It divides the whole energy. The beta that coarse noise needs would freeze borders."""
        return min(max(self.pull / PULL_IF_WHITE, 1.0), float(self.grain))

    def _relabel(self, costs: np.ndarray, nodes: np.ndarray) -> Labelling:
        first_call, stepwise = not self._posteriors.size, self.schedule == "stepwise"
        if first_call:
            self._begin(len(costs), nodes)
        if stepwise or costs is not self._costs_source:
            self._take(costs)
        pull = self.pull / self._temperature
        if first_call and self.schedule == "cold":
            for weaker in _ANNEALING_PULLS[pull > _ANNEALING_PULLS]:
                self._sweep(weaker, self._occupied)
        settled = _SETTLED_IF_RESUMED if self.schedule == "resumed" else _SETTLED
        for _ in range(_SWEEPS_A_STEP if stepwise else _SWEEPS):
            if not self._unsettled.any():
                break
            moved = self._sweep(pull, self._unsettled) > settled
            self._unsettled = self._with_neighbours(moved) & self._occupied
        _unfold(self._labels, nodes)
        labelling = self._labelling(costs, nodes)
        if stepwise:
            return labelling._replace(posteriors=self.posteriors())
        return labelling

    def _begin(self, n_classes: int, nodes: np.ndarray) -> None:
        grid, half = self.grid, self.grid.size // 2
        self._labels = np.empty((2, half), np.int32)
        _fold(nodes, self._labels)
        self._costs, self._posteriors = np.zeros((2, n_classes, 2, half), np.float32)
        if self.schedule != "cold":
            self._posteriors[:] = np.equal.outer(np.arange(n_classes), self._labels)
        self._firsts = np.arange(grid.start // 2, (grid.stop + 1) // 2, RUN)
        # Of each run: whether it holds any unmasked pixel.
        self._occupied = np.maximum.reduceat(nodes, 2 * self._firsts) >= 0
        self._colours_touch = bool((grid.steps % 2 == 0).any())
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
        self._costs_source = None if self.schedule == "stepwise" else costs
        self._unsettled = self._occupied

    def _sweep(self, pull: float, chosen: np.ndarray) -> np.ndarray:
        """Update the chosen runs, and return how far each run moved."""
        changes = np.zeros(len(self._firsts), np.int32)
        betas = np.float32(min(pull / self._total_coupling, _LARGEST_BETA)) * self._couplings
        stop, cost_weight = (self.grid.stop + 1) // 2, 1 / self._temperature
        length = max(_STRIP_RUNS, self.grid.start // (2 * RUN) + 1)

        def update(colour: int, runs: np.ndarray) -> None:
            moved = np.empty(len(runs), np.int32)
            scratch = np.empty((len(self._costs), RUN), np.float32)
            state = self._costs, self._posteriors, self._labels
            firsts = self._firsts[runs]
            sweep(
                self._neighbours, betas, cost_weight, *state, colour, firsts, stop, moved, scratch
            )
            changes[runs] = np.maximum(changes[runs], moved)

        # Strips that touch never run together, so the number of threads makes no difference.
        runs = np.flatnonzero(chosen)
        strips = runs // length
        turns = [strips % 2 == 0, strips % 2 == 1] if self._colours_touch else [strips >= 0]
        shares = [_shared_out(runs[turn], strips[turn]) for turn in turns]
        # One whole colour after the other, so that a tile is swept as the whole image would be.
        for colour, share in itertools.product(range(2), shares):
            in_parallel(partial(update, colour), share)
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

    def likeliest_beta(
        self, costs: np.ndarray, labels: np.ndarray, sites: np.ndarray, most_pull: float
    ) -> float:
        nodes, most = self.grid.pad(labels, -1, np.int32), most_pull / self._total_coupling
        # Most images reach the limit, which a few sites show. Below it, beta needs them all.
        for stride in (len(sites) // _FEW_SITES | 1, 1):
            votes = self._votes(nodes, self._nodes(sites[::stride]), len(costs))
            site_costs = costs.reshape(len(costs), -1).take(sites[::stride], axis=1)
            beta = improved_beta(min(self.beta, most), votes, -self._rarities(), site_costs, most)
            if beta == most or stride == 1:
                break
        return beta
