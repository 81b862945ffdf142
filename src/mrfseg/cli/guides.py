"""The files that steer a segmentation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mrfseg import io


@dataclass
class Guides:
    mask: Path | None
    seeds: Path | None = None
    class_field: str | None = None
    layer: str | None = None
    priors: Sequence[Path] = ()
    resample: bool = False

    @property
    def paths(self) -> list[Path | None]:
        return [self.mask, self.seeds, *self.priors]

    @property
    def reading(self) -> dict[str, Any]:
        """Keywords for `io.read_seeds` and `io.read_labels`."""
        return {"class_field": self.class_field, "layer": self.layer, "resample": self.resample}

    def on(self, scan: io.Scan) -> dict[str, Any]:
        """Those that were given, on this scan's grid, as keywords for the library."""
        laid: dict[str, Any] = {}
        if self.mask:
            laid["mask"] = io.read_mask(self.mask, scan, resample=self.resample)
        if self.seeds:
            laid["seeds"] = io.read_seeds(self.seeds, scan, **self.reading)
        if self.priors:
            laid["priors"] = io.read_planes(self.priors, scan, resample=self.resample).data
        return laid
