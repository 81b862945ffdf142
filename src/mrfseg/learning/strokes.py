"""Seeded pixels as strokes, and the examples that are drawn from them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mrfseg.components import connected_points

FOLDS = 4
_MOST_PIXELS = 1 << 16
_EXAMPLES, _FEWEST_EXAMPLES = 2400, 150
"""Of all the classes together, and of each however many there are."""
_PIECE_SIDE = 32
_STANDARD_ERRORS = 1.5


class Marks(NamedTuple):
    """One class's seeds: in each cell of `2**level` pixels a side, the first, by flat index."""

    pixels: np.ndarray
    level: int

    @classmethod
    def joined(cls, parts: Sequence["Marks"], shape: tuple[int, ...]) -> "Marks":
        """No more than a bounded number, and the same however the image was cut into parts."""
        pixels = np.sort(np.concatenate([part.pixels for part in parts]))
        level = max(part.level for part in parts)
        while True:
            if level:
                cells = np.ravel_multi_index(tuple(_points(pixels, shape) >> level), shape)
                pixels = np.sort(pixels[np.unique(cells, return_index=True)[1]])
            if len(pixels) <= _MOST_PIXELS:
                return cls(pixels, level)
            level += 1

    def strokes(self, shape: tuple[int, ...]) -> np.ndarray:
        """A number from 0 up for each pixel, which it shares with the pixels that it touches."""
        return connected_points(_points(self.pixels, shape) >> self.level, shape)


def marks_in(
    seeds: np.ndarray, mask: np.ndarray, shape: tuple[int, ...], corner: Sequence[int] | None = None
) -> dict[int, Marks]:
    """The marks of each code, from the unmasked seeds of a tile of an image of this shape."""
    found = np.flatnonzero((seeds > 0) & mask)
    codes = seeds.flat[found]
    if corner is not None:
        points = _points(found, seeds.shape) + np.reshape(corner, (-1, 1))
        found = np.ravel_multi_index(tuple(points), shape)
    return {
        code: Marks.joined([Marks(found[codes == code], 0)], shape)
        for code in np.unique(codes).tolist()
    }


def merged_marks(shape: tuple[int, ...], tiles: Sequence[Mapping[int, Marks]]) -> dict[int, Marks]:
    return {
        code: Marks.joined([tile[code] for tile in tiles if code in tile], shape)
        for code in sorted({code for tile in tiles for code in tile})
    }


class Examples(NamedTuple):
    """Seeded pixels to learn from. The last axis of each array runs over them."""

    points: np.ndarray
    classes: np.ndarray
    """Their codes, until training numbers them from 0."""
    pieces: np.ndarray
    """Numbers from 0 up for short lengths of stroke, which count as independent evidence."""
    folds: np.ndarray
    """The fold that holds each out, or -1 for the only pixel of a class."""
    whole_stroke: np.ndarray
    """Whether its whole stroke is held out with it. A class's only stroke is cut up instead."""
    pixels: np.ndarray
    """How many seeded pixels each stands for."""

    @classmethod
    def of(cls, marks: Mapping[int, Marks], shape: tuple[int, ...]) -> "Examples":
        most = max(_EXAMPLES // len(marks), _FEWEST_EXAMPLES)
        places, parts, n_pieces = [], [], 0
        for k, (code, marked) in enumerate(marks.items()):
            count, rng = len(marked.pixels), np.random.default_rng(k)
            kept = np.sort(rng.permutation(count)[:most])
            points = _points(marked.pixels[kept], shape)
            strokes = np.unique(marked.strokes(shape)[kept], return_inverse=True)[1]
            pieces = _pieces(points, strokes) + n_pieces
            n_pieces = pieces.max() + 1
            if whole_stroke := strokes.any():
                folds = (rng.permutation(strokes.max() + 1)[strokes] + k) % FOLDS
            else:
                along = points[np.ptp(points, axis=1).argmax()].argsort(kind="stable").argsort()
                folds = along * FOLDS // len(kept) - (count == 1)
            pixels = count / len(kept) * 2 ** (len(shape) * marked.level)
            parts.append(np.broadcast_arrays(code, pieces, folds, whole_stroke, pixels))
            places.append(points)
        return cls(np.hstack(places), *map(np.hstack, zip(*parts, strict=True)))

    @property
    def weights(self) -> np.ndarray:
        """Each class weighs 1 in all, and a piece by the root of its size: its pixels are alike."""
        weights = np.bincount(self.pieces)[self.pieces] ** -0.5
        return weights / np.bincount(self.classes, weights)[self.classes]


def clearly_positive(gains: np.ndarray, credit: float = 0, strictness: float = 1) -> bool:
    """Whether the pieces' gains and a credit add up to more than chance would give."""
    return bool(
        gains.sum() + credit > strictness * _STANDARD_ERRORS * np.sqrt(np.square(gains).sum())
    )


def _points(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.array(np.unravel_index(pixels, shape))


def _pieces(points: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    corners = np.full((strokes.max() + 1, len(points)), points.max())
    np.minimum.at(corners, strokes, points.T)
    keys = np.vstack([strokes, (points - corners[strokes].T) // _PIECE_SIDE])
    flat_keys = np.ravel_multi_index(tuple(keys), tuple(keys.max(axis=1) + 1))
    return np.unique(flat_keys, return_inverse=True)[1]
