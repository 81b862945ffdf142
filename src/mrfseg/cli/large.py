"""`--memory` and `--scheduler`, and running a job by tiles when its input is too large."""

import ctypes
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from mrfseg import resources
from mrfseg.cli.console import WrongCall, tell
from mrfseg.cli.planning import Job, Plan
from mrfseg.errors import InputError, require, require_tiles
from mrfseg.io import Header, Scan, formats
from mrfseg.io.header import COPIES_WHILE_DECODING
from mrfseg.jobs.inputs import NOTHING_LEFT
from mrfseg.tiled.store import Store

_M_ARENA_MAX = -8
_BYTES_TO_WRITE_LABELS, _BYTES_TO_WRITE_PLANES = 3, 48


@dataclass
class Limits:
    """What `--memory` and `--scheduler` were given."""

    memory: int | None
    scheduler: str | None

    def choose(self, plan: Plan, pixel_bytes: Callable[[Header], int], overwrite: bool) -> None:
        """Give a `Tiled` to each job that would not fit in memory."""
        for job in plan.jobs:
            if header := job.header:
                reading = COPIES_WHILE_DECODING * header.channels * header.stored.dtype.itemsize
                job.bytes_needed = prod(header.geometry.shape) * (pixel_bytes(header) + reading)
                if self.scheduler or not self._fits(job.bytes_needed):
                    job.tiled = Tiled(job, len(header.geometry.shape), overwrite)

    @contextmanager
    def applied(self, plan: Plan) -> Iterator[None]:
        if self.memory and platform.libc_ver()[0] == "glibc":
            # With a heap for each thread, what one has freed would lie idle beside the others'.
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
        with resources.capped(self.memory), ExitStack() as stack:
            if self.scheduler and plan.has_work:
                distributed = require("distributed", "large")
                try:
                    stack.enter_context(distributed.Client(self.scheduler))
                except ValueError as error:
                    raise WrongCall(f"--scheduler: {error}") from error
            yield

    def _fits(self, needed: int) -> bool:
        with resources.capped(self.memory):
            return not resources.shortage(needed, "it", resources.unloaded_bytes())


class Tiled:
    """The steps of a job that runs by tiles, in a work folder beside its labels."""

    def __init__(self, job: Job, ndim: int, overwrite: bool) -> None:
        labels = job.outputs["labels"].absolute()
        self.job, self.ndim, self.overwrite = job, ndim, overwrite
        self.folder = labels.with_name(f"{labels.name}.unfinished")
        self.store = Store(self.folder)

    @contextmanager
    def opened(self, header: Header) -> Iterator[Scan]:
        """The input, still in its files. Unless the block succeeds, finished tiles stay."""
        with self.store.claimed():
            self._check_room(header)
            try:
                self.job.phase = "Reading"
                scan = header.lazy()
                scan = replace(scan, data=self.unpacked(scan.data))
                self.job.phase = "Sampling"
                yield scan
            except BaseException as error:
                if self.store.can_resume and not isinstance(error, InputError):
                    tell(f"The finished tiles are kept in {self.folder}; the same command resumes.")
                raise

    def unpacked(self, array: Any) -> Any:
        return self.store.unpacked(array, self.ndim)

    def finish(self, result: Any, for_page: bool) -> None:
        """Label the tiles that are left, and make the arrays of a `TiledResult` read them."""
        kinds = [*self.job.outputs, "uncertainty"] if for_page else [*self.job.outputs]
        self.job.phase, self.job.share_done = "Labelling", 0
        arrays, tallies, kept = self.store.fill(
            result.work, kinds, self.overwrite, self.job.progress
        )
        if kept:
            tell(f"Resumed: {kept} of {len(tallies)} tiles were finished already.")
        if not any(tallies):
            raise InputError(NOTHING_LEFT)
        self.job.phase, self.job.share_done = "Writing", 0
        result.finished(arrays, tallies)

    def _check_room(self, header: Header) -> None:
        header.check_size(by_window=True)
        require_tiles("too large for memory")
        pixels, free = prod(header.geometry.shape), shutil.disk_usage(self.folder.parent).free
        for kind, path in self.job.outputs.items():
            if not formats.for_output(path, header.geometry).streams:
                each = _BYTES_TO_WRITE_LABELS if kind == "labels" else _BYTES_TO_WRITE_PLANES
                job = f"unlike .tif, .ome.zarr and .npy, {path.name} is written whole, and that"
                resources.check_memory(pixels * each, job)
        # Zarr is compressed, so a mostly masked image may still fit.
        if pixels > free and self.job.outputs["labels"].suffix.lower() != ".zarr":
            raise InputError(
                f"too large for the disk: its labels need {pixels / 1e9:.3g} GB, "
                f"and {self.folder.parent} has {free / 1e9:.3g} GB of space left"
            )
