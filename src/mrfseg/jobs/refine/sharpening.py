"""Coarse probabilities, redrawn at the image's resolution from its colours and edges.

Each round weighs a few cues for every pixel and class: how often the pixel's colour has that class
nearby, what spreads to it without crossing an edge, and whether the class has more or less ground
here than the input gave it. The early rounds work on a lattice, and the last on the pixels.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial, reduce
from operator import call, or_
from typing import NamedTuple, Self

import numpy as np

from mrfseg.features.filters import blur
from mrfseg.jobs.refine.coarseness import Coarseness
from mrfseg.jobs.refine.palette import Palette, sliced, splatted
from mrfseg.jobs.refine.sample import Sample
from mrfseg.jobs.refine.smoothing import Evidence
from mrfseg.jobs.refine.spreading import spread
from mrfseg.labelling import softmax
from mrfseg.network import Network, networks_in
from mrfseg.resources import in_parallel
from mrfseg.sampling import spread_out, values_at

Cues = dict[str, np.ndarray]

_SAMPLES_PER_STRIDE, _SAMPLES_PER_CELL = 4.5, 6
_FEWEST_CELL_PIXELS = 256
_NEAR, _FAR = 0.5, 2.3  # In cells.
_FLOOR = np.float32(0.01)
_SPREADS = ((2, 0), (1, 0.33), (6, 0.2))
"""Each one's reach in strides, and what a usual step in colour takes from it, in nats."""
_SAMPLE = 3000
_ABSENT = 0.1
_REACH = {2: 5, 3: 3}  # In cells. Beyond it, too little is felt to show at a tile's seam.


