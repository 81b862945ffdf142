"""The arguments and options that commands share."""

import inspect
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperCommand, TyperOption

from mrfseg.cli.console import WRONG_CALL, WrongCall, tell

_LEAST_MEMORY = 400_000_000  # Python and its libraries take most of that.
_NONE = object()
"""The word "none", as opposed to an option that was left out."""
_EACH_ITS_OWN = "give each input its own in a --manifest of mrfseg segment, or run them one by one"
_INSTEAD_OF_REPEATING = {
    "mask": f"merge the masks into one file, or {_EACH_ITS_OWN}",
    "seeds": f"mark all classes in one file, or {_EACH_ITS_OWN}",
    "bands": "list the bands with commas between, as 4,3,2",
    "time": "give one time point, or --time all",
    "series": "give one series, or --series all",
}


class RefusingRepeats(TyperCommand):
    """A command that refuses a repeated option, of which Typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, in_order = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(in_order).items():
            if times == 1 or not isinstance(option, TyperOption) or option.multiple:
                continue
            if option.secondary_opts or not option.is_flag:
                names = "/".join([option.opts[0], *option.secondary_opts])
                remedy = _INSTEAD_OF_REPEATING.get(str(option.name), "give it once")
                tell(f"error: {names} is given {times} times, and takes one value: {remedy}")
                raise typer.Exit(WRONG_CALL)
        return super().parse_args(ctx, args)


def parsed(names: str, metavar: str, parse: Callable[[str], Any], expected: str, help: str) -> Any:
    """An option whose text goes through `parse`. A ValueError ends the command with one line."""

    def parser(text: str) -> Any:
        try:
            return parse(text)
        except ValueError:
            tell(f"error: {names.split()[0]} takes {expected}, not {text!r}")
            raise typer.Exit(WRONG_CALL) from None

    return Option(*names.split(), metavar=metavar, parser=parser, help=help)


def source(help: str) -> Any:
    """A file to read. One that is missing or unreadable is a failed input, not a wrong call."""
    return Option(metavar="FILE", readable=False, help=help)


def result(help: str, *names: str) -> Any:
    """An image to write. Declare it as text: a Path would lose the slash that marks a folder."""
    return Option(*names, metavar="PATH", help=help)


def listed(parse: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: [parse(entry.strip()) for entry in text.split(",")]


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ValueError(text)
    return number


def natural(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def _count(text: str) -> int | str:
    return text if text == "auto" else natural(text)


def _beta(text: str) -> float:
    return float(text) and positive(text)


def _size(text: str) -> int:
    if not (found := re.fullmatch(r"\s*([\d.e+]+)\s*([kmgt]?)(i?)b?\s*", text.lower())):
        raise ValueError(text)
    number, prefix, binary = found.groups()
    size = positive(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
    if size < _LEAST_MEMORY:
        raise ValueError(text)
    return int(size)


def _index_or_all(text: str) -> int | str:
    if text != "all" and int(text) < 0:
        raise ValueError(text)
    return text if text == "all" else int(text)


def _number_or_none(text: str) -> object:
    return _NONE if text.lower() == "none" else int(text)


# fmt: off
Inputs = Annotated[list[Path], Argument(
    readable=False, help="Images, or folders of slices or DICOM.",
)]
Output = Annotated[str, result("The labels: a file, or a folder for a batch.", "--output", "-o")]
Classes = Annotated[Any, parsed(
    "--classes -k", "N|auto", _count, "a number from 1, or auto",
    "How many classes, where nothing else says.",
)]
Beta = Annotated[float | None, parsed(
    "--beta", "B", _beta, "a number, zero or more",
    "Smoothing, in nats per unlike pair. Left out, it is estimated.",
)]
Mask = Annotated[Path | None, source("Work only where this is marked.")]
Seeds = Annotated[Path | None, source("Marked pixels or polygons of each class.")]
ClassField = Annotated[str | None, Option(
    metavar="NAME", help="The field of the polygons that holds their class.",
)]
Layer = Annotated[str | None, Option(metavar="NAME", help="The layer that holds the polygons.")]
Backbone = Annotated[str | None, Option(
    metavar="NAME",
    help="For --features pretrained: a DINOv2 model on the Hugging Face hub, or a folder. "
    "Left out, facebook/dinov2-small.",
)]
Unscored = Annotated[Any, parsed(
    "--unscored", "N|none", _number_or_none, "a whole number or none",
    "The truth's value to leave out. Left out, 0 for classes, and none for a mask or regions.",
)]
Memory = Annotated[int | None, parsed(
    "--memory", "SIZE", _size, f"a size such as 800MB or 2GB, {_LEAST_MEMORY // 10**6}MB or more",
    "Use at most this much, as 2GB. Larger images go tile by tile.",
)]
Scheduler = Annotated[str | None, Option(
    metavar="ADDRESS", help="Label the tiles on this Dask cluster.",
)]
Page = Annotated[Path | None, Option(
    "--report", metavar="F.html", help="Write a page that shows the result. Works offline.",
)]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
# fmt: on


def given(**options: Any) -> dict[str, Any]:
    """Keep the options that the user set, so that the library's defaults fill the rest."""
    return {
        name: None if value is _NONE else value
        for name, value in options.items()
        if value is not None
    }


