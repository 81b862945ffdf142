"""The classes of a result: as a record, as a few lines to read and as the rows of a table."""

from collections.abc import Iterator, Mapping
from math import ceil, prod

from mrfseg.cli.console import Record, show, show_table
from mrfseg.wording import counted, sides

_MOST_BANDS_SHOWN = 4
_MOST_CLASSES_SHOWN = 30
_MOST_FRAMES_SHOWN = 12
_PLACES = ("series", "frame", "time", "time_unit")


def describe_segmentation(record: Record) -> None:
    if "frames" in record:
        _describe_frames(record)
        return
    beta = "" if record["beta"] is None else f", beta {record['beta']:.3g}"
    rounds = counted(record["iterations"], "iteration")
    describe(record, f"{record['method']}{beta}, {rounds}")
    show(f"  Variances: {record['variance']}.")


def frame_title(record: Record) -> str:
    return ", ".join(f"{key} {record[key]}" for key in ("series", "frame") if key in record)


def _describe_frames(record: Record) -> None:
    frames = [frame for frame in record["frames"] if "error" not in frame]
    total = len(record["frames"])
    count = counted(total, "frame") if "frame" in frames[0] else f"{total} series"
    show(f"{record['input']}: {count} of {sides(frames[0]['shape'])} pixels; each label's share")
    places = [key for key in ("series", "frame") if key in frames[0]]
    step = max(ceil((len(frames) - 1) / (_MOST_FRAMES_SHOWN - 1)), 1)
    shown = [*frames[:-1:step], frames[-1]]
    titles = {e["label"]: e["name"] or f"label {e['label']}" for f in shown for e in f["classes"]}
    rows = [[*places, *titles.values()]]
    for frame in shown:
        shares = {entry["label"]: f"{entry['fraction']:.1%}" for entry in frame["classes"]}
        rows.append([*(str(frame[key]) for key in places), *(shares.get(c, "") for c in titles)])
    show_table(rows)
    if len(shown) < len(frames):
        show(f"  --table and --json list all {len(frames)}")


def describe(record: Record, remark: str) -> None:
    """Print a result's size with a remark, its table of classes, and its notes."""
    shape, masked = sides(record["shape"]), record["masked_pixels"]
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
    for note in record["notes"]:
        show(f"  {note}")


def _cells(entry: Record, unit: str | None) -> dict[str, str]:
    means, size = entry.get("mean", ()), entry.get("size", 0)
    means = ["-" if mean is None else f"{mean:.5g}" for mean in means]
    if len(means) > _MOST_BANDS_SHOWN:
        means[_MOST_BANDS_SHOWN:] = ["..."]
    return {
        "label": str(entry["label"]),
        "name": entry["name"] or "",
        "pixels": f"{entry['pixels']:,}",
        "share": f"{entry['fraction']:.1%}",
        f"size ({unit})": "" if not unit else f"{size:,.0f}" if size >= 1e4 else f"{size:.5g}",
        "mean": " ".join(means),
    }


def table_rows(records: list[Record], notes: Mapping[str, Mapping[str, str]]) -> list[Record]:
    """A row for each class of each input or frame, and one for each that failed.

    `notes` holds a manifest's own columns by input, and they come last.
    """
    rows, failures = [], []
    for place, image in _images(records):
        if "error" in image:
            failures.append(place | {"error": image["error"]})
        for entry in image.get("classes", ()):
            row = place | {
                key: entry[key] for key in ("label", "name", "pixels", "fraction", "size")
            }
            row["size_unit"] = image["size_unit"]
            count, names = len(entry["mean"]), image["band_names"]
            bands = names if names and len(names) == count else range(1, count + 1)
            for statistic in ("mean", "sd"):
                for band, value in zip(bands, entry[statistic], strict=True):
                    row[f"{statistic}_{band}" if count > 1 else statistic] = value
            rows.append(row)
    ours = {column for row in rows + failures for column in row}
    for row in rows + failures:
        for column, cell in notes.get(row["input"], {}).items():
            row[f"manifest_{column}" if column in ours else column] = cell
    return rows + failures


def profile_rows(records: list[Record]) -> list[Record]:
    """A row for each slice of each input or frame."""
    return [
        place | {name: cell for name, cell in zip(profile, cells, strict=True) if cell == cell}
        for place, image in _images(records)
        if (profile := image.get("profile"))
        for cells in zip(*profile.values(), strict=True)
    ]


def _images(records: list[Record]) -> Iterator[tuple[Record, Record]]:
    """The record of each input or frame, after the columns that say which one it is."""
    for record in records:
        for image in record.get("frames", [record]):
            place = {key: image[key] for key in _PLACES if key in image}
            yield {"input": record["input"], **place}, image
