"""Which models a re-analysis fits. This needs no data."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from dagwright.errors import NotIdentifiedError, format_list
from dagwright.formula.tree import Formula
from dagwright.reasoning.audit.audit import audit_node_map
from dagwright.reasoning.audit.node_map import FormulaNodeMap, map_formula_to_nodes
from dagwright.reasoning.audit.results import Audit
from dagwright.spelling import format_option

EffectType = Literal["total", "direct"]


class EffectTarget(NamedTuple):
    """The model, by its index in the plan, that gives one effect of a variable."""

    model_index: int
    holding: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class ReanalysisPlan:
    name: str
    formulas: tuple[Formula, ...]
    """The original model first, then each distinct corrected one."""
    audits: tuple[Audit, ...]
    targets: Mapping[str, Mapping[EffectType, EffectTarget]]
    """For each variable, the targets of its "total" and "direct" effects that are identified."""
    exposures: frozenset[str]
    """The columns of the nodes that the diagram marks as exposures."""
    linear_trend_columns: Sequence[str]
    """The columns that the diagram declares as categories, though the model does not."""


def get_formula_key(formula: Formula) -> Hashable:
    """Return a key that is equal for two formulas with the same fit, regardless of term order."""
    return frozenset(map(frozenset, formula.terms)), replace(formula, text="", terms=())


def build_reanalysis_plan(name: str, node_map: FormulaNodeMap, variables: Collection[str] | None) -> ReanalysisPlan:
    """Plan for these columns and nodes, or for every variable that has a term."""
    diagram = node_map.panel.drawn_diagram
    node_map = map_formula_to_nodes(diagram, node_map.to_column_formula(), {})
    original = audit_node_map(node_map)
    requested = [
        term
        for term in original.terms.values()
        if not term.fixed_effect and (variables is None or term.variable in variables or term.node in variables)
        if node_map.formula.treatment in (None, term.variable)
    ]
    if any(term.odds_ratio_only for term in requested) and node_map.formula.family != "clogit":
        raise NotIdentifiedError(
            f"The sample is selected by its outcome ({format_list(diagram.selected)}), so no marginal "
            "effect is identified. Only odds ratios are: use audit with a logit, or estimate "
            f"with {format_option('scale', 'odds-ratio')}."
            + "".join(
                f" Or undo the selection with {format_option('weights', w)}."
                for w in diagram.selection_weights.values()
            )
        )
    formulas = {get_formula_key(node_map.formula): node_map.formula}
    targets: dict[str, dict[EffectType, EffectTarget]] = {}
    for term in sorted(requested, key=lambda term: term.node not in diagram.exposures):
        targets[term.variable] = {}
        for repair in term.list_repairs():
            key = get_formula_key(repair.model)
            formulas.setdefault(key, repair.model)
            targets[term.variable][repair.effect] = EffectTarget(list(formulas).index(key), repair.holding)
    original_formula, *corrected = formulas.values()
    return ReanalysisPlan(
        name=name,
        formulas=(original_formula, *corrected),
        audits=(original, *(audit_node_map(map_formula_to_nodes(diagram, formula, {})) for formula in corrected)),
        targets={term.variable: targets[term.variable] for term in requested},
        linear_trend_columns=node_map.uncoded_categoricals,
        exposures=frozenset(c.name for node in diagram.exposures for c in diagram.columns(node)),
    )
