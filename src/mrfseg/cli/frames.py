"""The frames of `--time all` and `--series all`, on their way from one file to another."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg import api, io
from mrfseg.cli.guides import Guides
from mrfseg.cli.planning import Job
from mrfseg.errors import InputError
from mrfseg.io import formats, patterns
from mrfseg.io.windows import new_flat_file, write_flat
from mrfseg.jobs.inputs import Scene, checked_scene


def scene_of(scan: io.Scan, laid: dict[str, Any]) -> Scene:
    """The image with what `Guides.on` has laid on it."""
    guides: dict[str, Any] = laid | {"mask": api.outlined(scan, laid.get("mask"))}
    return checked_scene(scan, **guides)


class Footage:
    """The frames of one series, each with its guides. Seeds of a single frame mark the first."""

    def __init__(self, header: io.Header, guides: Guides, is_film: bool) -> None:
        self.header, self.count = header, header.frames if is_film else 1
        first = header.read()
        unused: dict[str, Any] = dict.fromkeys({"mask", "seeds"} - guides.films)
        self.changing = replace(guides, priors=(), **unused)
        self.steady = replace(guides, **dict.fromkeys(guides.films)).on(first)  # type: ignore[arg-type]
        self.seeds: io.Scan | None = self.steady.pop("seeds", None)
        self.seeded_frame = 0
        if self.changing.seeds:
            self._find_seeds(first)

    def scene(self, frame: int) -> Scene:
        scan = (self.header.at_time(frame) if self.count > 1 else self.header).read()
        laid = self.steady | self.changing.on(scan, frame)
        if frame == self.seeded_frame:
            laid["seeds"] = self.seeds
        elif "seeds" in laid and not laid["seeds"].data.any():
            del laid["seeds"]
        return scene_of(scan, laid).copied()

    def _find_seeds(self, scan: io.Scan) -> None:
        """Choose the frame to learn from. Marks in the others keep their labels."""
        painted, marked = replace(self.changing, mask=None), []
        for frame in range(self.count):
            seeds = painted.on(scan, frame)["seeds"]
            codes = np.unique(seeds.data[seeds.data > 0]).tolist()
            marked.append({seeds.class_names.get(code, code) for code in codes})
        if (every := set().union(*marked)) not in marked:
            raise InputError(f"{painted.seeds}: no frame has seeds of every class, and one must")
        self.seeded_frame = marked.index(every)
        self.seeds = seeds = painted.on(scan, self.seeded_frame)["seeds"]
        self.changing = replace(self.changing, class_names=seeds.class_names)


class Spool:
    """One output, kept on disk. Frames may come in any order, and a missing one is zeros."""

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
            self.arrays[series], self.names[series] = new_flat_file(path, shape, dtype), names
        write_flat(path, frame * array.size, array.astype(self.arrays[series].dtype, copy=False))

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
