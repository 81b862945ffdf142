"""What the judge sees of a row of cells. No cue has units, or depends on orientation."""

from functools import cache
from typing import NamedTuple

import numpy as np

from mrfseg.models.discovery.lattice import Tally
from mrfseg.models.discovery.proposals import Proposal

REACH = 4
"""No cue lies farther from 0."""
_TINY = 1e-9


class Cues(NamedTuple):
    """Of a row of `B` cells, as float32."""

    cells: np.ndarray
    """Shape `(B, cues)`."""
    neighbours: np.ndarray
    """Shape `(lags, B, B)`: for each cell, how the pixels that far from its own are shared out."""
    runs: np.ndarray
    """Shape `(candidates, cues)`, in the order of `runs_of`."""


@cache
def runs_of(n_cells: int) -> tuple[np.ndarray, ...]:
    """The first and the last cut of every run of cells. These are the candidate classes."""
    return np.triu_indices(n_cells + 1, 1)


def cues_of(proposal: Proposal) -> Cues:
    row = _Row(tally := proposal.tally)
    cuts, size = row.of_cuts(), len(tally.counts)
    overall = [*proposal.setting, np.log(tally.counts.sum() / 2e4) / 2, np.log(size / 40)]
    overall += [_log_ratio(row.bend, row.slope), _log_ratio(row.unit, 0.1)]
    cells = [row.of_cells(), cuts[:, :-1], cuts[:, 1:], np.outer(overall, np.ones(size))]
    neighbours = tally.pairs / (tally.pairs.sum(axis=2, keepdims=True) + _TINY)
    of_cells, of_runs = (
        each.clip(-REACH, REACH).T for each in (np.concatenate(cells, dtype="f"), row.of_runs())
    )
    return Cues(of_cells, neighbours.astype("f"), of_runs)


def _log_ratio(top: np.ndarray | float, bottom: np.ndarray | float) -> np.ndarray:
    return np.log(np.float32((top + _TINY) / (bottom + _TINY))).clip(-9, 9) / 3


def _soft(ratio: np.ndarray) -> np.ndarray:
    return np.arcsinh(ratio.astype("f")).clip(-6, 6) / 2


