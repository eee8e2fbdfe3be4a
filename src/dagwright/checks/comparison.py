"""One query under alternative DAGs. Without data, this loads no numerical library."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import (
    DagwrightError,
    DiagramError,
    NoOverlapError,
    NotIdentifiedError,
    NotSupportedError,
    format_list,
)
from dagwright.reasoning.adjustment.alternative_diagrams import (
    DiagramGroup,
    Diagrams,
    find_common_controls,
    get_uncertain_edges,
    group_by_result,
    load_named_diagrams,
    remove_edges,
)
from dagwright.reasoning.adjustment.check import check_controls
from dagwright.reasoning.adjustment.criterion import build_separator_args, has_adjustment_set
from dagwright.reasoning.audit.audit import audit
from dagwright.reasoning.audit.results import AuditGrid
from dagwright.reasoning.graph.paths import Path
from dagwright.reasoning.graph.query import GraphQuery, validate_query
from dagwright.reasoning.graph.query_result import QueryResult
from dagwright.reasoning.graph.search import find_minimal_separator
from dagwright.reasoning.identification.identify import identify
from dagwright.result import Result, result_dataclass
from dagwright.spelling import format_option

if TYPE_CHECKING:
    from dagwright.effects.results.effect import Effect


@result_dataclass
class AlternativeResult(Result):
    """The result under one diagram, or under a group of the alternative DAGs that it implies."""

    diagram: str
    present: tuple[str, ...]
    absent: tuple[str, ...]
    """The uncertain arrows that these alternatives have and lack. The others do not affect the result."""
    covers: int
    """The number of alternative DAGs that share this result."""
    identified: bool
    supported: bool
    """False if no formula was found, yet it is not proven that none exists."""
    strategy: str | None
    controls: tuple[str, ...] | None
    """One minimal valid set, or None if no set is valid."""
    valid: bool | None = None
    """Whether the proposed adjustment set is valid here."""
    open_path: Path | None = None
    fault: str | None = None
    """Why the proposed adjustment set is invalid, and the smallest fix."""
    effect: "Effect | None" = None
    refusal: str | None = None
    """Why there is no estimate, though there were data."""
    _maximal_diagram: Diagram


@result_dataclass
class Comparison(QueryResult):
    rivals: tuple[AlternativeResult, ...]
    implied: int
    """The number of diagrams, counting every choice of uncertain arrows."""
    decisive: tuple[AlternativeResult, ...]
    """If there are too many results to list, each arrow that changes the result on its own."""
    common_controls: tuple[str, ...] | None
    """A set that is valid in all the diagrams; None if there is none, or the search stopped."""
    search_stopped: bool
    unshared: tuple[str, ...]
    """Covariates that one diagram needs and another lacks, so that they cannot be checked in all."""
    proposed: tuple[str, ...] | None
    audits: AuditGrid | None

    @property
    def complete(self) -> bool:
        """Whether `rivals` covers every implied diagram."""
        return sum(alternative.covers for alternative in self.rivals) == self.implied


def compare(
    diagrams: Diagrams,
    exposure: Names | None = None,
    outcome: Names | None = None,
    data: Any = None,
    *,
    holding: Names | Mapping[str, Any] | None = (),
    controls: Names | None = None,
    formula: Any = None,
    **options: Any,
) -> Comparison:
    """Find an adjustment set under each diagram, and a set that is valid in all if there is one.

    `diagrams` is one diagram with arrows marked `uncertain`, a list, or a mapping from names. `controls` are checked,
    and `formula` is audited, under each. With `data`, each gets its own `estimate`, to which `options` are passed.
    """
    if options and data is None:
        raise DagwrightError(f"{format_list(map(format_option, options))} can only be used with data.")
    named_diagrams = load_named_diagrams(diagrams)
    query = _ComparisonQuery.from_diagrams(named_diagrams, exposure, outcome, holding, controls)
    alternatives: list[AlternativeResult] = []
    decisive: list[AlternativeResult] = []
    for name, diagram in named_diagrams.items():
        groups = group_by_result(diagram, query.build_equivalence_test)
        if groups is None:
            edges = tuple(get_uncertain_edges(diagram))
            groups = [DiagramGroup(edges, ()), DiagramGroup((), edges)]
            decisive += _find_decisive_edges(query, name, diagram)
        alternatives += [query.evaluate_alternative(name, diagram, group) for group in groups]
    if data is not None:
        from dagwright.tables.io.read import read_data

        data = read_data(data, expected=[c for d in named_diagrams.values() for c in d.column_names])
        options |= {"holding": holding} if holding else {}
        for index, alternative in enumerate(alternatives):
            alternatives[index] = _add_estimate(alternative, query, data, options)
            if (horizon := getattr(alternatives[index].effect, "horizon", None)) is not None:
                options["horizon"] = horizon  # Risks are comparable only at one horizon.
    graph_queries = [query.build_graph_query(diagram) for diagram in named_diagrams.values()]
    common = find_common_controls(graph_queries)
    required = {node for alternative in alternatives for node in alternative.controls or ()}
    return Comparison(
        _query=graph_queries[0],
        rivals=tuple(alternatives),
        implied=sum(2 ** len(get_uncertain_edges(diagram)) for diagram in named_diagrams.values()),
        decisive=tuple(decisive),
        common_controls=common.controls,
        search_stopped=common.is_truncated,
        unshared=tuple(sorted(n for n in required if any(n not in d.attributes for d in named_diagrams.values()))),
        proposed=query.proposed_controls,
        audits=None if formula is None else _audit_alternatives(named_diagrams, formula, options.get("family")),
    )


@dataclass(frozen=True)
class _ComparisonQuery:
    exposure: tuple[str, ...]
    outcome: tuple[str, ...]
    holding: tuple[str, ...]
    proposed_controls: tuple[str, ...] | None

    @classmethod
    def from_diagrams(cls, named_diagrams: Mapping[str, Diagram], *arguments: Names | None) -> "_ComparisonQuery":
        """Check the names in every diagram. A role marked in one diagram applies to all."""
        exposure, outcome, holding, proposed = (
            None if names is None else (names,) if isinstance(names, str) else tuple(names) for names in arguments
        )
        exposure = exposure or _get_common_role_nodes("exposure", [d.exposures for d in named_diagrams.values()])
        outcome = outcome or _get_common_role_nodes("outcome", [d.outcomes for d in named_diagrams.values()])
        query = cls(exposure, outcome, holding or (), proposed)
        for name, diagram in named_diagrams.items():
            try:
                query.build_graph_query(diagram)
                diagram.to_bitset(diagram.unwrap_names(proposed or ()))
            except DiagramError as error:
                raise DiagramError(f"In {name}: {error}") from None
        return query

    def build_graph_query(self, diagram: Diagram) -> GraphQuery:
        return validate_query(diagram, self.exposure, self.outcome, self.holding)

    def evaluate_alternative(self, name: str, diagram: Diagram, group: DiagramGroup) -> AlternativeResult:
        maximal_diagram = remove_edges(diagram, group.absent)
        identification = identify(maximal_diagram, self.exposure, self.outcome, self.holding)
        free_edge_count = len(get_uncertain_edges(maximal_diagram)) - len(group.present)
        alternative = AlternativeResult(
            diagram=name,
            present=tuple(map(_format_edge, group.present)),
            absent=tuple(map(_format_edge, group.absent)),
            covers=2**free_edge_count,
            identified=identification.identified,
            supported=identification.supported,
            strategy=identification.strategy,
            controls=identification.minimal if identification.strategy == "adjustment" else None,
            _maximal_diagram=maximal_diagram,
        )
        if self.proposed_controls is None:
            return alternative
        check = check_controls(maximal_diagram, self.exposure, self.outcome, self.proposed_controls, self.holding)
        fault = None if check.valid else check.explanation
        return replace(alternative, valid=check.valid, open_path=check.open_path, fault=fault)

    def build_equivalence_test(self, maximal_diagram: Diagram) -> Callable[[Diagram], bool]:
        """Return a test of whether a diagram with fewer edges has no better result than `maximal_diagram`."""
        result = self.evaluate_alternative("", maximal_diagram, DiagramGroup((), ()))

        def is_equivalent(diagram: Diagram) -> bool:
            endpoints = self.exposure, self.outcome
            if result.valid is False and check_controls(diagram, *endpoints, self.proposed_controls, self.holding):
                return False
            if not result.identified:
                return not identify(diagram, *endpoints, self.holding).identified
            graph_query = self.build_graph_query(diagram)
            if result.controls is None:
                return not has_adjustment_set(graph_query, graph_query.allowed)
            controls = diagram.to_bitset(result.controls)
            return find_minimal_separator(*build_separator_args(graph_query, controls)) == controls

        return is_equivalent


def _get_common_role_nodes(role: str, role_nodes: list[tuple[str, ...]]) -> tuple[str, ...]:
    distinct = sorted(set(filter(None, role_nodes)))
    if len(distinct) > 1:
        choices = format_list((", ".join(names) for names in distinct), "or")
        raise DiagramError(f"The diagrams mark different nodes as the {role}: {choices}. Name one.")
    return distinct[0] if distinct else ()


def _format_edge(edge: Edge) -> str:
    return f"{edge.tail} {edge.mark} {edge.head}"


def _find_decisive_edges(query: _ComparisonQuery, name: str, diagram: Diagram) -> list[AlternativeResult]:
    edges = get_uncertain_edges(diagram)
    minimal_diagram = remove_edges(diagram, edges)
    single_edge_groups = (DiagramGroup((edge,), tuple(other for other in edges if other != edge)) for edge in edges)
    results = (query.evaluate_alternative(name, diagram, group) for group in single_edge_groups)
    return [result for result in results if not query.build_equivalence_test(result._maximal_diagram)(minimal_diagram)]


def _audit_alternatives(named_diagrams: Mapping[str, Diagram], formula: Any, family: str | None) -> AuditGrid:
    """A coefficient that is unbiased with all the uncertain arrows is unbiased without them."""
    extremes: dict[str, Diagram] = {}
    for name, diagram in named_diagrams.items():
        extremes[name] = diagram
        if edges := get_uncertain_edges(diagram):
            extremes[f"{name} without its uncertain arrows"] = remove_edges(diagram, edges)
    grid = audit(extremes, formula, family=family)
    assert isinstance(grid, AuditGrid)
    return grid


def _add_estimate(
    alternative: AlternativeResult, query: _ComparisonQuery, data: Any, options: Mapping[str, Any]
) -> AlternativeResult:
    from dagwright.effects.estimate import estimate

    try:
        effect = estimate(alternative._maximal_diagram, data, query.exposure, query.outcome, **options)
    except (NotIdentifiedError, NoOverlapError, NotSupportedError) as error:
        return replace(alternative, refusal=str(error))
    return replace(alternative, effect=effect)