class Sharpening(NamedTuple):
    coarseness: Coarseness
    palette: Palette
    usual_step: float
    """The mean distance in colour between neighbours on the lattice."""

    @classmethod
    def of(cls, sample: Sample, coarseness: Coarseness, axes: Sequence[int]) -> Self:
        """Choose the palette from a sample whose windows span `axes`. Its image must vary."""
        palette = Palette.of(values_at(list(sample.bands), spread_out(sample.inside, _SAMPLE)))
        steps = np.take(cls(coarseness, palette, 0).steps, axes).tolist()
        some = slice(None, None, len(sample.inside) // 6 + 1)
        bands, inside = list(sample.bands[:, some]), sample.inside[some]
        cover = on_lattice(inside, steps)
        colours = on_lattice(palette.coordinates(bands, inside), steps)
        colours = np.where(cover > 0.5, colours / np.maximum(cover, 0.5), np.nan)
        found = np.array([colour_steps(colours, axis) for axis in range(1, cover.ndim)])
        found = found[found > 0]
        return cls(coarseness, palette, float(found.mean()) if len(found) else 1.0)

    @property
    def steps(self) -> list[int]:
        """The lattice's spacing, in pixels."""
        return [max(round(stride / _SAMPLES_PER_STRIDE), 1) for stride in self.coarseness.strides]

    @property
    def samples_per_cell(self) -> int:
        fewest = (_FEWEST_CELL_PIXELS / math.prod(self.steps)) ** (1 / len(self.steps))
        return max(_SAMPLES_PER_CELL, math.ceil(fewest))

    @property
    def cell(self) -> list[int]:
        """The spacing, in pixels, of the places where colours are counted."""
        return [step * self.samples_per_cell for step in self.steps]

    @property
    def reach(self) -> int:
        return _REACH[len(self.cell)] * max(self.cell)

    def applied(self, evidence: Evidence, origin: Sequence[int]) -> np.ndarray:
        """The new planes, for the part of the image that begins at `origin`."""
        # Cells then lie where they do in the whole image.
        before = np.mod(origin, self.cell)
        peaks = evidence.planes.reshape(len(evidence.planes), -1).max(1)
        present = peaks >= min(_ABSENT, peaks.max() / 2)
        rounds = Rounds(self, evidence, before, present)
        *early, last = networks_in("jobs/refine/sharpening")
        for network in early:
            rounds.advance(network)
        planes = np.zeros_like(evidence.planes)
        logits = rounds.pixel_logits(dict(zip(last.inputs, last.layers[0][0, :-1], strict=True)))
        planes[present] = softmax(logits)[:, *(slice(count, None) for count in before)]
        planes *= evidence.inside
        return planes


class Rounds:
    """What the rounds share. `belief` is their result so far, on the lattice."""

    def __init__(
        self, settings: Sharpening, evidence: Evidence, before: np.ndarray, present: np.ndarray
    ) -> None:
        self.settings, self.likeness = settings, settings.palette.likeness()
        self.widths = np.divide(settings.coarseness.strides, settings.steps)
        planes, inside = evidence.planes[present], evidence.inside[None]
        if settings.coarseness.stepped:
            planes = interpolated(planes, settings.coarseness.strides) * inside
        coordinates = settings.palette.coordinates(evidence.bands, evidence.inside)
        if before.any():
            padding = [(0, 0), *((count, 0) for count in before)]
            planes, inside, coordinates = (
                np.pad(a, padding) for a in (planes, inside, coordinates)
            )
        tasks = [partial(on_lattice, a, settings.steps) for a in (planes, inside, coordinates)]
        self.pixel_colours, given, self.cover, coordinates = in_parallel(
            call, [partial(settings.palette.nearest, coordinates), *tasks]
        )
        self.belief = self.given = given
        self._given_cues: Cues = {}
        coordinates /= np.maximum(self.cover, 1e-6)
        self.colours = settings.palette.nearest(coordinates)
        self.edges = [
            colour_steps(coordinates, axis) / np.float32(settings.usual_step)
            for axis in range(len(self.widths))
        ]

    def advance(self, network: Network) -> None:
        cues = self.lattice_cues()
        logits = np.empty_like(self.belief)

        def fill(k: int) -> None:
            inputs = np.array([cues[name][k % len(cues[name])].ravel() for name in network.inputs])
            logits[k].flat = network(inputs)

        in_parallel(fill, range(len(logits)))
        self.belief = softmax(logits) * self.cover

    def lattice_cues(self) -> Cues:
        """The cues of a round: `(K, *lattice)`, or `(1, *lattice)` if alike for all classes."""
        cell = [self.settings.samples_per_cell] * len(self.widths)

        def by_colour() -> Cues:
            tables = self._colour_tables(self.colours)
            return {name: sliced(table, self.colours, cell) for name, table in tables.items()}

        def by_place() -> Cues:
            cues = self._by_place(self.belief)
            # In the first round the belief is the input.
            self._given_cues = self._given_cues or {f"given_{name}": cues[name] for name in cues}
            return cues

        kinds = in_parallel(call, [by_place, by_colour, lambda: self._context])
        return reduce(or_, kinds) | self._given_cues

    def pixel_logits(self, weights: dict[str, float]) -> np.ndarray:
        """A weighted sum. Cues of one kind are summed first, and then brought to the pixels."""
        steps, colours = self.settings.steps, self.pixel_colours
        samples = [
            np.minimum(np.arange(count) * step, length - 1)
            for count, step, length in zip(self.colours.shape, steps, colours.shape, strict=True)
        ]
        belief = _shares(self.belief)
        by_place = {
            "log_share": _log(belief),
            "share": belief,
            "log_given": _log(_shares(self.given)),
        }
        by_colour = self._colour_tables(colours[np.ix_(*samples)])
        logits = sliced(_weighed(by_colour, weights), colours, self.settings.cell)
        logits += sliced(_weighed(by_place, weights)[..., None], np.zeros_like(colours), steps)
        return logits

    def _colour_tables(self, colours: np.ndarray) -> Cues:
        """Each class's share of each colour, near and far."""
        cell = [self.settings.samples_per_cell] * colours.ndim
        counts = splatted(self.belief, colours, len(self.likeness), cell) @ self.likeness
        near, far = (_blurred_table(counts, width) for width in (_NEAR, _FAR))
        return {"colour_near": _log(_shares(near)), "colour_far": _log(_shares(far))}

    def _by_place(self, planes: np.ndarray) -> Cues:
        """Each class's share of a sample, of its surroundings, and of what no edge cuts off."""
        shares = _shares(planes)
        return {
            "share": shares,
            "log_share": _log(shares),
            "near": _shares(blur(planes, (self.widths / 2).tolist())),
            "far": _log(_shares(spread(planes, self._links[0]))),
            "spread_near": _log(_shares(spread(planes, self._links[1]))),
            "spread_far": _log(_shares(spread(spread(planes, self._links[2]), self._links[2]))),
        }

    @cached_property
    def _links(self) -> list[list[np.ndarray]]:
        """For each of `_SPREADS` and each axis: how much passes from a sample to the next."""
        pairs = list(zip(self.widths.tolist(), self.edges, strict=True))
        return [
            [np.exp(-1 / (reach * width) - hindrance * edges) for width, edges in pairs]
            for reach, hindrance in _SPREADS
        ]

    @cached_property
    def _context(self) -> Cues:
        """How doubtful and how restless the input is hereabouts, which tells noise from detail."""
        given = _shares(self.given)
        near = _shares(blur(self.given, (0.7 * self.widths).tolist()))
        wide = _shares(spread(self.given, self._links[0]))
        measures = {
            "doubt": 1 - np.square(given).sum(0),
            "restlessness": np.square(given - near).sum(0),
            "variety": np.square(near - wide).sum(0),
        }
        sums = np.array([*measures.values(), np.ones_like(given[0])]) * self.cover
        *sums, cover = spread(spread(sums, self._links[0]), self._links[0])[:, None]
        return {
            name: np.sqrt(total.clip(0) / np.maximum(cover, 1e-6))
            for name, total in zip(measures, sums, strict=True)
        }


def _weighed(cues: Cues, weights: dict[str, float]) -> np.ndarray:
    return reduce(np.add, (np.float32(weights.get(name, 0)) * cue for name, cue in cues.items()))


def interpolated(planes: np.ndarray, strides: Sequence[float]) -> np.ndarray:
    """Cells of repeated values, averaged over a cell's width, are linearly interpolated."""
    from scipy.ndimage import uniform_filter

    sides = [1] * (planes.ndim - len(strides)) + [int(stride) // 2 * 2 + 1 for stride in strides]
    return _shares(uniform_filter(planes, sides, mode="nearest").clip(0))


def on_lattice(planes: np.ndarray, steps: Sequence[int]) -> np.ndarray:
    return blur(planes, [0.4 * step * (step > 1) for step in steps], steps)


def colour_steps(coordinates: np.ndarray, axis: int) -> np.ndarray:
    """The distance from each sample's colour to the next one's, and 0 after the last."""
    steps = np.diff(coordinates, axis=axis + 1, append=coordinates.take([-1], axis + 1))
    return np.sqrt(np.square(steps).sum(0))


def _blurred_table(table: np.ndarray, width: float) -> np.ndarray:
    return blur(table, [width] * (table.ndim - 2) + [0], border="symmetric")


def _shares(planes: np.ndarray) -> np.ndarray:
    planes = planes + np.float32(1e-6)
    planes /= planes.sum(0)
    return planes


def _log(shares: np.ndarray) -> np.ndarray:
    return np.log(shares + _FLOOR)
