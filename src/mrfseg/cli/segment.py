"""`mrfseg segment`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from mrfseg.cli import summary
from mrfseg.cli.console import WrongCall, warn
from mrfseg.cli.large import Limits, Memory, Scheduler
from mrfseg.cli.options import (
    ClassField,
    Files,
    Inputs,
    Json,
    Layer,
    Output,
    parsed,
    positive,
    with_file_options,
)
from mrfseg.cli.report import Report, ReportFile
from mrfseg.jobs.methods import METHODS
from mrfseg.models import CLASS_MODELS

if TYPE_CHECKING:
    from mrfseg.cli.large import Tiled
    from mrfseg.cli.planning import Plan
    from mrfseg.io import Header, Scan
    from mrfseg.jobs.result import Segmentation

Method = Literal[*METHODS]  # type: ignore[valid-type]
ClassModel = Literal[*CLASS_MODELS]  # type: ignore[valid-type]
Start = Literal["auto", "modes", "kmeans", "random"]


def _source(help: str) -> Any:
    return Option(metavar="FILE", readable=False, help=help)


def _result(help: str, *names: str) -> Any:
    return Option(*names, metavar="PATH", help=help)


@with_file_options
def segment(
    inputs: Inputs,
    output: Output,
    classes: Annotated[str | None, Option(
        "--classes", "-k", metavar="N|auto", help="How many classes. Seeds, priors or a model say.",
    )] = None,
    method: Annotated[Method | None, Option(help="Left out, the one that measures best.")] = None,
    class_model: Annotated[ClassModel | None, Option(
        help="How each class's values are spread. Left out, gaussian.",
    )] = None,
    beta: Annotated[float | None, Option(
        metavar="B", help="Smoothing, in nats per unlike pair. Left out, it is estimated.",
    )] = None,
    mask: Annotated[Path | None, _source("Segment only where this is marked.")] = None,
    seeds: Annotated[Path | None, _source("Marked pixels or polygons of each class.")] = None,
    class_field: ClassField = None,
    layer: Layer = None,
    class_names: Annotated[str | None, Option(
        metavar="A,B", help="Names for labels 1, 2, ..., or pairs such as 10=water,20=forest.",
    )] = None,
    priors: Annotated[list[Path] | None, _source("An atlas; or repeat, one per class.")] = None,
    model: Annotated[Path | None, _source("Use the classes that --save-model wrote.")] = None,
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
    variance: Annotated[str | None, Option(
        metavar="auto|class|shared|V", help="A variance for each class, one for all, or fixed.",
    )] = None,
    paths: Annotated[int | None, Option(min=1, metavar="N", help="Paths kept by pcvt.")] = None,
    rng: Annotated[int | None, Option(min=0, metavar="N", help="The random seed.")] = None,
    probabilities: Annotated[str | None, _result("Write each class's probability.")] = None,
    fractions: Annotated[str | None, _result("Write each class's share of mixed pixels.")] = None,
    field: Annotated[str | None, _result("Write the gain field (implies --bias-field).")] = None,
    corrected: Annotated[str | None, _result("Write the image divided by that field.")] = None,
    table: Annotated[Path | None, Option(
        metavar="FILE", help="Write class sizes and means as CSV. A batch gets summary.csv.",
    )] = None,
    save_model: Annotated[Path | None, Option(metavar="FILE", help="Write the classes.")] = None,
    memory: Memory = None,
    scheduler: Scheduler = None,
    report_file: ReportFile = None,
    as_json: Json = False,
    *,
    files: Files,
) -> None:  # fmt: skip
    """Label each pixel of an image with one of a few classes."""
    several = len(inputs) > 1 and not files.stack
    if not (classes or seeds or priors or model):
        raise WrongCall(
            "give the number of classes (-k 3, or -k auto), --seeds, --priors or --model"
        )
    if beta is not None and not 0 <= beta < float("inf"):
        raise WrongCall(f"--beta must be zero or more, not {beta}")
    if shared_model and (seeds or priors or model):
        raise WrongCall("--shared-model finds its own classes: drop --seeds, --priors and --model")
    if save_model and several and not shared_model:
        raise WrongCall("--save-model needs one model: add --shared-model, or give one input")
    given = {
        "n_classes": classes and parsed("-k", classes, _count, "a number from 1, or auto"),
        "variance": variance and parsed("--variance", variance, _variance, _VARIANCES),
        "class_names": class_names and parsed("--class-names", class_names, _names, "names"),
        "bias_field": bias_field or bool(field or corrected) or None,
        "method": method,
        "class_model": class_model,
        "beta": beta,
        "min_size": min_size,
        "refit": refit,
        "max_iter": max_iter,
        "connectivity": connectivity,
        "start": start,
        "n_paths": paths,
        "rng": rng,
    }
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    guides = _Guides(mask, seeds, priors or [], class_field, layer)
    limits = Limits.parse(memory, scheduler)

    from mrfseg.cli import planning, pooling, running
    from mrfseg.io.table import write_table

    extras = {
        "probabilities": probabilities,
        "fractions": fractions,
        "bias_field": field,
        "corrected": corrected,
    }
    targets = {kind: planning.Target(place, floats=True) for kind, place in extras.items()}
    table = table or (Path(output, "summary.csv") if several else None)
    report = Report(report_file, several)
    plan = planning.plan(
        inputs,
        {"labels": planning.Target(output), **targets},
        files,
        also_read=[mask, seeds, model, *guides.priors],
        also_written=[table, save_model, report_file],
        by_window=True,
    )
    usable = any(job.header for job in plan.jobs)
    if model and usable:
        from mrfseg.models.model import Model

        options["model"] = Model.load(model)
    _choose_tiles(plan, limits, options, shared_model and several, files.overwrite)

    def fit_shared_model() -> Any:
        sample = pooling.pooled(plan.jobs, lambda scan: guides.on(scan).get("mask"))
        running.announce_compiling()
        # A gain field belongs to one input, not to tiles from many.
        return _segment(sample, **options | {"bias_field": False, "min_size": 0}).model

    if shared_model and several and usable:
        with limits.applied(plan):
            options["model"] = running.watched(fit_shared_model, plan)
        for fitted in ("n_classes", "start", "variance", "refit"):
            options.pop(fitted, None)

    def work(job: planning.Job, scan: "Scan") -> running.Record:
        laid = guides.on(scan)
        if names := laid.pop("class_names", {}) | options.get("class_names", {}):
            laid["class_names"] = names
        images = [kind for kind in ("labels", *extras) if kind in job.outputs]
        if job.tiled:
            images += ["uncertainty"] if report_file else []
            result = _segment_by_tiles(job.tiled, images, scan, options, laid)
        else:
            result = _segment(scan, **options | laid, progress=job.progress)
        record = _record(result.summary(), scan)
        if not record["converged"]:
            warn(f"not converged after {record['iterations']} iterations; see --max-iter")
        names = {entry["label"]: entry["name"] for entry in record["classes"] if entry["name"]}
        planes = [names.get(code, f"class {code}") for code in result.classes.tolist()]
        job.write("labels", result.labels, scan, class_names=names)
        for kind in extras.keys() & job.outputs.keys():
            bands = {"bias_field": None, "corrected": scan.band_names}.get(kind, planes)
            job.write(kind, getattr(result, kind), scan, band_names=bands)
        report.add(job, scan, result)
        if not several:
            options["model"] = result.model
        return record

    def write_shared(stage: running.Stage, records: list[running.Record]) -> None:
        report.write(stage, records)
        if table:
            write_table(stage(table), summary.table_rows(records))
        if save_model:
            options["model"].save(stage(save_model))

    with limits.applied(plan):
        records = running.run(plan, work, write_shared)
    running.finish(plan, records, as_json, summary.describe, [table, save_model, report_file])


@dataclass
class _Guides:
    """The files that steer a segmentation."""

    mask: Path | None
    seeds: Path | None
    priors: list[Path]
    class_field: str | None
    layer: str | None

    def on(self, scan: "Scan") -> dict[str, Any]:
        """Their arrays on this scan's grid, as keywords for `mrfseg.segment`."""
        from mrfseg import io

        laid: dict[str, Any] = {}
        if self.mask:
            laid["mask"] = io.read_mask(self.mask, scan)
        if self.seeds:
            seeds = io.read_seeds(self.seeds, scan, class_field=self.class_field, layer=self.layer)
            laid |= {"seeds": seeds.data, "class_names": seeds.class_names}
        if self.priors:
            laid["priors"] = io.read_planes(self.priors, scan).data
        return laid


