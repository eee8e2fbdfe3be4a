"""The E-values of a Cox model."""

from dagwright.checks.sensitivity.e_value import RARE_OUTCOME_RISK
from dagwright.checks.sensitivity.hazard_ratios import HazardRatioSensitivity
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.numbers import to_number_cell


@view.register
def describe_hazard_ratio_sensitivity(result: HazardRatioSensitivity) -> Document:
    rows: list[list[Cell]] = [
        [term, *map(to_number_cell, (value.risk_ratio, value.estimate, value.limit or 1))]
        for term, value in result.e_values.items()
    ]
    conversion = "taken as a risk ratio" if result.risk < RARE_OUTCOME_RISK else "converted as for a common outcome"
    note = (
        f"The risk by the last event is {result.risk:.0%}, so each hazard ratio is {conversion}. That of a numeric "
        "variable is for one more unit."
    )
    lead = (
        "To explain a hazard ratio away, an unmeasured confounder needs risk ratios of at least its E-value with "
        "both that variable and the outcome."
    )
    header = ["Term", "Risk ratio", "E-value", "E-value of the confidence limit"]
    return [Paragraph(lead, "lead"), Table(header, rows, "E-values of the hazard ratios", [note], is_main=True)]
