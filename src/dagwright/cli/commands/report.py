from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dagwright.cli import options as shared
from dagwright.cli.data import ReadOptions, open_data
from dagwright.cli.estimation_options import StudyOptions
from dagwright.cli.graphs import load_diagram
from dagwright.cli.model_options import ModelOptions
from dagwright.cli.outputs import reject_input_overwrite
from dagwright.errors import format_list
from dagwright.present.display import print_document
from dagwright.present.document import Document, Paragraph


def run(
    diagram: shared.DiagramFile,
    data: Annotated[
        str | None,
        Parameter(help="The data file. Without it, the report is an analysis plan.", allow_leading_hyphen=True),
    ] = None,
    /,
    *,
    output: Annotated[
        shared.Output, Parameter(help="A .html, .docx, .tex, .pdf or .md file. Default: text on standard output.")
    ] = None,
    formula: Annotated[
        list[str] | None, Parameter(help="A regression to audit and re-analyse. Repeat for more.")
    ] = None,
    models: Annotated[Path | None, Parameter(help="A file of such regressions.")] = None,
    columns: Annotated[
        list[str] | None, Parameter(help='The columns of a node in those models, as "case=south,C(year)".')
    ] = None,
    variables: Annotated[
        list[str] | None, Parameter(help="The variables to re-estimate. Default: all.", consume_multiple=True)
    ] = None,
    rival: Annotated[
        list[Path] | None, Parameter(alias="--rivals", help="An alternative diagram's file. Repeat for more.")
    ] = None,
    benchmark: Annotated[
        list[str] | None, Parameter(help="Covariates that benchmark an unmeasured confounder.", consume_multiple=True)
    ] = None,
    title: Annotated[str | None, Parameter(help="Default: the causal query.")] = None,
    options: StudyOptions | None = None,
    sheet: shared.Sheet = None,
    scheduler: shared.Scheduler = None,
    read_options: ReadOptions | None = None,
    as_json: shared.AsJson = False,
) -> None:
    from dagwright.present.report.report import report, require_suffix

    if output:
        require_suffix(output)
        reject_input_overwrite(output, diagram, data, models, *(rival or ()))
    dag = load_diagram(diagram)
    keywords = (options or StudyOptions()).to_kwargs(dag)
    if formula or models or columns:
        keywords = ModelOptions(formula=formula, models=models, columns=columns).to_kwargs() | keywords
    read_kwargs = {"sheet": sheet, **(vars(read_options) if read_options else {})}
    table = None
    if data is None:
        read_kwargs["scheduler"] = scheduler
    else:
        table = open_data(data, sheet=sheet, scheduler=scheduler, expected=dag.column_names, read_options=read_options)
    names = [*dag.nodes, *dag.column_names]
    result = report(
        dag,
        table,
        name=diagram.name,
        rivals=rival,
        variables=shared.split_names(variables, names),
        benchmark=shared.split_names(benchmark, names),
        title=title,
        reading={name: value for name, value in read_kwargs.items() if value is not None},
        **keywords,
    )
    written_paths = result.save(output) if output else []
    if as_json or not output:
        shared.emit_result(result, as_json)
        return
    summary: Document = [Paragraph(f"Wrote {format_list([output, *written_paths[:-1]])}.")]
    summary += [Paragraph(f"Not computed ({part}). {reason}", "warning") for part, reason in result.missing.items()]
    print_document(summary)
