"""Arrays that stay in their files, and are read or written one window at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.resources import check_memory, in_parallel

Window = tuple[slice, ...]
"""A start and a stop for each axis."""

SLAB_BYTES = 16 << 20


@dataclass(frozen=True, eq=False)
class Lazy:
    """Slicing it reads that window, as a masked array if it holds no-data."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Window], np.ndarray]
    piece: tuple[int, ...] = ()
    """The blocks that can only be decoded whole, if there are such."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, window: Window) -> np.ndarray:
        spans = (*window, *[slice(None)] * (self.ndim - len(window)))
        return self.read(
            tuple(slice(*span.indices(n)[:2]) for span, n in zip(spans, self.shape, strict=True))
        )

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        check_memory(2 * self.nbytes, f"holding an array of shape {self.shape}")
        return np.asarray(self[()], dtype)

    def transpose(self, order: Sequence[int]) -> "Lazy":
        def read(window: Window) -> np.ndarray:
            return self.read(tuple(window[axis] for axis in np.argsort(order))).transpose(order)

        piece = self.piece and tuple(self.piece[axis] for axis in order)
        return Lazy(tuple(self.shape[axis] for axis in order), self.dtype, read, piece)

    def flipped(self, axis: int) -> "Lazy":
        def read(window: Window) -> np.ndarray:
            spans, length = list(window), self.shape[axis]
            spans[axis] = slice(length - window[axis].stop, length - window[axis].start)
            return np.flip(self.read(tuple(spans)), axis)

        return Lazy(self.shape, self.dtype, read, self.piece)

    def reshape(self, shape: tuple[int, ...]) -> "Lazy":
        """Only to add last axes of length 1."""
        ones = shape[self.ndim :]
        assert shape == self.shape + (1,) * len(ones)
        return Lazy(
            shape,
            self.dtype,
            lambda window: self.read(window[: self.ndim]).reshape(extent(window)),
            self.piece and self.piece + ones,
        )


def extent(window: Window) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in window)


def slabs(array: Any) -> Iterator[Window]:
    """Windows of a modest size that follow one another in C order, and split no piece."""
    shape, piece = array.shape, getattr(array, "piece", ()) or (1,) * array.ndim
    for axis in range(array.ndim):
        layer = prod(shape[axis + 1 :]) * array.dtype.itemsize
        if layer <= SLAB_BYTES or piece[axis] > 1 or piece[axis + 1 :] == shape[axis + 1 :]:
            break
    step = max(SLAB_BYTES // layer // piece[axis], 1) * piece[axis]
    for lead in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (
                *(slice(index, index + 1) for index in lead),
                slice(start, min(start + step, shape[axis])),
                *(slice(0, length) for length in shape[axis + 1 :]),
            )


def blocks(shape: tuple[int, ...], sides: Sequence[int]) -> Iterator[Window]:
    """Windows of these sides that cover the shape, in C order."""
    return product(
        *(
            [slice(start, min(start + side, length)) for start in range(0, length, side)]
            for length, side in zip(shape, sides, strict=True)
        )
    )


def paste(values: np.ndarray, window: Window, block: np.ndarray, corner: Sequence[int]) -> None:
    """Copy into the `values` of a window what it covers of a block that starts at `corner`."""
    ends = list(zip(window, corner, strict=True))
    part = block[tuple(slice(max(span.start - at, 0), span.stop - at) for span, at in ends)]
    into = values[tuple(slice(max(at - span.start, 0), None) for span, at in ends)]
    into[tuple(map(slice, part.shape))] = part


def flat_file(path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int = 0) -> Lazy:
    """Return the array that a file holds as plain values in C order, from byte `offset` on."""
    return Lazy(shape, dtype, partial(_flat_window, path.absolute(), shape, dtype, offset))


def new_flat_file(path: Path, shape: tuple[int, ...], dtype: np.dtype) -> Lazy:
    """Create a `flat_file` of zeros, which `write_flat` can fill in any order."""
    with path.open("wb") as file:
        file.truncate(prod(shape) * dtype.itemsize)
    return flat_file(path, shape, dtype)


def write_flat(path: Path, first: int, values: np.ndarray) -> None:
    """Write values of a `flat_file`'s own type into it, from its flat index `first` on."""
    with path.open("r+b") as file:
        file.seek(first * values.itemsize)
        file.write(np.ascontiguousarray(values).data)


def _flat_window(
    path: Path, shape: tuple[int, ...], dtype: np.dtype, offset: int, window: Window
) -> np.ndarray:
    layer, first, lengths = prod(shape[1:]) * dtype.itemsize, window[0].start, extent(window)
    values = np.empty(lengths, dtype)
    if lengths[1:] == shape[1:]:
        flat = values.reshape(-1).view(np.uint8)

        def fill(start: int) -> None:
            with path.open("rb") as file:
                file.seek(offset + first * layer + start)
                if file.readinto((part := flat[start : start + SLAB_BYTES]).data) < len(part):
                    raise EOFError("it ends before its pixels do")

        in_parallel(fill, range(0, len(flat), SLAB_BYTES))
        return values
    step = max(SLAB_BYTES // layer, 1)
    # A few layers at a time, because mapped pages count as the process's memory.
    for start in range(0, len(values), step):
        part = values[start : start + step]
        mapped = np.memmap(
            path, dtype, "r", offset + (first + start) * layer, (len(part), *shape[1:])
        )
        part[...] = mapped[(slice(None), *window[1:])]
    return values
