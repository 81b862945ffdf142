"""The mean-field update: each pixel's class probabilities, given those of its neighbours.

Arrays are folded: all even nodes, then all odd. These are the colours of a checkerboard, so the
nodes of one colour can be updated together, and they lie side by side for vector code.

Sweeps work in 16-bit integers, which are twice as many to a vector as floats. For each class a node
holds a belief, its probability in 255ths, and a merit: a ceiling less the excess of that class's
cost over the cheapest. Merit 0 rules a class out whatever the neighbours say, so fresh memory
serves for padding and masked pixels. A class's score is its merit plus its neighbours' votes.
"""

import math
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel, on_stack
from mrfseg.lanes.words import (
    WIDTH,
    Words,
    if_above,
    load,
    quotient,
    span_above,
    spread,
    store,
    times_high,
)

RUN = WIDTH
"""Nodes are updated, and found to be settled, in runs of this many of one colour."""
BLOCK = 2 * RUN
_BATCH_RUNS = 4  # One run alone would leave the processor waiting on its long chain of steps.
BATCH = _BATCH_RUNS * RUN
CERTAIN = 255
"""The belief that stands for a probability of 1."""
MOST_PULL = 1000.0
"""A stronger prior would leave too few counts to a nat. It would freeze the labels no less."""

_FULL = 65535
_RUN_BITS = RUN.bit_length() - 1
_PIECE = 128  # So many pixels' costs are turned into merits at a time.
_NEGLIGIBLE = 16.0  # Nats behind the best class.
_FINEST = 65536 / 33  # Counts to a nat, chosen so that (1 - counts / 65536) ** 32 is exp(-nats).
_VOTE_FACTOR = 128  # It brings the sum of two beliefs up to 16 bits.


class Scale(NamedTuple):
    """How nats become the counts that scores are kept in."""

    coarseness: int
    """A count is this many of the finest."""
    ceiling: int
    """The merit of a node's cheapest class."""

    @classmethod
    def for_pull(cls, pull: float) -> "Scale":
        # The votes of rounded beliefs may come to a little more than the pull.
        ceiling = (1.01 * pull + _NEGLIGIBLE) * _FINEST
        coarseness = math.ceil((ceiling + 1.01 * pull * _FINEST) / _FULL)
        return cls(coarseness, int(ceiling / coarseness))

    @property
    def counts(self) -> float:
        """To a nat."""
        return _FINEST / self.coarseness

    def vote_weights(self, betas: np.ndarray) -> np.ndarray:
        """What `sweep` multiplies the beliefs of two opposite neighbours by, for each edge."""
        return np.rint(betas * self.counts / CERTAIN * 65536 / _VOTE_FACTOR).astype(np.uint16)


@inlined
def _scores(
    step_of: Pointer, weight: Pointer, edges: int, merit: Pointer, belief: Pointer, at: int
) -> Words:
    """Of one class, for the run at `at`."""
    scores = load(merit, at)
    for edge in range(edges):
        both = load(belief, at + step_of[2 * edge]) + load(belief, at + step_of[2 * edge + 1])
        scores = scores + times_high(both * _VOTE_FACTOR, weight[edge])
    return scores


@inlined
def _exp(x: np.float32) -> np.float32:
    """For x from -80 to 0, within 1e-4 of its value. The library's does not vectorise."""
    octaves = x * np.float32(np.log2(np.e))
    whole = np.rint(octaves)
    rest = octaves - whole
    # A least-squares cubic for 2**rest, times the float whose exponent bits are `whole`.
    low = np.float32(0.999929) + np.float32(0.693277) * rest
    high = np.float32(0.242610) + np.float32(0.055090) * rest
    return (low + high * (rest * rest)) * np.int32(np.int32(whole) + 127 << 23).view(np.float32)


