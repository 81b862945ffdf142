"""A flow network on an undirected grid."""

from typing import NamedTuple

import numpy as np


class Network(NamedTuple):
    """The edge from node `p` to `p + steps[e]` has `capacities[e, p]` in both directions."""

    steps: np.ndarray
    capacities: np.ndarray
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
