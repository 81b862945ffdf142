"""Arrays that are laid out for vector code."""

import ctypes
import itertools
import math

import numpy as np
from numpy.typing import DTypeLike

from mrfseg.resources import in_parallel

_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20
# Arrays that began at the same place in their pages would compete for the same lines of the cache.
_STAGGERS = itertools.cycle(range(0, 11 * 71 * _CACHE_LINE, 71 * _CACHE_LINE))
_BYTES_PER_TASK = 4 << 20


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that begins at a cache line, so that few loads straddle two.

    A large one lies wholly in huge pages, which NumPy asks for from 4 MB on. Touching new memory is
    a good part of an easy cut, and is over ten times faster so.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    unit, stagger = (_HUGE_PAGE, next(_STAGGERS)) if size >= _HUGE_PAGE else (_CACHE_LINE, 0)
    room = np.empty((-(-(stagger + size) // unit) + 1) * unit, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(room.data))  # `room.ctypes` is slow.
    return np.ndarray(shape, dtype, room, -address % unit + stagger)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """The same, which the threads fill with zeros."""
    array = aligned_empty(shape, dtype)
    if array.nbytes <= _BYTES_PER_TASK:
        array.fill(0)
        return array
    values, part = array.ravel(), _BYTES_PER_TASK // array.itemsize
    in_parallel(lambda first: values[first : first + part].fill(0), range(0, array.size, part))
    return array
