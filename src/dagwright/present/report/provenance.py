"""The section on reproducing the report."""

import platform
from importlib.metadata import version

from dagwright.diagram.io import format_diagram
from dagwright.diagram.model import Diagram
from dagwright.errors import IS_BROWSER, format_list
from dagwright.present.document import Code, Document, Paragraph
from dagwright.present.report.command import format_command, format_python_call, get_data_file_name
from dagwright.present.report.request import ReportRequest

_LIBRARIES = ("NumPy", "SciPy", "polars")
"""The static page has only the first."""


def build_provenance_section(request: ReportRequest, checksum: str | None) -> Document:
    libraries = [f"{name} {version(name)}" for name in _LIBRARIES[: 1 if IS_BROWSER else None] if request.table]
    software = format_list([f"Python {platform.python_version()}", *libraries])
    command = format_command(request)
    origin = f"Made with Dagwright {version('dagwright')}, on {software}."
    introduction = Paragraph(f"{origin} This {'command' if command else 'Python call'} reproduces the report:")
    parts: Document = [introduction, Code(command or format_python_call(request))]
    if request.table is not None and checksum is not None:
        name = get_data_file_name(request)
        text = f"The SHA-256 checksum of {name} is:"
        if request.table.content is None:
            text = f"The data were a table in memory, here called {name}. Its checksum is:"
        parts += [Paragraph(text), Code(checksum)]
    diagrams = {request.file_name: request.drawn_diagram or request.diagram, **request.alternative_diagrams}
    for file, diagram in diagrams.items():
        parts += [Paragraph(f"The diagram {file}:"), Code(_format_without_comments(diagram))]
    return parts


def _format_without_comments(diagram: Diagram) -> str:
    return format_diagram(Diagram(diagram.attributes, diagram.links))
