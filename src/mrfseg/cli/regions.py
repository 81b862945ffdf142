"""`mrfseg regions`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from mrfseg.cli.console import WrongCall, show, warn
from mrfseg.cli.options import Files, Inputs, Json, Output, with_file_options
from mrfseg.cli.report import Report, ReportFile
from mrfseg.errors import InputError

if TYPE_CHECKING:
    from mrfseg.io import Scan
    from mrfseg.jobs.regions import Regions

Record = dict[str, Any]


@with_file_options
def regions(
    inputs: Inputs,
    output: Output,
    scale: Annotated[float | None, Option(
        metavar="S", help="Below 1 gives finer regions, above 1 coarser ones.",
    )] = None,
    min_size: Annotated[int, Option(
        min=0, metavar="N", help="Regions of fewer pixels join a neighbour.",
    )] = 100,
    mask: Annotated[Path | None, Option(
        metavar="FILE", readable=False, help="Work only where this is marked.",
    )] = None,
    overlay: Annotated[str | None, Option(
        metavar="PATH", help="Write the picture with the boundaries drawn on it.",
    )] = None,
    means: Annotated[str | None, Option(
        metavar="PATH", help="Write a picture of each region's mean colour.",
    )] = None,
    table: Annotated[Path | None, Option(
        metavar="FILE", help="Write each region's size, centre and mean colour as CSV.",
    )] = None,
    method: Annotated[Literal["merge", "mapml", "mapml-original"], Option(
        help="The default is the most accurate and the fastest.",
    )] = "merge",
    n_labels: Annotated[int | None, Option(
        "--n-labels", min=1, metavar="N", help="MAP-ML: the starting labels (10).",
    )] = None,
    constants: Annotated[Literal["calibrated", "paper"] | None, Option(
        help="MAP-ML: whose constants (calibrated).",
    )] = None,
    smoothness: Annotated[float | None, Option(metavar="C", help="MAP-ML: the factor c.")] = None,
    max_iter: Annotated[int | None, Option(
        min=1, metavar="N", help="MAP-ML: the most iterations.",
    )] = None,
    rng: Annotated[int | None, Option(min=0, metavar="N", help="MAP-ML: the random seed.")] = None,
    report_file: ReportFile = None,
    as_json: Json = False,
    *,
    files: Files,
) -> None:  # fmt: skip
    """Divide a photograph into its regions."""
    from mrfseg import io
    from mrfseg.cli import planning, running
    from mrfseg.io.table import write_table
    from mrfseg.jobs import regions as library

    try:
        settings = library.check_settings(
            method,
            min_size,
            scale=scale,
            n_labels=n_labels,
            constants=constants,
            smoothness=smoothness,
            max_iter=max_iter,
            rng=rng,
        )
    except InputError as error:
        raise WrongCall(error) from error
    places = {"labels": output, "overlay": overlay, "means": means}
    targets = {kind: planning.Target(place) for kind, place in places.items()}
    report = Report(report_file, is_batch=len(inputs) > 1 and not files.stack)
    plan = planning.plan(
        inputs, targets, files, also_read=[mask], also_written=[table, report_file]
    )

    def work(job: planning.Job, scan: "Scan") -> Record:
        inside = io.read_mask(mask, scan) if mask else None
        found = library.regions(
            scan, method, min_size=min_size, mask=inside, progress=job.progress, **settings
        )
        if not found.converged:
            warn(f"not converged after {len(found.energies)} iterations; see --max-iter")
        job.write("labels", found.labels, scan)
        if overlay:
            job.write("overlay", found.overlay(), scan)
        if means:
            job.write("means", found.mean_picture(), scan)
        report.add(job, scan, found)
        return {
            "shape": found.labels.shape,
            "method": method,
            "count": found.count,
            "converged": found.converged,
            "regions": _rows(found) if table or as_json else [],
        }

    def write_shared(stage: running.Stage, records: list[Record]) -> None:
        report.write(stage, records)
        if table:
            write_table(stage(table), _table(records))

    records = running.run(plan, work, write_shared)
    running.finish(plan, records, as_json, _describe, [report_file, table])


def _rows(found: "Regions") -> list[Record]:
    bands = ["mean"] if found.means.shape[1] == 1 else ["mean_red", "mean_green", "mean_blue"]
    names = ["label", "pixels", "fraction", "row", "column", *bands]
    columns = [found.sizes, found.sizes / found.sizes.sum(), *found.centres.T, *found.means.T]
    rows = zip(range(1, found.count + 1), *(column.tolist() for column in columns), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _table(records: list[Record]) -> list[Record]:
    """A row for each region of each input, and one for each input that failed."""
    return [
        {"input": record["input"], **row}
        for record in records
        for row in record.get("regions", [record])
    ]


def _describe(record: Record) -> None:
    height, width = record["shape"]
    count = f"{record['count']:,} region{'s' * (record['count'] != 1)}"
    show(f"{record['input']}: {height} x {width} pixels; {count} by {record['method']}")
    for path in record["outputs"].values():
        show(f"  wrote {path}")
