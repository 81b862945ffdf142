"""Getting to the work quickly: on a small image, imports take most of a command's time."""

import atexit
import gc
from functools import cache
from typing import Any

from mrfseg.cli.console import tell

_OBJECTS_OF_START_UP = 300_000
_USUAL_THRESHOLDS = gc.get_threshold()


def begin() -> None:
    """Put off garbage collection until `end`. Only the command's own process may call it."""
    # Imports make many objects and no garbage. Searching them would take a seventh of a small run.
    gc.set_threshold(_OBJECTS_OF_START_UP)
    atexit.register(gc.freeze)


@cache
def load_numba() -> None:
    """The last step of start-up. It says so, once, if Numba finds no cache and has to compile."""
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
