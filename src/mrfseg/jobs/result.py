"""What the results of all jobs share: labels, their measurements, and ways to show them."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from mrfseg.errors import InputError, MissingExtraError, require
from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.measure import Measurements, measure
from mrfseg.jobs.profile import class_profile

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(eq=False, repr=False, kw_only=True)
class Result:
    """The labels that a job gave, and what can be measured from them.

    In a notebook, it appears as an overlay with its class table.
    """

    labels: np.ndarray
    """Shape `grid`: one of `classes`, or 0 where there is no data."""
    classes: np.ndarray
    """The label of each class, in the order of all tables and planes."""
    scene: Scene
    """The image that was labelled, as a copy that the caller's later changes do not reach."""
    class_names: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What was chosen or left out, in sentences."""

    @cached_property
    def measurements(self) -> Measurements:
        """The pixel count, size, mean and deviation of each class, from its labelled pixels."""
        return measure(self.labels, self.classes, self.scene.bands, self.scene.geometry)

    @property
    def counts(self) -> np.ndarray:
        """The pixels of each class."""
        return self.measurements.counts

    @property
    def volumes(self) -> np.ndarray:
        """The area or volume of each class, in the units of the spacing."""
        return self.measurements.sizes

    def profile(self, axis: int = 0) -> dict[str, np.ndarray]:
        """Columns with each class's share of the labelled pixels, slice by slice along an axis."""
        spacing = self.scene.spacing
        step = spacing[axis] if spacing and axis in range(-len(spacing), len(spacing)) else None
        return class_profile(self.labels, self.classes.tolist(), axis, step)

    def summary(self) -> dict[str, Any]:
        """Plain values, ready for JSON. What cannot be measured is None."""
        found, grid = self.measurements, self.scene.geometry
        labelled = int(found.counts.sum())

        def by_band(values: np.ndarray) -> list[float | None]:
            return [
                value if math.isfinite(value) and band not in self.scene.empty_bands else None
                for band, value in enumerate(values.tolist())
            ]

        return {
            "shape": self.labels.shape,
            "spacing": grid.spacing,
            "size_unit": f"{grid.unit}^{self.labels.ndim}" if grid.spacing and grid.unit else None,
            "band_names": self.scene.band_names,
            "masked_pixels": self.labels.size - labelled,
            "notes": self.notes,
            "classes": [
                {
                    "label": code,
                    "name": self.class_names.get(code),
                    "pixels": int(count),
                    "fraction": int(count) / max(labelled, 1),
                    "size": float(size),
                    "mean": by_band(means),
                    "sd": by_band(deviations),
                }
                for code, count, size, means, deviations in zip(
                    self.classes.tolist(), *found, strict=True
                )
            ],
        }

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        opacity: float = 0.5,
        axis: int = 0,
        index: int | None = None,
    ) -> "Axes":
        """Draw the labels over the image, and return the Matplotlib axes.

        A volume shows its slice `index` along `axis`; left out, the middle of the labelled part.
        """
        return _notebook("matplotlib").plot(self, ax, opacity, axis, index)

    def _repr_html_(self) -> str:
        try:
            return _notebook("jinja2").html(self)
        except (InputError, MissingExtraError) as error:
            return f"<pre>{escape(repr(self))}</pre><p>No picture: {escape(str(error))}</p>"


def _notebook(library: str) -> ModuleType:
    require(library, "report")
    from mrfseg.report import notebook

    return notebook
