"""The events and person-time behind an effect on a rate."""

from dagwright.effects.results.rates import RateSummary
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, FormattedNumber, Paragraph, Table
from dagwright.present.numbers import format_number
from dagwright.present.views.effect import format_level


@view.register
def describe_rate_summary(result: RateSummary) -> Document:
    rows: list[list[Cell]] = [
        ["all" if arm.exposure is None else format_level(arm.exposure), *map(_to_cell, (arm.events, arm.person_time))]
        for arm in dict.fromkeys(result.observed)
    ]
    text = "Standard errors use the Poisson variance of the counts, plus any excess that the residuals show."
    if result.aggregated:
        text += " The rows cross the exposure with the covariates, as a table does, so their person-time is fixed."
    return [Table(["Exposure", "Events", "Person-time"], rows, "Observed events"), Paragraph(text)]


def _to_cell(total: float) -> FormattedNumber:
    return FormattedNumber(total, f"{total:,.0f}" if total >= 100 or total.is_integer() else format_number(total))
