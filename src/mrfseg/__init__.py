"""Image segmentation with Markov random fields: one call from image to labels."""

from importlib import import_module

__version__ = "0.1.0"

# Loaded on first use, so that `import mrfseg` and `mrfseg --help` need neither NumPy nor Numba.
_HOMES = {
    "InputError": "errors",
    "Minimum": "potts.minimize",
    "Model": "models.model",
    "Regions": "jobs.regions",
    "Segmentation": "jobs.result",
    "cutout": "jobs.cutout",
    "minimize": "potts.minimize",
    "refine": "jobs.refine",
    "regions": "jobs.regions",
    "segment": "jobs.segment",
}
_PACKAGES = ("io", "metrics")
__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> object:
    if name in _PACKAGES:
        return import_module(f"mrfseg.{name}")
    if name in _HOMES:
        return getattr(import_module(f"mrfseg.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mrfseg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
