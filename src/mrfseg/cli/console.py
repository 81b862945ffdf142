"""What commands print: results on stdout; notes, warnings and one-line errors on stderr."""

import json
import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any

import typer

from mrfseg.errors import FAILURES, SegmentationWarning

Record = dict[str, Any]
"""What a command found out about one input, fit for JSON."""

FAILED_INPUT, WRONG_CALL = 1, 2

current_input: ContextVar[str] = ContextVar("current_input", default="")


class WrongCall(Exception):
    """Options that cannot work, whatever the inputs hold."""


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one-line warnings and errors, and its exit status."""

    @wraps(command)
    def reported(**options: Any) -> None:
        # Libraries' remarks on quirks that they cope with would bury the one line that matters.
        logging.getLogger().addHandler(logging.NullHandler())
        logging.getLogger("nibabel.global").disabled = True
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", SegmentationWarning)
            warnings.showwarning = lambda text, *_, **__: tell(f"warning: {explain(text)}")
            try:
                command(**options)
                sys.stdout.flush()  # A full disk must be reported here, not at the exit.
            except BrokenPipeError:
                raise
            except (WrongCall, *FAILURES) as error:
                tell(f"error: {explain(error)}")
                raise typer.Exit(
                    WRONG_CALL if isinstance(error, WrongCall) else FAILED_INPUT
                ) from error

    return reported


def explain(problem: object, name: str = "") -> str:
    """One line, which names this input, or the one that this thread is working on."""
    text = " ".join(str(problem).split("\n")) or type(problem).__name__
    name = name or current_input.get()
    return text if text.startswith(name) else f"{name}: {text}"


def tell(line: str) -> None:
    sys.stderr.write(_plain(line) + "\n")


def show(line: str = "") -> None:
    print(_plain(line))


def show_table(rows: Sequence[Sequence[str]], indent: str = "  ") -> None:
    """Right-aligned columns. The first row is the heading."""
    cells = [[_plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        show(indent + "  ".join(map(str.rjust, row, widths)))


def show_json(value: object) -> None:
    # Once round, to turn NaN and infinity, which JSON lacks, into null.
    finite = json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2))


def _plain(text: str) -> str:
    """Names from files must not steer the terminal."""
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)
