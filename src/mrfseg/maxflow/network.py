"""An undirected flow network: who neighbours whom, and what flows between them."""

from typing import NamedTuple, Protocol

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined

Strip = tuple[int, int]
"""The first node and the end of those that one thread may change."""

STEP, LINK, SIGN, BACK = range(4)
"""The columns of a table of arcs: from a node to its neighbour, and to their edge; whether the
edge's flow runs this way (1) or against it (-1); and the row of the arc that leads back."""
FIRST_ARC = 2
"""The rows before it are unused, which leaves trees two values for nodes without a parent."""
CUT_OFF = 1 << 26
"""The height of a node from which no deficit can be reached."""


class Network(NamedTuple):
    capacities: np.ndarray
    """Of each edge, in both directions."""
    flows: np.ndarray
    """Forwards along each edge. Any flow within the capacities is a valid start."""
    excesses: np.ndarray
    """What is left of each node's link to the source (positive) or the sink (negative)."""

    @property
    def tied(self) -> np.integer:
        """The excess of a node that is fixed on the source side, with its outgoing edges full.

        Every other excess must be smaller in size.
        """
        return self.excesses.dtype.type(1 << 8 * self.excesses.itemsize - 3)


class Neighbourhood(Protocol):
    """Nodes run from `start` to `stop`, in whole blocks, with padding out to `size`.

    The searches walk the table of arcs. The methods are the passes over many nodes at once, which a
    grid can vectorise and a graph cannot. Their `runs` come from `blocks.runs`.
    """

    start: int
    stop: int
    size: int
    n_edges: int
    reach: int
    """No neighbours are further apart."""
    pushes_per_path: int
    """So many pushes of a sweep take as long as the search spends on one open edge."""
    raises_per_node: float
    """After so many in a wave, heights are stale enough to repay measuring them again."""
    arcs: np.ndarray
    first_arcs: np.ndarray | None
    """Where each node's rows of `arcs` begin, or None if all nodes share all rows."""

    def open_edges(
        self, network: Network, runs: np.ndarray, layers: int, strip: Strip
    ) -> np.ndarray:
        """For each block, count the edges with room from a node with excess to one without.

        Those up to `layers` steps away count too.
        """

    def sweep(
        self,
        network: Network,
        marks: np.ndarray,
        runs: np.ndarray,
        stop: int,
        sweeps: int,
        damping: int,
    ) -> None:
        """Diffuse along the edges that start in `runs` and end before `stop`; mark both ends."""

    def frontier(
        self, network: Network, parents: np.ndarray, runs: np.ndarray, nodes: np.ndarray
    ) -> int:
        """List in `nodes` those with excess or a parent that can push to a node without excess.

        Returns how many there are.
        """

    def raster(
        self, network: Network, heights: np.ndarray, narrow: int, strip: Strip
    ) -> np.ndarray:
        """Do the part of `waves.measure` that is quick in bulk, and mark where to go on from."""


@inlined
def arcs_of(first_arcs: np.ndarray | None, n_arcs: int, node: int) -> tuple[int, int]:
    """The first and the end of a node's rows in a table of `n_arcs`."""
    if first_arcs is None:
        return FIRST_ARC, n_arcs
    return flat(first_arcs)[node], flat(first_arcs)[node + 1]


@inlined
def room_from(table: Pointer, capacity: Pointer, flow: Pointer, node: int, arc: int) -> int:
    """How much more `node` can send along `arc`."""
    link = node + table[4 * arc + LINK]
    return capacity[link] - table[4 * arc + SIGN] * flow[link]


@inlined
def room_into(table: Pointer, capacity: Pointer, flow: Pointer, node: int, arc: int) -> int:
    """How much more `node` can take from the neighbour that `arc` leads to."""
    link = node + table[4 * arc + LINK]
    return capacity[link] + table[4 * arc + SIGN] * flow[link]
