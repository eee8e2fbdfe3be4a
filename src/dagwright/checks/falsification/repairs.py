"""Single added edges that would explain rejected tests, and their effect on the adjustment set."""

from collections.abc import Sequence
from dataclasses import dataclass

from dagwright.checks.falsification.result import ImplicationTest, Repair, sort_by_p_value
from dagwright.diagram.edges import Edge, make_edge
from dagwright.diagram.editing import add_link
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import DiagramError
from dagwright.reasoning.adjustment.check import check_controls
from dagwright.reasoning.adjustment.default_set import choose_controls
from dagwright.reasoning.fragility.perturbations import EdgePerturbation, apply_perturbation, generate_perturbations
from dagwright.reasoning.graph.query import GraphQuery, validate_query
from dagwright.reasoning.graph.search import is_d_connected

MAX_REPAIRS = 10
_MAX_SEED_FAILURES = 10
"""Candidate edges must explain one of this many most significant rejections."""
_MAX_SEARCHES = 200_000


@dataclass(frozen=True)
class AdjustmentQuery:
    """The user's query, and its adjustment set under the unmodified diagram."""

    exposure: tuple[str, ...]
    outcome: tuple[str, ...]
    holding: tuple[str, ...]
    controls: tuple[str, ...] | None

    @classmethod
    def from_diagram(
        cls,
        diagram: Diagram,
        exposure: Names | None,
        outcome: Names | None,
        holding: Names | None,
        controls: Names | None,
    ) -> "AdjustmentQuery | None":
        if not (exposure or outcome or holding or controls is not None or (diagram.exposures and diagram.outcomes)):
            return None
        query = validate_query(diagram, exposure, outcome, holding)
        x, y, held = map(query.graph.to_names, query[1:4])
        check = check_controls(diagram, x, y, controls, held)
        if controls is not None and not check.valid:
            raise DiagramError(f"This adjustment set is not valid in the diagram. {check.explanation}")
        if check.valid and (controls is not None or diagram.adjusted):
            return cls(x, y, held, check.controls)
        choice = choose_controls(diagram, x, y, held)
        return cls(x, y, held, choice.controls if choice else None)

    def recheck_controls(self, modified_diagram: Diagram) -> tuple[bool, tuple[str, ...] | None]:
        """Return whether the adjustment set is invalid in `modified_diagram`, and the nearest valid one."""
        if self.controls is None:
            return False, None  # An added edge blocks no path.
        check = check_controls(modified_diagram, self.exposure, self.outcome, self.controls, self.holding)
        return not check.valid, tuple(sorted({*self.controls, *check.add} - {*check.drop})) if check.fixable else None


def rank_repairs(
    diagram: Diagram, tests: Sequence[ImplicationTest], query: AdjustmentQuery | None
) -> tuple[Repair, ...]:
    """Rank by rejections explained, then by the test of the edge's endpoints, then by independencies lost."""
    failed = sort_by_p_value(test for test in tests if test.rejected)
    passed = [test for test in tests if test.testable and not test.rejected]
    failure_ranks = {frozenset((test.x, test.y)): rank for rank, test in enumerate(failed)}

    def get_failure_rank(edge: Edge) -> int:
        return failure_ranks.get(frozenset((edge.tail, edge.head)), len(failed))

    perturbations = _find_candidate_edges(diagram, failed[:_MAX_SEED_FAILURES])
    max_candidates = max(3 * MAX_REPAIRS, _MAX_SEARCHES // (len(failed) + len(diagram.nodes) + 1))
    edges = sorted(perturbations, key=lambda edge: (get_failure_rank(edge), edge))[:max_candidates]
    explained = {edge: _find_unimplied_tests(diagram, perturbations[edge], failed) for edge in edges}
    best = sorted(filter(explained.get, edges), key=lambda edge: -len(explained[edge]))
    losses = {e: len(_find_unimplied_tests(diagram, perturbations[e], passed)) for e in best[: 5 * MAX_REPAIRS]}
    best = sorted(losses, key=lambda k: (-len(explained[k]), get_failure_rank(k), losses[k], k))
    return tuple(_build_repair(diagram, edge, explained[edge], losses[edge], query) for edge in best[:MAX_REPAIRS])


def _find_candidate_edges(diagram: Diagram, failed: Sequence[ImplicationTest]) -> dict[Edge, EdgePerturbation]:
    """Return every added edge that would remove one of the `failed` independencies, and a few others."""
    names, candidates = diagram.graph.names, {}
    for test in failed:
        for perturbation in generate_perturbations(_build_separation_query(diagram, test), 0):
            if perturbation.kind != "reversal":
                edge_type = "->" if perturbation.kind == "arrow" else "<->"
                candidates[make_edge(names[perturbation.tail], edge_type, names[perturbation.head])] = perturbation
    return candidates


def _find_unimplied_tests(
    diagram: Diagram, perturbation: EdgePerturbation, tests: Sequence[ImplicationTest]
) -> list[ImplicationTest]:
    if not tests:
        return []
    graph = apply_perturbation(_build_separation_query(diagram, tests[0]), 0, perturbation)[0].graph
    selected, bits = graph.to_bitset(diagram.selected), graph.bits
    return [t for t in tests if is_d_connected(graph, bits[t.x], bits[t.y], graph.to_bitset(t.given) | selected)]


def _build_repair(
    diagram: Diagram, edge: Edge, explained: Sequence[ImplicationTest], lost_count: int, query: AdjustmentQuery | None
) -> Repair:
    changes_controls, controls = query.recheck_controls(add_link(diagram, edge)) if query else (None, None)
    return Repair(
        kind="arrow" if edge.mark == "->" else "hidden cause",
        tail=edge.tail,
        head=edge.head,
        explains=tuple((test.x, test.y) for test in explained),
        gives_up=lost_count,
        changes_controls=changes_controls,
        controls=controls,
    )


def _build_separation_query(diagram: Diagram, test: ImplicationTest) -> GraphQuery:
    """Express an independence as a query with no causal path and its conditioning set selected."""
    x, y, given = map(diagram.to_bitset, (test.x, test.y, test.given))
    return GraphQuery(diagram.graph, x, y, 0, 0, given | diagram.selected_set, x, 0, 0)
