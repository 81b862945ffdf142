"""`mrfseg compare`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mrfseg.cli import options
from mrfseg.cli.console import Record, WrongCall, show, show_table
from mrfseg.cli.options import listed, parsed, source
from mrfseg.errors import warn
from mrfseg.jobs.segment.methods import METHODS


def _method(name: str) -> str:
    if name not in METHODS:
        raise ValueError(name)
    return name


@options.with_file_options
def compare(
    inputs: Annotated[list[Path], Argument(
        readable=False, help="One image; or its channels, with --stack.",
    )],
    output: Annotated[Path, Option("--output", "-o", metavar="F.html", help="The page.")],
    classes: options.Classes = None,
    truth: Annotated[Path | None, source("Score against these labels or polygons.")] = None,
    unscored: options.Unscored = None,
    seeds: options.Seeds = None,
    mask: options.Mask = None,
    class_field: options.ClassField = None,
    layer: options.Layer = None,
    methods: Annotated[Any, parsed(
        "--methods", "A,B", listed(_method), f"some of {','.join(METHODS)}",
        "Only these methods. Left out, all that apply.",
    )] = None,
    beta: options.Beta = None,
    refit: Annotated[bool, Option(
        "--refit/--no-refit", help="Without refitting, the methods run as published.",
    )] = True,
    as_json: options.Json = False,
    *,
    files: options.Files,
) -> None:  # fmt: skip
    """Run every method on one image, and show them side by side."""
    if files.is_batch(inputs):
        raise WrongCall("compare takes one image; if these are its channels, add --stack")
    if not (classes or seeds):
        raise WrongCall("give the number of classes (-k 3, or -k auto) or --seeds")

    from mrfseg import compare as library
    from mrfseg import io
    from mrfseg.cli import planning, running
    from mrfseg.cli.guides import Guides
    from mrfseg.io.codes import numbered_like, zero_where_unscored
    from mrfseg.metrics.scoring import default_unscored
    from mrfseg.report.conclusion import conclusion

    settings = options.given(n_classes=classes, methods=methods, beta=beta, refit=refit)
    guides = Guides(mask, seeds, class_field, layer, resample=files.resample)
    plan = planning.plan(inputs, {}, files, also_read=[truth, *guides.paths], page=output)

    from mrfseg.report.pages import compare_page  # Planning has checked for its extra.

    def work(job: planning.Job, scan: io.Scan) -> Record:
        laid, report = guides.on(scan), plan.report
        coded = laid.get("seeds")
        if truth:
            known = io.read_labels(truth, scan, **guides.reading)
            usual = default_unscored(known.data)
            known = zero_where_unscored(known, options.given(value=unscored).get("value", usual))
            if coded:
                laid["seeds"] = numbered_like(known, coded)
            laid["truth"], coded = known.data, known
        names, colours = (coded.class_names, coded.class_colours) if coded else ({}, {})
        study = library.compare(scan, progress=job.progress, **settings | laid)
        page = compare_page(study, scan, names, colours, job.name, report.command, report.warned())
        report.save(job.stage, page)
        for run in study.summary["methods"]:
            for text in run["warnings"]:
                warn(f"{run['method']}: {text}")
        return {"conclusion": conclusion(study.summary), **study.summary}

    running.run(plan, work, _describe, as_json)


def _describe(record: Record) -> None:
    runs = record["methods"]
    show(f"{record['input']}: {record['conclusion']}")
    rows = [["method", "seconds", f"differs from {runs[0]['method']}"]]
    rows += [[run["method"], f"{run['seconds']:.3f}", f"{run['differs']:.2%}"] for run in runs]
    if "differences" in record:
        rows[0] += ["accuracy", "kappa (95%)", "over ML", "significantly beats"]
        for row, run in zip(rows[1:], runs, strict=True):
            beaten = [
                test["worse"]
                for test in record["differences"]
                if test["significant"] and test["better"] == run["method"]
            ]
            gain = run["relative_improvement"]
            row += [
                f"{run['overall_accuracy']['value']:.4f}",
                "{value:.4f} ({low:.4f} to {high:.4f})".format_map(run["kappa"]),
                f"{gain:.1f}%" if gain == gain else "",
                ",".join(beaten),
            ]
    show_table(rows)
    if "differences" in record:
        show(f"  The methods disagree on {record['disputed']:.1%} of the pixels.")
    for method, reason in record["skipped"].items():
        show(f"  {method} was left out: {reason}")
