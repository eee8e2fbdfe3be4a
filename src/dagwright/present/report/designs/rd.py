"""The wording of a regression discontinuity design in the report."""

from collections.abc import Iterator

from dagwright.effects.results.discontinuity import RegressionDiscontinuity
from dagwright.errors import format_list
from dagwright.present.document import Document, Paragraph
from dagwright.present.report.estimand import format_effect_name
from dagwright.present.report.request import ReportRequest
from dagwright.present.views import discontinuity as views
from dagwright.reasoning.identification.discontinuity import explain_invalid_discontinuity, find_pre_exposure_nodes


def describe_estimand(request: ReportRequest, result: RegressionDiscontinuity | None) -> Document:
    compliers = "the effect among the compliers there, whose exposure the cutoff changes (LATE)"
    estimand = "the average effect there" if result and result.kind == "sharp" else compliers
    sharp_case = " If the design is sharp, that is everyone at the cutoff." * (result is None)
    return [Paragraph(f"The aim is to estimate {_format_aim(request)}. The estimand is {estimand}.{sharp_case}")]


def describe_assumptions(request: ReportRequest, result: RegressionDiscontinuity | None) -> Document:
    diagram = request.diagram
    exposure, outcome, running = request.exposure[0], request.outcome[0], diagram.node_of(request.options["running"])
    if reason := explain_invalid_discontinuity(diagram, exposure, outcome, running):
        return [Paragraph(f"The diagram does not allow a regression discontinuity design. {reason}", "warning")]
    nodes = find_pre_exposure_nodes(diagram, exposure, outcome, running)
    verdict = (
        f"The diagram allows a regression discontinuity design: given {running}, crossing the cutoff is associated "
        f"with {outcome} only through {exposure} (Hahn et al. 2001). No adjustment set is needed."
    )
    balance = f" It implies that {format_list(nodes)} should not jump at the cutoff." * bool(nodes)
    assumptions = views.describe_assumptions(running, exposure, not (result and result.kind == "sharp"))
    return [Paragraph(verdict + balance), Paragraph(" ".join(assumptions))]


def describe_methods(request: ReportRequest, result: RegressionDiscontinuity | None) -> Iterator[str]:
    kind = f"{result.kind} " if result else ""
    yield f"We seek {_format_aim(request)}, by a {kind}regression discontinuity design (Hahn et al. 2001)."
    bandwidth = request.options.get("bandwidth")
    rule = f"a bandwidth of {bandwidth:g}" if bandwidth else "the bandwidth that minimises mean squared error"
    yield (
        f"We fit local linear regressions with a triangular kernel and {rule}, and give robust bias-corrected "
        "confidence intervals (Calonico et al. 2014)."
    )
    if result:
        dropped = f", after leaving out {result.dropped:,} incomplete ones" * bool(result.dropped)
        yield f"The bandwidth holds {sum(result.effective_cases):,} of {result.n:,} observations{dropped}."
        if result.clusters:
            yield f"Standard errors allow for {result.clusters:,} clusters."
        if result.interval_method == "anderson-rubin":
            yield "The first stage is not strong, so the interval inverts the test of Anderson and Rubin (1949)."
    if weights := request.options.get("weights"):
        yield f"Observations are weighted by {weights}."
    balance = " and in the graph's pre-exposure variables" * (result is None or bool(result.balance))
    yield f"We test for a jump in the density of the running variable (McCrary 2008){balance}, and vary the bandwidth."


def _format_aim(request: ReportRequest) -> str:
    return f"{format_effect_name(request)} where {request.options['running']} is {request.options['cutoff']}"
