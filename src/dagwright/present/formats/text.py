"""Render a Document as terminal text.

rich wraps text and lays out tables. It is imported on first use, so that short output starts quickly.
Strings reach it only as `Text`, in which it interprets neither markup nor emoji codes.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from dagwright.present import document as doc
from dagwright.present.formats.cells import Column, escape_unprintable, format_columns, measure_text_width, to_rows
from dagwright.present.formats.panels import COLUMN_GAP, Panel, split_into_panels

if TYPE_CHECKING:
    from rich.console import Console

BOLD, YELLOW = "1", "33"
ASCII_FALLBACKS = {
    "─": "-", "–": "-", "—": "--", "−": "-", "•": "*", "·": "*", "×": "x", "…": "...", "∞": "inf",
    "→": "->", "←": "<-", "↔": "<->", "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "±": "+/-",
    "⊥": "_||_", "⫫": "_||_", "Σ": "sum", "∑": "sum", "∏": "prod", "²": "^2", "χ": "chi",
    "‘": "'", "’": "'", "′": "'", "“": '"', "”": '"', "✓": "yes", "✗": "no", "\xa0": " ",
}  # fmt: skip


@dataclass(frozen=True)
class TerminalRenderer:
    width: int = 80
    encoding: str = "utf-8"
    use_colour: bool = False

    def render_document(self, document: doc.Document) -> str:
        return "\n\n".join("\n".join(lines) for part in document if (lines := self._render_part(part)))

    def _render_part(self, part: doc.Part) -> list[str]:
        match part:
            case doc.Title(text, subtitle):
                return self._render_text(text, BOLD) + self._render_text(subtitle)
            case doc.Heading(text):
                return self._render_text(text, BOLD)
            case doc.Paragraph(text, tone):
                return self._render_text(text, {"lead": BOLD, "warning": YELLOW}.get(tone, ""))
            case doc.Bullets(items):
                return [
                    f"{'  ' if index else '- '}{line}"
                    for item in items
                    for index, line in enumerate(wrap_text(self._sanitize_text(item), self.width - 2))
                ]
            case doc.Code(text) | doc.Math(text):
                return [f"  {line}".rstrip() for line in self._sanitize_text(text).splitlines()]
            case doc.Figure():
                return self._sanitize_text(part.alt).splitlines() + self._render_text(part.caption)
            case doc.Table():
                return self._render_table(part)

    def _sanitize_text(self, text: str) -> str:
        """Escape control characters and those that `encoding` lacks. Must precede width measurement."""
        text = escape_unprintable(text)
        if text.isascii() or self.encoding == "utf-8":
            return text
        characters = (c if c.encode(self.encoding, "ignore") else ASCII_FALLBACKS.get(c, c) for c in text)
        return "".join(characters).encode(self.encoding, "backslashreplace").decode(self.encoding)

    def _apply_style(self, line: str, style: str) -> str:
        return f"\x1b[{style}m{line}\x1b[0m" if style and self.use_colour else line

    def _render_text(self, text: str, style: str = "") -> list[str]:
        lines = wrap_text(self._sanitize_text(text), self.width) if text else []
        return [self._apply_style(line, style) for line in lines]

    def _render_table(self, table: doc.Table) -> list[str]:
        columns = [
            Column(self._sanitize_text(header), [self._sanitize_text(text) for text in texts], numeric)
            for header, texts, numeric in format_columns(table)
        ]
        lines = self._render_text(table.caption, BOLD)
        for index, panel in enumerate(split_into_panels(columns, self.width)):
            header = [column.header for column in panel.columns]
            lines += [""] * bool(index)
            if any(header):
                lines += [self._apply_style(line, BOLD) for line in _render_rows([header], panel)]
                lines.append((" " * COLUMN_GAP).join(self._sanitize_text("─") * width for width in panel.widths))
            lines += _render_rows(to_rows(panel.columns), panel)
        notes = [line for note in table.notes for line in self._render_text(note)]
        return [*lines, "", *notes] if notes else lines


def wrap_text(text: str, width: int) -> list[str]:
    """Wrap `text` at spaces, and inside a word only if the word is wider than `width`."""
    if "\n" not in text and measure_text_width(text) <= width:
        return [text]
    from rich.text import Text

    return [line.plain.rstrip() for line in Text(text).wrap(_get_console(), width, overflow="fold")]


def _render_rows(rows: Sequence[Sequence[str]], panel: Panel) -> list[str]:
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, COLUMN_GAP, 0, 0), collapse_padding=False, pad_edge=True)
    for column, width in zip(panel.columns, panel.widths, strict=True):
        grid.add_column(width=width, justify="right" if column.numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(Text, row))
    # Render at the panel's own width: in a narrower terminal, rich would split or crop numbers.
    console = _get_console()
    options = console.options.update_width(sum(width + COLUMN_GAP for width in panel.widths))
    lines = console.render_lines(grid, options, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


@cache
def _get_console() -> "Console":
    """Return a console that only lays out text, independently of the terminal."""
    from rich.console import Console

    return Console(file=io.StringIO(), width=80, height=25, force_jupyter=False, legacy_windows=False)
