from collections.abc import Callable
from inspect import signature
from typing import Annotated, Any

from cyclopts import Parameter

from dagwright.cli.data import ReadOptions, open_data
from dagwright.cli.estimation_options import EstimationOptions
from dagwright.cli.options import AsJson, DataFile, DiagramFile, Output, Scheduler, Sheet, emit_result
from dagwright.cli.outputs import require_exportable
from dagwright.diagram.io import read_diagram
from dagwright.errors import DagwrightError
from dagwright.result import Result
from dagwright.spelling import format_option


def run(
    diagram: DiagramFile,
    data: DataFile,
    /,
    *,
    options: EstimationOptions | None = None,
    curve: Annotated[bool, Parameter(negative=(), help="Give a dose-response curve.")] = False,
    doses: Annotated[list[float] | None, Parameter(help="The doses of that curve.", consume_multiple=True)] = None,
    distribution: Annotated[
        bool, Parameter(negative=(), help="Give the probability of each level of the outcome.")
    ] = False,
    sheet: Sheet = None,
    scheduler: Scheduler = None,
    read_options: ReadOptions | None = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    import dagwright as dw

    dag = read_diagram(diagram)
    keywords = (options or EstimationOptions()).to_kwargs(dag)
    function: Callable[..., Result] = dw.estimate
    if curve or doses:
        function, keywords = dw.dose_response, keywords | {"doses": doses}
        _require_supported_options(function, keywords | ({"distribution": True} if distribution else {}), "--curve")
    elif distribution:
        function = dw.distribution
        _require_supported_options(function, keywords, "--distribution")
    require_exportable(output, diagram, data)
    table = open_data(data, sheet=sheet, scheduler=scheduler, expected=dag.column_names, read_options=read_options)
    result = function(dag, table, **keywords)
    emit_result(result, as_json, output)


def _require_supported_options(function: Callable[..., Result], keywords: dict[str, Any], flag: str) -> None:
    for name in keywords:
        if name not in signature(function).parameters:
            raise DagwrightError(f"{format_option(name)} cannot be combined with {flag}.")
