"""The `mrfseg` command. A new one is a module with a function of its name, and a line here.

A command imports NumPy, and all that needs it, in its body, so that `--help` stays quick.
"""

import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated

import typer

from mrfseg import __version__
from mrfseg.cli import startup
from mrfseg.cli.console import reporting
from mrfseg.cli.options import RefusingRepeats

COMMANDS = ("segment", "regions", "cutout", "refine", "objects", "score", "compare", "view", "demo")

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _name in COMMANDS:
    _command = getattr(import_module(f"{__name__}.{_name}"), _name)
    app.command(_name, cls=RefusingRepeats)(reporting(_command))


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
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    startup.begin()
    app(prog_name="mrfseg")
