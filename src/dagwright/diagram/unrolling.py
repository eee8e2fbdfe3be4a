"""Mutual causation: unroll lagged arrows over time into an ordinary diagram."""

from dagwright.diagram import limits
from dagwright.diagram.attributes import Attributes, parse_columns
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram, require_diagram
from dagwright.diagram.text.writing import build_comment_source
from dagwright.errors import DiagramError

HISTORY_NODE = "before_wave_1"


def unroll(diagram: Diagram, waves: int, *, underway: bool = False) -> Diagram:
    """Copy each variable that changes once per wave, as `name_1` to `name_N`.

    A variable changes if a lagged edge touches it, if it is marked `varying`, or if one of its causes changes. The
    others are not copied. The outcome is that of the last wave, and the exposure that of each wave that can affect it.
    The process is assumed to start at wave 1; with `underway`, a latent node represents the waves before. Takes time
    linear in the result.
    """
    varying = find_time_varying_nodes(require_diagram(diagram))
    _validate_unrolling(diagram, waves, varying)

    def get_name(node: str, wave: int) -> str:
        return f"{node}_{wave}" if node in varying else node

    nodes: dict[str, dict[str, str]] = {}
    for node, values in diagram.attributes.items():
        for wave in range(1, waves + 1) if node in varying else [waves]:
            if get_name(node, wave) in nodes or (underway and node == HISTORY_NODE):
                raise DiagramError(f"Unrolling would make two of {get_name(node, wave)!r}. Rename one.")
            copy = _build_wave_attributes(values, wave, waves) if node in varying else _drop_template_attributes(values)
            nodes[get_name(node, wave)] = copy
    edges: dict[Edge, Attributes] = {}
    for (tail, edge_type, head, lag), values in diagram.links.items():
        for wave in range(1 + lag, waves + 1) if varying & {tail, head} else [waves]:
            edges[Edge(get_name(tail, wave - lag), edge_type, get_name(head, wave))] = _drop_template_attributes(values)
    if underway:
        nodes[HISTORY_NODE] = {"latent": "1"}
        edges |= {edge: {} for edge in _build_history_edges(diagram, varying)}
    start = f"{HISTORY_NODE} stands for earlier waves" if underway else "the process starts at wave 1"
    source = build_comment_source([f"Unrolled over {waves} waves; {start}."])
    return _restrict_exposures_to_ancestors(Diagram(nodes, edges, source))


def find_time_varying_nodes(diagram: Diagram) -> set[str]:
    varying = {end for edge in diagram.lagged for end in (edge.tail, edge.head)}
    varying |= {
        node
        for node, attributes in diagram.attributes.items()
        if attributes.get("varying", "0").lower() not in ("0", "false", "no")
    }
    index_by_node = {node: index for index, node in enumerate(diagram.order)}
    for tail, head in sorted(diagram.edges, key=lambda edge: index_by_node[edge[0]]):
        if tail in varying:
            varying.add(head)
    return varying


def _validate_unrolling(diagram: Diagram, waves: int, varying: set[str]) -> None:
    if not varying:
        raise DiagramError("Nothing in this diagram changes over time. Mark an arrow [lag=1].")
    max_lag = max((edge.lag for edge in diagram.lagged), default=0)
    if not isinstance(waves, int) or waves <= max_lag:
        raise DiagramError(
            f"The longest lag is {max_lag}, so waves must be a whole number of at least {max_lag + 1}, not {waves!r}."
        )
    repeated_edge_count = sum(edge.tail in varying or edge.head in varying for edge in diagram.links)
    limits.require_within_limit(limits.MAX_NODES, len(varying) * waves, "nodes once unrolled")
    limits.require_within_limit(limits.MAX_EDGES, repeated_edge_count * waves, "arrows once unrolled")
    all_attributes = (*diagram.attributes.values(), *diagram.links.values())
    limits.require_attribute_size(sum(map(limits.compute_attribute_size, all_attributes)) * waves)


def _drop_template_attributes(attributes: Attributes) -> dict[str, str]:
    return {key: value for key, value in attributes.items() if key not in ("pos", "varying")}


def _build_wave_attributes(attributes: Attributes, wave: int, waves: int) -> dict[str, str]:
    wave_attributes = _drop_template_attributes(attributes)
    if wave < waves:
        wave_attributes.pop("outcome", None)
    if "label" in wave_attributes:
        wave_attributes["label"] += f" (wave {wave})"
    if "columns" in wave_attributes:
        columns = parse_columns(wave_attributes["columns"])
        wave_attributes["columns"] = ", ".join(c._replace(name=f"{c.name}_{wave}").to_text() for c in columns)
    return wave_attributes


def _build_history_edges(diagram: Diagram, varying: set[str]) -> list[Edge]:
    """Connect `HISTORY_NODE` to each node that lost a lagged edge, and to the time-invariant neighbours."""
    edges = []
    for tail, edge_type, head, lag in diagram.links:
        edges += [Edge(HISTORY_NODE, "->", f"{head}_{wave}") for wave in range(1, lag + 1)]
        if (tail in varying) != (head in varying):
            edges.append(Edge(head if tail in varying else tail, edge_type, HISTORY_NODE))
    return edges


def _restrict_exposures_to_ancestors(diagram: Diagram) -> Diagram:
    ancestors = set(diagram.ancestors(diagram.outcomes))
    effective = [node for node in diagram.exposures if node in ancestors]
    return diagram.with_role("exposure", effective) if effective else diagram
