"""The terms of the covariates in an instrumental variable model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from dagwright.effects.specification.spec import EstimationSpec
from dagwright.formula.tree import Formula, Variable
from dagwright.models.design.binding import bind_formula
from dagwright.models.design.design import Design
from dagwright.models.design.main_effects import build_main_effect
from dagwright.models.design.matrix_builder import Term
from dagwright.models.families.glm import LINEAR
from dagwright.models.selection.bases import FactorBasis, format_product
from dagwright.models.selection.default_design import ModelRequest, select_scores
from dagwright.models.selection.terms import SELECTED
from dagwright.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Covariates:
    design: Design
    crossed: tuple[str, ...] = ()
    """Columns with a fixed effect for each combination of their values, beside the terms of `design`."""

    def drop_variables(self, rows: Dataset, names: Collection[str]) -> "Covariates":
        return Covariates(self.design.drop_variables(rows, names), tuple(n for n in self.crossed if n not in names))


def build_covariate_design(rows: Dataset, spec: EstimationSpec, instruments: Sequence[str]) -> tuple[Design, str]:
    """Build a design of the covariate terms, followed by a main effect for each instrument.

    A covariate that the user's formula lacks is added, since identification depends on it.
    """
    formula = spec.options.outcome_model
    if isinstance(formula, Formula):
        terms = (t for t in formula.terms if t[0].expression != Variable(spec.estimand.exposures[0]))
        controls, description = bind_formula(replace(formula, terms=tuple(terms)), rows), formula.text
    else:
        covariate_terms, description = _select_covariate_terms(rows, spec, instruments)
        controls = Design.from_terms(rows, covariate_terms)
    missing_controls = [name for name in spec.controls if name not in controls.variables]
    main_effects = [(build_main_effect(rows.columns[name]),) for name in (*missing_controls, *instruments)]
    fixed_effects = [factor.names for factor in controls.factors if factor.names]
    design = Design.from_terms(rows, [*controls.terms, *main_effects], fixed_effects, last_variables=instruments)
    return design, f"linear, {description}"


def _select_covariate_terms(rows: Dataset, spec: EstimationSpec, instruments: Sequence[str]) -> tuple[list[Term], str]:
    """Return main effects, the instruments' scores, and each term selected for instruments, exposure or outcome.

    None is penalised. This is post-double-selection (Belloni, Chernozhukov and Hansen 2014).
    """
    terms: list[Term] = [(build_main_effect(rows.columns[name]),) for name in spec.controls]
    if not (spec.options.flexible and spec.controls):
        return terms, "main effects"
    scores = [score for name in instruments for score in select_scores(rows, name, spec.controls)]
    models = [score.model for score in (*scores, *select_scores(rows, spec.estimand.exposures[0], spec.controls))]
    request = ModelRequest(response=spec.outcome.get_values, family=LINEAR, controls=spec.controls)
    models.append(request.select_terms(rows).model)
    products = sorted({product for model in models for product in model.get_terms(SELECTED)})
    terms += [tuple(FactorBasis(rows.columns[f.column], f, None) for f in product) for product in products]
    description = ", ".join(dict.fromkeys(["main effects", *(score.labels[0] for score in scores)]))
    selected = ", ".join(format_product(product, rows.columns) for product in products)
    return [*terms, *((score,) for score in scores)], description + f"; selected: {selected}" * bool(products)
