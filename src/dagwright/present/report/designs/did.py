"""Difference-in-differences in the report."""

from collections.abc import Iterator

from dagwright.effects.results.did import DifferenceInDifferences
from dagwright.errors import DagwrightError, format_list
from dagwright.present.document import Document, Math, Paragraph, Table
from dagwright.present.report.estimand import format_effect_name
from dagwright.present.report.request import ReportRequest
from dagwright.present.views.did import NOTABLE_BORROWED_SHARE, format_assumptions
from dagwright.reasoning.panel.parallel_trends import TrendControls, choose_declared_trend_controls


def describe_estimand(request: ReportRequest, result: DifferenceInDifferences | None) -> Document:
    exposure, outcome = format_list(request.exposure), format_list(request.outcome)
    return [
        Paragraph(
            f"The aim is to estimate {format_effect_name(request)}. The estimand is the average effect on the treated "
            "(ATT): the mean, over all treated unit-periods, of the group-time effects"
        ),
        Math("ATT(g, t) = E[Y_t(g) - Y_t(∞) | G = g]", r"\mathrm{ATT}(g, t) = E[Y_t(g) - Y_t(\infty) \mid G = g]"),
        Paragraph(
            f"G is the {request.options['period']} in which a {request.options['unit']} adopts {exposure}. Y_t(g) is "
            f"the value that {outcome} would take in period t after adoption in period g, and ∞ means never."
        ),
    ]


def describe_assumptions(request: ReportRequest, result: DifferenceInDifferences | None) -> Document:
    try:
        choice = result or _choose_controls(request)
    except DagwrightError as error:
        return [Paragraph(str(error), "warning")]
    exposure, outcome = format_list(request.exposure), format_list(request.outcome)
    condition = f"given {format_list(choice.controls)}" if choice.controls else "with no covariates"
    verdict = (
        f"Differencing removes what is constant within each {request.options['unit']}, and the comparison removes "
        f"what is common to each {request.options['period']}. The diagram then implies parallel trends {condition} "
        "(Knaus and Pfleiderer 2026)."
    )
    reasons = [Table(["Covariate", "Why"], list(choice.reasons.items()), "The covariates")] if choice.reasons else []
    return [Paragraph(verdict), *reasons, Paragraph(format_assumptions(exposure, outcome, choice.additive))]


def describe_methods(request: ReportRequest, result: DifferenceInDifferences | None) -> Iterator[str]:
    yield f"We seek {format_effect_name(request)}, averaged over the treated unit-periods (ATT)."
    try:
        choice = result or _choose_controls(request)
    except DagwrightError:
        yield "Under the graph, trends are not parallel, so difference-in-differences does not identify it."
        return
    controls = format_list(map(request.get_label, choice.controls))
    yield (
        f"The graph implies parallel trends{f' given {controls}' if controls else ''}, if unit-level causes act "
        "additively and constantly over time (Knaus and Pfleiderer 2026), and we assume no anticipation."
    )
    sample = f" from {result.n:,} observations" if result else ""
    yield (
        f"We estimate doubly robust group-time effects (Callaway and Sant'Anna 2021){sample}, against "
        f"{request.options.get('comparison', 'not-yet-treated')} units and the last period before adoption."
    )
    if result and result.observation_controls:
        yield f"We adjust for {format_list(result.observation_controls)} by regression alone, with no propensity score."
    if weights := request.options.get("weights"):
        yield f"Observations are weighted by {weights}."
    if cluster := request.options.get("cluster", request.options["unit"]):
        yield f"Standard errors are clustered by {cluster}."
    if result and result.borrowed_share >= NOTABLE_BORROWED_SHARE:
        yield "As an arm has few clusters, inference also draws on placebo effects (Conley and Taber 2011)."
    yield (
        "We report an event study with a simultaneous band, a test of pre-trends, and the difference in trends that "
        "would overturn the result (Rambachan and Roth 2023)."
    )


def _choose_controls(request: ReportRequest) -> TrendControls:
    requested = request.get_nodes("controls") if "controls" in request.options else None
    keys = [request.options["unit"]], [request.options["period"]]
    return choose_declared_trend_controls(request.diagram, request.exposure[0], request.outcome[0], *keys, requested)
