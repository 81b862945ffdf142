"""How much each place resembles each object's strokes, in the eyes of a pretrained backbone."""

import math

import numpy as np

from mrfseg.features.pretrained import Backbone, Patches, patch_features, patch_side_for
from mrfseg.features.resample import Shape, shrunk_seeds
from mrfseg.io.windows import Window, extent
from mrfseg.jobs.cutout.cropping import snapped
from mrfseg.jobs.cutout.placement import anchored_parts, frame_of
from mrfseg.jobs.cutout.subject import Subject
from mrfseg.labelling import one_hot
from mrfseg.windows import whole

_PATCHES = {2: 1024, 3: 4096}
_CLOSE_UP_BELOW = 0.25  # Of the image. A larger window gains too little to describe it anew.
_RIDGE = 0.01
_UNLIKE = -0.1
_FRAME_WEIGHT = 0.2  # Beside the strokes of one label.


def patch_scores(
    subject: Subject,
    backbone: Backbone,
    seeds: np.ndarray,
    count: int,
    window: Window,
    shape: Shape,
) -> np.ndarray:
    """Each object's score, from about -1 to 1, on a copy of `window` that has this `shape`."""
    # What the backbone sees barely depends on the strokes, so a further one reuses its features.
    seen = snapped(window, subject.shape)
    if math.prod(extent(seen)) > _CLOSE_UP_BELOW * seeds.size:
        seen = whole(subject.shape)
    planes, mask, spacing = subject.within(seen)
    side = patch_side_for(planes.shape[1:], _PATCHES[seeds.ndim], spacing)
    patches = patch_features(planes, backbone, mask=mask, patch_side=side, spacing=spacing)
    scores = _scores(patches.values, shrunk_seeds(seeds[seen], patches.values.shape[1:]), count)
    centres = (
        span.start - origin.start + (np.arange(size) + 0.5) * (span.stop - span.start) / size - 0.5
        for span, origin, size in zip(window, seen, shape, strict=True)
    )
    places = [along.ravel() for along in np.meshgrid(*centres, indexing="ij")]
    return Patches(scores, patches.shape).at(places).reshape(-1, *shape)


def _scores(values: np.ndarray, seeds: np.ndarray, count: int) -> np.ndarray:
    """Regress the labels on patches `(D, *cells)`, each label's strokes counting equally."""
    vectors = values.reshape(len(values), -1)
    vectors = np.vstack([vectors / np.linalg.norm(vectors, axis=0), np.full_like(vectors[0], 0.5)])
    marked = one_hot(seeds, count).reshape(count, -1)
    targets = 2 * marked[1:].astype(np.float32) - 1
    weights = (marked / np.maximum(marked.sum(1, keepdims=True), 1)).sum(0)
    first = _ridge(vectors, targets, weights).reshape(-1, *seeds.shape)
    # Strokes miss much of the background. The frame shows more, except where an object reaches it.
    objects = anchored_parts(((first.max(0) > _UNLIKE) | (seeds > 0)).astype(np.int32), seeds > 0)
    frame = (frame_of(seeds.shape) & (objects == 0)).ravel()
    return _ridge(vectors, targets, weights + _FRAME_WEIGHT * frame / max(frame.sum(), 1)).reshape(
        first.shape
    )


def _ridge(vectors: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    used = np.flatnonzero(weights)
    weighted = vectors[:, used] * weights[used].astype(np.float32)
    moments = weighted @ vectors[:, used].T + _RIDGE * np.eye(len(vectors), dtype=np.float32)
    return np.linalg.solve(moments, weighted @ targets[:, used].T).T @ vectors
