"""Smoothing that stops at edges."""

import math

import numpy as np

from mrfseg.compiled import flat, kernel


def spread(planes: np.ndarray, links: list[np.ndarray]) -> np.ndarray:
    """The recursive filter of Gastal and Oliveira's domain transform, once along each axis.

    `planes` is float32 `(K, *grid)`. For each axis, `links` holds the share that passes between
    each sample and the next.
    """
    planes = planes.copy()
    for axis, along in enumerate(links):
        outer, length = math.prod(along.shape[:axis]), along.shape[axis]
        _spread_along(planes.reshape(len(planes), outer, length, -1), along)
    return planes


@kernel
def _spread_along(planes: np.ndarray, links: np.ndarray) -> None:
    count, outer, length, inner = planes.shape
    value, link = flat(planes), flat(links)
    # The inner loops run across lines, where no value waits for the one before it.
    lines, apart = (inner, 1) if inner > 1 else (outer, length)
    for block in range(count * outer * inner // lines):
        base = block * lines * length
        for turn in range(2 * length - 2):
            forward = turn < length - 1
            lower = (turn if forward else 2 * length - 3 - turn) * inner
            source = base + lower + inner * (not forward)
            target = base + lower + inner * forward
            linked = base % links.size + lower
            if apart == 1:
                for at in range(lines):
                    gap = value[source + at] - value[target + at]
                    value[target + at] += link[linked + at] * gap
            else:
                for at in range(0, lines * apart, apart):
                    gap = value[source + at] - value[target + at]
                    value[target + at] += link[linked + at] * gap
