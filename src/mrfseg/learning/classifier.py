"""What strokes teach that carries over to another image, and the labelling of an image by it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mrfseg.errors import InputError
from mrfseg.features.contrast import Pairs, edge_weights, squared_steps
from mrfseg.features.layers import Layer, in_window
from mrfseg.features.multiscale import FilterBank
from mrfseg.grid import neighbour_offsets
from mrfseg.io.windows import Window, extent
from mrfseg.labelling import along_classes
from mrfseg.learning.canvas import ArrayCanvas, Canvas
from mrfseg.learning.embedding import BackboneSource, Embedding
from mrfseg.learning.exposure import QUANTILES
from mrfseg.learning.forest import Forest
from mrfseg.resources import in_parallel
from mrfseg.windows import corner_of, relative, strips, whole

_VOTE_FLOOR = 0.02
"""Added to every share of the votes, since no few strokes show all that a class can look like."""
_STRIP_VALUES = 1 << 20
_EDGE_SOFTNESS, _EDGE_FLOOR = 1.0, 0.1


@dataclass(frozen=True, eq=False)
class Committee:
    """Turns features into costs, by a forest on the first and a linear probe on the last."""

    forest: Forest
    probe: np.ndarray | None
    """Shape `(K, n + 1)`: the cost of each of the last `n` features, and a constant."""

    @classmethod
    def joined(cls, parts: Sequence["Committee"]) -> "Committee":
        probes = [part.probe for part in parts if part.probe is not None]
        forest = Forest.joined([part.forest for part in parts])
        return cls(forest, np.mean(probes, axis=0) if probes else None)

    def costs(self, features: np.ndarray) -> np.ndarray:
        """Features `(F, ...)` into float32 costs `(K, ...)`."""
        costs = vote_costs(self.forest.shares(features[: len(self.forest.low)]))
        if self.probe is not None:
            costs += np.tensordot(self.probe[:, :-1], features[1 - self.probe.shape[1] :], 1)
            costs += along_classes(self.probe[:, -1], costs.ndim - 1)
        return costs


@dataclass(frozen=True, eq=False)
class Classifier:
    """A saved model's likelihood, where it was learnt from strokes."""

    bank: FilterBank
    embedding: Embedding | None
    committee: Committee
    rarities: np.ndarray
    """What each class costs before the image is seen, in nats: minus its log prior."""
    contrast: np.ndarray
    """The weight of each component in the difference between neighbours."""
    levels: np.ndarray
    """Quantiles of the first component in the painted images, which show their exposure."""

    def __post_init__(self) -> None:
        forest, probe = self.committee.forest, self.committee.probe
        embedded = len(self.embedding.axes) if self.embedding else 0
        sound = (
            len(forest.low) <= self.bank.n_features + embedded
            and (probe is None or probe.shape == (len(forest.votes), embedded + 1))
            and (probe is None or np.isfinite(probe).all())
            and self.rarities.shape == forest.votes.shape[:1]
            and self.levels.shape == QUANTILES.shape
            and self.contrast.shape == self.bank.projection.shape[:1]
            and np.isfinite([*self.rarities, *self.contrast, *self.levels]).all()
        )
        if not sound:
            raise InputError("its filters and trees do not fit together")

    @property
    def features(self) -> str:
        return "pretrained" if self.embedding else "texture"

    @property
    def reach(self) -> int:
        return max(self.bank.reach)

    def reordered(self, order: np.ndarray) -> "Classifier":
        forest, probe = self.committee.forest, self.committee.probe
        forest = replace(forest, votes=forest.votes[order])
        committee = Committee(forest, None if probe is None else probe[order])
        return replace(self, committee=committee, rarities=self.rarities[order])

    def suited_to(self, ndim: int, spacing: tuple[float, ...] | None) -> "Classifier":
        """Adapt the filters to an image's spacing. Scales stay in pixels of the finest axis."""
        if ndim != len(self.bank.aspect):
            raise InputError(
                f"the model learnt the texture of a {len(self.bank.aspect)}-D image, "
                f"but this one is {ndim}-D"
            )
        if spacing is None:
            return self
        return replace(self, bank=replace(self.bank, aspect=np.divide(spacing, min(spacing))))

    def costs(
        self, bands: list[np.ndarray], inside: np.ndarray, spacing: tuple[float, ...] | None
    ) -> np.ndarray:
        suited = self.suited_to(inside.ndim, spacing)
        canvas = ArrayCanvas(bands, inside, spacing)
        layers = canvas.layers(suited.bank) + suited.embedded(canvas, None)
        return suited.costs_in(whole(inside.shape), inside, layers)

    def embedded(self, canvas: Canvas, backbone: BackboneSource) -> list[Layer]:
        """The pretrained features that follow the filters', if there are any."""
        return [self.embedding.layer(canvas, self.bank.aspect, backbone)] if self.embedding else []

    def costs_in(
        self,
        window: Window,
        inside: np.ndarray,
        layers: Sequence[Layer],
        local_costs: Layer | None = None,
    ) -> np.ndarray:
        """The costs `(K, *window)` in a window whose mask is `inside`, plus any local costs."""
        costs = np.zeros((len(self.rarities), *extent(window)), np.float32)

        def fill(strip: Window) -> None:
            own = relative(strip, corner_of(window))
            if inside[own].any():
                part = self.committee.costs(in_window(layers, strip))
                if local_costs:
                    part += in_window([local_costs], strip)
                np.add(part, along_classes(self.rarities, len(window)), out=costs[:, *own])

        in_parallel(
            fill, list(strips(window, _STRIP_VALUES // sum(len(layer.planes) for layer in layers)))
        )
        return costs

    def weights(self, smooth: np.ndarray) -> Pairs:
        """Each pair's share of beta, from the slightly blurred components `(P, *grid)`."""
        offsets = neighbour_offsets(len(self.bank.aspect), 1)
        planes = (
            smooth[at] * np.float32(self.contrast[at]) for at in np.flatnonzero(self.contrast)
        )
        pulls = 1 / self.bank.aspect
        # In all, a voxel pulls no harder than a pixel does.
        full = dict(zip(offsets, (pulls * min(2 / pulls.sum(), 1)).tolist(), strict=True))
        return edge_weights(squared_steps(planes, offsets), full, _EDGE_SOFTNESS, _EDGE_FLOOR)


def vote_costs(votes: np.ndarray) -> np.ndarray:
    """Shares of the votes as costs."""
    return -np.log(votes + np.float32(_VOTE_FLOOR))
