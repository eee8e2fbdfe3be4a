"""Show any result: in a terminal, in a notebook, as a data frame or as a file."""

import codecs
import os
import shutil
import sys
from contextlib import suppress
from typing import Any

from dagwright.errors import DagwrightError
from dagwright.present.describe import describe
from dagwright.present.document import Document, Figure, Table, replace_unrenderable_figures
from dagwright.present.formats.text import TerminalRenderer

MIN_TERMINAL_WIDTH, MAX_TERMINAL_WIDTH = 40, 100


def print_result(result: object) -> None:
    """Print a result on standard output, fitted to the terminal."""
    print_document(describe(result))


def print_document(document: Document) -> None:
    is_tty = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if is_tty else 80
    no_colour = os.environ.get("NO_COLOR") or os.environ.get("TERM", "dumb") == "dumb"
    renderer = TerminalRenderer(
        min(max(width, MIN_TERMINAL_WIDTH), MAX_TERMINAL_WIDTH), _get_stdout_encoding(), is_tty and not no_colour
    )
    print(renderer.render_document(document))


def to_text(result: object) -> str:
    """Return a result as plain text, 80 columns wide, that standard output can print."""
    return TerminalRenderer(encoding=_get_stdout_encoding()).render_document(describe(result))


def to_html(result: object) -> str:
    """Return a result as an HTML fragment that carries its own style."""
    from dagwright.present.formats.html import to_fragment

    return to_fragment(replace_unrenderable_figures(describe(result), lambda image: image.svg()))


def to_bundle(result: object) -> dict[str, str]:
    """Return a result in the media types that notebooks and Quarto choose among.

    Quarto's Word and PDF output ignores HTML, so a picture adds a PNG, and all else Markdown.
    """
    from base64 import b64encode

    from dagwright.present.formats.html import to_fragment
    from dagwright.present.formats.markdown import to_markdown

    document = replace_unrenderable_figures(describe(result), lambda image: image.svg())
    bundle = {"text/html": to_fragment(document)}
    match document:
        case [Figure(image)]:
            # Without the extra, or without a font, the HTML still shows the picture.
            with suppress(DagwrightError):
                bundle["image/png"] = b64encode(image.png()).decode()
        case _:
            bundle["text/markdown"] = to_markdown(
                document, lambda _, svg: f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
            )
    return bundle


def to_frame(result: object, library: str = "polars") -> Any:
    """Return a result's main table as a polars or pandas data frame, with numbers unrounded."""
    from dagwright.present.formats import values

    tables = [part for part in describe(result) if isinstance(part, Table)]
    if not tables:
        raise DagwrightError("This result has no table. Its to_dict() gives its values.")
    return values.to_frame(max(tables, key=lambda table: table.is_main), library)


def export(result: object, path: str | os.PathLike[str]) -> None:
    """Write a result in the format that the file's suffix names. LaTeX is ready for \\input."""
    from dagwright.present.formats.write import write_document

    write_document(describe(result), path, standalone=False)


def _get_stdout_encoding() -> str:
    return codecs.lookup(getattr(sys.stdout, "encoding", None) or "utf-8").name
