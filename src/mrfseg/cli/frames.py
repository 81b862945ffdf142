"""The outputs of `--time all` and `--series all`, which wait on disk until all frames are done."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg import io
from mrfseg.cli.planning import Job
from mrfseg.io import formats, patterns
from mrfseg.io.windows import flat_file


class Spool:
    """One kind of output of one job. Frames may come in any order, and a missing one is zeros."""

    def __init__(self, job: Job, kind: str, folder: Path) -> None:
        self.job, self.kind, self.folder = job, kind, folder
        self.arrays: dict[int, Any] = {}
        self.names: dict[int, dict[str, Any]] = {}

    def put(self, series: int, frame: int, array: np.ndarray, names: dict[str, Any]) -> None:
        """`names` are those that `io.write` takes."""
        path = self.folder / f"{self.kind} {series}"
        if series not in self.arrays:
            shape = (self.job.series[series].frames,) * self.job.is_film + array.shape
            dtype = np.dtype(np.float32) if array.dtype.kind == "f" else array.dtype
            self.arrays[series], self.names[series] = flat_file(path, shape, dtype), names
            with path.open("wb") as file:
                file.truncate(prod(shape) * dtype.itemsize)
        values = np.ascontiguousarray(array, self.arrays[series].dtype)
        with path.open("r+b") as file:
            file.seek(frame * values.nbytes)
            file.write(values.data)

    def write(self) -> None:
        job, path = self.job, self.job.outputs[self.kind]
        likes = [io.Scan(np.zeros(0), geometry=h.geometry, sources=h.sources) for h in job.series]
        series = [(self.arrays[number], like) for number, like in enumerate(likes)]
        if len(series) == 1:
            job.write(self.kind, *series[0], **self.names[0])
        elif formats.holds_series(path) and not patterns.is_pattern(path):
            io.write_series(job.stage(path), series, film=job.is_film, **self.names[0])
        else:
            job.written[self.kind] = patterns.expanded(path, [*map(str, range(len(series)))])
            for number, each in enumerate(job.written[self.kind]):
                io.write(job.stage(each), *series[number], film=job.is_film, **self.names[number])


def are_positions(series: list[io.Header]) -> bool:
    """Whether these are fields of one acquisition. A scanner's series are other contrasts."""
    forms = {
        (h.geometry.shape, h.geometry.spacing, h.channels, h.band_names, h.stored.dtype)
        for h in series
    }
    return len(series) > 1 and len(forms) == 1 and series[0].geometry.affine is None
