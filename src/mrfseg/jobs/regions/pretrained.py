"""More evidence for a boundary: how a pretrained backbone sees the regions on its two sides."""

import numpy as np

from mrfseg.features.filters import second_moments
from mrfseg.features.pca import PrincipalAxes
from mrfseg.jobs.regions import cues as plain
from mrfseg.jobs.regions.graph import RegionGraph, add_pixels
from mrfseg.jobs.regions.measures import AREA, edge_sums
from mrfseg.network import Network, networks_in

THRESHOLD = -0.5
"""The score under which regions merge. It was chosen on the training photographs."""

_COMPONENTS, _LEADING = 40, 4
_LIKENESS_WIDTH = 0.1  # In cosines.
# The columns that are added to a graph's sums, counted from their end.
_REGION_COLUMNS, _BOUNDARY_COLUMNS = 2 * _COMPONENTS + 1, 6
_OWN, _POOLED, _SQUARES = slice(-_REGION_COLUMNS, -_COMPONENTS - 1), slice(-_COMPONENTS - 1, -1), -1


def with_patches(graph: RegionGraph, pieces: np.ndarray, patches: np.ndarray) -> RegionGraph:
    """The graph of superpixels `pieces`, with sums of the features `(D, rows, columns)`."""
    from mrfseg.features.pretrained import Patches

    features = patches.reshape(len(patches), -1)
    features = features / np.linalg.norm(features, axis=0)
    own = np.zeros((_COMPONENTS, features.shape[1]), np.float32)
    own[: len(features)] = PrincipalAxes.of(features, _COMPONENTS).project(features)
    # The mean of the patches like each one, wherever they lie, varies less within a thing.
    directions = own / np.maximum(np.linalg.norm(own, axis=0), 1e-6)
    likeness = np.exp((directions.T @ directions - 1) / (2 * _LIKENESS_WIDTH))
    pooled = own @ (likeness / likeness.sum(0))
    planes = np.vstack([own, pooled]).reshape(-1, *patches.shape[1:])

    areas = graph.region_sums[:, AREA]
    centres = add_pixels(np.indices(pieces.shape, np.float32), pieces, len(areas)).T / areas
    values = Patches(planes, pieces.shape).at(list(centres))
    squares = np.square(values[:_COMPONENTS]).sum(0, keepdims=True)

    lengths = graph.boundary_sums[:, 0]
    gaps = np.square(values[:, graph.ends[0]] - values[:, graph.ends[1]])
    apart = np.hypot(*(centres[:, graph.ends[0]] - centres[:, graph.ends[1]]))
    side = np.sqrt(pieces.size / features.shape[1])
    slopes = np.sqrt(gaps.reshape(2, _COMPONENTS, -1).sum(1)) / (apart / side + 0.3)
    halves = tuple(-(-length // 2) for length in pieces.shape)
    moments = [
        (Patches(second_moments(each), halves).enlarged(), 2) for each in np.split(planes, 2)
    ]
    edges = edge_sums(pieces, len(areas), moments)[1][:, 1:]
    usual = np.sqrt(np.square(own).sum(0).mean()), edges[:, 0].sum() / max(lengths.sum(), 1)
    return RegionGraph(
        graph.ends,
        np.column_stack(
            [graph.boundary_sums, edges, (slopes * lengths).T, np.outer(lengths, usual)]
        ).astype(np.float32),
        np.hstack(
            [graph.region_sums, (np.vstack([values, squares]) * areas).T], dtype=np.float32
        ).copy("C"),
    )


def without_patches(graph: RegionGraph) -> RegionGraph:
    return RegionGraph(
        graph.ends,
        graph.boundary_sums[:, :-_BOUNDARY_COLUMNS],
        graph.region_sums[:, :-_REGION_COLUMNS],
    )


def boundary_scores(graph: RegionGraph, network: Network | None = None) -> np.ndarray:
    """The log-odds that each boundary is real, as `benchmarks.regions_fit` fitted them."""
    network, found = network or networks_in("jobs/regions/pretrained")[0], cues(graph)
    by_hand = sum(plain.WEIGHTS[name] * found[name] for name in plain.SET_BY_HAND)
    return network(np.array([found[name] for name in network.inputs], np.float32))[0] + by_hand


def cues(graph: RegionGraph) -> dict[str, np.ndarray]:
    """The plain cues, and those of the patches. Each is a distance, so any backbone has them."""
    found = plain.cues(without_patches(graph))
    del found["constant"]
    means = graph.region_sums[:, -_REGION_COLUMNS:] / graph.region_sums[:, AREA, None]
    for name, columns in (("patch", _OWN), ("pooled", _POOLED)):
        sides = means[:, columns][graph.ends]
        gaps, norms = np.square(sides[0] - sides[1]), np.linalg.norm(sides, axis=2)
        found[f"{name}_distance"] = np.log(gaps.sum(1) + 1e-3)
        found[f"{name}_leading_distance"] = np.log(gaps[:, :_LEADING].sum(1) + 1e-3)
        found[f"{name}_cosine"] = (sides[0] * sides[1]).sum(1) / (norms.prod(0) + 1e-4)
    spreads = (means[:, _SQUARES] - np.square(means[:, _OWN]).sum(1)).clip(0)[graph.ends]
    found["lesser_spread"], found["greater_spread"] = np.sqrt(np.sort(spreads, 0))
    along = graph.boundary_sums[:, -_BOUNDARY_COLUMNS:].T / graph.boundary_sums[:, 0]
    names = "patch_edge", "pooled_edge", "patch_slope", "pooled_slope", "variety", "patch_clutter"
    return found | dict(zip(names, np.log(along + 0.02), strict=True))
