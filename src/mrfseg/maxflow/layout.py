"""A list of pairs, laid out as the edges that passes read and the arcs that searches walk."""

from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.errors import InputError
from mrfseg.lanes import LANES, prefetch
from mrfseg.lanes.aligned import aligned_empty, aligned_zeros
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS
from mrfseg.maxflow.network import BACK, FIRST_ARC, LINK, SIGN, STEP

_LOOKAHEAD = 8  # So many steps ahead, memory is asked for what will be needed.


class Edges(NamedTuple):
    """Each belongs to the block of its earlier node, and its flow runs from `tails` to `heads`.

    A block's edges fill whole lanes, in an order that seldom puts a node in them twice. The spare
    ones lead from a node to itself.
    """

    tails: np.ndarray
    heads: np.ndarray
    firsts: np.ndarray
    """By block, the number of its first edge."""


class Layout(NamedTuple):
    order: np.ndarray | None
    """Node `BLOCK + i` is the caller's `order[i]`, or `i` itself."""
    sources: np.ndarray
    """The caller's pair that each edge stands for, or -1 for a spare one."""
    edges: Edges
    arcs: np.ndarray
    first_arcs: np.ndarray
    reach: int


def lay_out(n_nodes: int, pairs: np.ndarray, renumber: bool) -> Layout:
    """`pairs` has shape `(pairs, 2)`, and holds two different nodes below `n_nodes` in each row.

    Renumbering breadth first brings neighbours together in memory, and makes blocks and strips as
    compact as on a grid.
    """
    if n_nodes + len(pairs) >= 2**30 - 4 * BLOCK:
        raise InputError("a graph may have up to a billion nodes and pairs")
    order = sources = None
    if renumber:
        order, pairs, sources = _renumbered(n_nodes, pairs)
    n_blocks = -(-n_nodes // BLOCK) + 2
    by_edge = aligned_empty((3, len(pairs) + n_blocks * LANES), np.int32)
    first_edges = np.zeros(n_blocks + 1, np.int32)
    ranks, first_arcs = np.zeros((2, n_blocks * BLOCK + 2), np.int32)
    reach = _place_edges(pairs, sources, ranks, *by_edge, first_edges)
    tails, heads, sources = by_edge[:, : first_edges[-1]]
    arcs = aligned_empty((FIRST_ARC + pairs.size, 4), np.int32)
    _list_arcs(tails, heads, first_arcs, arcs)
    return Layout(order, sources, Edges(tails, heads, first_edges), arcs, first_arcs[:-1], reach)


def _renumbered(n_nodes: int, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The nodes breadth first; the pairs in that order and those numbers; and which they were.

    Only this step jumps about in memory, since all later ones follow its order.
    """
    nodes = aligned_zeros((n_nodes + 2, 2), np.int32)
    neighbours = aligned_empty((pairs.size + 1, 2), np.int32)
    _list_neighbours(pairs, nodes, neighbours)
    order, sources = np.empty(n_nodes + 1, np.int32), aligned_empty((len(pairs) + 1,), np.int32)
    ordered = aligned_empty((len(pairs) + 1, 2), np.int32)
    _walk_breadth_first(nodes, neighbours, order, ordered, sources)
    return order[:-1], ordered[:-1], sources[:-1]


@kernel
def _list_neighbours(pairs: np.ndarray, nodes: np.ndarray, neighbours: np.ndarray) -> None:
    """The first column of `nodes` gets the row at which each node's `neighbours` begin.

    Such a row holds the neighbour, and the place of the node's own end in the flattened `pairs`.
    """
    end, first, listed = flat(pairs), flat(nodes), flat(neighbours)
    for place in range(pairs.size):
        first[2 * end[place] + 4] += 1
    for node in range(2, len(nodes)):
        first[2 * node] += first[2 * node - 2]
    for place in range(pairs.size):
        if place + 8 * _LOOKAHEAD < pairs.size:
            prefetch(first, 2 * end[place + 8 * _LOOKAHEAD] + 2)
            prefetch(listed, 2 * first[2 * end[place + 4 * _LOOKAHEAD] + 2])
        row = first[2 * end[place] + 2]
        listed[2 * row], listed[2 * row + 1] = end[place ^ 1], place
        first[2 * end[place] + 2] = row + 1


@kernel
def _walk_breadth_first(
    nodes: np.ndarray,
    neighbours: np.ndarray,
    order: np.ndarray,
    pairs: np.ndarray,
    sources: np.ndarray,
) -> None:
    """Fill the last three, each of which has one spare row, from those of `_list_neighbours`.

    The second column of `nodes` counts the nodes that have been found up to each one.
    """
    entry, listed, queue = flat(nodes), flat(neighbours), flat(order)
    end, source = flat(pairs), flat(sources)
    found = root = pair = 0
    for at in range(len(order) - 1):
        if at == found:
            while entry[2 * root + 1]:
                root += 1
            queue[at], entry[2 * root + 1], found = root, at + 1, at + 1
        if at + 2 * _LOOKAHEAD < found:
            prefetch(listed, 2 * entry[2 * queue[at + 2 * _LOOKAHEAD]])
            soon = queue[at + _LOOKAHEAD]
            for row in range(entry[2 * soon], entry[2 * soon + 2]):
                prefetch(entry, 2 * listed[2 * row])
        for row in range(entry[2 * queue[at]], entry[2 * queue[at] + 2]):
            other, place = listed[2 * row], listed[2 * row + 1]
            # Written whether or not they are new, which spares branches.
            is_new = int(entry[2 * other + 1] == 0)
            queue[found], found = other, found + is_new
            entry[2 * other + 1] = turn = entry[2 * other + 1] + is_new * found
            end[2 * pair + (place & 1)], end[2 * pair + 1 - (place & 1)] = at, turn - 1
            source[pair] = place >> 1
            pair += turn - 1 > at


@kernel
def _place_edges(
    pairs: np.ndarray,
    names: np.ndarray | None,
    ranks: np.ndarray,
    tails: np.ndarray,
    heads: np.ndarray,
    sources: np.ndarray,
    first_edges: np.ndarray,
) -> int:
    """Sort each block's edges by node, and deal them to the lanes in eight equal stretches.

    A node's entry in `ranks` counts its edges, and then says where the next one goes. An edge's
    source is its pair's name, or else its number. Returns how far apart neighbours are at most.
    """
    end, rank, source = flat(pairs), flat(ranks), flat(sources)
    tail, head, first_edge = flat(tails), flat(heads), flat(first_edges)
    for pair in range(len(pairs)):
        rank[BLOCK + min(end[2 * pair], end[2 * pair + 1])] += 1
    for block in range(first_edges.size - 1):
        start, total = first_edge[block], 0
        for node in range(block * BLOCK, (block + 1) * BLOCK):
            total += rank[node]
        first_edge[block + 1] = stop = start + (total + LANES - 1 & -LANES)
        for edge in range(start, stop):
            tail[edge], head[edge], source[edge] = block * BLOCK, block * BLOCK, -1
        edge = start
        for node in range(block * BLOCK, (block + 1) * BLOCK):
            rank[node], edge = edge, edge + LANES * rank[node]
            while edge >= stop > start:
                edge -= stop - start - 1
    reach = 0
    for pair in range(len(pairs)):
        first, second = BLOCK + end[2 * pair], BLOCK + end[2 * pair + 1]
        node = min(first, second)
        start, stop = first_edge[node >> BLOCK_BITS], first_edge[(node >> BLOCK_BITS) + 1]
        edge = rank[node]
        tail[edge], head[edge] = first, second
        source[edge] = pair if names is None else flat(names)[pair]
        rank[node] = edge + LANES - (stop - start - 1) * (edge + LANES >= stop)
        reach = max(reach, abs(first - second))
    return reach


@kernel
def _list_arcs(tails: np.ndarray, heads: np.ndarray, firsts: np.ndarray, arcs: np.ndarray) -> None:
    tail, head, first, table = flat(tails), flat(heads), flat(firsts), flat(arcs)
    for edge in range(tails.size):
        first[tail[edge] + 2] += tail[edge] != head[edge]
        first[head[edge] + 2] += tail[edge] != head[edge]
    first[0] = FIRST_ARC
    for node in range(1, firsts.size):
        first[node] += first[node - 1]
    for edge in range(tails.size):
        node, near = tail[edge], head[edge]
        if node != near:
            arc, back = first[node + 1], first[near + 1]
            first[node + 1], first[near + 1] = arc + 1, back + 1
            table[4 * arc + STEP], table[4 * arc + LINK] = near - node, edge - node
            table[4 * arc + SIGN], table[4 * arc + BACK] = 1, back
            table[4 * back + STEP], table[4 * back + LINK] = node - near, edge - near
            table[4 * back + SIGN], table[4 * back + BACK] = -1, arc
