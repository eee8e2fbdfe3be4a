"""Views of difference-in-differences, and of its sensitivity to non-parallel trends."""

from collections.abc import Sequence

from dagwright.checks.sensitivity.did import TrendSensitivity
from dagwright.effects.results.did import DifferenceInDifferences
from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.numbers import format_interval, format_number, to_number_cell, to_p_value_cell
from dagwright.present.views.columns import build_column_note
from dagwright.present.views.effect import format_outcome
from dagwright.present.views.inference import ESTIMATE_HEADER, build_estimate_cells, build_notes

NOTABLE_BORROWED_SHARE = 0.1
"""From here the text says that there are few treated clusters. The method is the same on both sides."""


@view.register
def describe_difference_in_differences(result: DifferenceInDifferences) -> Document:
    lead = (
        f"Adopting {result.exposure} changes {format_outcome(result.outcome, result.event)} by "
        f"{format_number(result.estimate, signed=True)} (95% confidence interval {format_interval(result.interval)}), "
        "on average over the treated unit-periods (ATT)."
    )
    twfe_cells = build_estimate_cells(result.twfe, signed=True)
    if result.borrowed_share >= NOTABLE_BORROWED_SHARE:
        twfe_cells[1:] = [None] * 3
    rows: list[list[Cell]] = [
        ["Group-time effects (ATT)", *build_estimate_cells(result, signed=True)],
        ["Two-way fixed effects", *twfe_cells],
    ]
    return [
        Paragraph(lead, "lead"),
        Table(["Estimator", *ESTIMATE_HEADER], rows, notes=_build_twfe_notes(result)),
        Paragraph(_describe_method(result)),
        *([Table(["Covariate", "Why"], list(result.reasons.items()))] if result.reasons else []),
        _build_event_table(result),
        _describe_pretrend_test(result),
        Paragraph(_describe_breakdown(result)),
        Paragraph(format_assumptions(result.exposure, result.outcome, result.additive)),
        *build_notes([result.population, *result.notes]),
        build_column_note(result.columns),
    ]


@view.register
def describe_trend_sensitivity(result: TrendSensitivity) -> Document:
    document: Document = [Paragraph(_describe_breakdown(result), "lead")]
    if result.largest_pretrend is None or result.multiple_to_null is None:
        return [*document, Paragraph("The data have no earlier period with which to compare that.")]
    comparison = (
        f"Before adoption, the largest change in one period was {format_number(result.largest_pretrend)}. "
        f"Explaining the estimate takes {result.multiple_to_null:.2g} times that"
    )
    if result.multiple_to_limit:
        comparison += f", and reaching the confidence limit {result.multiple_to_limit:.2g} times"
    rows: list[list[Cell]] = [
        [f"{bound.multiple:g}", to_number_cell(bound.trend), format_interval(bound.interval)] for bound in result.bounds
    ]
    note = "The largest change is taken as known, although it includes sampling error."
    table = Table(["Times the largest change", "Trend per period", "95% CI"], rows, notes=[note])
    return [*document, Paragraph(f"{comparison}."), *([table] if rows else [])]


def format_assumptions(exposure: str, outcome: str, additive: Sequence[str]) -> str:
    causes = f" ({format_list(additive)})" if additive else ""
    return (
        f"The diagram cannot show two assumptions. Unit-level causes{causes} act on {outcome} additively and "
        f"constantly over time, on this scale. And {exposure} has no effect before it is adopted."
    )


def _build_twfe_notes(result: DifferenceInDifferences) -> list[str]:
    notes = ["Under staggered adoption, two-way fixed effects give no average effect if effects vary."]
    notes *= result.cohorts > 1
    if result.borrowed_share >= NOTABLE_BORROWED_SHARE:
        notes.append("With so few clusters in an arm, the usual two-way fixed-effects standard error is not valid.")
    return notes


def _describe_method(result: DifferenceInDifferences) -> str:
    group = "never-treated units" if result.comparison == "never-treated" else "units that are not yet treated"
    errors = f"clustered by {result.cluster} ({result.clusters:,} clusters)" if result.cluster else "not clustered"
    sentences = [
        f"From {result.n:,} observations. Units of {result.unit}: {result.treated_units:,} treated, in "
        f"{result.cohorts:,} cohort{'s' * (result.cohorts > 1)}, and {result.untreated_units:,} never treated.",
        f"Each cohort's change since its last untreated period is compared with that of {group}.",
        "Parallel trends need no covariates." * (not result.controls),
        f"Standard errors are {errors}.",
    ]
    if result.borrowed_share >= NOTABLE_BORROWED_SHARE:
        sentences.append(
            f"An arm has few clusters, so {result.borrowed_share:.0%} of the variance is from placebo effects in the "
            "others. That assumes that clusters of the same size are equally noisy."
        )
    return " ".join(filter(None, sentences))


def _build_event_table(result: DifferenceInDifferences) -> Table:
    rows: list[list[Cell]] = [
        [
            time,
            to_number_cell(e.estimate, signed=True),
            to_number_cell(e.se),
            *map(format_interval, (e.interval, e.band)),
        ]
        for time, e in result.event_study.items()
    ]
    note = "Event time 0 is the period of adoption. The band covers all event times simultaneously."
    header = ["Event time", "Estimate", "Std. error", "95% CI", "95% band"]
    return Table(header, rows, "Event study", [note], is_main=True)


def _describe_pretrend_test(result: DifferenceInDifferences) -> Paragraph:
    if result.pretrend_p is None:
        return Paragraph("Pre-trends cannot be tested, since only one period precedes adoption.")
    p_text = f"p = {to_p_value_cell(result.pretrend_p).text}".replace("= <", "< ")
    if result.pretrend_p < 0.05:
        return Paragraph(
            f"Trends already differed before adoption ({p_text}), so the estimate may be biased.", "warning"
        )
    return Paragraph(f"The pre-trend test finds no difference before adoption ({p_text}). That does not rule one out.")


def _describe_breakdown(result: DifferenceInDifferences | TrendSensitivity) -> str:
    limit = "The confidence interval already includes 0."
    if result.trend_to_limit:
        limit = f"At {format_number(result.trend_to_limit)}, the confidence interval would include 0."
    trend = format_number(result.trend_to_null)
    return f"A difference in trends of {trend} per period would explain the estimate. {limit}"
