"""What the judge sees of each candidate class. No cue has units, or depends on orientation."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mrfseg.models.discovery.lattice import Tally

FEWEST_PIXELS = 1000
"""The judge has seen hardly any smaller image."""
_PERIODIC = 0.15  # Of a correlation.
_TINY = 1e-9


def _log_ratio(top: np.ndarray, bottom: np.ndarray | float) -> np.ndarray:
    return np.log((top + _TINY) / (bottom + _TINY)).clip(-9, 9)


@cache
def _runs(n_cells: int) -> tuple[np.ndarray, ...]:
    """The first and the last cut of every run of cells."""
    return np.triu_indices(n_cells + 1, 1)


def _running(values: np.ndarray) -> np.ndarray:
    """Sums along the last axis, from 0, so that a run's sum is a difference."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def _running_2d(tables: np.ndarray) -> np.ndarray:
    return _running(_running(tables).swapaxes(-1, -2)).swapaxes(-1, -2)


class Row:
    """A row of `B` cells. Its candidates are the runs from cut `first` up to cut `last`."""

    def __init__(self, tally: Tally) -> None:
        self.tally, self.total = tally, tally.counts.sum()
        self.shares = tally.counts / self.total
        self.first, self.last = _runs(len(self.shares))
        steps = np.linalg.norm(np.diff(tally.means, axis=0), axis=1)
        self.places = _running(steps)
        """How far along the row each cell lies."""
        self.bend, self.slope = self.shares @ tally.bends, self.shares @ tally.slopes
        self.unit = self.bend + 0.1 * self.slope + 1e-4
        """About the size of the noise."""
        padded = np.r_[steps[:1], steps, steps[-1:]] if len(steps) else np.ones(2)
        widths = np.minimum((padded[1:] + padded[:-1]) / 2, 2 * np.minimum(padded[1:], padded[:-1]))
        self.density = np.log(self.shares * self.unit / (widths + _TINY))
        self.middles = np.r_[0, self.places[:-1] + steps / 2, self.places[-1]]
        """How far along it each cut lies."""
        self.pairs = _running_2d(tally.pairs)

    def cut_cues(self) -> np.ndarray:
        """Shape `(cues, B + 1)`: each cut, as a border between all below it and all above."""
        tally, places, unit = self.tally, self.places, self.unit
        every = self.pairs[:, -1, -1, None] + 1
        below = self.pairs[:, :, -1] / every
        across = self.pairs[:, :, -1] - self.pairs.diagonal(axis1=1, axis2=2)
        crossing = (across + 0.5) / (every * below * (1 - below) + 0.5)
        # Where the two ends of the pairs that straddle the cut lie, on average.
        placed = _running_2d(tally.pairs * places[:, None])
        own = placed.diagonal(axis1=1, axis2=2)
        drop = np.abs(self.middles - (placed[:, :, -1] - own) / (across + _TINY)) * (across > 0)
        rise = np.abs((placed[:, -1] - own) / (across + _TINY) - self.middles) * (across > 0)
        touching = tally.pairs.sum(axis=2) + _TINY
        drift = np.arcsinh(4 * (tally.pairs @ places - touching * places) / touching / unit)
        by_cell = np.vstack(
            [self.density, _log_ratio(tally.slopes, self.slope), _log_ratio(tally.bends, self.bend)]
        )
        wide = np.pad(by_cell, ((0, 0), (3, 3)), "edge")
        near, far = wide[:, 2:-3] + wide[:, 3:-2], wide[:, :-5] + wide[:, 5:]
        drift = np.pad(drift, ((0, 0), (1, 1)), "edge")
        shares = _running(self.shares)
        cues = np.vstack(
            [
                np.ones(len(shares)),
                _log_ratio(shares, np.abs(1 - shares)),
                np.log(crossing),
                crossing.clip(0, 1.2),
                (rise - drop) / (rise + drop + _TINY),
                _log_ratio(rise + drop, unit),
                near / 2,
                (far - near)[:2],
                (wide[:, 4:-1] - wide[:, 1:-4])[:2],
                drift[:, 1:] + drift[:, :-1],
                (drift[:, 1:] - drift[:, :-1])[1],
                _log_ratio(np.diff(places, prepend=0, append=places[-1]), unit),
            ]
        )
        cues[:, [0, -1]] = 0
        return cues

    def run_cues(self, cuts: np.ndarray) -> np.ndarray:
        """Shape `(cues, candidates)`: each run's size, shape, evenness and neighbours."""
        tally, first, last, unit = self.tally, self.first, self.last, self.unit
        index = np.arange(len(self.shares))
        spikes = tally.variances < 1e-5 * unit**2
        lengths = np.square(tally.means).sum(axis=1)
        quantities = [np.ones(len(index)), index, index**2, index**3, self.places, spikes]
        quantities += [tally.slopes, tally.bends, tally.residuals, tally.variances + lengths]
        sums = _running(np.vstack([*quantities, tally.means.T]) * self.shares)
        sums = sums.take(last, axis=1) - sums.take(first, axis=1)
        share = sums[0]
        rank, rank2, rank3, place, spike, slope, bend, residual, square, *mean = sums[1:] / share
        variance = np.maximum(square - np.square(mean).sum(axis=0), 0)
        rank_variance = np.maximum(rank2 - rank**2, 0) + 1 / 12
        skew = (rank3 - 3 * rank * rank2 + 2 * rank**3) / rank_variance**1.5
        spread = variance**0.5 + 0.02 * unit

        def within(table: np.ndarray) -> np.ndarray:
            return table[:, last, last] + table[:, first, first] - 2 * table[:, first, last]

        pairs = self.pairs
        inner, touching = within(pairs), pairs[:, last, -1] - pairs[:, first, -1]
        lower = pairs[:, first, last] - pairs[:, first, first]
        upper = touching - inner - lower
        bypass = pairs[:, first, -1] - pairs[:, first, last]
        apart = np.square(tally.means[:, None] - tally.means).sum(axis=2)
        apart += tally.variances + tally.variances[:, None]
        steps = np.abs(within(_running_2d(tally.pairs * apart))) / (2 * inner + _TINY)
        ranks_apart = np.square(index[:, None] - index) + 1 / 6
        rank_steps = np.abs(within(_running_2d(tally.pairs * ranks_apart))) / (2 * inner + _TINY)

        # The peak, the flattest cell, and the cleanest cut and deepest valley inside each run.
        rivals = np.vstack([self.density, -_log_ratio(tally.slopes, self.slope)])
        inner_cuts = np.vstack([-cuts[3, :-1], cuts[17, :-1], cuts[24, :-1]])
        best = np.concatenate(
            [
                np.where(index >= index[:, None], rivals[:, None], -9),
                np.where(index > index[:, None], inner_cuts[:, None], -2),
            ]
        )
        best = np.maximum.accumulate(best, axis=2)[:, first, last - 1]
        return np.vstack(
            [
                np.log(share),
                share,
                np.log(last - first),
                (inner / (touching + 1) - share) / (1.001 - share),
                np.log((touching - inner + 1) / (touching * (1 - share).clip(0) + 1)),
                (lower - upper) / (lower + upper + 1),
                _log_ratio(bypass + 1, np.minimum(lower, upper) + 1),
                (steps / (variance + _TINY)).clip(0, 1.5),
                (rank_steps / rank_variance).clip(0, 1.5),
                _log_ratio(spread, unit),
                _log_ratio(slope, self.slope),
                _log_ratio(bend, self.bend),
                _log_ratio(bend, spread),
                _log_ratio(residual**0.5 + 0.01 * unit, spread),
                np.arcsinh((place - self.middles[first]) / spread),
                np.arcsinh((self.middles[last] - place) / spread),
                (rank - first + 0.5) / (last - first),
                rank_variance**0.5 / (last - first),
                np.arcsinh(skew),
                spike,
                best,
                (best[0] - self.density[first]).clip(0, 9),
                (best[0] - self.density[last - 1]).clip(0, 9),
            ]
        )


