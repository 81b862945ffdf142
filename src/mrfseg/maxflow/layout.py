"""A list of pairs, laid out as the edges that passes read and the arcs that searches walk."""

from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.errors import InputError
from mrfseg.lanes import LANES
from mrfseg.lanes.aligned import aligned_empty
from mrfseg.maxflow.blocks import BLOCK, BLOCK_BITS
from mrfseg.maxflow.network import BACK, FIRST_ARC, LINK, SIGN, STEP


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
    places: np.ndarray
    """The number of each pair's edge."""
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
    order = None
    if renumber:
        order, numbers = np.empty(n_nodes, np.int32), np.full(n_nodes, -1, np.int32)
        lists = np.zeros(n_nodes + 2, np.int32), np.empty(pairs.size, np.int32)
        _order_breadth_first(pairs, *lists, np.empty(n_nodes + 1, np.int32), numbers)
        order[numbers] = np.arange(n_nodes, dtype=np.int32)
        pairs = numbers[pairs]
    n_blocks = -(-n_nodes // BLOCK) + 2
    tails, heads = aligned_empty((2, len(pairs) + n_blocks * LANES), np.int32)
    first_edges, places = np.zeros(n_blocks + 1, np.int32), np.empty(len(pairs), np.intp)
    ranks, first_arcs = np.zeros((2, n_blocks * BLOCK + 2), np.int32)
    reach = _place_edges(pairs, ranks, places, tails, heads, first_edges)
    edges = Edges(tails[: first_edges[-1]], heads[: first_edges[-1]], first_edges)
    arcs = aligned_empty((FIRST_ARC + pairs.size, 4), np.int32)
    _list_arcs(edges.tails, edges.heads, first_arcs, arcs)
    return Layout(order, places, edges, arcs, first_arcs[:-1], reach)


@kernel
def _order_breadth_first(
    pairs: np.ndarray,
    firsts: np.ndarray,
    neighbours: np.ndarray,
    queues: np.ndarray,
    numbers: np.ndarray,
) -> None:
    """Replace each -1 in `numbers` by the node's turn. The arrays between are working room."""
    end, first, listed = flat(pairs), flat(firsts), flat(neighbours)
    queue, number = flat(queues), flat(numbers)
    for place in range(pairs.size):
        first[end[place] + 2] += 1
    for node in range(2, firsts.size):
        first[node] += first[node - 1]
    for place in range(pairs.size):
        listed[first[end[place] + 1]] = end[place ^ 1]
        first[end[place] + 1] += 1
    found = root = 0
    for at in range(numbers.size):
        if at == found:
            while number[root] >= 0:
                root += 1
            queue[at], number[root], found = root, at, at + 1
        for row in range(first[queue[at]], first[queue[at] + 1]):
            other = listed[row]
            is_new = number[other] >> 31  # All bits or none, which spares a branch.
            queue[found], number[other] = other, number[other] + (found + 1 & is_new)
            found -= is_new


@kernel
def _place_edges(
    pairs: np.ndarray,
    ranks: np.ndarray,
    places: np.ndarray,
    tails: np.ndarray,
    heads: np.ndarray,
    first_edges: np.ndarray,
) -> int:
    """Sort each block's edges by node, and deal them to the lanes in eight equal stretches.

    A node's entry in `ranks` counts its edges, and then says where the next one goes. Returns how
    far apart neighbours are at most.
    """
    end, rank, place = flat(pairs), flat(ranks), flat(places)
    tail, head, first_edge = flat(tails), flat(heads), flat(first_edges)
    for pair in range(len(pairs)):
        rank[BLOCK + min(end[2 * pair], end[2 * pair + 1])] += 1
    for block in range(first_edges.size - 1):
        start, total = first_edge[block], 0
        for node in range(block * BLOCK, (block + 1) * BLOCK):
            total += rank[node]
        first_edge[block + 1] = stop = start + (total + LANES - 1 & -LANES)
        for edge in range(start, stop):
            tail[edge] = head[edge] = block * BLOCK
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
        place[pair], tail[edge], head[edge] = edge, first, second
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
