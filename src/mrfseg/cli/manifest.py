"""`--manifest`: a table with a row for each input, read as spreadsheets save it."""

import csv
import re
from collections import Counter, defaultdict
from dataclasses import replace
from difflib import get_close_matches
from io import StringIO
from os.path import expanduser, lexists
from pathlib import Path

from mrfseg.cli.console import WrongCall
from mrfseg.cli.guides import AUTO, Guides
from mrfseg.cli.naming import Entry
from mrfseg.errors import InputError

_COLUMNS = ("image", "name", "mask", "seeds", "priors")
_HEADING = re.compile(r"(image|name|mask|seed|prior)s?[ _.-]?\d*")
_DELIMITERS = ",;\t|"
_NOTHING = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null")

Line = tuple[int, list[str]]
"""A row's number, as a spreadsheet shows it, and its cells."""


def read_manifest(path: Path, usual: Guides) -> list[Entry]:
    """An entry for each row. The `usual` guides stand in for empty cells.

    A faulty row becomes an entry with an error. A faulty file is a wrong call.
    """
    try:
        headings, lines = _table(path.read_text("utf-8-sig"))
        _refuse_near_misses(headings, lines, path.parent)
    except UnicodeError as error:
        raise WrongCall(f'{path}: it is not UTF-8 text; save it as "CSV UTF-8"') from error
    except (InputError, OSError, csv.Error) as error:
        raise WrongCall(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    entries: list[Entry] = []
    taken: dict[str, int] = {}
    for number, cells in lines:
        try:
            entry = _entry(headings, cells, path.parent, usual)
            if entry.name and (first := taken.setdefault(entry.name.casefold(), number)) != number:
                raise InputError(f"row {first} is named {entry.name} too")
        except InputError as error:
            entry = Entry([], f"{path}, row {number}", error=error)
        entries.append(entry)
    titles = Counter(entry.title for entry in entries)
    return [
        entry if titles[entry.title] == 1 else replace(entry, title=f"{entry.title} (row {number})")
        for entry, (number, _) in zip(entries, lines, strict=True)
    ]


def _table(text: str) -> tuple[list[str], list[Line]]:
    """The headings, which may stand below a title, and the rows that are not empty."""
    readings = []
    for delimiter in _DELIMITERS:
        rows = csv.reader(StringIO(text), delimiter=delimiter, skipinitialspace=True)
        lines = [(n, [cell.strip() for cell in row]) for n, row in enumerate(rows, 1)]
        lines = [(number, cells) for number, cells in lines if any(cells)]
        for at, (_, cells) in enumerate(lines):
            if "image" in map(_column, cells):
                readings.append((cells, [line for line in lines[at + 1 :] if line[1] != cells]))
                break
    if not readings:
        raise InputError(f"it has no column headed image; the columns are {', '.join(_COLUMNS)}")
    headings, lines = max(readings, key=lambda reading: len(reading[0]))
    if not lines:
        raise InputError("it has no rows below its headings")
    return headings, lines


def _column(heading: str) -> str | None:
    """Which of ours a heading is. Several can be the same one, as image1 and image2 are."""
    found = _HEADING.fullmatch(heading.lower())
    return found and next(column for column in _COLUMNS if column.startswith(found[1]))


def _refuse_near_misses(headings: list[str], lines: list[Line], folder: Path) -> None:
    """A misspelt column of masks would be taken for notes, and nothing would be masked."""
    meanings = {"image": "image", "mask": "mask", "seed": "seeds", "prior": "priors"}
    meanings |= {"atlas": "priors", "stroke": "seeds", "roi": "mask"}
    for at, heading in enumerate(headings):
        words = [word for word in meanings if word in heading.lower()]
        words += get_close_matches(heading.lower(), meanings, cutoff=0.7)
        cells = (cells[at] for _, cells in lines if at < len(cells) and cells[at])
        if words and not _column(heading) and any(lexists(_path(c, folder)) for c in cells):
            raise InputError(
                f"the column {heading!r} lists files that would not be used: head it "
                f"{meanings[words[0]]}, or remove it"
            )


def _entry(headings: list[str], cells: list[str], folder: Path, usual: Guides) -> Entry:
    if any(cells[len(headings) :]):
        raise InputError("it has more cells than there are headings; quote a name with a comma")
    named, notes = "", {}
    files: dict[str, list[Path]] = defaultdict(list)
    for heading, cell in zip(headings, cells, strict=False):
        if (column := _column(heading)) == "name":
            named = named or cell
        elif column:
            files[column] += [AUTO] if (column, cell) == ("mask", "auto") else _paths(cell, folder)
        elif heading:
            notes[heading] = cell
    if not files["image"]:
        raise InputError("it names no image")
    if several := [column for column in ("mask", "seeds") if len(files[column]) > 1]:
        raise InputError(f"it names more than one file as its {several[0]}")
    if named.startswith(".") or re.search(r'[\\/:*?"<>|\x00-\x1f]', named):
        raise InputError(f"its name, {named!r}, cannot be that of a file")
    guides = replace(
        usual,
        mask=next(iter(files["mask"]), usual.mask),
        seeds=next(iter(files["seeds"]), usual.seeds),
        priors=files["priors"] or usual.priors,
    )
    return Entry(files["image"], named or str(files["image"][0]), named, guides, notes)


def _paths(cell: str, folder: Path) -> list[Path]:
    """The file in a cell, or the files with semicolons or bars between them."""
    if cell and lexists(_path(cell, folder)):
        return [_path(cell, folder)]
    names = (name.strip() for name in re.split(r"[;|\n]", cell))
    return [_path(name, folder) for name in names if name.lower() not in _NOTHING]


def _path(name: str, folder: Path) -> Path:
    """Windows writes backslashes, and puts quotes around a path that is copied."""
    if lexists(folder / name):
        return folder / name
    return folder / expanduser(name.strip('"').replace("\\", "/"))  # noqa: PTH111 - it never raises.
