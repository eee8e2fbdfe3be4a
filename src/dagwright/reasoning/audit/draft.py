"""A starting diagram for a script: a node for each variable that an audit needs, and no edges."""

from collections.abc import Iterator, Sequence

from dagwright.diagram.text.writing import format_name
from dagwright.formula.history import is_pattern, list_source_columns
from dagwright.formula.lineage import Lineage
from dagwright.formula.names import resolve_names_without_data
from dagwright.formula.tree import (
    Assignment,
    Factor,
    Formula,
    Variable,
    collect_variables,
    has_operator,
    list_term_variables,
)


def write_draft_diagram(formulas: Sequence[Formula]) -> str:
    lines = [
        "# A draft with the variables of the models. Draw an edge for each direct effect, as in: x -> y",
        "# Add the unmeasured confounders too. Until then, every coefficient looks unconfounded.",
        "dag {",
    ]
    nodes = list_draft_nodes(formulas)
    comments = dict(_describe_abbreviations(formulas, sorted(name for names in nodes.values() for name in names)))
    for heading, names in nodes.items():
        entries = (f"  {format_name(name)}{comments.get(name, '')}" for name in names)
        lines += [f"  # {heading}", *entries, ""] if names else []
    return "\n".join(lines) + "}\n"


def _describe_abbreviations(formulas: Sequence[Formula], sorted_names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield a comment for each name that Stata may read as another one. Only the data's columns can decide it."""
    columns = {name for formula in formulas if formula.dialect == "stata" for name in list_source_columns(formula)}
    for index, name in enumerate(sorted_names):
        matches = [other for other in sorted_names[index + 1 : index + 3] if other.startswith(name)]
        if len(matches) == 1 and matches[0].isidentifier() and {name, *matches} <= columns:
            yield name, f"  # Delete this node if the name is an abbreviation of {matches[0]}."


def list_draft_nodes(formulas: Sequence[Formula]) -> dict[str, list[str]]:
    """Return the node names under the headings "Outcomes", "Regressors", "Instruments" and "Sample restrictions"."""
    names = dict.fromkeys(name for formula in formulas for name in list_source_columns(formula))
    nodes = _list_nodes(formulas, [name for name in names if not is_pattern(name)])
    if not any(map(is_pattern, names)):
        return nodes
    # An audit matches wildcards against the nodes, which are fewer than the columns.
    return _list_nodes(formulas, [name for group in nodes.values() for name in group if not is_pattern(name)])


def _list_nodes(formulas: Sequence[Formula], columns: Sequence[str]) -> dict[str, list[str]]:
    resolved = [resolve_names_without_data(formula, columns, None) for formula in formulas]
    own_nodes = {
        change.step.name
        for formula in resolved
        for change in formula.history
        if change.action == "rename" and isinstance(change.step, Assignment)
    }
    while (
        new_nodes := {name for formula in resolved for name in _find_independent_columns(formula, own_nodes)}
        - own_nodes
    ):
        own_nodes |= new_nodes
    roles: dict[str, str] = {}
    lineages = [Lineage(formula, own_nodes) for formula in resolved]
    expanded = [lineage.expand_formula(formula) for lineage, formula in zip(lineages, resolved, strict=True)]
    for role, names in {
        "Outcomes": [name for formula in expanded for name in formula.response.variables],
        "Regressors": [name for formula in expanded for name in formula.variables],
        "Instruments": [name for formula in expanded for name in list_term_variables(formula.instruments)],
        "Sample restrictions": [name for lineage in lineages for s in lineage.selections for name in s.variables],
    }.items():
        roles = {**dict.fromkeys(names, role), **roles}
    headings = ("Outcomes", "Regressors", "Instruments", "Sample restrictions")
    return {heading: sorted(name for name, role in roles.items() if role == heading) for heading in headings}


def _find_independent_columns(formula: Formula, own_nodes: set[str]) -> Iterator[str]:
    """Yield the derived columns that cannot share the node of a single source."""
    lineage = Lineage(formula, own_nodes)
    outcomes = formula.response.variables
    if len(outcomes) > 1:
        outcomes = ()
        yield formula.response.label
    endogenous = list_term_variables(formula.endogenous)
    exogenous = [name for name in formula.variables if name not in endogenous]
    instruments = [name for name in list_term_variables(formula.instruments) if name not in exogenous]
    groups = (outcomes, endogenous, instruments, exogenous)
    definitions = {name: lineage.get_definition(name) for group in groups for name in group}
    parts = {name: lineage.expand_factor(Factor(name, Variable(name))) for name in definitions}
    composite = [
        name
        for name, definition in definitions.items()
        if has_operator(definition, "lag")
        or any(len(part.variables) > 1 for part in parts[name])
        or (len(parts[name]) > 1 and name in outcomes)
    ]
    yield from composite
    if composite:
        return
    # The outcome, the instrumented variables, the instruments and the covariates need distinct nodes.
    sources = [{s for name in group if len(parts[name]) == 1 for s in parts[name][0].variables} for group in groups]
    for index, group in enumerate(groups):
        other_sources = set().union(*sources[:index], *sources[index + 1 :])
        for name in group:
            names = set(collect_variables(definitions[name]))
            if names <= other_sources or (index and names & sources[0]):
                yield name
