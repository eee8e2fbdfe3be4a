"""A plot, which displays in notebooks and saves in three formats."""

import io
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dagwright.errors import require_choice
from dagwright.files import FilePath, write_file
from dagwright.present.describe import view
from dagwright.present.document import Document, Figure
from dagwright.present.formats.typst import svg_to_pdf, svg_to_png
from dagwright.present.plots.style import HEIGHT, WIDTH, use_plot_style
from dagwright.result import Result, result_dataclass

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.axes import Axes

_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


@result_dataclass
class Plot(Result):
    """A plot, rendered when it is first shown or saved."""

    description: str
    """A caption that explains the marks."""
    _draw: "Callable[[Axes], None]"
    _height: float = HEIGHT

    def to_matplotlib(self) -> "matplotlib.figure.Figure":
        """Return a new matplotlib figure, which is not registered with pyplot."""
        with use_plot_style():
            from matplotlib.figure import Figure

            figure = Figure(figsize=(WIDTH, self._height), layout="constrained")
            self._draw(figure.add_subplot())
        return figure

    @cached_property
    def _svg(self) -> str:
        with use_plot_style():
            self.to_matplotlib().savefig(text := io.StringIO(), format="svg", metadata=_NO_METADATA)
        return text.getvalue()[text.getvalue().index("<svg") :]

    def svg(self) -> str:
        return self._svg

    def png(self) -> bytes:
        return svg_to_png(self._svg, WIDTH * self._height * 72**2)

    def pdf(self) -> bytes:
        return svg_to_pdf(self._svg)

    def tikz(self) -> None:
        return None

    def save(self, path: FilePath) -> None:
        """Write the format that the suffix names: .svg, .png or .pdf."""
        writers: dict[str, Callable[[], str | bytes]]
        writers = {".svg": self.svg, ".png": self.png, ".pdf": self.pdf}
        require_choice("A plot's suffix", suffix := Path(path).suffix.lower(), writers)
        write_file(path, writers[suffix]())

    def export(self, path: FilePath) -> None:
        self.save(path)

    def figure(self) -> Figure:
        """Return the plot, with its caption, as a part of a Document."""
        return Figure(self, f"A plot. {self.description}", self.description)


@view.register
def describe_plot(plot: Plot) -> Document:
    return [Figure(plot, f"A plot, shown in a notebook or written by .save(). {plot.description}")]
