"""`mrfseg segment`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from mrfseg.cli import options, summary
from mrfseg.cli.console import FAILURES, Record, WrongCall, warn
from mrfseg.cli.options import parsed, result, source
from mrfseg.jobs.segment.methods import METHODS, pixel_bytes, untileable
from mrfseg.models import CLASS_MODELS

if TYPE_CHECKING:
    from mrfseg.io import Header

Method = Literal[*METHODS]  # type: ignore[valid-type]
ClassModel = Literal[*CLASS_MODELS]  # type: ignore[valid-type]
Start = Literal["auto", "modes", "kmeans", "random"]
_UNKNOWN_CLASSES = 12  # Allowed for where only the pixels can tell.


def _variance(text: str) -> float | str:
    return text if text in ("auto", "class", "shared") else options.positive(text)


def _names(text: str) -> dict[int, str]:
    pairs = (re.fullmatch(r"\s*(?:(\d+)=)?(.*)", entry, re.DOTALL) for entry in text.split(","))
    return {int(pair[1] or place): pair[2].strip() for place, pair in enumerate(pairs, 1) if pair}


@options.with_file_options
def segment(
    inputs: options.Inputs,
    output: options.Output,
    classes: options.Classes = None,
    method: Annotated[Method | None, Option(help="Left out, the one that measures best.")] = None,
    class_model: Annotated[ClassModel | None, Option(
        help="How each class's values are spread. Left out, gaussian.",
    )] = None,
    beta: options.Beta = None,
    mask: options.Mask = None,
    seeds: options.Seeds = None,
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
    probabilities: Annotated[str | None, result("Write each class's probability.")] = None,
    fractions: Annotated[str | None, result("Write each class's share of mixed pixels.")] = None,
    field: Annotated[str | None, result("Write the gain field (implies --bias-field).")] = None,
    corrected: Annotated[str | None, result("Write the image divided by that field.")] = None,
    table: Annotated[Path | None, Option(
        metavar="FILE", help="Write class sizes and means as CSV. A batch gets summary.csv.",
    )] = None,
    save_model: Annotated[Path | None, Option(metavar="FILE", help="Write the classes.")] = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    page: options.Page = None,
    as_json: options.Json = False,
    *,
    files: options.Files,
) -> None:  # fmt: skip
    """Label each pixel of an image with one of a few classes."""
    is_batch = files.is_batch(inputs)
    if not (classes or seeds or priors or model):
        raise WrongCall(
            "give the number of classes (-k 3, or -k auto), --seeds, --priors or --model"
        )
    if shared_model and (seeds or priors or model):
        raise WrongCall("--shared-model finds its own classes: drop --seeds, --priors and --model")
    if save_model and is_batch and not shared_model:
        raise WrongCall("--save-model needs one model: add --shared-model, or give one input")

    from mrfseg import api
    from mrfseg.cli import large, planning, running, startup, watching
    from mrfseg.cli.guides import Guides
    from mrfseg.errors import InputError
    from mrfseg.io import Scan
    from mrfseg.io.table import write_table
    from mrfseg.jobs.inputs import checked_scene
    from mrfseg.jobs.segment.pooling import Pool
    from mrfseg.jobs.segment.settings import Settings
    from mrfseg.models.model import Model

    settings = options.given(
        n_classes=classes, method=method, class_model=class_model, beta=beta,
        class_names=class_names, bias_field=bias_field or bool(field or corrected) or None,
        min_size=min_size, refit=refit, max_iter=max_iter, connectivity=connectivity, start=start,
        variance=variance, n_paths=paths, rng=rng,
    )  # fmt: skip
    extras = options.given(
        probabilities=probabilities, fractions=fractions, bias_field=field, corrected=corrected
    )
    guides = Guides(mask, seeds, class_field, layer, priors or (), files.resample)
    table = table or (Path(output, "summary.csv") if is_batch else None)
    plan = planning.plan(
        inputs,
        {"labels": output, **extras},
        files,
        floats=extras,
        also_read=[model, *guides.paths],
        also_written=[table, save_model],
        page=page,
        by_window=True,
    )
    if model and plan.has_work:
        settings["model"] = Model.load(model)
    obstacle = _obstacle_to_tiles(settings, shared_model and is_batch)
    # Where tiles are no way out and no cap was promised, refuse only what surely cannot fit.
    soft = bool(memory or not obstacle)
    limits = large.Limits(memory, scheduler)
    limits.choose(plan, lambda header: _pixel_bytes(settings, header, soft), files.overwrite)
    if obstacle and any(job.tiled for job in plan.jobs):
        raise WrongCall(f"an input has to be labelled tile by tile, and {obstacle}")

    def fit_shared_model() -> Model:
        startup.load_numba()
        pool = Pool()
        for job in plan.jobs:
            try:
                if job.header:
                    scan = job.header.read()
                    pool.add(checked_scene(scan, mask=guides.on(scan).get("mask")))
            except InputError as error:
                job.fail(error if job.name in str(error) else InputError(f"{job.name}: {error}"))
            except FAILURES as error:
                job.fail(error)
        return pool.model(Settings.of(**settings))

    def work(job: planning.Job, scan: Scan) -> Record:
        laid = guides.on(scan)
        if marks := laid.get("seeds"):
            laid |= {"seeds": marks.data, "class_names": marks.class_names}
        if job.tiled:
            laid = {name: job.tiled.unpacked(guide) for name, guide in laid.items()}
        if names := laid.pop("class_names", {}) | settings.get("class_names", {}):
            laid["class_names"] = names
        found: Any = api.segment(scan, **settings | laid, progress=job.progress)
        if job.tiled:
            kinds = [*job.outputs, "uncertainty"] if page else [*job.outputs]
            found = found.finished(*job.tiled.finish(found.work, kinds))
        record = found.summary()
        if not record["converged"]:
            warn(f"not converged after {record['iterations']} iterations; see --max-iter")
        names = {entry["label"]: entry["name"] for entry in record["classes"] if entry["name"]}
        colours = marks.class_colours if marks else {}
        planes = [names.get(code, f"class {code}") for code in found.classes.tolist()]
        job.write("labels", found.labels, scan, class_names=names, class_colours=colours)
        for kind in extras:
            bands = {"bias_field": None, "corrected": scan.band_names}.get(kind, planes)
            job.write(kind, getattr(found, kind), scan, band_names=bands)
        plan.report.add(job, scan, found, strokes=marks)
        if not is_batch:
            settings["model"] = found.model
        return record

    def write_shared(stage: running.Stage, records: list[Record]) -> None:
        if table:
            write_table(stage(table), summary.table_rows(records))
        if save_model:
            settings["model"].save(stage(save_model))

    with limits.applied(plan):
        if shared_model and is_batch and plan.has_work:
            settings["model"] = watching.watched(fit_shared_model, plan)
            for fitted in ("n_classes", "start", "variance", "refit"):
                settings.pop(fitted, None)
        running.run(plan, work, summary.describe_segmentation, as_json, write_shared)


def _chosen(settings: Record, name: str) -> Any:
    return settings.get(name) or getattr(settings.get("model"), name, None)


def _obstacle_to_tiles(settings: Record, shared_model: bool) -> str | None:
    if shared_model:
        return "--shared-model needs each image in memory; use --save-model on one of them"
    gain, min_size = settings.get("bias_field", False), settings.get("min_size", 0)
    return untileable(_chosen(settings, "method"), gain, min_size)


def _pixel_bytes(settings: Record, header: "Header", soft: bool) -> int:
    model, asked = settings.get("model"), settings.get("n_classes")
    classes = len(model.classes) if model else asked
    return pixel_bytes(
        len(header.geometry.shape),
        header.channels,
        classes if isinstance(classes, int) else _UNKNOWN_CLASSES,
        _chosen(settings, "method"),
        _chosen(settings, "connectivity"),
        soft,
    )
