"""A graph given as a sparse matrix, checked and brought to a list of pairs."""

from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.errors import InputError
from mrfseg.lanes.aligned import aligned_empty
from mrfseg.potts.pairs import GraphPairs
from mrfseg.potts.rounding import mostly_tied
from mrfseg.potts.weights import check_weights
from mrfseg.resources import check_memory

if TYPE_CHECKING:
    from scipy.sparse import sparray

_BYTES_PER_ENTRY = 90
# Smaller graphs stay in the cache however their nodes are numbered. One cut repays renumbering
# only if most nodes have no preference, so that flow must cross the graph.
_RENUMBERED_NODES = 1 << 14
_ROUNDING = 1e-5  # Mirrored floats may differ by this share.


def matrix_pairs(
    matrix: "sparray", costs: np.ndarray, mask: np.ndarray | None, connectivity: int
) -> GraphPairs:
    if costs.ndim > 2:
        raise InputError(f"the costs for a matrix must have shape (N, K), not {costs.shape}")
    n_nodes, n_labels = costs.shape
    if connectivity != 1:
        raise InputError("the matrix says which nodes are neighbours: leave out `connectivity`")
    check_memory(_BYTES_PER_ENTRY * matrix.nnz, f"a graph of {matrix.nnz} entries")
    renumber = n_nodes >= _RENUMBERED_NODES and (n_labels > 2 or mostly_tied(costs))
    return GraphPairs(n_nodes, *_listed(matrix, n_nodes, mask), mask, renumber)


def _listed(
    matrix: "sparray", n_nodes: int, mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The two nodes of each pair, shape `(pairs, 2)`, and the weights.

    Each entry is a pair (row, column), except for zeros, the diagonal, and those below it that
    mirror one above.
    """
    if matrix.shape != (n_nodes, n_nodes):
        raise InputError(
            f"the costs are for {n_nodes} nodes, but the matrix of weights has shape {matrix.shape}"
        )
    _check_indices(matrix, n_nodes)
    if max(n_nodes, matrix.nnz) >= 2**31:
        raise InputError("a matrix may have up to 2 billion nodes and entries")
    if matrix.format == "coo":  # Narrow indices are quicker to sort into rows.
        matrix = copy(matrix)
        matrix.coords = tuple(each.astype(np.int32, copy=False) for each in matrix.coords)
    rows = matrix.tocsr()
    check_weights(rows.data)
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
        check_weights(rows.data)
    weights = rows.data[: rows.nnz]
    starts, columns = (
        np.require(each, np.int32, ["C", "W"]) for each in (rows.indptr, rows.indices)
    )
    ends = aligned_empty((rows.nnz, 2), np.int32)
    entries, mirrors = aligned_empty((2, rows.nnz), np.int32)
    nonzero = (weights != 0).view(np.uint8)
    count, mirrored = _list_pairs(starts, columns, nonzero, ends, entries, mirrors)
    if mirrored:
        _check_mirrors(weights, entries[-mirrored:], mirrors[-mirrored:], columns)
    ends = ends[:count]
    if count < len(weights):
        weights = weights[entries[:count]]
    if mask is not None:
        inside = mask[ends].all(axis=1)
        ends, weights = ends[inside], weights[inside]
    return ends, weights


def _check_indices(matrix: "sparray", n_nodes: int) -> None:
    """SciPy takes these on trust, and its own conversions would crash on them."""
    if matrix.format in ("csr", "csc"):
        starts, indices = matrix.indptr, [matrix.indices]
        if (starts[1:] < starts[:-1]).any() or starts[0] or starts[-1] > len(matrix.indices):
            raise InputError("the matrix's `indptr` must rise from 0 to its number of entries")
    else:
        indices = list(matrix.coords) if matrix.format == "coo" else []
    for each in indices:
        for extreme in (each.min(initial=0), each.max(initial=0)):
            if not 0 <= extreme < n_nodes:
                raise InputError(
                    f"the matrix has an index {extreme} out of range: nodes run to {n_nodes - 1}"
                )


def _check_mirrors(
    weights: np.ndarray, lower: np.ndarray, upper: np.ndarray, columns: np.ndarray
) -> None:
    below, above = weights[lower], weights[upper]
    differ = below != above
    if weights.dtype.kind == "f" and differ.any():
        differ = np.abs(below - above) > _ROUNDING * above
    if differ.any():
        at = differ.argmax()
        first, second = columns[lower[at]], columns[upper[at]]
        raise InputError(
            f"the matrix gives nodes {first} and {second} two weights, {above[at]} above the "
            f"diagonal and {below[at]} below it. Make it symmetric, as with "
            "`matrix.maximum(matrix.T)`, or keep one triangle with `scipy.sparse.triu(matrix)`"
        )


@kernel
def _list_pairs(
    starts: np.ndarray,
    columns: np.ndarray,
    nonzero: np.ndarray,
    ends: np.ndarray,
    entries: np.ndarray,
    mirrors: np.ndarray,
) -> tuple[int, int]:
    """Fill `ends` and `entries` from the front with the pairs, and return how many there are.

    Entries that mirror an upper one are counted too, and listed from the back, as their `mirrors`
    are. Each row's columns are sorted, so its entries are asked for in turn.
    """
    column, used, end = flat(columns), flat(nonzero), flat(ends)
    start, entry_of, mirror_of = flat(starts), flat(entries), flat(mirrors)
    asked = starts.copy()
    count, back = 0, entries.size
    for row in range(starts.size - 1):
        for entry in range(start[row], start[row + 1]):
            other = column[entry]
            if other <= row:
                asked[row] = entry + 1
            if other == row or not used[entry]:
                continue
            if other < row:
                mirror, last = asked[other], start[other + 1]
                while mirror < last and column[mirror] < row:
                    mirror += 1
                found = mirror < last and column[mirror] == row
                asked[other] = mirror + found
                if found and used[mirror]:
                    back -= 1
                    entry_of[back], mirror_of[back] = entry, mirror
                    continue
            end[2 * count], end[2 * count + 1], entry_of[count] = row, other, entry
            count += 1
    return count, entries.size - back
