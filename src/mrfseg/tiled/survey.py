"""From every tile, the windows and seeds that `segment` would fit its model on in memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.jobs.sampling import Windows, stacked

_SEEDS_PER_CODE = 1 << 15


class Survey(NamedTuple):
    """Its scenes hold the seeds' own codes."""

    windows: Windows
    sample: Scene
    """Each plane has shape `(windows, *window)`."""
    seeded: Scene
    """A line of seeded pixels, masked ones too."""
    draws: np.ndarray
    """A random number for each of them. The lowest stay."""
    lost_seeds: int

    @classmethod
    def of(
        cls, scene: Scene, origin: tuple[int, ...], sides: tuple[int, ...], shift: float
    ) -> "Survey":
        windows = Windows.of(scene, sides, shift, origin)
        windows = _taken(windows, windows.chosen(sides))
        sample = stacked(scene, windows.corners - origin, sides).scene
        marks = np.zeros((0,) * len(sides)) if scene.seeds is None else scene.seeds
        at = np.nonzero(marks)
        seeded = scene.each(lambda plane: plane[at])
        return cls(
            windows,
            sample.each(lambda plane: plane.reshape(-1, sides[0] + 1, *sides[1:])),
            *_thinned(seeded, np.random.default_rng(origin).random(len(at[0]))),
            int(np.count_nonzero(~seeded.mask)),
        )

    @property
    def is_empty(self) -> bool:
        return not len(self.windows.ranks)

    def stacked(self) -> Scene:
        """The windows along the first axis, with a masked layer after each."""
        return self.sample.each(lambda plane: plane.reshape(-1, *plane.shape[2:]))

    @classmethod
    def merged(cls, sides: tuple[int, ...], found: Sequence["Survey | None"]) -> "Survey | None":
        if not (surveys := [each for each in found if each]):
            return None
        several, samples, seeded, draws, lost = zip(*surveys, strict=True)
        windows = Windows(*map(np.concatenate, zip(*several, strict=True)))
        kept = windows.chosen(sides)
        return cls(
            _taken(windows, kept),
            _joined(samples).each(lambda plane: plane[kept]),
            *_thinned(_joined(seeded), np.concatenate(draws)),
            sum(lost),
        )


def _taken(windows: Windows, kept: np.ndarray) -> Windows:
    return Windows(*(column[kept] for column in windows))


def _thinned(seeded: Scene, draws: np.ndarray) -> tuple[Scene, np.ndarray]:
    if seeded.seeds is None:
        return seeded, draws
    groups = 2 * seeded.seeds.astype(np.int64) + seeded.mask
    order = np.lexsort((draws, groups))
    places = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    kept = order[places < _SEEDS_PER_CODE]
    return seeded.each(lambda plane: plane[kept]), draws[kept]


def _joined(scenes: Sequence[Scene]) -> Scene:
    def planes(name: str) -> list[np.ndarray]:
        lists = (getattr(scene, name) or () for scene in scenes)
        return [np.concatenate(parts) for parts in zip(*lists, strict=True)]

    seeds = [scene.seeds for scene in scenes if scene.seeds is not None]
    return replace(
        scenes[0],
        bands=planes("bands"),
        mask=np.concatenate([scene.mask for scene in scenes]),
        seeds=np.concatenate(seeds) if seeds else None,
        priors=planes("priors") or None,
    )
