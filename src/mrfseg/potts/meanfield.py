"""Mean-field inference on the Potts model (Celeux, Forbes and Peyrard 2003)."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from mrfseg.labelling import Labelling
from mrfseg.lanes.aligned import aligned_empty, aligned_zeros
from mrfseg.potts import sweeps
from mrfseg.potts.beta import improved_beta
from mrfseg.potts.prior import PULL_IF_WHITE, PottsPrior
from mrfseg.potts.sweeps import BATCH, BLOCK, CERTAIN, MOST_PULL, Scale
from mrfseg.resources import in_parallel, thread_count

Rows = Callable[[slice], tuple[np.ndarray, np.ndarray | None]]
"""For some of the first axis: their costs `(K, *shape)` and None, or a table `(K, n)` of costs and
the column of each pixel."""

_SWEEPS_A_STEP, _SWEEPS = 2, 32
_SETTLED, _SETTLED_IF_RESUMED = 8, 16
"""In 255ths: a run rests until the probability of one of its neighbours moves by more than this."""
_RESTLESS_SHARE = 0.002
_FEW_SITES = 2048
_STRIP_RUNS = 1024
_PIXELS_PER_TASK = 1 << 16
_FEWEST_SHARED_RUNS = 1024
_ANNEALING_PULLS = np.geomspace(2.5, 4.5, 3)
"""Started cold, a strong prior would freeze the noise into islands."""


def _shared_out(runs: np.ndarray) -> list[np.ndarray]:
    """As many runs for each thread."""
    each = max(math.ceil(len(runs) / thread_count()), _FEWEST_SHARED_RUNS)
    return [runs[first : first + each] for first in range(0, len(runs), each)]


class MeanField(PottsPrior):
    """Started cold, it anneals from the costs alone. Otherwise it begins at the labels given."""

    block = BLOCK
    _beliefs: np.ndarray = np.zeros(0, np.uint8)

    @property
    def settled(self) -> bool:
        """Whether further sweeps would change next to nothing."""
        return bool(self._restless.sum() <= _RESTLESS_SHARE * 2 * self._occupied.sum())

    def label(self, costs: np.ndarray, labels: np.ndarray) -> Labelling:
        self.set_costs(lambda rows: (costs[:, rows], None), labels >= 0, labels)
        found = self._labelling(costs, self._swept()[0].astype(np.int32))
        if self.schedule == "stepwise":  # The refit that follows weighs pixels by them.
            return found._replace(posteriors=self.posteriors().copy())
        return found

    def set_costs(self, costs: Rows, inside: np.ndarray, start: np.ndarray | None = None) -> None:
        """Store the costs, a few rows at a time so that they never stand whole as floats."""
        grid, tolls = self.grid, self._class_tolls()
        scale = self._scale = Scale.for_pull(self._felt_pull)
        if first_call := not self._beliefs.size:
            shape = (len(self.weights), 2, grid.size // 2)
            self._merits, self._beliefs = np.zeros(shape, np.uint16), aligned_zeros(shape, np.uint8)
            self._occupied = self._runs_with(inside)
        row_starts = grid.row_starts.reshape(len(inside), -1)
        layers = max(_PIXELS_PER_TASK // inside[0].size, 1)

        def store(first: int) -> None:
            rows = slice(first, first + layers)
            if not (used := inside[rows]).any():
                return
            table, columns = costs(rows)
            table = np.ascontiguousarray(table.reshape(len(table), -1))
            # The last column stays 0, for masked pixels.
            merits = np.zeros((len(table), table.shape[1] + 1), np.uint16)
            sweeps.to_merits(table, tolls, scale.counts / self._temperature, scale.ceiling, merits)
            columns = np.arange(used.size, dtype=np.uint32) if columns is None else columns
            columns = columns.astype(np.uint32, copy=False).reshape(used.shape)
            if not used.all():
                columns = np.where(used, columns, np.uint32(table.shape[1]))
            columns = columns.reshape(-1, used.shape[-1])
            sweeps.fold(merits, columns, row_starts[rows].ravel(), self._merits)

        in_parallel(store, range(0, len(inside), layers))
        if first_call:
            if start is not None and self.schedule != "cold":
                nodes = grid.pad(start, -1, np.min_scalar_type(-len(tolls)))
                folded = np.ascontiguousarray(nodes.reshape(-1, 2).T)
                for k, beliefs in enumerate(self._beliefs):
                    np.multiply(folded == k, np.uint8(CERTAIN), out=beliefs)
            else:
                for weaker in _ANNEALING_PULLS[self._felt_pull > _ANNEALING_PULLS]:
                    self._restless = np.array([self._occupied] * 2)
                    self._sweep(weaker)
        self._restless = np.array([self._occupied] * 2)

    def improve(self) -> Labelling:
        """Sweep on the costs last set, until they settle or for a limited number of times.

        The energy leaves out the cost of each pixel's cheapest class, which is a constant.
        """
        nodes, paid = self._swept()
        return Labelling(self.grid.pixels(nodes), paid + self.beta * self._unlike(nodes))

    def forget(self) -> None:
        """Free the costs and beliefs, which only `posteriors` and further sweeps need."""
        del self._merits, self._beliefs

    def probabilities(self, costs: Callable[[], np.ndarray], labels: np.ndarray) -> np.ndarray:
        return self.posteriors()

    def posteriors(self) -> np.ndarray:
        """As the last sweep left them, shape `(K, *grid)`."""
        planes = np.zeros((len(self._merits), self.grid.size), np.float32)
        state = *self._edges(self._felt_pull), self._scale.counts, self._merits, self._beliefs

        def weigh(runs: np.ndarray) -> None:
            sweeps.weigh(*state, runs, planes, np.empty((len(planes), BLOCK), np.float32))

        in_parallel(weigh, _shared_out(np.flatnonzero(self._occupied)))
        return self.grid.pixels(planes)

    def likeliest_beta(
        self, costs: np.ndarray, labels: np.ndarray, sites: np.ndarray, most_pull: float
    ) -> float:
        nodes, most = self.grid.pad(labels, -1, np.int32), most_pull / self._total_coupling
        # Most images reach the limit, which a few sites show. Below it, beta needs them all.
        for stride in (len(sites) // _FEW_SITES | 1, 1):
            votes = self._votes(nodes, self._nodes(sites[::stride]), len(costs))
            site_costs = costs.reshape(len(costs), -1).take(sites[::stride], axis=1)
            beta = improved_beta(
                min(self.beta, most), votes, -self._class_tolls(), site_costs, most
            )
            if beta == most or stride == 1:
                break
        return beta

    @property
    def _temperature(self) -> float:
        """It divides the whole energy. The beta that coarse noise needs would freeze borders."""
        return min(max(self.pull / PULL_IF_WHITE, 1.0), float(self.grain))

    @property
    def _felt_pull(self) -> float:
        return min(self.pull / self._temperature, MOST_PULL)

    @cached_property
    def _has_diagonals(self) -> bool:
        """Whether nodes of one colour touch."""
        return not (self.grid.steps % 2).all()

    @cached_property
    def _neighbours(self) -> np.ndarray:
        """As `sweep` takes them."""
        colours, steps = np.arange(2)[:, None, None], self.grid.steps
        return self._folded(colours + np.outer(steps, [1, -1])) - colours * (self.grid.size // 2)

    def _edges(self, pull: float) -> tuple[np.ndarray, np.ndarray]:
        """The neighbours, and the weights of their votes under this pull."""
        betas = self._couplings.astype(float) * pull / self._total_coupling
        return self._neighbours, self._scale.vote_weights(betas)

    def _folded(self, nodes: np.ndarray) -> np.ndarray:
        return (nodes & 1) * (self.grid.size // 2) + (nodes >> 1)

    def _runs_with(self, pixels: np.ndarray) -> np.ndarray:
        eights = np.packbits(self.grid.pad(pixels, 0, bool))
        return np.asarray(eights.view(f"u{BLOCK // 8}") != 0)

    def _sweep(self, pull: float, settled: int = CERTAIN, overshoots: bool = False) -> None:
        """Update the restless runs. A belief that is off by more than `settled` wakes others."""
        state = *self._edges(pull), *self._scale, self._merits, self._beliefs
        marks = self._restless.view(np.uint8)

        def update(colour: int, runs: np.ndarray) -> None:
            scratch = np.empty((len(self._merits), BATCH), np.uint16)
            sweeps.sweep(
                *state, colour, runs, self._has_diagonals, overshoots, settled, marks, scratch
            )

        # One whole colour after the other, so that a tile is swept as the whole image would be.
        for colour, restless in enumerate(self._restless):
            runs = np.flatnonzero(restless & self._occupied)
            restless[:] = False
            for shares in self._turns(runs):
                in_parallel(partial(update, colour), shares)

    def _turns(self, runs: np.ndarray) -> list[list[np.ndarray]]:
        """Runs of one colour, in groups whose shares the threads may update at once."""
        if not self._has_diagonals:
            return [_shared_out(runs)]
        # Strips that touch never run together, so the number of threads makes no difference.
        length = max(_STRIP_RUNS, self.grid.start // BLOCK + 1)
        strips = np.split(runs, runs.searchsorted(range(length, len(self._occupied), length)))
        return [[strip for strip in strips[turn::2] if len(strip)] for turn in range(2)]

    def _swept(self) -> tuple[np.ndarray, float]:
        """Sweep, and give each node's label and what those cost in all beyond the cheapest."""
        settled = _SETTLED_IF_RESUMED if self.schedule == "resumed" else _SETTLED
        stepwise, pull = self.schedule == "stepwise", self._felt_pull
        # Under a strong prior borders creep, and overshooting takes them there in fewer sweeps.
        # With diagonals it might never come to rest.
        creeps = not (stepwise or self._has_diagonals) and bool(pull > _ANNEALING_PULLS[-1])
        for done in range(_SWEEPS_A_STEP if stepwise else _SWEEPS):
            if not self._restless.any():
                break
            self._sweep(pull, settled, overshoots=creeps and done > 0)
        nodes = aligned_empty((self.grid.size,), np.min_scalar_type(-len(self._merits)))
        nodes.fill(-1)
        state = *self._edges(self._felt_pull), self._scale.ceiling, self._merits, self._beliefs
        shares = _shared_out(np.flatnonzero(self._occupied))
        paid = sum(in_parallel(lambda runs: sweeps.decide(*state, runs, nodes), shares))
        return nodes, paid * self._temperature / self._scale.counts

    def _unlike(self, nodes: np.ndarray) -> float:
        """The weight of the pairs of unlike neighbours."""

        def count(first: int) -> float:
            own, total = nodes[first : min(first + 4 * _PIXELS_PER_TASK, self.grid.stop)], 0.0
            for step, coupling in zip(self.grid.steps, self._couplings.tolist(), strict=True):
                differences = own ^ nodes[first + step :][: len(own)]  # Negative beside a mask.
                total += coupling * np.count_nonzero(differences > 0)
            return total

        return sum(in_parallel(count, range(0, self.grid.stop, 4 * _PIXELS_PER_TASK)))

    def _memberships(self, nodes: np.ndarray, at: np.ndarray, n_classes: int) -> np.ndarray:
        if not self._beliefs.size:
            return super()._memberships(nodes, at, n_classes)
        beliefs = self._beliefs.reshape(n_classes, -1).take(self._folded(at), axis=1)
        return beliefs * np.float32(1 / CERTAIN)
