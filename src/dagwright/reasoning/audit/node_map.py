"""Map a formula's variables to the nodes that it includes, wholly or in part."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product

from dagwright.diagram.attributes import NodeColumn
from dagwright.diagram.model import Diagram
from dagwright.diagram.selection_weights import remove_selection
from dagwright.errors import DiagramError, FormulaError, format_list
from dagwright.formula.expansion import MAX_TERMS
from dagwright.formula.history import attach_history
from dagwright.formula.lineage import Lineage, inline_arithmetic
from dagwright.formula.names import resolve_names_without_data
from dagwright.formula.tree import (
    Factor,
    Formula,
    Operation,
    Term,
    Variable,
    collect_variables,
    has_operator,
    list_term_variables,
)
from dagwright.formula.write import make_column_term, normalize_terms, rewrite_text, update_formula
from dagwright.reasoning.audit.formula_variables import (
    get_controlled_variables,
    get_grouping_variables,
    get_indicator_only_variables,
    get_interaction_only_variables,
    get_numeric_variables,
)
from dagwright.reasoning.audit.panel import PanelModel
from dagwright.reasoning.panel.fixed_effects import get_constant_nodes
from dagwright.spelling import format_option

MAX_NODE_COUNT = 2_000


@dataclass(frozen=True, eq=False)
class FormulaNodeMap:
    diagram: Diagram
    formula: Formula
    """The model as it was written, with its names resolved."""
    lineage: Lineage
    source_formula: Formula
    """The model with each derived column replaced by its definition."""
    outcome: str
    node_by_variable: Mapping[str, str]
    """The node of each source variable on the right-hand side. A variable is a column or a whole node."""
    node_variables: frozenset[str]
    """The variables that name a node, and represent all its columns."""
    panel: PanelModel

    @cached_property
    def missing_columns(self) -> dict[str, tuple[str, ...]]:
        """The columns that the model does not adjust for, of each partially included node."""
        controlled = self._get_controlled_variables(self.source_formula)
        missing = {node: self._get_missing_columns(node, controlled) for node in self.node_by_variable.values()}
        return {node: tuple(c.name for c in columns) for node, columns in missing.items() if columns}

    @cached_property
    def variables_by_node(self) -> dict[str, list[str]]:
        variables: dict[str, list[str]] = {}
        for variable, node in self.node_by_variable.items():
            variables.setdefault(node, []).append(variable)
        return variables

    @cached_property
    def sources_by_variable(self) -> dict[str, tuple[str, ...]]:
        """The source variables of each variable as it is written in the model."""
        return {name: collect_variables(self.lineage.get_definition(name)) for name in self.formula.variables}

    @cached_property
    def fixed_nodes(self) -> tuple[str, ...]:
        """The nodes outside the model that its sample restrictions hold at one value."""
        nodes = dict.fromkeys(self._resolve_restricted_node(name) for name in self._fixed_variables)
        return tuple(
            node
            for node in nodes
            if node != self.outcome
            and node not in (*self.variables_by_node, *self.instrument_nodes)
            and (node in self._fixed_variables or not self._get_missing_columns(node, set(self._fixed_variables)))
        )

    @cached_property
    def censoring_nodes(self) -> tuple[str, ...]:
        """A Cox model conditions on them, since each risk set holds only the uncensored."""
        return self.diagram.find_censoring_nodes(self.outcome) if self.formula.follow_up else ()

    @cached_property
    def restricted_nodes(self) -> tuple[tuple[str, ...], ...]:
        """For each other restriction, the nodes that it is a function of."""
        groups = (
            tuple(sorted({self._resolve_restricted_node(name) for name in selection.variables}))
            for selection in self.lineage.selections
        )
        return tuple(nodes for nodes in dict.fromkeys(groups) if not set(nodes) <= set(self.fixed_nodes))

    @cached_property
    def endogenous_nodes(self) -> tuple[str, ...]:
        """The nodes that occur in instrumented terms only."""
        formula = self.source_formula
        exogenous = replace(formula, terms=tuple(term for term in formula.terms if term not in formula.endogenous))
        exogenous_nodes = {self.node_by_variable[name] for name in exogenous.variables}
        # A variable that multiplies both an instrument and an instrumented variable is exogenous.
        interacted = list_term_variables(term for term in formula.instruments if len(term) > 1)
        exogenous_nodes.update(self.node_by_variable.get(name, "") for name in interacted)
        nodes = dict.fromkeys(self.node_by_variable[name] for name in list_term_variables(formula.endogenous))
        return tuple(node for node in nodes if node not in exogenous_nodes)

    @cached_property
    def instrument_nodes(self) -> tuple[str, ...]:
        names = list_term_variables(self.source_formula.instruments)
        nodes = dict.fromkeys(_resolve_node(self.diagram, name) for name in names)
        excluded = tuple(node for node in nodes if node not in self.variables_by_node and node != self.outcome)
        if names and (not excluded or not self.endogenous_nodes or {self.outcome, *self.endogenous_nodes} & set(nodes)):
            raise DiagramError(
                f"The instruments {format_list(list_term_variables(self.formula.instruments))} or the instrumented "
                "variables belong to the nodes of other variables in the model. Give each a node of its own."
            )
        return excluded

    @cached_property
    def uncoded_categoricals(self) -> list[str]:
        """The columns that the diagram declares as `C()` and the model uses without `C()`."""
        declared = (c for node in self.variables_by_node for c in self.diagram.columns(node))
        numeric_variables = get_numeric_variables(self.source_formula) - get_grouping_variables(self.source_formula)
        return [column.name for column in declared if column.categorical and column.name in numeric_variables]

    @cached_property
    def _fixed_variables(self) -> tuple[str, ...]:
        return tuple(selection.variables[0] for selection in self.lineage.selections if selection.is_exact)

    def _resolve_restricted_node(self, name: str) -> str:
        try:
            return _resolve_node(self.diagram, name, allows_selected=True)
        except DiagramError as error:
            raise DiagramError(f"The sample is restricted on {name}, which is conditioning on it. {error}") from None

    def has_omitted_columns(self, node: str) -> bool:
        """Whether some column of the node is nowhere in the model."""
        missing = self.missing_columns.get(node, ())
        return node not in self.node_variables and any(name not in self.node_by_variable for name in missing)

    def revise_formula(self, add: Iterable[str], drop: Iterable[str], required_node: str) -> Formula:
        """The formula with whole nodes added and dropped, and a term for `required_node`."""
        dropped = set(drop)
        dropped_variables = [
            name
            for name, sources in self.sources_by_variable.items()
            if any(self.node_by_variable[source] in dropped for source in sources)
        ]
        formula = update_formula(self.formula, drop=dropped_variables)
        source_formula = self.lineage.expand_formula(formula)
        # A dropped interaction or crossed fixed effect may have been a node's only term.
        complete_nodes = [node for node in self.variables_by_node if node not in self.missing_columns]
        controlled = self._get_controlled_variables(source_formula)
        controlled |= set(source_formula.variables) & {*self.variables_by_node[required_node]}
        terms: list[Term] = []
        for node in dict.fromkeys([required_node, *complete_nodes, *add]):
            missing = () if node in dropped else self._get_missing_columns(node, controlled)
            terms += [make_column_term(*column) for column in missing]
        return update_formula(formula, add=terms)

    def to_column_formula(self) -> Formula:
        """The formula with each node's name replaced by its columns, so that it can be fitted."""
        formula = self._inline_dependent_columns()
        if not self.node_variables:
            return formula
        (response, *extra_factors) = self._expand_factor(formula.response)
        if formula.follow_up and formula.follow_up.status == formula.response.expression:
            formula = replace(formula, follow_up=replace(formula.follow_up, status=response.expression))
        if extra_factors:
            raise FormulaError(f"The outcome {self.outcome} has several columns. Name one of them.")
        absorbed = tuple(tuple(self._get_single_column(name) for name in names) for names in formula.fixed_effects)
        response = make_column_term(response.variables[0])[0] if response.categorical else response
        formula = replace(
            formula,
            response=response,
            terms=self._expand_terms(formula.terms),
            endogenous=self._expand_terms(formula.endogenous),
            instruments=self._expand_terms(formula.instruments),
            fixed_effects=absorbed,
        )
        return rewrite_text(attach_history(formula, formula.history))

    def _expand_terms(self, terms: Iterable[Term]) -> tuple[Term, ...]:
        products = (expanded for term in terms for expanded in product(*map(self._expand_factor, term)))
        expanded_terms = list(islice(products, MAX_TERMS + 1))
        if len(expanded_terms) > MAX_TERMS:
            raise FormulaError(f"The model expands to more than {MAX_TERMS:,} terms.")
        return normalize_terms(expanded_terms)

    def _inline_dependent_columns(self) -> Formula:
        """Substitute derived powers and products, so that a marginal effect varies them with their sources."""
        formula, sources = self.formula, self.sources_by_variable
        use_counts = Counter(source for names in sources.values() for source in names)

        def inline_factor(factor: Factor) -> Factor:
            names = sources.get(factor.label, ())
            if factor.categorical or (len(names) < 2 and all(use_counts[name] == 1 for name in names)):
                return factor
            expression = inline_arithmetic(formula, factor.label)
            if isinstance(expression, Operation) and set(collect_variables(expression)) == set(names):
                return Factor(factor.label, expression)
            if len({self.node_by_variable[name] for name in names}) > 1:
                raise FormulaError(
                    f"{factor.label} is computed from {format_list(names)}, but not by smooth arithmetic, so their "
                    "marginal effects are not defined. Give it a node of its own, with an edge from each."
                )
            return factor

        terms, endogenous = (
            tuple(tuple(map(inline_factor, term)) for term in part) for part in (formula.terms, formula.endogenous)
        )
        return replace(formula, terms=terms, endogenous=endogenous)

    def get_absorbed_variables(self, formula: Formula) -> set[str]:
        """Papers omit the main effects that fixed effects absorb: `treated:post | unit + year`.

        That is presumed only of a fixed effect's own node and of its children.
        """
        if not (interacted := get_interaction_only_variables(formula)):
            return set()
        groups = [self.node_by_variable[name] for name in get_grouping_variables(formula)]
        determined = {*groups, *self.diagram.children(groups)}
        return {name for name in interacted if self.node_by_variable[name] in determined}

    def _get_controlled_variables(self, formula: Formula) -> set[str]:
        return get_controlled_variables(formula) | self.get_absorbed_variables(formula) | set(self._fixed_variables)

    def _get_missing_columns(self, node: str, controlled: set[str]) -> tuple[NodeColumn, ...]:
        if node in self.node_variables and node in controlled:
            return ()
        return tuple(c for c in self.diagram.columns(node) if c.name not in controlled)

    def _expand_factor(self, factor: Factor) -> list[Factor]:
        node_names = [name for name in factor.variables if name in self.node_variables]
        if not node_names:
            return [factor]
        columns = self.diagram.columns(node_names[0])
        if not isinstance(factor.expression, Variable) or factor.spline_df or factor.reference:
            raise FormulaError(
                f"{factor.label} transforms the node {node_names[0]}, which is not a column. Use "
                f"{format_list((column.name for column in columns), 'or')}."
            )
        return [make_column_term(c.name, c.categorical or factor.categorical)[0] for c in columns]

    def _get_single_column(self, name: str) -> str:
        columns = [c.name for c in self.diagram.columns(name)] if name in self.node_variables else [name]
        if len(columns) > 1:
            raise FormulaError(f"After |, name the columns of {name}: {format_list(columns)}.")
        return columns[0]


