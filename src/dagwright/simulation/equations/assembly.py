"""Validate equations against their diagram, and replace equations by intervention."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

from dagwright.diagram.edges import Edge, NodePair
from dagwright.diagram.model import Diagram, require_diagram
from dagwright.errors import DagwrightError, DiagramError, format_list, format_suggestions
from dagwright.simulation.equations.base import ConstantEquation, Equation, find_event_level, to_number
from dagwright.simulation.equations.function import FunctionEquation
from dagwright.simulation.equations.noise import NoiseModel
from dagwright.simulation.equations.system import EquationSystem, annotate_equation_errors

Equations = Mapping[str, Equation | Callable[..., Any]]
NodeColumns = Mapping[str, tuple[str, ...]]


def get_node_columns(diagram: Diagram) -> dict[str, tuple[str, ...]]:
    """Return each node's variables, with the nodes in topological order."""
    require_diagram(diagram)
    if not diagram.nodes:
        raise DiagramError("The diagram has no nodes, so there is nothing to simulate.")
    columns = {node: tuple(c.name for c in diagram.columns(node)) for node in diagram.order}
    node_by_column: dict[str, str] = {}
    for node, names in columns.items():
        for name in names:
            if node_by_column.setdefault(name, node) != node:
                raise DiagramError(f"The column {name} belongs to both {node_by_column[name]} and {node}.")
    return columns


def build_system(
    diagram: Diagram, equations: Equations, correlations: Mapping[NodePair, float], selection_values: Mapping[str, Any]
) -> EquationSystem:
    columns = get_node_columns(diagram)
    placeholders: dict[str, Equation] = {name: ConstantEquation(0) for names in columns.values() for name in names}
    system = EquationSystem(diagram, columns, placeholders, NoiseModel.from_correlations({}), {})
    new_equations = _key_by_variable(system, equations)
    if missing := [name for name in placeholders if name not in new_equations]:
        raise DagwrightError(
            f"There is no equation for {format_list(missing)}. Every variable needs one; Linear() is a standard normal."
        )
    system = _set_equations(system, new_equations)
    _require_all_edges_used(system)
    _require_known_levels(system, new_equations)
    system = replace(system, noise_model=NoiseModel.from_correlations(_validate_correlations(system, correlations)))
    return replace(system, selection_values=_resolve_selection_values(system, selection_values))


def replace_equations(system: EquationSystem, equations: Equations) -> EquationSystem:
    """Replace equations. The new ones get independent errors, and unused edges are removed."""
    new_equations = _key_by_variable(system, equations)
    system.require_valid_intervention(new_equations)
    noise_model = system.noise_model.decorrelate_variables(new_equations)
    new_system = replace(_set_equations(system, new_equations), noise_model=noise_model)
    _require_known_levels(new_system, new_equations)
    unused_edges = _find_unused_edges(new_system)
    edges = {edge: attributes for edge, attributes in system.diagram.links.items() if edge not in unused_edges}
    associations = frozenset(pair for pair in system.associations if pair[1] not in new_equations)
    return replace(new_system, diagram=Diagram(system.diagram.attributes, edges), associations=associations)


def _key_by_variable(system: EquationSystem, equations: Equations) -> Equations:
    if not isinstance(equations, Mapping):
        raise DagwrightError("Give equations by name, such as {'y': Linear({'x': 2})}.")
    return {system.resolve_variable(name): equation for name, equation in equations.items()}


def _set_equations(system: EquationSystem, new_equations: Equations) -> EquationSystem:
    equations: dict[str, Equation] = {}
    for node, names in system.columns.items():
        node_equations = {name: system.equations[name] for name in names}
        if replaced_names := [name for name in names if name in new_equations]:
            parents = {c for parent in system.diagram.parents(node) for c in system.columns[parent]}
            for name in replaced_names:
                with annotate_equation_errors(name):
                    node_equations[name] = _validate_equation(new_equations[name], parents, set(names) - {name}, system)
        equations |= {name: node_equations[name] for name in _sort_node_columns(node, node_equations)}
    return replace(system, equations=equations)


def _validate_equation(candidate: object, parents: set[str], siblings: set[str], system: EquationSystem) -> Equation:
    if isinstance(candidate, Equation):
        equation = candidate
    elif callable(candidate) and not isinstance(candidate, type):
        equation = FunctionEquation(candidate, parents)
    else:
        raise DagwrightError(
            f"{candidate!r} is not an equation. Give a function, Linear(...), Logistic(...), "
            "Probit(...) or ProbabilityTable(...)."
        )
    for name in equation.inputs:
        if name not in parents and name not in siblings:
            if name in system.equations:
                remedy = " Add the edge, or remove it from the equation."
            elif name in system.columns:
                remedy = f" Use its columns: {format_list(system.columns[name])}."
            else:
                suggestions = format_suggestions(name, parents | siblings)
                remedy = suggestions or " A function's error is named noise or uniform."
            raise DiagramError(f"It uses {name}, which is not a parent in the diagram.{remedy}")
    return equation


