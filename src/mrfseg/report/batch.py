"""The page of a batch or a film: one table across all inputs or frames, and a picture of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mrfseg.io.colours import colours_among
from mrfseg.report import charts, stills
from mrfseg.report.findings import Findings
from mrfseg.report.legend import Key, legend
from mrfseg.report.pages import caption, render, with_convergence
from mrfseg.report.table import brief_cells, size_heading
from mrfseg.wording import counted

_CARD_PIXELS = 320**2
_MOST_LABELS = 12


@dataclass(frozen=True)
class Card:
    """All that the page keeps of an input or a frame."""

    row: dict[int, dict[str, str]]
    """Its cells in the table, by label and heading. Label 0 stands for all labels."""
    caption: str
    keys: dict[int, Key] = field(default_factory=dict)
    shares: dict[int, float] = field(default_factory=dict)
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    pictures: tuple[str, ...] = ()
    """The image and its overlay, if there was room for them."""
    aspect: float = 1.0

    @classmethod
    def of(cls, found: Findings, warnings: Sequence[str], pictured: bool) -> "Card":
        view, pictures = found.view().sliced(found.labels).thinned(_CARD_PIXELS), []
        if pictured:
            pictures = [stills.image(view), stills.overlay(view, found.labels, found.keys)]
        is_few = found.noun == "Classes" and len(found.classes) <= _MOST_LABELS
        row = {code: brief_cells(each, found.size_heading) for code, each in found.entries.items()}
        return cls(
            row if is_few else _row_of_all(found.noun, found.measurements.counts),
            caption(found, view),
            found.keys if is_few else {},
            {code: entry["fraction"] for code, entry in found.entries.items()},
            found.notes,
            with_convergence(warnings, found),
            tuple(map(stills.encoded, pictures)),
            view.aspect,
        )

    @classmethod
    def of_summary(cls, summary: Mapping[str, Any]) -> "Card":
        """For a result of an earlier run, of which only the `Result.summary` was kept."""
        entries = {entry["label"]: entry for entry in summary["classes"]}
        names = {code: entry["name"] for code, entry in entries.items() if entry["name"]}
        unit = (summary["size_unit"] or "").rpartition("^")[0]
        size = size_heading(len(summary["shape"]), bool(summary["spacing"]), unit)
        return cls(
            {code: brief_cells(entry, size) for code, entry in entries.items()},
            "Done in an earlier run.",
            legend(entries, names, colours_among(names)),
            notes=summary["notes"],
        )


def batch_page(
    cards: Mapping[str, Card],
    failures: Mapping[str, str],
    command: str,
    warnings: Sequence[str] = (),
    film: str | None = None,
) -> str:
    """`cards` and the reasons in `failures` go by name. They may be the frames of one `film`."""
    keys = dict(sorted(pair for card in cards.values() for pair in card.keys.items()))
    columns: dict[int, dict[str, None]] = {}
    for card in cards.values():
        for code, cells in card.row.items():
            columns.setdefault(code, {}).update(dict.fromkeys(cells))
    total, pictured = len(cards) + len(failures), sum(bool(c.pictures) for c in cards.values())
    facts = {"Done": len(cards), "Failed": len(failures)}
    return render(
        "batch",
        title=film or counted(total, "input"),
        noun="frame" if film else "input",
        command=command,
        facts=facts | ({"Pictured": pictured} if pictured < len(cards) else {}),
        warnings=warnings,
        failures=failures,
        cards=cards,
        keys=keys,
        columns=dict(sorted(columns.items())),
        trend=film and keys and charts.trend([card.shares for card in cards.values()], keys),
    )


def _row_of_all(noun: str, counts: np.ndarray) -> dict[int, dict[str, str]]:
    sizes = counts if len(counts) else [0]
    cells = {noun: len(counts), "Median pixels": np.median(sizes), "Most pixels": np.max(sizes)}
    return {0: {heading: f"{value:,.0f}" for heading, value in cells.items()}}
