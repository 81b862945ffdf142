"""`objects` on an image that does not fit in memory: by slabs, joined where they meet."""

from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from mrfseg.io.windows import Lazy, Window, extent, paste
from mrfseg.jobs.objects import job
from mrfseg.jobs.objects.inputs import ObjectInputs
from mrfseg.jobs.objects.measuring import ObjectMoments, moments_of, table_of
from mrfseg.jobs.objects.result import ObjectTable
from mrfseg.resources import available_memory, check_memory

_SLAB_PIXELS = 1 << 24
_SHARE_OF_MEMORY = 0.25
_BYTES_PER_ROW = 300
"""What a row of the table takes, beside the moments from which it is made."""


def objects(given: ObjectInputs, min_size: int) -> ObjectTable:
    """Measure in one pass. The labels are lazy, and number their slabs again when they are read."""
    shape, thickness = given.geometry.shape, _thickness(given)
    parts, firsts, owners = _surveyed(given, thickness)
    found = ObjectMoments(*map(np.concatenate, zip(*parts, strict=True))).joined(owners)
    kept, renumbering = found.large(min_size)
    final = renumbering[owners + 1]

    @lru_cache(maxsize=1)
    def slab(index: int) -> np.ndarray:
        numbers = job.numbered(given.codes(slice(index * thickness, (index + 1) * thickness)))
        return np.insert(final[firsts[index] : firsts[index + 1]], 0, 0)[numbers]

    def read(window: Window) -> np.ndarray:
        rows, labels = window[0], np.empty(extent(window), final.dtype)
        for index in range(rows.start // thickness, -(-rows.stop // thickness)):
            paste(labels, window, slab(index), (index * thickness, *[0] * (len(shape) - 1)))
        return labels

    labels: Any = Lazy(shape, final.dtype, read)
    table = table_of(kept, given.geometry, given.band_names, given.classes.class_names)
    left_out = len(found.pixels) - len(kept.pixels)
    return ObjectTable(labels=labels, table=table, geometry=given.geometry, left_out=left_out)


def _thickness(given: ObjectInputs) -> int:
    """How many rows of the first axis to take at once."""
    layer = prod(given.geometry.shape[1:])
    pixel_bytes = job.pixel_bytes(given.band_count, split=False)
    check_memory(2 * layer * pixel_bytes, "numbering the objects in one slice")
    return max(
        int(min(_SLAB_PIXELS, _SHARE_OF_MEMORY * available_memory() / pixel_bytes)) // layer, 1
    )


def _surveyed(
    given: ObjectInputs, thickness: int
) -> tuple[list[ObjectMoments], list[int], np.ndarray]:
    """Each slab's pieces, the index of its first piece among all, and the object of each piece."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    length = given.geometry.shape[0]
    parts, firsts, joins = [], [0], [np.zeros((2, 0), np.int64)]
    codes_above = pieces_above = np.zeros(given.geometry.shape[1:], np.int64)
    for start in range(0, length, thickness):
        rows = slice(start, start + thickness)
        codes = given.codes(rows)
        numbers = job.numbered(codes)
        parts.append(moments_of(numbers, codes, given.bands(rows), start, length))
        top, bottom = numbers[[0, -1]].astype(np.int64) + firsts[-1] - 1
        meeting = (codes[0] == codes_above) & (codes_above != 0)
        joins.append(np.unique([pieces_above[meeting], top[meeting]], axis=1))
        codes_above, pieces_above = codes[-1].copy(), bottom
        firsts.append(firsts[-1] + len(parts[-1].pixels))
        row_bytes = _BYTES_PER_ROW + 3 * sum(each[:1].nbytes for each in parts[-1])
        check_memory(firsts[-1] * row_bytes, f"a table of {firsts[-1]:,} objects or more")
    pairs = np.hstack(joins)
    graph = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), (firsts[-1],) * 2)
    # Components are numbered by their first piece, which keeps the objects in scan order.
    return parts, firsts, connected_components(graph, directed=False)[1]
