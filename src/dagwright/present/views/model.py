"""The view of a Diagram: its source text in a terminal, and its picture elsewhere."""

from dataclasses import dataclass
from functools import cached_property

from dagwright.diagram.io import format_diagram
from dagwright.diagram.model import Diagram
from dagwright.present.describe import view
from dagwright.present.document import Code, Document, Figure, Image

MAX_NODE_COUNT, MAX_EDGE_COUNT = 100, 200
"""A larger diagram displays as text, because its layout would block a notebook."""


@dataclass(frozen=True)
class _LazyImage:
    """Defers drawing, so that printing a diagram in a terminal does not import the drawing code."""

    diagram: Diagram

    @cached_property
    def _picture(self) -> Image:
        from dagwright.present.drawing.draw import draw

        return draw(self.diagram)

    def svg(self) -> str:
        return self._picture.svg()

    def png(self) -> bytes:
        return self._picture.png()

    def pdf(self) -> bytes:
        return self._picture.pdf()

    def tikz(self) -> str | None:
        return self._picture.tikz()


@view.register
def describe_diagram(diagram: Diagram) -> Document:
    text = format_diagram(diagram)
    if not 0 < len(diagram.nodes) <= MAX_NODE_COUNT or len(diagram.links) > MAX_EDGE_COUNT:
        return [Code(text)]
    return [Figure(_LazyImage(diagram), text)]
