"""How the result of every job shows itself."""

from html import escape
from types import ModuleType
from typing import Any

from mrfseg.errors import InputError, MissingExtraError, require


class Displayed:
    """In a notebook, a result appears as an overlay with its class table."""

    def plot(
        self, ax: Any = None, *, opacity: float = 0.5, axis: int = 0, index: int | None = None
    ) -> Any:
        """Draw the labels over the image, and return the Matplotlib axes.

        A volume shows its slice `index` along `axis`; left out, the middle of the labelled part.
        """
        return _notebook("matplotlib").plot(self, ax, opacity, axis, index)

    def _repr_html_(self) -> str:
        try:
            return _notebook("jinja2").html(self)
        except (InputError, MissingExtraError) as error:
            return f"<pre>{escape(repr(self))}</pre><p>No picture: {escape(str(error))}</p>"


def _notebook(library: str) -> ModuleType:
    require(library, "report")
    from mrfseg.report import notebook

    return notebook
