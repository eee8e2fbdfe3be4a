from typing import Annotated, Literal

from cyclopts import Parameter

from dagwright.cli import options as shared
from dagwright.cli.data import ReadOptions, open_data
from dagwright.cli.graphs import load_diagram
from dagwright.cli.model_options import ModelOptions
from dagwright.cli.outputs import require_exportable
from dagwright.cli.regression_options import RegressionOptions


def run(
    diagram: shared.DiagramFile,
    data: shared.DataFile,
    /,
    *,
    options: ModelOptions | None = None,
    variables: Annotated[
        list[str] | None, Parameter(help="The columns or nodes to report. Default: all.", consume_multiple=True)
    ] = None,
    at: Annotated[
        Literal["average", "means"], Parameter(help="Compare average marginal effects, or those at the means.")
    ] = "average",
    regression_options: RegressionOptions | None = None,
    sheet: shared.Sheet = None,
    scheduler: shared.Scheduler = None,
    read_options: ReadOptions | None = None,
    output: shared.Output = None,
    as_json: shared.AsJson = False,
) -> None:
    from dagwright.checks.reanalysis.reanalyze import reanalyze

    dag, options = load_diagram(diagram), options or ModelOptions()
    keywords = options.to_kwargs()
    require_exportable(output, diagram, data, options.models)
    table = open_data(data, sheet=sheet, scheduler=scheduler, expected=dag.column_names, read_options=read_options)
    result = reanalyze(
        dag,
        table,
        variables=shared.split_names(variables, [*dag.nodes, *dag.column_names]),
        at=at,
        **(regression_options or RegressionOptions()).to_kwargs(table.column_names),
        **keywords,
    )
    shared.emit_result(result, as_json, output)
