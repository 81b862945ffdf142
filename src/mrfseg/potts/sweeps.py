"""The mean-field update: each pixel's class probabilities, given those of its neighbours.

Arrays are folded: all even nodes, then all odd. These are the colours of a checkerboard, so the
nodes of one colour can be updated together, and they lie side by side for vector code.
"""

import numpy as np

from mrfseg.compiled import flat, inlined, kernel, on_stack

RUN = 128
"""Nodes are updated, and found to be settled, in runs of this many of each colour."""
_NEGLIGIBLE = -40.0  # Log-odds below this give 0, well before slow denormal numbers would arise.
_LOWEST = np.finfo(np.float32).min


@inlined
def _exp(x: np.float32) -> np.float32:
    """For x from `_NEGLIGIBLE` to 0, within 1e-4 of its value. The library's does not vectorise."""
    octaves = x * np.float32(np.log2(np.e))
    whole = np.rint(octaves)
    rest = octaves - whole
    # A least-squares cubic for 2**rest, times the float whose exponent bits are `whole`.
    low = np.float32(0.999929) + np.float32(0.693277) * rest
    high = np.float32(0.242610) + np.float32(0.055090) * rest
    return (low + high * (rest * rest)) * np.int32(np.int32(whole) + 127 << 23).view(np.float32)


@kernel
def sweep(
    neighbours: np.ndarray,
    betas: np.ndarray,
    cost_weight: float,
    costs: np.ndarray,
    posteriors: np.ndarray,
    labels: np.ndarray,
    colour: int,
    firsts: np.ndarray,
    stop: int,
    changes: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Update one colour of the runs at `firsts`, and note each run's largest change, in 1000ths.

    Arrays are folded, and `neighbours` is `(2 colours, edges, 2 ends)`: steps within such an array.
    """
    cost, posterior, label = flat(costs), flat(posteriors), flat(labels)
    step_of, beta, by_class = flat(neighbours), flat(betas), flat(scratch)
    row, best = on_stack(np.float32, RUN), on_stack(np.float32, RUN)
    total, change = on_stack(np.float32, RUN), on_stack(np.float32, RUN)
    winner = on_stack(np.int32, RUN)
    n_classes, size = len(costs), labels.size
    zero, negligible = np.float32(0), np.float32(_NEGLIGIBLE)
    for run in range(firsts.size):
        count = min(RUN, stop - firsts[run])
        most = np.int32(0)
        first = firsts[run] + colour * (size // 2)
        for i in range(RUN):
            best[i], total[i], change[i], winner[i] = _LOWEST, zero, zero, 0
        for k in range(n_classes):
            at = k * size + first
            for i in range(count):
                row[i] = np.float32(-cost_weight) * cost[at + i]
            for edge in range(betas.size):
                ends, weight = 2 * (colour * betas.size + edge), beta[edge]
                ahead, behind = at + step_of[ends], at + step_of[ends + 1]
                for i in range(count):
                    row[i] += weight * (posterior[ahead + i] + posterior[behind + i])
            for i in range(count):
                # As arithmetic, or these would become conditional stores, which are slow.
                winner[i] = max(winner[i], np.int32(k * (row[i] > best[i])))
                best[i] = max(best[i], row[i]) + zero
                by_class[k * RUN + i] = row[i]
        for k in range(n_classes):
            for i in range(count):
                lag = by_class[k * RUN + i] - best[i]
                matters = lag > negligible
                odds = _exp(lag if matters else negligible) * np.float32(matters)
                by_class[k * RUN + i] = odds
                total[i] += odds
        for i in range(count):
            total[i] = np.float32(label[first + i] >= 0) / total[i]
            label[first + i] = winner[i] | label[first + i] >> 31  # Masked nodes stay at -1.
        for k in range(n_classes):
            at = k * size + first
            for i in range(count):
                row[i] = by_class[k * RUN + i] * total[i]
            for i in range(count):
                change[i] += abs(row[i] - posterior[at + i])
                posterior[at + i] = row[i]
        for i in range(count):
            most = max(most, np.int32(change[i] * np.float32(1000)))
        changes[run] = most
