"""What `objects` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mrfseg.io.geometry import Geometry
from mrfseg.jobs.objects.measuring import Table
from mrfseg.jobs.result import Result


@dataclass(eq=False, repr=False, kw_only=True)
class ObjectTable:
    """Numbered objects and their table. An image that was too large for memory gives only this."""

    labels: np.ndarray
    """The objects numbered from 1 in scan order, and 0 between them; lazy for a large image."""
    table: Table
    """Columns by name with a row for each object, as `pandas.DataFrame` takes them."""
    geometry: Geometry
    left_out: int
    """How many objects were smaller than `min_size`."""

    @property
    def count(self) -> int:
        return len(self.table["label"])

    @property
    def unit(self) -> str | None:
        """The unit of the table's lengths, or None if the spacing came without one."""
        return self.geometry.unit if self.geometry.spacing else "pixels"

    def summary(self) -> dict[str, Any]:
        """Plain values, ready for JSON, with the count and the usual size for each class."""
        order = np.argsort(self.table["class"], kind="stable")
        codes, starts = np.unique(self.table["class"][order], return_index=True)
        return {
            "shape": self.labels.shape,
            "count": self.count,
            "left_out": self.left_out,
            "unit": self.unit,
            "classes": [
                {
                    "class": code,
                    "name": self.table["name"][rows[0]] if "name" in self.table else None,
                    "count": len(rows),
                    "touching_edge": int(self.table["touches_edge"][rows].sum()),
                    "size": float(self.table["size"][rows].sum()),
                    "median_diameter": float(np.median(self.table["equivalent_diameter"][rows])),
                }
                for code, rows in zip(codes.tolist(), np.split(order, starts[1:]), strict=False)
            ],
        }

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.count:,} in shape {self.labels.shape}>"


@dataclass(eq=False, repr=False, kw_only=True)
class Objects(ObjectTable, Result):
    """Numbered objects and their table, with the image on which to draw them."""
