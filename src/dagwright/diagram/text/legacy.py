"""DAGitty's first format: lines of `name status @x,y`, a blank line, then the arrows."""

import re
from urllib.parse import unquote

from dagwright.diagram import limits
from dagwright.diagram.attributes import normalize_name
from dagwright.diagram.edges import Edge, make_edge
from dagwright.diagram.model import Diagram
from dagwright.diagram.parse_error import DiagramSyntaxError
from dagwright.errors import format_suggestions

_ROLE_BY_STATUS = {"E": "exposure", "O": "outcome", "A": "adjusted", "U": "latent", "S": "selected"}
_VARIABLE = re.compile(r"\s*+(\S++)\s++([01EOAUS]++)(?:\s++@(\S++))?\s*+")

Row = list[re.Match[str]]


def parse_legacy(text: str) -> Diagram:
    nodes: dict[str, dict[str, str]] = {}
    rows: list[Row] = []
    in_declarations = True
    for line in re.finditer(r"^.*", text, re.MULTILINE):
        if not line[0].strip():
            in_declarations = in_declarations and not nodes
        elif not in_declarations:
            rows.append(list(re.compile(r"\S+").finditer(text, *line.span())))
        elif variable := _VARIABLE.fullmatch(line[0]):
            name, status, position = variable.groups()
            roles = {_ROLE_BY_STATUS[letter]: "1" for letter in status if letter in _ROLE_BY_STATUS}
            nodes[normalize_name(unquote(name))] = roles | ({"pos": position} if position else {})
            limits.require_within_limit(limits.MAX_NODES, len(nodes), "nodes")
        else:
            problem = (
                "In DAGitty's old format this line is a name and a status (1, E, O, A or U). "
                "Leave a blank line between the variables and the arrows."
            )
            raise DiagramSyntaxError(problem, text, line.start())
    names = list(nodes)
    words = {word[0] for row in rows for word in row}
    is_matrix = len(rows) == len(names) and all(len(row) == len(names) for row in rows) and words <= {"0", "1"}
    directed_edges = _parse_adjacency_matrix(rows, names) if is_matrix else _parse_adjacency_lists(rows, nodes)
    edges: dict[Edge, dict[str, str]] = {
        make_edge(tail, "<->" if (head, tail) in directed_edges else "->", head): attributes
        for (tail, head), attributes in directed_edges.items()
    }
    return Diagram(nodes, edges)


def _parse_adjacency_matrix(rows: list[Row], names: list[str]) -> dict[tuple[str, str], dict[str, str]]:
    return {
        (tail, head): {}
        for tail, row in zip(names, rows, strict=True)
        for head, cell in zip(names, row, strict=True)
        if cell[0] == "1"
    }


def _parse_adjacency_lists(rows: list[Row], nodes: dict[str, dict[str, str]]) -> dict[tuple[str, str], dict[str, str]]:
    def require_declared(word: re.Match[str]) -> str:
        if (name := normalize_name(unquote(word[0]))) in nodes:
            return name
        remedy = format_suggestions(name, nodes) or " Add it above the blank line."
        problem = f"{name!r} is not among the variables.{remedy}"
        raise DiagramSyntaxError(problem, word.string, word.start())

    arrows: dict[tuple[str, str], dict[str, str]] = {}
    for parent, *children in rows:
        tail, last_attributes = require_declared(parent), None
        for word in children:
            if word[0].startswith("@") and last_attributes is not None:
                last_attributes["pos"] = word[0][1:]
            else:
                last_attributes = arrows[tail, require_declared(word)] = {}
    return arrows
