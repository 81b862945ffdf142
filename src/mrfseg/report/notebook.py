"""A result in a notebook's cell, and on Matplotlib axes."""

from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.report import stills
from mrfseg.report.legend import printable
from mrfseg.report.readers import findings

_PLOT_PIXELS = 2048**2
_MOST_KEYS = 12


def html(result: Any) -> str:
    from mrfseg.report import pages

    return pages.cell(findings(result))


def plot(result: Any, axes: Any, opacity: float, axis: int, index: int | None) -> Any:
    from matplotlib.patches import Patch

    found = findings(result)
    view, shape = found.view(), list(found.labels.shape)
    if view.is_volume:
        if axis not in range(-3, 3) or index not in (None, *range(-shape[axis], shape[axis])):
            raise InputError(f"a volume of shape {(*shape,)} has no slice {index} on axis {axis}")
        view = view.sliced(found.labels, view.grid[axis], index)
        del shape[axis]
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(layout="constrained")[1]
    view, (height, width) = view.thinned(_PLOT_PIXELS), shape
    # In the array's own pixels, so that users can draw on top.
    frame = {
        "extent": (-0.5, width - 0.5, height - 0.5, -0.5),
        "aspect": width / height / view.aspect,
    }
    axes.imshow(np.asarray(stills.image(view)), **frame)
    axes.imshow(np.asarray(stills.overlay(view, found.labels, found.keys)), alpha=opacity, **frame)
    if 0 < len(found.classes) <= _MOST_KEYS:
        keys = [Patch(color=key.colour, label=printable(key.title)) for key in found.keys.values()]
        legend = axes.legend(handles=keys, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for text in legend.get_texts():
            text.set(parse_math=False, usetex=False)
    return axes
