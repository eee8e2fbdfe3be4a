"""Fitting a structural model to data, one variable at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Any

import numpy as np

from dagwright.diagram.model import Diagram
from dagwright.effects.specification.follow_up import find_time_to_event_nodes
from dagwright.errors import DataError, DiagramError, NotSupportedError, format_list, format_suggestions, require_choice
from dagwright.formula.read import read_plain_formula
from dagwright.formula.tree import Factor, Formula, Variable
from dagwright.models.design.binding import bind_formula, build_response_function, get_categorical_names
from dagwright.models.design.block_context import BlockContext
from dagwright.models.families.glm import LINEAR, get_family
from dagwright.models.fitting.fitted_model import FittedGLM
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.fitting.multinomial import FittedMultinomial, fit_multinomial
from dagwright.reasoning.graph.derived import latent_projection
from dagwright.simulation.equations.assembly import NodeColumns, build_system, get_node_columns
from dagwright.simulation.equations.base import Equation
from dagwright.simulation.equations.linear import Linear, Logistic, Probit
from dagwright.simulation.equations.probability_table import ProbabilityTable
from dagwright.simulation.equations.system import EquationSystem, annotate_equation_errors
from dagwright.simulation.fitting.error_correlation import estimate_error_correlation
from dagwright.simulation.fitting.fitted_equations import (
    FittedContinuousEquation,
    FittedDiscreteEquation,
    extract_main_effects,
    get_sample_levels,
)
from dagwright.tables.dataset import Array, Block, Dataset
from dagwright.tables.io.read import read_data
from dagwright.tables.progress import track_progress

MIN_TABLE_ROW_OBSERVATIONS = 5
MAX_TABLE_ROWS = 10_000


def fit_system(
    original_diagram: Diagram,
    data: Any,
    formulas: str | Sequence[str],
    family: str,
    counts: str | None,
    weights: str | None,
) -> tuple[EquationSystem, tuple[str, ...]]:
    require_choice("family", family, ("logit", "probit"))
    diagram = _project_for_fitting(original_diagram)
    columns = get_node_columns(diagram)
    inputs = {
        name: [*sorted(c for parent in diagram.parents(node) for c in columns[parent]), *names[:index]]
        for node, names in columns.items()
        for index, name in enumerate(names)
    }
    formula_by_response = _key_by_response(formulas, inputs)
    categorical = [c.name for node in columns for c in diagram.columns(node) if c.categorical]
    categorical += [name for formula in formula_by_response.values() for name in get_categorical_names(formula)]
    table = read_data(data, expected=inputs)
    if censored := [node for node in find_time_to_event_nodes(original_diagram, table) if node in columns]:
        raise NotSupportedError(
            f"{censored[0]} is a time to event, and an equation for its status would ignore censoring. Remove the "
            "node, or use estimate for its risk over time."
        )
    if not formula_by_response:
        categorical += table.find_key_columns(inputs)
    rows = table.load_dataset(inputs, categorical=categorical, counts=counts, weights=weights)
    equations, collinear_groups = dict[str, Equation](), set[frozenset[str]]()
    for name in track_progress(inputs, "Fitting equations", len(inputs)):
        with annotate_equation_errors(name):
            if name not in formula_by_response and (equation := _fit_probability_table(rows, name, inputs[name])):
                equations[name] = equation
                continue
            formula = formula_by_response.get(name) or _build_main_effects_formula(name, inputs[name])
            fit = _fit_regression(rows, name, formula, family)
            equations[name] = _build_equation(rows, name, fit, formula, is_additive=name not in formula_by_response)
            collinear_groups.update(_find_collinear_groups(fit))
    correlations = {
        pair: estimate_error_correlation(rows, {name: equations[name] for name in pair})
        for first_node, second_node in diagram.bidirected
        for pair in product(columns[first_node], columns[second_node])
    }
    system = build_system(diagram, equations, correlations, {})
    siblings = (pair for names in columns.values() for pair in combinations(names, 2))
    associations = frozenset((a, b) for a, b in siblings if a in equations[b].inputs)
    system = replace(system, associations=associations, collinear_groups=frozenset(collinear_groups))
    return system, _build_notes(original_diagram, columns, rows)


def _project_for_fitting(original_diagram: Diagram) -> Diagram:
    """Return the latent projection. Raise if a regression on the parents would be biased."""
    get_node_columns(original_diagram)
    if original_diagram.selected:
        raise NotSupportedError(
            f"The data contain only units selected on {format_list(original_diagram.selected)}, so they cannot "
            "identify the population's equations. Write the equations yourself."
        )
    diagram = latent_projection(original_diagram)
    for pair in diagram.bidirected:
        for cause, effect in (pair, pair[::-1]):
            if cause in diagram.ancestors(effect):
                raise NotSupportedError(
                    f"{cause} causes {effect}, and they share an unmeasured confounder, so regressing "
                    f"{effect} on its parents would be biased. Write the equations yourself."
                )
    return diagram


def _key_by_response(formulas: str | Sequence[str], inputs: Mapping[str, Sequence[str]]) -> dict[str, Formula]:
    formula_by_response: dict[str, Formula] = {}
    for formula in map(read_plain_formula, [formulas] if isinstance(formulas, str) else formulas):
        name = formula.response.variables[0]
        if not isinstance(formula.response.expression, Variable) or name not in inputs:
            hint = format_suggestions(name, inputs)
            raise DiagramError(
                f"The left-hand side of {formula.text} must be one measured variable of the diagram.{hint}"
            )
        if formula_by_response.setdefault(name, formula) is not formula:
            raise DiagramError(f"There are two formulas for {name}. Give one.")
        if formula.family or formula.weights or formula.counts:
            raise NotSupportedError(f"Write {formula.text} as a plain formula, such as y ~ x + z.")
        if non_parents := [variable for variable in formula.variables if variable not in inputs[name]]:
            raise DiagramError(
                f"The formula for {name} uses {format_list(non_parents)}, but its parents are "
                f"{format_list(inputs[name]) or 'none'}. Add the edge, or remove the term."
            )
    return formula_by_response


def _build_main_effects_formula(name: str, inputs: Sequence[str]) -> Formula:
    terms = tuple((Factor(parent, Variable(parent)),) for parent in inputs)
    return Formula(f"{name} ~ {' + '.join(inputs) or 1}", Factor(name, Variable(name)), terms)


def _fit_regression(rows: Dataset, name: str, formula: Formula, family: str) -> FittedGLM | FittedMultinomial:
    response_column, design = rows.columns[name], bind_formula(formula, rows)
    if response_column.kind == "category":
        return fit_multinomial(rows, design, lambda context: context[name], len(response_column.levels))
    glm_family = LINEAR if response_column.kind == "number" else get_family(family, binary=True)
    response = build_response_function(formula.response, rows.columns, as_event=True)
    return fit_glm(rows, design, glm_family, response, name=name, allow_separation=True)


def _build_equation(
    rows: Dataset, name: str, fit: FittedGLM | FittedMultinomial, formula: Formula, *, is_additive: bool
) -> Equation:
    """Prefer the public equation classes: they print their coefficients and support exact moments."""
    response, parents = rows.columns[name], [rows.columns[parent] for parent in formula.variables]
    if isinstance(fit, FittedGLM) and response.kind == "number":
        sd = _compute_residual_sd(rows, fit)
        if not is_additive:
            return FittedContinuousEquation(fit, parents, sd, formula.text)
        coefficients, intercept = extract_main_effects(fit, parents)
        return Linear(coefficients, intercept=intercept, sd=sd)
    is_binary = get_sample_levels(response) == (0, 1)
    if isinstance(fit, FittedGLM) and is_additive and is_binary and not fit.separated_cells.tables:
        coefficients, intercept = extract_main_effects(fit, parents)
        equation_class = Logistic if fit.family.name == "logit" else Probit
        return equation_class(coefficients, intercept=intercept)
    return FittedDiscreteEquation(fit, parents, response, formula.text)


def _find_collinear_groups(fit: FittedGLM | FittedMultinomial) -> Iterator[frozenset[str]]:
    design = fit.design
    dropped = [p for p in fit.solver.dropped_indices.tolist() if p < design.parameter_count]
    for column in (p for p in dropped if p < design.dense_column_count):
        indices = [column, *fit.solver.find_collinear_parameters(column)]
        names = frozenset(n for p in indices for n in design.get_parameter_variables(p % design.parameter_count))
        if len(names) > 1:
            yield names
    # Each factor after the first loses one level to the intercept. More dropped levels imply nested factors.
    dropped_level_count = sum(p >= design.dense_column_count for p in dropped)
    if not fit.separated_cells.tables and dropped_level_count >= len(design.factors) > 1:
        yield frozenset(name for factor in design.factors for name in factor.names)


def _fit_probability_table(rows: Dataset, name: str, inputs: Sequence[str]) -> ProbabilityTable | None:
    """Return the observed proportions, or None if a variable is continuous or the table is too sparse or too large."""
    names = [*inputs, name]
    levels = [get_sample_levels(rows.columns[variable]) for variable in names]
    shape = tuple(map(len, levels))
    if not all(shape) or math.prod(shape[:-1]) > MAX_TABLE_ROWS:
        return None

    def summarise_block(block: Block) -> list[Array]:
        cells = np.ravel_multi_index([block.values[variable] for variable in names], shape)
        return [np.bincount(cells, w, math.prod(shape)) for w in (block.counts, block.total_weight)]

    counts, total_weight = (np.reshape(sums, (-1, shape[-1])) for sums in rows.map_reduce(summarise_block))
    if inputs and (counts.sum(axis=1).min() < MIN_TABLE_ROW_OBSERVATIONS or not total_weight.any(axis=1).all()):
        return None
    proportions = [dict(zip(levels[-1], row / row.sum(), strict=True)) for row in total_weight]
    if not inputs:
        return ProbabilityTable(proportions[0])
    return ProbabilityTable(dict(zip(product(*levels[:-1]), proportions, strict=True)), given=inputs)


def _compute_residual_sd(rows: Dataset, fit: FittedGLM) -> float:
    if rows.n <= fit.solver.rank:
        raise DataError(f"{rows.n} rows are too few to fit {fit.solver.rank} coefficients.")

    def summarise_block(block: Block) -> list[float]:
        context = BlockContext(block)
        return [context.sum_weighted(fit.compute_residuals(context).value ** 2), context.sum_weighted(1.0)]

    sum_of_squares, total_weight = rows.map_reduce(summarise_block)
    return math.sqrt(sum_of_squares / total_weight * rows.n / (rows.n - fit.solver.rank))


def _build_notes(original_diagram: Diagram, columns: NodeColumns, rows: Dataset) -> tuple[str, ...]:
    notes = [f"Fitted to {rows.n:,} observations.", *rows.notes]
    if original_diagram.latent:
        notes.append(f"Latent nodes are omitted, and their paths preserved: {format_list(original_diagram.latent)}.")
    if any(column.kind == "number" for column in rows.columns.values()):
        notes.append("Continuous variables have normal errors, so they can fall outside the data's range.")
    if multi_column_nodes := [node for node, names in columns.items() if len(names) > 1]:
        notes.append(
            f"In {format_list(multi_column_nodes)}, each column is also fitted on those listed before it, to preserve "
            "their association."
        )
    return tuple(notes)
