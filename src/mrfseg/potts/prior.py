"""What the Potts solvers share: neighbours, beta and class weights."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from mrfseg.grid import Grid, Offset, neighbour_offsets
from mrfseg.labelling import Labelling, cheapest, softmax
from mrfseg.potts.beta import pseudo_likelihood_beta
from mrfseg.potts.energy import energy

Schedule = Literal["cold", "resumed", "stepwise"]
"""How a solver is used: on new costs, on costs much like those of the labels that it is given, or
for one short step after each refit. Only mean field works differently for each."""

PULL_IF_WHITE = 6.0
"""The strongest pull that white noise calls for. See `PottsPrior.pull`."""


def couplings(
    ndim: int, connectivity: int, spacing: tuple[float, ...] | None
) -> dict[Offset, float]:
    """Each neighbour's share of beta: 1, or with a spacing, the shortest distance over its own."""
    offsets = neighbour_offsets(ndim, connectivity)
    if spacing is None:
        return dict.fromkeys(offsets, 1.0)
    return {o: float(min(spacing) / np.linalg.norm(np.multiply(o, spacing))) for o in offsets}


class PottsPrior:
    """Each pixel takes its cheapest label. Subclasses let the neighbours have a say."""

    block = 1
    """Its kernels work on whole blocks of this many nodes."""

    def __init__(
        self,
        couplings: dict[Offset, float],
        shape: tuple[int, ...],
        beta: float,
        weights: np.ndarray,
        grain: float = 1.0,
        schedule: Schedule = "cold",
    ) -> None:
        """Where the noise is `grain` pixels wide, the costs count its evidence that many times."""
        self.grid = Grid(shape, couplings, block=self.block)
        self.beta, self.weights, self.grain, self.schedule = beta, weights, grain, schedule
        self._couplings = np.array([couplings[o] for o in self.grid.offsets], np.float32)
        self._shares = dict(zip(self.grid.offsets, self._couplings, strict=True))
        self._total_coupling = max(2 * float(self._couplings.sum()), 1.0)

    @property
    def pull(self) -> float:
        """Beta times the total weight of a pixel's neighbours, which means the same on any grid."""
        return self.beta * self._total_coupling

    def label(self, costs: np.ndarray, labels: np.ndarray) -> Labelling:
        return self._relabel(costs, self.grid.pad(labels, -1, np.int32))

    def likeliest_beta(
        self, costs: np.ndarray, labels: np.ndarray, sites: np.ndarray, most_pull: float
    ) -> float:
        """By pseudo-likelihood at the pixels with these flat indices, up to a limit on its pull."""
        nodes, at = self.grid.pad(labels, -1, np.int32), self._nodes(sites)
        votes = self._votes(nodes, at, len(costs))
        return pseudo_likelihood_beta(votes, nodes[at], most_pull / self._total_coupling)

    def class_sizes(self, labels: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """How many of the pixels with these flat indices each class holds."""
        nodes = self.grid.pad(labels, -1, np.int32)
        members = self._memberships(nodes, self._nodes(sites), len(self.weights))
        return members.sum(axis=1, dtype=float)

    def probabilities(self, costs: Callable[[], np.ndarray], labels: np.ndarray) -> np.ndarray:
        """Of each class at each pixel, given the labels of its neighbours."""
        grid = self.grid
        nodes = grid.pad(labels, -1, np.int32)
        logits = -self._weighted(costs())
        for k, plane in enumerate(logits):
            like, votes = nodes == k, np.zeros(grid.size, np.float32)
            for step, coupling in zip(grid.steps, self._couplings, strict=True):
                votes[:-step] += coupling * like[step:]
                votes[step:] += coupling * like[:-step]
            plane += self.beta * grid.pixels(votes)
        return softmax(logits) * (labels >= 0)

    def energies_at(self, costs: np.ndarray, labels: np.ndarray, sites: np.ndarray) -> np.ndarray:
        """Of each class at these flat indices, with `costs` `(K, n)`, given its neighbours."""
        nodes = self.grid.pad(labels, -1, np.min_scalar_type(-len(costs)))
        votes = self._votes(nodes, self._nodes(sites), len(costs))
        return self._weighted(costs) - np.float32(self.beta) * votes

    def release(self) -> None:
        """Drop the working arrays that `probabilities` does not need."""

    def _relabel(self, costs: np.ndarray, nodes: np.ndarray) -> Labelling:
        labels = self.grid.pixels(nodes)
        np.copyto(labels, cheapest(self._weighted(costs)), where=labels >= 0)
        return self._labelling(costs, nodes)

    def _class_tolls(self) -> np.ndarray:
        """What the class weights add to the costs."""
        return np.log(self.weights.max() / self.weights).astype(np.float32)

    def _weighted(self, costs: np.ndarray) -> np.ndarray:
        tolls = self._class_tolls().reshape(-1, *[1] * (costs.ndim - 1))
        return costs + tolls if tolls.any() else costs

    def _labelling(self, costs: np.ndarray, nodes: np.ndarray) -> Labelling:
        labels, by_pixel = np.ascontiguousarray(self.grid.pixels(nodes)), np.moveaxis(costs, 0, -1)
        return Labelling(
            labels, energy(by_pixel, self._shares, labels, self.beta, self._class_tolls())
        )

    def _nodes(self, sites: np.ndarray) -> np.ndarray:
        row, column = np.divmod(sites, self.grid.shape[-1])
        return self.grid.row_starts[row] + column

    def _memberships(self, nodes: np.ndarray, at: np.ndarray, n_classes: int) -> np.ndarray:
        return nodes[at] == np.arange(n_classes, dtype=np.int32)[:, None]

    def _votes(self, nodes: np.ndarray, at: np.ndarray, n_classes: int) -> np.ndarray:
        """The paper's U: the weight of each class among the neighbours of these nodes."""
        votes = np.zeros((n_classes, len(at)), np.float32)
        for step, coupling in zip(self.grid.steps, self._couplings, strict=True):
            for near in (at + step, at - step):
                votes += coupling * self._memberships(nodes, near, n_classes)
        return votes
