"""`mrfseg objects`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from mrfseg.cli import options
from mrfseg.cli.console import Record, WrongCall, show, show_table
from mrfseg.errors import warn
from mrfseg.wording import counted, sides

if TYPE_CHECKING:
    from mrfseg.io import Header, Scan
    from mrfseg.jobs.objects.measuring import Table

_MOST_CLASSES_SHOWN = 30


@options.with_file_options
def objects(
    inputs: Annotated[list[Path], Argument(
        readable=False, metavar="LABELS...", help="Labels or masks, such as segment writes.",
    )],
    output: Annotated[str, options.result(
        "The numbered objects: a file, or a folder for a batch.", "--output", "-o",
    )],
    image: Annotated[Path | None, options.source(
        "Measure each band's mean in this image. The options for reading then apply to it.",
    )] = None,
    label: Annotated[int | None, Option(
        "--class", min=1, metavar="N", help="Only the objects of this class. Left out, of all.",
    )] = None,
    split: Annotated[bool, Option("--split", help="Part objects that touch.")] = False,
    min_size: Annotated[int, Option(
        min=0, metavar="N", help="Leave out objects of fewer pixels.",
    )] = 0,
    table: Annotated[Path | None, Option(
        metavar="FILE", help="Write a row of measurements for each object as CSV.",
    )] = None,
    memory: options.Memory = None,
    page: options.Page = None,
    as_json: options.Json = False,
    *,
    files: options.Files,
) -> None:  # fmt: skip
    """Number the separate things in labels, and measure each."""
    if files.stack or (image and len(inputs) > 1):
        raise WrongCall("each file of labels needs its own --image, and none can be stacked")

    import numpy as np

    from mrfseg import api, io
    from mrfseg.cli import large, planning, running
    from mrfseg.jobs.objects.job import pixel_bytes

    plan = planning.plan(
        [image] if image else inputs,
        {"labels": output},
        files if image else replace(files, reading=files.reading | {"painted": True}),
        also_read=inputs,
        also_written=[table],
        page=page,
        by_window=True,
    )
    if image:
        plan.jobs[0].name = str(inputs[0])
    measured: dict[str, Table] = {}

    def work(job: planning.Job, scan: io.Scan) -> Record:
        assert job.header
        if image:
            classes = io.read_labels(inputs[0], scan, resample=files.resample)
        else:
            classes = _codes(scan, job.header)
        if job.tiled and image:
            classes = replace(classes, data=job.tiled.unpacked(classes.data))
        found = api.objects(
            classes, scan if image else None, split=split, label=label, min_size=min_size
        )
        if not found.count:
            warn(f"there is no object of class {label}" if label else "there is no object")
        job.write("labels", found.labels, scan)
        if not job.tiled:
            plan.report.add(job, scan, found)
        if table:
            measured[job.name] = found.table | {"unit": np.full(found.count, found.unit, object)}
        return found.summary()

    def write_shared(stage: running.Stage, records: list[Record]) -> None:
        if table:
            _write_table(stage(table), records, measured)

    limits = large.Limits(memory, None)
    limits.choose(plan, lambda header: pixel_bytes(header.channels, split), files.overwrite)
    if page and any(job.tiled for job in plan.jobs):
        raise WrongCall("--report needs an image that fits in memory; --table takes any size")
    with limits.applied(plan):
        running.run(plan, work, _describe, as_json, write_shared)


def _codes(scan: "Scan", header: "Header") -> "Scan":
    """The codes in a file that was opened as an image. Painted colours are read whole."""
    from mrfseg.io.codes import codes_of, holds_plain_codes
    from mrfseg.io.scan import is_lazy

    if is_lazy(scan) and holds_plain_codes(header):
        return scan
    codes, names = codes_of(header.read() if is_lazy(scan) else scan, header, "labels")
    return replace(
        scan, data=codes, channel_axis=None, mask=None, class_names=scan.class_names or names
    )


def _write_table(path: Path, records: list[Record], measured: "dict[str, Table]") -> None:
    """A row for each object of each input, and one for each input that failed."""
    from mrfseg.io.table import write_table

    def rows() -> Iterator[Record]:
        for record in records:
            if "error" in record:
                yield record
                continue
            table = measured[record["input"]]
            for cells in zip(*table.values(), strict=True):
                known = (cell if cell == cell else None for cell in cells)
                yield {"input": record["input"], **dict(zip(table, known, strict=True))}

    names = dict.fromkeys(
        name for each in records for name in measured.get(each["input"], ["error"])
    )
    write_table(path, rows(), ["input", *names])


def _describe(record: Record) -> None:
    shape, count = sides(record["shape"]), counted(record["count"], "object")
    small = f", and {record['left_out']:,} smaller ones left out" if record["left_out"] else ""
    show(f"{record['input']}: {shape} pixels; {count}{small}")
    if not 0 < len(record["classes"]) <= _MOST_CLASSES_SHOWN:
        return
    unit = f" ({record['unit']})" if record["unit"] else ""
    rows = [["class", "objects", "at the edge", f"median diameter{unit}"]]
    for each in record["classes"]:
        title = f"{each['name'] or ''} {each['class']}".strip()
        counts = f"{each['count']:,}", f"{each['touching_edge']:,}"
        rows.append([title, *counts, f"{each['median_diameter']:.4g}"])
    show_table(rows)
