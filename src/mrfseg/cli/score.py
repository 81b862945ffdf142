"""`mrfseg score`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from mrfseg.cli import options
from mrfseg.cli.console import Record, WrongCall, show_json
from mrfseg.cli.options import source
from mrfseg.cli.score_text import describe

if TYPE_CHECKING:
    import numpy as np

    from mrfseg.io import Scan
    from mrfseg.metrics.matching import Match
    from mrfseg.metrics.scoring import Scoring, Unscored


_GAIN_WORTH_A_HINT = 0.05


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
    objects: Annotated[bool, Option(
        "--objects", help="Object scores only: each number, or each piece of a mask, is one.",
    )] = False,
    iou: Annotated[float, Option(
        min=0.01, max=1, metavar="X", help="The overlap at which --objects counts one as found.",
    )] = 0.5,
    surfaces: Annotated[bool, Option(
        "--surfaces", help="Add the distances between each class's boundaries.",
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
    resample: Annotated[bool, Option(
        "--resample", help="Put a truth that lies on another grid on the result's.",
    )] = False,
    as_json: options.Json = False,
) -> None:  # fmt: skip
    """Score labels against a truth: as classes, as regions or as objects."""
    from mrfseg import metrics

    regions = regions or len(truth) > 1 or _is_matlab(truth[0])
    if (regions or objects) and (match or block_size or surfaces):
        kind = "regions" if regions else "objects"
        raise WrongCall(
            f"--match, --surfaces and --block-size are for classes, and these are scored as {kind}"
        )
    if objects and (regions or unscored is not None):
        raise WrongCall("--objects takes one truth, in which 0 is the background")
    left_out = options.given(unscored=unscored).get("unscored", None if regions else "auto")

    first = _grown_to(truth[0], _picked(_read(labels, None), pick))
    results = [
        first,
        *([_picked(_read(baseline, first, resample=resample), pick)] if baseline else []),
    ]
    reading = {"class_field": class_field, "layer": layer, "resample": resample}
    truths = [scan for path in truth for scan in _read(path, first, **reading)]

    record: Record = {"labels": labels, "truths": len(truths)}
    true_codes = [_masked(scan) for scan in truths]
    if objects:
        scores = [_object_scores(true_codes[0], scan.data, iou) for scan in results]
    else:
        if not regions:
            scored = _scoring(truths[0], results, left_out, match)
            record |= _class_scores(scored, truths[0].class_names, match, block_size)
            if surfaces:
                record["surfaces"] = _surface_scores(scored, record, first)
            true_codes, left_out = [scored.truth], scored.unscored
        scores = [
            metrics.region_scores(true_codes, scan.data, unscored=left_out)._asdict()
            for scan in results
        ]
    record |= scores[0]
    if baseline:
        record["baseline"] = {"labels": baseline, **record.get("baseline", {}), **scores[1]}
    (show_json if as_json else describe)(record)


def _read(path: Path, like: "Scan | None", **reading: Any) -> "list[Scan]":
    from mrfseg import io

    if not _is_matlab(path):
        return [io.read_labels(path, like, **reading)]
    from mrfseg.io.berkeley import read_segmentations

    return read_segmentations(path)


def _grown_to(truth: Path, result: "Scan") -> "Scan":
    """A result that was cropped to its labels must still answer for the truth beyond them."""
    from mrfseg.io import aligning, lattice, painted, polygons

    if (
        result.geometry.affine is None
        or _is_matlab(truth)
        or truth.suffix.lower() in polygons.SUFFIXES
    ):
        return result
    grid = painted.inspect_on(truth, result.geometry.shape, planes=False).geometry
    whole = replace(result, geometry=lattice.spanning(grid, result.geometry))
    return aligning.laid_on(result, whole, resample=False)


def _masked(scan: "Scan") -> "np.ndarray":
    import numpy as np

    return scan.data if scan.mask is None else np.ma.masked_array(scan.data, ~scan.mask)


def _is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


def _picked(scans: "list[Scan]", pick: int | None) -> "Scan":
    if len(scans) == 1:
        return scans[0]
    if pick is None or pick >= len(scans):
        path, last = scans[0].sources[0], len(scans) - 1
        raise WrongCall(f"{path}: it holds several results; --pick takes 0 to {last}")
    return scans[pick]


def _scoring(
    truth: "Scan", results: "list[Scan]", unscored: "Unscored", match: "Match"
) -> "Scoring":
    from mrfseg.io.codes import numbered_like
    from mrfseg.metrics.scoring import scoring

    codes = (_masked(replace(scan, data=numbered_like(truth, scan))) for scan in results)
    named = dict(zip(("labels", "the baseline"), codes, strict=False))
    return scoring(_masked(truth), named, unscored, match)


def _class_scores(
    scored: "Scoring", names: dict[int, str], match: "Match", block_size: int | None
) -> Record:
    from mrfseg import metrics

    truth, results = scored.truth, [*scored.results.values()]
    rules: dict[str, Any] = {"match": match, "unscored": scored.unscored}
    found = metrics.agreement(truth, results[0], **rules)
    intervals = metrics.bootstrap(truth, results[0], block_size=block_size, **rules)
    classes, pixels = found.classes.tolist(), int(found.confusion.sum())
    notes = []
    answered = found.classes != scored.unscored
    if missing := found.confusion[:, ~answered].sum():
        notes.append(f"{missing:,} scored pixels have the label {scored.unscored}: all errors.")
    if scored.no_data:
        notes.append(f"{scored.no_data:,} pixels of the truth lie on no-data, and are left out.")
    if scored.unscored == 0 and pixels < truth.size:
        notes.append("0 is not scored. If it is the background, add --unscored none.")
    best_possible = found.confusion[:, answered].max(axis=0, initial=0).sum() / pixels
    if not match and best_possible > found.overall_accuracy + _GAIN_WORTH_A_HINT:
        notes.append("The classes may be numbered differently from the truth's: see --match.")
    record = {
        "scored_pixels": pixels,
        "unscored_pixels": truth.size - pixels,
        "no_data_pixels": scored.no_data,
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
        "class_names": [names.get(code) for code in classes],
        "dice": found.dice.tolist(),
        "producers_accuracy": found.producers_accuracy.tolist(),
        "users_accuracy": found.users_accuracy.tolist(),
        "confusion": found.confusion.tolist(),
        "matching": found.matching,
        "notes": notes,
    }
    if len(results) > 1:
        before = metrics.agreement(truth, results[1], **rules)
        gain = metrics.compare(truth, *results, block_size=block_size, **rules)
        record["relative_improvement"] = gain.relative_improvement
        record["baseline"] = {"overall_accuracy": before.overall_accuracy, "kappa": before.kappa}
        record["difference"] = {
            "overall_accuracy": gain.overall_accuracy._asdict(),
            "kappa": gain.kappa._asdict(),
            "p_value": gain.p_value,
        }
    return record


def _surface_scores(scored: "Scoring", record: Record, result: "Scan") -> Record:
    """Each true class against the labels that were scored as it. A background has no surface."""
    import numpy as np

    from mrfseg import metrics

    truth, labels = np.ma.filled(scored.truth, 0), scored.results["labels"]
    known = ~np.ma.getmaskarray(scored.truth) & (truth != (scored.unscored or None))
    rows = []
    for code, counts in zip(record["classes"], record["confusion"], strict=True):
        if code and any(counts):
            matched = [old for old, new in record["matching"].items() if new == code]
            found = np.isin(labels, matched if record["matching"] else code) & known
            distances = metrics.surface_distances(truth == code, found, spacing=result.spacing)
            rows.append({"class": code, **distances._asdict()})
    return {"unit": result.unit if result.spacing else "pixels", "classes": rows}


def _object_scores(truth: "np.ndarray", labels: "np.ndarray", iou: float) -> Record:
    import numpy as np
    from scipy import ndimage

    from mrfseg import metrics
    from mrfseg.metrics.scoring import default_unscored

    def numbered(codes: np.ndarray) -> np.ndarray:
        is_mask = default_unscored(codes) is None
        return ndimage.label(codes)[0] if is_mask else codes

    known = np.ma.masked_array(numbered(np.ma.filled(truth, 0)), np.ma.getmask(truth))
    return {"iou": iou, **metrics.object_scores(known, numbered(labels), iou=iou)._asdict()}
