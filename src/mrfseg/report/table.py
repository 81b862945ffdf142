"""The cells of a page's tables, from the same entries as `Result.summary` gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mrfseg.report.legend import Key

Entry = dict[str, Any]
"""A label's `pixels`, `fraction`, `size` and `mean` in each band."""

_MOST_MEANS = 12


class Row(NamedTuple):
    key: Key
    cells: dict[str, str]


class Table(NamedTuple):
    rows: list[Row]
    hidden: int
    """How many labels there was no room for."""


def size_heading(ndim: int, has_spacing: bool, unit: str | None) -> str | None:
    """None where sizes are only counts of pixels."""
    heading = "Area" if ndim == 2 else "Volume"
    return (f"{heading} ({unit}{'²³'[ndim - 2]})" if unit else heading) if has_spacing else None


def cells(entry: Entry, size: str | None, band_names: Sequence[str] | None) -> dict[str, str]:
    """By heading. `size` is that of `size_heading`."""
    found = {"Pixels": f"{entry['pixels']:,}", "Share": f"{entry['fraction']:.1%}"}
    if size:
        found[size] = number(entry["size"])
    for band, mean in enumerate(entry["mean"][:_MOST_MEANS]):
        name = band_names[band] if band_names else f"band {band + 1}"
        found[f"Mean of {name}" if len(entry["mean"]) > 1 else "Mean"] = number(mean)
    return found


def brief_cells(entry: Entry, size: str | None) -> dict[str, str]:
    """For the table across inputs: one measure of size, and a mean if there is only one."""
    found = cells(entry if len(entry["mean"]) == 1 else entry | {"mean": []}, size, None)
    return {heading: text for heading, text in found.items() if heading != "Pixels" or not size}


def number(value: float | None) -> str:
    if value is None or value != value:
        return ""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
