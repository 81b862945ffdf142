"""Whole pages, each one file that needs no network."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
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
from mrfseg.wording import sides

if TYPE_CHECKING:
    from mrfseg.compare import Study

_STILL_PIXELS = 560**2
_MOST_KEYS = 30
_MOST_BANDS_NAMED = 16


def job_page(found: Findings, title: str, command: str, warnings: Sequence[str] = ()) -> str:
    from mrfseg.report import charts

    strokes, doubt = found.strokes, found.doubt

    def layers(view: View) -> dict[str, np.ndarray]:
        drawn = {"label": view.cut(found.labels)}
        if doubt:
            percent = np.nan_to_num(doubt.at(view)).clip(0, 1) * np.float32(100)
            drawn["doubt"] = percent.round().astype(np.uint8)
        return drawn | ({} if strokes is None else {"strokes": view.gathered(strokes)})

    heat = {"layer": "doubt", "top": doubt.top, "opposite": doubt.opposite} if doubt else {}
    pixels, sizes = found.labelled, found.diameters
    unit = found.geometry.unit if found.geometry.spacing else "pixels"
    marks = {"strokes": strokes, "box": found.box}
    return render(
        "job",
        title=title,
        command=command,
        facts=facts_of(found),
        warnings=with_convergence(warnings, found),
        found=found,
        keys=found.keys if found.noun == "Classes" else {},
        marks=" and ".join(name for name, mark in marks.items() if mark is not None),
        histogram=pixels and not sizes and charts.histogram(found),
        diameters=pixels and sizes and charts.diameters(*sizes, unit),
        convergence=len({*found.energies}) > 1 and charts.convergence(found.energies, pixels),
        **_viewer(found.view(), found.labels, layers, found.keys, heat, found.box),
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
    return render(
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
    return render(
        "cell",
        picture=stills.blended(view, found.labels, found.keys),
        aspect=view.aspect,
        caption=caption(found, view),
        warnings=with_convergence((), found),
        table=found.table(),
    )


def facts_of(found: Findings) -> dict[str, object]:
    masked = {"Masked": f"{found.masked:,} pixels"} if found.masked else {}
    return _grid(found.geometry, len(found.bands), found.band_names) | {**found.facts, **masked}


def caption(found: Findings, view: View) -> str:
    """The facts in one line, for a picture of this view's one slice."""
    parts = [f"{name.lower()} {value}" for name, value in facts_of(found).items()]
    if view.is_volume:
        deep = view.axes[0]
        parts.append(f"slice {deep.kept[0] * deep.stride} (0 to {deep.length - 1})")
    return f"{parts[0].capitalize()}; {'; '.join(parts[1:])}."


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


def render(template: str, **values: Any) -> str:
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
    facts: dict[str, object] = {"Shape": sides(geometry.shape)}
    if geometry.spacing:
        sizes = sides(f"{step:.4g}" for step in geometry.spacing)
        facts["Pixel size"] = f"{sizes} {geometry.unit or ''}".strip()
    if names and len(names) <= _MOST_BANDS_NAMED:
        return facts | {"Bands" if channels > 1 else "Band": ", ".join(names)}
    return facts | ({"Bands": channels} if channels > 1 else {})


def with_convergence(warnings: Sequence[str], found: Findings) -> list[str]:
    rounds = len(found.energies)
    unsettled = f"not converged after {rounds} iterations" if rounds else "not converged"
    is_said = found.converged or any(text.startswith("not converged") for text in warnings)
    return [*warnings] if is_said else [*warnings, unsettled]
