"""The arguments and options that commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from typer import Argument, Option

from mrfseg.cli.console import WrongCall

Value = TypeVar("Value")

Inputs = Annotated[
    list[Path],
    Argument(readable=False, help="Images, or folders of slices or DICOM."),
]
# Text and not a Path, which would lose the slash that marks a folder.
Output = Annotated[
    str,
    Option("--output", "-o", metavar="PATH", help="The labels: a file, or a folder for a batch."),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
ClassField = Annotated[
    str | None, Option(metavar="NAME", help="The field of the polygons that holds their class.")
]
Layer = Annotated[str | None, Option(metavar="NAME", help="The layer that holds the polygons.")]


@dataclass(frozen=True)
class Files:
    """How a command reads its inputs and treats its outputs."""

    reading: dict[str, Any] = field(default_factory=dict)
    """Keywords for `io.inspect`."""
    stack: bool = False
    suffix: str | None = None
    overwrite: bool = False


def parsed(option: str, text: str, parse: Callable[[str], Value], expected: str) -> Value:
    try:
        return parse(text)
    except ValueError:
        raise WrongCall(f"{option} takes {expected}, not {text!r}") from None


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < float("inf"):
        raise ValueError(text)
    return number


def _files(
    stack: Annotated[
        bool, Option("--stack", help="The inputs are the channels of one image.")
    ] = False,
    bands: Annotated[
        str | None, Option(metavar="A,B", help="Use these bands: names, or numbers from 1.")
    ] = None,
    time: Annotated[
        int | None, Option(min=0, metavar="N", help="Use this time point, from 0.")
    ] = None,
    series: Annotated[
        int | None, Option(min=0, metavar="N", help="Use this DICOM or TIFF series, from 0.")
    ] = None,
    channel_axis: Annotated[
        str | None, Option(metavar="N|none", help="The axis of channels, where the file is silent.")
    ] = None,
    spacing: Annotated[
        str | None, Option(metavar="Z,Y,X", help="Pixel size along each axis (NIfTI: X,Y,Z).")
    ] = None,
    unit: Annotated[
        Literal["nm", "um", "mm", "cm", "m"] | None, Option(help="The unit of --spacing.")
    ] = None,
    shape: Annotated[str | None, Option(metavar="Z,Y,X", help="The shape of a raw file.")] = None,
    dtype: Annotated[
        str | None, Option(metavar="TYPE", help="The type of a raw file, as uint16 or '>f4'.")
    ] = None,
    offset: Annotated[
        int, Option(min=0, metavar="N", show_default=False, help="Bytes to skip in a raw file.")
    ] = 0,
    suffix: Annotated[
        str | None,
        Option("--format", metavar="SUFFIX", help="The format of outputs in a folder, as nrrd."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace outputs that exist. Inputs never are.")
    ] = False,
) -> Files:
    def listed(option: str, text: str | None, parse: Callable[[str], Any]) -> list[Any] | None:
        expected = "positive numbers with commas between"
        return [parsed(option, n, parse, expected) for n in text.split(",")] if text else None

    reading = {
        "bands": listed("--bands", bands, str.strip),
        "spacing": listed("--spacing", spacing, positive),
        "shape": listed("--shape", shape, int),
        "unit": unit,
        "time": time,
        "series": series,
        "dtype": dtype,
        "offset": offset,
    }
    if channel_axis is not None:
        reading["channel_axis"] = parsed(
            "--channel-axis",
            channel_axis,
            lambda text: None if text.lower() == "none" else int(text),
            "a number or none",
        )
    return Files(reading, stack, suffix and "." + suffix.lstrip(".").lower(), overwrite)


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's keyword `files: Files` by the options that fill it."""
    shared = inspect.signature(_files).parameters

    @wraps(command)
    def filled(**options: Any) -> None:
        files = _files(**{name: options.pop(name) for name in shared})
        command(**options, files=files)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "files"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    filled.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    filled.__annotations__ = {p.name: p.annotation for p in parameters}
    return filled
