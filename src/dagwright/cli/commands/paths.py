from typing import Annotated, Literal

from cyclopts import Parameter

from dagwright.cli.graphs import Limit, Waves, emit_query_result, load_diagram
from dagwright.cli.options import AsJson, DiagramFile, Exposure, Outcome, split_names
from dagwright.reasoning.graph.listing import DEFAULT_DISPLAY_LIMIT
from dagwright.reasoning.graph.paths import paths


def run(
    diagram: DiagramFile,
    /,
    *,
    exposure: Exposure = None,
    outcome: Outcome = None,
    given: Annotated[
        list[str] | None,
        Parameter(
            alias="--controls", help="Nodes to condition on. Default: those marked adjusted.", consume_multiple=True
        ),
    ] = None,
    kind: Annotated[Literal["all", "open", "backdoor", "causal"], Parameter(help="Which paths to list.")] = "all",
    limit: Limit = DEFAULT_DISPLAY_LIMIT,
    waves: Waves = None,
    as_json: AsJson = False,
) -> None:
    dag = load_diagram(diagram, waves)
    x, y, conditioning_set = (split_names(names, dag.nodes) for names in (exposure, outcome, given))
    if conditioning_set is None:
        endpoints = {*(x or dag.exposures), *(y or dag.outcomes)}
        conditioning_set = [node for node in dag.adjusted if node not in endpoints]
    emit_query_result(paths(dag, x, y, conditioning_set, kind), limit, as_json)
