"""bnlearn's model strings: `[a][b|a][c|a:b]` lists each node, then its parents."""

import re

from dagwright.diagram import limits
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.diagram.parse_error import DiagramSyntaxError

_ITEM = re.compile(r"\[(?P<node>[^\[\]|:]++)(?:\|(?P<parents>[^\[\]|]++))?\]|\#[^\n]*+|(?P<stray>[^\s\"'])")


def read(text: str) -> Diagram:
    items: dict[str, re.Match[str]] = {}
    for item in _ITEM.finditer(text):
        if item["stray"]:
            problem = "A bnlearn model string has one [node] or [node|parent:parent] for each variable."
            raise DiagramSyntaxError(problem, text, item.start())
        if item["node"] and items.setdefault(node := item["node"].strip(), item) is not item:
            raise DiagramSyntaxError(f"This bnlearn model string lists {node!r} twice. Remove one.", text, item.start())
        limits.require_within_limit(limits.MAX_NODES, len(items), "nodes")
    if not items:
        raise DiagramSyntaxError("There is no bnlearn model string here. Write, for example: [x][y|x]", text, 0)
    limits.require_within_limit(limits.MAX_EDGES, text.count(":") + text.count("|"), "edges")
    edges: dict[Edge, dict[str, str]] = {}
    for node, item in items.items():
        for parent in map(str.strip, item["parents"].split(":") if item["parents"] else ()):
            if parent not in items:
                problem = f"This bnlearn model string has no entry for the parent {parent!r}. Add [{parent}]."
                raise DiagramSyntaxError(problem, text, item.start())
            edges[Edge(parent, "->", node)] = {}
    return Diagram({node: {} for node in items}, edges)
