"""Whole pages, each one file that needs no network."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from mrfseg import __version__
from mrfseg.io.geometry import Geometry
from mrfseg.io.scan import Scan
from mrfseg.report.findings import Findings, colour
from mrfseg.report.view import View, encoded, paletted

if TYPE_CHECKING:
    from mrfseg.compare import Study

Record = dict[str, Any]

_JOB_SIDE, _COMPARE_SIDE, _CELL_SIDE, _CARD_SIDE = 1024, 640, 640, 360
_CARD_ROWS = 8
_MAP_LEVELS = 16
_MOST_KEYS = 30


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(version=__version__, **values)


def job_page(found: Findings, title: str, command: str, warnings: Sequence[str] = ()) -> str:
    from mrfseg.report import charts

    view, shades = found.view(_JOB_SIDE), _shades(_MAP_LEVELS)

    def layers(place: int) -> dict[str, Image.Image]:
        levels = found.doubt.at(view, place).clip(0, 1) * (_MAP_LEVELS - 1) + 0.5
        return {
            "image": view.image(place),
            "labels": view.overlay(found.labels, place, len(found.counts)),
            "doubt": paletted(levels.astype(np.uint8), shades),
        }

    pixels = sum(found.counts.values())
    return render(
        "job",
        title=title,
        command=command,
        facts=_grid(found.geometry, len(found.bands)) | found.facts,
        warnings=_with_convergence(warnings, found),
        found=found,
        view=view,
        frames=view.frames(layers),
        shades=shades.tolist(),
        histogram=pixels and charts.histogram(found),
        convergence=len({*found.energies}) > 1 and charts.convergence(found.energies, pixels),
    )


def cell(found: Findings) -> str:
    """With no script and no style sheet, which notebooks strip or share between cells."""
    image, labels, about = _glance(found, _CELL_SIDE)
    image, labels = image.convert("RGB"), labels.convert("RGBA")
    image.paste(labels, mask=labels.getchannel("A").point(lambda alpha: alpha // 2))
    return render("cell", card=about | {"picture": encoded(image), "table": found.table()})


def card(found: Findings, warnings: Sequence[str] = ()) -> Record:
    """All that a batch's page keeps of an input."""
    image, labels, about = _glance(found, _CARD_SIDE, warnings)
    return about | {
        "image": encoded(image),
        "labels": encoded(labels),
        "table": found.table(_CARD_ROWS),
    }


def batch_page(
    cards: Sequence[tuple[str, Record | None]], command: str, warnings: Sequence[str] = ()
) -> str:
    """`cards` pairs each input's name with its `card`, or with None if it failed."""
    failed = [name for name, made in cards if not made]
    return render(
        "batch",
        title=f"{len(cards)} inputs",
        command=command,
        facts={"Done": len(cards) - len(failed), "Failed": len(failed)},
        # The reason can quote a file's header, which a page that is passed on must not hold.
        warnings=[*warnings, *(f"{name} failed. The command printed why." for name in failed)],
        cards=[(name, made) for name, made in cards if made],
    )


def compare_page(
    study: "Study",
    scan: Scan,
    names: Mapping[int, str],
    title: str,
    command: str,
    warnings: Sequence[str] = (),
) -> str:
    from mrfseg.report import charts

    bands, runs = list(np.moveaxis(scan.channels_last, -1, 0)), study.summary["methods"]
    first = study.labels[runs[0]["method"]]
    view = View(bands, first, scan.geometry, _COMPARE_SIDE, scan.band_names)
    shown = study.labels | ({} if study.truth is None else {"truth": study.truth})
    shades = _shades(max(int(study.dissent.max()), 1) + 1)
    count = len(runs[0]["classes"])
    codes: set[int] = set()

    def layers(place: int) -> dict[str, Image.Image]:
        for labels in shown.values():
            codes.update(np.unique(view.cut(labels, place)).tolist())
        return {
            "image": view.image(place),
            "dissent": paletted(view.cut(study.dissent, place), shades),
            **{key: view.overlay(each, place, count) for key, each in shown.items()},
        }

    frames = view.frames(layers)
    tests: dict[tuple[str, str], tuple[float, Record]] = {}
    for test in study.summary.get("differences", ()):
        gain, better, worse = test["overall_accuracy"]["value"], test["better"], test["worse"]
        tests |= {(better, worse): (gain, test), (worse, better): (-gain, test)}
    return render(
        "compare",
        title=title,
        command=command,
        facts=_grid(scan.geometry, len(bands)) | {"Classes": count},
        warnings=[*warnings, *(f"{r['method']}: {text}" for r in runs for text in r["warnings"])],
        view=view,
        frames=frames,
        shades=shades.tolist(),
        keys=[(c, colour(c), names.get(c, "")) for c in sorted(codes - {0})[:_MOST_KEYS]],
        tests=tests,
        kappas=study.truth is not None and charts.kappas(runs),
        **study.summary,
    )


def _glance(
    found: Findings, side: int, warnings: Sequence[str] = ()
) -> tuple[Image.Image, Image.Image, Record]:
    view = found.view(side)
    about = {
        "aspect": view.aspect,
        "slice": f"slice {view.middle * view.stride} (0 to {view.depth - 1})" * (view.depth > 1),
        "facts": _grid(found.geometry, len(found.bands)) | found.facts,
        "warnings": _with_convergence(warnings, found),
    }
    overlay = view.overlay(found.labels, view.middle, len(found.counts))
    return view.image(view.middle), overlay, about


@cache
def _environment() -> Environment:
    return Environment(
        loader=PackageLoader("mrfseg.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _shades(count: int) -> np.ndarray:
    """Dark to bright, so that the order survives any colour blindness."""
    from matplotlib import colormaps

    return colormaps["magma"](np.linspace(0, 1, count), bytes=True)[:, :3]


def _grid(geometry: Geometry, channels: int) -> dict[str, object]:
    facts: dict[str, object] = {"Shape": " x ".join(map(str, geometry.shape))}
    if geometry.spacing:
        sizes = " x ".join(f"{step:.4g}" for step in geometry.spacing)
        facts["Pixel size"] = f"{sizes} {geometry.unit or ''}".strip()
    return facts | ({"Channels": channels} if channels > 1 else {})


def _with_convergence(warnings: Sequence[str], found: Findings) -> list[str]:
    rounds = len(found.energies)
    unsettled = f"not converged after {rounds} iterations" if rounds else "not converged"
    return [*warnings, *[unsettled] * (not found.converged)]
