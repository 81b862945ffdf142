"""`mrfseg view`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from mrfseg.cli.options import Files, with_file_options
from mrfseg.errors import InputError, require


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

    napari = require("napari", "napari")
    require("qtpy.QtWidgets", "napari")
    groups = [inputs] if inputs and files.stack else [[path] for path in inputs or []]
    scans = [io.read(group, **files.reading) for group in groups]
    # Without a display Qt aborts the process.
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise InputError("there is no display to open a window on; mrfseg segment needs none")

    from mrfseg.napari.layers import add_scan

    viewer = napari.Viewer(title="mrfseg")
    for scan in scans:
        add_scan(viewer, scan)
    viewer.window.add_plugin_dock_widget("mrfseg")
    napari.run()