def _segment(scan: "Scan", **options: Any) -> "Segmentation":
    # Imported here, so that a file is refused without waiting for Numba.
    from mrfseg.jobs import segment as library

    return library.segment(scan, **options)


def _segment_by_tiles(
    run: "Tiled", kinds: list[str], scan: "Scan", options: dict[str, Any], laid: dict[str, Any]
) -> "Segmentation":
    from mrfseg.tiled.segment import segment as library

    laid = {name: run.unpacked(guide, scan) for name, guide in laid.items()}
    result: Any = library(scan, **options | laid, progress=run.job.progress)
    arrays, result.tallies = run.finish(result.work, kinds)
    vars(result).update(arrays)
    return result


def _choose_tiles(
    plan: "Plan", limits: Limits, options: dict[str, Any], shared_model: bool, overwrite: bool
) -> None:
    from mrfseg.tiled.needs import UNKNOWN_CLASSES, segment_bytes, untileable

    model, asked = options.get("model"), options.get("n_classes")
    classes = len(model.classes) if model else asked if isinstance(asked, int) else UNKNOWN_CLASSES
    method, connectivity = (
        options.get(name) or getattr(model, name, None) for name in ("method", "connectivity")
    )
    problem = untileable(method, options.get("bias_field", False), options.get("min_size", 0))
    if shared_model:
        problem = "--shared-model needs each image in memory; use --save-model on one of them"

    def pixel_bytes(header: "Header") -> int:
        ndim = len(header.geometry.shape)
        most = segment_bytes(ndim, header.channels, classes, method, connectivity)
        # Where tiles are no way out and no cap was promised, refuse only what surely cannot fit.
        return most // 3 if problem and not limits.memory else most

    limits.choose(plan, pixel_bytes, overwrite)
    if problem and any(job.tiled for job in plan.jobs):
        raise WrongCall(f"an input has to be labelled tile by tile, and {problem}")


def _record(found: dict[str, Any], scan: "Scan") -> dict[str, Any]:
    shape = scan.geometry.shape
    return {
        "shape": shape,
        "spacing": scan.spacing,
        "size_unit": f"{scan.unit}^{len(shape)}" if scan.spacing and scan.unit else None,
        "band_names": scan.band_names,
        **found,
    }


_VARIANCES = "auto, class, shared or a positive number"


def _count(text: str) -> int | str:
    return text if text == "auto" else int(positive(str(int(text))))


def _variance(text: str) -> float | str:
    return text if text in ("auto", "class", "shared") else positive(text)


def _names(text: str) -> dict[int, str]:
    pairs = (re.fullmatch(r"\s*(?:(\d+)=)?(.*)", entry, re.DOTALL) for entry in text.split(","))
    return {int(pair[1] or place): pair[2].strip() for place, pair in enumerate(pairs, 1) if pair}