@kernel
def to_merits(
    costs: np.ndarray, tolls: np.ndarray, counts: float, ceiling: int, merits: np.ndarray
) -> None:
    """Costs `(K, n)` with a toll on each class into the first columns of `merits`."""
    cost, toll, merit = flat(costs), flat(tolls), flat(merits)
    least, (n_classes, n) = on_stack(np.float32, _PIECE), costs.shape
    for first in range(0, n, _PIECE):
        count = min(_PIECE, n - first)
        for i in range(_PIECE):
            least[i] = np.inf
        for k in range(n_classes):
            for i in range(count):
                # With an addition, or this would become a conditional store, which is slow.
                least[i] = min(least[i], cost[k * n + first + i] + toll[k]) + np.float32(0)
        for k in range(n_classes):
            for i in range(count):
                excess = (cost[k * n + first + i] + toll[k] - least[i]) * np.float32(counts)
                left = max(np.float32(0), np.float32(ceiling + 0.5) - excess)
                merit[k * merits.shape[1] + first + i] = np.int32(left)


@kernel
def fold(
    table: np.ndarray, columns: np.ndarray, row_starts: np.ndarray, merits: np.ndarray
) -> None:
    """Give each pixel of some rows its column of a table `(K, n)` of merits."""
    entry, column, merit = flat(table), flat(columns), flat(merits)
    width, half = columns.shape[1], merits.shape[2]
    for row in range(row_starts.size):
        for place in range(2):
            node, pixel = row_starts[row] + place, row * width + place
            for k in range(len(merits)):
                at, entries = (2 * k + (node & 1)) * half + (node >> 1), k * table.shape[1]
                for i in range((width - place + 1) // 2):
                    merit[at + i] = entry[entries + column[pixel + 2 * i]]


@kernel
def sweep(
    neighbours: np.ndarray,
    weights: np.ndarray,
    coarseness: int,
    ceiling: int,
    merits: np.ndarray,
    beliefs: np.ndarray,
    colour: int,
    runs: np.ndarray,
    has_diagonals: bool,
    overshoots: bool,
    settled: int,
    restless: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Update one colour of these runs. If it `overshoots`, beliefs go half as far again.

    `neighbours` is `(2 colours, edges, 2 ends)`: the steps to them within a folded array. Where a
    belief is off by more than `settled`, the runs of its neighbours are marked in `restless`.
    `scratch` has shape `(K, BATCH)`.
    """
    merit, belief, by_class = flat(merits), flat(beliefs), flat(scratch)
    step_of, weight, wakes = flat(neighbours[colour]), flat(weights), flat(restless)
    best, total = on_stack(np.uint16, BATCH), on_stack(np.uint16, BATCH)
    moved, firsts = on_stack(np.uint16, BATCH), on_stack(np.int64, _BATCH_RUNS)
    n_classes, half, furthest = len(merits), merits.shape[2], _FULL // coarseness
    run_at, batch = flat(runs), 0
    while batch < len(runs):
        count = min(_BATCH_RUNS, len(runs) - batch)
        # Neighbours that were updated at the same moment could swap labels for ever.
        while has_diagonals and run_at[batch + count - 1] - run_at[batch] >= count:
            count -= 1
        for j in range(_BATCH_RUNS):
            firsts[j] = colour * half + run_at[batch + min(j, count - 1)] * RUN
            store(best, j * RUN, spread(0))
            store(total, j * RUN, spread(0))
            store(moved, j * RUN, spread(0))
        for k in range(n_classes):
            for j in range(_BATCH_RUNS):
                at = 2 * k * half + firsts[j]
                scores = _scores(step_of, weight, weights.size, merit, belief, at)
                store(best, j * RUN, max(load(best, j * RUN), scores))
                store(by_class, k * BATCH + j * RUN, scores)
        for k in range(n_classes):
            for i in range(0, BATCH, RUN):
                lag = min(load(best, i) - load(by_class, k * BATCH + i), furthest)
                odds = spread(_FULL) - lag * coarseness
                for _ in range(5):
                    odds = times_high(odds, odds)
                store(by_class, k * BATCH + i, odds)
                # This is cut short only where more than 16 classes are all nearly the best.
                store(total, i, load(total, i) + (odds >> 4))
        for i in range(0, BATCH, RUN):
            unmasked = min(load(best, i) - (ceiling - 1), 1)
            store(total, i, quotient(np.float32(CERTAIN << 16), load(total, i)) * unmasked)
        for k in range(n_classes):
            for j in range(count):
                at, i = 2 * k * half + firsts[j], j * RUN
                new = times_high(load(by_class, k * BATCH + i), load(total, i)) + 8 >> 4
                if settled < CERTAIN:
                    rise, fall = new - load(belief, at), load(belief, at) - new
                    store(moved, i, max(load(moved, i), max(rise, fall)))
                    if overshoots:
                        new = min(new + (rise >> 1) - (fall >> 1), CERTAIN)
                store(belief, at, new)
        for j in range(count):
            earliest, latest = span_above(load(moved, j * RUN), settled)
            if latest >= 0:
                for end in range(2 * weights.size):
                    near = firsts[j] + step_of[end]
                    wakes[near + earliest >> _RUN_BITS] = wakes[near + latest >> _RUN_BITS] = 1
        batch += count


@kernel
def decide(
    neighbours: np.ndarray,
    weights: np.ndarray,
    ceiling: int,
    merits: np.ndarray,
    beliefs: np.ndarray,
    runs: np.ndarray,
    labels: np.ndarray,
) -> int:
    """Write each node's best class into unfolded `labels`, or -1. Gives their excess costs."""
    merit, belief, weight, label = flat(merits), flat(beliefs), flat(weights), flat(labels)
    winner, excess = on_stack(np.int16, BLOCK), on_stack(np.uint16, BLOCK)
    half, paid = merits.shape[2], 0
    for run in runs:
        for colour in range(2):
            step_of = flat(neighbours[colour])
            best, winners, chosen = spread(ceiling - 1), spread(-1), spread(ceiling)
            for k in range(len(merits)):
                at = (2 * k + colour) * half + run * RUN
                scores = _scores(step_of, weight, weights.size, merit, belief, at)
                winners = if_above(scores, best, k, winners)
                chosen = if_above(scores, best, load(merit, at), chosen)
                best = max(best, scores)
            store(winner, colour * RUN, winners)
            store(excess, colour * RUN, spread(ceiling) - chosen)
        total = np.uint32(0)
        for i in range(RUN):
            node = run * BLOCK + 2 * i
            label[node], label[node + 1] = winner[i], winner[RUN + i]
            total = np.uint32(total + excess[i] + excess[RUN + i])
        paid += int(total)
    return paid


@kernel
def weigh(
    neighbours: np.ndarray,
    weights: np.ndarray,
    counts: float,
    merits: np.ndarray,
    beliefs: np.ndarray,
    runs: np.ndarray,
    probabilities: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Write each node's probabilities, given its neighbours' beliefs, into unfolded planes."""
    merit, belief, weight = flat(merits), flat(beliefs), flat(weights)
    probability, odds = flat(probabilities), flat(scratch)
    row = on_stack(np.uint16, RUN)
    best, total = on_stack(np.float32, BLOCK), on_stack(np.float32, BLOCK)
    n_classes, half = len(merits), merits.shape[2]
    for run in runs:
        for i in range(BLOCK):
            best[i], total[i] = 0, 1e-20
        for k in range(n_classes):
            for colour in range(2):
                at, own = (2 * k + colour) * half + run * RUN, colour * RUN
                step_of = flat(neighbours[colour])
                store(row, 0, _scores(step_of, weight, weights.size, merit, belief, at))
                for i in range(RUN):
                    odds[k * BLOCK + own + i] = np.uint16(row[i] * (merit[at + i] > 0))
            for i in range(BLOCK):
                best[i] = max(best[i], odds[k * BLOCK + i]) + np.float32(0)
        for k in range(n_classes):
            for i in range(BLOCK):
                score = odds[k * BLOCK + i]
                lag = max(np.float32(-60), (score - best[i]) * np.float32(1 / counts))
                odds[k * BLOCK + i] = _exp(lag) * np.float32(score > 0)
                total[i] += odds[k * BLOCK + i]
        for k in range(n_classes):
            at = 2 * (k * half + run * RUN)
            for i in range(RUN):
                probability[at + 2 * i] = odds[k * BLOCK + i] / total[i]
                probability[at + 2 * i + 1] = odds[k * BLOCK + RUN + i] / total[RUN + i]
