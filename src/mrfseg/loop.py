"""The one loop: classes turn pixels into costs, a prior turns costs into labels, labels refit."""

from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from mrfseg.labelling import Labelling

Progress = Callable[[int, int], None]
"""Called with the steps done and the most that there can be. Raise from it to cancel."""


class ClassModel(Protocol):
    """Turns features into costs, and learns from labels."""

    def costs(self, features: np.ndarray) -> np.ndarray:
        """Features of shape `(C, *grid)` into float32 costs of shape `(K, *grid)`."""
        ...

    def refit(self, features: np.ndarray, labelling: Labelling) -> Self:
        """The classes that best explain the features under this labelling."""
        ...


class Prior(Protocol):
    """Turns costs into labels. It may keep state between calls, such as flows."""

    def label(self, costs: np.ndarray, labels: np.ndarray) -> Labelling:
        """Improve on `labels`, which are -1 where masked. Neither array is changed.

        `costs` is C-contiguous float32 of shape `(K, *grid)`. Infinity forbids a label, and every
        pixel has one finite cost.
        """
        ...


class KnownCosts:
    """The class model of features that are costs already."""

    def costs(self, features: np.ndarray) -> np.ndarray:
        return features

    def refit(self, features: np.ndarray, labelling: Labelling) -> Self:
        return self


Classes = TypeVar("Classes", bound=ClassModel)


class Outcome(NamedTuple, Generic[Classes]):
    classes: Classes
    labelling: Labelling
    energies: list[float]
    converged: bool


def alternate(
    features: np.ndarray,
    classes: Classes,
    prior: Prior,
    labels: np.ndarray,
    *,
    max_iter: int,
    tolerance: float = 0.0,
    refit: bool = True,
    retune: Callable[[Classes, np.ndarray, np.ndarray], None] | None = None,
    relabel: Callable[[Labelling], Labelling] | None = None,
    progress: Progress | None = None,
) -> Outcome[Classes]:
    """Label and refit in turn, until at most `tolerance` of the unmasked pixels change.

    `retune` sets the prior's parameters before each labelling, from the classes, their costs and
    the last labels. `relabel` edits each labelling before the refit, and may change the number of
    labels. The classes returned are those that gave the final labels.
    """
    allowed_changes = tolerance * np.count_nonzero(labels >= 0)
    energies: list[float] = []
    costs = classes.costs(features)
    while True:
        if retune:
            retune(classes, costs, labels)
        labelling = prior.label(costs, labels)
        if relabel:
            labelling = relabel(labelling)
        energies.append(labelling.energy)
        # A first round that changes nothing says nothing yet about the refit.
        tested = len(energies) > 1 or not refit
        converged = tested and np.count_nonzero(labelling.labels != labels) <= allowed_changes
        if progress:
            progress(len(energies), max_iter)
        if converged or len(energies) >= max_iter:
            return Outcome(classes, labelling, energies, bool(converged))
        labels = labelling.labels
        if refit:
            del costs  # So that two sets of costs never stand side by side.
            classes = classes.refit(features, labelling)
            costs = classes.costs(features)
