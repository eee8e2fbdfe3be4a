"""Edge lists: a table with a row for each edge. A row with no `to` describes a node."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from dagwright.diagram import limits
from dagwright.diagram.attributes import Attributes
from dagwright.diagram.edges import Edge, insert_edge
from dagwright.diagram.exchange import common
from dagwright.diagram.model import Diagram
from dagwright.diagram.syntax import syntax_errors
from dagwright.diagram.syntax.tokens import parse_arrow
from dagwright.diagram.text.writing import add_lag_attribute
from dagwright.errors import DiagramError

# The last two are the headers of R's dagitty::edges() and of ggdag's tables.
_ENDPOINT_HEADERS = (
    *(("from", "to"), ("source", "target"), ("cause", "effect"), ("parent", "child")),
    *(("tail", "head"), ("v", "w"), ("name", "to")),
)
_EDGE_TYPE_HEADERS = ("arrow", "e", "direction")
_NO_HEADER_MESSAGE = (
    "This table is not a list of arrows: it has no columns called from and to. "
    "If it is your data, name the diagram file first."
)


def write(diagram: Diagram, delimiter: str = ",") -> str:
    isolated = set(diagram.isolated)
    entries: list[tuple[str, str, str, Attributes]] = [
        (edge.tail, edge.head, edge.mark, add_lag_attribute(edge, values)) for edge, values in diagram.links.items()
    ]
    entries += [(n, "", "", values) for n, values in diagram.attributes.items() if values or n in isolated]
    reserved = {*_EDGE_TYPE_HEADERS, *(header for pair in _ENDPOINT_HEADERS for header in pair)}
    rows = [
        {"from": _escape_cell(tail), "to": head and _escape_cell(head), "arrow": _ARROW_CELLS[edge_type]}
        | {
            key: _escape_cell(value)
            for key, value in common.escape_keys(values, [key for key in values if key.lower() in reserved]).items()
        }
        for tail, head, edge_type, values in entries
    ]
    if common.extract_comments(diagram):
        common.warn_conversion("Left out the comments: an edge list cannot store them.")
    headers = ["from", "to", "arrow"]
    headers += sorted({key for row in rows for key in row}.difference(headers))
    table = io.StringIO()
    writer = csv.DictWriter(table, headers, delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return table.getvalue()


# A spreadsheet would read a cell that starts with "-" as a formula, so `->` is the empty default.
_ARROW_CELLS = {"": "", "->": "", "<->": "<->"}


def _escape_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run, or that reading would trim."""
    return f"'{text}" if re.search(r"\A(?:[\s'=+@#-]|NA\Z|\Z)|\s\Z", text) else text


def _unescape_cell(cell: str) -> str | None:
    if cell.startswith("'"):
        return cell[1:]
    return None if cell.strip() in ("", "NA") else cell.strip()


def read(text: str) -> Diagram:
    nodes: dict[str, dict[str, str]] = {}
    edges: dict[Edge, dict[str, str]] = {}
    for line, tail, edge_type, head, attributes in _iter_records(text):
        try:
            if tail and head:
                if not (direction := parse_arrow(edge_type)):
                    raise DiagramError(syntax_errors.describe_undirected_edge(edge_type))
                endpoints = (head, "->", tail) if direction == "<-" else (tail, direction, head)
                insert_edge(edges, *endpoints, attributes)
                limits.require_within_limit(limits.MAX_EDGES, len(edges), "arrows")
            elif tail:
                nodes.setdefault(tail, {}).update(attributes)
            elif head or attributes:
                raise DiagramError("This row's from cell is empty. Fill it in, or remove the row.")
        except DiagramError as error:
            raise DiagramError(f"Line {line}: {error}") from None
    return Diagram(nodes, edges)


def _iter_records(text: str) -> Iterator[tuple[int, str | None, str, str | None, dict[str, str]]]:
    rows = _read_rows(text)
    if not rows:
        raise DiagramError(_NO_HEADER_MESSAGE)
    if header_row := _find_header_row(rows):
        index, endpoints = header_row
        headers = [cell.strip() for cell in rows[index][1]]
        if index:
            common.warn_conversion(f"Left out the text above the header row on line {rows[index][0]}.")
        del rows[: index + 1]
    else:
        endpoints, headers = ("from", "to"), _infer_headers(rows)
    lowered = [header.lower() for header in headers]
    special = (*endpoints, next((name for name in _EDGE_TYPE_HEADERS if name in lowered), None))
    keys = [lower if lower in special else name for lower, name in zip(lowered, headers, strict=True)]
    if len(set(filter(None, keys))) < len(list(filter(None, keys))):
        raise DiagramError("Two columns have the same header. Rename or remove one.")
    for line, row in rows:
        if any(cell.strip() for cell in row[len(keys) :]):
            raise DiagramError(
                f"Line {line} has {len(row)} cells, not {len(keys)}. Put names that contain a "
                "space or a comma in double quotes."
            )
        # A column without a header holds the row numbers that R and pandas write.
        values = {k: v for k, c in zip(keys, row, strict=False) if k and (v := _unescape_cell(c)) is not None}
        tail, head, edge_type = (values.pop(key or "", None) for key in special)
        yield line, tail, edge_type or "->", head, common.unescape_keys(values)


def _find_header_row(rows: list[tuple[int, list[str]]]) -> tuple[int, tuple[str, str]] | None:
    """Find the headers and the two that name the endpoints. A title may precede them."""
    for index, (_, row) in enumerate(rows):
        cells = [cell.strip().lower() for cell in row]
        if endpoints := next((pair for pair in _ENDPOINT_HEADERS if set(pair) <= set(cells)), None):
            return index, endpoints
        if len(cells) > 1 and cells[0] and cells[1]:
            break  # an arrow, so the list has no headers
    return None


def _infer_headers(rows: list[tuple[int, list[str]]]) -> list[str]:
    first = rows[0][1]
    if len(first) == 3 and parse_arrow(first[1].strip()):
        return ["from", "arrow", "to"]
    body_cells = (cell for _, row in rows[1:] for cell in row)
    is_numeric = [bool(re.fullmatch(r"[-\d.,\s]*", cell)) for cell in body_cells]
    if len(first) != 2 or (is_numeric and all(is_numeric) and not first[0].strip().isdigit()):
        raise DiagramError(_NO_HEADER_MESSAGE)
    common.warn_conversion(
        f"The first row was read as the arrow {first[0]} -> {first[1]}. If it is a header, change it to: from, to"
    )
    return ["from", "to"]


def _read_rows(text: str) -> list[tuple[int, list[str]]]:
    """Return the non-empty rows, with their line numbers."""
    text = re.sub(r"\Asep=.\n", "\n", text)  # Excel's hint, which the headers make redundant
    first_lines = islice(re.finditer(r"(?m)^[^\S\n]*+[^#\s].*", text), 3)
    outside_quotes = re.sub(r'"[^"]*+(?:"|\Z)', "", "\n".join(line[0] for line in first_lines))
    delimiter = max(" ,;\t", key=lambda character: outside_quotes.count(character) if character != " " else 0.5)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [
            (reader.line_num, row) for row in reader if any(cell.strip() for cell in row) and not row[0].startswith("#")
        ]
    except csv.Error as error:
        raise DiagramError(f"Line {reader.line_num}: {error}. Check its quotes.") from None
