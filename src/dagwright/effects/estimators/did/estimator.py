"""Fit every group-time effect of a panel, and build the result."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from dagwright.effects.estimators.did.averages import AverageAccumulator
from dagwright.effects.estimators.did.covariates import CompositionModel, Covariates
from dagwright.effects.estimators.did.event_study import build_event_study, compute_pretrend_p
from dagwright.effects.estimators.did.group_time import Cohort, Comparison, find_cohorts, generate_comparisons
from dagwright.effects.estimators.did.identification import PanelQuery
from dagwright.effects.estimators.did.panel import Panel
from dagwright.effects.estimators.did.reference import ReferenceDistribution
from dagwright.effects.estimators.did.twfe import fit_twfe
from dagwright.effects.nuisance.positivity import MAX_VIOLATION_FRACTION
from dagwright.effects.results.did import DifferenceInDifferences, EventTimeEffect, GroupTimeEffect
from dagwright.errors import DataError, NoOverlapError, format_list
from dagwright.models.inference.wald import Estimate, build_wald_estimate
from dagwright.spelling import format_option
from dagwright.tables.progress import report_progress

MAX_COMPARISON_COUNT = 100_000


@dataclass
class _PostAdoptionSums:
    """Sums over the comparisons from adoption on. Weights are those of treated observations."""

    weight: float = 0.0
    unmatched_weight: float = 0.0
    unsupported_weight: float = 0.0
    separated_weight: float = 0.0
    horizon: float = 0.0
    cohorts: set[Cohort] = field(default_factory=set)

    def add_comparison(self, comparison: Comparison, panel: Panel) -> None:
        weight, times = comparison.model.treated_weight if comparison.model else 0.0, panel.period_times
        if comparison.has_comparison_units:
            self.unsupported_weight += max(comparison.treated_weight - weight * (1 + 1e-12), 0)
        else:
            self.unmatched_weight += comparison.treated_weight
        if comparison.model:
            self.weight += weight
            self.separated_weight += weight * comparison.model.is_separated
            self.horizon += weight * float(times[comparison.period] - times[comparison.cohort.base])
            self.cohorts.add(comparison.cohort)


def estimate_group_time_effects(query: PanelQuery) -> DifferenceInDifferences:
    options = query.options
    panel, covariates, choice, notes = query.load_identified_panel()
    cohorts = find_cohorts(panel)
    _validate_cohorts(query, panel, cohorts)
    row_clusters, unit_clusters = None, None
    if query.cluster:
        row_clusters = panel.block.values[query.cluster]
        unit_clusters = panel.find_unit_values(row_clusters)
    elif options.cluster is not False:
        row_clusters, unit_clusters = panel.units, np.arange(panel.shape[1])
    composition = CompositionModel.fit(panel, covariates.row_columns) if covariates.row_columns else None
    accumulator = AverageAccumulator(panel, cohorts, unit_clusters, row_clusters, composition)
    sums, group_time = _run_comparisons(query, cohorts, covariates, accumulator)
    _require_overlap(query, sums, choice.controls)
    covariance, references = accumulator.compute_covariance()
    keys, averages = list(accumulator.averages), accumulator.averages.values()
    scale = max(panel.outcome.max(), -panel.outcome.min())  # A standard error at the level of rounding is 0.
    errors = [se if se > 1e-13 * scale else 0.0 for se in np.sqrt(covariance.diagonal())]
    estimates = [r.build_estimate(a.estimate, se) for r, a, se in zip(references, averages, errors, strict=True)]
    overall, reference = estimates[keys.index(None)], references[keys.index(None)]

    def select_times(times: list[int]) -> tuple[list[Estimate], np.ndarray, list[ReferenceDistribution]]:
        indices = [keys.index(time) for time in times]
        return [estimates[i] for i in indices], covariance[np.ix_(indices, indices)], [references[i] for i in indices]

    times = sorted(key for key in keys if key is not None)
    leads = [time for time in times if time < 0]
    event_study = build_event_study(times, *select_times(times))
    base_time = max(int(panel.period_times[c.start - 1] - panel.period_times[c.start]) for c in sums.cohorts)
    zero = EventTimeEffect(estimate=0.0, se=0.0, interval=(0.0, 0.0), p=math.nan, event_time=base_time, band=(0.0, 0.0))
    notes = [*_generate_notes(query, panel, sums, covariates), *_describe_few_clusters(overall, reference), *notes]
    if unit_clusters is None:
        notes.append(f"The standard errors assume that no {options.unit} has shocks of its own, beyond sampling error.")
    is_observed = panel.cell_weights.any(axis=0)
    clusters = row_clusters if unit_clusters is None else unit_clusters[is_observed]
    return DifferenceInDifferences(
        **vars(overall),
        exposure=query.exposure,
        outcome=query.outcome,
        event=panel.rows.columns[query.outcome].event,
        unit=str(options.unit),
        period=str(options.period),
        comparison=options.comparison,
        cluster=None if row_clusters is None else query.cluster or options.unit,
        n=panel.rows.n,
        dropped=panel.rows.dropped,
        clusters=0 if clusters is None else int(np.count_nonzero(np.bincount(clusters))),
        treated_units=sum(len(cohort.units) for cohort in sums.cohorts),
        untreated_units=int(np.count_nonzero(is_observed & (panel.first_treated == panel.shape[0]))),
        cohorts=len({cohort.start for cohort in sums.cohorts}),
        event_study=dict(sorted(({base_time: zero} | event_study).items())),
        group_time=tuple(group_time),
        pretrend_p=compute_pretrend_p(*select_times(leads)) if leads else None,
        twfe=fit_twfe(panel, covariates.varying_columns, row_clusters, unit_clusters),
        borrowed_share=float(reference.borrowed_share),
        mean_horizon=sums.horizon / sums.weight,
        controls=choice.controls,
        observation_controls=covariates.row_names,
        reasons=choice.reasons,
        additive=choice.additive,
        population=choice.population,
        columns=tuple(c for name, c in panel.rows.columns.items() if name not in (options.period, query.cluster)),
        notes=tuple(dict.fromkeys([*notes, *panel.rows.notes, *query.diagram.doubts])),
    )


def _run_comparisons(
    query: PanelQuery, cohorts: list[Cohort], covariates: Covariates, accumulator: AverageAccumulator
) -> tuple[_PostAdoptionSums, list[GroupTimeEffect]]:
    panel, sums, group_time = accumulator.panel, _PostAdoptionSums(), []
    outcomes = panel.average_cells(accumulator.composition.outcome) if accumulator.composition else panel.cell_outcomes
    labels, times, has_dates = panel.period_labels, panel.period_times, any(cohort.is_dated for cohort in cohorts)
    uses_never_treated = query.options.comparison == "never-treated"
    for index, cohort in enumerate(cohorts):
        report_progress("Comparing cohorts", index, len(cohorts))
        for comparison in generate_comparisons(panel, cohort, outcomes, covariates, uses_never_treated):
            period, keys = comparison.period, list[int | None]()
            if period >= cohort.start:
                sums.add_comparison(comparison, panel)
                keys.append(None)
            if cohort.is_dated or not has_dates:
                keys.append(int(times[period] - times[cohort.start]))
            if (fit := comparison.fit) and (model := comparison.model):
                accumulator.add_comparison(comparison, keys)
                start, end, base = (labels[each] for each in (cohort.start, period, cohort.base))
                group_time.append(
                    GroupTimeEffect(
                        cohort=start, period=end, base=base, estimate=fit.estimate, units=model.treated_count
                    )
                )
    report_progress("Comparing cohorts", len(cohorts), len(cohorts))
    return sums, group_time


def _validate_cohorts(query: PanelQuery, panel: Panel, cohorts: list[Cohort]) -> None:
    if not cohorts:
        raise DataError(f"No {query.options.unit} has a complete row before it adopts {query.exposure}.")
    if len(cohorts) * panel.shape[0] > MAX_COMPARISON_COUNT:
        raise DataError(
            f"{len(cohorts):,} cohorts by {panel.shape[0]:,} periods is over the limit of {MAX_COMPARISON_COUNT:,} "
            "comparisons. Use longer periods."
        )
    if query.options.comparison == "never-treated" and panel.first_treated.max() < panel.shape[0]:
        raise NoOverlapError(
            f"Every {query.options.unit} adopts {query.exposure} at some time, so none is never treated. Use "
            f"{format_option('comparison', 'not-yet-treated')}."
        )


def _require_overlap(query: PanelQuery, sums: _PostAdoptionSums, controls: tuple[str, ...]) -> None:
    if sums.unsupported_weight > MAX_VIOLATION_FRACTION * (total := sums.weight + sums.unsupported_weight):
        raise NoOverlapError(
            f"Positivity is violated for {sums.unsupported_weight / total:.0%} of the treated observations: no "
            f"untreated {query.options.unit} has comparable values of {format_list(controls)}, or there are fewer such "
            "units than covariates. Restrict the data to units and periods that have comparisons, or merge categories."
        )
    if not sums.weight:
        raise NoOverlapError(
            f"No untreated {query.options.unit} is seen alongside a treated one, as when all adopt {query.exposure} "
            f"at once, so its effect cannot be separated from that of {query.options.period}. Add untreated units."
        )


def _generate_notes(query: PanelQuery, panel: Panel, sums: _PostAdoptionSums, covariates: Covariates) -> Iterator[str]:
    unit, exposure, is_adopter = query.options.unit, query.exposure, panel.first_treated < panel.shape[0]
    if panel.treated_level not in (1, True):
        yield f"The treated level of {exposure} is {panel.treated_level}."
    if always_count := np.count_nonzero(is_adopter & (panel.last_untreated < 0)):
        yield f"{always_count:,} unit(s) of {unit} are always treated, so they have no base period and are left out."
    total = sums.weight + sums.unmatched_weight + sums.unsupported_weight
    if sums.unmatched_weight:
        yield f"{sums.unmatched_weight / total:.1%} of the treated observations have no comparison, and are left out."
    if sums.unsupported_weight:
        yield f"{sums.unsupported_weight / total:.1%} of the treated observations violate positivity, and are left out."
    if sums.separated_weight:
        yield (
            f"For {sums.separated_weight / total:.1%} of the treated observations, the covariates separate a small "
            "cohort from its comparison group. There the outcome regression extrapolates, with no propensity score."
        )
    if not panel.cell_weights.all():
        yield (
            "The panel is unbalanced. Each comparison uses the units that are observed in both of its periods, and "
            "assumes that being observed does not depend on changes in the outcome."
        )
    undated_count = sum(len(cohort.units) for cohort in sums.cohorts if not cohort.is_dated)
    if undated_count:
        use = "are left out of" if any(c.is_dated for c in sums.cohorts) else "are dated by their first treated row in"
        yield f"{undated_count:,} unit(s) adopt {exposure} during a gap, and {use} the event study."
    if cell_names := [name for name in covariates.varying_names if name not in covariates.row_names]:
        yield f"Time-varying covariates ({format_list(cell_names)}) are adjusted for in both periods of a comparison."
    if covariates.row_names:
        yield (
            f"Covariates that vary within a {unit} and period ({format_list(covariates.row_names)}) are "
            "adjusted for by a linear regression in each period, with no propensity score."
        )


def _describe_few_clusters(estimate: Estimate, reference: ReferenceDistribution) -> Iterator[str]:
    if math.isinf(reference.critical_value):
        low, high = build_wald_estimate(estimate.estimate, estimate.se, reference.df).interval
        yield (
            f"There are only {1 / reference.min_p:.0f} ways to assign the exposure to the clusters, so no permutation "
            f"p-value is below {reference.min_p:.3f} and the confidence interval is unbounded. Assuming normal errors, "
            f"it would be {low:.4g} to {high:.4g}."
        )
