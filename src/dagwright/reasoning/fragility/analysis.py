"""The single-edge misspecifications that would invalidate an adjustment set."""

from collections import ChainMap
from collections.abc import Iterator
from itertools import islice

from dagwright.diagram.graph import NodeSet
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import DagwrightError
from dagwright.reasoning.adjustment.check import ControlCheck, check_controls
from dagwright.reasoning.adjustment.correction import find_minimum_correction
from dagwright.reasoning.adjustment.criterion import find_canonical_set, is_valid_adjustment
from dagwright.reasoning.adjustment.default_set import choose_controls
from dagwright.reasoning.fragility.perturbations import (
    EdgePerturbation,
    PerturbationKind,
    apply_perturbation,
    generate_perturbations,
)
from dagwright.reasoning.fragility.signs import BiasDirection, EdgeSigns, infer_bias_direction, parse_edge_signs
from dagwright.reasoning.graph.paths import Path, find_open_path
from dagwright.reasoning.graph.query import GraphQuery, validate_query
from dagwright.reasoning.graph.query_result import QueryResult
from dagwright.result import Result, result_dataclass

DEFAULT_EDGE_LIMIT = 500


@result_dataclass
class InvalidatingEdge(Result):
    """One edge that is absent from the diagram. If it exists, the covariates are invalid."""

    kind: PerturbationKind
    tail: str
    head: str
    open_path: Path | None
    forbidden: tuple[str, ...]
    """The covariates or selected nodes that would then lie on a causal path, or descend from one."""
    repairable: bool
    add: tuple[str, ...]
    drop: tuple[str, ...]
    direction: str | None
    """For an unmeasured confounder with same-signed effects on both ends, "upward" or "downward" if the signs
    determine the bias. One with opposite-signed effects has the opposite bias."""

    @property
    def link(self) -> str:
        return f"{self.tail} {'<->' if self.kind == 'hidden cause' else '->'} {self.head}"


@result_dataclass
class Fragility(QueryResult):
    check: ControlCheck
    """The verdict under the diagram as drawn. If it is invalid, `threats` is empty."""
    threats: tuple[InvalidatingEdge, ...]
    cut_short: bool
    bias: BiasDirection | None
    """The direction of the bias, if the covariates are invalid as drawn."""

    def __iter__(self) -> Iterator[InvalidatingEdge]:
        return iter(self.threats)

    @property
    def controls(self) -> tuple[str, ...]:
        return self.check.controls

    @property
    def valid(self) -> bool:
        return self.check.valid


def fragility(
    diagram: Diagram,
    exposure: Names | None = None,
    outcome: Names | None = None,
    controls: Names | None = None,
    holding: Names | None = (),
    limit: int | None = DEFAULT_EDGE_LIMIT,
) -> Fragility:
    """List each added arrow, unmeasured confounder and reversal that would invalidate the adjustment set.

    The covariates default to those marked adjusted, else to those that `estimate` would choose. If they are invalid
    already, `sign` attributes may give the direction of the bias.
    """
    if limit is not None and limit < 1:
        raise DagwrightError(f"The limit must be at least 1, not {limit}.")
    query = validate_query(diagram, exposure, outcome, holding)
    to_names, signs = query.graph.to_names, parse_edge_signs(diagram)
    endpoints = to_names(query.exposure), to_names(query.outcome)
    fixed_mediators = to_names(query.holding)
    if controls is None and not diagram.adjusted:
        choice = choose_controls(diagram, *endpoints, fixed_mediators)
        controls = choice.controls if choice else to_names(find_canonical_set(query, query.allowed))
    check = check_controls(diagram, *endpoints, controls, fixed_mediators)
    covariates = diagram.to_bitset(check.controls)
    if not check.valid:
        bias = None if covariates & query.latent else infer_bias_direction(query, covariates, signs)
        return Fragility(_query=query, check=check, threats=(), cut_short=False, bias=bias)
    results = (
        _evaluate_perturbation(query, covariates, edge, signs) for edge in generate_perturbations(query, covariates)
    )
    invalidating_edges = tuple(islice(filter(None, results), None if limit is None else limit + 1))
    is_truncated = limit is not None and len(invalidating_edges) > limit
    return Fragility(_query=query, check=check, threats=invalidating_edges[:limit], cut_short=is_truncated, bias=None)


def _evaluate_perturbation(
    base_query: GraphQuery, controls: NodeSet, perturbation: EdgePerturbation, signs: EdgeSigns
) -> InvalidatingEdge | None:
    query, controls = apply_perturbation(base_query, controls, perturbation)
    if is_valid_adjustment(query, controls):
        return None
    graph, given = query.graph, controls | query.selected
    kind, tail, head = perturbation
    correction = find_minimum_correction(query, controls, query.allowed)
    direction = None
    # With no signs, only an edge between exposure and outcome themselves can be signed.
    is_direct = (1 << tail | 1 << head) == base_query.intervened | base_query.outcome
    if kind == "hidden cause" and (is_direct or any(signs.values())):
        extended_signs = ChainMap({(tail, "<->", head): 1, (head, "<->", tail): 1}, signs)
        direction = infer_bias_direction(query, controls, extended_signs).direction
    return InvalidatingEdge(
        kind=kind,
        tail=base_query.graph.names[tail],
        head=base_query.graph.names[head],
        open_path=find_open_path(graph, query.intervened, query.outcome, given, query.causal),
        forbidden=graph.to_names(given & query.forbidden),
        repairable=correction is not None,
        add=graph.to_names(correction.add if correction else 0),
        drop=graph.to_names(correction.drop if correction else 0),
        direction=direction,
    )
