"""`mrfseg regions`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from mrfseg.cli import options
from mrfseg.cli.console import Record, WrongCall, show
from mrfseg.errors import InputError, warn
from mrfseg.wording import counted, sides

if TYPE_CHECKING:
    from mrfseg.jobs.regions.job import Regions


@options.with_file_options
def regions(
    inputs: options.Inputs,
    output: options.Output,
    scale: Annotated[float | None, Option(
        metavar="S", help="Below 1 gives finer regions, above 1 coarser ones.",
    )] = None,
    size: Annotated[float | None, Option(
        metavar="N", help="Find a scene's uniform regions, of this many pixels on average.",
    )] = None,
    min_size: Annotated[int | None, Option(
        min=0, metavar="N", help="Regions of fewer pixels join a neighbour (100; for a scene, 0).",
    )] = None,
    features: Annotated[Literal["pretrained"] | None, Option(
        help="Let a pretrained model help with a photograph. It is downloaded on first use.",
    )] = None,
    backbone: options.Backbone = None,
    mask: options.Mask = None,
    overlay: Annotated[str | None, options.result("Write the picture with its boundaries.")] = None,
    means: Annotated[str | None, options.result("Write each region in its mean colour.")] = None,
    table: Annotated[Path | None, Option(
        metavar="FILE", help="Write each region's size, centre and band statistics as CSV.",
    )] = None,
    method: Annotated[Literal["merge", "scene", "mapml", "mapml-original"] | None, Option(
        help="Left out, scene for a map or other than 1 or 3 bands, and merge for a photograph.",
    )] = None,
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
    page: options.Page = None,
    as_json: options.Json = False,
    *,
    files: options.Files,
) -> None:  # fmt: skip
    """Divide a photograph or a scene into its regions."""
    from mrfseg import io
    from mrfseg.cli import planning, running
    from mrfseg.io.table import write_table
    from mrfseg.jobs.regions import job as library
    from mrfseg.jobs.regions.inputs import check_settings

    try:
        settings = check_settings(
            method,
            min_size,
            scale=scale,
            size=size,
            features=features,
            backbone=backbone,
            n_labels=n_labels,
            constants=constants,
            smoothness=smoothness,
            max_iter=max_iter,
            rng=rng,
        )
    except InputError as error:
        raise WrongCall(error) from error
    images = {"labels": output, "overlay": overlay, "means": means}
    plan = planning.plan(inputs, images, files, also_read=[mask], also_written=[table], page=page)

    def work(job: planning.Job, scan: io.Scan) -> Record:
        inside = io.read_mask(mask, scan, resample=files.resample) if mask else None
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
        plan.report.add(job, scan, found)
        return {
            "shape": found.labels.shape,
            "method": found.method,
            "count": found.count,
            "converged": found.converged,
            "regions": _rows(found) if table or as_json else [],
        }

    def write_shared(stage: running.Stage, records: list[Record]) -> None:
        if table:
            write_table(stage(table), _table(records))

    running.run(plan, work, _describe, as_json, write_shared)


def _rows(found: "Regions") -> list[Record]:
    import numpy as np

    suffixes, grid = _band_suffixes(found), found.scene.geometry
    unit = f"{grid.unit}^2" if grid.spacing and grid.unit else None
    names = ["label", "pixels", "fraction", "size", "size_unit", "row", "column"]
    names += [statistic + suffix for statistic in ("mean", "sd") for suffix in suffixes]
    columns = [found.sizes, found.sizes / found.sizes.sum(), found.volumes]
    columns += [np.full(found.count, unit), *found.centres.T]
    columns += [*found.means.T, *found.deviations.T]
    rows = zip(range(1, found.count + 1), *(column.tolist() for column in columns), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _band_suffixes(found: "Regions") -> list[str]:
    """What tells the bands' columns apart: their colours, their names, or their numbers."""
    count = found.means.shape[1]
    if count == 1:
        return [""]
    if found.method != "scene":
        return ["_red", "_green", "_blue"]
    named = found.scene.band_names and len(set(found.scene.band_names)) == count
    return [f"_{name}" for name in (named and found.scene.band_names) or range(1, count + 1)]


def _table(records: list[Record]) -> list[Record]:
    """A row for each region of each input, and one for each input that failed."""
    return [
        {"input": record["input"], **row}
        for record in records
        for row in record.get("regions", [record])
    ]


def _describe(record: Record) -> None:
    count = counted(record["count"], "region")
    show(f"{record['input']}: {sides(record['shape'])} pixels; {count} by {record['method']}")
