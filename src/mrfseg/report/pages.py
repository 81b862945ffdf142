"""Whole pages, each one file that needs no network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from statistics import median
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from mrfseg import __version__
from mrfseg.io.geometry import Geometry
from mrfseg.io.scan import Scan
from mrfseg.report import stills, viewer
from mrfseg.report.conclusion import conclusion
from mrfseg.report.findings import Findings
from mrfseg.report.legend import Key, legend
from mrfseg.report.view import View

if TYPE_CHECKING:
    from mrfseg.compare import Study

_STILL_PIXELS, _CARD_PIXELS = 560**2, 320**2
_MOST_BATCH_LABELS = 12
_MOST_KEYS = 30
_MOST_BANDS_NAMED = 16


@dataclass(frozen=True)
class Card:
    """All that a batch's page keeps of an input."""

    facts: dict[str, object]
    warnings: list[str]
    notes: Sequence[str]
    keys: dict[int, Key]
    shares: dict[int, float]
    row: dict[int, dict[str, str]]
    """Its cells in the table across inputs, by label and heading. Label 0 stands for all."""
    pictures: tuple[str, ...]
    """The image and its overlay, if there was room for them."""
    aspect: float
    slice: str


def job_page(found: Findings, title: str, command: str, warnings: Sequence[str] = ()) -> str:
    from mrfseg.report import charts

    # Those of a run by tiles are as large as its image.
    strokes = found.strokes.data if found.strokes and not found.strides else None

    def layers(view: View) -> dict[str, np.ndarray]:
        doubt = np.nan_to_num(found.doubt.at(view)).clip(0, 1) * np.float32(100)
        drawn = {"label": view.cut(found.labels), "doubt": doubt.round().astype(np.uint8)}
        return drawn | ({} if strokes is None else {"strokes": view.gathered(strokes)})

    heat = {"layer": "doubt", "top": found.doubt.top, "opposite": found.doubt.opposite}
    shown = _viewer(found.view(), found.labels, layers, found.keys, heat, found.box)
    pixels = sum(found.counts.values())
    return _render(
        "job",
        title=title,
        command=command,
        facts=_grid(found.geometry, len(found.bands), found.band_names) | found.facts,
        warnings=_with_convergence(warnings, found),
        found=found,
        keys=found.keys if len(found.counts) <= _MOST_BATCH_LABELS else {},
        marks=" and ".join(["strokes"] * (strokes is not None) + ["box"] * bool(found.box)),
        histogram=pixels and charts.histogram(found),
        convergence=len({*found.energies}) > 1 and charts.convergence(found.energies, pixels),
        **shown,
    )


def compare_page(
    study: "Study",
    scan: Scan,
    names: Mapping[int, str],
    colours: Mapping[int, str],
    title: str,
    command: str,
    warnings: Sequence[str] = (),
) -> str:
    from mrfseg.report import charts

    bands, runs = list(np.moveaxis(scan.channels_last, -1, 0)), study.summary["methods"]
    first = study.labels[runs[0]["method"]]
    results = study.labels | ({} if study.truth is None else {"truth": study.truth})
    codes = {code for each in results.values() for code in np.unique(each).tolist()} - {0}
    if study.truth is not None:
        strangers = codes - {*np.unique(study.truth).tolist()}
        names = dict.fromkeys(strangers, "(not in the truth)") | dict(names)
    keys = legend(sorted(codes)[:_MOST_KEYS], names, colours)

    def layers(view: View) -> dict[str, np.ndarray]:
        arrays = results | {"outvoted": study.dissent}
        return {name: view.cut(array) for name, array in arrays.items()}

    view = View.of(bands, first, scan.geometry, scan.band_names)
    heat = {"layer": "outvoted", "top": max(int(study.dissent.max()), 1)}
    grid = _grid(scan.geometry, len(bands), scan.band_names)
    return _render(
        "compare",
        title=title,
        command=command,
        conclusion=conclusion(study.summary),
        facts=grid | {"Classes": len(runs[0]["classes"])},
        warnings=[*warnings, *(f"{r['method']}: {text}" for r in runs for text in r["warnings"])],
        keys=keys,
        kappas=study.truth is not None and charts.kappas(runs),
        **_viewer(view, first, layers, keys, heat),
        **study.summary,
    )


def cell(found: Findings) -> str:
    """With no script and no style sheet, which notebooks strip or share between cells."""
    view = found.view().sliced(found.labels).thinned(_STILL_PIXELS)
    picture = stills.blended(view, found.labels, found.keys)
    return _render("cell", card=card(found, pictured=False), picture=picture, table=found.table())


