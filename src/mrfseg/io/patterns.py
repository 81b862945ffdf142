"""Output names with a placeholder, which stand for one file for each class."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mrfseg.errors import InputError

# A batch's outputs are named after its inputs, and "10%dextran" holds no placeholder.
_PLACEHOLDER = re.compile(r"\{name\}|\{(?:index)?(?::(?:0\d)?d)?\}|%0\dd|%d(?![A-Za-z])")


def is_pattern(path: Path) -> bool:
    return bool(_PLACEHOLDER.search(path.name))


def expanded(pattern: Path, names: Sequence[str]) -> list[Path]:
    """Return the file of each class. `{}` and `%d` count from 1, and `{index}` from 0."""

    def filled(index: int, gap: re.Match[str]) -> str:
        if gap[0] == "{name}":
            return re.sub(r"[^\w+#-]", "_", names[index])
        return gap[0] % (index + 1) if "%" in gap[0] else gap[0].format(index + 1, index=index)

    own_names = (_PLACEHOLDER.sub(partial(filled, n), pattern.name) for n in range(len(names)))
    paths = [pattern.with_name(name) for name in own_names]
    if len({path.name.casefold() for path in paths}) < len(paths):
        raise InputError(f"{pattern.name}: two classes would have one file; number them with {{}}")
    return paths


def existing(pattern: Path) -> list[Path]:
    """Return the files that an output could replace, whatever the classes turn out to be."""
    if not is_pattern(pattern):
        return [pattern] if pattern.exists() else []
    fixed = _PLACEHOLDER.split(pattern.name)
    gaps = [
        r"[\w+#-]+" if gap == "{name}" else r"\d+" for gap in _PLACEHOLDER.findall(pattern.name)
    ]
    form = "".join(re.escape(text) + gap for text, gap in zip(fixed, [*gaps, ""], strict=True))
    return sorted(path for path in pattern.parent.glob("*") if re.fullmatch(form, path.name))
