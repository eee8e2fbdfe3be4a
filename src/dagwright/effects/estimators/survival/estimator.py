"""Adjusted risks and restricted means, as weighted averages of the transformed outcome."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import itemgetter

import numpy as np

from dagwright.effects.estimators.adjustment import regression
from dagwright.effects.estimators.adjustment.problem import AdjustmentProblem
from dagwright.effects.estimators.contrasts import ContrastIndex
from dagwright.effects.estimators.plan import EstimatorOutput, NuisanceFits
from dagwright.effects.estimators.propensity import add_diagnostics
from dagwright.effects.estimators.score_intervals import Risk
from dagwright.effects.estimators.survival.cohort import FIRST_SPELL, count_observations, replace_values
from dagwright.effects.estimators.survival.hazards import HazardRequest
from dagwright.effects.estimators.survival.horizon import FollowUpSupport
from dagwright.effects.estimators.survival.timeline import CENSORED, COMPETING, EVENT, StatusCoding, TimeGrid
from dagwright.effects.estimators.survival.transformation import (
    RESTRICTED_MEAN,
    RISK,
    CensoringTransformation,
    EventModel,
    TransformedOutcome,
    multiply_weights,
)
from dagwright.effects.estimators.unadjusted import add_unadjusted_estimates
from dagwright.effects.nuisance.collinearity import drop_collinear_controls
from dagwright.effects.nuisance.models import fit_probability_model
from dagwright.effects.nuisance.positivity import MAX_VIOLATION_FRACTION
from dagwright.effects.results.survival import CurvePoint, FollowUpSummary, RestrictedMean, RiskCurve
from dagwright.effects.specification.follow_up import FollowUp
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import NoOverlapError, format_list
from dagwright.formula.tree import Formula
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.design import SAMPLE_ROW_COUNT
from dagwright.models.design.dual_array import DualArray
from dagwright.models.fitting.fitted_model import compute_hc2_factor
from dagwright.models.inference.bands import compute_band_factor
from dagwright.models.inference.sampling_design import JointEstimate
from dagwright.models.inference.stacked_equations import WeightedAverage, solve_stacked_equations
from dagwright.models.inference.wald import Estimate
from dagwright.models.selection.default_design import select_scores
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Dataset, InMemoryDataset

_MAX_CURVE_POINTS = 200
"""Over all arms, as the covariance of the curves is quadratic in their number."""
_BAND_DRAW_COUNT = 4_000
_LEVERAGE, _TARGET_FACTOR = "\0leverage", "\0target factor"


@dataclass(eq=False)
class SurvivalEstimator:
    follow_up: FollowUp
    coding: StatusCoding
    horizon: float
    censoring_predictors: tuple[str, ...]
    """The columns, besides the adjustment set, that make censoring independent of the event."""
    lacks_follow_up: bool = field(default=False, init=False)
    """Whether a fit found that some covariate values are almost never followed up to the horizon."""

    def __call__(self, dataset: Dataset, spec: EstimationSpec) -> EstimatorOutput:
        rows, options = dataset.load_into_memory("A time-to-event analysis"), spec.options
        spec, notes = (spec, []) if options.formulas else drop_collinear_controls(rows, spec)
        is_regression = options.method == "regression" or not (options.method or spec.is_discrete)
        request = _build_request(rows, spec)
        full_request = replace(request, covariates=(*request.covariates, *self.censoring_predictors))
        if self.censoring_predictors:
            full_request = replace(full_request, covariates=(*spec.controls, *full_request.covariates), formula=None)
            full_request = replace(full_request, covariates=tuple(dict.fromkeys(full_request.covariates)))
        grid = self._build_grid(rows, is_exact=not full_request.covariates)
        events, leverage = EventModel.from_rows(rows, grid, full_request)
        censoring_request = replace(full_request, name="censoring", scores=(), formula=None)
        transformation = CensoringTransformation.from_events(rows, events, censoring_request)
        population = self._weight_entrants(rows, events)
        population = _weight_spells(population, spec) if FIRST_SPELL in rows.block.values else population
        self._require_follow_up(population, transformation, full_request)
        risk_spec = _replace_outcome(spec, transformation, RISK)
        mean_spec = _replace_outcome(spec, transformation, RESTRICTED_MEAN)
        crude = self.fit_crude_transformation(rows, spec)
        if is_regression:
            risks, means = (regression.fit(AdjustmentProblem.from_spec(population, s)) for s in (risk_spec, mean_spec))
            curves: tuple[RiskCurve, ...] = ()
        else:
            baseline_events = EventModel.from_rows(rows, grid, request)[0] if self.censoring_predictors else events
            problem = AdjustmentProblem.from_spec(population, risk_spec)
            risks, means, joint = _fit_weighted_averages(problem, mean_spec, transformation, baseline_events, leverage)
            curves = self._build_curves(rows, spec, grid, joint, risks, crude)
        crude_population = self._weight_entrants(rows, crude.events)
        risks = replace(risks, notes=(*notes, *risks.notes))
        risks = add_unadjusted_estimates(crude_population, _replace_outcome(spec, crude, RISK), risks)
        means = add_unadjusted_estimates(crude_population, _replace_outcome(spec, crude, RESTRICTED_MEAN), means)
        models = {f"the hazard of {spec.outcome.name}": events.event.description}
        models |= {"the competing hazard": events.competing.description} if events.competing else {}
        models |= {"censoring": transformation.observation.censoring.description}
        models |= {"entry": entry.description} if (entry := transformation.observation.entry) else {}
        return replace(
            risks,
            models=models | dict(risks.models),
            nuisance=None if self.follow_up.entry else risks.nuisance,
            details=self._summarise_follow_up(rows, mean_spec, means, curves),
        )

    def fit_crude_transformation(self, rows: InMemoryDataset, spec: EstimationSpec) -> CensoringTransformation:
        """Return the transformation whose mean at each exposure level is the Aalen-Johansen estimate."""

        def fit_transformation() -> CensoringTransformation:
            names = [name for name in spec.estimand.exposures if rows.columns[name].kind != "number"]
            strata = CrossClassification.from_dataset(rows, names)
            request = HazardRequest(name=spec.outcome.name, strata=strata, exposures=(), covariates=())
            events = EventModel.from_rows(rows, self._build_grid(rows, is_exact=True), request)[0]
            return CensoringTransformation.from_events(rows, events, request)

        return rows.get_or_compute((CensoringTransformation, self.horizon), fit_transformation)

    def _weight_entrants(self, rows: InMemoryDataset, events: EventModel) -> InMemoryDataset:
        return multiply_weights(rows, events.compute_entry_weights(rows.block)) if self.follow_up.entry else rows

    def _build_grid(self, rows: InMemoryDataset, *, is_exact: bool) -> TimeGrid:
        return TimeGrid.from_block(rows.block, self.follow_up, self.coding, self.horizon, is_exact=is_exact)

    def _require_follow_up(
        self, rows: InMemoryDataset, transformation: CensoringTransformation, request: HazardRequest
    ) -> None:
        if transformation.observation.marginal is None:
            return
        context = BlockContext(rows.sample_rows(SAMPLE_ROW_COUNT).block)
        transformed = transformation.transform_rows(context.block)
        unobservable, total = map(context.sum_weighted, (transformed.unobservable_risks, transformed.predictions[RISK]))
        if unobservable > MAX_VIOLATION_FRACTION * total:
            self.lacks_follow_up = True
            remedy = f"Give an earlier {format_option('horizon')}, or restrict the data to those who can be followed up"
            if self.follow_up.entry:
                remedy += ". If a covariate fixes the time of entry, count time from entry instead"
            raise NoOverlapError(
                f"{unobservable / total:.0%} of the events expected by {self.follow_up.time} = {self.horizon:g} fall "
                f"where, given {format_list(request.covariates)}, almost no one is under observation. The censoring "
                f"weights violate positivity. {remedy}."
            )

    def _build_curves(
        self,
        rows: InMemoryDataset,
        spec: EstimationSpec,
        grid: TimeGrid,
        joint: JointEstimate,
        risks: EstimatorOutput,
        crude: CensoringTransformation,
    ) -> tuple[RiskCurve, ...]:
        """`joint` holds each arm's risk at the times of the curve, of which the last is the horizon."""
        point_indices = _select_curve_points(grid, spec)
        times = [*grid.step_ends[grid.reported_steps[point_indices]].tolist(), self.horizon]
        tables = FollowUpSupport.from_rows(rows, spec.replace_estimand(group=None), self.follow_up, self.coding).arms
        curves, probe = [], rows.block.take(slice(1))
        for index, (arm, table, mean) in enumerate(zip(spec.estimand.arms, tables, risks.means, strict=True)):
            span = slice(index * len(times), (index + 1) * len(times))
            # Weighted residuals can make an estimate fall with time, or leave the range of a risk.
            values = np.minimum.accumulate(joint.values[span][::-1])[::-1].clip(0, 1)
            curve = replace(joint.take_quantities(span), values=values, df=np.full(len(times), joint.df[span][-1]))
            estimates: list[Estimate] = [curve.get_estimate(k, required=False) for k in range(len(times) - 1)]
            estimates = [
                Risk(e.estimate, e.se, table.exit_totals[-1]).apply_interval(e, curve.df[-1]) for e in estimates
            ]
            estimates.append(Estimate(**{name: getattr(mean, name) for name in vars(curve.get_estimate(-1))}))
            unadjusted = crude.events.predict_summaries(probe, arm.intervention)[[*point_indices, RISK], 0].tolist()
            factor, at_risk = (
                compute_band_factor(curve.covariance, _BAND_DRAW_COUNT),
                table.count_at_risk(np.array(times)).tolist(),
            )
            points = (
                CurvePoint(**vars(estimate), time=time, unadjusted=crude_risk, at_risk=int(count), _band_factor=factor)
                for estimate, time, crude_risk, count in zip(estimates, times, unadjusted, at_risk, strict=True)
            )
            curves.append(RiskCurve(exposure=arm.exposure, holding=arm.holding, points=tuple(points)))
        return tuple(curves)

    def _summarise_follow_up(
        self, rows: InMemoryDataset, spec: EstimationSpec, means: EstimatorOutput, curves: tuple[RiskCurve, ...]
    ) -> FollowUpSummary:
        times, causes = rows.block.values[self.follow_up.time], self.coding.get_causes(rows.block)
        first = means.contrasts[0]
        restricted_mean = RestrictedMean(
            **{name: getattr(first, name) for name in Estimate.__dataclass_fields__},
            scale=spec.estimand.scale,
            contrasts=means.contrasts,
            means=means.means,
            groups=means.groups,
        )
        return FollowUpSummary(
            time=self.follow_up.time,
            entry=self.follow_up.entry,
            horizon=self.horizon,
            is_default_horizon=spec.options.horizon is None,
            censored_levels=self.coding.get_levels(CENSORED),
            competing_levels=self.coding.get_levels(COMPETING),
            event_count=count_observations(rows, (causes == EVENT) & (times <= self.horizon)),
            competing_count=count_observations(rows, (causes == COMPETING) & (times <= self.horizon)),
            censored_count=count_observations(rows, (causes == CENSORED) & (times < self.horizon)),
            _event=self.coding.get_levels(EVENT)[0],
            _restricted_mean=restricted_mean,
            _curves=curves,
        )


