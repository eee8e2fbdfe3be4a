"""A Document as Markdown, with pipe tables, as GitHub, Pandoc and Quarto read it."""

import re
from collections.abc import Callable, Sequence

from dagwright.present import document as doc
from dagwright.present.formats.cells import escape_unprintable, format_columns, measure_text_width, to_rows

AttachmentHandler = Callable[[str, bytes], str]
"""Takes a figure's suffix and content, and returns the name by which to refer to it."""

_MARKUP = re.compile(r"[\\`*\[\]|$~^#@{}]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=:>]))")


def to_markdown(document: doc.Document, attach: AttachmentHandler) -> str:
    return "\n\n".join(text for part in document if (text := _render_part(part, attach))) + "\n"


def _escape_inline(text: str) -> str:
    text = re.sub(r"&(?=#?\w+;)", "&amp;", escape_unprintable(text).strip())
    text = re.sub(r"<(?![-=]?[ \d]|->)", "&lt;", text)
    return _MARKUP.sub(r"\\\g<0>", text).replace("\n", "<br>")


def _escape_block(text: str) -> str:
    return _BLOCK_START.sub(r"\1\\", _escape_inline(text))


def _render_part(part: doc.Part, attach: AttachmentHandler) -> str:
    match part:
        case doc.Title(text, subtitle):
            return f"# {_escape_inline(text)}\n\n{_escape_block(subtitle)}".strip()
        case doc.Heading(text, level):
            return f"{'#' * level} {_escape_inline(text)}"
        case doc.Paragraph(text, tone):
            return f"> {_escape_block(text)}" if tone == "warning" else _escape_block(text)
        case doc.Bullets(items):
            return "\n".join(f"- {_escape_block(item)}" for item in items)
        case doc.Code(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}text\n{escape_unprintable(text).rstrip()}\n{fence}"
        case doc.Math(_, latex):
            # A renderer without math support would parse "<b" in a name as a tag.
            return "$$\n" + " ".join(latex.replace("<", "<{}").split()) + "\n$$"
        case doc.Table():
            blocks = [_escape_block(part.caption), _render_table(part), *map(_escape_block, part.notes)]
            return "\n\n".join(filter(None, blocks))
        case doc.Figure(image, alt, caption):
            name = attach(".svg", image.svg().encode())
            return f"![{_escape_inline(' '.join(alt.split()))}]({name})\n\n{_escape_block(caption)}".strip()


def _render_table(table: doc.Table) -> str:
    columns = format_columns(table)
    rows = [list(map(_escape_inline, row)) for row in ([c.header for c in columns], *to_rows(columns))]
    widths = [min(max(3, *map(measure_text_width, texts)), 60) for texts in zip(*rows, strict=True)]

    def render_row(texts: Sequence[str]) -> str:
        cells = []
        for text, width, column in zip(texts, widths, columns, strict=True):
            padding = " " * (width - measure_text_width(text))
            cells.append(padding + text if column.numeric else text + padding)
        return f"| {' | '.join(cells)} |"

    rule = [
        ":".rjust(width, "-") if column.numeric else ":".ljust(width, "-")
        for width, column in zip(widths, columns, strict=True)
    ]
    return "\n".join(map(render_row, [rows[0], rule, *rows[1:]]))
