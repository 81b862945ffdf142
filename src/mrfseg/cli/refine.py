"""`mrfseg refine`."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from mrfseg.cli.console import WrongCall
from mrfseg.cli.large import Limits, Memory, Scheduler
from mrfseg.cli.options import Files, Json, Output, parsed, with_file_options
from mrfseg.cli.report import Report, ReportFile
from mrfseg.cli.tally import class_sizes, describe_sizes

if TYPE_CHECKING:
    from mrfseg.io import Header, Scan


@with_file_options
def refine(
    probabilities: Annotated[Path, Argument(
        readable=False, help="A plane for each class, or one for the foreground.",
    )],
    output: Output,
    image: Annotated[Path | None, Option(
        metavar="FILE", readable=False,
        help="Follow this image's edges. Reading options such as --bands then apply to it.",
    )] = None,
    beta: Annotated[float | None, Option(
        metavar="B", help="Smoothing, in nats per unlike pair. Left out, it is estimated.",
    )] = None,
    mask: Annotated[Path | None, Option(
        metavar="FILE", readable=False, help="Work only where this is marked.",
    )] = None,
    classes: Annotated[str | None, Option(
        metavar="A,B", help="The label for each plane, in place of 1, 2, ...",
    )] = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    report_file: ReportFile = None,
    as_json: Json = False,
    *,
    files: Files,
) -> None:  # fmt: skip
    """Turn any classifier's probabilities into clean labels."""
    if beta is not None and not 0 <= beta < float("inf"):
        raise WrongCall(f"--beta must be zero or more, not {beta}")
    codes = parsed("--classes", classes, _codes, "different numbers from 1") if classes else None
    limits = Limits.parse(memory, scheduler)

    from mrfseg import io
    from mrfseg.cli import planning, running
    from mrfseg.tiled.refine import refine as library

    if not image and "channel_axis" not in files.reading:
        files = replace(files, reading=files.reading | _class_axis(probabilities))
    report = Report(report_file)
    # The labels lie on the image: classifiers often save their output without its geometry.
    plan = planning.plan(
        [image or probabilities],
        {"labels": planning.Target(output)},
        files,
        also_read=[probabilities, mask],
        also_written=[report_file],
        by_window=True,
    )
    plan.jobs[0].name = str(probabilities)
    limits.choose(plan, partial(_pixel_bytes, probabilities if image else None), files.overwrite)

    def work(job: planning.Job, scan: "Scan") -> dict[str, Any]:
        planes = _laid_on_image(probabilities, scan) if image else scan
        # `segment --probabilities` names the planes of unnamed classes so.
        numbered = [re.fullmatch(r"class ([1-9]\d*)", name) for name in planes.band_names or ()]
        stored = [int(each[1]) for each in numbered if each] if all(numbered) else []
        inside = io.read_mask(mask, scan) if mask else None
        if job.tiled:
            inside = job.tiled.unpacked(inside, scan)
            planes = replace(planes, data=job.tiled.unpacked(planes.data, scan))
        found: Any = library(
            planes,
            scan if image else None,
            beta=beta,
            mask=inside,
            classes=codes or (stored if len(stored) > 1 else None),
        )
        named = not stored and len(numbered) == len(found.classes)
        names = (
            dict(zip(found.classes.tolist(), planes.band_names or (), strict=True)) if named else {}
        )
        labels, changed, counts = found.labels, found.changed, None
        if job.tiled:
            from mrfseg.tiled.work import total

            kinds = ["labels", "changed"] if report_file else ["labels"]
            arrays, tallies = job.tiled.finish(found.work, kinds)
            labels, changed = arrays["labels"], total(tallies, "changed")
            counts = total(tallies, "counts").tolist()
            found = replace(found, **arrays)
        job.write("labels", labels, scan, class_names=names)
        report.add(job, scan, found, names)
        sizes = class_sizes(labels, found.classes, names, counts)
        return {"beta": found.beta, "changed_pixels": int(changed), **sizes}

    def describe(record: dict[str, Any]) -> None:
        describe_sizes(record, f"beta {record['beta']:.3g} changed {record['changed_pixels']:,}")

    with limits.applied(plan):
        records = running.run(plan, work)
    running.finish(plan, records, as_json, describe, [report_file])


def _pixel_bytes(probabilities: Path | None, header: "Header") -> int:
    """The header is the image's if `probabilities` is given, and else theirs."""
    from mrfseg.cli.console import FAILURES
    from mrfseg.io import Scan
    from mrfseg.io.painted import _inspect_on
    from mrfseg.tiled.needs import refine_bytes

    if not probabilities:
        return refine_bytes(0, max(header.channels, 2))
    try:
        like: Any = Scan(header.stored.dtype.type(), geometry=header.geometry)
        classes = _inspect_on(probabilities, like, planes=True).channels
    except FAILURES:
        classes = 2  # Reading it reports what is wrong.
    return refine_bytes(header.channels, max(classes, 2))


def _codes(text: str) -> list[int]:
    codes = [int(code) for code in text.split(",")]
    if min(codes) < 1 or len(set(codes)) < len(codes):
        raise ValueError(text)
    return codes


def _class_axis(path: Path) -> dict[str, int]:
    """An axis that the file leaves unnamed, or calls time, holds the classes."""
    from mrfseg.cli.console import FAILURES
    from mrfseg.io.painted import _inspect_on

    try:
        axis = _inspect_on(path, None, planes=True).stored.axes.find("C")
    except FAILURES:
        return {}  # Planning reads it with the user's options, and reports what is still wrong.
    return {"channel_axis": axis} if axis >= 0 else {}


def _laid_on_image(path: Path, image: "Scan") -> "Scan":
    """As `io.read_planes`, but with NaN for no data: in a single plane, 0 is the background."""
    import numpy as np

    from mrfseg.io.painted import _inspect_on, _laid_on
    from mrfseg.io.scan import is_lazy

    header = _inspect_on(path, image, planes=True)
    if is_lazy(image):
        return _laid_on(header.lazy(), image)
    scan = header.read()
    data = scan.channels_last
    if scan.mask is not None:
        data = np.where(scan.mask[..., None], data, np.float32("nan"))
    return _laid_on(replace(scan, data=data, channel_axis=data.ndim - 1, mask=None), image)
