"""Output names with a placeholder, which stand for one file for each class."""

import re
from collections.abc import Sequence
from pathlib import Path

from mrfseg.errors import InputError

# A batch's outputs are named after its inputs, and "10%dextran" holds no placeholder.
_PLACEHOLDER = re.compile(r"\{(?:index|name)?\}|%0\dd|%d(?![A-Za-z])")


def is_pattern(path: Path) -> bool:
    return bool(_PLACEHOLDER.search(path.name))


def expanded(pattern: Path, names: Sequence[str]) -> list[Path]:
    """Return the file of each class. `{}` and `%d` count from 1, and `{index}` from 0."""

    def filled(index: int, name: str) -> Path:
        words = {"{}": index + 1, "{index}": index, "{name}": re.sub(r"[^\w+#-]", "_", name)}
        return pattern.with_name(
            _PLACEHOLDER.sub(
                lambda found: str(words[found[0]]) if found[0] in words else found[0] % (index + 1),
                pattern.name,
            )
        )

    paths = [filled(index, name) for index, name in enumerate(names)]
    if len({path.name.casefold() for path in paths}) < len(paths):
        raise InputError(f"{pattern}: two classes would have one file; number them with {{}}")
    return paths


def matching(pattern: Path) -> list[Path]:
    """Return the existing files that it could name, whatever the classes turn out to be."""
    fixed = _PLACEHOLDER.split(pattern.name)
    gaps = [
        r"[\w+#-]+" if gap == "{name}" else r"\d+" for gap in _PLACEHOLDER.findall(pattern.name)
    ]
    form = "".join(re.escape(text) + gap for text, gap in zip(fixed, [*gaps, ""], strict=True))
    return sorted(path for path in pattern.parent.glob("*") if re.fullmatch(form, path.name))
