"""`--memory` and `--scheduler`, and running a job by tiles when its input is too large."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mrfseg.cli.console import WrongCall, tell
from mrfseg.cli.options import parsed, positive
from mrfseg.errors import InputError, MissingExtraError, TooLargeError, require

if TYPE_CHECKING:
    from mrfseg.cli.planning import Job, Plan
    from mrfseg.io import Header, Scan
    from mrfseg.tiled.work import Tally, Work

Memory = Annotated[
    str | None,
    Option(metavar="SIZE", help="Use at most this much, as 2GB. Larger images go tile by tile."),
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Label the tiles on this Dask cluster.")
]

_LEAST_MEMORY = 400_000_000


@dataclass
class Limits:
    memory: int | None
    scheduler: str | None

    @classmethod
    def parse(cls, memory: str | None, scheduler: str | None) -> "Limits":
        size = parsed("--memory", memory, _size, "a size such as 800MB or 2GB") if memory else None
        if size is not None and size < _LEAST_MEMORY:
            raise WrongCall(
                f"--memory must be {_LEAST_MEMORY // 10**6}MB or more: "
                "Python and its libraries take most of that"
            )
        return cls(size, scheduler)

    @contextmanager
    def applied(self, plan: "Plan") -> Iterator[None]:
        from mrfseg.resources import capped

        with capped(self.memory), ExitStack() as stack:
            if self.scheduler and any(job.tiled for job in plan.jobs):
                distributed = require("distributed", "large")
                try:
                    stack.enter_context(distributed.Client(self.scheduler))
                except ValueError as error:
                    raise WrongCall(f"--scheduler: {error}") from error
            yield

    def choose(self, plan: "Plan", pixel_bytes: Callable[["Header"], int], overwrite: bool) -> None:
        """Give a `Tiled` to each job that would not fit in memory."""
        from mrfseg.io.scan import COPIES_WHILE_DECODING
        from mrfseg.resources import machine_memory
        from mrfseg.tiled.needs import PROGRAM_BYTES

        room = min(machine_memory(), self.memory or float("inf")) - PROGRAM_BYTES
        for job in plan.jobs:
            if header := job.header:
                reading = COPIES_WHILE_DECODING * header.channels * header.stored.dtype.itemsize
                needed = prod(header.geometry.shape) * (pixel_bytes(header) + reading)
                if self.scheduler or needed > max(room, 50e6):
                    job.tiled = Tiled(job, overwrite)


class Tiled:
    """One job's way through its work folder, which lies beside its labels."""

    def __init__(self, job: "Job", overwrite: bool) -> None:
        labels = job.outputs["labels"].absolute()
        self.job, self.overwrite = job, overwrite
        self.folder = labels.with_name(f"{labels.name}.unfinished")

    @contextmanager
    def opened(self, header: "Header") -> Iterator["Scan"]:
        """The input, still in its files. Unless the block succeeds, finished tiles stay."""
        from mrfseg.io import formats
        from mrfseg.resources import check_memory

        header.check_size(by_window=True)
        try:
            require("dask.array", "large")
        except MissingExtraError as error:
            raise TooLargeError(f"too large for memory; to work by tiles, {error}") from error
        from mrfseg.tiled.store import Store

        for kind, path in self.job.outputs.items():
            if formats.for_output(path, header.geometry).name not in formats.STREAMED:
                check_memory(
                    prod(header.geometry.shape) * (3 if kind == "labels" else 48),
                    f"unlike .tif, .ome.zarr and .npy, {path.name} is written whole, and that",
                )
        self.store = Store(self.folder)
        self.store.tidy(finished=False)
        least, free = prod(header.geometry.shape), shutil.disk_usage(self.folder.parent).free
        if least > free and self.job.outputs["labels"].suffix.lower() != ".zarr":
            raise InputError(
                f"too large for the disk: its labels need {least / 1e9:.3g} GB, "
                f"and {self.folder.parent} has {free / 1e9:.3g} GB of space left"
            )
        try:
            self.job.phase = "Reading"
            scan = header.lazy()
            scan = replace(scan, data=self.unpacked(scan.data, scan))
            self.job.phase = "Sampling"
            yield scan
        except BaseException as error:
            self.store.tidy(finished=False)
            if self.folder.exists() and not isinstance(error, InputError):
                tell(f"The finished tiles are kept in {self.folder}; the same command resumes.")
            raise
        self.store.tidy(finished=True)

    def unpacked(self, array: Any, like: "Scan") -> Any:
        return self.store.unpacked(array, len(like.geometry.shape))

    def finish(self, work: "Work", kinds: Sequence[str]) -> tuple[dict[str, Any], list["Tally"]]:
        """Label what is left. The arrays read the finished tiles."""
        self.job.phase, self.job.share_done = "Labelling", 0
        arrays, tallies, kept = self.store.fill(work, kinds, self.overwrite, self.job.progress)
        if kept:
            tell(f"Resumed: {kept} of {len(tallies)} tiles were finished already.")
        if not any(tallies):
            raise InputError("no pixel is left to label: all are masked, NaN or infinite")
        self.job.phase, self.job.share_done = "Writing", 0
        return arrays, tallies


def _size(text: str) -> int:
    found = re.fullmatch(r"\s*([\d.e+]+)\s*(?:([kmgt])(i?))?b?\s*", text.lower())
    if not found:
        raise ValueError(text)
    power = "kmgt".index(found[2]) + 1 if found[2] else 0
    return int(positive(found[1]) * (1024 if found[3] else 1000) ** power)
