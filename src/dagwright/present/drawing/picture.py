"""A drawn diagram, which displays in notebooks and saves in four formats."""

from functools import cached_property
from pathlib import Path
from typing import Any

from dagwright.diagram.model import Diagram
from dagwright.errors import format_list, require_choice
from dagwright.files import FilePath, write_file
from dagwright.present.describe import view
from dagwright.present.document import Document, Figure
from dagwright.present.drawing.layout import Layout, layout
from dagwright.present.drawing.primitives import Scene, build_tikz_file, to_svg, to_tikz
from dagwright.present.drawing.scene import build_scene
from dagwright.present.drawing.styles import ROLE_NAMES, Style
from dagwright.present.formats.cells import escape_unprintable
from dagwright.reasoning.graph.edge_classification import EdgeClassification
from dagwright.result import Result, result_dataclass

SUFFIXES = (".svg", ".png", ".pdf", ".tex")


@result_dataclass
class Picture(Result):
    """The layout is computed when the picture is first shown or saved."""

    diagram: Diagram
    """The diagram, with the roles that the picture shows."""
    paths: EdgeClassification
    _style: Style
    _show_legend: bool
    _use_stored_positions: bool

    @cached_property
    def layout(self) -> Layout:
        return layout(self.diagram, stored=self._use_stored_positions)

    @property
    def description(self) -> str:
        """The alt text, for a screen reader."""
        nodes = self.diagram.attributes
        sentences = [f"A causal diagram of {format_list(nodes) or 'nothing'}."]
        for role, name in ROLE_NAMES.items():
            if role_nodes := [node for node in nodes if role in nodes[node]]:
                sentences.append(f"{name.capitalize()}: {format_list(role_nodes)}.")
        if self.paths.biasing:
            sentences.append("A biasing path is open.")
        return escape_unprintable(" ".join(sentences))

    @cached_property
    def _scene(self) -> Scene:
        return build_scene(self.diagram, self.layout, self.paths, self._style, legend=self._show_legend)

    def svg(self) -> str:
        return to_svg(self._scene, self.description)

    def png(self) -> bytes:
        from dagwright.present.formats.typst import svg_to_png

        return svg_to_png(self._visible_svg, self._scene.size.real * self._scene.size.imag)

    def pdf(self) -> bytes:
        from dagwright.present.formats.typst import svg_to_pdf

        return svg_to_pdf(self._visible_svg)

    @property
    def _visible_svg(self) -> str:
        # The description contains names that labels may have replaced, and these need no font.
        return to_svg(self._scene, "")

    def tikz(self) -> str:
        return to_tikz(self._scene)

    def save(self, path: FilePath) -> None:
        """Write the format that the suffix names: .svg, .png, .pdf or .tex."""
        suffix = Path(path).suffix.lower()
        require_choice("A picture's suffix", suffix, SUFFIXES)
        writers = self.svg, self.png, self.pdf, lambda: build_tikz_file(self.tikz())
        write_file(path, writers[SUFFIXES.index(suffix)]())

    def export(self, path: FilePath) -> None:
        self.save(path)

    def figure(self, caption: str = "") -> Figure:
        """Return the picture as a part of a Document."""
        return Figure(self, self.description, caption)

    def to_dict(self) -> dict[str, Any]:
        layout_data = self.layout.to_dict()
        for edge, entry in zip(self.layout.routes, layout_data["links"], strict=True):
            entry.update(causal=edge in self.paths.causal, biasing=edge in self.paths.biasing)
        return layout_data | {"description": self.description}


@view.register
def describe_picture(picture: Picture) -> Document:
    return [picture.figure()]
