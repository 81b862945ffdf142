"""The baselines of the MAP-ML paper, and Felzenszwalb's method, from libraries."""

import numpy as np
from PIL import Image
from scipy import sparse
from skimage import color, segmentation

from mrfseg.components import absorb_small


def felzenszwalb(rgb: np.ndarray) -> np.ndarray:
    return segmentation.felzenszwalb(rgb, 500, 0.8, 1000)


def normalised_cuts(rgb: np.ndarray) -> np.ndarray:
    """20 regions at 214 x 320. Affinities come from colour alone, between touching pixels."""
    from sklearn.cluster import spectral_clustering

    picture = Image.fromarray(rgb)
    size = (320, 214) if picture.width > picture.height else (214, 320)
    graph = _neighbour_distances(color.rgb2lab(np.array(picture.resize(size))))
    graph.data = np.exp(-graph.data / graph.data.std()) + 1e-6
    labels = spectral_clustering(
        (graph + graph.T).tocsr(), n_clusters=20, assign_labels="discretize", random_state=0
    )
    small = Image.fromarray(labels.reshape(size[::-1]).astype(np.int32))
    return np.array(small.resize(picture.size, Image.Resampling.NEAREST))


def mean_shift(rgb: np.ndarray, space: int = 15, colour: int = 13, fewest: int = 20) -> np.ndarray:
    """OpenCV's filter in L*u*v*; then neighbours join if their modes are close."""
    import cv2

    luv = (color.rgb2luv(rgb) + np.array([0, 84, 135])).round().clip(0, 255).astype(np.uint8)
    graph = _neighbour_distances(cv2.pyrMeanShiftFiltering(luv, space, colour, maxLevel=0))
    graph.data = graph.data < colour / 8  # The best Rand index on `train`; wider links leak.
    graph.eliminate_zeros()
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    return absorb_small(labels.reshape(rgb.shape[:2]), fewest)


def _neighbour_distances(image: np.ndarray) -> sparse.coo_array:
    index = np.arange(image[..., 0].size, dtype=np.int32).reshape(image.shape[:2])
    first = np.concatenate([index[:-1].ravel(), index[:, :-1].ravel()])
    second = np.concatenate([index[1:].ravel(), index[:, 1:].ravel()])
    colours = image.reshape(index.size, -1).astype(float)
    distances = np.linalg.norm(colours[first] - colours[second], axis=1)
    return sparse.coo_array((distances, (first, second)), shape=(index.size, index.size))
