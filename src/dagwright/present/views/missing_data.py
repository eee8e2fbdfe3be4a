"""Views of the handling of missing values, of recoverability and of tipping points."""

from collections.abc import Sequence

from dagwright.checks.sensitivity.tipping_point import TippingPoint
from dagwright.effects.results.missing_data import MissingData
from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.numbers import format_interval, format_number


@view.register
def describe_missing_data(result: MissingData) -> Document:
    return [Paragraph(format_missing_data(result))]


def format_missing_data(result: MissingData) -> str:
    counts = format_list(f"{name} ({count:,})" for name, count in result.missing.items())
    subject = f"Missing values of {counts}" if counts else "Missing values"
    auxiliary = f", with the help of {format_list(result.auxiliary)}" * bool(result.auxiliary)
    if result.method == "impute":
        source = f" by {result.program}" if result.program else ""
        sentences = [f"{subject} were imputed {result.imputations} times{source}{auxiliary}."]
    elif result.method == "weight":
        sentences = [f"{subject} were handled by weighting the complete cases{auxiliary}."]
    else:
        sentences = [f"{subject} were handled by leaving out their rows."]
    if complete := result.complete_cases:
        sentences.append(
            f"The {result.complete_n:,} complete cases alone give {format_number(complete.estimate)} "
            f"({format_interval(complete.interval)})."
        )
    sentences.append(result.reason)
    if result.method == "impute":
        fraction = result.missing_information
        share = "" if fraction is None else f": {fraction:.0%} of the variance"
        sentences.append(f"Standard errors include the uncertainty of imputation{share}.")
    elif result.method == "weight":
        sentences.append("Standard errors treat the weights as known, which is usually conservative.")
    return " ".join(sentences)


@view.register
def describe_tipping_point(result: TippingPoint) -> Document:
    return describe_tipping_points([result])


def describe_tipping_points(points: Sequence[TippingPoint]) -> Document:
    rows: list[list[Cell]] = []
    for point in points:
        estimates = [each.estimate for each in point.estimates]
        extremes = format_interval((min(estimates), max(estimates)))
        shifts = (_format_shift(point, shift) for shift in (point.to_limit, point.to_null))
        rows.append([format_scenario(point), extremes, *shifts])
    notes = [
        "Each row shifts the imputed values of one column, and repeats the estimate.",
        *["A number is shifted by up to 2 standard deviations (SD)."] * any(not point.levels for point in points),
        *["Up to 100% of a discrete column's values are moved to one level."] * any(point.levels for point in points),
    ]
    header = ["Shifted values", "Range of estimates", "A confidence limit is null at", "The estimate is null at"]
    return [Table(header, rows, "Tipping points, if the values are missing not at random", notes)]


def format_scenario(point: TippingPoint) -> str:
    return f"{point.column}, {'exposed rows' if point.rows == 'exposed' else 'all rows'}"


def _format_shift(point: TippingPoint, shift: float | None) -> str:
    if shift is None:
        return "none"
    return f"{abs(shift):.0%} to {point.levels[shift > 0]}" if point.levels else f"{shift:+.2f} SD"
