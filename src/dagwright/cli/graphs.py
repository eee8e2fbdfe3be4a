"""Options and helpers shared by the commands that query a diagram."""

import io
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dagwright.cli.options import emit_result
from dagwright.diagram.io import format_diagram, read_diagram
from dagwright.diagram.model import Diagram
from dagwright.reasoning.graph.listing import DEFAULT_DISPLAY_LIMIT, Listing
from dagwright.result import Result

Nodes = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Limit = Annotated[int, Parameter(help="List at most this many. 0 lists them all.")]
Waves = Annotated[int | None, Parameter(help="First unroll lagged edges over this many waves.")]


def load_diagram(path: Path, waves: int | None = None) -> Diagram:
    """Read a diagram, print its lint warnings on standard error, and unroll it if `waves` is set."""
    diagram = read_diagram(path)
    for warning in diagram.doubts:
        print(f"Note: {warning}", file=sys.stderr)
    if waves is None:
        return diagram
    from dagwright.diagram.unrolling import unroll

    return unroll(diagram, waves)


def emit_query_result(result: Result, limit: int | None, as_json: bool) -> None:
    """Print a listing up to `limit`, a diagram as its source text, and any other result with `emit_result`."""
    if isinstance(result, Listing):
        emit_result(result.showing(DEFAULT_DISPLAY_LIMIT if limit is None else limit or None), as_json)
    elif isinstance(result, Diagram) and not as_json:
        print_file(format_diagram(result))
    else:
        emit_result(result, as_json)


def print_file(text: str) -> None:
    """Print a file's content as UTF-8, regardless of the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(text, end="")
