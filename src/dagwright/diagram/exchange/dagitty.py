"""Text that DAGitty's web page and R package read."""

import re
from collections.abc import Sequence
from decimal import Decimal

from dagwright.diagram.attributes import ROLE_ALIASES, ROLES, Attributes, parse_position
from dagwright.diagram.exchange.common import make_unique_name, warn_conversion, warn_omitted
from dagwright.diagram.model import Diagram
from dagwright.diagram.syntax.source_map import SourceMap
from dagwright.diagram.text.writing import quote_string
from dagwright.errors import DiagramError
from dagwright.spelling import format_option

# DAGitty forbids the first two as names, and confuses the rest with parts of JavaScript's objects.
_RESERVED = re.compile(
    "node|graph|constructor|toString|toLocaleString|valueOf|hasOwnProperty|isPrototypeOf"
    "|propertyIsEnumerable|__proto__|__(define|lookup)[GS]etter__"
)


def write(diagram: Diagram) -> str:
    if diagram.lagged:
        raise DiagramError(
            "DAGitty would read this diagram's lagged arrows as contemporaneous. Unroll it first, with "
            f"dw.unroll or `dagwright convert` and, for example, {format_option('waves', 3)}."
        )
    names = format_node_names(diagram.nodes)
    lines = _format_settings(diagram)
    for node, attributes in diagram.attributes.items():
        role_like_keys = [key for key in attributes if key in ROLE_ALIASES and key not in ROLES]
        warn_omitted((f"{node}'s {key}" for key in role_like_keys), "DAGitty would read it as a role")
        lines.append(names[node] + _format_attributes({k: v for k, v in attributes.items() if k not in role_like_keys}))
    lines += [
        f"{names[tail]} {edge_type} {names[head]}{_format_attributes(attributes)}"
        for (tail, edge_type, head, _), attributes in diagram.links.items()
    ]
    return "\n".join(["dag {", *lines, "}\n"])


def _format_settings(diagram: Diagram) -> list[str]:
    if diagram.source is None:
        return []
    source_map = SourceMap(diagram.source)
    bounding_box = source_map.settings.pop("bb", None)
    comments = ["the comments"] if any(source_map.iter_comments()) else []
    warn_omitted([*comments, *source_map.settings], "DAGitty's format cannot store them")
    return [] if bounding_box is None else [f"bb={quote_string(_sanitize_value(bounding_box))}"]


def format_node_names(nodes: Sequence[str]) -> dict[str, str]:
    names, used_names = {}, set(nodes)
    for node in nodes:
        name = node + "_" if _RESERVED.fullmatch(node) else _to_single_line(node)
        if name != node:
            used_names.add(name := make_unique_name(name, used_names))
            warn_conversion(f"Renamed {node!r} to {name!r}: DAGitty cannot read that name.")
        names[node] = _format_name(name)
    return names


def _format_attributes(attributes: Attributes) -> str:
    parts = []
    for key, value in attributes.items():
        if key == "pos":
            value = ",".join(f"{Decimal(repr(number)):f}" for number in parse_position(value))
        is_flag = key in ROLES and value == "1"
        parts.append(key if is_flag else f"{_sanitize_key(key)}={quote_string(_sanitize_value(value))}")
    return f" [{','.join(parts)}]" if parts else ""


def _sanitize_key(key: str) -> str:
    """DAGitty reads a quoted key but writes it bare, and then cannot read its own text."""
    if (sanitized := re.sub(r"[^0-9A-Za-z_.]", "_", key)) != key:
        warn_conversion(f"Renamed the attribute {key!r} to {sanitized!r}, which DAGitty can read.")
    return sanitized


def _format_name(name: str) -> str:
    return name if re.fullmatch(r"[0-9A-Za-z_.]+", name) else quote_string(name)


def _to_single_line(text: str) -> str:
    """DAGitty's strings contain no tab or line break, and cannot end in a backslash."""
    return re.sub(r"[\x00-\x1f\x7f]|(?<=\\)\Z", " ", text)


def _sanitize_value(text: str) -> str:
    if (sanitized := _to_single_line(text)) != text:
        warn_conversion(f"Changed {text!r} to {sanitized!r}, which DAGitty can read.")
    return sanitized
