"""Arguments that several commands share, and the printing of results and errors."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from dagwright.errors import DagwrightError
from dagwright.result import Result


def _make_names_parameter(help_text: str, min_count: int = 1) -> Parameter:
    return Parameter(help=help_text, consume_multiple=min_count)


DiagramFile = Annotated[Path, Parameter(help="The diagram file.")]
DataFile = Annotated[str, Parameter(help="The data file, or - for standard input.", allow_leading_hyphen=True)]
Exposure = Annotated[list[str] | None, _make_names_parameter("The exposure. Default: the node marked exposure.")]
Outcome = Annotated[list[str] | None, _make_names_parameter("The outcome. Default: the node marked outcome.")]
Controls = Annotated[list[str] | None, _make_names_parameter("The adjustment set, separated by spaces or commas.", 0)]
Holding = Annotated[list[str] | None, _make_names_parameter("Mediators to hold fixed, for a direct effect.")]
Sheet = Annotated[str | None, Parameter(help="The sheet of a workbook.")]
Scheduler = Annotated[str | None, Parameter(help="The address of a Dask scheduler.")]
Counts = Annotated[str | None, Parameter(help="A column with the number of observations in each row.")]
Weights = Annotated[str | None, Parameter(help="A column of sampling weights.")]
Cluster = Annotated[str | None, Parameter(help="A column of cluster identifiers, for correlated rows.")]
Strata = Annotated[str | None, Parameter(help="A survey's column of strata, within which the clusters are numbered.")]
Subpopulation = Annotated[str | None, Parameter(help='The part of a survey to analyse, such as "age >= 20".')]
NoCluster = Annotated[
    bool,
    Parameter(negative=(), show_default=False, help="Treat rows as independent even though an identifier repeats."),
]
Output = Annotated[
    Path | None,
    Parameter(name=["--output", "-o"], help="Also write the result to a .md, .csv, .tex, .docx, .html or .pdf file."),
]
AsJson = Annotated[bool, Parameter(name="--json", negative=(), show_default=False, help="Print the result as JSON.")]


def split_names(arguments: list[str] | None, known_names: Iterable[str]) -> list[str] | None:
    """Split "a,b" into names, unless the comma belongs to a known name. None stays None."""
    if arguments is None:
        return None
    known_set = set(known_names)
    parts = (part for text in arguments for part in ([text] if text in known_set else text.split(",")))
    return [part if part in known_set else part.strip() for part in parts if part.strip()]


def resolve_cluster(cluster: str | None, no_cluster: bool) -> str | Literal[False] | None:
    """Combine `--cluster` and `--no-cluster` into the `cluster` argument."""
    if cluster and no_cluster:
        raise DagwrightError("Give --cluster or --no-cluster, not both.")
    return False if no_cluster or cluster in ("False", "false") else cluster


def emit_result(result: Result, as_json: bool, output: Path | None = None) -> None:
    if output:
        result.export(output)
    if as_json:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        from dagwright.present.display import print_result

        print_result(result)


def print_error(message: object) -> None:
    """Print `message` on standard error, escaping control characters, since it may quote a data value."""
    from dagwright.present.formats.cells import escape_unprintable

    print(escape_unprintable(str(message)), file=sys.stderr)
