"""`mrfseg score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from mrfseg.cli import options
from mrfseg.cli.console import Record, WrongCall, show, show_json, show_table
from mrfseg.cli.options import source

if TYPE_CHECKING:
    import numpy as np

    from mrfseg.io import Scan


_MOST_CLASSES_SHOWN = 20
_GAIN_WORTH_A_HINT = 0.05
_SIGNIFICANCE = 0.05


def score(
    labels: Annotated[Path, Argument(readable=False, help="The result to score.")],
    truth: Annotated[list[Path], source("Labels, polygons or Berkeley .mat; one or more.")],
    baseline: Annotated[Path | None, source("Another result, to test the difference from.")] = None,
    match: Annotated[Literal["one-to-one", "many-to-one"] | None, Option(
        help="Pair the result's classes with the truth's first.",
    )] = None,
    regions: Annotated[bool, Option(
        "--regions", help="Region scores only, as with several truths.",
    )] = False,
    unscored: options.Unscored = None,
    block_size: Annotated[int | None, Option(
        min=1, metavar="N", help="The side of the bootstrap's blocks, in pixels.",
    )] = None,
    pick: Annotated[int | None, Option(
        min=0, metavar="N", help="Which result of a .mat file to score, from 0.",
    )] = None,
    class_field: options.ClassField = None,
    layer: options.Layer = None,
    as_json: options.Json = False,
) -> None:  # fmt: skip
    """Score labels against a truth: accuracy, kappa and Dice, and PRI, VoI and covering."""
    from mrfseg import io, metrics
    from mrfseg.io.codes import numbered_like

    regions = regions or len(truth) > 1 or _is_matlab(truth[0])
    if regions and (match or block_size):
        raise WrongCall("--match and --block-size are for classes, and these are scored as regions")
    left_out = options.given(unscored=unscored).get("unscored", None if regions else 0)

    def read(path: Path, like: io.Scan | None, **polygons: Any) -> list[io.Scan]:
        if not _is_matlab(path):
            return [io.read_labels(path, like, **polygons)]
        from mrfseg.io.berkeley import read_segmentations

        return read_segmentations(path)

    scans = [_picked(read(labels, None), pick)]
    if baseline:
        scans.append(_picked(read(baseline, scans[0]), pick))
    truths = [
        scan
        for path in truth
        for scan in read(path, scans[0], class_field=class_field, layer=layer)
    ]

    record: Record = {"labels": labels, "truths": len(truths)}
    if not regions:
        results = [numbered_like(truths[0], scan) for scan in scans]
        record |= _class_scores(truths[0], results, block_size, match=match, unscored=left_out)
    true_regions = [scan.data for scan in truths]
    region_scores = [
        metrics.region_scores(true_regions, scan.data, unscored=left_out)._asdict()
        for scan in scans
    ]
    record |= region_scores[0]
    if baseline:
        record["baseline"] = {"labels": baseline, **record.get("baseline", {}), **region_scores[1]}
    (show_json if as_json else _describe)(record)


def _is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _picked(scans: "list[Scan]", pick: int | None) -> "Scan":
    if len(scans) == 1:
        return scans[0]
    if pick is None or pick >= len(scans):
        path, last = scans[0].sources[0], len(scans) - 1
        raise WrongCall(f"{path}: it holds several results; --pick takes 0 to {last}")
    return scans[pick]


def _class_scores(
    truth: "Scan", results: "list[np.ndarray]", block_size: int | None, **rules: Any
) -> Record:
    from mrfseg import metrics

    found = metrics.agreement(truth.data, results[0], **rules)
    intervals = metrics.bootstrap(truth.data, results[0], block_size=block_size, **rules)
    classes, pixels = found.classes.tolist(), int(found.confusion.sum())
    notes = []
    answered = found.classes != rules["unscored"]
    if missing := found.confusion[:, ~answered].sum():
        notes.append(f"{missing:,} scored pixels have the label {rules['unscored']}: all errors.")
    if (found.confusion.sum(axis=1) > 0).sum() == 1 and pixels < truth.data.size:
        notes.append("The truth has one scored class. For a binary mask, add --unscored none.")
    best_possible = found.confusion[:, answered].max(axis=0).sum() / pixels
    if not rules["match"] and best_possible > found.overall_accuracy + _GAIN_WORTH_A_HINT:
        notes.append("The classes may be numbered differently from the truth's: see --match.")
    record = {
        "scored_pixels": pixels,
        "unscored_pixels": truth.data.size - pixels,
        "overall_accuracy": found.overall_accuracy,
        "kappa": found.kappa,
        "kappa_se": found.kappa_se,
        "kappa_interval": found.kappa_interval(),
        "bootstrap": {
            "overall_accuracy": intervals.overall_accuracy[1:],
            "kappa": intervals.kappa[1:],
            "blocks": intervals.blocks,
        },
        "classes": classes,
        "class_names": [truth.class_names.get(code) for code in classes],
        "dice": found.dice.tolist(),
        "confusion": found.confusion.tolist(),
        "matching": found.matching,
        "notes": notes,
    }
    if len(results) > 1:
        before = metrics.agreement(truth.data, results[1], **rules)
        gain = metrics.compare(truth.data, *results, block_size=block_size, **rules)
        record["relative_improvement"] = gain.relative_improvement
        record["baseline"] = {"overall_accuracy": before.overall_accuracy, "kappa": before.kappa}
        record["difference"] = {
            "overall_accuracy": gain.overall_accuracy._asdict(),
            "kappa": gain.kappa._asdict(),
            "p_value": gain.p_value,
        }
    return record


def _describe(record: Record) -> None:
    if "classes" in record:
        _describe_classes(record)
    else:
        show(f"{record['labels']}: against {record['truths']} truth{'s' * (record['truths'] > 1)}")
    line = "PRI {pri:.4f}, VoI {voi:.4f} bits, covering {covering:.4f}"
    show(f"  {line.format_map(record)}")
    if baseline := record.get("baseline"):
        show(f"baseline {baseline['labels']}:")
        if difference := record.get("difference"):
            for key in ("overall_accuracy", "kappa"):
                gain = "{value:+.4f} (95%: {low:+.4f} to {high:+.4f})".format_map(difference[key])
                show(f"  {key.replace('_', ' ')} {baseline[key]:.4f}, difference {gain}")
            verdict = "is significant" if difference["p_value"] < _SIGNIFICANCE else "may be chance"
            show(f"  the difference in accuracy {verdict} (p = {difference['p_value']:.2g})")
            if baseline["overall_accuracy"] < 1:
                show(f"  relative improvement {record['relative_improvement']:.1f}%")
        show(f"  {line.format_map(baseline)}")


def _describe_classes(record: Record) -> None:
    show(
        f"{record['labels']}: {record['scored_pixels']:,} pixels scored, "
        f"{record['unscored_pixels']:,} left out"
    )
    for key in ("overall_accuracy", "kappa"):
        low, high = record["bootstrap"][key]
        interval = f"95% block bootstrap: {low:.4f} to {high:.4f}"
        show(f"  {key.replace('_', ' ')} {record[key]:.4f} ({interval})")
    show(f"  kappa's standard error, if pixels were independent: {record['kappa_se']:.4f}")
    if len(record["classes"]) > _MOST_CLASSES_SHOWN:
        show(f"  --json lists the confusion and Dice of all {len(record['classes'])} classes")
    else:
        if pairs := ", ".join(f"{old} as {new}" for old, new in record["matching"].items()):
            show(f"  scored label {pairs}")
        rows = [["truth", "Dice", *(f"label {code}" for code in record["classes"])]]
        columns = (record[key] for key in ("classes", "class_names", "dice", "confusion"))
        for code, name, dice, counts in zip(*columns, strict=True):
            if any(counts):
                title = f"{name} {code}" if name else str(code)
                rows.append([title, f"{dice:.4f}", *(f"{count:,}" for count in counts)])
        show_table(rows)
    for note in record["notes"]:
        show(f"  {note}")
