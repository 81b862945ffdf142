"""What `mrfseg score` prints."""

from mrfseg.cli.console import Record, show, show_table
from mrfseg.wording import counted

_MOST_CLASSES_SHOWN = 20
_SIGNIFICANCE = 0.05
_REGIONS = "PRI {pri:.4f}, VoI {voi:.4f} bits, covering {covering:.4f}"
_OBJECTS = (
    "F1 {f1:.4f}, precision {precision:.4f}, recall {recall:.4f}: {matched:,} of "
    "{found_objects:,} objects match one of {true_objects:,} true ones"
)


def describe(record: Record) -> None:
    if "classes" in record:
        _describe_classes(record)
    else:
        show(f"{record['labels']}: against {counted(record['truths'], 'truth')}")
    line = _OBJECTS if "f1" in record else _REGIONS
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
        keys = {"Dice": "dice", "producer's": "producers_accuracy", "user's": "users_accuracy"}
        rows = [["truth", *keys, *(f"label {code}" for code in record["classes"])]]
        for row, (code, counts) in enumerate(
            zip(record["classes"], record["confusion"], strict=True)
        ):
            if any(counts):
                title = f"{record['class_names'][row] or ''} {code}".strip()
                shares = (f"{record[key][row]:.4f}" for key in keys.values())
                rows.append([title, *shares, *(f"{count:,}" for count in counts)])
        show_table(rows)
    if surfaces := record.get("surfaces"):
        show(f"  surface distances, in {surfaces['unit'] or 'the unit of the pixel size'}:")
        rows = [["truth", "mean", "Hausdorff 95%", "Hausdorff"]]
        for code, *distances in (each.values() for each in surfaces["classes"]):
            rows.append([str(code), *(f"{distance:.4g}" for distance in distances)])
        show_table(rows)
    for note in record["notes"]:
        show(f"  {note}")
