"""What each class costs at each pixel: the model's verdict, overruled by an atlas and seeds."""

from dataclasses import dataclass, replace
from typing import Generic, Self

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.labelling import Labelling
from mrfseg.loop import Classes
from mrfseg.models.model import Model
from mrfseg.models.screening import equal_to

_CONSTANT_PENALTY = 30.0  # Nats.


def without_padding(scene: Scene, model: Model) -> Scene:
    """The scene with the model's padding masked."""
    mask = scene.mask
    for value in model.padding:
        mask = mask & ~equal_to(scene.bands, value)
    return replace(scene, mask=mask)


def pixel_costs(scene: Scene, model: Model) -> np.ndarray:
    """Shape `(K, *grid)`, float32. The scene's seeds number the model's classes from 1."""
    return steered(model.costs(scene.bands, scene.mask, scene.spacing), scene, model)


def steered(costs: np.ndarray, scene: Scene, model: Model) -> np.ndarray:
    """Overrule the costs in place: by the model's constants, then an atlas, then seeds."""
    if len(model.constants):
        nearest = model.densities().nearest(model.constants)
        for value, own in zip(model.constants, nearest, strict=True):
            constant = equal_to(scene.bands, value)
            for k, plane in enumerate(costs):
                np.copyto(plane, 0 if k == own else _CONSTANT_PENALTY, where=constant)
    if scene.priors:
        shares = np.fmax(np.array(scene.priors, np.float32), 0)
        shares += ~shares.any(axis=0)  # Where the atlas is blank, it says nothing.
        with np.errstate(divide="ignore"):
            costs -= np.log(shares / shares.sum(axis=0))
    if scene.seeds is not None:
        marked = np.flatnonzero(scene.seeds)
        by_pixel = costs.reshape(len(costs), -1)
        by_pixel[:, marked] = np.inf
        by_pixel[scene.seeds.ravel()[marked] - 1, marked] = 0
    return costs


@dataclass(frozen=True, eq=False)
class Steered(Generic[Classes]):
    """A class model for the loop, whose costs are `steered`."""

    classes: Classes
    scene: Scene
    model: Model

    def costs(self, features: np.ndarray) -> np.ndarray:
        return steered(self.classes.costs(features), self.scene, self.model)

    def refit(self, features: np.ndarray, labelling: Labelling) -> Self:
        return replace(self, classes=self.classes.refit(features, labelling))
