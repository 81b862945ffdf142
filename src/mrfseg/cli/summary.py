"""The classes of a result: as a record, as a few lines to read and as the rows of a table."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from mrfseg.cli.console import Record, show, show_table

_MOST_BANDS_SHOWN = 4
_MOST_CLASSES_SHOWN = 30


def of_labels(result: Any, names: Mapping[int, str], counts: Sequence[int] = ()) -> Record:
    """For jobs that fit no class model. `counts` spares the count, where it is known."""
    labels, codes = result.labels, result.classes.tolist()
    counts = counts or [int((labels == code).sum()) for code in codes]
    total = sum(counts)
    return {
        "shape": labels.shape,
        "masked_pixels": labels.size - total,
        "classes": [
            {"label": code, "name": names.get(code), "pixels": count, "fraction": count / total}
            for code, count in zip(codes, counts, strict=True)
        ],
    }


def describe_segmentation(record: Record) -> None:
    beta = "" if record["beta"] is None else f", beta {record['beta']:.3g}"
    rounds = f"{record['iterations']} iteration{'s' * (record['iterations'] != 1)}"
    describe(record, f"{record['method']}{beta}, {rounds}")
    for note in (f"Variances: {record['variance']}.", *record["notes"]):
        show(f"  {note}")


def describe(record: Record, remark: str) -> None:
    shape, masked = " x ".join(map(str, record["shape"])), record["masked_pixels"]
    left_out = f", {masked:,} ({masked / prod(record['shape']):.0%}) masked" if masked else ""
    channels = len(record["classes"][0].get("mean", ()))
    bands = f", {channels} channels" if channels > 1 else ""
    show(f"{record['input']}: {shape} pixels{bands}{left_out}; {remark}")
    rows = [
        _cells(each, record.get("size_unit")) for each in record["classes"][:_MOST_CLASSES_SHOWN]
    ]
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    show_table([columns, *([row[column] for column in columns] for row in rows)])
    if hidden := len(record["classes"]) - len(rows):
        show(f"  and {hidden} more classes, which --json lists")


def _cells(entry: Record, unit: str | None) -> dict[str, str]:
    means, size = entry.get("mean", ()), entry.get("size", 0)
    means = ["-" if mean is None else f"{mean:.5g}" for mean in means]
    return {
        "label": str(entry["label"]),
        "name": entry["name"] or "",
        "pixels": f"{entry['pixels']:,}",
        "share": f"{entry['fraction']:.1%}",
        f"size ({unit})": "" if not unit else f"{size:,.0f}" if size >= 1e4 else f"{size:.5g}",
        "mean": " ".join(means[:_MOST_BANDS_SHOWN]) + " ..." * (len(means) > _MOST_BANDS_SHOWN),
    }


def table_rows(records: list[Record]) -> list[Record]:
    """A row for each class of each input, and one for each input that failed."""
    rows = []
    for record in records:
        for entry in record.get("classes", ()):
            row = {"input": record["input"]}
            row |= {key: entry[key] for key in ("label", "name", "pixels", "fraction", "size")}
            row["size_unit"] = record["size_unit"]
            count, names = len(entry["mean"]), record["band_names"]
            bands = names if names and len(names) == count else range(1, count + 1)
            for statistic in ("mean", "sd"):
                for band, value in zip(bands, entry[statistic], strict=True):
                    row[f"{statistic}_{band}" if count > 1 else statistic] = value
            rows.append(row)
    return rows + [record for record in records if "error" in record]
