"""`mrfseg cutout`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from mrfseg.cli import options, summary
from mrfseg.cli.console import Record, WrongCall
from mrfseg.errors import InputError

if TYPE_CHECKING:
    from mrfseg.io import Scan


_BOXED_SHARE = 0.75


def _corners(text: str) -> tuple[int, ...]:
    left, top, right, bottom = corners = tuple(map(int, text.split(",")))
    if left >= right or top >= bottom:
        raise ValueError(text)
    return corners


@options.with_file_options
def cutout(
    inputs: options.Inputs,
    output: options.Output,
    seeds: Annotated[Path | None, options.source(
        "Strokes: a code or colour for each object, and one for the background.",
    )] = None,
    box: Annotated[Any, options.parsed(
        "--box", "X0,Y0,X1,Y1", _corners, "X0,Y0,X1,Y1 with X0 < X1, Y0 < Y1",
        "Corners around the objects, in pixels from the top left.",
    )] = None,
    background: Annotated[int | None, Option(
        min=1, metavar="CODE", help="The background's code. Left out, the strokes' places tell.",
    )] = None,
    mask: options.Mask = None,
    page: options.Page = None,
    as_json: options.Json = False,
    *,
    files: options.Files,
) -> None:  # fmt: skip
    """Cut objects out of a photograph, from a few strokes or a box."""
    if not (seeds or box):
        raise WrongCall("give strokes with --seeds, a --box, or both")

    from mrfseg import io
    from mrfseg.cli import planning, running
    from mrfseg.jobs.cutout import job as library

    plan = planning.plan(inputs, {"labels": output}, files, also_read=[seeds, mask], page=page)

    def work(job: planning.Job, scan: io.Scan) -> Record:
        strokes = io.read_seeds(seeds, scan) if seeds else None
        names = strokes.class_names if strokes else {}
        if strokes and box and not background:
            _refuse_to_guess(strokes, box)
        found = library.cutout(
            scan,
            strokes,
            box=box,
            background=background,
            mask=io.read_mask(mask, scan) if mask else None,
            progress=job.progress,
        )
        job.write("labels", found.labels, scan, class_names=names)
        plan.report.add(job, scan, found, names)
        return {"background": found.background, **summary.of_labels(found, names)}

    running.run(plan, work, _describe, as_json)


def _describe(record: Record) -> None:
    summary.describe(record, f"label {record['background']} is the background")


def _refuse_to_guess(strokes: "Scan", corners: tuple[int, ...]) -> None:
    """Colours are numbered by their hex values, so code 2 among them need not be the background."""
    colours = {code: name for code, name in strokes.class_names.items() if name.startswith("#")}
    left, top, right, bottom = (max(corner, 0) for corner in corners)
    boxed = strokes.data[top:bottom, left:right]
    shares = ((boxed == code).sum() / max((strokes.data == code).sum(), 1) for code in colours)
    if len(colours) > 1 and min(shares) >= _BOXED_SHARE:
        listed = ", ".join(f"{code} for {name}" for code, name in colours.items())
        raise InputError(
            f"every colour of stroke lies in the box, so give the background's with --background: "
            f"{listed}, or {max(colours) + 1} if all are objects"
        )
