"""The classes of a segmentation, as a few lines to read and as the rows of a table."""

from math import prod
from typing import Any

from mrfseg.cli.console import show, show_table

Record = dict[str, Any]

_MOST_BANDS_SHOWN = 4
_MOST_CLASSES_SHOWN = 30


def describe(record: Record) -> None:
    shape = " x ".join(map(str, record["shape"]))
    masked = record["masked_pixels"]
    left_out = f", {masked:,} ({masked / prod(record['shape']):.0%}) masked" if masked else ""
    channels = len(record["classes"][0]["mean"])
    bands = f", {channels} channels" if channels > 1 else ""
    beta = "" if record["beta"] is None else f", beta {record['beta']:.3g}"
    rounds = f"{record['iterations']} iteration{'s' * (record['iterations'] != 1)}"
    show(f"{record['input']}: {shape} pixels{bands}{left_out}; {record['method']}{beta}, {rounds}")
    rows = [_cells(each, record) for each in record["classes"][:_MOST_CLASSES_SHOWN]]
    columns = [column for column in rows[0] if any(row[column] for row in rows)]
    show_table([columns, *([row[column] for column in columns] for row in rows)])
    if hidden := len(record["classes"]) - len(rows):
        show(f"  and {hidden} more classes, which --table and --json list")
    show(f"  Variances: {record['variance']}.")
    for note in record["notes"]:
        show(f"  {note}")
    for path in record["outputs"].values():
        show(f"  wrote {path}")


def _cells(entry: Record, record: Record) -> dict[str, str]:
    means = [f"{mean:.5g}" for mean in entry["mean"][:_MOST_BANDS_SHOWN] if mean is not None]
    unit, size = record["size_unit"], entry["size"]
    return {
        "label": str(entry["label"]),
        "name": entry["name"] or "",
        "pixels": f"{entry['pixels']:,}",
        "share": f"{entry['fraction']:.1%}",
        f"size ({unit})": "" if not unit else f"{size:,.0f}" if size >= 1e4 else f"{size:.5g}",
        "mean": " ".join(means) + " ..." * (len(entry["mean"]) > _MOST_BANDS_SHOWN),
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
