"""Write a Document in the format that a file's suffix names."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path

from dagwright.errors import require_choice
from dagwright.files import FilePath, write_file
from dagwright.present.document import Document, Image, replace_unrenderable_figures
from dagwright.present.formats.html import to_page
from dagwright.present.formats.latex import to_latex
from dagwright.present.formats.markdown import to_markdown
from dagwright.present.formats.pdf import to_pdf
from dagwright.present.formats.typeset import number_captions
from dagwright.present.formats.values import to_csv
from dagwright.present.formats.word import to_word

SUFFIXES = (".html", ".md", ".csv", ".tex", ".docx", ".pdf")
_RENDERERS: dict[str, Callable[[Image], object]] = {
    ".docx": lambda image: image.png(),
    ".tex": lambda image: image.tikz() or image.pdf(),
}
"""These formats need installed fonts only to render figures."""
_CHECKSUM_COMMENTS = {".tex": "% Figure checksums: {}\n", ".md": "\n<!-- Figure checksums: {} -->\n"}
"""The last line of a document with figure files, by which the next run recognises those as its own."""


def write_document(document: Document, path: FilePath, *, standalone: bool = True) -> list[Path]:
    """Write the file, and beside it any figure that the format cannot embed.

    A `standalone` document numbers its captions, and its LaTeX compiles alone. Nothing is written
    unless all of it could be rendered.
    """
    target = Path(path)
    files = render_files(document, target.name, standalone=standalone, directory=target.parent)
    for name, content in files.items():
        write_file(target.with_name(name), content)
    return [target.with_name(name) for name in files]


def render_files(
    document: Document, name: str, *, standalone: bool = True, directory: Path | None = None
) -> dict[str, bytes]:
    """Return the content of the file `name`, last, after the figures that it refers to.

    Figures skip the names of the user's own files in `directory`.
    """
    suffix = Path(name).suffix.lower()
    require_choice("The file's suffix", suffix, SUFFIXES)
    files: dict[str, bytes] = {}
    numbers = count(1)
    stem = re.sub(r"[^\w-]+", "-", Path(name).stem)

    def attach(figure_suffix: str, content: bytes) -> str:
        names = (f"{stem}-figure-{number}{figure_suffix}" for number in numbers)
        figure = next(
            f for f in names if not (directory and _is_foreign_file(directory / f, content, directory / name))
        )
        files[figure] = content
        return figure

    if suffix in _RENDERERS:
        document = replace_unrenderable_figures(document, _RENDERERS[suffix])
    captioned = number_captions(document) if standalone else document
    match suffix:
        case ".html":
            content = to_page(captioned).encode()
        case ".md":
            content = to_markdown(captioned, attach).encode()
        case ".csv":
            content = to_csv(document).encode()
        case ".tex":
            content = to_latex(document, attach, standalone=standalone).encode()
        case ".docx":
            content = to_word(captioned)
        case _:
            content = to_pdf(captioned)
    if files:
        content += _CHECKSUM_COMMENTS[suffix].format(" ".join(map(_compute_checksum, files.values()))).encode()
    return files | {name: content}


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _is_foreign_file(path: Path, figure: bytes, document_path: Path) -> bool:
    """Whether `path` exists, and is neither `figure` nor an unedited figure of the existing `document_path`."""
    with suppress(OSError):
        if path.is_file() and (content := path.read_bytes()) == figure:
            return False
        if path.is_file() and document_path.is_file():
            return _compute_checksum(content).encode() not in document_path.read_bytes()
    return os.path.lexists(path)
