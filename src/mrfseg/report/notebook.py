"""A result in a notebook's cell, and on Matplotlib axes."""

from dataclasses import replace
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.report.findings import colour, findings
from mrfseg.report.view import printable

_PLOT_SIDE = 2048
_MOST_KEYS = 12


def html(result: Any) -> str:
    from mrfseg.report import pages

    return pages.cell(findings(result))


def plot(result: Any, axes: Any, opacity: float, axis: int, index: int | None) -> Any:
    from matplotlib.patches import Patch

    found = findings(result)
    shape, grid = list(found.labels.shape), found.geometry
    if len(shape) == 3:
        if axis not in range(-3, 3) or index not in (None, *range(-shape[axis], shape[axis])):
            raise InputError(f"a volume of shape {grid.shape} has no slice {index} on axis {axis}")
        names = ["Y", "X"]
        names.insert(axis % 3, "Z")
        steps = dict(zip(names, grid.spacing or (), strict=False))
        found.geometry = replace(grid, axes="".join(names), steps=steps)
        del shape[axis]
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(layout="constrained")[1]
    view, (height, width) = found.view(_PLOT_SIDE), shape
    place = index if index is not None and view.depth > 1 else view.middle
    # In the array's own pixels, so that users can draw on top.
    frame = {
        "extent": (-0.5, width - 0.5, height - 0.5, -0.5),
        "aspect": width / height / view.aspect,
    }
    overlay = view.overlay(found.labels, place, len(found.counts))
    axes.imshow(np.asarray(view.image(place).convert("RGB")), **frame)
    axes.imshow(np.asarray(overlay.convert("RGBA")), alpha=opacity, **frame)
    if 0 < len(found.counts) <= _MOST_KEYS:
        keys = [
            Patch(color=colour(code), label=printable(f"{code} {found.names.get(code, '')}"))
            for code in found.counts
        ]
        legend = axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for text in legend.get_texts():
            text.set(parse_math=False, usetex=False)
    return axes
