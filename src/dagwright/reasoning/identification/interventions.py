"""Interventions: the mutilated graph, the truncated factorisation, and do-calculus."""

from dagwright.diagram.edges import Edge
from dagwright.diagram.graph import gather_union, iter_members
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.errors import DiagramError, require_choice
from dagwright.reasoning.graph.paths import Path, find_open_path
from dagwright.reasoning.graph.query import require_disjoint
from dagwright.reasoning.identification.expression import Expression, Probability, build_product, build_sum
from dagwright.reasoning.identification.formula import Formula
from dagwright.reasoning.identification.id_algorithm import build_chain_factor, get_ordered_names
from dagwright.reasoning.identification.notation import LATEX_NOTATION, TEXT_NOTATION
from dagwright.result import Result, result_dataclass


@result_dataclass
class RuleCheck(Result):
    rule: int
    equation: str
    latex: str
    outcome: tuple[str, ...]
    nodes: tuple[str, ...]
    given: tuple[str, ...]
    """All that the test conditions on: the intervened, the given and the selected nodes."""
    cut_into: tuple[str, ...]
    cut_out_of: tuple[str, ...]
    """With `cut_into`, the nodes whose arrows were removed for the test."""
    open_path: Path | None
    """A path from `nodes` to the outcome that is still open."""

    @property
    def holds(self) -> bool:
        return self.open_path is None

    def __bool__(self) -> bool:
        return self.holds


def intervene(diagram: Diagram, nodes: Names) -> Diagram:
    """Return the diagram after an intervention on `nodes`: every edge into them is removed."""
    targets = set(require_diagram(diagram).graph.to_names(diagram.to_bitset(nodes)))
    if not targets:
        raise DiagramError("Name the nodes to intervene on.")
    edges = {
        edge: attributes
        for edge, attributes in diagram.links.items()
        if edge.head not in targets and not (edge.mark == "<->" and edge.tail in targets)
    }
    return Diagram(diagram.attributes, edges)


def randomize(diagram: Diagram, nodes: Names | None = None, *, compliance: bool = True) -> Diagram:
    """Return the diagram of a trial that assigns these nodes, by default the exposure, at random.

    Each gets a new cause, `NAME_assigned`. It is the only cause, unless `compliance` is False: then units may not
    comply with their assignment, so the old causes stay.
    """
    graph = require_diagram(diagram).graph
    targets = graph.to_names(diagram.to_bitset(diagram.exposures if nodes is None else nodes))
    if not targets:
        raise DiagramError("Name the node to assign at random, or mark one [exposure].")
    edges = dict((intervene(diagram, targets) if compliance else diagram).links)
    used_names = set(diagram.nodes)
    for node in targets:
        edges[Edge(_reserve_unique_name(f"{node}_assigned", used_names), "->", node)] = {}
    return Diagram(diagram.attributes, edges)


def factorize(diagram: Diagram, do: Names | None = ()) -> Formula:
    """Return the joint distribution of all nodes as a product, after setting those in `do`.

    Each node has a factor given its parents, and an intervention deletes the factors of the nodes that it sets (Pearl
    2009, section 3.2). Where it cuts a `<->`, no product of observed factors need be right, so the unmeasured
    confounders appear as variables and are summed out.
    """
    graph, intervened = require_diagram(diagram).graph, diagram.to_bitset(do)
    remaining = graph.all_nodes & ~intervened
    if not remaining:
        raise DiagramError("No node is left to have a distribution. Leave at least one unset.")
    if gather_union(graph.spouses, intervened):
        expression = _factorize_with_latents(diagram, get_ordered_names(graph, remaining))
    else:
        expression = build_product(build_chain_factor(graph, node, remaining) for node in iter_members(remaining))
    outcome_names, intervened_names = get_ordered_names(graph, remaining), get_ordered_names(graph, intervened)
    return Formula(outcome=outcome_names, intervened=intervened_names, expression=expression, _diagram=diagram)


def check_rule(
    diagram: Diagram, rule: int, outcome: Names, nodes: Names, do: Names | None = (), given: Names | None = ()
) -> RuleCheck:
    """Check a rule of do-calculus (Pearl 1995) for `nodes`, in P(outcome | do(do), given).

    Rule 1 drops them as observations, rule 2 exchanges setting them for observing them, and rule 3 drops them as
    interventions. Selected nodes count as given.
    """
    require_choice("rule", str(rule), ("1", "2", "3"))
    graph, rule = require_diagram(diagram).graph, int(rule)
    y, z, x, w = map(diagram.to_bitset, (outcome, nodes, do, given))
    if not y or not z:
        raise DiagramError("A rule needs an outcome, and at least one node to drop or exchange.")
    require_disjoint(graph, {"the outcome": y, "the rule's subject": z, "set": x, "given": w})
    w |= diagram.to_bitset(diagram.selected) & ~(x | y | z)
    into = x | (z & ~graph.remove_edges(into=x).get_ancestors(w) if rule == 3 else 0)
    out_of = z if rule == 2 else 0
    unobserved, observed, intervened = (x, w), (x, z | w), (x | z, w)
    sides = ((observed, unobserved), (intervened, observed), (intervened, unobserved))[rule - 1]
    equation, latex = (
        " = ".join(notation.format_query(*map(graph.to_names, (y, *side))) for side in sides)
        for notation in (TEXT_NOTATION, LATEX_NOTATION)
    )
    return RuleCheck(
        rule=rule,
        equation=equation,
        latex=latex,
        outcome=graph.to_names(y),
        nodes=graph.to_names(z),
        given=graph.to_names(x | w),
        cut_into=graph.to_names(into),
        cut_out_of=graph.to_names(out_of),
        open_path=find_open_path(graph.remove_edges(into=into, out_of=out_of), z, y, x | w),
    )


def _factorize_with_latents(diagram: Diagram, nodes: tuple[str, ...]) -> Expression:
    used_names = set(diagram.nodes)
    parents = {node: list(diagram.parents(node)) for node in nodes}
    confounders: list[str] = []
    for pair in diagram.bidirected:
        if endpoints := parents.keys() & pair:
            confounders.append(_reserve_unique_name(f"U{len(confounders) + 1}", used_names))
            for end in endpoints:
                parents[end].append(confounders[-1])
    factors = [Probability((node,), tuple(given)) for node, given in parents.items()]
    return build_sum(confounders, *(Probability((confounder,)) for confounder in confounders), *factors)


def _reserve_unique_name(name: str, used_names: set[str]) -> str:
    while name in used_names:
        name += "_"
    used_names.add(name)
    return name
