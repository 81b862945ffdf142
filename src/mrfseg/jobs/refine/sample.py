"""What a sample of a classifier's output shows of its noise, and of the detail beneath it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrfseg.components import connected
from mrfseg.jobs.refine import lines
from mrfseg.jobs.refine.despeckling import PROBABILITY_FLOOR, Despeckling
from mrfseg.labelling import likeliest

WITHOUT_IMAGE = {"image": 0.0, "edges_on_boundaries": 0.0, "edges_elsewhere": 0.0}

_ROW_PIXELS = 1 << 14
_NEAR = 8
_STEADY = 0.02
_LAGS = (1, 2, 4, 8, 16)
_STEP_PERCENTILE = 99.9  # A few hot pixels must not make every other edge look faint.


def margins_of(planes: np.ndarray) -> np.ndarray:
    """The lead of each pixel's likeliest class over its second, in nats."""
    first, second = np.maximum(planes[0], planes[1]), np.minimum(planes[0], planes[1])
    for plane in planes[2:]:
        np.maximum(second, np.minimum(first, plane), out=second)
        np.maximum(first, plane, out=first)
    return np.log((first + PROBABILITY_FLOOR) / (second + PROBABILITY_FLOOR))


class Rows(NamedTuple):
    """Runs along one axis that cross a boundary. Each array ends in `(rows, length)`."""

    labels: np.ndarray
    planes: np.ndarray
    margins: np.ndarray
    bands: np.ndarray

    def pairs(self, lag: int) -> tuple[np.ndarray, np.ndarray]:
        """Which pairs of pixels this far apart hold data, and which of those differ in label."""
        first, second = self.labels[:, :-lag], self.labels[:, lag:]
        counted = (first >= 0) & (second >= 0)
        return counted, counted & (first != second)

    def near_boundaries(self) -> np.ndarray:
        crossed = np.pad(self.pairs(1)[1], ((0, 0), (_NEAR + 1, _NEAR))).cumsum(1)
        return (crossed[:, 2 * _NEAR :] > crossed[:, : -2 * _NEAR]) & (self.labels >= 0)


