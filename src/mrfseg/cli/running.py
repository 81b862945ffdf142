"""Working through a plan: in parallel, with progress, and stopping at once on Ctrl-C."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from contextlib import nullcontext, suppress
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import typer

from mrfseg import io, resources
from mrfseg.cli.console import FAILURES, current_input, explain, show, show_json, tell
from mrfseg.cli.planning import Job, Plan
from mrfseg.io import atomic
from mrfseg.resources import available_memory

Value = TypeVar("Value")
Record = dict[str, Any]
Stage = Callable[[Path], Path]

_SECONDS_BEFORE_BAR = 0.5
_WORKING_BYTES_PER_VALUE = 200


def run(
    plan: Plan,
    work: Callable[[Job, io.Scan], Record],
    write_shared: Callable[[Stage, list[Record]], None] = lambda stage, records: None,
) -> list[Record]:
    """Call `work` on each input. One failure is reported, and does not stop the others.

    Each record is what `work` returned, with "input" and "outputs"; or "input" and "error".
    `write_shared` writes the files that cover all inputs, such as a table, if any input succeeded.
    """

    def attempt(job: Job) -> Record:
        if job.header is None:
            return {"input": job.name, "error": job.error}
        token = current_input.set(job.name)
        try:
            reading = job.tiled.opened(job.header) if job.tiled else nullcontext(job.header.read())
            with reading as scan, atomic.staging() as job.stage:
                announce_compiling()
                outputs = {kind: str(path) for kind, path in job.outputs.items()}
                record = {"input": job.name, "outputs": outputs, **work(job, scan)}
                if not plan.is_batch:
                    write_shared(job.stage, [record])
            return record
        except Exception as error:
            if not plan.is_batch and not isinstance(error, FAILURES):
                raise
            tell(f"error: {explain(error)}")
            return {"input": job.name, "error": explain(error)}
        finally:
            job.share_done = 1
            current_input.reset(token)

    def attempt_all() -> list[Record]:
        # One input succeeds alone first: threads that import Numba or SciPy together can deadlock.
        alone = not plan.is_batch or not _fit_side_by_side(plan.jobs)
        records = []
        for job in plan.jobs:
            records.append(attempt(job))
            if not alone and "error" not in records[-1]:
                break
        return records + resources.in_parallel(attempt, plan.jobs[len(records) :])

    for folder in plan.new_folders:
        folder.mkdir(parents=True, exist_ok=True)
    records = watched(attempt_all, plan)
    if all("error" in record for record in records):
        _remove_empty_folders(plan)
    elif plan.is_batch:
        with atomic.staging() as stage:
            write_shared(stage, records)
    return records


def finish(
    plan: Plan,
    records: list[Record],
    as_json: bool,
    describe: Callable[[Record], None],
    shared: Iterable[Path | None] = (),
) -> None:
    """Print the records, as a JSON list for a batch, and exit with 1 if any input failed."""
    failed = sum("error" in record for record in records)
    if as_json:
        show_json(records if plan.is_batch else records[0])
    else:
        for record in records:
            if "error" not in record:
                describe(record)
        for path in shared:
            if path and failed < len(records):
                show(f"{'' if plan.is_batch else '  '}wrote {path}")
    if failed and plan.is_batch:
        tell(f"{len(records) - failed} of {len(records)} inputs done, {failed} failed")
    if failed:
        raise typer.Exit(1)


def watched(work: Callable[[], Value], plan: Plan) -> Value:
    """Run `work` on another thread: Python cannot hear Ctrl-C while inside a compiled kernel."""
    outcome: Future[Value] = Future()

    def settle() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        threading.Thread(target=settle, daemon=True).start()
        while not wait([outcome], _SECONDS_BEFORE_BAR).done:
            if sys.stderr.isatty():
                _show_progress(outcome, plan.jobs)
    except KeyboardInterrupt:
        atomic.abandon()
        _remove_empty_folders(plan)
        kept = any(job.tiled and job.tiled.folder.exists() for job in plan.jobs)
        tell("interrupted" + "; the same command resumes" * kept)
        os._exit(128 + signal.SIGINT)  # A normal exit would wait for the kernels to return.
    finally:
        signal.signal(signal.SIGTERM, previous)
    return outcome.result()


def _show_progress(outcome: Future[Any], jobs: list[Job]) -> None:
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        SpinnerColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    columns: list[Any] = [SpinnerColumn(), "{task.description}", BarColumn(), TimeElapsedColumn()]
    if len(jobs) == 1 and jobs[0].tiled:
        columns += [TimeRemainingColumn(), "left"]
    with Progress(*columns, console=Console(stderr=True, soft_wrap=True), transient=True) as bar:
        task = bar.add_task(jobs[0].phase, total=len(jobs))
        while not wait([outcome], 0.1).done:
            finished = sum(job.share_done >= 1 for job in jobs)
            text = f"{finished} of {len(jobs)}" if len(jobs) > 1 else jobs[0].phase
            if len(jobs) == 1 and text != bar.tasks[0].description:
                bar.reset(task)
            bar.update(task, completed=sum(job.share_done for job in jobs), description=text)


@cache
def announce_compiling() -> None:
    """Say so, once, if Numba has to compile. It does not when it finds its cache."""
    _import_numba()
    from numba.core import event

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                tell("Compiling for this computer. That happens once; later runs start at once.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())


def _import_numba() -> None:
    """Numba would import SciPy's linear algebra, for a faster np.convolve that no kernel uses."""
    hidden = sys.modules.setdefault("scipy.linalg", None) is None  # type: ignore[arg-type]
    try:
        import numba.np.arraymath  # noqa: F401
    finally:
        if hidden:
            del sys.modules["scipy.linalg"]


def _fit_side_by_side(jobs: list[Job]) -> bool:
    headers = [job.header for job in jobs if job.header]
    largest = max((prod(each.geometry.shape) * each.channels for each in headers), default=0)
    needed = largest * _WORKING_BYTES_PER_VALUE * resources.thread_count()
    return needed < available_memory() and not any(job.tiled for job in jobs)


def _remove_empty_folders(plan: Plan) -> None:
    for folder in reversed(plan.new_folders):
        with suppress(OSError):
            folder.rmdir()
