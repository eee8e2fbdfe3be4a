"""Views of the follow-up, restricted mean and risk curves of a time-to-event outcome."""

import math

from dagwright.effects.results.survival import CurvePoint, FollowUpSummary, RestrictedMean, RiskCurve
from dagwright.errors import format_list
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, FormattedNumber, Paragraph, Table
from dagwright.present.numbers import format_interval, format_number, to_number_cell
from dagwright.present.views.effect import format_contrast, format_held_values, format_intervention, format_level
from dagwright.present.views.inference import ESTIMATE_HEADER, build_estimate_cells
from dagwright.spelling import format_option

_MAX_TABULATED_CURVES, _TABULATED_TIME_COUNT = 4, 5
_CURVE_HEADER = ["Time", "At risk", "Unadjusted", "Risk", "95% CI", "95% band"]


@view.register
def describe_follow_up(result: FollowUpSummary) -> Document:
    counts = [f"{result.event_count:,} have the event"]
    if result.competing_levels:
        counts.append(
            f"{result.competing_count:,} a competing event (coded {format_list(result.competing_levels, 'or')})"
        )
    if result.censored_levels:
        counts.append(
            f"{result.censored_count:,} are censored earlier (coded {format_list(result.censored_levels, 'or')})"
        )
    sentences = [f"Follow-up: by {result.time} = {result.horizon:g}, {format_list(counts)}."]
    if result.is_default_horizon:
        sentences.append(f"This default horizon is one that the follow-up supports; see {format_option('horizon')}.")
    if result.competing_levels:
        sentences.append(
            "Risks are cumulative incidences, so the effect includes any that acts through the competing event."
        )
    if result.entry:
        sentences.append(
            f"Observations are at risk from {result.entry}. Risks are for those without an event at the earliest entry."
        )
    return [
        *_build_risk_table(result),
        *describe_restricted_mean(result._restricted_mean),
        Paragraph(" ".join(sentences)),
    ]


@view.register
def describe_restricted_mean(result: RestrictedMean) -> Document:
    signed = result.scale == "difference"
    rows: list[list[Cell]] = [
        [f"under {format_intervention(mean)}", *build_estimate_cells(mean)[:-1], None] for mean in result.means
    ]
    for contrast in (*result.contrasts, *result.groups):
        group = "" if contrast.group is None else f", in group {contrast.group}"
        label = f"{format_contrast(contrast)}{' (ratio)' * (not signed)}{group}"
        rows.append([label, *build_estimate_cells(contrast, signed=signed)])
    return [
        Table(["Exposure", *ESTIMATE_HEADER], rows, "Restricted mean: the time without the event, up to the horizon")
    ]


@view.register
def describe_risk_curve(result: RiskCurve) -> Document:
    note = "The band covers the whole curve simultaneously; each confidence interval covers only its own time."
    rows = list(map(_build_point_cells, result.points))
    return [Table(_CURVE_HEADER, rows, f"The risk over time under {format_curve(result)}", [note], is_main=True)]


@view.register
def describe_curve_point(result: CurvePoint) -> Document:
    return [Table(_CURVE_HEADER, [_build_point_cells(result)])]


def format_curve(curve: RiskCurve) -> str:
    return ", ".join(filter(None, [format_level(curve.exposure), format_held_values(curve.holding)]))


def _build_risk_table(result: FollowUpSummary) -> Document:
    """Show the curves at a few times, with a row for each."""
    if not 0 < len(curves := result._curves) <= _MAX_TABULATED_CURVES or len(curves[0].points) < 2:
        return []
    rows: list[list[Cell]] = []
    for index in sorted(range(len(curves[0].points))[:: -math.ceil(len(curves[0].points) / _TABULATED_TIME_COUNT)]):
        points = [curve.points[index] for curve in curves]
        cells = (f"{format_number(point.estimate)} ({format_interval(point.interval)})" for point in points)
        rows.append([FormattedNumber(points[0].time, f"{points[0].time:g}"), *cells])
    header = [result.time, *(f"under {format_curve(curve)}" for curve in curves)]
    return [Table(header, rows, "The adjusted risk over time (95% CI)")]


def _build_point_cells(point: CurvePoint) -> list[Cell]:
    risks = map(to_number_cell, (point.unadjusted, point.estimate))
    time = FormattedNumber(point.time, f"{point.time:g}")
    return [time, point.at_risk, *risks, format_interval(point.interval), format_interval(point.band)]
