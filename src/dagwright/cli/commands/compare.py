from typing import Annotated

from cyclopts import Parameter

from dagwright.checks.comparison import compare
from dagwright.cli.data import ReadOptions, open_data
from dagwright.cli.estimation_options import EstimationOptions
from dagwright.cli.model_options import DiagramFiles
from dagwright.cli.options import AsJson, Output, Scheduler, Sheet, emit_result
from dagwright.cli.outputs import require_exportable
from dagwright.errors import DagwrightError, DiagramError
from dagwright.reasoning.adjustment.alternative_diagrams import load_named_diagrams


def run(
    diagrams: DiagramFiles,
    /,
    *,
    data: Annotated[
        str | None, Parameter(help="A data file, for an estimate under each diagram.", allow_leading_hyphen=True)
    ] = None,
    formula: Annotated[str | None, Parameter(help="A regression to audit under each diagram.")] = None,
    options: EstimationOptions | None = None,
    sheet: Sheet = None,
    scheduler: Scheduler = None,
    read_options: ReadOptions | None = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    try:
        diagrams_by_name = load_named_diagrams(diagrams)
    except DiagramError as error:
        hint = "name the diagram file first"
        raise DiagramError(str(error).replace(hint, "name it with --data")) from None
    keywords = (options or EstimationOptions()).to_kwargs(next(iter(diagrams_by_name.values())))
    require_exportable(output, *diagrams, data)
    if data is not None:
        expected_columns = [name for diagram in diagrams_by_name.values() for name in diagram.column_names]
        keywords["data"] = open_data(
            data, sheet=sheet, scheduler=scheduler, expected=expected_columns, read_options=read_options
        )
    elif sheet or scheduler or read_options:
        raise DagwrightError("The options for reading data need --data.")
    result = compare(diagrams_by_name, formula=formula, **keywords)
    emit_result(result, as_json, output)
