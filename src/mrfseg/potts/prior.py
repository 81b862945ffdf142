"""What the Potts solvers share: neighbours, beta, class weights and the energy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.grid import Grid, Offset, neighbour_offsets
from mrfseg.labelling import Labelling, cheapest, softmax
from mrfseg.potts.beta import pseudo_likelihood_beta

# Limits on beta times the total weight of a pixel's neighbours. See docs/defaults.md.
_PULL_IF_CORRELATED, _PULL_IF_WHITE, _PULL_AS_PUBLISHED = 3.2, 6.0, 40.0
_WEIGHT_POWER_IF_CORRELATED, _WEIGHT_ROUNDS_IF_CORRELATED = 0.7, 4


def couplings(
    ndim: int, connectivity: int, spacing: tuple[float, ...] | None
) -> dict[Offset, float]:
    """Each neighbour's share of beta: 1, or with a spacing, the shortest distance over its own."""
    return {
        offset: float(min(spacing) / np.linalg.norm(np.multiply(offset, spacing)))
        if spacing
        else 1.0
        for offset in neighbour_offsets(ndim, connectivity)
    }


@dataclass(frozen=True)
class Tuning:
    """Which parameters a prior estimates at each iteration, and from which pixels."""

    sites: np.ndarray
    """Flat indices of pixels."""
    beta: bool
    weights: bool
    whiteness: Callable[[], float] | None
    """From 0 for correlated noise to 1 for white. None leaves beta as the first paper has it."""
    once: bool = False


class PottsPrior:
    """Each pixel takes its cheapest label. Subclasses let the neighbours have a say."""

    def __init__(
        self,
        couplings: dict[Offset, float],
        shape: tuple[int, ...],
        beta: float,
        weights: np.ndarray,
        tuning: Tuning | None = None,
    ) -> None:
        self.grid = Grid(shape, couplings)
        self.beta, self.weights, self.tuning = beta, weights, tuning
        self._couplings = np.array([couplings[o] for o in self.grid.offsets], np.float32)
        self._total_coupling = max(2 * float(self._couplings.sum()), 1.0)
        self._rounds = 0
        if tuning:
            row, column = np.divmod(tuning.sites, shape[-1])
            self._site_nodes = self.grid.row_starts[row] + column

    def label(self, costs: np.ndarray, labels: np.ndarray) -> Labelling:
        nodes = self.grid.pad(labels, -1, np.int32)
        if self.tuning:
            self._tune(self.tuning, costs, nodes)
            if self.tuning.once:
                self.tuning = None
        return self._relabel(costs, nodes)

    def probabilities(self, costs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Of each class at each pixel, given the labels of its neighbours."""
        grid = self.grid
        nodes = grid.pad(labels, -1, np.int32)
        logits = -self._weighted(costs)
        for k, plane in enumerate(logits):
            like, votes = nodes == k, np.zeros(grid.size, np.float32)
            for step, coupling in zip(grid.steps, self._couplings, strict=True):
                votes[:-step] += coupling * like[step:]
                votes[step:] += coupling * like[:-step]
            plane += self.beta * grid.pixels(votes)
        return softmax(logits) * (labels >= 0)

    def release(self) -> None:
        """Drop the working arrays that `probabilities` does not need."""

    def _relabel(self, costs: np.ndarray, nodes: np.ndarray) -> Labelling:
        labels = self.grid.pixels(nodes)
        np.copyto(labels, cheapest(self._weighted(costs)), where=labels >= 0)
        return self._labelling(costs, nodes)

    def _rarities(self) -> np.ndarray:
        """What the class weights add to the costs."""
        return np.log(self.weights.max() / self.weights).astype(np.float32)

    def _weighted(self, costs: np.ndarray) -> np.ndarray:
        rarities = self._rarities().reshape(-1, *[1] * (costs.ndim - 1))
        return costs + rarities if rarities.any() else costs

    def _labelling(self, costs: np.ndarray, nodes: np.ndarray) -> Labelling:
        grid = self.grid
        labels = np.ascontiguousarray(grid.pixels(nodes))
        energy = _chosen_total(costs.ravel(), self._rarities(), labels.ravel())
        inside = nodes >= 0
        for step, coupling in zip(grid.steps, self._couplings.tolist(), strict=True):
            unlike = (nodes[step:] != nodes[:-step]) & inside[step:] & inside[:-step]
            energy += self.beta * coupling * int(np.count_nonzero(unlike))
        return Labelling(labels, energy)

    def _tune(self, tuning: Tuning, costs: np.ndarray, nodes: np.ndarray) -> None:
        whiteness = tuning.whiteness() if tuning.whiteness else None
        if tuning.beta:
            most = _PULL_AS_PUBLISHED
            if whiteness is not None:
                most = _PULL_IF_CORRELATED + whiteness * (_PULL_IF_WHITE - _PULL_IF_CORRELATED)
            self.beta = self._estimate_beta(tuning, costs, nodes, most / self._total_coupling)
        if tuning.weights and whiteness is not None:
            # Where neighbours pull hard, they already say which class is common here.
            unexplained = max(1 - self.beta * self._total_coupling / _PULL_IF_CORRELATED, 0)
            power = whiteness * unexplained + (1 - whiteness) * _WEIGHT_POWER_IF_CORRELATED
            # Smooth noise looks like structure: weights that kept following the labels would let
            # the largest class swallow the rest.
            self._rounds += 1
            if whiteness == 1 or self._rounds <= _WEIGHT_ROUNDS_IF_CORRELATED:
                members = self._memberships(nodes, self._site_nodes, len(costs))
                self._counts = members.sum(axis=1, dtype=float) + 1
            self.weights = self._counts**power / (self._counts**power).sum()

    def _estimate_beta(
        self, tuning: Tuning, costs: np.ndarray, nodes: np.ndarray, most: float
    ) -> float:
        votes = self._votes(nodes, self._site_nodes, len(costs))
        return pseudo_likelihood_beta(votes, nodes[self._site_nodes], most)

    def _memberships(self, nodes: np.ndarray, at: np.ndarray, n_classes: int) -> np.ndarray:
        return nodes[at] == np.arange(n_classes, dtype=np.int32)[:, None]

    def _votes(self, nodes: np.ndarray, at: np.ndarray, n_classes: int) -> np.ndarray:
        """The paper's U: the weight of each class among the neighbours of these nodes."""
        votes = np.zeros((n_classes, len(at)), np.float32)
        for step, coupling in zip(self.grid.steps, self._couplings, strict=True):
            for near in (at + step, at - step):
                votes += coupling * self._memberships(nodes, near, n_classes)
        return votes


@kernel
def _chosen_total(costs: np.ndarray, rarities: np.ndarray, labels: np.ndarray) -> float:
    cost, rarity, label = flat(costs), flat(rarities), flat(labels)
    total = 0.0
    for pixel in range(labels.size):
        if label[pixel] >= 0:
            total += cost[label[pixel] * labels.size + pixel] + rarity[label[pixel]]
    return total
