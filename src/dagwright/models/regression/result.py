"""The public result of a regression."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dagwright.errors import DagwrightError, DataError, format_list, format_suggestions, require_choice
from dagwright.models.inference.wald import Estimate
from dagwright.models.regression.hazards import ProportionalHazards
from dagwright.models.regression.margins import compute_marginal_effects
from dagwright.models.regression.standardization import compute_standardizing_factors
from dagwright.models.regression.variance import RegressionVariance
from dagwright.result import Result, result_dataclass, to_json_value
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array

_RATIO_TITLES = {
    **dict.fromkeys(("logit", "clogit", "ologit"), "Odds ratios"),
    **dict.fromkeys(("poisson", "nbreg"), "Rate ratios"),
    "mlogit": "Relative risk ratios",
    **dict.fromkeys(("cloglog", "cox"), "Hazard ratios"),
}
_MARGINAL_SCALES = {"clogit": "the log odds of ", "cox": "the log hazard of ", "tobit": "the censored mean of "}


class _UnknownTermError(DataError, KeyError):
    __str__ = DataError.__str__


@result_dataclass
class Estimates(Result, Mapping[str, Estimate]):
    """A table of estimates, looked up by term."""

    _title: str
    _by_term: Mapping[str, Estimate]
    _notes: tuple[str, ...] = ()

    def __getitem__(self, term: str) -> Estimate:
        if term not in self._by_term:
            note = next((f" {note}" for note in self._notes if str(term) in note), None)
            hint = note or format_suggestions(str(term), self) or f" The terms are {format_list(self)}."
            raise _UnknownTermError(f"There is no estimate for {term!r}.{hint}")
        return self._by_term[term]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_term)

    def __len__(self) -> int:
        return len(self._by_term)

    def to_dict(self) -> dict[str, Any]:
        return {term: to_json_value(estimate) for term, estimate in self._by_term.items()}


def build_term_estimates(
    labels: Mapping[str, Any] | tuple[str, ...], values: Array, gradients: Array, variance: RegressionVariance
) -> dict[str, Estimate]:
    return dict(zip(labels, variance.build_estimates(values, gradients), strict=True)) if labels else {}


def exponentiate_estimate(estimate: Estimate) -> Estimate:
    with np.errstate(over="ignore"):
        ratio, low, high = np.exp([estimate.estimate, *estimate.interval]).tolist()
    return Estimate(estimate=ratio, se=ratio * estimate.se, interval=(low, high), p=estimate.p)


def format_marginal_effects_title(at: str, family: str, outcome: str) -> str:
    title = "Average marginal effects" if at == "average" else "Marginal effects at the means"
    return f"{title} on {_MARGINAL_SCALES.get(family, '')}{outcome}"


@result_dataclass
class Regression(Result):
    formula: str
    family: str
    errors: str
    """"robust", "model", "clustered", "hc0", "hc2" or "hc3"."""
    n: int
    clusters: int
    coefficients: Estimates
    """On the scale of the linear predictor, whatever the command prints."""
    ancillary: Estimates
    """The cutpoints of an ordered model, the alpha of a negative binomial or the sigma of a tobit."""
    proportional_hazards: ProportionalHazards | None = None
    """For a Cox model."""
    columns: tuple[Column, ...]
    notes: tuple[str, ...]
    _variance: RegressionVariance | None = None
    _marginal_variance: RegressionVariance | None = None
    """That of the fit that gives marginal effects. Both are None for `teffects`."""
    _imputations: tuple["Regression", ...] = ()
    """The fits that this one pools."""

    @property
    def ratios(self) -> Estimates | None:
        """The exponentiated coefficients, if they are odds, rate, relative risk or hazard ratios."""
        return self._exponentiate(_RATIO_TITLES[self.family]) if self.family in _RATIO_TITLES else None

    @property
    def displayed(self) -> Estimates | None:
        """The table that is printed in place of the coefficients, if the command or `show` asks for one."""
        display = self._variance and self._variance.formula.conventions.display
        if display == "exponentiated":
            return self.ratios or self._exponentiate("Exponentiated coefficients")
        if display == "standardized":
            return self.standardize_coefficients()
        return self.marginal_effects("means" if display == "marginal" else "average") if display else None

    def standardize_coefficients(self) -> Estimates:
        """Return a linear model's coefficients in standard deviations of the outcome per standard deviation."""
        if self._variance is None or self.family != "linear":
            raise DagwrightError(f"Only a linear model has standardised coefficients, and this one is {self.family}.")
        by_term = {}
        for term, factor in compute_standardizing_factors(self._variance).items():
            raw = self.coefficients[term]
            interval = (raw.interval[0] * factor, raw.interval[1] * factor)
            by_term[term] = Estimate(estimate=raw.estimate * factor, se=raw.se * factor, interval=interval, p=raw.p)
        return Estimates(_title="Standardised coefficients", _by_term=by_term, _notes=self.notes)

    def marginal_effects(self, at: str = "average", variables: str | list[str] | None = None) -> Estimates:
        """Return each variable's marginal effect on the predicted outcome, over all terms that contain it.

        `at` is "average" (over the rows) or "means". Standard errors use the delta method.
        """
        require_choice("at", at, ("average", "means"))
        if self._imputations:
            from dagwright.models.inference.pooling import pool_results

            return pool_results([fit.marginal_effects(at, variables) for fit in self._imputations])
        if (variance := self._marginal_variance) is None:
            return self.coefficients
        names = [variables] if isinstance(variables, str) else variables
        for name in names or ():
            require_choice("Each variable", name, variance.formula.variables)
        effects = compute_marginal_effects(variance.rows, variance.fit, variance.formula, at, names)
        return Estimates(
            _title=format_marginal_effects_title(at, variance.fit.family_name, variance.formula.response.label),
            _by_term=build_term_estimates(effects.labels, effects.values, effects.gradients, variance),
            _notes=self.notes,
        )

    def _exponentiate(self, title: str) -> Estimates:
        by_term = {term: exponentiate_estimate(estimate) for term, estimate in self.coefficients.items()}
        return Estimates(_title=title, _by_term=by_term, _notes=self.notes)


@result_dataclass
class Regressions(Result):
    """Several regressions side by side, looked up by name or index."""

    models: Mapping[str, Regression]
    skipped: Mapping[str, str]
    """The models of a script that could not be fitted, each with the reason."""

    def __iter__(self) -> Iterator[Regression]:
        return iter(self.models.values())

    def __len__(self) -> int:
        return len(self.models)

    def __getitem__(self, key: int | str) -> Regression:
        if isinstance(key, int):
            return list(self)[key]
        if key not in self.models:
            raise DagwrightError(self.skipped.get(key, f"There is no model {key!r}, only {format_list(self.models)}."))
        return self.models[key]
