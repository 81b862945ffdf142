"""Padding, such as lies around a reconstruction or a rotated scan."""

import numpy as np

from mrfseg.components import connected
from mrfseg.models.screening import equal_to


def corner_padding(grey: np.ndarray, least_share: float) -> np.ndarray:
    """The stretches of one exact value that fill a corner, and more than this share of the grid."""
    padding = np.zeros(grey.shape, bool)
    corners = np.ix_(*[(0, -1)] * grey.ndim)
    for value in np.unique(grey[corners]):
        pieces = connected(np.where(grey == value, 0, -1))[0] + 1
        large = np.bincount(pieces.ravel()) > least_share * grey.size
        padding |= np.isin(pieces, pieces[corners][(pieces[corners] > 0) & large[pieces[corners]]])
    return padding


def unpainted(values: np.ndarray, painted: np.ndarray) -> np.ndarray:
    """The distinct `values`, shape `(m, C)`, that none of the pixels `(C, n)` has."""
    distinct = np.unique(values, axis=0)
    return distinct[[not equal_to(list(painted), value).any() for value in distinct]]
