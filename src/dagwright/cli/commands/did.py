from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import dagwright as dw
from dagwright.cli import options as shared
from dagwright.cli.data import ReadOptions, open_data
from dagwright.cli.estimation_options import QueryOptions, build_option_group
from dagwright.cli.graphs import load_diagram
from dagwright.cli.outputs import reject_input_overwrite, require_exportable
from dagwright.effects.did import difference_in_differences

if TYPE_CHECKING:
    DidOptions = QueryOptions
else:
    DidOptions = build_option_group(difference_in_differences)


def run(
    diagram: shared.DiagramFile,
    data: shared.DataFile,
    /,
    *,
    options: DidOptions | None = None,
    plot: Annotated[Path | None, Parameter(help="Write the event study to a .svg, .png or .pdf file.")] = None,
    sheet: shared.Sheet = None,
    scheduler: shared.Scheduler = None,
    read_options: ReadOptions | None = None,
    output: shared.Output = None,
    as_json: shared.AsJson = False,
) -> None:
    dag = load_diagram(diagram)
    keywords = (options or DidOptions()).to_kwargs(dag)
    require_exportable(output, diagram, data)
    if plot:
        reject_input_overwrite(plot, diagram, data)
    table = open_data(data, sheet=sheet, scheduler=scheduler, expected=dag.column_names, read_options=read_options)
    result = difference_in_differences(dag, table, **keywords)
    if plot:
        dw.plot(result, path=plot)
    shared.emit_result(result, as_json, output)
