"""The judge scores every candidate class of every proposal, and the best partition wins."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from mrfseg.models.discovery import network, partitions
from mrfseg.models.discovery.cues import cues_of, with_count
from mrfseg.models.discovery.lattice import Lattice
from mrfseg.models.discovery.proposals import Proposal, proposals, views

MOST_JUDGED = 12
"""A row has too few cells for more."""
_SOFTNESS = 0.02  # In units of score. Cuts that score within about this are averaged.
_CLOSE = 0.08  # Likewise. Another partition within this is about as good.
_SAME_DICE = 0.72  # Two candidates that overlap by less are different classes.
_SOUND = 0.35  # A mean score below this may yet rise with more smoothing.
_COARSENESS = 0.1  # Cells in several bands are coarse, so they must score this much better.
_PRICE = 0.1  # What one more class must add to the score, when classes are counted.


class Verdict(NamedTuple):
    """The best partition of one proposal."""

    proposal: Proposal
    cues: np.ndarray
    """Of each of its classes."""
    table: np.ndarray
    """The score of every run of cells: how well it is expected to match some true class."""
    cuts: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return self.table[self.cuts[:-1], self.cuts[1:]]

    def labels(self) -> np.ndarray:
        """Each pixel's class, as uint8 over the flat grid. Only the usable pixels count."""
        proposal, cuts = self.proposal, self.cuts
        if len(proposal.planes) > 1:
            class_of = np.zeros(proposal.row.max() + 1, np.uint8)
            class_of[proposal.row] = np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
            return class_of.take(proposal.cells, mode="clip")
        # Thresholds may fall inside cells, so that a slight change of score moves them slightly.
        labels = np.zeros(len(proposal.cells), np.uint8)
        for before, cut, after in zip(cuts, cuts[1:], cuts[2:], strict=False):
            near = np.arange(
                cut - min((cut - before) // 3, 3), cut + min((after - cut) // 3, 3) + 1
            )
            scores = self.table[before, near] + self.table[near, after]
            odds = np.exp((scores - scores.max()) / _SOFTNESS)
            labels += proposal.planes[0] > np.float32(
                odds @ proposal.borders[near - 1] / odds.sum()
            )
        return labels

    def rival(self) -> np.ndarray | None:
        """The cells of a class that is none of these, if a partition with it is about as good."""
        below = np.r_[0, np.cumsum(self.proposal.tally.counts)]
        lows, highs = below[self.cuts[:-1], None, None], below[self.cuts[1:], None, None]
        shared = (np.minimum(highs, below) - np.maximum(lows, below[:, None])).clip(0)
        is_new = (2 * shared < _SAME_DICE * (highs - lows + below - below[:, None])).all(axis=0)
        totals = partitions.best_with(self.table, len(self.scores))
        close = is_new & (totals > self.scores.sum() - _CLOSE) & (self.table > _PRICE)
        if not close.any():
            return None
        first, last = np.unravel_index(np.where(close, totals, 0).argmax(), close.shape)
        return self.proposal.row[first:last]


@dataclass(frozen=True, eq=False)
class Hearing:
    """All proposals for the usable pixels of one sample, each with the cues of its candidates."""

    lattice: Lattice
    heard: list[tuple[Proposal, np.ndarray]]
    _verdicts: dict[tuple[int, int], Verdict | None] = field(default_factory=dict)

    @classmethod
    def of(cls, bands: list[np.ndarray], lattice: Lattice, k: int | None = None) -> Self:
        """Where `k` is known, smoothing stops as soon as it makes sound classes worse."""
        hearing, is_volume = cls(lattice, []), len(lattice.strides) == 3
        for view in views(bands, lattice):
            before = 0.0
            for each in proposals(view, lattice):
                setting = [each.level, each.level == 0, is_volume, len(bands) > 1, len(view) > 1]
                hearing.heard.append((each, cues_of(each.tally, setting)))
                if k and (verdict := hearing._verdict(len(hearing.heard) - 1, k)):
                    if before > max(verdict.scores.mean(), _SOUND):
                        break
                    before = verdict.scores.mean()
        return hearing

    def verdict(self, k: int) -> Verdict | None:
        """The best `k` classes; None if no proposal has that many cells."""
        found = filter(None, (self._verdict(index, k) for index in range(len(self.heard))))

        def worth(verdict: Verdict) -> float:
            is_coarse = len(verdict.proposal.planes) > 1
            return float(_worth(verdict.scores).mean()) - _COARSENESS * is_coarse

        return max(found, key=worth, default=None)

    def _verdict(self, index: int, k: int) -> Verdict | None:
        proposal, cues = self.heard[index]
        if (index, k) not in self._verdicts and k <= min(size := len(proposal.row), MOST_JUDGED):
            table = _scores(cues, size, k)
            cuts = partitions.best_cuts(_worth(table), k)
            chosen = partitions.places(cuts[:-1], cuts[1:], size)
            self._verdicts[index, k] = Verdict(proposal, cues[chosen], table, cuts)
        return self._verdicts.get((index, k))

    @cached_property
    def _untold(self) -> list[np.ndarray]:
        """Each proposal's table of scores, from a judge who is not told how many classes."""
        return [_scores(cues, len(proposal.row), None) for proposal, cues in self.heard]

    @cached_property
    def totals(self) -> np.ndarray:
        """That judge's best score for 0, 1, 2, ... classes."""
        return np.max([partitions.totals(t, MOST_JUDGED)[:, -1] for t in self._untold], axis=0)

    def count(self) -> int:
        """How many classes the sample shows. A sliver that only tidies its neighbour is none."""
        k = int(np.argmax(self.totals - _PRICE * np.arange(MOST_JUDGED + 1)))
        table = max(self._untold, key=lambda table: partitions.totals(table, k)[k, -1])
        cuts = partitions.best_cuts(table, k)
        return max(int(np.sum(table[cuts[:-1], cuts[1:]] > _PRICE)), 1)


def _worth(scores: np.ndarray) -> np.ndarray:
    """The scores, less a fine on those near 0: a class that is surely none is a class lost."""
    return scores - 0.2 * np.exp(-scores.clip(0) / 0.03)


def _scores(cues: np.ndarray, n_cells: int, k: int | None) -> np.ndarray:
    expected = network.verdicts(network.layers_of("classes"), with_count(cues, n_cells, k))
    return partitions.table_of(expected[:, 1], n_cells)
