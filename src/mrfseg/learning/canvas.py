"""What learning needs of an image, which may be in memory or be read by tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mrfseg.features.layers import Boxes, Layer, in_boxes
from mrfseg.features.multiscale import FilterBank


class Reading(NamedTuple):
    values: np.ndarray
    """Shape `(bands or features, n, *shape)`, at the pixels of some boxes; 0 where masked."""
    inside: np.ndarray
    """Shape `(n, *shape)`: true where a pixel is not masked."""


class Canvas(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def spacing(self) -> tuple[float, ...] | None: ...

    def read(self, requests: Sequence[Boxes], bank: FilterBank | None = None) -> list[Reading]:
        """The bank's features in each set of boxes; with no bank, the bands in their own type."""
        ...


@dataclass(eq=False)
class ArrayCanvas:
    """An image in memory, which keeps its features."""

    bands: Sequence[np.ndarray]
    mask: np.ndarray
    spacing: tuple[float, ...] | None
    _kept: tuple[FilterBank, list[Layer]] | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.mask.shape

    def shows(self, other: "ArrayCanvas") -> bool:
        """Whether it holds the same image, so that its features serve the other too."""
        return (
            (len(self.bands), self.spacing) == (len(other.bands), other.spacing)
            and np.array_equal(self.mask, other.mask)
            and all(
                ((a == b) | ~self.mask).all() for a, b in zip(self.bands, other.bands, strict=True)
            )
        )

    def layers(self, bank: FilterBank) -> list[Layer]:
        if self._kept is None or not _same(self._kept[0], bank):
            self._kept = bank, bank.layers(self.bands, self.mask)
        return self._kept[1]

    def read(self, requests: Sequence[Boxes], bank: FilterBank | None = None) -> list[Reading]:
        readings = []
        for boxes in requests:
            points = tuple(boxes.points())
            if bank:
                values = in_boxes(self.layers(bank), boxes)
            else:
                values = np.array([band[points] for band in self.bands])
            inside = self.mask[points]
            values[:, ~inside] = 0
            readings.append(Reading(values, inside))
        return readings


def _same(one: FilterBank, other: FilterBank) -> bool:
    return all(map(np.array_equal, vars(one).values(), vars(other).values()))
