"""A dose-response curve, as a table."""

from dagwright.effects.dose import DoseResponse
from dagwright.errors import format_list
from dagwright.present.describe import describe, view
from dagwright.present.document import Cell, Document, FormattedNumber, Paragraph, Table
from dagwright.present.numbers import format_interval, format_number, to_number_cell
from dagwright.present.views.columns import build_column_note
from dagwright.present.views.effect import format_outcome
from dagwright.present.views.inference import build_notes


@view.register
def describe_dose_response(result: DoseResponse) -> Document:
    first, last = result.doses[0], result.doses[-1]
    rows: list[list[Cell]] = []
    for point in result.doses:
        dose = FormattedNumber(point.dose, f"{point.dose:g}")
        rows.append(
            [dose, to_number_cell(point.estimate), format_interval(point.interval), format_interval(point.band)]
        )
    band_note = "The band covers the whole curve simultaneously; each confidence interval covers only its own dose."
    outcome = format_outcome(result.outcome, result.event)
    change = f"{outcome} goes from {format_number(first.estimate)} to {format_number(last.estimate)}"
    method = f"Estimated by regression standardisation, on {result.n:,} observations"
    return [
        Paragraph(f"As {result.exposure} is set from {first.dose:g} to {last.dose:g}, {change}.", "lead"),
        *(describe(result.missing_data) if result.missing_data else []),
        Table([result.exposure, result.outcome, "95% CI", "95% band"], rows, notes=[band_note]),
        Paragraph(f"{method}, controlling for {format_list(result.controls) or 'nothing'}. Model: {result.model}."),
        *build_notes([result.population, *result.notes]),
        build_column_note(result.columns),
    ]
