"""Text for an undirected graph, such as a moral graph. It is write-only."""

from collections.abc import Iterable, Sequence

from dagwright.diagram.edges import NodePair
from dagwright.diagram.exchange import dagitty, dot
from dagwright.errors import DiagramError


def format_undirected(nodes: Sequence[str], edges: Iterable[NodePair], format: str) -> str:
    if format not in ("dagwright", "dagitty", "dot"):
        raise DiagramError(f"An undirected graph is written as dagitty or dot, not as {format}.")
    names = {n: dot.quote_string(n) for n in nodes} if format == "dot" else dagitty.format_node_names(nodes)
    lines = [*names.values(), *(f"{names[first]} -- {names[second]}" for first, second in edges)]
    return "graph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
