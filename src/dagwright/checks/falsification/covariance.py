"""The default test: whether any product of the two sides' residuals has a mean other than zero."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from dagwright.checks.falsification.components import combine_simes_p_values
from dagwright.checks.falsification.conditioning import ConditioningDesignBuilder
from dagwright.checks.falsification.features import build_features, find_cluster_level_features
from dagwright.checks.falsification.hypotheses import (
    NO_VARIATION,
    TOO_FEW_ROWS,
    Aggregation,
    ColumnNames,
    Hypothesis,
    TestResult,
    run_aggregations,
    split_into_batches,
)
from dagwright.checks.falsification.products import ResidualProducts
from dagwright.checks.falsification.residuals import FeatureRegression, fit_feature_regressions
from dagwright.checks.falsification.result import DependenceShape
from dagwright.models.design.design import Design
from dagwright.tables.dataset import Dataset

ConditioningModel = Literal["flexible", "linear", "saturated"]

_SHAPE_WEIGHTS: dict[DependenceShape, float] = {"straight": 0.7, "curved": 0.2, "varying": 0.1}
"""The fraction of a test's significance level that each shape of dependence receives."""
_MIN_RESIDUAL_DF = 5


def run_covariance_tests(
    rows: Dataset,
    hypotheses: Sequence[Hypothesis],
    observation_counts: Mapping[ColumnNames, int],
    model: ConditioningModel = "flexible",
) -> dict[Hypothesis, TestResult]:
    """Test all `hypotheses` in about six passes. Those with the same design share a fit."""
    names = sorted({name for hypothesis in hypotheses for name in hypothesis.column_names})
    features = build_features(rows, names, nonlinear=model == "flexible")
    cluster_level = find_cluster_level_features(rows, features)
    builder = ConditioningDesignBuilder(rows, features, observation_counts)
    build_design = getattr(builder, f"build_{model}_design")
    groups: dict[tuple[Design, ColumnNames], list[Hypothesis]] = defaultdict(list)
    for hypothesis in sorted(hypotheses, key=lambda hypothesis: hypothesis.missing_columns):
        groups[build_design(hypothesis), hypothesis.missing_columns].append(hypothesis)

    def generate_regressions() -> Iterator[tuple[FeatureRegression, list[Hypothesis]]]:
        for (design, missing), members in groups.items():
            tested_names = sorted({name for hypothesis in members for name in (*hypothesis.x, *hypothesis.y)})
            unit_count = observation_counts[missing] if cluster_level.isdisjoint(tested_names) else rows.clusters
            tested = [features[name] for name in tested_names]
            yield FeatureRegression(design, missing, tested, observation_counts[missing], unit_count), members

    results: dict[Hypothesis, TestResult] = {}
    for batch in split_into_batches(generate_regressions(), lambda item: item[0].element_count):
        fits = fit_feature_regressions(rows, [regression for regression, _ in batch], nonlinear=model == "flexible")
        products: list[ResidualProducts] = []
        for fit, (_, members) in zip(fits, batch, strict=True):
            if fit.regression.observation_count - fit.rank < _MIN_RESIDUAL_DF:
                results |= dict.fromkeys(members, TOO_FEW_ROWS)
                continue
            results |= dict.fromkeys(members, NO_VARIATION)
            given = [features[name] for name in members[0].given if model != "linear"]
            products += ResidualProducts.generate_batches(rows, fit, members, given)
        results |= _test_residual_products(rows, products)
        for regression, members in batch:
            if model == "flexible" and builder.is_simplified(members[0], regression.design):
                results |= {hypothesis: replace(results[hypothesis], simplified=True) for hypothesis in members}
    return results


def _test_residual_products(rows: Dataset, products: Sequence[ResidualProducts]) -> dict[Hypothesis, TestResult]:
    tasks = [Aggregation(b.fit.regression.missing_columns, b.compute_block_sums, b.element_count) for b in products]
    component_results: dict[Hypothesis, list[TestResult]] = defaultdict(list)
    for batch, totals in zip(products, run_aggregations(rows, tasks), strict=True):
        for (hypothesis, component), sums in zip(batch.components, batch.finalize_sums(*totals), strict=True):
            if result := component.run_test(batch.fit, sums):
                component_results[hypothesis].append(result)
    return {hypothesis: _combine_results(results) for hypothesis, results in component_results.items()}


def _combine_results(results: Sequence[TestResult]) -> TestResult:
    counts = Counter(result.shape for result in results)
    weights = [_SHAPE_WEIGHTS[f.shape or "straight"] / counts[f.shape] for f in results]
    p_values = [result.p or 0.0 for result in results]
    # Below 1e-12 the p-values are treated as tied, and the effect size breaks the tie.
    sort_keys = [(max((r.p or 0.0) / w, 1e-12), -abs(r.effect or 0)) for r, w in zip(results, weights, strict=True)]
    return replace(results[sort_keys.index(min(sort_keys))], p=combine_simes_p_values(p_values, weights))
