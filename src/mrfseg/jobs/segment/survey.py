"""The sample of an image that comes in parts: the tiles of a large one, or a whole batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mrfseg.errors import InputError
from mrfseg.jobs.inputs import NOTHING_LEFT, Scene
from mrfseg.jobs.segment import job
from mrfseg.jobs.segment.guidance import lost_seeds
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.sample import Sample, stacked
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.strokes import Trainer
from mrfseg.sampling import Windows

_SEEDS_PER_CODE = 1 << 15


class Survey(NamedTuple):
    """The windows and seeds that `segment` would fit its model on, had it all parts at once."""

    windows: Windows
    frames: np.ndarray
    """Shape `(windows, 2, ndim)`: each one's corner in its own image, and the unit of length."""
    sample: Scene
    """Each plane has shape `(windows, *window)`."""
    seeded: Scene
    """A line of seeded pixels, masked ones too."""
    draws: np.ndarray
    """A random number for each of them. The lowest stay."""
    lost_seeds: int

    @classmethod
    def of(
        cls,
        scene: Scene,
        origin: tuple[int, ...],
        sides: tuple[int, ...],
        shift: float,
        is_tile: bool = True,
    ) -> "Survey":
        """Of a part that begins at `origin`. One that is no tile is an image of its own."""
        windows = Windows.of(scene.bands, scene.mask, sides, shift, origin)
        windows = windows.taken(windows.chosen(sides))
        sample = stacked(scene, windows.corners - origin, sides).scene
        marks = np.zeros((0,) * len(sides)) if scene.seeds is None else scene.seeds
        at = np.nonzero(marks)
        seeded = scene.each(lambda plane: plane[at])
        frame = (windows.corners, 1) if is_tile else (windows.corners - origin, scene.mask.shape)
        return cls(
            windows,
            np.stack(np.broadcast_arrays(*frame), axis=1),
            sample.each(lambda plane: plane.reshape(-1, sides[0] + 1, *sides[1:])),
            *_thinned(seeded, np.random.default_rng(origin).random(len(at[0]))),
            int(np.count_nonzero(~seeded.mask)),
        )

    def segmented(self, settings: Settings, trainer: Trainer) -> Segmentation:
        """The segmentation of the windows, whose model then serves all the parts."""
        if not len(self.windows.ranks):
            raise InputError(NOTHING_LEFT)
        # Each window ends in a masked layer, which parts it from the next.
        scene, seeded = self.sample.each(lambda plane: plane.reshape(-1, *plane.shape[2:])), None
        if scene.seeds is not None:
            if not len(self.draws):
                raise InputError("the seeds mark no pixel that is to be segmented")
            seeded = self.seeded.each(lambda line: line[None])
        sample = replace(Sample.whole(scene, seeded), layout=self._layout())
        found = job.segment(scene, settings, sample, trainer=trainer)
        if self.lost_seeds:  # The line may hold only some of them.
            found.notes[:1] = lost_seeds(self.lost_seeds)
        return found

    def _layout(self) -> tuple[np.ndarray, ...]:
        offsets: tuple[np.ndarray, ...] = np.indices(self.sample.mask.shape[1:], sparse=True)
        corners, units = self.frames.transpose(1, 2, 0)[(..., *[None] * len(offsets))]
        return tuple((c + o) / unit for c, o, unit in zip(corners, offsets, units, strict=True))

    @classmethod
    def merged(cls, sides: tuple[int, ...], found: Sequence["Survey | None"]) -> "Survey | None":
        if not (surveys := [each for each in found if each]):
            return None
        several, frames, samples, seeded, draws, lost = zip(*surveys, strict=True)
        windows = Windows(*map(np.concatenate, zip(*several, strict=True)))
        kept = windows.chosen(sides)
        return cls(
            windows.taken(kept),
            np.concatenate(frames)[kept],
            _joined(samples).each(lambda plane: plane[kept]),
            *_thinned(_joined(seeded), np.concatenate(draws)),
            sum(lost),
        )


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

    unmarked = [np.zeros(scene.mask.shape, np.uint8) for scene in scenes]
    seeds = [u if s.seeds is None else s.seeds for s, u in zip(scenes, unmarked, strict=True)]
    seeded = any(scene.seeds is not None for scene in scenes)
    return replace(
        scenes[0],
        bands=planes("bands"),
        mask=np.concatenate([scene.mask for scene in scenes]),
        seeds=np.concatenate(seeds) if seeded else None,
        priors=planes("priors") or None,
    )
