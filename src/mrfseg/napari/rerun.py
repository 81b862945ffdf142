"""When a run of `segment` may start from the one before."""

from typing import NamedTuple

import numpy as np

from mrfseg.io import Scan
from mrfseg.jobs.loop import Progress
from mrfseg.jobs.result import Segmentation
from mrfseg.jobs.segment import segment


class Seeded(NamedTuple):
    seeds: np.ndarray
    result: Segmentation


def segment_again(
    scan: Scan, seeds: np.ndarray, method: str, last: Seeded | None, progress: Progress
) -> Seeded:
    """Erasing or repainting a stroke may change what a class means, so that starts afresh."""
    model = None
    if last and not np.any((last.seeds != 0) & (last.seeds != seeds)):
        known = np.isin(seeds[seeds != 0], last.result.classes).all()
        model = last.result.model if known else None
    result = segment(scan, seeds=seeds, method=method, model=model, refit=True, progress=progress)
    return Seeded(seeds, result)
