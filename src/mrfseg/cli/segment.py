"""`mrfseg segment`."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from mrfseg.cli import options, summary
from mrfseg.cli.console import Record, WrongCall
from mrfseg.cli.options import parsed, result, source
from mrfseg.jobs.segment.methods import FEATURES, METHODS, untileable
from mrfseg.models import CLASS_MODELS

if TYPE_CHECKING:
    from mrfseg.io import Header

Method = Literal[*METHODS]  # type: ignore[valid-type]
ClassModel = Literal[*CLASS_MODELS]  # type: ignore[valid-type]
Start = Literal["auto", "modes", "kmeans", "random"]
Features = Literal[*FEATURES]  # type: ignore[valid-type]
_UNKNOWN_CLASSES = 12  # Allowed for where only the pixels can tell.


def _variance(text: str) -> float | str:
    return text if text in ("auto", "class", "shared") else options.positive(text)


def _names(text: str) -> dict[int, str]:
    pairs = (re.fullmatch(r"\s*(?:(\d+)=)?(.*)", entry, re.DOTALL) for entry in text.split(","))
    return {int(pair[1] or place): pair[2].strip() for place, pair in enumerate(pairs, 1) if pair}


@partial(options.with_file_options, takes_all=True)
def segment(
    *,
    inputs: Annotated[list[Path] | None, Argument(
        readable=False, help="Images, or folders of slices or DICOM.",
    )] = None,
    output: options.Output,
    manifest: Annotated[Path | None, source(
        "A CSV of inputs, with the columns image and any of name, mask, seeds and priors.",
    )] = None,
    resume: Annotated[bool, Option(
        "--resume", help="Skip the manifest's rows that are done and unchanged.",
    )] = False,
    classes: options.Classes = None,
    method: Annotated[Method | None, Option(help="Left out, the one that measures best.")] = None,
    class_model: Annotated[ClassModel | None, Option(
        help="How each class's values are spread. Left out, gaussian.",
    )] = None,
    beta: options.Beta = None,
    mask: Annotated[Path | None, source(
        "Work only where this is marked; or auto, for the sample without the air around it.",
    )] = None,
    seeds: options.Seeds = None,
    features: Annotated[Features | None, Option(
        help="What to learn from the seeds. Left out, they choose between values and texture.",
    )] = None,
    backbone: options.Backbone = None,
    class_field: options.ClassField = None,
    layer: options.Layer = None,
    class_names: Annotated[Any, parsed(
        "--class-names", "A,B", _names, "names",
        "Names for labels 1, 2, ..., or pairs such as 10=water,20=forest.",
    )] = None,
    priors: Annotated[list[Path] | None, source("An atlas; or repeat, one per class.")] = None,
    model: Annotated[Path | None, source("Use the classes that --save-model wrote.")] = None,
    shared_model: Annotated[bool, Option(
        "--shared-model", help="Fit one model to a whole batch, so that its classes agree.",
    )] = False,
    bias_field: Annotated[bool, Option("--bias-field", help="Fit a smooth gain field.")] = False,
    min_size: Annotated[int | None, Option(
        min=0, metavar="N", help="Merge regions of fewer pixels into their surroundings.",
    )] = None,
    refit: Annotated[bool | None, Option(
        "--refit/--no-refit", help="Refit the classes to the labels; a model's are kept.",
    )] = None,
    max_iter: Annotated[int | None, Option(min=1, metavar="N", help="The most iterations.")] = None,
    connectivity: Annotated[int | None, Option(
        min=1, max=3, metavar="N", help="Neighbours: 1 by sides, 2 and 3 by diagonals too.",
    )] = None,
    start: Annotated[Start | None, Option(help="How the classes are first placed.")] = None,
    variance: Annotated[Any, parsed(
        "--variance", "auto|class|shared|V", _variance, "auto, class, shared or a positive number",
        "A variance for each class, one for all, or fixed.",
    )] = None,
    paths: Annotated[int | None, Option(min=1, metavar="N", help="Paths kept by pcvt.")] = None,
    rng: Annotated[int | None, Option(min=0, metavar="N", help="The random seed.")] = None,
    probabilities: Annotated[str | None, result(
        "Write each class's probability. With {} or {name} in the name, a file for each.",
    )] = None,
    fractions: Annotated[str | None, result("Write each class's share of mixed pixels.")] = None,
    field: Annotated[str | None, result("Write the gain field (implies --bias-field).")] = None,
    corrected: Annotated[str | None, result("Write the image divided by that field.")] = None,
    table: Annotated[Path | None, Option(
        metavar="FILE", help="Write class sizes and means as CSV. A batch gets summary.csv.",
    )] = None,
    profile: Annotated[Path | None, Option(
        metavar="FILE", help="Write each class's share of every slice as CSV.",
    )] = None,
    profile_axis: Annotated[int | None, Option(
        min=0, max=2, metavar="N", help="The axis of --profile. Left out, z, or a picture's rows.",
    )] = None,
    save_model: Annotated[Path | None, Option(metavar="FILE", help="Write the classes.")] = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    page: options.Page = None,
    as_json: options.Json = False,
    files: options.Files,
) -> None:  # fmt: skip
    """Label each pixel of an image with one of a few classes."""
    is_batch = bool(manifest) or files.is_batch(inputs or ())
    if bool(inputs) == bool(manifest):
        raise WrongCall("give either images or a --manifest that lists them")
    if manifest and files.stack:
        raise WrongCall("in a manifest, list the images to stack in one row, and drop --stack")
    if resume and not manifest:
        raise WrongCall("--resume needs a --manifest")
    if shared_model and model:
        raise WrongCall("--shared-model fits a model, and --model gives one: drop one of them")
    if save_model and is_batch and not shared_model:
        raise WrongCall("--save-model needs one model: add --shared-model, or give one input")

    from mrfseg.cli import large, planning, running, study, watching
    from mrfseg.cli.guides import Guides
    from mrfseg.cli.manifest import read_manifest
    from mrfseg.cli.naming import is_bids, output_stems
    from mrfseg.cli.segmenting import Segmenter
    from mrfseg.io import Scan
    from mrfseg.io.table import write_table
    from mrfseg.models.model import Model

    guides = Guides(mask, seeds, class_field, layer, priors or (), files.resample)
    rows = read_manifest(manifest, guides) if manifest else []
    is_guided = any(g.seeds or g.priors for g in (guides, *(r.guides for r in rows if r.guides)))
    if not (classes or model or is_guided):
        raise WrongCall(
            "give the number of classes (-k 3, or -k auto), --seeds, --priors or --model"
        )
    settings = options.given(
        n_classes=classes, method=method, class_model=class_model, beta=beta, features=features,
        backbone=backbone, class_names=class_names, min_size=min_size, refit=refit,
        bias_field=bias_field or bool(field or corrected) or None, max_iter=max_iter,
        connectivity=connectivity, start=start, variance=variance, n_paths=paths, rng=rng,
    )  # fmt: skip
    extras = options.given(
        probabilities=probabilities, fractions=fractions, bias_field=field, corrected=corrected
    )
    table = table or (Path(output, "summary.csv") if is_batch else None)
    is_derivative = any(is_bids(stems["labels"]) for stems in output_stems(rows, ["labels"]))
    bids_files = study.bids_files(Path(output)) if is_derivative else []
    receipts, is_shared = study.Receipts(Path(output)), shared_model and is_batch
    resume = resume and receipts.folder.is_dir()
    plan = planning.plan(
        inputs or (),
        {"labels": output, **extras},
        replace(files, overwrite=files.overwrite or resume),  # The receipts then judge each row.
        rows=rows,
        floats=extras,
        also_read=[manifest, model, *guides.paths],
        also_written=[table, profile, save_model, *bids_files],
        page=page,
        by_window=not files.every,
    )
    axis = ("Z" if profile_axis is None else profile_axis) if profile else None
    for job in plan.jobs:
        job.guides = job.guides if manifest else guides
        if job.header and job.is_film:
            job.guides = job.guides.for_film(job.header)
    if manifest:
        study.check_rows(plan.jobs, not (classes or model or is_shared), is_shared)
        receipts.fingerprint(
            plan, [settings, files.reading, sorted(files.every), axis], model, is_shared
        )
        if resume:
            receipts.skip_what_is_done(plan, files.overwrite)
    if model and plan.has_work:
        settings["model"] = Model.load(model)

    obstacle = _obstacle_to_tiles(settings, is_shared, files.every)
    # Where tiles are no way out and no cap was promised, refuse only what surely cannot fit.
    soft = bool(memory or not obstacle)
    seeded = any(job.guides.seeds for job in plan.jobs)
    atlas = any(job.guides.priors for job in plan.jobs)
    limits = large.Limits(memory, scheduler)
    limits.choose(plan, partial(_pixel_bytes, settings, seeded, atlas, soft), files.overwrite)
    if obstacle and (tiled := [job.name for job in plan.jobs if job.tiled]):
        raise WrongCall(f"{tiled[0]} has to be labelled tile by tile, and {obstacle}")
    segmenter = Segmenter(plan, settings, axis)

    def work(job: planning.Job, scan: Scan) -> Record:
        record = (segmenter.frames if files.every else segmenter.image)(job, scan)
        if manifest:
            receipts.keep(job, record)
        return record

    def write_shared(stage: running.Stage, records: list[Record]) -> None:
        lines = summary.table_rows(records, {row.title: row.notes for row in rows})
        if manifest:
            receipts.keep_shared(stage, plan.shared)
        if table:
            write_table(stage(table), lines)
        if profile:
            write_table(stage(profile), summary.profile_rows(records))
        if save_model and segmenter.model:
            segmenter.model.save(stage(save_model))
        if bids_files and any("label" in line for line in lines):
            study.write_bids_files(stage, bids_files, lines)

    with limits.applied(plan):
        if is_shared and plan.has_work:
            watching.watched(segmenter.share_model, plan)
        running.run(plan, work, summary.describe_segmentation, as_json, write_shared)


def _obstacle_to_tiles(settings: Record, shared_model: bool, every: Collection[str]) -> str | None:
    if every:
        return f"--{min(every)} all needs each frame in memory; label them one by one"
    if shared_model:
        return "--shared-model needs each image in memory; use --save-model on one of them"
    gain, min_size = settings.get("bias_field", False), settings.get("min_size", 0)
    method = settings.get("method") or getattr(settings.get("model"), "method", None)
    return untileable(method, gain, min_size)


def _pixel_bytes(settings: Record, seeded: bool, atlas: bool, soft: bool, header: "Header") -> int:
    from mrfseg.jobs.segment.settings import Settings

    is_counted = "model" in settings or isinstance(settings.get("n_classes"), int)
    return Settings.of(**settings).pixel_bytes(
        len(header.geometry.shape),
        header.channels,
        seeded,
        0 if is_counted else _UNKNOWN_CLASSES,
        soft,
        atlas=atlas,
    )
