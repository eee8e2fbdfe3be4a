"""The score test of Grambsch and Therneau (1994) for adding each term's product with a function of time."""

import numpy as np

from dagwright.models.design.design import Design
from dagwright.models.design.gram import GramSolver
from dagwright.models.design.matrix import GroupSums
from dagwright.models.inference.wald import Estimate, build_wald_estimate
from dagwright.models.regression.fits.partial_likelihood import LikelihoodPoint, PartialLikelihood
from dagwright.models.regression.fits.risk_sets import RiskSets
from dagwright.models.regression.hazards import ProportionalHazards, ScoreTest
from dagwright.tables.dataset import Array, Block

_MAX_PERIOD_COUNT, _MIN_PERIOD_EVENTS = 5, 15


def assess_proportional_hazards(
    point: LikelihoodPoint, design: Design, solver: GramSolver, block: Block
) -> ProportionalHazards | None:
    """Return None if time does not vary between the events. Sampling weights get a sandwich variance."""
    likelihood = point.likelihood
    if len(likelihood.risk_sets.event_times) < 2 or not solver.rank:
        return None
    transform, final_risk = _transform_times(likelihood)
    gradient, cross_information = point.compute_gradient(transform), point.compute_information(transform)
    projection, moments = solver.solve_system(cross_information), point.compute_information(transform**2)
    covariance = moments - cross_information @ projection
    if block.weights is not None:
        covariance = _compute_robust_covariance(point, transform, projection, block)
    term_indices: dict[str, list[int]] = {}
    for index in np.flatnonzero(solver.free_mask).tolist():
        term_indices.setdefault(":".join(design.get_parameter_variables(index)), []).append(index)

    def compute_test(indices: list[int]) -> ScoreTest:
        from scipy.special import chdtrc

        scales = np.sqrt(np.maximum(covariance.diagonal(), 1e-4 * moments.diagonal())[indices]) + 1e-150
        eigenvalues, eigenvectors = np.linalg.eigh(covariance[np.ix_(indices, indices)] / np.outer(scales, scales))
        scores, is_positive = gradient[indices] / scales @ eigenvectors, eigenvalues > 1e-8
        statistic, df = float((scores[is_positive] ** 2 / eigenvalues[is_positive]).sum()), int(is_positive.sum())
        return ScoreTest(chi_square=statistic, df=df, p=float(chdtrc(df, statistic)) if df else np.nan)

    times, estimates = _estimate_by_period(point, solver)
    labels = {index: label for index, label in enumerate(design.public_labels) if solver.free_mask[index]}
    return ProportionalHazards(
        terms={label: compute_test(indices) for label, indices in term_indices.items()},
        overall=compute_test(np.flatnonzero(solver.free_mask).tolist()),
        times=times,
        by_period={label: estimates[index] for index, label in labels.items()},
        _variables={label: ":".join(design.get_parameter_variables(index)) for index, label in labels.items()},
        _final_risk=final_risk,
    )


def _transform_times(likelihood: PartialLikelihood) -> tuple[Array, float]:
    """Return the pooled Kaplan-Meier risk just before each risk set, centred, and that after the last."""
    rows, risk_sets = likelihood.rows, likelihood.risk_sets
    pooled = RiskSets(risk_sets.event_times, np.arange(1, len(risk_sets.event_times) + 1))
    spans = likelihood.spans if rows.strata is None else pooled.find_spans(rows.times, rows.entries, None)
    at_risk = pooled.sum_at_risk(spans, (rows.weights > 0) * (1.0 if rows.counts is None else rows.counts))
    events = np.bincount(risk_sets.time_indices, likelihood.event_counts, pooled.count)
    curve = 1 - np.append(1, np.cumprod(1 - events / at_risk))
    risks = curve[risk_sets.time_indices]
    return risks - np.average(risks, weights=likelihood.event_counts), float(curve[-1])


def _compute_robust_covariance(point: LikelihoodPoint, transform: Array, projection: Array, block: Block) -> Array:
    rows, spans, risks = point.likelihood.rows, point.likelihood.spans, np.exp(point.predictors)
    plain, timed = (point.build_score_table(m).compute_scores(rows, spans, risks)[0] for m in (None, transform))
    scores = timed - projection.T @ plain
    if block.clusters is None:
        return np.asarray((scores * rows.weights * block.weights) @ scores.T)
    sums = GroupSums(scores).sum_by_group(block.clusters.astype(np.intp), int(block.clusters.max()) + 1, rows.weights)
    return np.asarray(sums.T @ sums)


def _estimate_by_period(
    point: LikelihoodPoint, solver: GramSolver
) -> tuple[tuple[float, ...], list[tuple[Estimate, ...]]]:
    """Average the scaled Schoenfeld residuals within periods, which estimates each period's coefficient."""
    likelihood, risk_sets = point.likelihood, point.likelihood.risk_sets
    cumulative = np.cumsum(counts := np.bincount(risk_sets.time_indices, likelihood.event_counts))
    period_count = int(np.clip(cumulative[-1] // _MIN_PERIOD_EVENTS, 2, _MAX_PERIOD_COUNT))
    periods = ((cumulative - counts / 2) / cumulative[-1] * period_count).astype(np.intp)
    periods = (np.cumsum(np.bincount(periods) > 0) - 1)[periods]
    sizes, set_periods = np.bincount(periods, counts), periods[risk_sets.time_indices]
    times = risk_sets.event_times[np.searchsorted(cumulative, np.cumsum(sizes) - sizes / 2)]
    shares = np.bincount(set_periods, likelihood.event_weights) / likelihood.event_weights.sum()
    sums = np.array([point.compute_gradient(set_periods == period) for period in range(len(sizes))]).T
    values = point.parameters[:, None] + solver.solve_system(sums) / shares
    rows, events = likelihood.rows, likelihood.event_rows
    weights = rows.weights[events]
    design_effect = weights @ (weights if rows.counts is None else weights / rows.counts[events]) / weights.sum()
    errors = np.sqrt(solver.solve_system(np.eye(len(values))).diagonal()[:, None] * design_effect / shares)
    return tuple(times.tolist()), [
        tuple(build_wald_estimate(value, se, log_scale=True) for value, se in zip(*pair, strict=True))
        for pair in zip(values, errors, strict=True)
    ]
