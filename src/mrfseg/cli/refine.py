"""`mrfseg refine`."""

import re
from contextlib import suppress
from dataclasses import replace
from math import nan
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from mrfseg.cli import options, summary
from mrfseg.cli.console import FAILURES, Record


def _codes(text: str) -> list[int]:
    codes = options.listed(options.natural)(text)
    if len(set(codes)) < len(codes):
        raise ValueError(text)
    return codes


@options.with_file_options
def refine(
    probabilities: Annotated[Path, Argument(
        readable=False, help="A plane for each class, or one for the foreground.",
    )],
    output: options.Output,
    image: Annotated[Path | None, options.source(
        "Follow this image's edges. Reading options such as --bands then apply to it.",
    )] = None,
    beta: options.Beta = None,
    mask: options.Mask = None,
    classes: Annotated[Any, options.parsed(
        "--classes", "A,B", _codes, "different numbers from 1",
        "The label for each plane, in place of 1, 2, ...",
    )] = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    page: options.Page = None,
    as_json: options.Json = False,
    *,
    files: options.Files,
) -> None:  # fmt: skip
    """Turn any classifier's probabilities into clean labels."""
    from mrfseg import api as library
    from mrfseg import io
    from mrfseg.cli import large, planning, running
    from mrfseg.io.painted import inspect_on
    from mrfseg.jobs.refine.job import pixel_bytes as needed
    from mrfseg.tiled.work import total

    if not image and "channel_axis" not in files.reading:
        # An axis that the file leaves unnamed, or calls time, holds the classes.
        with suppress(*FAILURES):  # Planning reports what is wrong.
            if "C" in (axes := inspect_on(probabilities, (), planes=True).stored.axes):
                files.reading["channel_axis"] = axes.index("C")
    # The labels lie on the image: classifiers often save their output without its geometry.
    plan = planning.plan(
        [image or probabilities],
        {"labels": output},
        files,
        also_read=[probabilities, mask],
        page=page,
        by_window=True,
    )
    plan.jobs[0].name = str(probabilities)

    def pixel_bytes(header: io.Header) -> int:
        if not image:
            return needed(0, header.channels)
        planes = 1
        with suppress(*FAILURES):  # Reading it reports what is wrong.
            planes = inspect_on(probabilities, header.geometry.shape, planes=True).channels
        return needed(header.channels, planes)

    def work(job: planning.Job, scan: io.Scan) -> Record:
        # NaN for no data, since in a single plane 0 is the background.
        planes = io.read_planes(probabilities, scan, fill=nan) if image else scan
        inside = io.read_mask(mask, scan) if mask else None
        if job.tiled:
            inside = job.tiled.unpacked(inside)
            planes = replace(planes, data=job.tiled.unpacked(planes.data))
        codes = classes or _codes_in(planes.band_names or ())
        found: Any = library.refine(
            planes, scan if image else None, beta=beta, mask=inside, classes=codes
        )
        changed, counts = found.changed, []
        if job.tiled:
            arrays, tallies = job.tiled.finish(
                found.work, ["labels", "changed"] if page else ["labels"]
            )
            changed, counts = total(tallies, "changed"), total(tallies, "counts").tolist()
            found = replace(found, **arrays)
        names = _names(found.classes.tolist(), planes.band_names or ())
        job.write("labels", found.labels, scan, class_names=names)
        plan.report.add(job, scan, found, names)
        sizes = summary.of_labels(found, names, counts)
        return {"beta": found.beta, "changed_pixels": int(changed), **sizes}

    limits = large.Limits(memory, scheduler)
    limits.choose(plan, pixel_bytes, files.overwrite)
    with limits.applied(plan):
        running.run(plan, work, _describe, as_json)


def _codes_in(band_names: tuple[str, ...]) -> list[int] | None:
    """`segment --probabilities` names the planes of unnamed classes by their labels."""
    numbered = [re.fullmatch(r"class ([1-9]\d*)", name) for name in band_names]
    return [int(n[1]) for n in numbered if n] if len(numbered) > 1 and all(numbered) else None


def _names(codes: list[int], band_names: tuple[str, ...]) -> dict[int, str]:
    named = len(band_names) == len(codes) and not _codes_in(band_names)
    return dict(zip(codes, band_names, strict=True)) if named else {}


def _describe(record: Record) -> None:
    summary.describe(record, f"beta {record['beta']:.3g} changed {record['changed_pixels']:,}")
