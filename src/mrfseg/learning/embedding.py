"""A pretrained backbone as one more source of features."""

import os
from dataclasses import dataclass

import numpy as np

from mrfseg.errors import InputError
from mrfseg.features.layers import Boxes, Layer
from mrfseg.features.pca import PrincipalAxes
from mrfseg.learning.canvas import Canvas
from mrfseg.learning.strokes import Examples
from mrfseg.resources import check_memory

BackboneSource = str | os.PathLike[str] | None
"""A backbone's name or folder. None is the one that a model names, or else the default."""

_COMPONENTS = 128
_PATCHES = {2: 44**2, 3: 8192}
_PIXELS_PER_PATCH = 14
_PATCHES_BETWEEN_CLASSES = 3


@dataclass(frozen=True, eq=False)
class Embedding:
    """The principal components of a backbone's description of each patch."""

    identity: tuple[str, ...]
    """The backbone's name, its revision, and the digest of its weights."""
    patch_side: float
    """In pixels of the finest axis."""
    mean: np.ndarray
    axes: np.ndarray

    def __post_init__(self) -> None:
        sound = (
            [type(part) for part in self.identity] == [str] * 3
            and 1 <= self.patch_side < np.inf
            and self.axes.shape[1:] == self.mean.shape
            and np.isfinite(self.axes @ self.mean).all()
        )
        if not sound:
            raise InputError("what it says of its backbone does not fit together")

    @classmethod
    def for_image(
        cls, canvas: Canvas, examples: Examples, aspect: np.ndarray, source: BackboneSource
    ) -> "Embedding":
        from mrfseg.features.pretrained import load_backbone, patch_side_for

        identity = tuple(load_backbone(source).identity)
        side = patch_side_for(canvas.shape, _PATCHES[len(aspect)], aspect.tolist())
        # A large image with small things in it is worth four times the patches.
        if len(aspect) == 2 and side > max(
            _gap(examples, aspect) / _PATCHES_BETWEEN_CLASSES, _PIXELS_PER_PATCH
        ):
            side /= 2
        planes = _described(canvas, aspect, side, source, identity).planes
        mean, axes, variances = PrincipalAxes.of(planes.reshape(len(planes), -1), _COMPONENTS)
        return cls(
            identity, side, mean, (axes / np.sqrt(variances.sum() + 1e-12)).astype(np.float32)
        )

    def layer(self, canvas: Canvas, aspect: np.ndarray, source: BackboneSource) -> Layer:
        """The components over the whole image, so that all of its tiles can share them."""
        layer = _described(canvas, aspect, self.patch_side, source, self.identity)
        components = PrincipalAxes(self.mean, self.axes, np.ones(0)).project(layer.planes)
        return layer._replace(planes=components)


def _described(
    canvas: Canvas,
    aspect: np.ndarray,
    side: float,
    source: BackboneSource,
    identity: tuple[str, ...],
) -> Layer:
    """The backbone's features, from no more of the image's pixels than it can see."""
    from mrfseg.features.pretrained import Identity, load_backbone, patch_features

    backbone = load_backbone(source, Identity(*identity))
    stride = np.maximum(np.rint(side / aspect / _PIXELS_PER_PATCH), 1).astype(int)
    if len(aspect) == 3:  # It sees one slice for each layer of patches.
        stride[aspect.argmax()] = max(side // aspect.max(), 1)
    shape = -(-np.array(canvas.shape) // stride)
    check_memory(96 * int(shape.prod()), f"showing an image of shape {canvas.shape} to a backbone")
    corner = np.zeros((len(shape), 1), int)
    ((values, inside),) = canvas.read(
        [Boxes(corner, tuple(shape.tolist()), tuple(stride.tolist()))]
    )
    spacing = stride * aspect
    planes, first, step = patch_features(
        values[:, 0],
        backbone,
        mask=inside[0],
        patch_side=side / spacing.min(),
        spacing=spacing.tolist(),
    ).layer
    return Layer(planes, tuple((first * stride).tolist()), tuple((step * stride).tolist()))


def _gap(examples: Examples, aspect: np.ndarray) -> float:
    """The median distance from an example to the nearest of another class."""
    points, classes = examples.points[:, ::4] * aspect[:, None], examples.classes[::4]
    distances = np.linalg.norm(points[:, None] - points[:, :, None], axis=0)
    return float(np.median(np.where(classes == classes[:, None], np.inf, distances).min(axis=1)))
