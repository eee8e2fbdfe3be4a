from typing import Annotated, Literal

from cyclopts import Parameter

from dagwright.cli import options
from dagwright.cli.graphs import load_diagram
from dagwright.cli.options import split_names
from dagwright.cli.outputs import reject_input_overwrite
from dagwright.present.display import print_document
from dagwright.present.document import Paragraph
from dagwright.present.drawing.draw import draw


def run(
    diagram: options.DiagramFile,
    /,
    *,
    output: Annotated[
        options.Output, Parameter(help="A .svg, .png, .pdf or .tex file. Default: SVG on standard output.")
    ] = None,
    exposure: options.Exposure = None,
    outcome: options.Outcome = None,
    controls: options.Controls = None,
    holding: options.Holding = None,
    style: Annotated[Literal["default", "plain"], Parameter(help="plain is black on white, for journals.")] = "default",
    legend: Annotated[bool | None, Parameter(help="Add a legend of node shapes and edge styles.")] = None,
    paths: Annotated[bool | None, Parameter(help="Highlight causal and biasing paths.")] = None,
    stored: Annotated[bool, Parameter(help="Use the node positions stored in the file.")] = True,
    as_json: options.AsJson = False,
) -> None:
    if output:
        reject_input_overwrite(output, diagram)
    dag = load_diagram(diagram)
    drawing = draw(
        dag,
        output,
        exposure=split_names(exposure, dag.nodes),
        outcome=split_names(outcome, dag.nodes),
        controls=split_names(controls, dag.nodes),
        holding=split_names(holding, dag.nodes),
        style=style,
        legend=legend,
        paths=paths,
        stored=stored,
    )
    if as_json:
        options.emit_result(drawing, as_json)
    elif output:
        print_document([Paragraph(f"Wrote {output}.")])
    else:
        print(drawing.svg().encode("ascii", "xmlcharrefreplace").decode(), end="")
