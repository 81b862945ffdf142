"""CSV tables whose text stays text in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path

from mrfseg.io.atomic import staging


def write_table(
    path: Path, rows: Iterable[Mapping[str, object]], columns: Sequence[str] | None = None
) -> None:
    """Write rows as they come. Left out, the columns are all their keys, in the order first met."""
    if columns is None:
        rows = list(rows)
        columns = list(dict.fromkeys(key for row in rows for key in row))
    # The byte-order mark makes Excel read UTF-8.
    with (
        staging() as stage,
        stage(path).open("w", newline="", encoding="utf-8-sig", errors="replace") as file,
    ):
        lines = chain([columns], ([row.get(column) for column in columns] for row in rows))
        csv.writer(file).writerows([_inert(cell) for cell in line] for line in lines)


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # A spreadsheet set to semicolons or tabs starts a new cell after one.
    return re.sub(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", cell)
