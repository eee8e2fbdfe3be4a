"""Estimates of the same effect by other methods, and with a minimal adjustment set."""

from collections.abc import Iterator
from math import isclose
from typing import Any, NamedTuple

import dagwright as dw
from dagwright.effects.registry import DEFAULT_ESTIMATOR, ESTIMATORS, list_methods
from dagwright.effects.results.effect import Effect
from dagwright.effects.specification.options import SURVEY_OPTIONS
from dagwright.errors import DagwrightError
from dagwright.present.report.request import ReportRequest

MAX_OPTIONAL_ANALYSIS_SIZE = 20_000
"""Above this sample size, matching and default benchmarks would dominate a report's run time."""

_MAIN_EFFECTS_LABEL = "main method, main effects only"
_ESTIMAND_OPTIONS = ("exposure", "outcome", "holding", "contrast", "target", "scale", "event")
_SHARED_OPTIONS = (*_ESTIMAND_OPTIONS, "counts", "weights", "cluster", *SURVEY_OPTIONS, "missing_data", "seed")


class Alternative(NamedTuple):
    name: str
    effect: Effect | None
    """None if the method does not apply to these data."""


def estimate_alternatives(request: ReportRequest, main_effect: Effect) -> Iterator[Alternative]:
    if main_effect.strategy != "adjustment" or not main_effect.controls:
        return
    for name, options in _generate_variants(request, main_effect):
        options |= {"horizon": horizon} if (horizon := getattr(main_effect, "horizon", None)) is not None else {}
        try:
            effect = dw.estimate(request.diagram, request.table, **request.select_options(*_SHARED_OPTIONS), **options)
        except DagwrightError:
            effect = None
        # In a small sample, the default models contain only main effects already.
        if effect is None or name != _MAIN_EFFECTS_LABEL or not isclose(effect.estimate, main_effect.estimate):
            yield Alternative(name, effect)


def _generate_variants(request: ReportRequest, main_effect: Effect) -> Iterator[tuple[str, dict[str, Any]]]:
    continuous_columns = {column.name for column in main_effect.columns if column.kind == "number"}
    model_options = request.select_options("outcome_model", "exposure_model")
    control_options = {"controls": request.options.get("controls", main_effect.controls)}
    methods = ["regression"] if continuous_columns & set(main_effect.exposure) else _list_adjustment_methods()
    is_inapplicable = {
        "stratify": bool(continuous_columns - {main_effect.outcome}),
        "matching": main_effect.n > MAX_OPTIONAL_ANALYSIS_SIZE,
    }
    for method in methods:
        if method != main_effect.method and not is_inapplicable.get(method):
            options = request.select_options(*ESTIMATORS[method].options)
            if method == "regression" and main_effect.target != "overlap":
                options.pop("exposure_model", None)
            yield ESTIMATORS[method].label, {"method": method, **control_options, **options}
    method_options = request.select_options(
        "method", *(name for name in ESTIMATORS[main_effect.method].options if not name.endswith("_model"))
    )
    if main_effect.method != "stratify" and not model_options and request.options.get("flexible", True):
        yield _MAIN_EFFECTS_LABEL, {**method_options, **control_options, "flexible": False}
    if main_effect.minimal is not None and main_effect.minimal != main_effect.controls:
        minimal_options = {"controls": main_effect.minimal, **request.select_options("flexible")}
        yield "main method, minimal adjustment set", method_options | minimal_options


def _list_adjustment_methods() -> list[str]:
    estimators = {
        name: ESTIMATORS[name] for name in list_methods() if ESTIMATORS[name].module != DEFAULT_ESTIMATOR.module
    }
    return [name for name, estimator in estimators.items() if hasattr(estimator.load_module(), "fit")]
