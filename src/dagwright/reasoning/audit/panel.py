"""Fixed effects in an audit: what they block, and the strict exogeneity that they need."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from dagwright.column_names import is_panel_unit_name, is_period_name
from dagwright.diagram.model import Diagram
from dagwright.errors import format_list
from dagwright.formula.lineage import Lineage
from dagwright.formula.tree import Constant, Expression, Formula, Operation, Variable, has_operator, list_term_variables
from dagwright.reasoning.audit.formula_variables import (
    get_fixed_effect_variables,
    get_grouping_variables,
    get_numeric_variables,
)
from dagwright.reasoning.panel.fixed_effects import (
    absorb_constant_nodes,
    add_column_node,
    find_column_node,
    find_determined_nodes,
    get_constant_nodes,
    suggest_constant_within,
)
from dagwright.reasoning.panel.waves import build_wave_window


@dataclass(frozen=True, eq=False)
class PanelModel:
    """How a model's fixed effects act on the diagram as it was drawn."""

    drawn_diagram: Diagram
    diagram: Diagram
    """The diagram on which to judge the model."""
    formula: Formula
    unit_columns: tuple[str, ...]
    """The columns with fixed effects, apart from periods."""
    unused_columns: tuple[str, ...] = ()
    """The `constant_within` columns that the model lacks."""
    other_waves: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def from_formula(cls, diagram: Diagram, formula: Formula, lineage: Lineage) -> "PanelModel":
        """`formula` has its derived columns replaced by their definitions."""
        declared = set(get_constant_nodes(diagram).values())
        formula = _absorb_differenced_unit(formula, declared)
        groups = get_grouping_variables(formula)
        keys = {*declared, *get_fixed_effect_variables(formula), *filter(is_panel_unit_name, groups)}
        units = tuple(sorted(name for name in groups & keys if not is_period_name(name)))
        model = cls(diagram, diagram, formula, units)
        has_lags = any(has_operator(factor.expression, "lag") for term in formula.terms for factor in term)
        if diagram.lagged and (declared or units) and not has_lags:
            constant_nodes = {*get_constant_nodes(diagram), *(find_column_node(diagram, name) or "" for name in units)}
            window, other_waves = build_wave_window(diagram, constant_nodes)
            model = replace(model, diagram=window, other_waves=other_waves)
        used = {*_list_variables(formula), *(name for selection in lineage.selections for name in selection.variables)}
        for column in sorted(declared & used):
            model = replace(model, diagram=add_column_node(model.diagram, column)[0])
        fixed = groups | {selection.variables[0] for selection in lineage.selections if selection.is_exact}
        fixed.update(c.name for name in fixed & set(diagram.nodes) for c in diagram.columns(name))
        return replace(model, unused_columns=tuple(sorted(declared - used))).absorb_columns(declared & fixed)

    @property
    def needs_strict_exogeneity(self) -> bool:
        return bool(self.other_waves and self.unit_columns)

    def absorb_columns(self, columns: Collection[str]) -> "PanelModel":
        diagram = self.diagram
        for column in sorted(columns):
            retained = [find_column_node(diagram, name) or name for name in _list_variables(self.formula)]
            diagram = absorb_constant_nodes(diagram, column, retained)
        return replace(self, diagram=diagram)

    def generate_notes(self) -> Iterator[str]:
        diagram, formula = self.drawn_diagram, self.formula
        groups, declared = get_grouping_variables(formula), set(get_constant_nodes(diagram).values())
        for column in sorted(declared):
            nodes = format_list(sorted(find_determined_nodes(diagram, [column])))
            if column in groups:
                yield f"The fixed effects of {column} block {nodes}, but nothing that changes within a {column}."
            elif column in get_numeric_variables(formula):
                yield f"{column} enters as a number, which does not block {nodes}. Write C({column}) or i.{column}."
        yield from suggest_constant_within(
            diagram, [*self.unit_columns, *formula.random_effects, formula.cluster or ""]
        )
        periods = sorted(filter(is_period_name, groups))
        is_two_way = self.unit_columns and (periods or len(get_fixed_effect_variables(formula)) > 1)
        regressors = [name for name in formula.variables if name not in (*self.unit_columns, *periods)]
        if is_two_way and regressors and not formula.instruments and formula.command != "eventstudyinteract":
            name = next((name for name in regressors if name in diagram.exposures), regressors[0])
            yield (
                f"The model has two-way fixed effects. If units adopt {name} at different times (staggered adoption), "
                "the two-way fixed-effects coefficient is not an average effect when effects vary over time or between "
                "cohorts, and can even have the wrong sign. Difference-in-differences allows for that."
            )


def _absorb_differenced_unit(formula: Formula, declared: Collection[str]) -> Formula:
    """Give a linear model in differences the fixed effects of its unit, which remove the same nodes."""
    units = [name for name in declared if formula.panel[0] in (name, None) and not is_period_name(name)]
    if len(units) != 1 or units[0] in formula.variables or not _is_difference(formula.response.expression):
        return formula
    factors = (f for term in formula.terms for f in term if not all(map(is_period_name, f.variables)))
    if not all(_is_difference(factor.expression) for factor in factors):
        return formula
    return replace(formula, fixed_effects=(*formula.fixed_effects, (units[0],)))


def _is_difference(expression: Expression) -> bool:
    """Whether `expression` is a variable less its lag, as `D.x` in Stata and `d(x)` in R are."""
    match expression:
        case Operation("-", (Variable() as value, Operation("lag", (lagged, _)))):
            return value == lagged
        case Operation("+", (Variable() as value, Operation("*", (Constant(-1.0), Operation("lag", (lagged, _)))))):
            return value == lagged
    return False


def _list_variables(formula: Formula) -> list[str]:
    return [*formula.response.variables, *formula.variables, *list_term_variables(formula.instruments)]
