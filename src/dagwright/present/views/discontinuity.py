"""Views of a regression discontinuity estimate, its checks and its sensitivity."""

from collections.abc import Iterator, Sequence

from dagwright.effects.results.discontinuity import CutoffEstimate, DiscontinuitySensitivity, RegressionDiscontinuity
from dagwright.present.describe import view
from dagwright.present.document import Cell, Document, Paragraph, Table
from dagwright.present.numbers import format_interval, format_number, to_number_cell
from dagwright.present.views.columns import build_column_note
from dagwright.present.views.effect import format_outcome
from dagwright.present.views.inference import ESTIMATE_HEADER, build_estimate_cells, build_notes
from dagwright.present.views.placebo import describe_placebo_tests, format_p_value

_SORTING = "Units may have sorted themselves around the cutoff"


@view.register
def describe_discontinuity(result: RegressionDiscontinuity) -> Document:
    rows = [[f"Effect of {result.exposure}", *build_estimate_cells(result, signed=True)]]
    if result.first_stage:
        rows.append([f"Jump in {result.exposure}", *build_estimate_cells(result.first_stage, signed=True)])
    note = "Estimates and standard errors are local linear. Intervals and p-values are robust and bias-corrected."
    weak_warning = (
        "The first stage is weak. The estimate is biased towards the confounded association and its standard error "
        "means little: report the confidence interval. Check that the cutoff is the right one."
    )
    return [
        Paragraph(_format_headline(result), "lead"),
        Table(["At the cutoff", *ESTIMATE_HEADER], rows, notes=[note], is_main=True),
        Paragraph(" ".join(_describe_method(result))),
        *([Paragraph(weak_warning, "warning")] if result.weak else []),
        _build_table("Bandwidth", [each.bandwidth for each in result.bandwidths], result.bandwidths, "By bandwidth"),
        _describe_density(result),
        *describe_placebo_tests(
            result.balance,
            "Balance: jumps in the diagram's pre-exposure variables",
            f"{_SORTING}, or something else changes there.",
        ),
        Paragraph(" ".join(describe_assumptions(result.running, result.exposure, result.kind != "sharp"))),
        *build_notes(result.notes),
        build_column_note(result.columns),
    ]


@view.register
def describe_discontinuity_sensitivity(result: DiscontinuitySensitivity) -> Document:
    effect, variants = result.effect, [*result.bandwidths, *result.donuts]
    estimates = [variant.estimate for variant in variants]
    count = sum(v.interval[0] * v.interval[1] > 0 and v.estimate * effect.estimate > 0 for v in variants)
    lead = (
        f"The effect at the cutoff is {format_number(effect.estimate, signed=True)} (95% confidence interval "
        f"{format_interval(effect.interval)}). Over {len(variants)} choices of bandwidth and sample it ranges from "
        f"{format_interval((min(estimates), max(estimates)))}, and {count} of their intervals exclude no effect "
        "on the same side."
    )
    caption = f"Without the observations nearest to the cutoff of {result.running}, which sorting would affect most"
    return [
        Paragraph(lead, "lead"),
        _build_table("Bandwidth", [each.bandwidth for each in result.bandwidths], result.bandwidths, "By bandwidth"),
        *([_build_table("Radius", result.radii, result.donuts, caption)] if result.donuts else []),
    ]


def describe_assumptions(running: str, exposure: str, may_be_fuzzy: bool) -> Iterator[str]:
    yield (
        f"The design assumes what a diagram cannot show: units cannot set {running} precisely, and nothing but "
        f"{exposure} changes abruptly at the cutoff."
    )
    if may_be_fuzzy:
        yield "A fuzzy design also assumes monotonicity: nobody responds to the cutoff the opposite way."
    yield "Away from the cutoff the effect may differ."


def _format_headline(result: RegressionDiscontinuity) -> str:
    location = f"Where {result.running} is {result._cutoff_text}"
    interval = f"95% confidence interval {format_interval(result.interval)}"
    if result.weak:
        return (
            f"{location}, {result.exposure} changes too little to give a point estimate of its effect on "
            f"{result.outcome} ({interval})."
        )
    cause = f"setting {result.exposure} to {result.level} rather than {result.reference}"
    return (
        f"{location}, {f'one more unit of {result.exposure}' if result.level is None else cause} changes "
        f"{format_outcome(result.outcome, result.event)} by {format_number(result.estimate, signed=True)}"
        f"{' among compliers' * (result.kind == 'fuzzy')} ({interval})."
    )


def _describe_method(result: RegressionDiscontinuity) -> Iterator[str]:
    change = f"is {'more often ' * (result.kind == 'fuzzy')}{result.level}" if result.level is not None else "is higher"
    yield f"The regression discontinuity is {result.kind}: {result.exposure} {change} {result.exposed_side} the cutoff."
    source = "chosen from the data" if result.is_bandwidth_selected else "as given"
    yield (
        f"The kernel is triangular, and the bandwidth is {format_number(result.bandwidth)} ({source}; "
        f"{format_number(result.bias_bandwidth)} for the bias)."
    )
    below, above = result.effective_cases
    clusters = f" in {result.clusters:,} clusters" * bool(result.clusters)
    yield f"It holds {below:,} observations below the cutoff and {above:,} above, of {result.n:,}{clusters}."
    if result.f is not None:
        yield f"The first stage's robust F is {format_number(result.f, 3)}."
    if result.interval_method == "anderson-rubin":
        yield "As it is not strong, the confidence interval and p-value are those of Anderson and Rubin."


def _describe_density(result: RegressionDiscontinuity) -> Paragraph:
    if (test := result.density) is None:
        return Paragraph(f"Density: {result.running} has too few values near the cutoff for a test.")
    limits = f"{format_number(test.below, 3)} below the cutoff and {format_number(test.above, 3)} above"
    text = f"The density of {result.running} is {limits} ({format_p_value(test.p)})"
    if test.p < 0.05:
        return Paragraph(f"{text}. {_SORTING}, or its values are heaped. Either can bias the estimate.", "warning")
    return Paragraph(f"{text}, so there is no clear sign of sorting.")


def _build_table(heading: str, values: Sequence[float], estimates: Sequence[CutoffEstimate], caption: str) -> Table:
    rows: list[list[Cell]] = [
        [to_number_cell(value), sum(estimate.effective_cases), *build_estimate_cells(estimate, signed=True)]
        for value, estimate in zip(values, estimates, strict=True)
    ]
    return Table([heading, "Observations", *ESTIMATE_HEADER], rows, caption)
