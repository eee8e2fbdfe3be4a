from typing import Annotated, Literal

from cyclopts import Parameter

from dagwright.cli import options as shared
from dagwright.cli.data import ReadOptions, open_data
from dagwright.cli.graphs import load_diagram
from dagwright.cli.outputs import require_exportable

Test = Annotated[
    Literal["flexible", "partial-correlation", "chi-square"],
    Parameter(help="The default suits any column types, and nonlinear relations."),
]
Alpha = Annotated[float, Parameter(help="The significance level: the probability of rejecting a true diagram.")]


def run(
    diagram: shared.DiagramFile,
    data: shared.DataFile,
    /,
    *,
    test: Test = "flexible",
    alpha: Alpha = 0.05,
    exposure: shared.Exposure = None,
    outcome: shared.Outcome = None,
    controls: shared.Controls = None,
    holding: shared.Holding = None,
    counts: shared.Counts = None,
    weights: shared.Weights = None,
    cluster: shared.Cluster = None,
    no_cluster: shared.NoCluster = False,
    strata: shared.Strata = None,
    subpopulation: shared.Subpopulation = None,
    sheet: shared.Sheet = None,
    scheduler: shared.Scheduler = None,
    read_options: ReadOptions | None = None,
    output: shared.Output = None,
    as_json: shared.AsJson = False,
) -> None:
    from dagwright.checks.falsification.falsify import falsify

    dag = load_diagram(diagram)
    require_exportable(output, diagram, data)
    expected_columns = dag.column_names
    result = falsify(
        dag,
        open_data(data, sheet=sheet, scheduler=scheduler, expected=expected_columns, read_options=read_options),
        test,
        exposure=shared.split_names(exposure, dag.nodes),
        outcome=shared.split_names(outcome, dag.nodes),
        controls=shared.split_names(controls, dag.nodes),
        holding=shared.split_names(holding, dag.nodes),
        alpha=alpha,
        counts=counts,
        weights=weights,
        cluster=shared.resolve_cluster(cluster, no_cluster),
        strata=strata,
        subpopulation=subpopulation,
    )
    shared.emit_result(result, as_json, output)
