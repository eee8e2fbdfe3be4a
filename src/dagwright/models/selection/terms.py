"""The description of a selected model: basis terms and a diagonal penalty.

Every term is a function of one row, so a basis can be evaluated on any block of rows and at
counterfactual values of the exposure.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from dagwright.tables.dataset import Array

SelectionFamily = Literal["gaussian", "binomial"]
FactorKind = Literal["power", "hinge_above", "hinge_below", "step_above", "step_below", "level", "other_levels"]


class TermFactor(NamedTuple):
    """A function of one column. `location` is its centre, knot, threshold or level code."""

    column: str
    kind: FactorKind
    location: float
    exponent: int = 1


# Groups whose penalty is fixed. Every other group's penalty is estimated.
REQUIRED, SELECTED = "required", "selected"

# A product of factors in sorted order. The empty product is the intercept.
Product = tuple[TermFactor, ...]


def multiply_factors(*factors: TermFactor) -> Product:
    return tuple(sorted(factors))


def remove_factor(term: Product, index: int) -> Product:
    return term[:index] + term[index + 1 :]


def evaluate_factor(factor: TermFactor, values: Array) -> Array:
    offsets = values - factor.location
    match factor.kind:
        case "power":
            return offsets if factor.exponent == 1 else offsets * offsets ** (factor.exponent - 1)
        case "hinge_above":
            return np.maximum(offsets, 0.0)
        case "hinge_below":
            return np.maximum(-offsets, 0.0)
        case "step_above":
            return (offsets > 0).astype(float)
        case "step_below":
            return (offsets <= 0).astype(float)
        case "level":
            return np.asarray((offsets == 0).astype(float))
        case "other_levels":
            return np.asarray((offsets != 0).astype(float))


class TermEvaluator:
    """Evaluates terms on one block of rows, computing each distinct factor once."""

    def __init__(self, columns: Mapping[str, Array], row_count: int) -> None:
        self._columns = columns
        self._row_count = row_count
        self._factor_values: dict[TermFactor, Array] = {}

    def evaluate_terms(self, terms: Sequence[Product]) -> Array:
        """Return an array of shape (term count, row count), so that each term is contiguous."""
        result = np.empty((len(terms), self._row_count))
        for output, term in zip(result, terms, strict=True):
            if len(term) < 2:
                output[:] = self._get_factor_values(term[0]) if term else 1.0
                continue
            np.multiply(self._get_factor_values(term[0]), self._get_factor_values(term[1]), output)
            for factor in term[2:]:
                output *= self._get_factor_values(factor)
        return result

    def retain_factors(self, terms: Iterable[Product]) -> None:
        """Bound the cache by evicting the factors that `terms` do not use."""
        used = {factor for term in terms for factor in term}
        self._factor_values = {key: values for key, values in self._factor_values.items() if key in used}

    def _get_factor_values(self, factor: TermFactor) -> Array:
        if (values := self._factor_values.get(factor)) is None:
            values = self._factor_values[factor] = evaluate_factor(factor, self._columns[factor.column])
        return values


@dataclass(frozen=True)
class SelectedModel:
    """A penalised GLM, ready to fit.

    Design column j is `(terms[j] - centres[j]) / scales[j]`; column 0 is the intercept. The fit
    minimises `sum(weight * unit deviance) + sum(penalties * coefficients**2)`, with weights as
    `sample.normalize_weights` scales them. `groups[j]` says why term j is in the model.
    `coefficients` are those of the selection sample, and `bounds` the ranges of its numeric covariates.
    """

    family: SelectionFamily
    terms: tuple[Product, ...]
    groups: tuple[str, ...]
    centres: Array
    scales: Array
    penalties: Array
    coefficients: Array
    bounds: Mapping[str, tuple[float, float]]
    dispersion: float
    effective_size: float

    def predict_linear(self, columns: Mapping[str, Array], row_count: int) -> Array:
        evaluator, slopes = TermEvaluator(columns, row_count), self.coefficients / self.scales
        predictor: Array = slopes @ evaluator.evaluate_terms(self.terms) - slopes @ self.centres
        return predictor

    def relax_penalties(self, divisor: float) -> "SelectedModel":
        """Undersmooth: divide the estimated penalties, which are tuned for prediction, by `divisor`."""
        is_fixed = [group in (REQUIRED, SELECTED) for group in self.groups]
        return replace(self, penalties=np.where(is_fixed, self.penalties, self.penalties / divisor))

    def merge_terms(self, other: "SelectedModel") -> "SelectedModel":
        """Return the union of the terms of two models of the same rows, with the smaller penalties and no fit."""
        entries = [
            entry
            for m in (self, other)
            for entry in zip(m.terms, m.groups, m.centres, m.scales, m.penalties, strict=True)
        ]
        by_term = {entry[0]: entry for entry in sorted(entries, key=lambda entry: -entry[-1])}
        terms, groups, *columns = zip(*by_term.values(), strict=True)
        centres, scales, penalties = map(np.array, columns)
        return replace(
            self,
            terms=terms,
            groups=groups,
            centres=centres,
            scales=scales,
            penalties=penalties,
            coefficients=0 * scales,
        )

    def get_terms(self, group: str) -> list[Product]:
        return [term for term, each in zip(self.terms, self.groups, strict=True) if each == group]
