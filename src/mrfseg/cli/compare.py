"""`mrfseg compare`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Argument, Option

from mrfseg.cli.console import WrongCall, show, show_table, warn
from mrfseg.cli.options import ClassField, Files, Json, Layer, parsed, with_file_options
from mrfseg.cli.report import Report
from mrfseg.cli.score import _number_or_none, _numbered_like
from mrfseg.cli.segment import Method, _count, _Guides, _source

if TYPE_CHECKING:
    from mrfseg.io import Scan

Record = dict[str, Any]


@with_file_options
def compare(
    inputs: Annotated[list[Path], Argument(
        readable=False, help="One image; or its channels, with --stack.",
    )],
    output: Annotated[Path, Option("--output", "-o", metavar="F.html", help="The page.")],
    classes: Annotated[str | None, Option(
        "--classes", "-k", metavar="N|auto", help="How many classes. Seeds say.",
    )] = None,
    truth: Annotated[Path | None, _source("Score against these labels or polygons.")] = None,
    unscored: Annotated[str, Option(
        metavar="N|none", help="The truth's value to leave out.",
    )] = "0",
    seeds: Annotated[Path | None, _source("Marked pixels or polygons of each class.")] = None,
    mask: Annotated[Path | None, _source("Segment only where this is marked.")] = None,
    class_field: ClassField = None,
    layer: Layer = None,
    methods: Annotated[str | None, Option(
        metavar="A,B", help="Only these methods. Left out, all that apply.",
    )] = None,
    beta: Annotated[float | None, Option(
        metavar="B", help="Smoothing for the Potts methods. Left out, each estimates it.",
    )] = None,
    refit: Annotated[bool, Option(
        "--refit/--no-refit", help="Without refitting, the methods run as published.",
    )] = True,
    as_json: Json = False,
    *,
    files: Files,
) -> None:  # fmt: skip
    """Run every method on one image, and show them side by side."""
    if len(inputs) > 1 and not files.stack:
        raise WrongCall("compare takes one image; if these are its channels, add --stack")
    if not (classes or seeds):
        raise WrongCall("give the number of classes (-k 3, or -k auto) or --seeds")
    if beta is not None and not 0 <= beta < float("inf"):
        raise WrongCall(f"--beta must be zero or more, not {beta}")
    options: Record = {"beta": beta, "refit": refit}
    if classes:
        options["n_classes"] = parsed("-k", classes, _count, "a number from 1, or auto")
    if methods:
        expected = f"some of {','.join(get_args(Method))}"
        options["methods"] = parsed("--methods", methods, _methods, expected)
    left_out = parsed("--unscored", unscored, _number_or_none, "a whole number or none")
    report = Report(output)

    from mrfseg import io
    from mrfseg.cli import planning, running

    plan = planning.plan(inputs, {}, files, also_read=[truth, seeds, mask], also_written=[output])

    def work(job: planning.Job, scan: "Scan") -> Record:
        from mrfseg.jobs import compare as library
        from mrfseg.report.pages import compare_page

        laid = _Guides(mask, seeds, [], class_field, layer).on(scan)
        names = laid.pop("class_names", {})
        if truth:
            read = io.read_labels(truth, scan, class_field=class_field, layer=layer)
            known = _zero_where_unscored(read, left_out)
            if seeds:
                laid["seeds"] = _numbered_like(known, io.Scan(laid["seeds"], class_names=names))
            laid["truth"], names = known.data, known.class_names
        study = library.compare(scan, progress=job.progress, **options | laid)
        page = compare_page(study, scan, names, job.name, report.command, report.warned())
        report.save(job.stage, page)
        for run in study.summary["methods"]:
            for text in run["warnings"]:
                warn(f"{run['method']}: {text}")
        return {"outputs": {"page": str(output)}, **study.summary}

    running.finish(plan, running.run(plan, work), as_json, _describe)


def _methods(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    if {*names} - {*get_args(Method)}:
        raise ValueError(text)
    return names


def _zero_where_unscored(truth: "Scan", unscored: int | None) -> "Scan":
    """Where the truth's 0 is a class, all its codes move up by one, as labels start at 1."""
    if unscored == 0:
        return truth
    shift = int(not truth.data.all())
    codes = (truth.data.astype("i8") + shift) * (truth.data != unscored)
    names = {code + shift: name for code, name in truth.class_names.items()}
    return replace(truth, data=codes, class_names=names)


def _describe(record: Record) -> None:
    runs = record["methods"]
    show(f"{record['input']}: the methods disagree on {record['disputed']:.1%} of the pixels")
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
    for method, reason in record["skipped"].items():
        show(f"  {method} was left out: {reason}")
    show(f"  wrote {record['outputs']['page']}")
