"""`mrfseg view`."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

from mrfseg.cli import startup
from mrfseg.cli.options import Files, with_file_options
from mrfseg.errors import InputError, require


@partial(with_file_options, omit=("suffix", "overwrite"))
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
    startup.end()
    scans = [io.read(paths, **files.reading) for paths in files.images(inputs or [])]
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