def map_formula_to_nodes(diagram: Diagram, formula: Formula, columns: Mapping[str, str]) -> FormulaNodeMap:
    """Find each variable's node. `columns` overrides the diagram's `columns` attributes."""
    if columns:
        for node in columns:
            diagram.require_node(node)
        declared = {node: {**diagram.attributes[node], "columns": columns[node]} for node in columns}
        diagram = Diagram({**diagram.attributes, **declared}, diagram.links)
    if weighted := [node for node, name in diagram.selection_weights.items() if name == formula.weights]:
        diagram = remove_selection(diagram, weighted)
        note = f"The model's weights undo the selection on {format_list(weighted)}."
        formula = replace(formula, notes=(*formula.notes, note))
    measured = [node for node in diagram.nodes if "latent" not in diagram.attributes[node]]
    column_names = [column.name for node in measured for column in diagram.columns(node)]
    column_names += sorted(set(get_constant_nodes(diagram).values()) - set(column_names))
    known_names = {*diagram.nodes, *diagram.column_names}
    formula = resolve_names_without_data(formula, column_names, known_names)
    lineage = Lineage(formula, known_names)
    source_formula = lineage.expand_formula(formula)
    outcome_names = () if formula.response.label in known_names else formula.response.variables
    if formula.follow_up and known_names.isdisjoint(source_formula.response.variables):
        # A diagram may draw the survival time as the outcome, and have no node for the status.
        times = (
            s
            for name in collect_variables(formula.follow_up.time)
            for s in collect_variables(lineage.get_definition(name))
        )
        if time := next((name for name in times if name in diagram.nodes), None):
            outcome_names, source_formula = (), replace(source_formula, response=make_column_term(time)[0])
    for name in (*outcome_names, *formula.variables):
        sources = collect_variables(lineage.get_definition(name))
        if name not in known_names and (unknown := [s for s in sources if s not in known_names and s != name]):
            raise DiagramError(
                f"The diagram has neither {name} nor {format_list(unknown)}, from which it is computed. "
                "Add one of them as a node."
            )
    panel = PanelModel.from_formula(diagram, source_formula, lineage)
    diagram, source_formula, responses = panel.diagram, panel.formula, source_formula.response.variables
    outcomes = sorted({_resolve_node(diagram, name) for name in responses})
    if len(outcomes) > 1:
        raise DiagramError(
            f"The outcome {formula.response.label} combines {format_list(outcomes)}. Give it a node "
            f'of its own, named "{formula.response.label}", with an edge from each.'
        )
    node_by_variable = {name: _resolve_node(diagram, name) for name in source_formula.variables}
    overlap = [
        name
        for name in formula.variables
        if any(node_by_variable[source] == outcomes[0] for source in collect_variables(lineage.get_definition(name)))
    ]
    if overlap:
        raise DiagramError(
            f"{format_list(overlap)} belongs to the outcome's node, {outcomes[0]}. Give it its own node."
        )
    if not node_by_variable:
        raise FormulaError(f"The model has no variable on its right-hand side: {formula.text}")
    if len(set(node_by_variable.values())) > MAX_NODE_COUNT:
        raise FormulaError(f'The model has more than {MAX_NODE_COUNT:,} nodes. Group its variables with columns="...".')
    instruments = list_term_variables(source_formula.instruments)
    node_variables = frozenset([*responses, *node_by_variable, *instruments]).difference(diagram.column_names)
    return FormulaNodeMap(
        diagram, formula, lineage, source_formula, outcomes[0], node_by_variable, node_variables, panel
    )


