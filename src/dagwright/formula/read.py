"""The entry point for every supported representation of a regression model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dagwright.errors import FormulaError, format_list
from dagwright.formula.tree import Formula

_PARTS_BY_FIELD = {
    "restriction": "a sample restriction",
    "steps": "derived variables or sample restrictions",
    "instruments": "instruments",
    "offset": "an offset",
    "slopes": "absorbed slopes",
    "follow_up": "a survival time",
    "strata": "strata()",
    "random_effects": "random effects",
    "extra_clusters": "multiway clusters",
    "survey": "a survey design",
    "treatment": "teffects",
}


@dataclass(frozen=True, repr=False)
class Specification:
    """A named model."""

    name: str
    formula: Formula
    columns: Mapping[str, str] = field(default_factory=dict)
    """Nodes that represent other columns in this model than in the diagram."""

    @property
    def text(self) -> str:
        return self.formula.text

    @property
    def path(self) -> str | None:
        return self.formula.source.path if self.formula.source else None

    @property
    def line(self) -> int | None:
        return self.formula.source.line if self.formula.source else None

    def __repr__(self) -> str:
        return f"<{self.name}: {self.text}>"


def read_plain_formula(model: Any) -> Formula:
    """Read a model for a caller that uses only its terms, fixed effects, family, weights and single cluster."""
    formula = read_formula(model)
    if parts := [part for name, part in _PARTS_BY_FIELD.items() if getattr(formula, name)]:
        raise FormulaError(
            f"Only audit, regress and reanalyze support a model with {format_list(parts)}: {formula.text}"
        )
    if formula.refit_obstacles:
        raise FormulaError(" ".join(formula.refit_obstacles))
    return formula


def read_formula(model: Any) -> Formula:
    """Read a formula, a Stata command, an R call, or a fitted statsmodels or pyfixest model.

    A `family` or `errors` that Dagwright cannot fit is passed on under its own name, since an audit does not need it.
    A caller that fits the model must check both, and `refit_obstacles`.
    """
    formula = _convert_to_formula(model)
    outcome = formula.response.variables
    if set(outcome) <= set(formula.variables):
        raise FormulaError(f"{format_list(outcome)} is on both sides of the model: {formula.text}")
    return formula


def _convert_to_formula(model: Any) -> Formula:
    """The parsers are imported on first use, as most estimates have no formula."""
    from dagwright.formula.fitted import from_pyfixest, from_statsmodels
    from dagwright.formula.r.interpreter import is_model_call, parse_r_call
    from dagwright.formula.stata.commands import is_stata_command, parse_stata
    from dagwright.formula.wilkinson import parse_formula

    if isinstance(model, Formula):
        return model
    if isinstance(model, Specification):
        return model.formula
    if isinstance(model, str):
        if re.fullmatch(r"\S+\.(do|r|rmd|qmd|txt)", model, re.IGNORECASE) and "~" not in model:
            raise FormulaError(f"{model} looks like a file. Read it with dw.read_models(path), or with --models.")
        if is_model_call(model):
            return parse_r_call(model)
        # Stata writes "not" and "not equal" with ~ too.
        return (
            parse_formula(model) if re.search("~(?!=)", model) and not is_stata_command(model) else parse_stata(model)
        )
    if hasattr(model, "_fml"):
        return from_pyfixest(model)
    if hasattr(getattr(model, "model", None), "exog_names"):
        return from_statsmodels(model)
    raise FormulaError(
        "A model is a formula such as 'y ~ x + z', a Stata command, an R call, or a fitted statsmodels or "
        f"pyfixest model, not {type(model).__name__}."
    )
