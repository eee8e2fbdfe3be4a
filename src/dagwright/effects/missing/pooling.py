"""Run an analysis on each imputation, and pool its results."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from dagwright.effects.missing.interface import Analysis
from dagwright.effects.results.effect import Bootstrap, Effect, HeterogeneityTest
from dagwright.effects.results.instrumental import InstrumentSummary
from dagwright.effects.results.missing_data import MissingData
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import NoOverlapError
from dagwright.models.inference.pooling import compute_missing_information, pool_results, pool_wald_p_values
from dagwright.models.inference.wald import Estimate
from dagwright.models.selection.reuse import reuse_selections
from dagwright.tables.progress import track_progress


def analyze_imputations(
    analysis: Analysis, queries: Sequence[EffectQuery], selections: dict[Hashable, Any], first_result: Any
) -> list[Any]:
    """Return the results of `queries`, after `first_result`, less a minority that fail the check of positivity."""
    results, errors = [first_result], []
    for query in track_progress(queries, "Imputations", len(queries)):
        try:
            with reuse_selections(selections):
                result = analysis(omit_bootstrap(query))
        except NoOverlapError as error:
            errors.append(error)
        else:
            results.append(replace(result, _analysis=None) if isinstance(result, Effect) else result)
    if len(errors) >= len(results):
        raise errors[0]
    if errors:
        note = f"{len(errors)} of {len(queries) + 1} imputations violate positivity, and are left out."
        results[0] = replace(first_result, notes=(note, *first_result.notes))
    return results


def omit_bootstrap(query: EffectQuery) -> EffectQuery:
    return replace(query, options=replace(query.options, bootstrap=0))


def get_main_estimate(result: Any) -> Estimate | None:
    """Return an effect's first contrast or a mediation's indirect effect; None for a curve or a distribution."""
    main = getattr(result, "indirect", result)
    return (
        Estimate(**{name: getattr(main, name) for name in Estimate.__dataclass_fields__})
        if (isinstance(main, Estimate))
        else None
    )


def pool_analyses(results: Sequence[Any], summary: MissingData) -> Any:
    pooled, estimates = pool_results(results), list(filter(None, map(get_main_estimate, results)))
    information = compute_missing_information(estimates) if estimates else None
    changes: dict[str, Any] = {
        "missing_data": replace(summary, imputations=len(results), missing_information=information),
        "notes": results[0].notes,
    }
    if (bootstrap := getattr(results[0], "bootstrap", None)) and (main := get_main_estimate(pooled)):
        changes["bootstrap"] = _widen_bootstrap(bootstrap, estimates[0], main, information or 0)
    if isinstance(pooled, Effect):
        tests = zip(pooled.variation, *(result.variation for result in results), strict=True)
        changes["variation"] = tuple(_pool_heterogeneity_test(test, each) for test, *each in tests)
        if pooled.event is not None:
            limits = ((max(mean.interval[0], 0.0), min(mean.interval[1], 1.0)) for mean in pooled.means)
            changes["means"] = tuple(replace(m, interval=i) for m, i in zip(pooled.means, limits, strict=True))
        if isinstance(details := pooled.details, InstrumentSummary):
            groups = tuple(map(_set_confidence_set, details.groups, pooled.groups))
            changes["details"] = replace(_set_confidence_set(details, pooled), groups=groups)
    return replace(pooled, **changes)


def _pool_heterogeneity_test(pooled: HeterogeneityTest, tests: Sequence[HeterogeneityTest]) -> HeterogeneityTest:
    if len(pooled.differences) == 1:
        return replace(pooled, p=pooled.differences[0].p)
    return replace(pooled, p=pool_wald_p_values([test.p for test in tests], len(pooled.differences)))


def _set_confidence_set(summary: InstrumentSummary, contrast: Estimate) -> InstrumentSummary:
    return replace(summary, anderson_rubin=(contrast.interval,))


def _widen_bootstrap(bootstrap: Bootstrap, first: Estimate, pooled: Estimate, information: float) -> Bootstrap:
    """The bootstrap resamples the first imputation, so it lacks the variance between imputations."""
    factor = 1 / math.sqrt(max(1 - information, 1e-12))
    lower, upper = (pooled.estimate + factor * (limit - first.estimate) for limit in bootstrap.interval)
    return replace(bootstrap, se=bootstrap.se * factor, interval=(lower, upper))
