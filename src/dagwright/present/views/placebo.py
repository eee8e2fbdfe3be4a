"""The view of a design's balance tests."""

from collections.abc import Sequence

from dagwright.effects.results.placebo import PlaceboTest
from dagwright.errors import format_list
from dagwright.present.document import Document, Paragraph, Table
from dagwright.present.numbers import to_p_value_cell
from dagwright.present.views.inference import ESTIMATE_HEADER, build_estimate_cells

_MAX_ROW_COUNT = 20


def describe_placebo_tests(tests: Sequence[PlaceboTest], caption: str, consequence: str) -> Document:
    """`consequence` says what a failed test means for the design."""
    if not tests:
        return [Paragraph("Balance: the diagram and the data have no pre-exposure variable to test.")]
    shown = tests if len(tests) <= _MAX_ROW_COUNT else sorted(tests, key=lambda test: test.p)[:_MAX_ROW_COUNT]
    rows = [[t.variable, *build_estimate_cells(t, signed=True), to_p_value_cell(t.p_adjusted)] for t in shown]
    notes = [f"The {len(shown)} least balanced of {len(tests)} are shown."] * (len(shown) < len(tests))
    document: Document = [Table(["Variable", *ESTIMATE_HEADER, "Holm p"], rows, caption, notes)]
    if failed := [test.variable for test in tests if test.p_adjusted < 0.05]:
        document.append(Paragraph(f"Balance fails for {format_list(failed)}. {consequence}", "warning"))
    return document


def format_p_value(p: float) -> str:
    text = to_p_value_cell(p).text
    return f"p {text}" if text[0] == "<" else f"p = {text}"
