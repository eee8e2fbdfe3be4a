"""Graphviz's DOT language, which differs from the native format in its comments, defaults and `dir`."""

import re
from dataclasses import dataclass, field

from dagwright.diagram.attributes import FLAGS, Attributes, parse_position
from dagwright.diagram.exchange import common
from dagwright.diagram.model import Diagram
from dagwright.diagram.syntax import syntax_errors, tokens
from dagwright.diagram.syntax.parser import OrderedNodeSet, Parser
from dagwright.diagram.text.writing import add_lag_attribute, build_comment_source
from dagwright.errors import DiagramError

# Any other attribute is renamed, so that Graphviz never opens a file or URL named by one.
_SAFE_ATTRIBUTES = (
    *FLAGS,
    *("label", "why", "columns", "cost", "lag"),
    *("color", "fillcolor", "fontcolor", "fontsize", "penwidth", "shape"),
)
_COMMENT = r"(?:\#|//)[^\n]*+|/\*[\s\S]*?(?:\*/|\Z)"
_STRING = r'"(?:[^"\\]++|\\[\s\S])*+"'
_HTML = r"<(?!-)(?:[^<>]++|<[^<>]*+>)*+>"
_TRIVIA = rf"(?:\s++|{_COMMENT})*+"
_SUBGRAPH = rf"(?i:subgraph)\b{_TRIVIA}(?:{tokens.NAME}|{_STRING}|{_HTML})?{_TRIVIA}\{{"
_POINTED_ARROW = re.compile(r"(?:none|[olr]{0,2}(?:normal|vee)|(?:half)?open|empty)++")
_ESCAPES = {'"': '"', "\n": "", "\\": "\\", "n": "\n", "%": "%"}


def write(diagram: Diagram) -> str:
    # DoWhy looks for the header on the first line, and may join the lines before it reads them.
    lines = ["digraph {"]
    lines += [f"  /* {comment.replace('*/', '* /')} */" for comment in common.extract_comments(diagram)]
    for node, attributes in diagram.attributes.items():
        style = {"style": "dashed"} if "latent" in attributes else {}
        lines.append(f"  {quote_string(node)}{_format_attributes(attributes, style)};")
    for edge, attributes in diagram.links.items():
        style = {"dir": "both", "style": "dashed"} if edge.mark == "<->" else {}
        brackets = _format_attributes(add_lag_attribute(edge, attributes), style)
        lines.append(f"  {quote_string(edge.tail)} -> {quote_string(edge.head)}{brackets};")
    return "\n".join([*lines, "}\n"])


def quote_string(text: str) -> str:
    # Graphviz reserves names that start with %.
    return '"' + re.sub(r'[\\"]|\A%', r"\\\g<0>", text).replace("\n", "\\n") + '"'


def _format_attributes(attributes: Attributes, style: Attributes) -> str:
    escaped = common.escape_keys(attributes, attributes.keys() - _SAFE_ATTRIBUTES) | dict(style)
    parts = [f"{key}={quote_string(value)}" for key, value in escaped.items()]
    return f" [{', '.join(parts)}]" if parts else ""


def read(text: str) -> Diagram:
    parser = _DotParser(text)
    parser.parse_document()
    parser.add_strict_edges()
    nodes = {node: _convert_node_attributes(attributes) for node, attributes in parser.nodes.items()}
    edges = {edge: common.unescape_keys(attributes) for edge, attributes in parser.edges.items()}
    common.warn_omitted(parser.omitted_features, "they only affect the drawing")
    separators = (text[match.start() : match.start(1)] for match in parser.pattern.finditer(text))
    comments = [
        comment.strip("#/*") for trivia in separators if trivia.strip() for comment in re.findall(_COMMENT, trivia)
    ]
    settings = [f"{key}={value}" for key, value in parser.settings.items()]
    return Diagram(nodes, edges, build_comment_source(comments + settings))


def _convert_node_attributes(raw_attributes: Attributes) -> dict[str, str]:
    attributes = common.mark_unobserved(raw_attributes)
    if "latent" in attributes and attributes.get("style") == "dashed":
        del attributes["style"]
    if "pos" in attributes:
        x, y = parse_position(attributes["pos"].rstrip("!"))
        attributes["pos"] = f"{x:g},{0 - y:g}"  # Graphviz's y runs upwards
    return common.unescape_keys(attributes)


def _resolve_direction(attributes: dict[str, str]) -> str:
    """Return "->", "<-" or "<->", by the arrowheads that Graphviz draws. Removes the attributes that select them."""
    direction = attributes.pop("dir", "") or "forward"
    shapes = {}
    for key, directions in (("arrowtail", ("back", "both")), ("arrowhead", ("forward", "both"))):
        shape = attributes.get(key) or "normal"
        if direction in directions and shape.replace("none", ""):
            shapes[key] = shape
        else:
            attributes.pop(key, None)
    if not shapes:
        raise DiagramError(syntax_errors.describe_undirected_edge("without an arrowhead"))
    for key, shape in shapes.items():
        # odot is the circle mark of a partial ancestral graph.
        if shape == "odot" or (len(shapes) == 2 and not _POINTED_ARROW.fullmatch(shape)):
            raise DiagramError(syntax_errors.describe_undirected_edge(f"with {key}={shape}"))
    if "arrowhead" not in shapes and "arrowtail" in attributes:
        attributes["arrowhead"] = attributes.pop("arrowtail")
    return "<" * ("arrowtail" in shapes) + "-" + ">" * ("arrowhead" in shapes)


