"""The table of the solvers that `segment` offers. The command's help reads it, so it is light."""

from typing import NamedTuple


class Method(NamedTuple):
    prior: str
    """Its class, imported when first used."""
    potts: bool = True
    """It is a `PottsPrior`, so it has a beta, takes volumes and can be tiled."""
    connectivity: int = 1
    """The default."""
    smooths: bool = True
    """If not, beta is 0 and the classes are never refitted."""
    plain: bool = False
    """It starts from the mixture alone, as the first paper has it, even when it refits."""
    beta_once: bool = False
    """As published, it estimates beta from the first labels only."""
    flows: bool = False
    """It holds a flow for each class and edge, which counts towards the size of a tile."""
    takes: tuple[str, ...] = ()
    """The settings that a prior other than Potts is built from."""
    check: str | None = None
    """A function of the grid's shape and the class count, which refuses what it cannot do."""


FEATURES = ("values", "texture", "pretrained")
"""What can be learnt from seeds."""
_MESH_CHECK = "mrfseg.mesh.model:check_size"

METHODS = {
    "meanfield": Method("mrfseg.potts.meanfield:MeanField"),
    "graphcut": Method("mrfseg.potts.cuts:Cuts", beta_once=True, flows=True),
    "icm": Method("mrfseg.potts.icm:IteratedModes", connectivity=2),
    "ml": Method("mrfseg.potts.prior:PottsPrior", smooths=False, plain=True),
    "pcvt": Method(
        "mrfseg.mesh.pcvt:PathConstrainedViterbi",
        potts=False,
        plain=True,
        takes=("n_paths",),
        check=_MESH_CHECK,
    ),
    "mesh": Method("mrfseg.mesh.decoder:MeshDecoder", potts=False, check=_MESH_CHECK),
}
DEFAULT_METHOD = "meanfield"
"""It also fits the classes that the others start from."""


def mean_field_bytes(bands: int, classes: int) -> int:
    """What the default needs for each pixel at its peak. Its costs never stand whole as floats."""
    return 3 * classes + 8 * bands + 16


def pixel_bytes(
    ndim: int, bands: int, classes: int, method: str, connectivity: int, soft: bool
) -> int:
    """The same for any method; if `soft`, with all the outputs."""
    needed = 28 * classes + 12 * bands + 64 if soft else 12 * classes + 8 * bands + 24
    if METHODS[method].flows:
        edges = ndim if connectivity == 1 else 3**ndim // 2
        needed += 4 * (classes + 2) * (edges + 1)
    return needed


def learning_bytes(ndim: int, bands: int, classes: int, soft: bool) -> int:
    """The same where texture is learnt or applied: the features, and a graph cut."""
    from mrfseg.features.multiscale import MOST_COMPONENTS, SHAPED_COMPONENTS

    features = 24 * min(bands, MOST_COMPONENTS) + 10 * (ndim + 1) * min(bands, SHAPED_COMPONENTS)
    return features + 8 * ndim + pixel_bytes(ndim, bands, classes, "graphcut", 1, soft)


def untileable(method: str | None, bias_field: bool, min_size: int) -> str | None:
    """Why these options cannot be tiled, if they cannot."""
    asked = {
        f"method {method}": method in METHODS and not METHODS[method].potts,
        "a bias field (--bias-field, bias_field=)": bias_field,
        "a smallest region (--min-size, min_size=)": min_size > 1,
    }
    return next((f"{name} needs the whole image in memory" for name in asked if asked[name]), None)