def _running(values: np.ndarray) -> np.ndarray:
    """Sums along the last axis, from 0, so that a run's sum is a difference."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def _running_2d(tables: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(tables), tables.shape[1] + 1, tables.shape[2] + 1))
    sums[:, 1:, 1:] = tables.cumsum(axis=1).cumsum(axis=2)
    return sums


class _Row:
    """Its methods give cues along the first axis. A cut lies between two cells, or at an end."""

    def __init__(self, tally: Tally) -> None:
        self.tally, self.shares = tally, tally.counts / tally.counts.sum()
        self.apart = np.square(tally.means[:, None] - tally.means).sum(axis=2)
        self.steps = np.sqrt(self.apart.diagonal(1))
        self.places = _running(self.steps)
        """How far along the row each cell lies."""
        self.middles = np.concatenate([[0], self.places[:-1] + self.steps / 2, self.places[-1:]])
        """How far along it each cut lies."""
        self.bend, self.slope = self.shares @ tally.bends, self.shares @ tally.slopes
        self.unit = self.bend + 0.1 * self.slope + 1e-4
        """About the size of the noise."""
        self.pairs = _running_2d(tally.pairs)

    def of_cells(self) -> np.ndarray:
        """Each cell's size and width, how steep the image is there, and what lies around it."""
        tally, shares, steps, unit = self.tally, self.shares, self.steps, self.unit
        gaps = np.concatenate([steps[:1], steps, steps[-1:]]) if len(steps) else np.ones(2)
        widths = np.minimum((gaps[1:] + gaps[:-1]) / 2, 2 * np.minimum(gaps[1:], gaps[:-1]))
        own_unit = tally.bends + 0.1 * tally.slopes + 0.01 * unit
        ends = tally.pairs.sum(axis=2) + 1e-3
        drift = (tally.pairs @ self.places - ends * self.places) / ends
        scatter = np.sqrt((tally.pairs * self.apart).sum(axis=2) / ends)
        by_chance = ends[:, :, None] * (ends / ends.sum(axis=1, keepdims=True))[:, None]
        index = np.arange(len(shares))
        beside = (index + np.arange(-2, 3)[:, None]).clip(0, index[-1])
        odds = _log_ratio(tally.pairs[:, index, beside] + 0.5, by_chance[:, index, beside] + 0.5)
        return np.vstack(
            [
                _log_ratio(shares, 0.01),
                _log_ratio(shares * unit, 0.1 * widths),
                _log_ratio(widths, own_unit),
                _log_ratio(np.sqrt(tally.variances) + 1e-3 * widths, widths),
                tally.variances < 1e-5 * unit**2,
                2 * _log_ratio(tally.slopes, self.slope),
                2 * _log_ratio(tally.bends, self.bend),
                2 * _log_ratio(tally.bends, tally.slopes),
                6 * (tally.root_slopes**2 / (tally.slopes + _TINY) - 0.7).clip(-0.5),
                _log_ratio(np.sqrt(tally.residuals) + 0.01 * own_unit, own_unit),
                _soft(self.places - shares @ self.places),
                _soft(4 * drift / unit),
                _soft(4 * drift / own_unit),
                _log_ratio(scatter, own_unit),
                odds.reshape(-1, len(shares)),
            ]
        )

    def of_cuts(self) -> np.ndarray:
        """Each cut, as a border between all the cells below it and all above."""
        pairs, middles = self.pairs, self.middles
        every = pairs[:, -1, -1, None] + 1
        below = pairs[:, :, -1] / every
        across = pairs[:, :, -1] - pairs.diagonal(axis1=1, axis2=2)
        crossing = (across + 0.5) / (every * below * (1 - below) + 0.5)
        # Where the two ends of the pairs that straddle the cut lie, on average.
        placed = _running_2d(self.tally.pairs * self.places[:, None])
        own = placed.diagonal(axis1=1, axis2=2)
        drop = np.abs(middles - (placed[:, :, -1] - own) / (across + _TINY)) * (across > 0)
        rise = np.abs((placed[:, -1] - own) / (across + _TINY) - middles) * (across > 0)
        shares = _running(self.shares)
        cues = np.vstack(
            [
                np.ones(len(shares)),
                _log_ratio(shares, np.abs(1 - shares)),
                _log_ratio(np.concatenate([[0], self.steps, [0]]), self.unit),
                1.5 * _log_ratio(crossing, 0.3),
                2 * crossing.clip(0, 1.5) - 1,
                2 * (rise - drop) / (rise + drop + _TINY),
                _log_ratio(rise + drop, self.unit),
            ]
        )
        cues[:, [0, -1]] = 0
        return cues

    def of_runs(self) -> np.ndarray:
        """Each run's size and spread, how well it holds together, and whom it touches."""
        tally, unit, pairs = self.tally, self.unit, self.pairs
        first, last = runs_of(len(self.shares))
        lengths = np.square(tally.means).sum(axis=1)
        quantities = [np.ones(len(lengths)), self.places, tally.slopes, tally.bends]
        quantities += [tally.residuals, tally.variances + lengths, *tally.means.T]
        sums = _running(np.array(quantities) * self.shares)
        sums = sums.take(last, axis=1) - sums.take(first, axis=1)
        share = sums[0]
        place, slope, bend, residual, square, *mean = sums[1:] / share
        variance = np.maximum(square - np.square(mean).sum(axis=0), 0)
        spread = np.sqrt(variance) + 0.02 * unit

        def at(table: np.ndarray, rows: np.ndarray, columns: np.ndarray | int) -> np.ndarray:
            return table.reshape(len(table), -1).take(rows * table.shape[2] + columns, axis=1)

        def within(table: np.ndarray) -> np.ndarray:
            return at(table, last, last) + at(table, first, first) - 2 * at(table, first, last)

        inner, before = within(pairs), at(pairs, first, len(self.shares))
        touching = at(pairs, last, len(self.shares)) - before
        lower = at(pairs, first, last) - at(pairs, first, first)
        upper, bypass = touching - inner - lower, before - at(pairs, first, last)
        apart = self.apart + tally.variances + tally.variances[:, None]
        steps = np.abs(within(_running_2d(tally.pairs * apart))) / (2 * inner + _TINY)
        return np.vstack(
            [
                _log_ratio(share, 0.1),
                3 * share - 1,
                np.log((last - first) / 10),
                (3 * (inner / (touching + 1) - share) / (1.001 - share) - 1).clip(-3),
                1.5 * _log_ratio(touching - inner + 1, 0.3 * (touching * (1 - share).clip(0) + 1)),
                ((lower - upper) / (lower + upper + 1))[:2],
                _log_ratio(bypass + 1, np.minimum(lower, upper) + 1)[:2],
                3 * (steps / (variance + _TINY)).clip(0, 1.5) - 2,
                _log_ratio(spread, unit),
                2 * _log_ratio(slope, self.slope),
                2 * _log_ratio(bend, spread),
                _log_ratio(np.sqrt(residual.clip(0)) + 0.01 * unit, spread),
                _soft((place - self.middles[first]) / spread),
                _soft((self.middles[last] - place) / spread),
            ],
            dtype="f",
        )