def _sort_node_columns(node: str, equations: Mapping[str, Equation]) -> Collection[str]:
    """Order the columns of one node, which may depend on each other."""
    if len(equations) == 1:
        return equations
    dependencies = {name: [parent for parent in e.inputs if parent in equations] for name, e in equations.items()}
    try:
        return list(TopologicalSorter(dependencies).static_order())
    except CycleError as cycle:
        raise DiagramError(
            f"The columns of {node} depend on each other in a cycle: {' -> '.join(cycle.args[1])}."
        ) from None


def _find_unused_edges(system: EquationSystem) -> set[Edge]:
    node_by_variable = system.node_by_variable
    used_edges = {
        Edge(node_by_variable[parent], "->", node_by_variable[name])
        for name, equation in system.equations.items()
        for parent in equation.inputs
    }
    for pair in system.noise_model.correlations:
        first_name, second_name = sorted(node_by_variable[name] for name in pair)
        used_edges.add(Edge(first_name, "<->", second_name))
    return set(system.diagram.links) - used_edges


def _require_all_edges_used(system: EquationSystem) -> None:
    if unused_edges := sorted(edge for edge in _find_unused_edges(system) if edge.mark == "->"):
        raise DiagramError(
            f"No equation uses {format_list(f'{edge.tail} -> {edge.head}' for edge in unused_edges)}. Put the "
            "parent in the equation (with a coefficient of 0 if necessary), or remove the edge."
        )


def _require_known_levels(system: EquationSystem, names: Collection[str]) -> None:
    for name in names:
        with annotate_equation_errors(name):
            for parent, levels in system.equations[name].get_referenced_levels().items():
                for level in levels:
                    system.validate_assignments({parent: level})


def _validate_correlations(system: EquationSystem, input_values: Mapping[NodePair, float]) -> dict[NodePair, float]:
    node_by_variable, correlations = system.node_by_variable, dict[NodePair, float]()
    unspecified_pairs = set(bidirected := frozenset(system.diagram.bidirected))
    for pair, value in input_values.items():
        if not isinstance(pair, tuple) or len(set(pair)) != 2:
            raise DagwrightError(f"A correlation is keyed by two names: ('x', 'y'), not {pair!r}.")
        first_name, second_name = sorted(map(system.resolve_variable, pair))
        description = f"The correlation of the errors of {first_name} and {second_name}"
        nodes = tuple(sorted(node_by_variable[name] for name in (first_name, second_name)))
        if nodes[0] != nodes[1] and nodes not in bidirected:
            raise DiagramError(f"{description} needs {nodes[0]} <-> {nodes[1]} in the diagram.")
        if not abs(to_number(value, description)) < 1:
            raise DagwrightError(f"{description} must be above -1 and below 1, but it is {value:.4g}.")
        if correlations.setdefault((first_name, second_name), float(value)) != value:
            raise DagwrightError(f"{description} is given twice, with different values.")
        for name in (first_name, second_name):
            if value and system.equations[name].noise_kind is None:
                raise DagwrightError(f"{description} is given, but the equation for {name} has no error.")
        unspecified_pairs -= {nodes}
    if unspecified_pairs:
        first_name, second_name = min(unspecified_pairs)
        example = f"correlations={{({system.columns[first_name][0]!r}, {system.columns[second_name][0]!r}): 0.3}}"
        raise DiagramError(f"Specify the strength of {first_name} <-> {second_name}: {example}.")
    return dict(sorted(correlations.items()))


def _resolve_selection_values(system: EquationSystem, input_values: Mapping[str, Any]) -> dict[str, Any]:
    selection_values = system.validate_assignments(input_values)
    if unselected_names := set(selection_values) - set(system.resolve_variables(system.diagram.selected)):
        raise DiagramError(f"To select on {format_list(sorted(unselected_names))}, mark it [selected].")
    for node in system.diagram.selected:
        for name in system.columns[node]:
            if name not in selection_values:
                if (event := find_event_level(system.get_levels(name))) is None:
                    raise DagwrightError(
                        f"{name} is selected, so the sample has only one value of it. Make it a 0/1 "
                        f"variable, or specify the value: keep={{{name!r}: ...}}."
                    )
                selection_values[name] = event
    return dict(sorted(selection_values.items()))
