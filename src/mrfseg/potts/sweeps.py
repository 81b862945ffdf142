"""The mean-field update: each pixel's class probabilities, given those of its neighbours."""

import numpy as np

from mrfseg.compiled import flat, inlined, kernel

RUN = 256
"""Nodes are updated, and found to be settled, in runs of this many."""
_NEGLIGIBLE = -40.0  # Log-odds below this give 0, well before slow denormal numbers would arise.


@inlined
def _exp(x: np.float32) -> np.float32:
    """For x from `_NEGLIGIBLE` to 0, within 1e-4 of its value. The library's does not vectorise."""
    small = x * np.float32(1 / 128)
    power = np.float32(1 / 24) + small * np.float32(1 / 120)
    power = np.float32(1 / 2) + small * (np.float32(1 / 6) + small * power)
    power = np.float32(1) + small * (np.float32(1) + small * power)
    for _ in range(7):
        power *= power
    return power


@kernel
def sweep(
    steps: np.ndarray,
    couplings: np.ndarray,
    costs: np.ndarray,
    posteriors: np.ndarray,
    labels: np.ndarray,
    runs: np.ndarray,
    stop: int,
    changes: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Update the runs that begin at these nodes, and note the most that each has changed.

    The even nodes of a run go first, then the odd: no two that are updated together share a side.
    """
    cost, posterior, label = flat(costs), flat(posteriors), flat(labels)
    step_of, coupling, work = flat(steps), flat(couplings), flat(scratch)
    n_classes, size = len(costs), labels.size
    zero = np.float32(0)
    # After a row of `scratch` for each class come four more.
    best = n_classes * RUN
    total, winner, change = best + RUN, best + 2 * RUN, best + 3 * RUN
    for run in range(runs.size):
        for i in range(RUN // 2):
            work[change + i] = zero
        for first in range(runs[run], runs[run] + 2):
            count = min(RUN, stop - first + 1) // 2
            for i in range(count):
                work[best + i], work[total + i], work[winner + i] = np.float32(-3e38), zero, zero
            for k in range(n_classes):
                at, logit = k * size + first, k * RUN
                for i in range(count):
                    work[logit + i] = -cost[at + 2 * i]
                for edge in range(steps.size):
                    step, weight = step_of[edge], coupling[edge]
                    for i in range(count):
                        near = posterior[at + step + 2 * i] + posterior[at - step + 2 * i]
                        work[logit + i] += weight * near
                for i in range(count):
                    value, leader = work[logit + i], work[best + i]
                    work[winner + i] = np.float32(k) if value > leader else work[winner + i]
                    work[best + i] = value if value > leader else leader
            for k in range(n_classes):
                for i in range(count):
                    behind = work[k * RUN + i] - work[best + i]
                    odds = _exp(behind if behind > np.float32(_NEGLIGIBLE) else zero)
                    odds = odds if behind > np.float32(_NEGLIGIBLE) else zero
                    work[k * RUN + i] = odds
                    work[total + i] += odds
            for i in range(count):
                keep = label[first + 2 * i] >= 0
                work[total + i] = np.float32(1) / work[total + i] if keep else zero
                label[first + 2 * i] = np.int32(work[winner + i]) if keep else np.int32(-1)
            for k in range(n_classes):
                at = k * size + first
                for i in range(count):
                    work[k * RUN + i] *= work[total + i]
                    work[change + i] += abs(work[k * RUN + i] - posterior[at + 2 * i])
                for i in range(count):
                    posterior[at + 2 * i] = work[k * RUN + i]
        most = zero
        for i in range(RUN // 2):
            most = work[change + i] if work[change + i] > most else most
        changes[run] = most