def _build_request(rows: InMemoryDataset, spec: EstimationSpec) -> HazardRequest:
    """Each arm within each group has its own baseline hazard, so no proportionality between them is assumed."""
    estimand, options = spec.estimand, spec.options
    exposures = tuple(name for name in estimand.intervened_columns if rows.columns[name].kind != "number")
    doses = tuple(name for name in estimand.intervened_columns if name not in exposures)
    groups = (estimand.group,) if estimand.group else ()
    covariates = () if not doses and spec.controls == groups else (*doses, *spec.controls)
    formula = options.outcome_model if isinstance(options.outcome_model, Formula) and covariates else None
    is_selected = covariates and spec.controls and options.flexible and not formula
    return HazardRequest(
        name=spec.outcome.name,
        strata=CrossClassification.from_dataset(rows, (*exposures, *groups)),
        exposures=exposures,
        covariates=covariates,
        scores=[s for name in estimand.exposures if is_selected for s in select_scores(rows, name, spec.controls)],
        formula=formula,
        flexible=options.flexible,
    )


def _weight_spells(rows: InMemoryDataset, spec: EstimationSpec) -> InMemoryDataset:
    """Give the spells the covariate distribution of the people, among whom those with several are not typical.

    `_TARGET_FACTOR` replaces that modelled weight by the indicator of a first spell, where AIPW averages predictions.
    """
    is_first = rows.block.values[FIRST_SPELL]
    if is_first.all():
        return rows
    model = fit_probability_model(
        rows, itemgetter(FIRST_SPELL), 2, "a first spell", spec.controls, flexible=spec.options.flexible
    )
    chunks = map(BlockContext, rows.block.split_rows(SAMPLE_ROW_COUNT))
    probabilities = np.concatenate([model.predict_mean(c).value + np.zeros(c.block.size) for c in chunks]).clip(1e-9)
    return replace_values(multiply_weights(rows, probabilities), {_TARGET_FACTOR: is_first / probabilities})


