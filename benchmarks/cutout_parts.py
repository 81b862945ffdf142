"""The pieces of `cutout` that a library could replace, each beside that library, on one thread."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from skimage import data
from skimage.color import rgb2lab

import mrfseg
from benchmarks.timing import describe_machine, fastest
from mrfseg.features.colour import to_lab
from mrfseg.features.contrast import Pairs, squared_steps
from mrfseg.features.geodesic import geodesic_distances
from mrfseg.grid import neighbour_offsets, pair_slices


def with_dijkstra(starts: np.ndarray, lengths: Pairs) -> list[np.ndarray]:
    index = np.arange(starts[0].size).reshape(starts.shape[1:])
    ends = [
        np.concatenate([index[pair_slices(index.shape, offset)[end]].ravel() for offset in lengths])
        for end in (0, 1)
    ]
    weights = np.concatenate([each.ravel() for each in lengths.values()])
    graph = coo_array((weights, ends), (index.size,) * 2).tocsr()
    return [dijkstra(graph, False, index[start], min_only=True) for start in starts]


def main() -> None:
    print(describe_machine("scipy", "scikit-image"))
    rgb = data.astronaut() / np.float32(255)
    planes = np.ascontiguousarray(np.moveaxis(rgb, 2, 0))
    lab = to_lab(planes)
    steps = squared_steps(lab[:, ::4, ::4], neighbour_offsets(2, 2))
    lengths = {offset: np.sqrt(step) + 1 for offset, step in steps.items()}
    strokes = np.zeros(rgb.shape[:2], int)
    strokes[100:400, 200], strokes[20:200, 400] = 1, 2
    starts = np.equal.outer([1, 2], strokes[::4, ::4])
    noise = np.random.default_rng(0).random((1, 44, 44, 44), np.float32)
    steps_3d, starts_3d = squared_steps(noise, neighbour_offsets(3, 1)), noise < 0.001
    steps_3d = {offset: np.sqrt(step) + 0.1 for offset, step in steps_3d.items()}
    races = {
        "L*a*b*; scikit-image": (lambda: to_lab(planes), lambda: rgb2lab(rgb)),
        "geodesics; SciPy": (
            lambda: geodesic_distances(starts, lengths),
            lambda: with_dijkstra(starts, lengths),
        ),
        "geodesics in 3-D; SciPy": (
            lambda: geodesic_distances(starts_3d, steps_3d),
            lambda: with_dijkstra(starts_3d, steps_3d),
        ),
        "all of cutout": (lambda: mrfseg.cutout(rgb, strokes),),
    }
    with mrfseg.threads(1):
        for name, calls in races.items():
            print(f"{name:32}", *(f"{1000 * fastest(call, 7)[0]:6.1f} ms" for call in calls))


if __name__ == "__main__":
    main()
