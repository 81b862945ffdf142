"""The Potts energy of `refine`: set from a sample, then applied to an image or to each tile."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mrfseg.components import renumbered
from mrfseg.features.contrast import edge_weights, squared_steps
from mrfseg.features.filters import blur
from mrfseg.grid import Offset, neighbour_offsets
from mrfseg.jobs.refine import lines
from mrfseg.jobs.refine.despeckling import PROBABILITY_FLOOR
from mrfseg.jobs.refine.sample import Sample, margins_of
from mrfseg.labelling import along_classes, likeliest, one_hot, softmax
from mrfseg.potts.graphcut import GraphCut

_THICK = 2.5
_BETA_PER_STRIDE, _SHARPENED_CONTRAST = 1.0, 2.1
_VOTE_WIDTH, _MOST_VOTE = 1.5, 4.0


class Neighbourhood(NamedTuple):
    sizes: tuple[float, ...]
    """The pixel's sides, over the shortest."""
    fine_axes: tuple[int, ...]
    """Those along which noise is judged. Thick slices differ from each other just as noise does."""
    closeness: dict[Offset, float]
    """One of each two opposite neighbours, and its share of beta."""

    @classmethod
    def of(cls, grid: tuple[int, ...], spacing: Sequence[float] | None) -> Self:
        long = np.array(grid) >= min(max(grid), 2)
        sizes = np.array(spacing or (1,) * len(grid), float)
        sizes /= sizes[long].min()
        closeness = {
            offset: 1 / math.hypot(*sizes * offset)
            for offset in neighbour_offsets(len(grid), 2 if long.sum() == 2 else 1)
            if not np.any(offset, where=~long)
        }
        fine_axes = np.flatnonzero(long & (sizes < _THICK))
        return cls(tuple(sizes.tolist()), tuple(fine_axes.tolist()), closeness)

    @property
    def pull(self) -> float:
        """The total weight of a pixel's neighbours, where that of four nearest ones is 1."""
        return sum(self.closeness.values()) / 2


class Evidence(NamedTuple):
    """All that is known of an image's pixels, or of a tile's."""

    planes: np.ndarray
    """Shape `(K, *grid)`, float32: probabilities, which are 0 where not `inside`."""
    inside: np.ndarray
    bands: Sequence[np.ndarray] = ()
    seeds: np.ndarray | None = None
    """The plane that each pixel must get, or -1."""


