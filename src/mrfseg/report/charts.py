"""The pages' charts, as SVG pictures. They leave pyplot and its backend alone."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import rc_context, rcdefaults, rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mrfseg.models.model import Model
from mrfseg.report.findings import Findings
from mrfseg.report.legend import Key, colour, printable
from mrfseg.report.stills import data_url

_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 11,
    "svg.hashsalt": "",  # The same result gives the same page.
    "text.parse_math": False,
}
_SAMPLES = 200_000
_BINS = 96
_WIDE_RANGE = 30
_MOST_CLASSES = 16


def _chart(draw: Callable[..., None]) -> Callable[..., str]:
    @wraps(draw)
    def drawn(*arguments: Any) -> str:
        with rc_context():
            rcdefaults()
            rcParams.update(_STYLE)
            figure, file = Figure((5.6, 3.3)), BytesIO()
            draw(figure.add_axes((0.17, 0.16, 0.79, 0.77)), *arguments)
            figure.savefig(file, format="svg", metadata={"Date": None})
        return data_url("image/svg+xml", file.getvalue())

    return drawn


@_chart
def histogram(axes: Axes, found: Findings) -> None:
    model, band = found.model, 0
    inside = np.flatnonzero(found.labels)
    if len(inside) > _SAMPLES:
        inside = inside[np.sort(np.random.default_rng(0).integers(len(inside), size=_SAMPLES))]
    at = np.unravel_index(inside, found.labels.shape)
    if model:
        variances = np.diagonal(model.covariances, axis1=1, axis2=2)
        apart = model.means.var(axis=0)[model.bands] / variances.mean(axis=0)[model.bands]
        band = model.bands[apart.argmax()]
    values, codes = (found.corrected or found.bands)[band][at].astype(float), found.labels[at]
    name = found.band_names[band] if found.band_names else f"band {band + 1}"
    name = printable(name)[:40] if len(found.bands) > 1 else "value"
    if found.corrected:
        name += ", corrected for shading"
    edges = _edges(values)
    total = np.histogram(values, edges)[0] / len(values)
    axes.stairs(total, edges, fill=True, color="#d5d9de")
    line = np.linspace(edges[0], edges[-1], 240)
    for k, (code, entry) in enumerate(list(found.entries.items())[:_MOST_CLASSES]):
        shade = found.keys[code].colour
        own = np.histogram(values[codes == code], edges)[0] / len(values)
        axes.stairs(own, edges, fill=True, color=shade, alpha=0.4)
        if model and found.has_curves:
            density = _densities(model, band, line)[k]
            axes.plot(line, density * entry["fraction"] * (edges[1] - edges[0]), color=shade)
    # A spike of padding or saturation must not flatten the rest.
    top = min(total.max(), 2 * np.sort(total)[-3:][0] or 1) * 1.15
    axes.set(xlabel=name, ylabel="share of pixels", xlim=edges[[0, -1]], ylim=(0, top))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    axes.locator_params(nbins=5)


@_chart
def diameters(axes: Axes, values: np.ndarray, at_edge: np.ndarray, unit: str | None) -> None:
    is_wide = values.max() > _WIDE_RANGE * values.min()
    edges = np.histogram_bin_edges(np.log(values) if is_wide else values, "sturges")
    axes.hist(
        [values[~at_edge], values[at_edge]],
        list(np.exp(edges + np.linspace(-1e-9, 1e-9, len(edges))) if is_wide else edges),
        stacked=True,
        color=[colour(1), "#a8cfe6"],
    )
    name = f"equivalent diameter ({printable(unit)})" if unit else "equivalent diameter"
    axes.set(xlabel=name, ylabel="objects", xscale="log" if is_wide else "linear")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


@_chart
def convergence(axes: Axes, energies: Sequence[float], pixels: int) -> None:
    above = np.subtract(energies, energies[-1]) / pixels
    axes.plot(range(1, len(above) + 1), above, "o-", color=colour(1), markersize=4)
    axes.set(xlabel="iteration", ylabel="nats per pixel above the last")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.ticklabel_format(axis="y", scilimits=(-2, 3))
    axes.locator_params("y", nbins=5)


@_chart
def kappas(axes: Axes, runs: list[dict[str, Any]]) -> None:
    value, low, high = np.array([[*run["kappa"].values()] for run in runs]).T
    names = [run["method"] for run in runs]
    axes.errorbar(value, names, xerr=[value - low, high - value], fmt="o", color=colour(1))
    axes.set(xlabel="kappa, with its 95% interval", ylim=(len(runs) - 0.5, -0.5))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.locator_params("x", nbins=5)
    axes.grid(axis="x", color="#e3e6ea")


@_chart
def trend(axes: Axes, shares: Sequence[Mapping[int, float]], keys: Mapping[int, Key]) -> None:
    for code, key in keys.items():
        axes.plot([100 * frame.get(code, 0) for frame in shares], color=key.colour)
    axes.set(xlabel="frame", ylabel="share of pixels (%)", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def _densities(model: Model, band: int, line: np.ndarray) -> np.ndarray:
    """That of each class, at these evenly spaced values of one band."""
    if not model.likelihood:
        return np.exp(-model.densities([band]).costs(line[None]))
    costs = model.costs([line[None]], np.ones((1, len(line)), bool))[:, 0]
    odds = np.exp(costs.min(axis=1, keepdims=True) - costs)
    return odds / odds.sum(axis=1, keepdims=True) / (line[1] - line[0])


def _edges(values: np.ndarray) -> np.ndarray:
    """Bins that each hold as many of the image's levels, which spares the chart a comb."""
    low, high = np.percentile(values, [0.05, 99.95], method="nearest")
    levels = np.unique(values[(values >= low) & (values <= high)])
    gap = np.median(np.diff(levels)) if len(levels) > 1 else max(abs(low), 1)
    width = gap * max(np.ceil((high - low) / _BINS / gap), 1)
    return low - gap / 2 + width * np.arange((high - low + gap / 2) // width + 2)
