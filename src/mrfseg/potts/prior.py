"""What the Potts solvers share: neighbours, beta and class weights."""

import numpy as np

from mrfseg.grid import Grid, Offset, neighbour_offsets
from mrfseg.labelling import Labelling, cheapest, softmax
from mrfseg.potts.beta import pseudo_likelihood_beta
from mrfseg.potts.energy import energy
from mrfseg.potts.tuning import Tuning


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

    def __init__(
        self,
        couplings: dict[Offset, float],
        shape: tuple[int, ...],
        beta: float,
        weights: np.ndarray,
        tuning: Tuning | None = None,
        grain: float = 1.0,
    ) -> None:
        """Where the noise is `grain` pixels wide, the costs count its evidence that many times."""
        self.grid = Grid(shape, couplings)
        self.beta, self.weights, self.tuning, self.grain = beta, weights, tuning, grain
        self._couplings = np.array([couplings[o] for o in self.grid.offsets], np.float32)
        self._shares = dict(zip(self.grid.offsets, self._couplings, strict=True))
        self._total_coupling = max(2 * float(self._couplings.sum()), 1.0)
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
        labels, by_pixel = np.ascontiguousarray(self.grid.pixels(nodes)), np.moveaxis(costs, 0, -1)
        return Labelling(
            labels, energy(by_pixel, self._shares, labels, self.beta, self._rarities())
        )

    def _tune(self, tuning: Tuning, costs: np.ndarray, nodes: np.ndarray) -> None:
        if tuning.beta:
            most = tuning.most_pull() / self._total_coupling
            estimate = self._estimate_beta(tuning, costs, nodes, most)
            self.beta = estimate * tuning.widening(self.grain)
        if tuning.weights:
            counts = self._memberships(nodes, self._site_nodes, len(costs)).sum(axis=1, dtype=float)
            self.weights = tuning.class_weights(counts, self.beta * self._total_coupling)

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
