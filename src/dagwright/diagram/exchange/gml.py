"""The Graph Modelling Language, as DoWhy and networkx read and write it."""

import re
from dataclasses import dataclass, field

from dagwright.diagram import limits
from dagwright.diagram.attributes import Attributes
from dagwright.diagram.exchange import common
from dagwright.diagram.exchange.directed import DirectedEdge, from_directed, to_directed
from dagwright.diagram.model import Diagram
from dagwright.diagram.parse_error import DiagramSyntaxError
from dagwright.diagram.syntax import syntax_errors
from dagwright.diagram.text.writing import build_comment_source

_RESERVED = ("id", "label", "source", "target", "key")
# A number needs no space before the next key, as in `directed 1node [`.
_NUMBER_BEFORE_KEY = r'[-+]?[\d.]++(?:[eE][-+]?\d++)?+(?=[A-Za-z]\w*+\s*+[-+.\d\["])'
_ITEM = re.compile(
    r"\s*+(?:#(?P<comment>[^\n]*+)|(?P<close>\])"
    rf'|(?P<key>\w++)\s*+(?P<value>\[|"[^"]*+"|{_NUMBER_BEFORE_KEY}|[^\s\[\]"]++)|(?P<stray>\S)|\Z)'
)


@dataclass(slots=True)
class _Block:
    kind: str
    offset: int
    values: dict[str, str] = field(default_factory=dict)
    blocks: list["_Block"] = field(default_factory=list)


def write(diagram: Diagram) -> str:
    nodes, edges = to_directed(diagram, _RESERVED)
    node_ids = {node: index for index, node in enumerate(nodes)}
    # DoWhy may join the lines before it reads them, so a # comment would comment out the whole graph.
    lines = ["directed 1", *(f"comment {_quote_string(comment)}" for comment in common.extract_comments(diagram))]
    if diagram.lagged:
        lines.append("multigraph 1")
    for node, attributes in nodes.items():
        lines.append(f"node [ id {node_ids[node]} label {_quote_string(node)}{_format_attributes(attributes)} ]")
    for tail, head, attributes in edges:
        lines.append(f"edge [ source {node_ids[tail]} target {node_ids[head]}{_format_attributes(attributes)} ]")
    return "graph [\n" + "".join(f"  {line}\n" for line in lines) + "]\n"


def _format_attributes(attributes: Attributes) -> str:
    return "".join(f" {key} {_quote_string(value)}" for key, value in attributes.items())


def _quote_string(text: str) -> str:
    return '"' + re.sub(r'[^ -~]|[&"\\]', lambda m: f"&#{ord(m[0])};", text) + '"'


def read(text: str) -> Diagram:
    graph, comments = _parse_graph(text)
    nodes: dict[str, Attributes] = {}
    names: dict[str, str] = {}
    for block in graph.blocks:
        if block.kind == "node":
            identifier = _pop_required_value(block, "id", text)
            name = block.values.pop("label", identifier)
            if identifier in names or name in nodes:
                problem = "An earlier node has the same id or label. Give each its own."
                raise DiagramSyntaxError(problem, text, block.offset)
            names[identifier], nodes[name] = name, block.values
            limits.require_within_limit(limits.MAX_NODES + limits.MAX_EDGES, len(nodes), "nodes")
    edges = [_parse_edge(block, names, text) for block in graph.blocks if block.kind == "edge"]
    nested = [inner for block in graph.blocks for inner in block.blocks]
    nested += [block for block in graph.blocks if block.kind not in ("node", "edge")]
    common.warn_omitted((block.kind for block in nested), "an attribute cannot be a list")
    settings = [f"{k}={v}" for k, v in graph.values.items() if k not in ("directed", "multigraph")]
    return from_directed(nodes, edges, build_comment_source(comments + settings))


def _parse_edge(block: _Block, names: dict[str, str], text: str) -> DirectedEdge:
    tail, head = _pop_required_value(block, "source", text), _pop_required_value(block, "target", text)
    for end in (tail, head):
        if end not in names:
            problem = f"No node has the id {end!r}. Add one, or correct this edge."
            raise DiagramSyntaxError(problem, text, block.offset)
    return names[tail], names[head], block.values


def _pop_required_value(block: _Block, key: str, text: str) -> str:
    if key not in block.values:
        raise DiagramSyntaxError(f"This {block.kind} has no {key}. Add one.", text, block.offset)
    return block.values.pop(key)


def _parse_graph(text: str) -> tuple[_Block, list[str]]:
    stack, comments = [_Block("file", 0)], []
    for item in _ITEM.finditer(text):
        if item["value"] == "[":
            stack[-1].blocks.append(block := _Block(item["key"], item.start("key")))
            stack.append(block)
            limits.require_within_limit(limits.MAX_NESTING_DEPTH, len(stack) - 1, "levels of brackets")
        elif item["key"] == "comment" and len(stack) <= 2:
            comments.append(_unquote_string(item["value"]))
        elif item["key"]:
            # A repeated key is how networkx writes a list, such as a position.
            values, key, value = stack[-1].values, item["key"], _unquote_string(item["value"])
            limits.require_within_limit(limits.MAX_NODES, len(values.get(key, "")), "letters in a list")
            values[key] = f"{values[key]},{value}" if key in values else value
        elif item["close"] and len(stack) > 1:
            stack.pop()
        elif item["comment"]:
            comments.append(item["comment"])
        elif item["close"] or item["stray"]:
            problem = 'GML expects a key and its value here, as in label "age".'
            raise DiagramSyntaxError(problem, text, item.end() - 1)
    if len(stack) > 1:
        raise DiagramSyntaxError(syntax_errors.UNCLOSED_BRACKET, text, stack[-1].offset)
    if [block.kind for block in stack[0].blocks] != ["graph"]:
        raise DiagramSyntaxError("GML must have one block: graph [ directed 1 ... ]", text, 0)
    graph = stack[0].blocks[0]
    if graph.values.get("directed") != "1":
        problem = "This graph is undirected. If each source causes its target, add: directed 1"
        raise DiagramSyntaxError(problem, text, graph.offset)
    return graph, comments


def _unquote_string(value: str) -> str:
    return re.sub(r"&(#?\w{1,8});", lambda m: common.decode_html_entity(m[1]) or m[0], value.strip('"'))
