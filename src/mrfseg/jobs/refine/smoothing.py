"""The settings of `refine`: estimated once, then applied to a whole image or to each tile."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mrfseg.features.contrast import edge_weights, squared_steps
from mrfseg.grid import Offset, neighbour_offsets
from mrfseg.jobs.refine import strength
from mrfseg.jobs.refine.speckle import measure_speckle, sample_blocks
from mrfseg.labelling import likeliest
from mrfseg.potts.graphcut import GraphCut

_WEIGHT_ON_EDGES = 0.1
_GAIN_WITH_EDGES = 2.0
_THICK = 2.5


@dataclass(frozen=True)
class Smoothing:
    """Its methods take `planes` and `inside` from `class_planes`, and the image's channels."""

    beta: float
    """The penalty for an unlike pair of nearest neighbours, away from edges, in nats."""
    noise: float
    """From 0, where the boundaries look real, to 1, where most look like noise."""
    offsets: tuple[float, ...]
    """Added to each class's costs."""
    edge_scales: tuple[float, ...]
    """For each channel, one over the step that makes an edge. Empty without a useful image."""
    closeness: dict[Offset, float]
    """The neighbours, and their share of `beta`."""

    @classmethod
    def estimate(
        cls,
        planes: np.ndarray,
        inside: np.ndarray,
        features: Sequence[np.ndarray] | None = None,
        spacing: tuple[float, ...] | None = None,
        beta: float | None = None,
    ) -> Self:
        """Reads a bounded sample of blocks."""
        axes = telling_axes(inside.shape, spacing)
        return cls.from_blocks(
            np.stack([sample_blocks(plane, axes, 0) for plane in planes]),
            sample_blocks(inside, axes, False),
            (sample_blocks(plane, axes, 0) for plane in (() if features is None else features)),
            inside.shape,
            spacing,
            beta,
        )

    @classmethod
    def from_blocks(
        cls,
        sample: np.ndarray,
        used: np.ndarray,
        bands: Iterable[np.ndarray],
        grid: tuple[int, ...],
        spacing: tuple[float, ...] | None,
        beta: float | None,
    ) -> Self:
        """From `sample_blocks` of the planes, of `inside` and of each channel."""
        sizes, long = _relative_sizes(grid, spacing)
        closeness = {
            offset: 1 / math.hypot(*sizes * offset)
            for offset in neighbour_offsets(len(grid), 2 if long.sum() == 2 else 1)
            if not np.any(offset, where=~long)
        }
        labels = np.where(used, likeliest(sample), -1)
        speckle = measure_speckle(labels)
        noise = strength.noise_level(speckle, labels)
        offsets, lead = strength.offsets_and_lead(sample, labels, noise)
        scales, steps = strength.edges(bands, used)
        if beta is None:
            misfit = strength.misfit(sample, labels, steps) if scales and noise < 1 else 0
            quarter = (1 - noise) * strength.bearable_strength(speckle, misfit)
            quarter += noise and noise * strength.needed_strength(speckle, labels, lead)
            # `closeness` holds one of each two opposite neighbours.
            beta = 2 * quarter * (_GAIN_WITH_EDGES if scales else 1) / sum(closeness.values())
        return cls(float(beta), noise, tuple((offsets * min(beta, 1)).tolist()), scales, closeness)

    def apply(
        self, planes: np.ndarray, inside: np.ndarray, features: Sequence[np.ndarray] | None = None
    ) -> np.ndarray:
        """The index of each pixel's plane, or -1 where it is not inside."""
        start = likeliest(planes)
        if self.beta == 0:
            return np.where(inside, start, np.int32(-1))
        offsets = np.array(self.offsets, np.float32).reshape(-1, *[1] * inside.ndim)
        costs = planes + np.float32(strength.DOUBT)
        np.subtract(offsets, np.log(costs, out=costs), out=costs)
        weights: dict = self.closeness
        if features is not None and self.edge_scales:
            scaled = (
                np.where(inside, plane, 0) * np.float32(scale)
                for plane, scale in zip(features, self.edge_scales, strict=True)
                if scale
            )
            weights = edge_weights(
                squared_steps(scaled, [*weights]), weights, floor=_WEIGHT_ON_EDGES
            )
        return GraphCut(inside.shape, weights, inside).label(costs, start, self.beta).labels


def telling_axes(grid: tuple[int, ...], spacing: tuple[float, ...] | None) -> list[int]:
    """Thick slices differ from each other as noise does, so they say nothing about it."""
    sizes, long = _relative_sizes(grid, spacing)
    return np.flatnonzero(long & (sizes < _THICK)).tolist()


def _relative_sizes(
    grid: tuple[int, ...], spacing: tuple[float, ...] | None
) -> tuple[np.ndarray, np.ndarray]:
    """The pixel's sides over the shortest, and the axes along which there are neighbours."""
    sizes = np.array(spacing or (1,) * len(grid), float)
    long = np.array(grid) >= min(max(grid), 2)
    return sizes / sizes[long].min(), long
