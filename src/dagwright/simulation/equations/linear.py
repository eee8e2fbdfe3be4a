"""Equations with an additive predictor: linear, logistic and probit."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from dagwright.errors import DagwrightError
from dagwright.simulation.equations.base import (
    ContinuousEquation,
    DiscreteEquation,
    Equation,
    ValueArray,
    VariableValues,
    to_level,
    to_number,
    to_sorted_levels,
)
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

Coefficients = Mapping[Any, float | Mapping[Any, float]]


class Term(NamedTuple):
    """A product of variables. With `levels`, the last variable's level selects the coefficient instead."""

    names: tuple[str, ...]
    coefficients: tuple[float, ...]
    levels: tuple[Level, ...] = ()

    def compute_values(self, variable_values: VariableValues) -> Array:
        factors = self.names[:-1] if self.levels else self.names
        product: Any = self.coefficients[0]
        if self.levels:
            level_indices = variable_values[self.names[-1]].get_level_indices(self.levels)
            product = np.array([*self.coefficients, 0.0]).take(level_indices)
        for name in factors:
            if variable_values[name].labels:
                example = f"{{{name!r}: {{{variable_values[name].labels[-1]!r}: 0.5}}}}"
                raise DagwrightError(f"{name} is text, so it needs a coefficient for each level, such as {example}.")
            product = product * variable_values[name].data
        return np.asarray(product)


def _parse_term(key: Any, coefficient: object) -> Term:
    names = tuple(part.strip() for part in key.split(":")) if isinstance(key, str) else key
    if not (isinstance(names, tuple) and names and all(isinstance(n, str) for n in names)):
        raise DagwrightError(f"A coefficient is keyed by a name, such as 'x' or 'x:z': not {key!r}.")
    description = f"The coefficient of {':'.join(names)}"
    if not isinstance(coefficient, Mapping) or not coefficient:
        return Term(names, (to_number(coefficient, description),))
    by_level = {to_level(level, description): to_number(c, description) for level, c in coefficient.items()}
    levels = to_sorted_levels(by_level, description)
    return Term(names, tuple(by_level[level] for level in levels), levels)


class AdditiveEquation(Equation):
    """An intercept plus terms: `{"x": 2, "x:z": 0.5, "region": {"south": -1}}`."""

    def __init__(self, coefficients: Coefficients | None = None, *, intercept: float = 0) -> None:
        if not isinstance(coefficients, Mapping | None):
            raise DagwrightError(f"Coefficients are given by name, such as {{'x': 2}}, not as {coefficients!r}.")
        terms = (_parse_term(key, value) for key, value in (coefficients or {}).items())
        self.terms = tuple(sorted(terms, key=lambda term: term.names))
        self.intercept = to_number(intercept, "The intercept")
        self.inputs = tuple(sorted({name for term in self.terms for name in term.names}))

    def compute_predictor(self, variable_values: VariableValues, size: int) -> Array:
        predictor = np.full(size, self.intercept)
        for term in self.terms:
            predictor += term.compute_values(variable_values)
        return predictor

    def get_referenced_levels(self) -> Mapping[str, tuple[Level, ...]]:
        referenced_levels: dict[str, tuple[Level, ...]] = {}
        for term in self.terms:
            if term.levels:
                referenced_levels[term.names[-1]] = referenced_levels.get(term.names[-1], ()) + term.levels
        return referenced_levels

    def _format_predictor(self) -> str:
        parts = [f"{self.intercept:.4g}"] if self.intercept or not self.terms else []
        for term in self.terms:
            suffixes = [f"[{level}]" for level in term.levels] or [""]
            for coefficient, suffix in zip(term.coefficients, suffixes, strict=True):
                sign = ("- " if coefficient < 0 else "+ ") if parts else "-" * (coefficient < 0)
                parts.append(f"{sign}{abs(coefficient):.4g} {':'.join(term.names)}{suffix}")
        return " ".join(parts)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self}>"


class Linear(AdditiveEquation, ContinuousEquation):
    """The intercept, plus the terms, plus a normal error with standard deviation `sd`."""

    def __init__(self, coefficients: Coefficients | None = None, *, intercept: float = 0, sd: float = 1) -> None:
        super().__init__(coefficients, intercept=intercept)
        self.sd = to_number(sd, "sd")
        if self.sd < 0:
            raise DagwrightError(f"sd cannot be negative, but it is {sd}.")
        self.noise_kind = "normal" if self.sd else None

    def __str__(self) -> str:
        return self._format_predictor() + self._format_error_term()


class Logistic(AdditiveEquation, DiscreteEquation):
    """1 with probability 1 / (1 + exp(-(intercept + terms))), else 0."""

    levels = (0, 1)

    def compute_probabilities(self, variable_values: VariableValues, size: int) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(1 / (1 + np.exp(np.outer(self.compute_predictor(variable_values, size), (1, -1)))))

    def compute_values(self, variable_values: VariableValues, noise: Array, size: int) -> ValueArray:
        odds = np.exp(np.minimum(self.compute_predictor(variable_values, size), 700))
        return ValueArray((noise * (1 + odds) >= 1).astype(np.int64))

    def __str__(self) -> str:
        return f"1 with probability logistic({self._format_predictor()})"


class Probit(AdditiveEquation, DiscreteEquation):
    """1 if the intercept, plus the terms, plus a standard normal error is above 0, else 0."""

    levels = (0, 1)
    noise_kind = "normal"

    def compute_probabilities(self, variable_values: VariableValues, size: int) -> Array:
        from scipy.special import ndtr

        return np.asarray(ndtr(np.outer(self.compute_predictor(variable_values, size), (-1, 1))))

    def compute_values(self, variable_values: VariableValues, noise: Array, size: int) -> ValueArray:
        return ValueArray((self.compute_predictor(variable_values, size) + noise > 0).astype(np.int64))

    def __str__(self) -> str:
        return f"1 with probability Φ({self._format_predictor()})"
