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
    posteriors: bool = False
    """It holds every pixel's probabilities, and needs no labels to start from."""
    flows: bool = False
    """It holds a flow for each class and edge, which counts towards the size of a tile."""
    takes: tuple[str, ...] = ()
    """The settings that a prior other than Potts is built from."""
    check: str | None = None
    """A function of the grid's shape and the class count, which refuses what it cannot do."""


_MESH_CHECK = "mrfseg.mesh.model:check_size"

METHODS = {
    "meanfield": Method("mrfseg.potts.meanfield:MeanField", posteriors=True),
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
