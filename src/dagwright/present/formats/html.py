"""A Document as HTML: a fragment for notebooks and the editor, or a page that stands alone."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from html import escape
from importlib.resources import files

from dagwright.present import document as doc
from dagwright.present.formats.cells import Column, escape_unprintable, format_columns
from dagwright.present.formats.mathtree import Term, parse_math
from dagwright.present.formats.panels import split_into_panels
from dagwright.present.formats.typeset import PAGE_WIDTH_CHARACTERS, compute_decimal_padding

_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MATHML_LEAF_TAGS = {"italic": "mi", "upright": "mtext", "sign": "mo", "space": "mtext"}


def to_fragment(document: doc.Document, *, include_style: bool = True) -> str:
    """Return one `div`. A page that already includes `load_stylesheet()` can omit the style."""
    style = f"<style>{load_stylesheet()}</style>" if include_style else ""
    body = "\n".join(map(_render_part, document))
    # These classes keep a notebook's MathJax from reading "$" in users' text.
    return f'<div class="dagwright tex2jax_ignore mathjax_ignore">{style}\n{body}\n</div>'


def to_page(document: doc.Document) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">\n'
        f"<title>{escape(escape_unprintable(doc.get_title(document) or 'Results'))}</title>\n"
        f"<style>\n{load_stylesheet()}{load_stylesheet('page')}</style>\n</head>\n"
        f"<body>\n<main>\n{to_fragment(document, include_style=False)}\n</main>\n</body>\n</html>\n"
    )


@cache
def load_stylesheet(name: str = "fragment") -> str:
    return (files(__package__) / "assets" / f"{name}.css").read_text(encoding="utf-8")


def _escape_text(text: str) -> str:
    return escape(escape_unprintable(text)).replace("\n", "<br>")


def _render_tag(name: str, text: str, style: str = "") -> str:
    opening = f'{name} class="{style}"' if style else name
    return f"<{opening}>{_escape_text(text)}</{name}>" if text else ""


def _render_part(part: doc.Part) -> str:
    match part:
        case doc.Title(text, subtitle):
            return f"<header>{_render_tag('h1', text)}{_render_tag('p', subtitle)}</header>"
        case doc.Heading(text, level):
            return _render_tag(f"h{min(max(level, 1), 6)}", text)
        case doc.Paragraph(text, tone):
            return _render_tag("p", text, f"dw-{tone}")
        case doc.Bullets(items):
            return f"<ul>{''.join(_render_tag('li', item) for item in items)}</ul>"
        case doc.Code(text):
            return f"<pre>{escape(escape_unprintable(text))}</pre>"
        case doc.Math():
            return _render_math(part)
        case doc.Table():
            return _render_table(part)
        case doc.Figure():
            return f"<figure>{_render_image(part)}{_render_tag('figcaption', part.caption)}</figure>"


def _render_image(figure: doc.Figure) -> str:
    svg, alt = figure.image.svg(), escape(escape_unprintable(figure.alt))
    if " id=" not in svg and "<style" not in svg:
        return f'<div role="img" aria-label="{alt}">{svg[svg.index("<svg") :]}</div>'
    # Inline, the ids and styles of several plots would clash.
    return f'<img alt="{alt}" src="data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}">'


def _render_table(table: doc.Table) -> str:
    grids = "".join(
        _render_grid(panel.columns) for panel in split_into_panels(format_columns(table), PAGE_WIDTH_CHARACTERS)
    )
    notes = "".join(_render_tag("p", note, "dw-note") for note in table.notes)
    return f'<div class="dw-table">{_render_tag("p", table.caption, "dw-caption")}{grids}{notes}</div>'


def _render_grid(columns: Sequence[Column]) -> str:
    header = "".join(f'<th scope="col"{_get_alignment_attribute(c)}>{_escape_text(c.header)}</th>' for c in columns)
    head = f"<thead><tr>{header}</tr></thead>" if any(c.header for c in columns) else ""
    rows = "\n".join(f"<tr>{''.join(row)}</tr>" for row in zip(*map(_render_cells, columns), strict=True))
    return f"<table>{head}<tbody>\n{rows}\n</tbody></table>"


def _get_alignment_attribute(column: Column) -> str:
    return ' class="dw-number"' if column.numeric else ""


def _render_cells(column: Column) -> list[str]:
    padding_attributes = [f' data-pad="{padding}"' if padding else "" for padding in compute_decimal_padding(column)]
    return [
        f"<td{_get_alignment_attribute(column)}{padding}>{_escape_text(text)}</td>"
        for text, padding in zip(column.texts, padding_attributes, strict=True)
    ]


def _render_math(formula: doc.Math) -> str:
    lines = "<br>".join(map(_render_math_line, parse_math(formula.latex))) or _escape_text(formula.text)
    label = escape(escape_unprintable(formula.text))
    return f'<p class="dw-math" role="math" aria-label="{label}">{lines}</p>'


def _render_math_line(row: Term) -> str:
    # A browser breaks no line inside <math>, so each factor gets one of its own.
    return "<wbr>".join(f'<math displaystyle="true">{_to_mathml(f)}</math>' for f in row.split_factors())


def _to_mathml(term: Term) -> str:
    inner = "".join(map(_to_mathml, term.parts))
    match term.kind:
        case "row":
            return f"<mrow>{inner}</mrow>"
        case "fraction":
            return f"<mfrac>{inner}</mfrac>"
        case "script":
            tag = "munderover" if term.parts[0].is_sum else "msubsup"
            return f"<{tag}>{inner}</{tag}>"
        case "sign" if term.text in "()[]{}":
            return f'<mo stretchy="false">{term.text}</mo>'
        case "italic" if len(term.text) > 1:
            return f'<mtext class="dw-name">{escape(term.text)}</mtext>'
        case _:
            return f"<{_MATHML_LEAF_TAGS[term.kind]}>{escape(term.text)}</{_MATHML_LEAF_TAGS[term.kind]}>"
