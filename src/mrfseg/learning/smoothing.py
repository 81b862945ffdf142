"""How much to smooth, from trials on the patches around held-out strokes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrfseg.features.contrast import Pairs
from mrfseg.labelling import cheapest
from mrfseg.learning.sample import TrainingSample
from mrfseg.potts.graphcut import GraphCut

_TRIED_BETAS = (2.0, 9.0, 27.0)
_LEAST_BETA, _MOST_BETA, _FALL_WITH_HARM = 1.2, 15.0, 6.0
_PIECES_PER_BETA = 5
"""A few strokes cannot vouch for all that strong smoothing would erase."""


class Mosaic(NamedTuple):
    """StrokePatches in one grid, one after another along its first axis, with masked gaps."""

    sides: tuple[int, ...]
    inside: np.ndarray
    painted: np.ndarray
    classes: np.ndarray
    """Of each patch's stroke."""

    @classmethod
    def of(cls, samples: Sequence[TrainingSample]) -> "Mosaic":
        parts = [sample.patches for sample in samples]
        classes = [sample.examples.classes[sample.patches.middles] for sample in samples]
        sides = np.max([part.boxes.shape for part in parts], axis=0)
        sides[0] += 1
        blank = cls(tuple(sides.tolist()), *[np.zeros(0)] * 3)
        inside, painted = blank.stacked([np.array([p.reading.inside, p.painted]) for p in parts])
        return cls(blank.sides, inside, painted, np.concatenate(classes))

    def stacked(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        """Each sample's planes `(P, n, *shape)`, together as `(P, *grid)`."""
        planes = np.zeros(
            (len(parts[0]), sum(part.shape[1] for part in parts), *self.sides), parts[0].dtype
        )
        done = 0
        for part in parts:
            planes[:, done : done + part.shape[1], *map(slice, part.shape[2:])] = part
            done += part.shape[1]
        return planes.reshape(len(planes), -1, *self.sides[1:])

    def overlap(self, labels: np.ndarray, shares: np.ndarray) -> float:
        """The mean IoU that the strokes' labels promise, where classes have these shares."""
        patch = np.nonzero(self.painted)[0] // self.sides[0]
        confusion = 1e-9 * np.eye(len(shares))
        np.add.at(
            confusion,
            (self.classes[patch], labels[self.painted]),
            np.bincount(patch)[patch] ** -0.5,
        )
        confusion *= (shares / confusion.sum(axis=1))[:, None]
        common = confusion.diagonal()
        return float(np.mean(common / (shares + confusion.sum(axis=0) - common)))


def best_beta(
    mosaic: Mosaic, costs: np.ndarray, weights: Pairs, shares: np.ndarray, pieces: int
) -> float:
    """The more harm strong smoothing does to the held-out strokes, the less is used.

    They show well when thin or small things are erased. They hardly show the gain, which is at the
    borders of things, where nobody paints.
    """
    if pieces <= _LEAST_BETA * _PIECES_PER_BETA or not mosaic.painted.any():
        return _LEAST_BETA
    solver, labels = GraphCut(mosaic.inside.shape, weights, mosaic.inside), cheapest(costs)
    overlaps = [mosaic.overlap(labels, shares)]
    for beta in _TRIED_BETAS:
        labels = solver.label(costs, labels, beta).labels
        overlaps.append(mosaic.overlap(labels, shares))
    harm = sum(1 - overlap / max(*overlaps, 1e-9) for overlap in overlaps[2:])
    beta = min(_MOST_BETA * np.exp(-_FALL_WITH_HARM * harm), pieces / _PIECES_PER_BETA)
    return max(round(float(beta), 2), _LEAST_BETA)
