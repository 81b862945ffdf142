"""How far apart the values of neighbouring pixels are."""

from collections.abc import Iterable

import numpy as np

from mrfseg.grid import Offset, pair_slices


def squared_steps(planes: Iterable[np.ndarray], offsets: list[Offset]) -> dict[Offset, np.ndarray]:
    """For each offset, its pairs' squared distances over the planes, which are read one by one."""
    totals: dict[Offset, np.ndarray] = {}
    for plane in planes:
        for offset in offsets:
            first, second = pair_slices(plane.shape, offset)
            step = np.subtract(plane[first], plane[second], dtype=np.float32)
            step *= step
            if offset in totals:
                totals[offset] += step
            else:
                totals[offset] = step
    return totals
