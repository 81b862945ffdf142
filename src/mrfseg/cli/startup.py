"""Getting to the work quickly: on a small image, imports take most of a command's time."""

import atexit
import gc
import sys
from functools import cache
from importlib import import_module
from typing import Any

from mrfseg.cli.console import tell

_OBJECTS_OF_START_UP = 300_000
_USUAL_THRESHOLDS = gc.get_threshold()


def begin() -> None:
    """For a process that is the command's own."""
    # Imports make many objects and no garbage. Searching them takes a tenth of a second while they
    # load, and as long again at the exit.
    gc.set_threshold(_OBJECTS_OF_START_UP)
    atexit.register(gc.freeze)
    if any(".nii" in word.lower() for word in sys.argv):
        _import_without("nibabel", "pydicom")  # Wanted for header extensions, which are not read.


@cache
def load_numba() -> None:
    """The last step of start-up. It says so, once, if Numba finds no cache and has to compile."""
    _import_without("numba.np.arraymath", "scipy.linalg")  # Wanted for np.convolve, in no kernel.
    from numba.core import event, registry

    class Announcer(event.Listener):
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                tell("Compiling for this computer. That happens once for each method.")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
    registry.cpu_target.target_context.refresh()  # The imports that a first kernel would make.
    end()


def end() -> None:
    gc.freeze()
    gc.set_threshold(*_USUAL_THRESHOLDS)


def _import_without(module: str, optional: str) -> None:
    """Import a library as if a slow, optional dependency were not installed."""
    hidden = sys.modules.setdefault(optional, None) is None  # type: ignore[arg-type]
    try:
        import_module(module)
    finally:
        if hidden:
            del sys.modules[optional]
