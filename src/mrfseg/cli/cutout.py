"""`mrfseg cutout`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mrfseg.cli.console import WrongCall
from mrfseg.cli.options import Files, Inputs, Json, Output, parsed, with_file_options
from mrfseg.cli.report import Report, ReportFile
from mrfseg.cli.tally import class_sizes, describe_sizes
from mrfseg.errors import InputError

if TYPE_CHECKING:
    from mrfseg.io import Scan


@with_file_options
def cutout(
    inputs: Inputs,
    output: Output,
    seeds: Annotated[Path | None, Option(
        metavar="FILE", readable=False,
        help="Strokes: a code or colour for each object, and one for the background.",
    )] = None,
    box: Annotated[str | None, Option(
        metavar="X0,Y0,X1,Y1", help="Corners around the objects, in pixels from the top left.",
    )] = None,
    background: Annotated[int | None, Option(
        min=1, metavar="CODE", help="The background's code. Left out, the strokes' places tell.",
    )] = None,
    mask: Annotated[Path | None, Option(
        metavar="FILE", readable=False, help="Work only where this is marked.",
    )] = None,
    report_file: ReportFile = None,
    as_json: Json = False,
    *,
    files: Files,
) -> None:  # fmt: skip
    """Cut objects out of a photograph, from a few strokes or a box."""
    if not (seeds or box):
        raise WrongCall("give strokes with --seeds, a --box, or both")
    corners = parsed("--box", box, _corners, "X0,Y0,X1,Y1 with X0 < X1, Y0 < Y1") if box else None

    from mrfseg import io
    from mrfseg.cli import planning, running
    from mrfseg.jobs import cutout as library

    report = Report(report_file, is_batch=len(inputs) > 1 and not files.stack)
    plan = planning.plan(
        inputs,
        {"labels": planning.Target(output)},
        files,
        also_read=[seeds, mask],
        also_written=[report_file],
    )

    def work(job: planning.Job, scan: "Scan") -> dict[str, Any]:
        strokes = io.read_seeds(seeds, scan) if seeds else None
        names = strokes.class_names if strokes else {}
        if strokes and corners and not background:
            _refuse_to_guess(strokes, corners)
        found = library.cutout(
            scan,
            strokes,
            box=corners,
            background=background,
            mask=io.read_mask(mask, scan) if mask else None,
            progress=job.progress,
        )
        job.write("labels", found.labels, scan, class_names=names)
        report.add(job, scan, found, names)
        return {"background": found.background, **class_sizes(found.labels, found.classes, names)}

    running.finish(
        plan,
        running.run(plan, work, report.write),
        as_json,
        lambda record: describe_sizes(record, f"label {record['background']} is the background"),
        [report_file],
    )


def _corners(text: str) -> tuple[int, ...]:
    left, top, right, bottom = corners = tuple(map(int, text.split(",")))
    if left >= right or top >= bottom:
        raise ValueError(text)
    return corners


def _refuse_to_guess(strokes: "Scan", corners: tuple[int, ...]) -> None:
    """Colours are numbered by their hex values, so code 2 among them need not be the background."""
    import numpy as np

    colours = {code: name for code, name in strokes.class_names.items() if name.startswith("#")}
    left, top, right, bottom = (max(corner, 0) for corner in corners)
    boxed = strokes.data[top:bottom, left:right]
    shares = (np.sum(boxed == code) / max(np.sum(strokes.data == code), 1) for code in colours)
    if len(colours) > 1 and min(shares) >= 0.75:
        listed = ", ".join(f"{code} for {name}" for code, name in colours.items())
        raise InputError(
            f"every colour of stroke lies in the box, so give the background's with --background: "
            f"{listed}, or {max(colours) + 1} if all are objects"
        )
