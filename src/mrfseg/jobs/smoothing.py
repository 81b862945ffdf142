"""The settings of `refine`: estimated once, then applied to a whole image or to each tile."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mrfseg.grid import Offset, neighbour_offsets
from mrfseg.photo.steps import squared_steps
from mrfseg.potts.graphcut import GraphCut
from mrfseg.potts.speckle import Speckle, measure_speckle, sample_blocks, shifted

_DOUBT = 0.02  # Added to each probability: a forest's zero means "no vote", not "impossible".
_WEIGHT_ON_EDGES = 0.1
_GAIN_WITH_EDGES = 2.0
_STEP_PERCENTILE = 99.9  # A few hot pixels must not make every other edge look faint.
_THICK = 2.5


@dataclass(frozen=True)
class Smoothing:
    """Its methods take `planes` and `inside` from `class_planes`, and `features` `(C, *grid)`."""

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
        features: np.ndarray | None = None,
        spacing: tuple[float, ...] | None = None,
        beta: float | None = None,
    ) -> Self:
        """Reads a bounded sample of blocks, so a mosaic of tiles serves as well as the whole."""
        sizes = np.array(spacing or (1,) * inside.ndim, float)
        long = np.array(inside.shape) >= min(max(inside.shape), 2)
        sizes /= sizes[long].min()
        # Thick slices differ from each other as noise does, so they say nothing about it.
        axes = np.flatnonzero(long & (sizes < _THICK)).tolist()
        closeness = {
            offset: 1 / math.hypot(*sizes * offset)
            for offset in neighbour_offsets(inside.ndim, 2 if long.sum() == 2 else 1)
            if not np.any(offset, where=~long)
        }

        used = sample_blocks(inside, axes, False)
        sample = np.stack([sample_blocks(plane, axes, 0) for plane in planes])
        labels = np.where(used, first_largest(sample), -1)
        speckle = measure_speckle(labels)
        noise = _noise(speckle)
        within = tuple(range(len(axes)))
        contested = used & (labels != labels.max(within)).any(within, where=used)
        offsets, lead = _offsets_and_lead(sample[:, contested], noise)
        scales = () if features is None else _edge_scales(features, used, axes)
        if beta is None:
            strength = _strength(speckle, noise, lead, len(axes), edges=bool(scales))
            beta = 2 * strength / sum(closeness.values())
        return cls(float(beta), noise, tuple((offsets * min(beta, 1)).tolist()), scales, closeness)

    def apply(
        self, planes: np.ndarray, inside: np.ndarray, features: np.ndarray | None = None
    ) -> np.ndarray:
        """The index of each pixel's plane, or -1 where it is not inside."""
        start = first_largest(planes)
        if self.beta == 0:
            return np.where(inside, start, np.int32(-1))
        costs = planes + np.float32(_DOUBT)
        np.log(costs, out=costs)
        np.subtract(np.float32(self.offsets).reshape(-1, *[1] * inside.ndim), costs, out=costs)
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


def first_largest(planes: np.ndarray) -> np.ndarray:
    """`argmax(0)`, which would copy the whole array to walk along that axis."""
    largest, index = planes[0].copy(), np.zeros(planes.shape[1:], np.int32)
    for number in range(1, len(planes)):
        np.maximum(index, (planes[number] > largest) * np.int32(number), out=index)
        np.maximum(largest, planes[number], out=largest)
    return index


def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)


def _noise(speckle: Speckle) -> float:
    # Hairlines and dots are as rough as noise, but they come without specks.
    rough = min(_ramp(speckle.roughness, 0.55, 0.67), _ramp(speckle.specks, 0.04, 0.12))
    return max(rough, _ramp(speckle.specks, 0.22, 0.4))


def _strength(speckle: Speckle, noise: float, lead: float, ndim: int, edges: bool) -> float:
    """A quarter of the weights around a pixel. The constants are from `benchmarks.refine`."""
    # Without noise, only as much as structures of this fineness can bear.
    bearable = min(max(-0.65 * math.log(1.8 * max(speckle.density, 1e-3)), 0.1), 1.15)
    if not edges:  # Then there is nothing to gain but the removal of specks.
        bearable *= _ramp(speckle.specks, 0, 0.03)
    # With noise, enough for the neighbours to outvote a pixel of the usual confidence. Unless the
    # noise is heavy, some of the roughness is thin structure, and volumes have more of that.
    relief = 0.19 * (ndim - 1) * (1 - _ramp(speckle.specks, 0.45, 0.7))
    needed = (1.2 - relief) * math.sqrt(lead)
    return ((1 - noise) * bearable + noise * needed) * (_GAIN_WITH_EDGES if edges else 1)


def _offsets_and_lead(sample: np.ndarray, noise: float) -> tuple[np.ndarray, float]:
    """From probabilities `(K, n)`: cost offsets, and the mean lead of the best class, in nats.

    A doubtful classifier that knows a class to be rare seldom picks it. Smoothing would count that
    rarity again at every pixel and erase the class, so the offsets give back what it lost.
    """
    if not sample.size:
        return np.zeros(len(sample)), 0
    expected = sample.mean(1, dtype=float) + _DOUBT
    picked = np.bincount(first_largest(sample), minlength=len(sample)) / sample.shape[1] + _DOUBT
    lost = np.log(picked / expected)
    offsets = noise * np.maximum(lost - lost.max(), np.log(expected / expected.max()))
    scores = np.sort(np.log(sample[:, :: sample.shape[1] // 8192 | 1].T + _DOUBT) - offsets)
    return offsets, float(np.mean(scores[:, -1] - scores[:, -2]))


def _edge_scales(features: np.ndarray, used: np.ndarray, axes: list[int]) -> tuple[float, ...]:
    """Each channel that varies gets an equal say, whatever its unit."""
    within = tuple(range(len(axes)))
    counted = np.stack([shifted(used) & shifted(used, axis, 1) for axis in within])
    spreads = []
    for plane in features:
        blocks = np.where(used, sample_blocks(plane, axes, 0), 0)
        steps = np.stack([shifted(blocks, axis, 1) - shifted(blocks) for axis in within]) * counted
        steps = np.abs(steps[counted & steps.any((*within, len(axes)))])  # Padding is left out.
        if len(steps):
            steps = np.minimum(steps, np.percentile(steps, _STEP_PERCENTILE) or np.inf)
        spreads.append(np.sqrt(np.square(steps, dtype=float).mean()) if len(steps) else 0)
    varying = np.count_nonzero(spreads)
    scales = (1 / (float(each) * math.sqrt(2 * varying)) if each else 0.0 for each in spreads)
    return tuple(scales) if varying else ()
