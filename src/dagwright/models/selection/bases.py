"""Selected terms as columns of a design, and as text."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dagwright.models.design.bases import Basis
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.expressions import ColumnSource
from dagwright.models.selection.terms import REQUIRED, SELECTED, Product, SelectedModel, TermFactor, evaluate_factor
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array

_MAX_LOG_ODDS = 5


@dataclass(frozen=True, eq=False)
class FactorBasis(Basis):
    column: Column
    factor: TermFactor
    bounds: tuple[float, float] | None
    """The range of the selection sample, beyond which a polynomial is held constant."""
    column_count = 1

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return (format_factor(self.factor, self.column),)

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.column.name,)

    def build_columns(self, source: ColumnSource) -> Array:
        values = np.atleast_1d(source.values[self.column.name])
        return evaluate_factor(self.factor, values.clip(*self.bounds) if self.bounds else values)[None]

    def compute_derivatives(self, source: ColumnSource, variable: str) -> Array:
        """Only a power or a hinge is offered for a variable whose slope is needed."""
        _, kind, location, exponent = self.factor
        offsets = np.atleast_2d(source.values[variable]) - location
        if kind == "power":
            return np.asarray(exponent * offsets ** (exponent - 1))
        return np.asarray(np.heaviside(offsets, 0.5) - (kind == "hinge_below"))


@dataclass(frozen=True, eq=False)
class ScoreBasis(Basis):
    """The linear predictor of a model of an exposure: a propensity score, on the log-odds scale if it is discrete."""

    name: str
    model: SelectedModel
    column_count = 1

    @property
    def labels(self) -> tuple[str, ...]:
        return (f"the {'propensity score' if self.model.family == 'binomial' else 'predicted value'} of {self.name}",)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(factor.column for term in self.model.terms for factor in term))

    def build_columns(self, source: ColumnSource) -> Array:
        predictor = self.model.predict_linear(source.values, source.size)[None]
        return predictor.clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS) if self.model.family == "binomial" else predictor


def format_factor(factor: TermFactor, column: Column) -> str:
    name = column.name
    location = np.format_float_positional(factor.location, 5, fractional=False, trim="-")
    if factor.kind in ("level", "other_levels"):
        is_number = column.kind == "number"
        level = (
            f"{name} = {location}" if is_number else CrossClassification((column,)).describe_cell(int(factor.location))
        )
        return f"[{level}]" if factor.kind == "level" else f"[not {level}]"
    return {
        "power": name,
        "hinge_above": f"max({name} - {location}, 0)".replace("- -", "+ "),
        "hinge_below": f"max({location} - {name}, 0)",
        "step_above": f"[{name} > {location}]",
        "step_below": f"[{name} <= {location}]",
    }[factor.kind]


def format_product(product: Product, columns: Mapping[str, Column]) -> str:
    exponents = Counter[TermFactor]()
    for factor in product:
        exponents[factor._replace(exponent=1)] += factor.exponent
    factors = ((format_factor(factor, columns[factor.column]), exponent) for factor, exponent in exponents.items())
    return " × ".join(text + f"^{exponent}" * (exponent > 1) for text, exponent in factors)


def describe_selection(model: SelectedModel, columns: Mapping[str, Column]) -> list[str]:
    """Return a phrase for the selected terms, and one for the groups of shrunken terms."""
    terms = (format_product(product, columns) for product in model.get_terms(SELECTED))
    groups = (group for group in dict.fromkeys(model.groups) if group not in (REQUIRED, SELECTED))
    phrases = {"selected": ", ".join(sorted(terms)), "shrunken": ", ".join(groups)}
    return [f"{kind}: {text}" for kind, text in phrases.items() if text]
