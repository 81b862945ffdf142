"""Image segmentation with Markov random fields: one call from image to labels."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Loaded on first use, so that `import mrfseg` and `mrfseg --help` need neither NumPy nor Numba.
_HOMES = {
    "Cutout": "jobs.cutout.job",
    "InputError": "errors",
    "Minimum": "potts.minimize",
    "Model": "models.model",
    "Objects": "jobs.objects.result",
    "Refinement": "jobs.refine.job",
    "Regions": "jobs.regions.job",
    "Segmentation": "jobs.segment.result",
    "SegmentationWarning": "errors",
    "cutout": "jobs.cutout.job",
    "fit": "api",
    "minimize": "potts.minimize",
    "objects": "api",
    "refine": "api",
    "regions": "jobs.regions.job",
    "segment": "api",
    "threads": "resources",
}
_PACKAGES = ("io", "metrics")

if TYPE_CHECKING:
    from mrfseg import io as io
    from mrfseg import metrics as metrics
    from mrfseg.api import fit as fit
    from mrfseg.api import objects as objects
    from mrfseg.api import refine as refine
    from mrfseg.api import segment as segment
    from mrfseg.errors import InputError as InputError
    from mrfseg.errors import SegmentationWarning as SegmentationWarning
    from mrfseg.jobs.cutout.job import Cutout as Cutout
    from mrfseg.jobs.cutout.job import cutout as cutout
    from mrfseg.jobs.objects.result import Objects as Objects
    from mrfseg.jobs.refine.job import Refinement as Refinement
    from mrfseg.jobs.regions.job import Regions as Regions
    from mrfseg.jobs.regions.job import regions as regions
    from mrfseg.jobs.segment.result import Segmentation as Segmentation
    from mrfseg.models.model import Model as Model
    from mrfseg.potts.minimize import Minimum as Minimum
    from mrfseg.potts.minimize import minimize as minimize
    from mrfseg.resources import threads as threads
else:
    __all__ = [*_HOMES, *_PACKAGES]

    def __getattr__(name: str) -> object:
        if name in _PACKAGES:
            return import_module(f"mrfseg.{name}")
        if name in _HOMES:
            return getattr(import_module(f"mrfseg.{_HOMES[name]}"), name)
        raise AttributeError(f"module 'mrfseg' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
