"""Reading and writing diagrams, in any format. Each format's module loads only when it is used."""

import re
from importlib import import_module
from pathlib import Path
from types import ModuleType

from dagwright.diagram import limits
from dagwright.diagram.model import Diagram, require_diagram
from dagwright.diagram.parse_error import DiagramSyntaxError
from dagwright.diagram.text.reading import parse_text
from dagwright.errors import DiagramError, format_list, format_suggestions, require_choice
from dagwright.files import FilePath, decode_text, write_file

WRITABLE_FORMATS = ("dagwright", "dagitty", "dot", "gml", "mermaid", "edges")
READABLE_FORMATS = (*WRITABLE_FORMATS, "formulas", "bnlearn")
FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".dag", ".txt", ""), "dagwright"),
    ".dagitty": "dagitty",
    **dict.fromkeys((".dot", ".gv"), "dot"),
    ".gml": "gml",
    **dict.fromkeys((".mmd", ".mermaid"), "mermaid"),
    **dict.fromkeys((".csv", ".tsv", ".edges", ".edgelist"), "edges"),
}
_FORMAT_SIGNATURE = re.compile(
    r"(?:\s++|(?:#|//|%%)[^\n]*+|/\*[\s\S]*?\*/)*+(?:"
    r'(?P<dot>(?i:(?:strict\s++)?digraph)\s*+(?:[\w.]++|"[^"]*+")?\s*+\{)'
    r'|(?P<gml>(?:(?:Creator|Version)\b[^\n]*+\s*+)*+graph\s*+\[\s*+\w++\s*+[\["\d])'
    r"|(?P<mermaid>---\n|(?:flowchart(?:-elk)?|graph) ++(?:T[BD]|BT|LR|RL) *+[\n;]|flowchart *+\n)"
    r"|(?P<bnlearn>\[[^\[\]|]++(?:\||\]\s*+\[))"
    r"|(?P<formulas>(?:[\w.+()]|[^\S\n]|`[^`]++`)++~))"
)


def parse_diagram(text: str, format: str | None = None) -> Diagram:
    """Read a diagram from text. Unless `format` is given, it is detected from the start of the text."""
    if not isinstance(text, str):
        raise DiagramError("parse_diagram takes a diagram's text. For a file, use read_diagram.")
    limits.require_within_limit(limits.MAX_TEXT_LENGTH, len(text), "characters")
    text = re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))
    if fenced := re.fullmatch(r"(?s)\s*+```[^\n]*+(.*\n)```\s*+", text):  # copied from Markdown
        text = fenced[1]
    if format is not None:
        require_choice("The format", format, READABLE_FORMATS)
    if format in (None, "dagwright", "dagitty"):
        signature = _FORMAT_SIGNATURE.match(text)
        format = signature and signature.lastgroup
    try:
        return _parse_format(text, format)
    except DiagramSyntaxError:
        from dagwright.diagram.exchange.r_script import extract_definition

        if format not in (None, "formulas", "bnlearn") or not (definition := extract_definition(text)):
            raise
    return _parse_format(*definition)


def _parse_format(text: str, format: str | None) -> Diagram:
    diagram: Diagram = _import_format_module(format).read(text) if format and format != "dagitty" else parse_text(text)
    return diagram


def read_diagram(path: FilePath, format: str | None = None) -> Diagram:
    """Read a diagram file. Without `format`, it is detected from the suffix or the start of the text."""
    text = read_diagram_text(Path(path))
    try:
        return parse_diagram(text, format or FORMAT_BY_SUFFIX.get(Path(path).suffix.lower()))
    except DiagramSyntaxError as error:
        error.file = str(path)
        raise
    except DiagramError as error:
        raise DiagramError(f"{path}: {error}") from None


def format_diagram(diagram: Diagram, format: str = "dagwright") -> str:
    """Write a diagram as text. The native format keeps the comments and layout that it was read with.

    Whatever another format cannot represent is named in a `ConversionWarning`.
    """
    require_choice("The format to write", format, WRITABLE_FORMATS)
    require_diagram(diagram)
    if format != "dagwright":
        return str(_import_format_module(format).write(diagram))
    from dagwright.diagram.text.rewriting import rewrite_source

    return rewrite_source(diagram)


def write_diagram(diagram: Diagram, path: FilePath, format: str | None = None) -> None:
    """Write a diagram in the format of the file's suffix. A failure leaves the old file unchanged."""
    format = format or infer_format(path)
    is_tsv = format == "edges" and Path(path).suffix.lower() == ".tsv"
    text = _import_format_module(format).write(diagram, "\t") if is_tsv else format_diagram(diagram, format)
    write_file(path, text)


def infer_format(path: FilePath) -> str:
    if (suffix := Path(path).suffix.lower()) not in FORMAT_BY_SUFFIX:
        raise DiagramError(
            f"No diagram format ends in {suffix}. Use {format_list(filter(None, FORMAT_BY_SUFFIX), 'or')}, "
            "or name the format. For a picture, use draw."
        )
    return FORMAT_BY_SUFFIX[suffix]


def _import_format_module(format: str) -> ModuleType:
    return import_module(f"dagwright.diagram.exchange.{format}")


def read_diagram_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(limits.MAX_TEXT_LENGTH + 1)
    except (OSError, ValueError) as error:
        raise DiagramError(_describe_open_error(path, error)) from None
    if len(content) > limits.MAX_TEXT_LENGTH:
        raise DiagramError(
            f"{path} is over {limits.MAX_TEXT_LENGTH:,} bytes, the limit for a diagram. "
            "If it is your data, name the diagram file first."
        )
    try:
        text = decode_text(content)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text or text.startswith(("{\\rtf", "%PDF")):
        raise DiagramError(
            f"{path} is not plain text. Save the diagram as plain text (.txt or .dag); "
            "if this is your data, name the diagram file first."
        )
    return text


def _describe_open_error(path: Path, error: OSError | ValueError) -> str:
    if "->" in str(path) or "{" in str(path):
        return "This is a diagram's text, not a file's name. Save it, or use parse_diagram."
    if isinstance(error, FileNotFoundError):
        sibling_files = (str(sibling) for sibling in path.parent.glob("*") if sibling.suffix in FORMAT_BY_SUFFIX)
        return f"There is no file {path}.{format_suggestions(str(path), sibling_files)}"
    return f"Cannot read {path}: {getattr(error, 'strerror', error)}."
