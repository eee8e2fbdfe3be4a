"""The estimators. Python, the command line, the editor and the report all read this registry."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any


@dataclass(frozen=True)
class Estimator:
    """An entry of the registry. Its `module` is imported on first use, and defines:

    - `fit(problem)`, if it works from an adjustment set, or else `build_plan(query)`;
    - optionally `validate(query)`, which rejects a query before any row is read;
    - `SUPPORTS_CENSORING = False`, if `fit` cannot use censoring weights.
    """

    name: str
    label: str
    citation: str | None = None
    module: str | None = None
    """Relative to `effects.estimators`. None for a method that a result can report, but a user cannot select."""
    options: tuple[str, ...] = ()
    """The model options that it uses."""

    def load_module(self) -> ModuleType:
        return import_module(f"dagwright.effects.estimators.{self.module}")


_OUTCOME = ("outcome_model", "family", "flexible")
_EXPOSURE = ("exposure_model", "clip", "flexible")
_MATCHING = (*_OUTCOME, "exposure_model", "match_on", "neighbours", "caliper")
_ANY_MODEL = (*_OUTCOME, *_EXPOSURE, "mediator_model")
_REGRESSION = (*_OUTCOME, "exposure_model", "mediator_model")

DEFAULT_ESTIMATOR = Estimator("", "the default method", None, "adjustment.default", _ANY_MODEL)
_ENTRIES = (
    Estimator("stratify", "nonparametric standardisation (stratification)", "Pearl 1995", "adjustment.stratify"),
    Estimator(
        "regression", "regression standardisation", "Hernán and Robins 2020", "adjustment.regression", _REGRESSION
    ),
    Estimator("ipw", "inverse probability weighting", "Hernán and Robins 2020", "adjustment.ipw", _EXPOSURE),
    Estimator(
        "aipw",
        "augmented inverse probability weighting (AIPW)",
        "Robins et al. 1994",
        "adjustment.aipw",
        _OUTCOME + _EXPOSURE,
    ),
    Estimator(
        "ipwra", "inverse-probability-weighted regression", "Wooldridge 2007", "adjustment.ipwra", _OUTCOME + _EXPOSURE
    ),
    Estimator("matching", "nearest-neighbour matching", "Abadie and Imbens 2006", "matching.estimator", _MATCHING),
    Estimator(
        "iv",
        "two-stage least squares",
        "Angrist et al. 1996",
        "instrumental.estimator",
        (*_OUTCOME, "instruments", "jackknife"),
    ),
    Estimator(
        "msm", "a marginal structural model", "Robins et al. 2000", "longitudinal.estimator", (*_OUTCOME, "clip")
    ),
    Estimator("formula", "the identified formula", None, "adjustment.default", _ANY_MODEL),
    Estimator("logit", "a logistic regression"),
    Estimator("conditional logit", "conditional logistic regression", "Breslow and Day 1980"),
    Estimator("partially linear", "double machine learning", "Chernozhukov et al. 2018"),
    Estimator("front-door", "the front-door formula"),
    Estimator("g-formula", "the g-formula, by sequential regression"),
    Estimator("mediation", "the mediation formula"),
)
ESTIMATORS = {estimator.name: estimator for estimator in _ENTRIES}
UJIVE = Estimator("iv", "the unbiased jackknife instrumental variable estimator (UJIVE)", "Kolesár 2013")


def list_methods() -> tuple[str, ...]:
    """Return the values that the `method` option takes."""
    return tuple(name for name, estimator in ESTIMATORS.items() if estimator.module)


def get_estimator(result: Any) -> Estimator:
    """Return the entry that describes how `result` was estimated. The method "iv" has two."""
    return UJIVE if getattr(getattr(result, "details", None), "jackknife", None) else ESTIMATORS[result.method]
