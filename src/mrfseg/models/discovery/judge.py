"""The judge weighs every candidate class of every proposal, and picks the safest partition."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from mrfseg.labelling import logistic, softmax
from mrfseg.models.discovery import partitions
from mrfseg.models.discovery.cues import Cues, cues_of, runs_of
from mrfseg.models.discovery.lattice import Lattice
from mrfseg.models.discovery.proposals import Proposal, proposals
from mrfseg.models.discovery.scoring import scored
from mrfseg.models.discovery.views import View, views
from mrfseg.resources import in_parallel

MOST_JUDGED = 12
"""A row has too few cells for more."""
_CLEAR = 0.7  # A change of log weight.
_SOUND = 0.8  # An expected Dice.
_LIKELY_RUNS = 100
_SOFTNESS = 0.02  # Cuts whose merits are within about this are averaged.
_SAME_DICE = 0.72  # Two candidates that overlap by less are different classes.
_RIVAL_CHANCE = 0.3
_SURE = 0.9


class Weighed(NamedTuple):
    """A proposal, and what the judge makes of its runs of cells."""

    proposal: Proposal
    cues: Cues
    table: np.ndarray
    """Their log weights."""
    dices: np.ndarray
    """The Dice that each is expected to have with some true class."""
    totals: np.ndarray
    """The log weight of all partitions into 0, 1, 2, ... classes."""

    @classmethod
    def of(cls, proposal: Proposal) -> "Weighed":
        log_weights, logits = scored(cues := cues_of(proposal))
        table = partitions.table_of(log_weights, len(proposal.row))
        totals = partitions.totals(table, MOST_JUDGED)[:, -1]
        return cls(proposal, cues, table, logistic(logits), totals)

    def verdict(self, k: int) -> "Verdict":
        """The `k` classes that are most like those of all the likely partitions.

        The single likeliest one may stake a class on a guess.
        """
        size = len(self.proposal.row)
        chances = partitions.chances(self.table, k)[runs_of(size)]
        likely = np.argsort(-chances, kind="stable")[:_LIKELY_RUNS]
        overlaps = self.overlaps(likely)
        merits = partitions.table_of(chances[likely] @ (overlaps * overlaps * overlaps), size)
        return Verdict(self, partitions.best_cuts(merits, k), chances, merits)

    def is_sound(self, k: int) -> bool:
        if k >= len(self.table):
            return False
        cuts = partitions.best_cuts(self.table, k)
        return bool(self.dices[partitions.places(cuts[:-1], cuts[1:], cuts[-1])].min() > _SOUND)

    def overlaps(self, runs: np.ndarray) -> np.ndarray:
        """Shape `(runs, candidates)`: the Dice of these runs with every other."""
        below = np.r_[0, self.proposal.tally.counts.cumsum()].astype("f")
        low, high = (below[cuts] for cuts in runs_of(len(below) - 1))
        shared = np.minimum(high[runs, None], high) - np.maximum(low[runs, None], low)
        return 2 * shared.clip(0) / ((high - low)[runs, None] + (high - low))


class Verdict(NamedTuple):
    """A partition of one proposal."""

    weighed: Weighed
    cuts: np.ndarray
    chances: np.ndarray
    """The probability of each candidate to be a class."""
    merits: np.ndarray
    """The table in which it is the best."""

    @property
    def runs(self) -> np.ndarray:
        """Which of the candidates its classes are."""
        return partitions.places(self.cuts[:-1], self.cuts[1:], self.cuts[-1])

    @property
    def dices(self) -> np.ndarray:
        return self.weighed.dices[self.runs]

    def labels(self) -> np.ndarray:
        """Each pixel's class, as uint8 over the flat grid. Only the usable pixels count."""
        proposal, merits, cuts = self.weighed.proposal, self.merits, self.cuts
        if len(proposal.planes) > 1:
            class_of = np.zeros(proposal.row.max() + 1, np.uint8)
            class_of[proposal.row] = np.repeat(np.arange(len(cuts) - 1), np.diff(cuts))
            return class_of.take(proposal.cells, mode="clip")
        # Thresholds may fall inside cells, so that a slight change of merit moves them slightly.
        labels = np.zeros(len(proposal.cells), np.uint8)
        for before, cut, after in zip(cuts, cuts[1:], cuts[2:], strict=False):
            near = np.arange(cut - (cut - before) // 3, cut + (after - cut) // 3 + 1)
            place = softmax((merits[before, near] + merits[near, after]) / _SOFTNESS) @ near
            border = np.interp(place - 1, range(len(proposal.borders)), proposal.borders)
            labels += proposal.planes[0] > np.float32(border)
        return labels

    def rival(self) -> np.ndarray | None:
        """Over the flat grid: the pixels of a class that is none of these, and is likely too."""
        proposal, overlaps = self.weighed.proposal, self.weighed.overlaps
        chances = self.chances * (overlaps(self.runs) < _SAME_DICE).all(axis=0)
        best = chances.argmax(keepdims=True)
        if chances @ (overlaps(best)[0] >= _SAME_DICE) < _RIVAL_CHANCE:
            return None
        first, last = (cuts[best[0]] for cuts in runs_of(len(proposal.row)))
        return np.isin(proposal.cells, proposal.row[first:last])


@dataclass(frozen=True, eq=False)
class Hearing:
    """The proposals for the usable pixels of one sample, weighed."""

    lattice: Lattice
    heard: list[Weighed]

    @classmethod
    def of(cls, bands: list[np.ndarray], lattice: Lattice, k: int | None = None) -> Self:
        """Smoothing goes on while it clearly helps `k` classes, or may yet help unsound ones."""
        lattice = lattice.for_values(bands)

        def hear(view: View) -> list[Weighed]:
            heard, best = [], -np.inf
            for proposal in proposals(view, lattice):
                heard.append(weighed := Weighed.of(proposal))
                count = min(k or int(weighed.totals.argmax()), MOST_JUDGED)
                if weighed.totals[count] < best + (_CLEAR if weighed.is_sound(count) else -_CLEAR):
                    break
                best = max(best, weighed.totals[count])
            return heard

        return cls(lattice, [*chain(*in_parallel(hear, views(bands, lattice)))])

    def verdict(self, k: int) -> Verdict | None:
        """The best `k` classes; None if no proposal has that many cells."""
        if k > MOST_JUDGED or self.totals[k] == -np.inf:
            return None
        return max(self.heard, key=lambda weighed: weighed.totals[k]).verdict(k)

    @cached_property
    def totals(self) -> np.ndarray:
        """The log weight of all partitions of all proposals into 0, 1, 2, ... classes."""
        return np.logaddexp.reduce([weighed.totals for weighed in self.heard])

    @cached_property
    def count_chances(self) -> np.ndarray:
        """The probability that the sample shows 0, 1, 2, ... classes."""
        return softmax(self.totals - 2 * np.log(np.arange(MOST_JUDGED + 1).clip(2)))

    def count(self) -> int:
        return int(self.count_chances.argmax())

    def shows_fewer(self, k: int) -> bool:
        return bool(k <= MOST_JUDGED and self.count_chances[:k].sum() > _SURE)

    def shows_more(self, k: int) -> bool:
        return bool(self.count_chances[k + 1 :].sum() > _SURE)
