"""Working through a plan, in parallel where memory allows, and printing what came of it."""

from collections.abc import Callable
from contextlib import nullcontext

import typer

from mrfseg import io, resources
from mrfseg.cli import startup
from mrfseg.cli.console import (
    FAILED_INPUT,
    Record,
    current_input,
    show,
    show_json,
    tell,
)
from mrfseg.cli.planning import Job, Plan
from mrfseg.cli.watching import watched
from mrfseg.errors import FAILURES
from mrfseg.io import atomic
from mrfseg.io.atomic import Stage


def run(
    plan: Plan,
    work: Callable[[Job, io.Scan], Record],
    describe: Callable[[Record], None],
    as_json: bool,
    write_shared: Callable[[Stage, list[Record]], None] = lambda stage, records: None,
) -> None:
    """Call `work` on each input. One failure is reported, and does not stop the others.

    Each record is what `work` returned, with "input" and "outputs"; or "input" and "error".
    `write_shared` writes the files that cover all inputs, such as a table.
    """

    def attempt(job: Job) -> Record:
        token = current_input.set(job.name)
        try:
            if job.header and job.earlier:
                plan.report.add_earlier(job, job.earlier)
                return _record(job, job.earlier) | {"resumed": True}
            if job.header:
                startup.load_numba()
                opened = (
                    job.tiled.opened(job.header) if job.tiled else nullcontext(job.header.read())
                )
                with opened as scan, atomic.staging(plan.found) as job.stage:
                    record = _record(job, work(job, scan))
                    if not plan.is_batch:
                        plan.report.write(job.stage, [record])
                        write_shared(job.stage, [record])
                return record
        except Exception as error:
            if not plan.is_batch and not isinstance(error, FAILURES):
                raise
            job.fail(error)
        finally:
            job.share_done = 1
            current_input.reset(token)
        return {"input": job.name, "error": job.error}

    def attempt_all() -> list[Record]:
        # One input succeeds alone first: threads that import Numba or SciPy together can deadlock.
        records = []
        for job in plan.jobs:
            records.append(attempt(job))
            if not (job.error or job.earlier) and plan.is_batch and _fit_side_by_side(plan.jobs):
                break
        return records + resources.in_parallel(attempt, plan.jobs[len(records) :])

    for folder in plan.new_folders:
        folder.mkdir(parents=True, exist_ok=True)
    records = watched(attempt_all, plan)
    done = [record for record in records if "error" not in record]
    if plan.is_batch:
        with atomic.staging(plan.found) as stage:
            plan.report.write(stage, records)
            # An old table must not outlive a run in which nothing succeeded.
            if done or any(plan.found.get(p) for p in plan.shared if p != plan.report.path):
                write_shared(stage, records)
    plan.remove_empty_folders()

    if as_json:
        show_json(records if plan.is_batch else records[0])
    elif done:
        for record in done:
            if record.get("resumed"):
                show(f"{record['input']}: done in an earlier run")
                continue
            describe(record)
            for paths in record["outputs"].values():
                for path in paths if isinstance(paths, list) else [paths]:
                    show(f"  wrote {path}")
        for path in plan.shared:
            show(f"{'' if plan.is_batch else '  '}wrote {path}")
    if failed := len(records) - len(done):
        if plan.is_batch:
            tell(f"{len(done)} of {len(records)} inputs done, {failed} failed")
        raise typer.Exit(FAILED_INPUT)


def _record(job: Job, found: Record) -> Record:
    outputs: Record = {kind: str(path) for kind, path in job.outputs.items()}
    outputs |= {kind: [*map(str, paths)] for kind, paths in job.written.items()}
    return {"input": job.name, "outputs": outputs, **found}


def _fit_side_by_side(jobs: list[Job]) -> bool:
    needed = max(job.bytes_needed for job in jobs) * resources.thread_count()
    return needed < resources.available_memory() and not any(job.tiled for job in jobs)