@dataclass(frozen=True)
class Smoothing:
    neighbourhood: Neighbourhood
    beta: float
    """The penalty for an unlike pair of nearest neighbours, away from edges, in nats."""
    offsets: tuple[float, ...]
    """Added to each class's costs."""
    edge_scales: tuple[float, ...]
    """For each band, one over the step that makes an edge. Empty without a useful image."""
    weight_on_edges: float = 0.1
    doubt: float = PROBABILITY_FLOOR
    """Added to each probability."""
    shortest_line: int = 0
    """Lines of this many pixels are held fixed, unless it is 0."""
    line_margin: float = 0
    """The least margin of a line's pixels."""

    @classmethod
    def with_beta(cls, sample: Sample, neighbourhood: Neighbourhood, beta: float) -> Self:
        offsets = sample.despeckling.offsets * min(beta, 1)
        return cls(neighbourhood, float(beta), tuple(offsets.tolist()), sample.edge_scales)

    @classmethod
    def with_strength(cls, sample: Sample, neighbourhood: Neighbourhood, strength: float) -> Self:
        """Smoothing at a strength from `strength_for`, which holds long lines fixed."""
        plain = cls.with_beta(
            sample, neighbourhood, strength * sample.usual_margin / neighbourhood.pull
        )
        return replace(plain, shortest_line=sample.shortest_line, line_margin=sample.line_margin)

    @classmethod
    def after_sharpening(
        cls, sample: Sample, neighbourhood: Neighbourhood, stride: float, beta: float | None
    ) -> Self:
        """Sharpened probabilities are calibrated, and only their edges need to be settled."""
        # Diagonal pairs would double the time, and colour has already placed the boundaries.
        straight = {
            at: near for at, near in neighbourhood.closeness.items() if sum(map(abs, at)) == 1
        }
        neighbourhood = neighbourhood._replace(closeness=straight)
        beta = _BETA_PER_STRIDE * stride / neighbourhood.pull if beta is None else float(beta)
        scales = tuple(_SHARPENED_CONTRAST * scale for scale in sample.edge_scales)
        return cls(neighbourhood, beta, (0,) * len(sample.planes), scales, 0.01, 1e-4)

    def labels(self, evidence: Evidence) -> np.ndarray:
        """The index of each pixel's plane, or -1 where it is not inside."""
        planes, inside, bands, seeds = evidence
        start = np.where(inside, likeliest(planes), np.int32(-1))
        held = self._lines(planes, start) if self.beta and self.shortest_line else None
        if seeds is not None:
            seeded = (seeds >= 0) & inside
            start, held = np.where(seeded, seeds, start), seeded if held is None else seeded | held
        if self.beta == 0:
            return start
        costs = self._costs(planes)
        # A class that is nowhere likely would cost a whole expansion, and win nothing.
        kept = np.flatnonzero(planes.reshape(len(planes), -1).any(1) | (seeds is not None))
        if held is not None and held.any():
            # More than all its neighbours can outweigh.
            costs[start[held], *np.nonzero(held)] -= np.ptp(costs) + 5 * self._equivalent_beta
        weights: dict = self.neighbourhood.closeness
        if self.edge_scales:
            scaled = (
                np.where(inside, band, 0) * np.float32(scale)
                for band, scale in zip(bands, self.edge_scales, strict=True)
                if scale
            )
            steps = squared_steps(scaled, [*weights])
            weights = edge_weights(steps, weights, floor=self.weight_on_edges)
        cut = GraphCut(inside.shape, weights, inside)
        if len(kept) == len(planes):
            return cut.label(costs, start, self.beta).labels
        places = np.searchsorted(kept, np.arange(len(planes)))
        return renumbered(cut.label(costs[kept], renumbered(start, places), self.beta).labels, kept)

    def probabilities(self, evidence: Evidence, labels: np.ndarray) -> np.ndarray:
        """Shape `(K, *grid)`: the evidence, times a vote of the `labels` around each pixel.

        A pixel's own label is always its likeliest, and a seed's is certain.
        """
        planes, inside, _, seeds = evidence
        chosen = one_hot(labels, len(planes))
        if self.beta:
            widths = [_VOTE_WIDTH / size for size in self.neighbourhood.sizes]
            vote = blur(chosen, widths) * np.float32(min(4 * self._equivalent_beta, _MOST_VOTE))
            logits = vote - self._costs(planes)
            planes = softmax(np.where(chosen, logits.max(0) + np.float32(1e-3), logits))
        if seeds is not None:
            planes = np.where(seeds >= 0, chosen, planes)
        return planes * inside

    @property
    def _equivalent_beta(self) -> float:
        """The beta that would pull as hard among four nearest neighbours."""
        return self.beta * self.neighbourhood.pull

    def _costs(self, planes: np.ndarray) -> np.ndarray:
        offsets = along_classes(self.offsets, planes.ndim - 1)
        costs = planes + np.float32(self.doubt)
        return np.subtract(offsets, np.log(costs, out=costs), out=costs)

    def _lines(self, planes: np.ndarray, labels: np.ndarray) -> np.ndarray:
        axes = self.neighbourhood.fine_axes
        last = range(-len(axes), 0)
        labels = np.moveaxis(labels, axes, last)
        thin = lines.like_neighbours(labels, len(axes))[1]
        turned = np.moveaxis(planes, np.add(axes, 1), last)
        thin[thin] = margins_of(turned[:, thin]) >= self.line_margin
        lengths = lines.chain_lengths(labels, thin, len(axes))
        return np.moveaxis(lengths >= self.shortest_line, last, axes)
