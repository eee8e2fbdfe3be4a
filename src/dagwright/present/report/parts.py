"""Adapt a result's view to a section of the report."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from dagwright.present.describe import describe
from dagwright.present.document import Bullets, Document, Figure, Heading, Paragraph, Part, Table
from dagwright.present.report.results import ReportResults
from dagwright.present.views.columns import build_column_note

ASCII_SYMBOL_PATTERN = re.compile(r"(?<= )(?:<->|->|<-)(?= )|(?<=[ (])-(?=[\d,]+\.\d)")
_UNICODE_SYMBOLS = {"->": "→", "<-": "←", "<->": "↔", "-": "−"}


def build_section_body(result: object, caption: str, parent_level: int = 2) -> Document:
    """Return the view of `result` nested under `parent_level`, with `caption` on its first uncaptioned table."""
    parts: Document = []
    for part in describe(result):
        if isinstance(part, Heading):
            parts.append(replace(part, level=part.level + parent_level - 1))
        elif isinstance(part, Table) and caption and not part.caption:
            parts.append(replace(part, caption=caption))
            caption = ""
        elif not _is_column_note(part):
            parts.append(part)
    return parts


def _is_column_note(part: Part) -> bool:
    """The column note lists category levels, which may identify people."""
    return isinstance(part, Paragraph) and part.text.startswith(build_column_note(()).text)


def to_unicode_symbols(text: str) -> str:
    """Replace ASCII arrows and minus signs with their Unicode forms."""
    return ASCII_SYMBOL_PATTERN.sub(lambda match: _UNICODE_SYMBOLS[match[0]], text)


def transform_text(part: Part, transform: Callable[[str], str]) -> Part:
    def transform_cell(cell: Any) -> Any:
        return transform(cell) if type(cell) is str else cell

    match part:
        case Paragraph(text):
            return replace(part, text=transform_cell(text))
        case Bullets(items):
            return Bullets(list(map(transform_cell, items)))
        case Table(_, rows, _, notes):
            rows = [list(map(transform_cell, row)) for row in rows]
            return replace(part, rows=rows, notes=list(map(transform_cell, notes)))
    return part


def get_lead_sentence(result: object) -> str:
    """Return the first lead paragraph of the view of `result`."""
    leads = (p.text for p in describe(result) if isinstance(p, Paragraph) and p.tone == "lead")
    return next(leads, "")


def describe_missing_part(results: ReportResults, part: str) -> Document:
    reason = results.missing.get(part)
    return [Paragraph(f"Not computed ({part}). {reason}", "warning")] if reason else []


def try_build_figure(results: ReportResults, part: str, build_figure: Callable[[], Figure]) -> Document:
    """Return the figure, or a warning if it cannot be rendered."""

    def render_figure() -> Figure:
        figure = build_figure()
        figure.image.svg()
        return figure

    figure = results.try_compute(part, render_figure)
    return describe_missing_part(results, part) if figure is None else [figure]
