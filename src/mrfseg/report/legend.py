"""The colour and the words by which a page shows each label."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mrfseg.io.colours import hex_colour, label_colour

DISTINCT_COLOURS = 7
"""More labels than this cannot be told apart by colour alone, and get outlines too."""


class Key(NamedTuple):
    colour: str
    title: str


def legend(
    codes: Iterable[int], names: Mapping[int, str], painted: Mapping[int, str] | None = None
) -> dict[int, Key]:
    """The colours are those of label files, or the `painted` ones. No two labels share one."""
    keys: dict[int, Key] = {}
    for code in codes:
        taken = {key.colour for key in keys.values()}
        own = colour(code, painted)
        spare = (each for each in map(colour, range(1, 256)) if each not in taken)
        title = f"{code} {names.get(code, '')}".strip()
        keys[code] = Key(next(spare, own) if own in taken else own, title)
    return keys


def colour(code: int, painted: Mapping[int, str] | None = None) -> str:
    return (painted or {}).get(code) or hex_colour(label_colour(code))


def printable(text: str) -> str:
    """Control codes and undecodable bytes in a name would break a chart."""
    return "".join(sign if sign.isprintable() else "?" for sign in text)