def _without_periods(tally: Tally) -> Tally:
    """The tally, with pairs as by chance at each lag at which the image repeats itself.

    The judge knows images whose likeness fades with distance. In a grating it turns negative, or
    comes back.
    """
    pairs, before, ranks = tally.pairs.copy(), 1.0, np.arange(len(tally.counts))
    for table in pairs:
        ends = table.sum(axis=1)
        offsets = ranks - ranks @ ends / (ends.sum() + _TINY)
        likeness = offsets @ table @ offsets / (offsets**2 @ ends + _TINY)
        if not -_PERIODIC < likeness < before + _PERIODIC:
            table[:], likeness = np.outer(ends, ends) / ends.sum(), 0.0
        before = likeness
    return tally._replace(pairs=pairs)


def cues_of(tally: Tally, setting: Sequence[float]) -> np.ndarray:
    """Shape `(candidates, cues)`, in the order of `np.triu_indices(B + 1, 1)`.

    `setting` holds the numbers that describe the whole proposal.
    """
    row = Row(_without_periods(tally))
    cuts = row.cut_cues()
    runs = row.run_cues(cuts)
    # The whole row is one of the runs. How even it is tells how coarse the image is.
    whole = runs[15:22, len(tally.counts) - 1]
    overall = [*setting, np.log(max(row.total, FEWEST_PIXELS)), np.log(len(tally.counts)), *whole]
    overall.append(_log_ratio(np.array(row.bend), row.slope))
    shared = np.broadcast_to(np.array(overall)[:, None], (len(overall), runs.shape[1]))
    return np.concatenate([runs, cuts[:, row.first], cuts[:, row.last], shared], dtype="f").T


def with_count(cues: np.ndarray, n_cells: int, k: int | None) -> np.ndarray:
    """The cues, then each run's place in the row, and the number of classes if it is known."""
    ends = np.transpose(_runs(n_cells)) / n_cells
    count = np.broadcast_to([np.log(k or 1), k is not None], ends.shape)
    return np.concatenate([cues, ends, count], axis=1, dtype="f")


def summary_cues(classes: np.ndarray, unsmoothed: np.ndarray) -> np.ndarray:
    """A few cues for a whole partition, from its classes' cues and the unsmoothed proposal's."""
    runs = classes[:, [0, 6, 7, 8, 12, 15, 17, 21, 22, 24, 25]]
    overall = np.r_[classes[0, -15:-9], unsmoothed[0, -8:]]
    return np.r_[runs.min(axis=0), runs.max(axis=0), overall]
