"""Waiting for long work: a progress bar on a terminal, and a stop at once on Ctrl-C."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from mrfseg.cli.console import tell
from mrfseg.cli.planning import Job, Plan
from mrfseg.io import atomic

Value = TypeVar("Value")

_SECONDS_BEFORE_BAR = 0.5
_SECONDS_PER_FRAME = 0.1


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
        plan.remove_empty_folders()
        kept = any(job.tiled and job.tiled.store.can_resume for job in plan.jobs)
        tell("interrupted; the same command resumes" if kept else "interrupted")
        os._exit(128 + signal.SIGINT)  # A normal exit would wait for the kernels to return.
    finally:
        signal.signal(signal.SIGTERM, previous)
    return outcome.result()


def _show_progress(outcome: Future[Any], jobs: list[Job]) -> None:
    from rich import console, progress

    first, alone = jobs[0], len(jobs) == 1
    columns: list[Any] = [progress.SpinnerColumn(), "{task.description}", progress.BarColumn()]
    columns += [progress.TimeElapsedColumn()]
    if alone and first.tiled:
        columns += [progress.TimeRemainingColumn(), "left"]
    screen = console.Console(stderr=True, soft_wrap=True)
    with progress.Progress(*columns, console=screen, transient=True) as bar:
        task = bar.add_task(first.phase, total=len(jobs))
        while not wait([outcome], _SECONDS_PER_FRAME).done:
            finished = sum(job.share_done >= 1 for job in jobs)
            text = first.phase if alone else f"{finished} of {len(jobs)}"
            if alone and text != bar.tasks[0].description:
                bar.reset(task)
            bar.update(task, completed=sum(job.share_done for job in jobs), description=text)