def describe_assumptions(node_map: FormulaNodeMap) -> Iterator[str]:
    """Yield the assumptions that an audit cannot check without data."""
    formula, lineage = node_map.source_formula, node_map.lineage
    yield from formula.notes
    for node, name in node_map.diagram.selection_weights.items():
        yield (
            f"The model is not weighted by {name}, so the verdicts condition on {node}. Those weights would undo the "
            f"selection: add [pweight={name}] in Stata, weights = {name} in R, or {format_option('weights', name)} in "
            "reanalyze."
        )
    written = (*node_map.formula.response.variables, *node_map.formula.variables)
    if lagged := [name for name in written if has_operator(lineage.get_definition(name), "lag")]:
        yield (
            f"The verdicts count {format_list(lagged)} as the unlagged node. If timing matters, give each lag or "
            f'difference a node of its own, such as "{lagged[0]}".'
        )
    if lineage.trimmed_variables.intersection(node_map.formula.response.variables):
        yield (
            f"The script may set a range of {formula.response.label} to missing. The verdicts assume that these are "
            "missing-value codes. Removing real values of the outcome is selection bias."
        )
    if any(not selection.variables for selection in lineage.selections):
        yield (
            "The sample is restricted by a row number, a random draw or an unknown value. The verdicts assume that "
            "this restriction is unrelated to the diagram's variables."
        )
    if uncoded := node_map.uncoded_categoricals:
        yield (
            f"The diagram has {format_list(uncoded)} as categorical, but the model has no C() or i. there. "
            "If the column is numeric, the model fits a linear trend and does not hold it fixed."
        )
    if absorbed := sorted(node_map.get_absorbed_variables(formula)):
        yield (
            f"The model has no main effect of {format_list(absorbed)}. The verdicts assume that the "
            "fixed effects absorb it."
        )
    if indicator_only := sorted(get_indicator_only_variables(formula)):
        yield (
            f"The model includes {format_list(indicator_only)} only through == or !=. The verdicts assume that "
            "these indicators distinguish all its levels."
        )


def _resolve_node(diagram: Diagram, name: str, allows_selected: bool = False) -> str:
    node = diagram.node_of(name)
    attributes = diagram.attributes[node]
    if "latent" in attributes:
        raise DiagramError(
            f"The model uses {name}, but {node} is marked [latent]. If it is measured, remove "
            "that role. If the column is only a proxy, give it a node of its own."
        )
    if "selected" in attributes and not allows_selected:
        raise DiagramError(
            f"The model uses {name}, but {node} is marked [selected], so the sample has only "
            "one value of it. If the probability of being sampled depends on it, draw an arrow from it "
            "to a new node such as `sampled [selected]`."
        )
    return node
