from dagwright.cli import options as shared
from dagwright.cli.graphs import Limit, load_diagram
from dagwright.cli.outputs import require_exportable
from dagwright.reasoning.fragility import fragility
from dagwright.reasoning.graph.listing import DEFAULT_DISPLAY_LIMIT


def run(
    diagram: shared.DiagramFile,
    /,
    *,
    exposure: shared.Exposure = None,
    outcome: shared.Outcome = None,
    controls: shared.Controls = None,
    holding: shared.Holding = None,
    limit: Limit = DEFAULT_DISPLAY_LIMIT,
    output: shared.Output = None,
    as_json: shared.AsJson = False,
) -> int:
    require_exportable(output, diagram)
    dag = load_diagram(diagram)
    x, y, controls, holding = (shared.split_names(names, dag.nodes) for names in (exposure, outcome, controls, holding))
    result = fragility(dag, x, y, controls, holding, limit or None)
    shared.emit_result(result, as_json, output)
    return 0 if result.valid else 1
