"""The one form in which pages take the result of any job."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mrfseg.io.colours import colours_among
from mrfseg.io.geometry import Geometry
from mrfseg.jobs.measure import Measurements
from mrfseg.jobs.result import Result
from mrfseg.models.model import Model
from mrfseg.report.legend import Key, legend
from mrfseg.report.table import Entry, Row, Table, cells, size_heading
from mrfseg.report.view import View

_MOST_ROWS = 30


class Uncertainty(NamedTuple):
    """A map of uncertainty."""

    at: Callable[[View], np.ndarray]
    """Gives the shown pixels' values, from 0 to 1."""
    meaning: str
    opposite: str = "probability"
    """What the readout calls 1 less that value."""
    top: int = 100
    """The percentage that is drawn brightest."""


@dataclass(frozen=True, eq=False)
class Findings:
    """A result's labels, image and measurements, and whatever else its job has to show."""

    labels: np.ndarray
    bands: Sequence[np.ndarray]
    geometry: Geometry
    classes: np.ndarray
    measurements: Measurements
    facts: Mapping[str, object] = field(default_factory=dict)
    doubt: Uncertainty | None = None
    noun: str = "Classes"
    """Anything but classes is listed from the largest down."""
    names: dict[int, str] = field(default_factory=dict)
    colours: Mapping[int, str] = field(default_factory=dict)
    """Those in which the user painted some labels."""
    band_names: Sequence[str] | None = None
    notes: Sequence[str] = ()
    model: Model | None = None
    corrected: Sequence[np.ndarray] = ()
    """The bands without their shading, if that was fitted."""
    energies: Sequence[float] = ()
    converged: bool = True
    diameters: tuple[np.ndarray, np.ndarray] | None = None
    """Of each object, and whether it touches the edge."""
    strides: tuple[int, ...] = ()
    """How far the arrays are already thinned, along each axis."""
    strokes: np.ndarray | None = None
    box: tuple[slice, ...] | None = None

    @classmethod
    def of(cls, result: Result, **own: Any) -> "Findings":
        """What all results share, and these fields of a job's `own`."""
        scene, measured = result.scene, result.measurements
        means = measured.means.copy()
        means[:, list(scene.empty_bands)] = np.nan
        shared: dict[str, Any] = {
            "names": result.class_names,
            "band_names": scene.band_names,
            "notes": result.notes,
        }
        measured = measured._replace(means=means)
        return cls(
            result.labels, scene.bands, scene.geometry, result.classes, measured, **shared | own
        )

    @property
    def labelled(self) -> int:
        return int(self.measurements.counts.sum())

    @property
    def masked(self) -> int:
        """How many pixels are masked. The background between objects is not."""
        return 0 if self.diameters else prod(self.geometry.shape) - self.labelled

    @property
    def has_curves(self) -> bool:
        """Whether the model gives each class a density over a single band."""
        model = self.model
        return bool(model and not (model.likelihood and (model.reach or len(model.bands) > 1)))

    @property
    def size_heading(self) -> str | None:
        return size_heading(self.labels.ndim, bool(self.geometry.spacing), self.geometry.unit)

    @cached_property
    def entries(self) -> dict[int, Entry]:
        """The measurements of each label that a table has room for."""
        counts, sizes, means, _ = self.measurements
        order = range(len(counts)) if self.noun == "Classes" else np.argsort(-counts, kind="stable")
        return {
            int(self.classes[k]): {
                "pixels": int(counts[k]),
                "fraction": counts[k] / max(self.labelled, 1),
                "size": sizes[k],
                "mean": means[k].tolist(),
            }
            for k in order[:_MOST_ROWS]
        }

    @cached_property
    def keys(self) -> dict[int, Key]:
        return legend(self.entries, self.names, colours_among(self.names) | dict(self.colours))

    def view(self) -> View:
        return View.of(self.bands, self.labels, self.geometry, self.band_names, self.strides)

    def table(self) -> Table:
        rows = [
            Row(self.keys[code], cells(entry, self.size_heading, self.band_names))
            for code, entry in self.entries.items()
        ]
        return Table(rows, len(self.classes) - len(rows))
