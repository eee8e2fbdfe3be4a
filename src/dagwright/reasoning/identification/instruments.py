"""Instruments: variables that are associated with the outcome only through the exposure's effect.

Instruments and covariates are valid for two-stage least squares exactly when none lies on a causal path or descends
from one, the instruments are d-connected to the exposure given the covariates, and they are separated from the outcome
once the first arrow of each causal path is cut (Henckel, Buttenschoen and Maathuis 2024).
"""

from collections.abc import Iterator

from dagwright.diagram.graph import Graph, NodeSet, iter_members
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import DiagramError, NotSupportedError, format_list
from dagwright.reasoning.adjustment.criterion import validate_controls
from dagwright.reasoning.adjustment.explanations import describe_violations
from dagwright.reasoning.graph.listing import Listing
from dagwright.reasoning.graph.paths import Path, find_open_path
from dagwright.reasoning.graph.query import GraphQuery, require_disjoint, validate_query
from dagwright.reasoning.graph.query_result import QueryResult
from dagwright.reasoning.graph.search import find_d_connected, find_minimal_separator, is_d_connected
from dagwright.result import Result, result_dataclass


@result_dataclass
class Instrument(Result):
    node: str
    given: tuple[str, ...]
    """The covariates that make it valid."""
    follows_exposure: bool = False
    """Whether it is an effect of the exposure, and so valid only if every effect is linear."""

    @property
    def text(self) -> str:
        return f"{self.node} (given {format_list(self.given)})" if self.given else self.node


@result_dataclass
class Instruments(Listing[Instrument], QueryResult):
    def __iter__(self) -> Iterator[Instrument]:
        return find_instruments(self._query)


@result_dataclass
class InstrumentCheck(QueryResult):
    valid: bool
    instruments: tuple[str, ...]
    controls: tuple[str, ...]
    open_path: Path | None
    """A path by which an instrument reaches the outcome, other than by the exposure's effect."""
    explanation: str

    def __bool__(self) -> bool:
        return self.valid


def instruments(diagram: Diagram, exposure: Names | None = None, outcome: Names | None = None) -> Instruments:
    """List the instruments, each with the covariates that it needs, in order of name."""
    return Instruments(_query=_validate_instrument_query(diagram, exposure, outcome))


def check_instruments(
    diagram: Diagram,
    exposure: Names | None = None,
    outcome: Names | None = None,
    instruments: Names = (),
    controls: Names | None = None,
) -> InstrumentCheck:
    """Check instruments jointly. Without `controls`, look for a set that is valid for them all."""
    query = _validate_instrument_query(diagram, exposure, outcome)
    graph, instrument_set = _build_proper_backdoor_graph(query), diagram.to_bitset(instruments)
    if not instrument_set:
        raise DiagramError("Name at least one instrument.")
    if controls is None:
        given = _find_conditioning_set(query, graph, instrument_set & ~query.outcome) or 0
    else:
        given = validate_controls(diagram, query, controls)
    endpoints = {"the exposure": query.exposure, "the outcome": query.outcome}
    other_roles = {"a covariate": given, "selected": query.selected}
    require_disjoint(graph, endpoints | {"an instrument": instrument_set} | other_roles)
    conditioned = given | query.selected
    path = find_open_path(graph, instrument_set, query.outcome, conditioned)
    sentences = describe_violations(query, given, None) + _describe_instrument_violations(
        query, graph, instrument_set, conditioned, path
    )
    return InstrumentCheck(
        _query=query,
        valid=not sentences,
        instruments=graph.to_names(instrument_set),
        controls=graph.to_names(given),
        open_path=path,
        explanation=" ".join(sentences)
        or f"Every open path from {query.format_nodes(instrument_set)} to {query.format_nodes(query.outcome)} "
        f"runs through the effect of {query.format_nodes(query.exposure)}.",
    )


def find_instruments(query: GraphQuery) -> Iterator[Instrument]:
    """Yield the ancestral instruments: those whose covariates cause them or the outcome.

    If any instrument exists, one of these does, and the separator nearest to the outcome is the only one to try (van
    der Zander, Textor and Liskiewicz 2015). O(n) bitset operations for each node.
    """
    x, y, selected = query.exposure, query.outcome, query.selected
    if selected & query.forbidden:
        return
    graph = _build_proper_backdoor_graph(query)
    connected_to_y, connected_to_x = find_d_connected(graph, y, selected), {0: find_d_connected(graph, x, selected)}
    descendants = query.graph.get_descendants(x)
    for node in sorted(iter_members(_get_candidate_nodes(query)), key=graph.names.__getitem__):
        given = _find_conditioning_set(query, graph, 1 << node) if connected_to_y >> node & 1 else 0
        if given is None:
            continue
        if given not in connected_to_x:
            connected_to_x[given] = find_d_connected(graph, x, given | selected)
        if connected_to_x[given] >> node & 1:
            yield Instrument(
                node=graph.names[node], given=graph.to_names(given), follows_exposure=bool(descendants >> node & 1)
            )


def has_single_endpoints(query: GraphQuery) -> bool:
    return query.intervened.bit_count() == 1 == query.outcome.bit_count()


def _validate_instrument_query(diagram: Diagram, exposure: Names | None, outcome: Names | None) -> GraphQuery:
    query = validate_query(diagram, exposure, outcome)
    if not has_single_endpoints(query):
        raise NotSupportedError("Instruments need one exposure and one outcome. Name one of each.")
    return query


def _build_proper_backdoor_graph(query: GraphQuery) -> Graph:
    """Return the graph without the first arrow of each causal path."""
    graph, x = query.graph, query.exposure.bit_length() - 1
    parents, children = list(graph.parents), list(graph.children)
    for child in iter_members(children[x] & query.causal):
        parents[child] ^= query.exposure
    children[x] &= ~query.causal
    return Graph(graph.names, parents, children, graph.spouses)


def _get_candidate_nodes(query: GraphQuery) -> NodeSet:
    return query.allowed & ~query.graph.get_descendants(query.outcome)


def _find_conditioning_set(query: GraphQuery, graph: Graph, instrument_set: NodeSet) -> NodeSet | None:
    return find_minimal_separator(graph, query.outcome, instrument_set, _get_candidate_nodes(query), query.selected)


def _describe_instrument_violations(
    query: GraphQuery, graph: Graph, instrument_set: NodeSet, given: NodeSet, path: Path | None
) -> list[str]:
    x, y = query.format_nodes(query.exposure), query.format_nodes(query.outcome)
    sentences = []
    if latent := instrument_set & query.latent:
        sentences.append(f"There are no data on {query.format_nodes(latent)}, marked [latent].")
    if forbidden := instrument_set & query.forbidden:
        sentences.append(
            f"{query.format_nodes(forbidden)} lies on a causal path from {x} to {y}, or descends from one."
        )
    elif path is not None:
        sentences.append(f"The path {path.text} is open, apart from any effect of {x}.")
    elif not is_d_connected(graph, instrument_set, query.exposure, given):
        sentences.append(f"No open path connects {query.format_nodes(instrument_set, 'or')} to {x}.")
    return sentences