def _replace_outcome(spec: EstimationSpec, transformation: CensoringTransformation, index: int) -> EstimationSpec:
    """A time has no odds, so beside an odds ratio the restricted means are compared by their ratio."""
    outcome = replace(spec.outcome, response=TransformedOutcome(transformation, index), is_binary=index == RISK)
    is_odds = index == RESTRICTED_MEAN and spec.estimand.scale == "odds-ratio"
    return replace(spec.replace_estimand(scale="ratio") if is_odds else spec, outcome=outcome)


def _select_curve_points(grid: TimeGrid, spec: EstimationSpec) -> list[int]:
    """Return indices into the reported steps, without the last, whose risk is that at the horizon."""
    count = len(grid.reported_steps) - (
        grid.step_ends[-1] == grid.horizon or len(grid.event_times) > len(grid.reported_steps)
    )
    return list(range(0, count, -(-len(grid.reported_steps) * len(spec.estimand.arms) // _MAX_CURVE_POINTS)))


def _fit_weighted_averages(
    problem: AdjustmentProblem,
    mean_spec: EstimationSpec,
    transformation: CensoringTransformation,
    baseline_events: EventModel,
    leverage: Array,
) -> tuple[EstimatorOutput, EstimatorOutput, JointEstimate]:
    """Return the risks, the restricted means and the curves, by AIPW or by weighting alone.

    `baseline_events` predicts from the exposure and the adjustment set only.
    """
    spec, method = problem.spec, problem.spec.options.method or "aipw"
    weighting, diagnostics = problem.fit_weights(is_augmented=method == "aipw")
    arms, group = spec.estimand.arms, spec.estimand.group
    scales = 1 / diagnostics.weight_sum_ratios if weighting.model.is_selected else np.ones(len(arms))
    point_indices = _select_curve_points(baseline_events.grid, spec)
    indices = ContrastIndex(spec), ContrastIndex(mean_spec)
    group_count = len(indices[0].group_levels)

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        block, weights = context.block, weighting.get_arm_weights(context)
        predictions, residuals, entry_factors, _ = transformation.transform_rows(block)
        if method == "ipw":
            residuals = residuals + predictions * entry_factors
        else:
            if baseline_events is not transformation.events:
                residuals = residuals + (predictions - baseline_events.predict_summaries(block, {})) * entry_factors
            target_weights = weighting.get_target_weights(context) * entry_factors * block.values.get(_TARGET_FACTOR, 1)
            weights = [weight * scale for weight, scale in zip(weights, scales, strict=True)]
            if baseline_events not in block.cache:
                block.cache[baseline_events] = [baseline_events.predict_summaries(block, a.intervention) for a in arms]

        def build_average(arm_index: int, index: int) -> WeightedAverage:
            weight, values = weights[arm_index], DualArray(residuals[index])
            if method == "ipw":
                return WeightedAverage(weight * values, weight * entry_factors)
            values = context.mark_residuals(index, values) if index < 0 else values
            predicted = target_weights * block.cache[baseline_events][arm_index][index]
            return WeightedAverage(weight * values + predicted, target_weights)

        for index in (RISK, RESTRICTED_MEAN):
            overall = [build_average(arm_index, index) for arm_index in range(len(arms))]
            yield from overall
            for in_group in ((context[group] == k).astype(float) for k in range(group_count) if group):
                yield from (WeightedAverage(total * in_group, weight * in_group) for total, weight in overall)
        yield from (build_average(arm_index, k) for arm_index in range(len(arms)) for k in (*point_indices, RISK))

    size = len(arms) * (group_count + 1)

    def derive_quantities(values: Array) -> Array:
        parts = (index.derive_quantities(values[k * size : (k + 1) * size]) for k, index in enumerate(indices))
        return np.concatenate([*parts, values[2 * size :]])

    # Selected terms absorb more noise than fixed ones, so their residuals get the leave-one-out (HC3) factor.
    factors = compute_hc2_factor(leverage * (2 - leverage)) + np.zeros(len(leverage))
    rows = replace_values(problem.rows.load_into_memory("A time-to-event analysis"), {_LEVERAGE: factors})
    rows.block.cache.update(problem.rows.load_into_memory("").block.cache)
    joint = solve_stacked_equations(
        rows, spec.sampling, generate_averages, weighting.model.fits, derive_quantities, itemgetter(_LEVERAGE)
    )
    count = (len(joint.values) - len(arms) * (len(point_indices) + 1)) // 2
    risks, means = (
        index.build_output(rows, joint.take_quantities(slice(k * count, (k + 1) * count)), method)
        for k, index in enumerate(indices)
    )
    risks = replace(risks, models=weighting.describe_model(), nuisance=NuisanceFits(spec=spec, weighting=weighting))
    return add_diagnostics(risks, diagnostics), means, joint.take_quantities(slice(2 * count, None))