class Sample:
    """Windows of the probabilities, of their mask and of the image: each ends in `(n, *sides)`.

    All measures are taken near boundaries, so that blank padding dilutes none of them.
    """

    def __init__(self, planes: np.ndarray, inside: np.ndarray, bands: np.ndarray) -> None:
        self.planes, self.inside, self.bands = planes, inside, bands
        self.ndim = inside.ndim - 1
        self.labels = np.where(inside, likeliest(planes), np.int32(-1))
        self.boundary = np.zeros(inside.shape, bool)
        self.rows = [self._rows_along(axis) for axis in range(1, inside.ndim)]

    @cached_property
    def margins(self) -> np.ndarray:
        return margins_of(self.planes)

    @cached_property
    def _near(self) -> list[np.ndarray]:
        return [rows.near_boundaries() for rows in self.rows]

    def _rows_along(self, axis: int) -> Rows:
        labels, boundary = (np.moveaxis(each, axis, -1) for each in (self.labels, self.boundary))
        first, second = labels[..., :-1], labels[..., 1:]
        unlike = (first != second) & (first >= 0) & (second >= 0)
        boundary[..., :-1] |= unlike
        boundary[..., 1:] |= unlike
        crossing = np.argwhere(unlike.any(-1))
        chosen = tuple(crossing[:: len(crossing) * labels.shape[-1] // _ROW_PIXELS + 1].T)
        labels, planes, bands = (
            np.moveaxis(each, axis - self.inside.ndim, -1)[..., *chosen, :]
            for each in (self.labels, self.planes, self.bands)
        )
        return Rows(
            np.ascontiguousarray(labels),
            planes,
            margins_of(planes),
            np.where(labels >= 0, bands, np.float64(0)),
        )

    @cached_property
    def usual_margin(self) -> float:
        """The mean margin near boundaries, in nats."""
        margins = [rows.margins[near] for rows, near in zip(self.rows, self._near, strict=True)]
        return max(_mean(np.concatenate(margins)), 1e-3)

    @cached_property
    def despeckling(self) -> Despeckling:
        return Despeckling.of(self.planes, self.labels)

    @cached_property
    def edge_scales(self) -> tuple[float, ...]:
        """For each band, one over the step that makes an edge. Empty if no band varies."""
        spreads = []
        for band in range(len(self.bands)):
            steps = np.concatenate(
                [np.diff(rows.bands[band])[rows.pairs(1)[0]] ** 2 for rows in self.rows]
            )
            limit = np.percentile(steps[::3], _STEP_PERCENTILE) if len(steps) else 0
            spreads.append(_mean(np.minimum(steps, limit or np.inf)))
        if not (varying := np.count_nonzero(spreads)):
            return ()
        return tuple(spread and 1 / math.sqrt(2 * varying * spread) for spread in spreads)

    def image_steps(self, rows: Rows) -> np.ndarray:
        """The squared step from each pixel to the next, in units of `edge_scales`."""
        return np.einsum("c,cij->ij", np.square(self.edge_scales), np.diff(rows.bands) ** 2)

    @property
    def line_margin(self) -> float:
        """The least margin of a line's pixels."""
        return self.usual_margin / 2

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's like neighbours, and the length of the confident chain that it lies on."""
        alike, thin = lines.like_neighbours(self.labels, self.ndim)
        thin &= self.margins >= self.line_margin
        return alike, lines.chain_lengths(self.labels, thin, self.ndim)

    @cached_property
    def shortest_line(self) -> int:
        pixels = max(int(np.count_nonzero(self.inside)), 1)
        return lines.shortest_line(self._neighbours[1], pixels, self.ndim)

    def is_clean(self) -> bool:
        """Whether there is no sign of noise: no lone pixel, and no wavering within a class."""
        # At the edge of the data, a lone pixel may be the tip of something.
        around = lines.like_neighbours(self.inside.astype(np.int32) - 1, self.ndim)[0]
        if np.any(self.boundary & (self._neighbours[0] == 0) & (around == 3**self.ndim - 1)):
            return False
        wavering = []
        for rows, near in zip(self.rows, self._near, strict=True):
            counted, unlike = rows.pairs(1)
            wavering.append(abs(np.diff(rows.margins))[counted & ~unlike & near[:, 1:]])
        return _mean(np.concatenate(wavering)) <= _STEADY * self.usual_margin

    def cues(self) -> dict[str, float]:
        """Numbers of about unit size, from which `strength` judges. There must be a boundary."""
        return {
            "volume": self.ndim == 3,
            "lead": math.log(self.usual_margin + 0.1),
            "classes": 1 / np.count_nonzero(np.bincount(self.labels[self.boundary])),
            "line_limit": self.shortest_line > 0,
            **self._of_pairs,
            **self._of_specks_and_islands(),
            **self._of_image(),
        }

    @cached_property
    def _of_pairs(self) -> dict[str, float]:
        """How fast labels and margins lose their likeness with distance."""
        differing: dict[int, float] = {}
        grain: dict[int, float] = {}
        for lag in _LAGS:
            pairs = unlike_pairs = changes = 0.0
            for rows in self.rows:
                counted, unlike = rows.pairs(lag)
                pairs += np.count_nonzero(counted)
                unlike_pairs += np.count_nonzero(unlike)
                changes += abs(rows.margins[:, lag:] - rows.margins[:, :-lag]).sum(where=counted)
            differing[lag] = unlike_pairs / pairs if unlike_pairs else differing[lag // 2]
            grain[lag] = changes / pairs if pairs else grain[lag // 2]
        near = sum(map(np.count_nonzero, self._near))
        used = sum(np.count_nonzero(rows.labels >= 0) for rows in self.rows)
        return {
            "density": math.log(differing[1] * used / near),
            "nearness": math.sqrt(near / used),
            **{f"growth_{h}": math.log(differing[2 * h] / differing[h]) for h in _LAGS[:-1]},
            **{f"grain_{h}": math.sqrt(grain[h] / self.usual_margin) for h in _LAGS[::2]},
            "boundary_margin": _mean(self.margins[self.boundary]) / self.usual_margin,
        }

    def _of_specks_and_islands(self) -> dict[str, float]:
        """The share of the boundaries that small things make, and how sure of them it is."""
        alike, lengths = self._neighbours
        held = lengths >= (self.shortest_line or np.inf)
        loose, total = self.boundary & ~held, np.count_nonzero(self.boundary)
        # The windows lie end to end, with a masked layer between them.
        gapped = np.pad(
            self.labels, [(0, 0), (0, 1)] + [(0, 0)] * (self.ndim - 1), constant_values=-1
        )
        regions = connected(gapped.reshape(-1, *gapped.shape[2:]))[0].reshape(gapped.shape)[:, :-1]
        areas = np.bincount(regions.ravel() + 1)[regions[loose] + 1]
        alike, margins = alike[loose], self.margins[loose] / self.usual_margin
        kinds = {
            "specks": alike == 0,
            "spurs": alike <= 2,
            "dots": (areas <= 4**self.ndim) & (alike > 2),
            "islands": (areas <= 16**self.ndim) & (alike > 2),
        }
        found = {"lines": math.sqrt(np.count_nonzero(held) / total)}
        for name, kind in kinds.items():
            found[name] = math.sqrt(np.count_nonzero(kind) / total)
            found[f"{name}_margin"] = (float(margins[kind].sum()) + 3) / (kind.sum() + 3)
        return found

    def _of_image(self) -> dict[str, float]:
        """How much the image's edges weaken the boundaries, and all other pairs."""
        if not self.edge_scales:
            return WITHOUT_IMAGE
        on, off = [], []
        for rows in self.rows:
            (counted, unlike), edges = rows.pairs(1), 1 - np.exp(-self.image_steps(rows))
            on.append(edges[unlike])
            off.append(edges[counted & ~unlike])
        return {
            "image": 1,
            "edges_on_boundaries": _mean(np.concatenate(on)),
            "edges_elsewhere": _mean(np.concatenate(off)),
        }


def _mean(values: np.ndarray) -> float:
    return float(values.mean(dtype=float)) if values.size else 0.0
