"""`estimate`: a causal effect from a diagram, a query and data."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from dagwright.diagram.model import Diagram, Names
from dagwright.effects import bootstrap as resampling
from dagwright.effects.estimators.analysis import FittedAnalysis
from dagwright.effects.estimators.plan import EstimationPlan, EstimatorOutput
from dagwright.effects.estimators.unadjusted import add_unadjusted_estimates
from dagwright.effects.missing.dispatch import run_analysis
from dagwright.effects.planning import run_estimation
from dagwright.effects.results.effect import Bootstrap, Effect
from dagwright.effects.specification.options import Options, document_options
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.validation import describe_extrapolation, require_possible_means
from dagwright.errors import NotSupportedError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.spelling import format_option
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array, Block

if TYPE_CHECKING:
    from dagwright.effects.results.regimes import Regimes


@document_options
def estimate(
    diagram: Diagram,
    data: Any,
    exposure: Names | None = None,
    outcome: Names | None = None,
    *,
    method: str | None = None,
    controls: Names | None = None,
    holding: Mapping[str, Any] | Names | None = None,
    contrast: Sequence[Any] | None = None,
    target: str = "all",
    scale: str = "difference",
    family: str | None = None,
    outcome_model: Any = None,
    exposure_model: Any = None,
    mediator_model: Names | None = None,
    flexible: bool = True,
    event: Level | None = None,
    horizon: float | None = None,
    matched: str | None = None,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | Sequence[str] | Literal[False] | None = None,
    strata: str | None = None,
    subpopulation: str | None = None,
    fpc: str | None = None,
    single_psu: str | None = None,
    missing_data: str = "auto",
    unit: str | None = None,
    period: str | None = None,
    by: str | None = None,
    seed: int = 0,
    bootstrap: int = 0,
    clip: float | None = None,
    instruments: Names | None = None,
    jackknife: bool | None = None,
    match_on: str | None = None,
    neighbours: int | None = None,
    caliper: float | None = None,
) -> Effect:
    """Estimate the effect of `exposure` on `outcome`, by default the nodes so marked.

    Args:
        data: A path, or a pandas, polars, Arrow or Dask table. It is never changed.
        holding: Mediators to hold fixed, each with a value or a list of values.

    Raises:
        NotIdentifiedError: The diagram does not identify the effect.
        NoOverlapError: Too much of the target population violates positivity.
    """
    options = Options.from_arguments(locals())
    if options.has_learner:
        options.reject_options("bootstrap", reason="is not valid for cross-fitted learners")
    if holding and not (unit is None and period is None):
        raise NotSupportedError(
            f"In long format, name a held mediator as another exposure, not in {format_option('holding')}."
        )
    return run_analysis(_estimate_effect, diagram, data, exposure, outcome, holding, options, takes_rates=True)


def _estimate_effect(query: EffectQuery) -> Effect:
    method, bootstrap, seed = query.options.method, query.options.bootstrap, query.options.seed
    plan, output = run_estimation(query, load_in_memory=bool(bootstrap))
    is_extrapolated = (output.overlap and output.overlap.share_without_counterpart) or describe_extrapolation(plan.spec)
    if method == "regression" and is_extrapolated:
        require_possible_means(plan.spec, [mean.estimate for mean in output.means])
    bootstrap_result = None
    if bootstrap:
        bootstrap_result = resampling.run_bootstrap(
            plan.rows, lambda rows: plan.estimator(rows, plan.spec).contrasts[0].estimate, bootstrap, seed
        )
    if query.follow_up is None:
        return _build_effect(plan, add_unadjusted_estimates(plan.rows, plan.spec, output), bootstrap_result)
    from dagwright.effects.results.survival import SurvivalEffect

    return SurvivalEffect.from_effect(_build_effect(plan, output, bootstrap_result))


def _build_effect(plan: EstimationPlan, output: EstimatorOutput, bootstrap_result: Bootstrap | None) -> Effect:
    rows, spec, identification, first_contrast = plan.rows, plan.spec, plan.identification, output.contrasts[0]
    effective_n, outcome_sd = _compute_effective_n_and_sd(plan)
    return Effect(
        estimate=first_contrast.estimate,
        se=first_contrast.se,
        interval=first_contrast.interval,
        p=first_contrast.p,
        _df=first_contrast._df,
        _is_log_scale=first_contrast._is_log_scale,
        exposure=spec.estimand.exposures,
        outcome=spec.outcome.name,
        event=spec.columns[spec.outcome.name].event if spec.outcome.is_binary else None,
        person_time=plan.query.person_time,
        scale=spec.estimand.scale,
        target=spec.estimand.target,
        method=output.method,
        strategy=identification.strategy,
        n=rows.n,
        dropped=rows.dropped,
        effective_n=sum(output.overlap.effective_n) if output.overlap else effective_n,
        clusters=rows.clusters,
        unadjusted=first_contrast.unadjusted,
        contrasts=output.contrasts,
        means=output.means,
        groups=output.groups,
        variation=output.variation,
        controls=identification.controls,
        reasons=identification.reasons,
        minimal=identification.minimal,
        optimal=identification.optimal,
        models=output.models,
        overlap=output.overlap,
        balance=output.balance,
        details=output.details,
        regimes=output.regimes or _count_adjusted_followers(plan, output),
        bootstrap=bootstrap_result,
        outcome_sd=outcome_sd,
        columns=tuple(column for column in rows.columns.values() if not column.name.startswith("\0")),
        population=identification.population,
        notes=tuple(dict.fromkeys([*output.notes, *identification.notes, *_build_query_notes(plan), *rows.notes])),
        _analysis=FittedAnalysis(
            rows=rows,
            spec=spec,
            nuisance=output.nuisance,
            control_columns={
                name: tuple(column for column in plan.query.resolve_columns(name) if column in spec.controls)
                for name in (*identification.controls, *spec.controls)
            },
            selected_nodes=plan.query.diagram.selected,
            unadjusted_source=plan.query.get_source_query().assume_independent_rows(),
        ),
    )


def _count_adjusted_followers(plan: EstimationPlan, output: EstimatorOutput) -> "Regimes | None":
    """Count the followers of several exposures that are adjusted for in one step."""
    spec = plan.spec
    if len(spec.estimand.exposures) < 2 or not spec.is_discrete:
        return None
    from dagwright.effects.diagnostics.regimes import count_followers

    return count_followers(plan.rows, spec, spec.estimand.intervened_columns)


def _compute_effective_n_and_sd(plan: EstimationPlan) -> tuple[float, float]:
    """Return Kish's effective sample size under the sampling weights, and the outcome's standard deviation."""
    spec = plan.spec
    origin = float(spec.outcome.get_values(BlockContext(plan.rows.sample_rows(1).block))[0])

    def sum_moments(block: Block) -> Array:
        context = BlockContext(block)
        observed, outcome = (spec.outcome.flag_observed(context), spec.outcome.get_values(context) - origin)
        weights = 1.0 if block.weights is None else block.weights
        terms = (1.0, weights, observed, outcome * observed, outcome**2 * observed)
        return np.array([context.sum_weighted(term) for term in terms])

    total_weight, weight_squares, observed, outcome_sum, outcome_squares = plan.rows.map_reduce(sum_moments, 2**16)
    variance = outcome_squares / observed - (outcome_sum / observed) ** 2
    return float(total_weight**2 / weight_squares), math.sqrt(max(variance, 0))


def _build_query_notes(plan: EstimationPlan) -> list[str]:
    query, notes = plan.query, list(plan.query.notes)
    diagram = query.diagram
    if query.sibling_columns:
        notes.append(f"{format_list(query.sibling_columns)}, of the same node, are held constant as covariates.")
    if diagram.adjusted and query.options.controls is None and diagram.adjusted != plan.identification.controls:
        notes.append(
            f"The diagram marks {format_list(diagram.adjusted)} as adjusted; "
            f"list them in {format_option('controls')} to use that adjustment set."
        )
    return [*notes, *diagram.doubts]
