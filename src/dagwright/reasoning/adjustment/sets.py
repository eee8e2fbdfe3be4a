"""Listings of valid adjustment sets."""

from collections.abc import Iterator
from fractions import Fraction
from math import lcm

from dagwright.diagram.graph import NodeSet, iter_members
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import DiagramError, require_choice
from dagwright.reasoning.adjustment.criterion import (
    build_separator_args,
    find_canonical_set,
    has_adjustment_set,
    resolve_constraints,
)
from dagwright.reasoning.adjustment.explanations import explain_no_adjustment_set
from dagwright.reasoning.adjustment.optimal import find_efficient_set
from dagwright.reasoning.adjustment.selection import describe_population
from dagwright.reasoning.graph.listing import Listing
from dagwright.reasoning.graph.min_cut import find_min_cost_separator
from dagwright.reasoning.graph.query import validate_query
from dagwright.reasoning.graph.query_result import QueryResult
from dagwright.reasoning.graph.separators import SEPARATOR_GENERATORS
from dagwright.result import result_dataclass
from dagwright.spelling import format_option

ADJUSTMENT_SET_KINDS = (*SEPARATOR_GENERATORS, "canonical", "optimal", "smallest", "cheapest")


@result_dataclass
class AdjustmentSets(Listing[tuple[str, ...]], QueryResult):
    """Valid adjustment sets: none if none exists, and one empty set if none is needed."""

    kind: str
    _allowed: NodeSet
    _include: NodeSet
    _costs: dict[int, int] | None

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        query, include = self._query, self._include
        if (include | query.selected) & query.forbidden:
            return
        separator_args = build_separator_args(query, self._allowed, include)
        generator = SEPARATOR_GENERATORS.get(self.kind)
        for separator in generator(*separator_args) if generator else self._generate_single_set():
            yield query.graph.to_names(separator | include)

    @property
    def include(self) -> tuple[str, ...]:
        return self._get_names(self._include)

    @property
    def exclude(self) -> tuple[str, ...]:
        return self._get_names(self._query.allowed & ~(self._allowed | self._include))

    @property
    def exists(self) -> bool:
        """Whether any set is valid, of whatever kind."""
        return has_adjustment_set(self._query, self._allowed, self._include)

    @property
    def explanation(self) -> str | None:
        """Why the listing is empty, if it is."""
        if not self.exists:
            return " ".join(explain_no_adjustment_set(self._query, self._allowed, self._include))
        if not self:
            return (
                "Valid sets exist, but with this unmeasured confounding none is proven to have the least "
                "variance for all effect sizes."
            )
        return None

    @property
    def population(self) -> str | None:
        return describe_population(self._query) if self.exists else None

    def _generate_single_set(self) -> Iterator[NodeSet]:
        query, allowed, include = self._query, self._allowed, self._include
        if not self.exists:
            return
        if self.kind == "canonical":
            yield find_canonical_set(query, allowed, include)
        elif self.kind == "optimal":
            controls, is_optimal = find_efficient_set(query, allowed, include)
            if is_optimal:
                yield controls
        else:
            yield (find_min_cost_separator(*build_separator_args(query, allowed, include), costs=self._costs) or 0)


def adjustment_sets(
    diagram: Diagram,
    exposure: Names | None = None,
    outcome: Names | None = None,
    holding: Names | None = (),
    kind: str = "minimal",
    include: Names | None = (),
    exclude: Names | None = (),
) -> AdjustmentSets:
    """List the valid adjustment sets that contain all of `include` and none of `exclude`.

    `kind` is "minimal" (no member is redundant), "all", or one set: "canonical" (every allowed ancestor), "optimal"
    (least variance), "smallest", or "cheapest" by the `cost` attribute.
    """
    require_choice("kind", kind, ADJUSTMENT_SET_KINDS)
    query = validate_query(diagram, exposure, outcome, holding)
    allowed, required = resolve_constraints(diagram, query, include, exclude)
    costs = _compute_integer_costs(diagram, allowed) if kind == "cheapest" else None
    return AdjustmentSets(kind=kind, _query=query, _allowed=allowed, _include=required, _costs=costs)


def _compute_integer_costs(diagram: Diagram, allowed: NodeSet) -> dict[int, int]:
    """Scale costs to integers, and add a per-node penalty that only breaks ties."""
    costs = {node: _parse_node_cost(diagram, diagram.order[node]) for node in iter_members(allowed)}
    scale = lcm(*(cost.denominator for cost in costs.values())) * (len(costs) + 1)
    return {node: int(cost * scale) + 1 for node, cost in costs.items()}


def _parse_node_cost(diagram: Diagram, node: str) -> Fraction:
    text = diagram.attributes[node].get("cost", "1")
    try:
        cost = Fraction(str(float(text)))
    except ValueError:
        cost = None
    if cost is None or cost < 0:
        raise DiagramError(
            f"The cost of {node} is {text!r}. Write a plain number, zero or more, such as "
            f"[cost=2.5]. To rule a node out, use {format_option('exclude', node)}."
        )
    return cost
