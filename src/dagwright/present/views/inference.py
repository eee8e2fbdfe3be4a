"""The view of one estimate, and its table cells."""

from collections.abc import Iterable

from dagwright.models.inference.wald import Estimate
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.numbers import format_interval, to_number_cell, to_p_value_cell

ESTIMATE_HEADER = ("Estimate", "Std. error", "95% CI", "p")


@view.register
def describe_estimate(result: Estimate) -> Document:
    return [Table(ESTIMATE_HEADER, [build_estimate_cells(result)])]


def build_estimate_cells(result: Estimate, *, signed: bool = False) -> list[Cell]:
    estimate_cell = to_number_cell(result.estimate, signed=signed)
    return [estimate_cell, to_number_cell(result.se), format_interval(result.interval), to_p_value_cell(result.p)]


def build_notes(texts: Iterable[str | None]) -> Document:
    return [Paragraph(text, "note") for text in texts if text]
