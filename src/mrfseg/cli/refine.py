"""`mrfseg refine`."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mrfseg.cli import options, summary
from mrfseg.cli.console import Record
from mrfseg.errors import FAILURES


def _codes(text: str) -> list[int]:
    codes = options.listed(options.natural)(text)
    if len(set(codes)) < len(codes):
        raise ValueError(text)
    return codes


@options.with_file_options
def refine(
    source: Annotated[Path, Argument(
        metavar="PROBABILITIES", readable=False,
        help="A plane for each class, one plane for the foreground, or a map of labels.",
    )],
    output: options.Output,
    image: Annotated[Path | None, options.source(
        "Follow this image, which may be finer. Reading options such as --bands then apply to it.",
    )] = None,
    seeds: options.Seeds = None,
    class_field: options.ClassField = None,
    layer: options.Layer = None,
    beta: options.Beta = None,
    stride: Annotated[float | None, Option(
        min=1, metavar="N", help="The side of the probabilities' cells, in the image's pixels.",
    )] = None,
    mask: options.Mask = None,
    classes: Annotated[Any, options.parsed(
        "--classes", "A,B", _codes, "different numbers from 1",
        "The label for each plane, in place of 1, 2, ...",
    )] = None,
    probabilities: Annotated[str | None, options.result(
        "Write the refined probabilities. With {} or {name} in the name, a file for each class.",
    )] = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    page: options.Page = None,
    as_json: options.Json = False,
    *,
    files: options.Files,
) -> None:  # fmt: skip
    """Turn the output of any classifier or network into clean labels."""
    from mrfseg import api, io
    from mrfseg.cli import large, planning, running
    from mrfseg.io.classifier_output import output_header, read_output
    from mrfseg.io.painted import inspect_on
    from mrfseg.jobs.refine import inputs

    if not image and "channel_axis" not in files.reading:
        # An axis that the file leaves unnamed, or calls time, holds the classes.
        with suppress(*FAILURES):  # Planning reports what is wrong.
            if "C" in (axes := inspect_on(source, (), planes=True).stored.axes):
                files.reading["channel_axis"] = axes.index("C")
    # The labels lie on the image: classifiers often save their output without its geometry.
    extras = options.given(probabilities=probabilities)
    plan = planning.plan(
        [image or source],
        {"labels": output, **extras},
        files,
        floats=extras,
        also_read=[source, mask, seeds],
        page=page,
        by_window=True,
    )
    plan.jobs[0].name = str(source)

    def pixel_bytes(header: io.Header) -> int:
        own = header
        if image:
            with suppress(*FAILURES):  # Reading it reports what is wrong.
                own = output_header(source, header.geometry)
        count = inputs.expected_classes(own.channels, own.stored.dtype)
        return inputs.pixel_bytes(header.channels if image else 0, count)

    def work(job: planning.Job, scan: io.Scan) -> Record:
        assert job.header
        planes, strokes = scan, None
        if image or scan.empty_bands or job.header.stored.palette is not None:
            planes = read_output(source, scan, files.resample)
        inside = io.read_mask(mask, scan, resample=files.resample) if mask else None
        if seeds:
            strokes = io.read_seeds(
                seeds, scan, class_field=class_field, layer=layer, resample=files.resample
            )
        if job.tiled:
            inside = job.tiled.unpacked(inside)
            planes = replace(planes, data=job.tiled.unpacked(planes.data))
        band_names = planes.band_names or ()
        found = api.refine(
            planes,
            scan if image else None,
            seeds=strokes,
            beta=beta,
            stride=stride,
            mask=inside,
            classes=classes or _codes_in(band_names),
        )
        if job.tiled:
            job.tiled.finish(found, for_page=bool(page))
        codes = found.classes.tolist()
        found.class_names = names = found.class_names | _names(codes, band_names)
        colours = planes.class_colours | (strokes.class_colours if strokes else {})
        job.write("labels", found.labels, scan, class_names=names, class_colours=colours)
        if probabilities:
            titles = [names.get(code, f"class {code}") for code in codes]
            job.write("probabilities", found.probabilities, scan, band_names=titles)
        plan.report.add(job, scan, found, strokes=strokes, colours=colours)
        return found.summary()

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
    stride = f"stride {record['stride']:.3g} and " if record["stride"] > 1 else ""
    changes = f"{stride}beta {record['beta']:.3g} changed {record['changed_pixels']:,}"
    summary.describe(record, changes)
