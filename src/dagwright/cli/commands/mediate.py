from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from dagwright.cli import options as shared
from dagwright.cli.data import ReadOptions, open_data
from dagwright.cli.estimation_options import QueryOptions, build_option_group
from dagwright.cli.graphs import load_diagram
from dagwright.cli.outputs import require_exportable
from dagwright.effects.mediate import mediate

if TYPE_CHECKING:
    MediationOptions = QueryOptions
else:
    _mediator = Parameter(help="One mediator, or several taken jointly.", consume_multiple=True)
    MediationOptions = build_option_group(
        mediate, ("mediator", Annotated[list[str], _mediator]), method=("regression",)
    )


def run(
    diagram: shared.DiagramFile,
    data: shared.DataFile,
    /,
    *,
    options: MediationOptions,
    sheet: shared.Sheet = None,
    scheduler: shared.Scheduler = None,
    read_options: ReadOptions | None = None,
    output: shared.Output = None,
    as_json: shared.AsJson = False,
) -> None:
    dag = load_diagram(diagram)
    keywords = options.to_kwargs(dag)
    require_exportable(output, diagram, data)
    table = open_data(data, sheet=sheet, scheduler=scheduler, expected=dag.column_names, read_options=read_options)
    result = mediate(dag, table, **keywords)
    shared.emit_result(result, as_json, output)
