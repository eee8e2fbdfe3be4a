from typing import Literal

from dagwright.cli.graphs import Flag, Nodes, Waves, emit_query_result, load_diagram
from dagwright.cli.options import AsJson, DiagramFile, split_names
from dagwright.diagram.model import Diagram
from dagwright.errors import DagwrightError, format_list
from dagwright.reasoning.graph import derived
from dagwright.reasoning.implications import equivalence, independence
from dagwright.result import Result

QUERIES_BY_OPTION = {
    "every": ("independencies",),
    "allowed": ("independencies", "separators"),
    "given": ("separators",),
    "kind": ("separators",),
    "limit": ("independencies", "separators", "local", "equivalent"),
}


def run(
    diagram: DiagramFile,
    /,
    *,
    every: Flag = False,
    allowed: Nodes = None,
    separators: Nodes = None,
    given: Nodes = None,
    kind: Literal["minimal", "smallest", "all"] | None = None,
    local: Flag = False,
    blanket: Nodes = None,
    reversible: Flag = False,
    equivalent: Flag = False,
    moral: Flag = False,
    ancestors: Nodes = None,
    projection: Flag = False,
    limit: int | None = None,
    waves: Waves = None,
    as_json: AsJson = False,
) -> None:
    """List the conditional independencies that the diagram implies.

    Parameters
    ----------
    every
        Give every minimal separator of each pair, not one smallest.
    allowed
        Restrict separators to these nodes.
    separators
        List the sets that separate these two nodes.
    given
        With --separators: nodes that are always conditioned on.
    kind
        With --separators: which sets to list. Default: minimal.
    local
        List the local Markov basis.
    blanket
        Give the Markov blanket of this node: the variables sufficient to predict it.
    reversible
        List the edges that data cannot orient.
    equivalent
        List the Markov equivalent diagrams, which imply the same independencies.
    moral
        Give the moral graph.
    ancestors
        Print the diagram of these nodes and their ancestors. With no names: the nodes with a role.
    projection
        Print the latent projection of the diagram.
    limit
        List at most this many. Default: 50. 0 lists them all.
    """
    dag = load_diagram(diagram, waves)
    allowed, pair, given, blanket, ancestors = (
        split_names(names, dag.nodes) for names in (allowed, separators, given, blanket, ancestors)
    )
    queries = {
        "separators": (pair, lambda: _list_separators(dag, pair or [], given or [], kind, allowed)),
        "local": (local, lambda: independence.local_markov(dag)),
        "blanket": (blanket, lambda: _find_markov_blanket(dag, blanket or [])),
        "reversible": (reversible, lambda: equivalence.equivalence_class(dag)),
        "equivalent": (equivalent, lambda: equivalence.equivalent_diagrams(dag)),
        "moral": (moral, lambda: derived.moral_graph(dag)),
        "ancestors": (ancestors, lambda: derived.ancestor_graph(dag, ancestors or None)),
        "projection": (projection, lambda: derived.latent_projection(dag)),
        "independencies": (False, lambda: independence.independencies(dag, every, allowed)),
    }
    selected_queries = [name for name, (option, _) in queries.items() if _is_option_set(option)] or ["independencies"]
    modifiers = {"every": every, "allowed": allowed, "given": given, "kind": kind, "limit": limit}
    _reject_conflicting_options(
        selected_queries, [name for name, option in modifiers.items() if _is_option_set(option)]
    )
    emit_query_result(queries[selected_queries[0]][1](), limit, as_json)  # type: ignore[no-untyped-call]


def _is_option_set(option: object) -> bool:
    return option is not None and option is not False


def _reject_conflicting_options(selected_queries: list[str], modifiers: list[str]) -> None:
    if len(selected_queries) > 1:
        raise DagwrightError(f"Choose one of {format_list(f'--{name}' for name in selected_queries)}.")
    for option in modifiers:
        if selected_queries[0] not in QUERIES_BY_OPTION[option]:
            if selected_queries == ["independencies"]:
                raise DagwrightError(f"--{option} needs two nodes: add --separators A B.")
            raise DagwrightError(f"--{option} cannot be combined with --{selected_queries[0]}. Remove one.")


def _list_separators(
    diagram: Diagram, pair: list[str], given: list[str], kind: str | None, allowed: list[str] | None
) -> Result:
    if len(pair) != 2:
        raise DagwrightError(f"--separators takes two nodes, not {len(pair)}.")
    return independence.separators(diagram, pair[0], pair[1], given, kind or "minimal", allowed)


def _find_markov_blanket(diagram: Diagram, nodes: list[str]) -> Result:
    blanket = independence.markov_blanket(diagram, nodes)
    return independence.MarkovBlanket(node=tuple(sorted(set(nodes))), blanket=blanket)
