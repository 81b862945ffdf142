"""The inputs of a run, and the names that their outputs get in a folder."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from mrfseg.cli.guides import Guides
from mrfseg.io import formats, patterns
from mrfseg.io.reading import shared_start

_BIDS_NAME = re.compile(r"(sub-[a-z\d+]+(?:_[a-z]+-[a-z\d+]+)*)_([a-z\d]+)", re.IGNORECASE)
# The description and the suffix of each kind. Without a suffix, it keeps the image's.
_BIDS_KINDS = {
    "labels": ("", "dseg"),
    "probabilities": ("", "probseg"),
    "fractions": ("fractions", "probseg"),
    "bias_field": ("biasfield", ""),
    "corrected": ("corrected", ""),
}


@dataclass(frozen=True)
class Entry:
    """One image of a run. All but its paths and title come from a manifest."""

    paths: list[Path]
    title: str
    """What messages and tables call it."""
    name: str = ""
    """What its outputs are to be called."""
    guides: Guides | None = None
    notes: Mapping[str, str] = field(default_factory=dict)
    """Its cells in the user's own columns."""
    error: Exception | None = None


def output_stems(entries: Sequence[Entry], kinds: Collection[str]) -> list[dict[str, str]]:
    """For each entry, the name of each kind of output, without its suffix. No two are alike."""
    choices = [
        [*_bids_stems(entry, kinds), {kind: f"{stem}_{kind}" for kind in kinds}]
        for entry, stem in zip(entries, _distinct_stems(entries), strict=True)
    ]
    counts = Counter(str(stems).casefold() for each in choices for stems in each)
    return [
        next((stems for stems in each if counts[str(stems).casefold()] == 1), each[-1])
        for each in choices
    ]


def is_bids(stem_of_labels: str) -> bool:
    return stem_of_labels.endswith("_dseg")


def _bids_stems(entry: Entry, kinds: Collection[str]) -> list[dict[str, str]]:
    """The derivative names of a manifest's image that is named by BIDS, the shortest first."""
    if not (entry.guides and entry.paths):
        return []
    stem = formats.stem(entry.paths[0])
    found = _BIDS_NAME.fullmatch(stem)
    if not found or (entry.name and not f"{stem}_".startswith(f"{entry.name}_")):
        return []
    entities, contrast = re.sub(r"_desc-[^_]+", "", found[1]), found[2]
    folders = Path(os.path.abspath(entry.paths[0])).parent.parts[-3:]  # noqa: PTH100 - links stay.
    subject = entities.partition("_")[0]
    inner = folders[folders.index(subject) :] if subject in folders else ()

    def named(kind: str, origin: str) -> str:
        description, suffix = _BIDS_KINDS[kind]
        described = f"_desc-{origin}{description}" if origin or description else ""
        return str(PurePath(*inner, f"{entities}{described}_{suffix or contrast}"))

    return [{kind: named(kind, origin) for kind in kinds} for origin in ("", contrast)]


def _distinct_stems(entries: Sequence[Entry]) -> list[str]:
    """Each input's name, with as much of its suffix and folders as tells it from the others."""
    paths = [entry.paths[0] if entry.paths else Path(entry.title) for entry in entries]
    stems = [entry.name or formats.stem(path) for entry, path in zip(entries, paths, strict=True)]
    namesakes = defaultdict(list)
    for number, stem in enumerate(stems):
        if not entries[number].name:
            namesakes[stem.casefold()].append(number)
    for numbers in namesakes.values():
        folders = [Path(os.path.realpath(paths[number].parent)).parts for number in numbers]
        start = shared_start(folders)
        for number, parts in zip(numbers, folders, strict=True):
            suffix = (
                formats.suffix(paths[number]).split(".")[1:] if folders.count(parts) > 1 else []
            )
            stems[number] = "_".join([*parts[start:], stems[number], *suffix])
    stems = [
        re.sub("[{}%]", "_", stem) if patterns.is_pattern(Path(stem)) else stem for stem in stems
    ]
    counts = Counter(stem.casefold() for stem in stems)
    return [
        stem if counts[stem.casefold()] == 1 else f"{stem}_{number}"
        for number, stem in enumerate(stems, 1)
    ]
