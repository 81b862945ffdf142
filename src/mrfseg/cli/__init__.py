"""The `mrfseg` command.

Its modules import NumPy and the like inside their functions, so that `--help` stays quick.
"""

import atexit
import gc
from importlib import import_module
from typing import Annotated

import typer

from mrfseg import __version__
from mrfseg.cli.console import reporting

COMMANDS = (
    "mrfseg.cli.segment:segment",
    "mrfseg.cli.regions:regions",
    "mrfseg.cli.cutout:cutout",
    "mrfseg.cli.refine:refine",
    "mrfseg.cli.score:score",
    "mrfseg.cli.compare:compare",
    "mrfseg.cli.view:view",
    "mrfseg.cli.demo:demo",
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in COMMANDS:
    _module, _name = _command.split(":")
    app.command(_name)(reporting(getattr(import_module(_module), _name)))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mrfseg {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Segment images with Markov random fields. Start with: mrfseg demo"""


def main() -> None:
    # Spares the exit a last search for garbage through Numba's modules: a tenth of a second.
    atexit.register(gc.freeze)
    app(prog_name="mrfseg")
