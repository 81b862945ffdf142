"""The head start of a maximum flow: neighbours even out their excess.

Noise cancels and the edges of the cut fill up. Each push overshoots the even share, as in
successive over-relaxation, so excess travels like a wave: n nodes in about n sweeps, not n squared.
"""

from collections.abc import Iterator

import numpy as np

from mrfseg.compiled import inlined
from mrfseg.lanes import Lanes
from mrfseg.maxflow import blocks
from mrfseg.maxflow.blocks import BLOCK
from mrfseg.maxflow.network import Neighbourhood, Network, Strip

# Sweeps, damping, and how many layers around an open edge take part. A push is all but
# 2**-damping of the gap: noise dies out under strong damping, and waves carry far under weak.
_ROUNDS = ((5, 2, 0), (8, 3, 4), (12, 4, 10), *[(20, 5, 20)] * 5)
_FEWEST_BLOCKS = 32
_EDGES_PER_CALL = 1 << 27


def rounds(
    neighbourhood: Neighbourhood,
    network: Network,
    marks: np.ndarray,
    runs: np.ndarray,
    strip: Strip,
) -> Iterator[None]:
    """Work outwards from `runs` while many edges are open, and mark the blocks that it touches.

    It yields often enough for Ctrl-C to be heard.
    """
    block_edges = BLOCK * neighbourhood.n_edges // neighbourhood.size
    for sweeps, damping, layers in _ROUNDS:
        needs = neighbourhood.open_edges(network, runs, layers, strip)
        pushes = (2 * layers + 1) * sweeps * block_edges
        worthwhile = needs > pushes // neighbourhood.pushes_per_path
        if not (chosen := int(np.count_nonzero(worthwhile))):
            return
        runs = blocks.runs(worthwhile.view(np.uint8), *strip)
        at_once = max(_EDGES_PER_CALL // (chosen * block_edges + 1), 1)
        for done in range(0, sweeps, at_once):
            neighbourhood.sweep(
                network, marks, runs, strip[1], min(at_once, sweeps - done), damping
            )
            yield
        if chosen <= _FEWEST_BLOCKS:
            return


@inlined
def pushed(flow: Lanes, rise: Lanes, limit: Lanes, damping: int) -> Lanes:
    """The flow on an edge after a push, where `rise` is the excess at its head less its tail's."""
    return max(min(flow - rise + (rise >> damping), limit), limit * -1)
