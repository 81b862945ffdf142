"""`mrfseg view`."""

import inspect
import os
import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from pathlib import Path
from typing import Annotated

from typer import Argument

from mrfseg.cli.options import Files, with_file_options
from mrfseg.errors import InputError, require


def _reading_only(command: Callable[..., None]) -> Callable[..., None]:
    """Drop the options for outputs, as this command writes none."""
    fixed = {"suffix": None, "overwrite": False}
    kept = [p for p in inspect.signature(command).parameters.values() if p.name not in fixed]
    reading = update_wrapper(partial(command, **fixed), command)
    reading.__signature__ = inspect.Signature(kept)  # type: ignore[attr-defined]
    return reading


@_reading_only
@with_file_options
def view(
    inputs: Annotated[
        list[Path] | None,
        Argument(readable=False, help="Images, or folders of slices or DICOM."),
    ] = None,
    *,
    files: Files,
) -> None:
    """Open napari, to paint seeds and see the labels."""
    from mrfseg import io

    require("napari.qt", "napari")
    groups = [inputs] if inputs and files.stack else [[path] for path in inputs or []]
    scans = [io.read(group, **files.reading) for group in groups]
    # Without a display Qt aborts the process.
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise InputError("there is no display to open a window on; mrfseg segment needs none")

    import napari

    from mrfseg.napari.layers import add_scan

    viewer = napari.Viewer(title="mrfseg")
    for scan in scans:
        add_scan(viewer, scan)
    viewer.window.add_plugin_dock_widget("mrfseg")
    napari.run()
