"""The direction of confounding bias, from signed arrows (VanderWeele, Hernán and Robins 2008).

If every open back-door path is positive, exposure and outcome both rise with the same independent disturbances, so the
adjusted difference is at least the effect; if every one is negative, at most.
"""

from collections.abc import MutableMapping
from typing import Literal

from dagwright.diagram.graph import Graph, NodeSet, find_reachable, gather_union, iter_members
from dagwright.diagram.model import Diagram
from dagwright.errors import DiagramError
from dagwright.reasoning.graph.query import GraphQuery
from dagwright.result import Result, result_dataclass

EdgeSigns = MutableMapping[tuple[int, str, int], int]
_SIGN_ALIASES = {
    **dict.fromkeys(("+", "+1", "1", "positive", "pos"), 1),
    **dict.fromkeys(("-", "−", "–", "-1", "negative", "neg"), -1),
    **dict.fromkeys(("?", "unknown"), 0),
}

SIGN_ASSUMPTIONS = (
    "Each sign holds at all values of the other causes: more of the cause never makes high values "
    "of the effect less likely (+), or never more likely (-).",
    "The exposure has two values, or the model is linear.",
    "The rest of the diagram is right, and the estimate adjusts fully for the covariates.",
)


@result_dataclass
class BiasDirection(Result):
    direction: Literal["upward", "downward"] | None
    reason: str

    @property
    def assumptions(self) -> tuple[str, ...]:
        return SIGN_ASSUMPTIONS if self.direction else ()


def parse_edge_signs(diagram: Diagram) -> EdgeSigns:
    """The sign of each edge that has one. On `<->`, + means that the confounder's two effects have the same sign."""
    index, signs = diagram.graph.index, {}
    for (tail, edge_type, head, _), attributes in diagram.links.items():
        text = attributes.get("sign", "?")
        if (sign := _SIGN_ALIASES.get(text.strip().casefold())) is None:
            raise DiagramError(f'The sign of {tail} {edge_type} {head} is {text!r}. Write sign="+" or sign="-".')
        signs[index[tail], edge_type, index[head]] = sign
        if edge_type == "<->":
            signs[index[head], edge_type, index[tail]] = sign
    return signs


def infer_bias_direction(query: GraphQuery, controls: NodeSet, signs: EdgeSigns) -> BiasDirection:
    """Sign all the open back-door paths at once, in O(n + m) bitset operations."""
    graph, x, y = query.graph, query.intervened, query.outcome
    given = controls | query.selected
    x_ancestors = find_reachable(graph.parents, x, ~given)
    y_ancestors = find_reachable(graph.parents, y, ~(given | x))
    given_ancestors = graph.get_ancestors(given)
    associated = given_ancestors | gather_union(graph.spouses, given_ancestors)
    violations = {
        "the rule needs one exposure, one outcome and no mediator held fixed": (x | y).bit_count() > 2,
        "a covariate or selection is affected by the exposure": given & graph.get_descendants(x),
        "the outcome affects the exposure, a covariate or selection": y & (x_ancestors | given_ancestors),
        "the covariates have unadjusted causes that also affect exposure and outcome": (
            associated & x_ancestors and associated & y_ancestors
        ),
    }
    if reason := next((text for text, applies in violations.items() if applies), None):
        return BiasDirection(direction=None, reason=reason)
    path_signs = _compute_backdoor_signs(graph, x, y, x_ancestors, y_ancestors, signs)
    if 0 in path_signs or not path_signs:
        return BiasDirection(direction=None, reason="an arrow on an open path has no sign")
    if len(path_signs) > 1:
        return BiasDirection(direction=None, reason="the open paths have opposite signs")
    if 1 in path_signs:
        return BiasDirection(direction="upward", reason="every open back-door path is positive")
    return BiasDirection(direction="downward", reason="every open back-door path is negative")


def _compute_backdoor_signs(
    graph: Graph, x: NodeSet, y: NodeSet, x_ancestors: NodeSet, y_ancestors: NodeSet, signs: EdgeSigns
) -> set[int]:
    x_signs = _compute_path_signs(graph, x, x_ancestors, signs)
    y_signs = _compute_path_signs(graph, y, y_ancestors, signs)
    # A cause with a post-dominator is the source of no back-door path.
    post_dominators: dict[int, NodeSet] = {}
    for node in reversed(list(iter_members(x_ancestors | y_ancestors))):
        shared = 0 if (x | y) >> node & 1 else -1
        for child in iter_members(graph.children[node] & (x_ancestors | y_ancestors) & shared):
            shared &= post_dominators[child]
        post_dominators[node] = shared | 1 << node
    sources = [(i, 1, i) for i in iter_members(x_ancestors & y_ancestors) if post_dominators[i] == 1 << i]
    sources += [
        (x_source, signs[x_source, "<->", y_source], y_source)
        for x_source in iter_members(x_ancestors)
        for y_source in iter_members(graph.spouses[x_source] & y_ancestors)
        if not post_dominators[x_source] & post_dominators[y_source]
    ]
    return {a * sign * b for x_source, sign, y_source in sources for a in x_signs[x_source] for b in y_signs[y_source]}


def _compute_path_signs(graph: Graph, target: NodeSet, within: NodeSet, signs: EdgeSigns) -> dict[int, set[int]]:
    """The signs of each node's directed paths to `target`; 0 means unknown."""
    signs_by_node = {target.bit_length() - 1: {1}}
    for node in reversed(list(iter_members(within & ~target))):
        children = iter_members(graph.children[node] & within)
        signs_by_node[node] = {signs[node, "->", c] * child_sign for c in children for child_sign in signs_by_node[c]}
    return signs_by_node