@dataclass(slots=True)
class _Subgraph:
    """A named subgraph keeps its members, defaults and subgraphs when its parent opens it again."""

    members: OrderedNodeSet = field(default_factory=dict)
    defaults: dict[str, dict[str, str]] = field(default_factory=lambda: {"node": {}, "edge": {}})
    subgraphs: dict[str, "_Subgraph"] = field(default_factory=dict)


class _DotParser(Parser):
    pattern = re.compile(rf"(?:{tokens.SPACE}|{_COMMENT})*+({_SUBGRAPH}|{_STRING}|{_HTML}|{tokens.LEXEME}|\Z)")

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._raw_tokens = self.tokens
        self.tokens = ["{" if token.endswith("{") else token for token in self.tokens]
        self.omitted_features: set[str] = set()
        self._open_subgraphs = [_Subgraph()]
        self._strict_edges: dict[tuple[str, str, str], tuple[dict[str, str], int]] = {}

    @staticmethod
    def normalize_node_attribute(key: str, value: str) -> tuple[str, str]:
        return key, value

    @staticmethod
    def normalize_edge_attribute(key: str, value: str) -> tuple[str, str]:
        return Parser.normalize_edge_attribute(key, value) if key.lower() == "lag" else (key, value)

    @staticmethod
    def unquote_token(token: str) -> str:
        if token[0] != '"':
            return tokens.unquote_token(token)
        return re.sub(r"\\([\s\S])", lambda m: _ESCAPES.get(m[1], m[0]), token[1:-1])

    def parse_directive(self) -> bool:
        keyword = self.tokens[self.position].lower()
        if keyword not in ("node", "edge", "graph") or self.tokens[self.position + 1] != "[":
            return super().parse_directive()
        self.position += 1
        attributes = self.parse_attributes(self.normalize_edge_attribute)
        if attributes.get("label") == "\\N":  # Graphviz's default, meaning no label
            del attributes["label"]
        (self.settings if keyword == "graph" else self._open_subgraphs[-1].defaults[keyword]).update(attributes)
        return True

    def open_group(self) -> None:
        subgraph = _Subgraph()
        if name := self.pattern.findall(self._raw_tokens[self.position][len("subgraph") : -1])[0]:
            name = self.unquote_token(name) if name[0] == '"' else name
            subgraph = self._open_subgraphs[-1].subgraphs.setdefault(name, subgraph)
        self._open_subgraphs.append(subgraph)

    def close_group(self, members: OrderedNodeSet) -> OrderedNodeSet:
        subgraph = self._open_subgraphs.pop()
        subgraph.members.update(members)
        return subgraph.members

    def _get_defaults(self, kind: str, repeat_count: int = 1) -> dict[str, str]:
        defaults: dict[str, str] = {}
        for subgraph in self._open_subgraphs:
            if subgraph.defaults[kind]:
                self.count_attributes(subgraph.defaults[kind], repeat_count)
                defaults |= subgraph.defaults[kind]
        return defaults

    def parse_endpoint(self) -> OrderedNodeSet:
        names = OrderedNodeSet()
        while True:
            if self.tokens[self.position].lower() == "subgraph":
                self.raise_syntax_error("A subgraph needs braces, as in subgraph name { a b }.", self.position)
            node_count = len(self.nodes)
            name = self.parse_name()
            names[name] = None
            if len(self.nodes) > node_count:
                self.nodes[name].update(self._get_defaults("node"))
            while self.tokens[self.position] == ":":
                self.position += 1
                self.parse_word()
                self.omitted_features.add("ports")
            if self.tokens[self.position] != ",":
                return names
            self.position += 1

    def parse_value(self) -> str:
        token = self.tokens[self.position]
        if not re.fullmatch(_HTML, token):
            return super().parse_value()
        self.position += 1
        self.omitted_features.add("HTML tags")
        return " ".join(re.sub("<[^<>]*>", " ", token[1:-1]).split())

    def add_edges(self, edges: list[tuple[str, str, str]], attributes: dict[str, str]) -> None:
        defaults = self._get_defaults("edge", len(edges))
        if self.tokens[0].lower() != "strict":
            self._add_drawn_edges(edges, defaults | attributes)
            return
        for edge in edges:
            self._strict_edges[edge] = (self._strict_edges.get(edge, (defaults,))[0] | attributes, self.position - 1)

    def add_strict_edges(self) -> None:
        """Add the edges of a strict graph, in which a repeated edge statement updates the earlier edge."""
        for edge, (attributes, token_index) in self._strict_edges.items():
            try:
                self._add_drawn_edges([edge], attributes)
            except DiagramError as error:
                self.raise_syntax_error(str(error), token_index)

    def _add_drawn_edges(self, edges: list[tuple[str, str, str]], attributes: dict[str, str]) -> None:
        if "invis" in attributes.get("style", ""):
            self.omitted_features.add("invisible edges")
            return
        direction = _resolve_direction(attributes)
        if direction == "<-":
            edges = [(head, edge_type, tail) for tail, edge_type, head in edges]
        elif direction == "<->":
            edges = [(tail, "<->", head) for tail, _, head in edges]
            if attributes.get("style") == "dashed":
                del attributes["style"]
        if attributes.pop("pos", None):
            self.omitted_features.add("the edges' curves")
        super().add_edges(edges, attributes)