def card(found: Findings, warnings: Sequence[str] = (), pictured: bool = True) -> Card:
    view = found.view().sliced(found.labels).thinned(_CARD_PIXELS)
    pictures = []
    if pictured:
        pictures = [stills.image(view), stills.overlay(view, found.labels, found.keys)]
    total, deep = sum(found.counts.values()) or 1, view.axes[0]
    is_few = found.noun == "Classes" and len(found.counts) <= _MOST_BATCH_LABELS
    return Card(
        _grid(found.geometry, len(found.bands), found.band_names) | found.facts,
        _with_convergence(warnings, found),
        found.notes,
        found.keys if is_few else {},
        {code: found.counts[code] / total for code in found.keys},
        _row_by_label(found) if is_few else _row_of_all(found),
        tuple(map(stills.encoded, pictures)),
        view.aspect,
        f"slice {deep.kept[0] * deep.stride} (0 to {deep.length - 1})" * view.is_volume,
    )


def batch_page(
    cards: Mapping[str, Card],
    failures: Mapping[str, str],
    command: str,
    warnings: Sequence[str] = (),
    is_film: bool = False,
) -> str:
    """`cards` and `failures`, which holds the reasons, go by the names of the inputs."""
    from mrfseg.report import charts

    keys = dict(sorted(pair for each in cards.values() for pair in each.keys.items()))
    columns: dict[int, dict[str, None]] = {}
    for each in cards.values():
        for code, cells in each.row.items():
            columns.setdefault(code, {}).update(dict.fromkeys(cells))
    total, pictured = len(cards) + len(failures), sum(bool(c.pictures) for c in cards.values())
    facts = {"Done": len(cards), "Failed": len(failures)}
    return _render(
        "batch",
        title=f"{total} {'frame' if is_film else 'input'}{'s' * (total != 1)}",
        command=command,
        facts=facts | ({"Pictured": pictured} if pictured < len(cards) else {}),
        warnings=warnings,
        failures=failures,
        cards=cards,
        keys=keys,
        columns=dict(sorted(columns.items())),
        trend=is_film and keys and charts.trend([each.shares for each in cards.values()], keys),
    )


def _row_by_label(found: Findings) -> dict[int, dict[str, str]]:
    """Each label's size and share, and its mean if it has only one."""
    hidden = ("Mean of", "Pixels") if found.geometry.spacing else ("Mean of",)
    return {
        code: {
            heading: text for heading, text in row.cells.items() if not heading.startswith(hidden)
        }
        for code, row in zip(found.keys, found.table().rows, strict=True)
    }


def _row_of_all(found: Findings) -> dict[int, dict[str, str]]:
    sizes = list(found.counts.values()) or [0]
    cells = {
        found.noun: len(found.counts),
        "Median pixels": median(sizes),
        "Most pixels": max(sizes),
    }
    return {0: {heading: f"{number:,.0f}" for heading, number in cells.items()}}


def _viewer(
    whole: View,
    labels: np.ndarray,
    layers: viewer.Layers,
    keys: Mapping[int, Key],
    heat: Mapping[str, object],
    box: tuple[slice, ...] | None = None,
) -> dict[str, Any]:
    """What viewer.html needs. The layer that `heat` names is drawn as a glow, not as labels."""
    view, data = viewer.packed(whole, layers, keys)
    data |= {"heat": heat, "box": box and view.spans(box), "start": view.middle(labels)}
    remarks = [view.thinning()]
    if len(view.bands) > 1:
        colours = "green and magenta" if len(view.bands) == 2 else "red, green and blue"
        remarks.append(f"Shown as {colours}: {', '.join(band.name for band in view.bands)}.")
    planes = ["XY plane", "XZ plane", "YZ plane"]
    if view.is_anatomical:
        planes = ["Axial", "Coronal", "Sagittal"]
        remarks.append("As radiologists read scans, the subject's left, or back, is on the right.")
    still = stills.blended(whole.sliced(labels).thinned(_STILL_PIXELS), labels, keys)
    return {"view": view, "data": data, "planes": planes, "remarks": remarks, "still": still}


def _render(template: str, **values: Any) -> str:
    page = _environment().get_template(f"{template}.html")
    return page.render(version=__version__, made=datetime.now().astimezone(), **values)


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("mrfseg.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _grid(geometry: Geometry, channels: int, names: Sequence[str] | None) -> dict[str, object]:
    facts: dict[str, object] = {"Shape": " x ".join(map(str, geometry.shape))}
    if geometry.spacing:
        sizes = " x ".join(f"{step:.4g}" for step in geometry.spacing)
        facts["Pixel size"] = f"{sizes} {geometry.unit or ''}".strip()
    if names and len(names) <= _MOST_BANDS_NAMED:
        return facts | {"Bands" if channels > 1 else "Band": ", ".join(names)}
    return facts | ({"Bands": channels} if channels > 1 else {})


def _with_convergence(warnings: Sequence[str], found: Findings) -> list[str]:
    rounds = len(found.energies)
    unsettled = f"not converged after {rounds} iterations" if rounds else "not converged"
    is_said = found.converged or any(text.startswith("not converged") for text in warnings)
    return [*warnings, *[unsettled] * (not is_said)]