@dataclass(frozen=True)
class Files:
    """How a command reads its inputs and treats its outputs."""

    reading: dict[str, Any]
    """Keywords for `io.inspect`."""
    stack: bool
    suffix: str | None
    overwrite: bool
    every: frozenset[str] = frozenset()
    """Which of "time" and "series" are to be taken whole. `reading` then takes their first."""

    @property
    def resample(self) -> bool:
        """Whether files on other grids are to be laid on the image's."""
        return bool(self.reading.get("resample"))

    def images(self, inputs: Sequence[Path]) -> list[list[Path]]:
        """The files of each image."""
        return [[*inputs]] if self.stack and inputs else [[path] for path in dict.fromkeys(inputs)]

    def is_batch(self, inputs: Sequence[Path]) -> bool:
        return len(inputs) > 1 and not self.stack


def _files(
    stack: Annotated[bool, Option(
        "--stack", help="The inputs are the channels of one image.",
    )] = False,
    resample: Annotated[bool, Option(
        "--resample", help="Lay stacked images, masks, seeds, priors and truth on one grid.",
    )] = False,
    bands: Annotated[Any, parsed(
        "--bands", "A,B", listed(str), "names", "Use these bands: names, or numbers from 1.",
    )] = None,
    time: Annotated[Any, parsed(
        "--time", "N|all", _index_or_all, "a number from 0, or all",
        "Use this time point, from 0. For segment, all labels the whole film.",
    )] = None,
    series: Annotated[Any, parsed(
        "--series", "N|all", _index_or_all, "a number from 0, or all",
        "Use this series or position, from 0. For segment, all labels each one.",
    )] = None,
    channel_axis: Annotated[Any, parsed(
        "--channel-axis", "N|none", _number_or_none, "a number or none",
        "The axis of channels, where the file is silent.",
    )] = None,
    spacing: Annotated[Any, parsed(
        "--spacing", "Z,Y,X", listed(positive), "positive numbers with commas between",
        "Pixel size along each axis (NIfTI: X,Y,Z).",
    )] = None,
    unit: Annotated[Literal["nm", "um", "mm", "cm", "m"] | None, Option(
        help="The unit of --spacing.",
    )] = None,
    shape: Annotated[Any, parsed(
        "--shape", "Z,Y,X", listed(natural), "positive numbers with commas between",
        "The shape of a raw file.",
    )] = None,
    dtype: Annotated[str | None, Option(
        metavar="TYPE", help="The type of a raw file, as uint16 or '>f4'.",
    )] = None,
    offset: Annotated[int | None, Option(
        min=0, metavar="N", help="Bytes to skip in a raw file.",
    )] = None,
    suffix: Annotated[str | None, Option(
        "--format", metavar="SUFFIX", help="The format of outputs in a folder, as nrrd.",
    )] = None,
    overwrite: Annotated[bool, Option(
        "--overwrite", help="Replace outputs that exist. Inputs never are.",
    )] = False,
) -> Files:  # fmt: skip
    reading = given(bands=bands, time=time, series=series, channel_axis=channel_axis)
    reading |= given(spacing=spacing, unit=unit, shape=shape, dtype=dtype, offset=offset)
    reading |= given(resample=resample or None)
    every = frozenset(name for name in ("time", "series") if reading.get(name) == "all")
    suffix = suffix and "." + suffix.lstrip(".").lower()
    return Files(reading | dict.fromkeys(every, 0), stack, suffix, overwrite, every)


def with_file_options(
    command: Callable[..., None], omit: Collection[str] = (), takes_all: bool = False
) -> Callable[..., None]:
    """Replace a command's keyword `files: Files` by the options that fill it.

    `takes_all` says that the command sees to `--time all` and `--series all`.
    """
    shared = [p for p in inspect.signature(_files).parameters.values() if p.name not in omit]

    @wraps(command)
    def filled(**options: Any) -> None:
        files = _files(**{p.name: options.pop(p.name) for p in shared})
        if files.every and not takes_all:
            raise WrongCall(f"only segment takes --{min(files.every)} all: give a number")
        is_batch = options.get("manifest") or files.is_batch(options.get("inputs") or ())
        if is_batch and options.get("seeds"):
            _refuse_seeds_of_one_image(options["seeds"])
        command(**options, files=files)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "files"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared)]
    filled.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    filled.__annotations__ = {p.name: p.annotation for p in parameters}
    return filled


def _refuse_seeds_of_one_image(seeds: Path) -> None:
    """Only polygons suit a batch, since they lie on the map and not on one image's pixels."""
    from mrfseg.io import polygons

    if seeds.suffix.lower() not in polygons.SUFFIXES:
        raise WrongCall(
            f"{seeds}: seeds mark one image, and there are several. To learn from one and label "
            f"the rest, use --save-model and then --model; or {_EACH_ITS_OWN}. If the inputs are "
            "the channels of one image, add --stack"
        )
