"""The settings of `refine`: estimated once, then applied to a whole image or to each tile."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mrfseg.grid import Offset, neighbour_offsets
from mrfseg.labelling import likeliest
from mrfseg.photo.steps import squared_steps
from mrfseg.potts.graphcut import GraphCut
from mrfseg.potts.speckle import (
    Speckle,
    island_share,
    measure_speckle,
    roughness,
    sample_blocks,
    shifted,
)

_DOUBT = 0.02  # Added to each probability: a forest's zero means "no vote", not "impossible".
_WEIGHT_ON_EDGES = 0.1
_GAIN_WITH_EDGES = 2.0
_STEP_PERCENTILE = 99.9  # A few hot pixels must not make every other edge look faint.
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
        noise = _noise(speckle, labels)
        within = tuple(range(used.ndim - 1))
        contested = used & (labels != labels.max(within)).any(within, where=used)
        offsets, lead = _offsets_and_lead(sample[:, contested], noise)
        scales, misfit = _edges((_steps(band, used) for band in bands), sample, labels)
        if beta is None:
            strength = _strength(speckle, noise, lead, misfit, len(within))
            beta = 2 * strength * (_GAIN_WITH_EDGES if scales else 1) / sum(closeness.values())
        return cls(float(beta), noise, tuple((offsets * min(beta, 1)).tolist()), scales, closeness)

    def apply(
        self, planes: np.ndarray, inside: np.ndarray, features: Sequence[np.ndarray] | None = None
    ) -> np.ndarray:
        """The index of each pixel's plane, or -1 where it is not inside."""
        start = likeliest(planes)
        if self.beta == 0:
            return np.where(inside, start, np.int32(-1))
        costs = planes + np.float32(_DOUBT)
        np.log(costs, out=costs)
        np.subtract(
            np.array(self.offsets, np.float32).reshape(-1, *[1] * inside.ndim), costs, out=costs
        )
        weights: dict = dict(self.closeness)
        if features is not None and self.edge_scales:
            scaled = (
                np.where(inside, plane, 0) * np.float32(scale)
                for plane, scale in zip(features, self.edge_scales, strict=True)
                if scale
            )
            for offset, step in squared_steps(scaled, list(weights)).items():
                # Clipped, because results near underflow are slow.
                np.exp(-np.minimum(step, 20, out=step), out=step)
                step *= (1 - _WEIGHT_ON_EDGES) * weights[offset]
                step += _WEIGHT_ON_EDGES * weights[offset]
                weights[offset] = step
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


def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)


def _noise(speckle: Speckle, labels: np.ndarray) -> float:
    white = _ramp(speckle.specks, 0.26, 0.38)
    # Real dots are islands too, but they come without specks.
    speckled = _ramp(speckle.specks, 0.045, 0.1)
    if white >= speckled:
        return white
    # Correlated errors form islands in a plane, but in a volume they join up.
    if labels.ndim - 1 < 3:
        return max(white, min(speckled, _ramp(island_share(labels), 0.35, 0.5)))
    return max(white, min(speckled, _ramp(roughness(labels), 0.56, 0.67)))


def _strength(speckle: Speckle, noise: float, lead: float, misfit: float, ndim: int) -> float:
    """A quarter of the weights around a pixel. The constants are from `benchmarks.refine`."""
    # Without noise, only as much as structures of this fineness can bear.
    bearable = min(max(-0.65 * math.log(1.8 * max(speckle.density, 1e-3)), 0.1), 1.15)
    # And little of that, unless there are specks to remove or boundaries to move.
    bearable *= max(_ramp(speckle.specks, 0.015, 0.06), misfit, 0.05)
    # With noise, enough for the neighbours to outvote a pixel of the usual confidence. Unless the
    # noise is heavy, some of the roughness is thin structure, and volumes have more of that.
    relief = 0.19 * (ndim - 1) * (1 - _ramp(speckle.specks, 0.45, 0.7))
    needed = (1.2 - relief) * math.sqrt(lead)
    return (1 - noise) * bearable + noise * needed


def _offsets_and_lead(sample: np.ndarray, noise: float) -> tuple[np.ndarray, float]:
    """From probabilities `(K, n)`: cost offsets, and the mean lead of the best class, in nats.

    A doubtful classifier that knows a class to be rare seldom picks it. Smoothing would count that
    rarity again at every pixel and erase the class, so the offsets give back what it lost.
    """
    if not sample.size:
        return np.zeros(len(sample)), 0
    expected = sample.mean(1, dtype=float) + _DOUBT
    picked = np.bincount(likeliest(sample), minlength=len(sample)) / sample.shape[1] + _DOUBT
    lost = np.log(picked / expected)
    offsets = noise * np.maximum(lost - lost.max(), np.log(expected / expected.max()))
    scores = np.sort(np.log(sample[:, :: sample.shape[1] // 8192 | 1].T + _DOUBT) - offsets)
    return offsets, float(np.mean(scores[:, -1] - scores[:, -2]))


def _steps(blocks: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Squared steps to the next pixel on each axis, as `(axes, *sides, count)`; NaN if masked."""
    values = np.where(used, blocks, np.float64("nan"))
    ahead = np.stack([shifted(values, axis, 1) for axis in range(blocks.ndim - 1)])
    return np.square(ahead - shifted(values))


def _edges(
    channels: Iterable[np.ndarray], sample: np.ndarray, labels: np.ndarray
) -> tuple[tuple[float, ...], float]:
    """From each channel's `_steps`: its scale, which gives all that vary an equal say.

    Then, from 0 to 1, how sure it is that the labels' boundaries miss the image's edges.
    """
    used = labels >= 0
    boundary = _steps(labels, used) > 0
    spreads, across = [], np.zeros(np.count_nonzero(boundary))
    for steps in channels:
        unpadded = (steps > 0).any(tuple(range(labels.ndim)))
        counted = steps[unpadded & ~np.isnan(steps)]
        if len(counted):
            counted = np.minimum(counted, np.percentile(counted, _STEP_PERCENTILE) or np.inf)
            across += steps[boundary] / counted.mean()
        spreads.append(float(counted.mean()) if len(counted) else 0.0)
    if not (varying := np.count_nonzero(spreads)):
        return (), 0
    scales = tuple(spread and 1 / math.sqrt(2 * varying * spread) for spread in spreads)
    if not len(across):
        return scales, 0
    flatness = np.exp(-across / (2 * varying)).mean()
    # A classifier whose probabilities hardly jump at a boundary does not know just where it is.
    jump = np.sqrt(sum(_steps(plane, used)[boundary] for plane in sample) / 2).mean()
    return scales, max(_ramp(flatness, 0.55, 0.65), _ramp(jump, 0.3, 0.15))
