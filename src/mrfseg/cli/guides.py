"""The files that steer a segmentation."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg import io
from mrfseg.errors import FAILURES
from mrfseg.io.codes import numbered_like
from mrfseg.io.windows import Lazy

AUTO = Path("auto")
"""In the place of a mask, it asks for the outline of the sample."""


@dataclass(frozen=True)
class Guides:
    """The mask, seeds and priors of one input, and how to read them."""

    mask: Path | None = None
    seeds: Path | None = None
    class_field: str | None = None
    layer: str | None = None
    priors: Sequence[Path] = ()
    resample: bool = False
    class_names: Mapping[int, str] = field(default_factory=dict)
    """The codes that named seeds must take, where the files of a study number them differently."""
    films: frozenset[str] = frozenset()
    """Which of "mask" and "seeds" have a frame for each of the image's."""

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.mask, self.seeds, *self.priors) if path and path != AUTO]

    @property
    def reading(self) -> dict[str, Any]:
        """Keywords for `io.read_seeds` and `io.read_labels`."""
        return {"class_field": self.class_field, "layer": self.layer, "resample": self.resample}

    def on(self, scan: io.Scan, frame: int = 0) -> dict[str, Any]:
        """Read those that were given onto this scan's grid, as keywords for the library."""
        laid: dict[str, Any] = {}
        time = dict.fromkeys(self.films, frame).get
        if self.mask == AUTO:
            laid["mask"] = "auto"
        elif self.mask:
            laid["mask"] = io.read_mask(self.mask, scan, resample=self.resample, time=time("mask"))
        if self.seeds:
            seeds = io.read_seeds(self.seeds, scan, time=time("seeds"), **self.reading)
            laid["seeds"] = self._renumbered(seeds)
        if self.priors:
            laid["priors"] = io.read_planes(self.priors, scan, resample=self.resample).data
        return laid

    def for_film(self, film: io.Header) -> "Guides":
        """Note which guides were painted on the whole film, and not on one frame."""

        def is_film(path: Path | None) -> bool:
            with suppress(*FAILURES):  # Reading it as one frame reports what is wrong.
                if path and path != AUTO:
                    own = io.inspect(path, time=0, painted=True)
                    sides = sorted(own.geometry.shape) == sorted(film.geometry.shape)
                    return own.frames == film.frames and sides
            return False

        names = (name for name in ("mask", "seeds") if is_film(getattr(self, name)))
        return replace(self, films=frozenset(names))

    def tried_on(self, header: io.Header) -> dict[str, Any]:
        """Do as `on` does, without reading the image, and lazily where the files allow it."""
        unread: Any = Lazy(header.geometry.shape, header.stored.dtype, np.asarray)
        return self.on(io.Scan(unread, geometry=header.geometry, sources=header.sources))

    def _renumbered(self, seeds: io.Scan) -> io.Scan:
        if not (self.class_names and seeds.class_names):
            return seeds
        codes = {name: code for code, name in self.class_names.items()}
        new = {old: codes[name] for old, name in seeds.class_names.items()}
        study = io.Scan(np.zeros(1, int), class_names=dict(self.class_names))
        return replace(
            seeds,
            data=numbered_like(study, seeds),
            class_names={code: self.class_names[code] for code in new.values()},
            class_colours={new[old]: c for old, c in seeds.class_colours.items() if old in new},
        )
