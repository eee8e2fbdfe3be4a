"""Format names, attributes and statements in the native format."""

import re
from collections.abc import Iterable, Mapping

from dagwright.diagram.attributes import FLAGS, Attributes
from dagwright.diagram.edges import Edge
from dagwright.diagram.syntax.parser import GRAPH_KEYWORDS
from dagwright.diagram.syntax.syntax_errors import is_unterminated_string
from dagwright.diagram.syntax.tokens import is_identifier

_KEYWORDS = frozenset((*GRAPH_KEYWORDS, "strict", "flowchart"))


def quote_string(text: str) -> str:
    # A backslash would escape a line break or the closing quote; a line continuation separates them.
    content = re.sub(r"\\(?=\n|\Z)", lambda _: "\\\\\n", text).replace('"', '\\"')
    # A concatenation is never reported as an unterminated string.
    return f'"{content}"+""' if is_unterminated_string(content) else f'"{content}"'


def format_name(name: str) -> str:
    is_bare = is_identifier(name) and name[0] != "-" and name.lower() not in _KEYWORDS
    return name if is_bare else quote_string(name)


def format_attributes(attributes: Attributes) -> str:
    """Return ` [key="value", ...]`, or "" if `attributes` is empty."""
    parts = [_format_attribute(key, value) for key, value in attributes.items()]
    return f" [{', '.join(parts)}]" if parts else ""


def format_node_statement(node: str, attributes: Attributes) -> str:
    return format_name(node) + format_attributes(attributes)


def format_edge_statement(edge: Edge, attributes: Attributes) -> str:
    endpoints = f"{format_name(edge.tail)} {edge.mark} {format_name(edge.head)}"
    return endpoints + format_attributes(add_lag_attribute(edge, attributes))


def format_grouped_edges(edges: Mapping[Edge, Attributes]) -> list[str]:
    """Write edges in their given order, with braces round the endpoints that they share."""
    heads: dict[tuple[str, str, str], list[str]] = {}
    for edge, attributes in edges.items():
        suffix = format_attributes(add_lag_attribute(edge, attributes))
        heads.setdefault((edge.tail, edge.mark, suffix), []).append(edge.head)
    tails: dict[tuple[str, str, str], list[str]] = {}
    for (tail, edge_type, suffix), names in heads.items():
        tails.setdefault((edge_type, _format_group(names), suffix), []).append(tail)
    return [f"{_format_group(names)} {edge_type} {end}{suffix}" for (edge_type, end, suffix), names in tails.items()]


def add_lag_attribute(edge: Edge, attributes: Attributes) -> Attributes:
    return {"lag": str(edge.lag), **attributes} if edge.lag else attributes


def build_comment_source(comments: Iterable[str]) -> str:
    """Return the source of an empty diagram that contains these comments."""
    lines = (line for comment in comments for line in comment.splitlines())
    return "".join(f"# {line.strip()}\n" for line in lines if line.strip()) + "dag {\n}\n"


def _format_group(names: list[str]) -> str:
    return format_name(names[0]) if len(names) == 1 else f"{{{' '.join(map(format_name, names))}}}"


def _format_attribute(key: str, value: str) -> str:
    if key in FLAGS and value == "1":
        return key
    return f"{format_name(key)}={value if re.fullmatch(r'-?[0-9.]+', value) else quote_string(value)}"
