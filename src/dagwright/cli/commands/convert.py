import sys
import warnings
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from dagwright.cli.graphs import print_file
from dagwright.cli.options import AsJson, Output, emit_result, split_names
from dagwright.cli.outputs import reject_input_overwrite
from dagwright.diagram import io
from dagwright.diagram.exchange.common import ConversionWarning, extract_comments, warn_conversion
from dagwright.diagram.exchange.undirected import format_undirected
from dagwright.diagram.model import Diagram
from dagwright.diagram.unrolling import unroll
from dagwright.errors import DagwrightError
from dagwright.files import write_file
from dagwright.reasoning.graph import derived
from dagwright.reasoning.identification import interventions

OutputFormat = Literal["dagwright", "dagitty", "dot", "gml", "mermaid", "edges"]
InputFormat = Literal[OutputFormat, "formulas", "bnlearn"]
Nodes = list[str] | None


def _make_nodes_parameter(help_text: str) -> Parameter:
    return Parameter(help=help_text, consume_multiple=True)


def _make_flag_parameter(help_text: str) -> Parameter:
    return Parameter(help=help_text, negative=(), show_default=False)


def run(
    diagram: Annotated[Path, Parameter(help="The diagram file, in any format.")],
    /,
    *,
    output: Annotated[Output, Parameter(help="The diagram file to write. Default: standard output.")] = None,
    source: Annotated[
        InputFormat | None,
        Parameter(name="--from", help="The format to read. Default: inferred from the suffix and content."),
    ] = None,
    to: Annotated[
        OutputFormat | None, Parameter(help="The format to write. Default: inferred from the output's suffix.")
    ] = None,
    waves: Annotated[int | None, Parameter(help="Unroll lagged edges over this many waves.")] = None,
    underway: Annotated[bool, _make_flag_parameter("With --waves: the process began before wave 1.")] = False,
    intervene: Annotated[Nodes, _make_nodes_parameter("Remove every edge into these nodes.")] = None,
    randomize: Annotated[Nodes, _make_nodes_parameter("Randomize these nodes. With no names: the exposure.")] = None,
    ancestors: Annotated[
        Nodes, _make_nodes_parameter("Keep these nodes and their ancestors. With no names: the nodes with a role.")
    ] = None,
    project: Annotated[bool, _make_flag_parameter("Replace latent nodes by the edges that they induce.")] = False,
    moral: Annotated[bool, _make_flag_parameter("Give the undirected moral graph.")] = False,
    as_json: AsJson = False,
) -> None:
    if underway and waves is None:
        raise DagwrightError("--underway describes an unrolled diagram. Add --waves N.")
    if to and as_json and not output:
        raise DagwrightError("Choose --to or --json.")
    if output:
        reject_input_overwrite(output, diagram)
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", ConversionWarning)
        result = original = io.read_diagram(diagram, source)
        if waves is not None:
            result = unroll(result, waves, underway=underway)
        if intervene is not None:
            result = interventions.intervene(result, _parse_node_names(intervene, result))
        if randomize is not None:
            result = interventions.randomize(result, _parse_node_names(randomize, result) or None)
        if ancestors is not None:
            result = derived.ancestor_graph(result, _parse_node_names(ancestors, result) or None)
        if project:
            result = derived.latent_projection(result)
        if (moral or result is not original) and extract_comments(original) and (output or not as_json):
            warn_conversion("Left out the comments: they describe the original diagram.")
        _write_output(result, moral, output, to, as_json)
    for note in (*(warning.message for warning in caught_warnings), *original.doubts):
        print(f"Note: {note}", file=sys.stderr)


def _parse_node_names(arguments: list[str], diagram: Diagram) -> list[str]:
    return split_names(arguments, diagram.nodes) or []


def _write_output(diagram: Diagram, moral: bool, output: Path | None, output_format: str | None, as_json: bool) -> None:
    graph = derived.moral_graph(diagram) if moral else None
    if output and graph is None:
        io.write_diagram(diagram, output, output_format)
    elif output and graph is not None:
        text = format_undirected(graph.nodes, graph.edges, output_format or io.infer_format(output))
        write_file(output, text)
    if as_json:
        emit_result(diagram if graph is None else graph, as_json)
    elif output:
        print(f"Wrote {output}.")
    elif graph is None:
        print_file(io.format_diagram(diagram, output_format or "dagwright"))
    else:
        print_file(format_undirected(graph.nodes, graph.edges, output_format or "dagwright"))
