"""`mrfseg cutout`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from mrfseg.cli import options, summary
from mrfseg.cli.console import Record, WrongCall
from mrfseg.errors import InputError

if TYPE_CHECKING:
    from mrfseg.io import Scan
    from mrfseg.io.windows import Window


_BOXED_SHARE = 0.75


def _corners(text: str) -> tuple[int, ...]:
    corners = tuple(map(int, text.split(",")))
    half = len(corners) // 2
    if len(corners) not in (4, 6) or any(corners[at] >= corners[half + at] for at in range(half)):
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
        "--box", "X0,Y0,X1,Y1", _corners,
        "X0,Y0,X1,Y1 or X0,Y0,Z0,X1,Y1,Z1, with X0 < X1 and so on",
        "Corners around the objects, in pixels from the top left. A volume's have Z too.",
    )] = None,
    background: Annotated[int | None, Option(
        min=1, metavar="CODE", help="The background's code. Left out, the strokes' places tell.",
    )] = None,
    features: Annotated[Literal["pretrained"] | None, Option(
        help="Add what a pretrained network knows of objects. The first use downloads it.",
    )] = None,
    backbone: options.Backbone = None,
    cut: Annotated[str | None, options.result(
        "Write the objects alone, as a PNG with a soft, transparent edge.", "--object",
    )] = None,
    mask: options.Mask = None,
    page: options.Page = None,
    as_json: options.Json = False,
    *,
    files: options.Files,
) -> None:  # fmt: skip
    """Cut objects out of a picture or a volume, from a few strokes or a box."""
    if not (seeds or box):
        raise WrongCall("give strokes with --seeds, a --box, or both")
    if backbone and not features:
        raise WrongCall("--backbone needs --features pretrained")

    from mrfseg import io
    from mrfseg.cli import planning, running
    from mrfseg.jobs.cutout import job as library
    from mrfseg.jobs.cutout.hints import box_window

    images = {"labels": output, "object": cut}
    plan = planning.plan(inputs, images, files, pngs=["object"], also_read=[seeds, mask], page=page)

    def work(job: planning.Job, scan: io.Scan) -> Record:
        if cut and len(scan.geometry.shape) != 2:
            raise InputError("--object is for pictures, and this is a volume")
        strokes = io.read_seeds(seeds, scan, resample=files.resample) if seeds else None
        corners = box and _in_array_order(box, scan)
        window = box_window(corners, scan.geometry.shape) if corners else None
        if strokes and window and not background:
            _refuse_to_guess(strokes, window)
        found = library.cutout(
            scan,
            strokes,
            box=corners,
            background=background,
            features=features,
            backbone=backbone,
            mask=io.read_mask(mask, scan, resample=files.resample) if mask else None,
            progress=job.progress,
        )
        names, colours = found.class_names, strokes.class_colours if strokes else {}
        job.write("labels", found.labels, scan, class_names=names, class_colours=colours)
        if cut:
            job.write("object", found.rgba(), scan)
        plan.report.add(job, scan, found, names, strokes=strokes, box=window)
        return {"background": found.background, **found.summary()}

    running.run(plan, work, _describe, as_json)


def _describe(record: Record) -> None:
    summary.describe(record, f"label {record['background']} is the background")


def _in_array_order(corners: tuple[int, ...], scan: "Scan") -> tuple[int, ...]:
    """The library counts x along the last axis, whereas a NIfTI volume has its X first."""
    if len(corners) != 6 or sorted(axes := scan.geometry.axes) != ["X", "Y", "Z"]:
        return corners
    return tuple(corners[first + "XYZ".index(axis)] for first in (0, 3) for axis in axes[::-1])


def _refuse_to_guess(strokes: "Scan", box: "Window") -> None:
    """Colours are numbered by their hex values, so code 2 among them need not be the background."""
    colours = {code: name for code, name in strokes.class_names.items() if name.startswith("#")}
    boxed = strokes.data[box]
    shares = ((boxed == code).sum() / max((strokes.data == code).sum(), 1) for code in colours)
    if len(colours) > 1 and min(shares) >= _BOXED_SHARE:
        listed = ", ".join(f"{code} for {name}" for code, name in colours.items())
        raise InputError(
            f"every colour of stroke lies in the box, so give the background's with --background: "
            f"{listed}, or {max(colours) + 1} if all are objects"
        )
