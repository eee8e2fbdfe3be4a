"""A report on repeated exposures in long format describes the unrolled diagram, and tests it on one row per unit."""

from collections.abc import Iterator
from dataclasses import replace

from dagwright.diagram.unrolling import unroll
from dagwright.effects.results.effect import Effect
from dagwright.effects.specification.long_format import reshape_study
from dagwright.effects.specification.options import Options
from dagwright.errors import format_list
from dagwright.present.report.request import ReportRequest
from dagwright.present.views.regimes import format_regime

_EXTRA_PLANNED_WAVES = 2


def unroll_request(request: ReportRequest) -> ReportRequest:
    """Without data the number of periods is unknown, so the plan shows the fewest that display every lag twice."""
    options = {name: value for name, value in request.options.items() if name not in ("unit", "period")}
    if request.table is None:
        diagram = request.diagram.with_role("exposure", request.exposure).with_role("outcome", request.outcome)
        if diagram.lagged:
            diagram = unroll(diagram, max(edge.lag for edge in diagram.lagged) + _EXTRA_PLANNED_WAVES)
        table, exposures = None, diagram.exposures
    else:
        roles = request.options.get("exposure"), request.options.get("outcome")
        study = reshape_study(request.diagram, request.table, *roles, Options.from_arguments(request.options))
        diagram, table, exposures = study.diagram, study.table, study.exposures
        options |= {} if study.options.cluster else {"cluster": False}
    options |= {"exposure": exposures, "outcome": diagram.outcomes}
    return replace(request, diagram=diagram, table=table, options=options, long_format=request)


def describe_regimes(request: ReportRequest, effect: Effect) -> Iterator[str]:
    if request.long_format:
        yield f"Each observation is one {request.long_format.options['unit']}, followed over time."
    if effect.regimes:
        counts = (
            f"{regime.followers:,} followed the regime {format_regime(regime)}" for regime in effect.regimes.regimes
        )
        yield f"Of them, {format_list(counts)}."
    if effect.regimes and effect.regimes.weights and effect.method in ("ipw", "msm"):
        weights = effect.regimes.weights[-1]
        yield f"The stabilised weights have a mean of {weights.mean:.2f} and a maximum of {weights.maximum:,.1f}."
        if effect._analysis.spec.options.flexible:
            yield "We augment the weighting with sequential regressions of the outcome (Bang and Robins 2005)."
        else:
            yield "The variance treats them as known."
