"""Mermaid flowcharts. A box's text is the variable's name, and a class may be its role."""

import json
import re
from itertools import accumulate
from typing import NoReturn

from dagwright.diagram import limits
from dagwright.diagram.attributes import ROLES, Attributes
from dagwright.diagram.edges import Edge, insert_edge
from dagwright.diagram.exchange import common
from dagwright.diagram.model import Diagram
from dagwright.diagram.parse_error import DiagramSyntaxError
from dagwright.diagram.text.writing import add_lag_attribute, build_comment_source

_ROLE_STYLES = {
    "exposure": "fill:#d7ecd0",
    "outcome": "fill:#d3e3f5",
    "latent": "fill:none,stroke-dasharray:4 3",
    "adjusted": "stroke-width:3px",
    "selected": "fill:#e4e4e4",
}
_ID = r"\w++(?:[.-]\w++)*+"
_STRING = r'"[^"]*+"'
_HEADER = re.compile(
    r"\s*+(?:---\n(?P<front>(?:(?!---)[^\n]*+\n)*+)---)?"
    r"(?P<comments>(?:\s*+%%[^\n]*+)*+)\s*+(?:flowchart(?:-elk)?|graph)\b(?:[ \t]++(?:TB|TD|BT|RL|LR)\b)?"
)
_DIRECTIVE = re.compile(
    r"[\s;]++|%% attributes (?P<attributes>[^\n]*+)|%%(?P<comment>[^\n]*+)"
    r"|class[ \t]++(?P<members>\w[^\s;,]*+(?:,[ \t]*+[^\s;,]++)*+)[ \t]++(?P<class>[\w-]++)"
    rf"|subgraph\b[ \t]*+(?P<subgraph>(?:{_ID})?)[^\n;]*+|end\b|direction[ \t]++[TBRL][BDTLR]\b"
    rf"|classDef[ \t]++(?:{'|'.join(ROLES)})\b[^\n;]*+"
    r"|(?P<style>classDef|style|linkStyle|click)[ \t]++\w[^\n;]*+"
    r"|(?P<title>accTitle|accDescr)[ \t]*+(?::.*+|\{[^{}]*+\})"
)
_NODE = re.compile(
    rf"[ \t]*+(?P<id>{_ID})(?:(?:[\[({{]{{1,3}}+[/\\]?|>)[ \t]*+"
    rf'(?P<text>{_STRING}|[^\[\](){{}}"\n]++)[ \t/\\]*+[\])}}]{{1,3}}+'
    rf'|@\{{(?P<shape>(?:{_STRING}|[^{{}}"])*+)\}})?(?::::(?P<class>{_ID}))?[ \t]*+(?P<more>&)?'
)
# A complete link takes precedence over the start of an inline label, as in Mermaid's lexer: `--o` is a link.
_LINK_END = r"-{2,}[-xo>]|={2,}[=xo>]|-?\.++-[xo>]?|~{3,}+"
_EDGE = re.compile(
    rf"\s*+(?:(?P<id>{_ID})@)?(?P<start>[<xo])?(?:(?!{_LINK_END})(?:--|==|-\.)"
    rf'(?P<inline>(?:{_STRING}|(?!--|==|\.-)[^\n"]){{1,500}}?)<?)?(?P<end>{_LINK_END})'
    rf"(?:[ \t]*+\|(?P<label>{_STRING}|[^|\n]*+)\|)?\s*+"
)


def write(diagram: Diagram) -> str:
    ids = {node: f"n{number}" for number, node in enumerate(diagram.nodes, 1)}
    lines = [f"%% {comment.replace('%%', '% %')}" for comment in common.extract_comments(diagram)]
    lines = [line.replace("%% attributes ", "%%  attributes ") for line in lines]
    for node, attributes in diagram.attributes.items():
        lines.append(f"{ids[node]}[{_quote_string(node)}]")
        lines += _format_attribute_comment({key: value for key, value in attributes.items() if key not in ROLES})
    for edge, attributes in diagram.links.items():
        label = f"lag {edge.lag}" if edge.lag else attributes.get("label")
        arrow = ("-->" if edge.mark == "->" else "<-.->") + (f"|{_quote_string(label)}|" if label else "")
        lines.append(f"{ids[edge.tail]} {arrow} {ids[edge.head]}")
        lines += _format_attribute_comment(add_lag_attribute(edge, attributes))
    for role, style in _ROLE_STYLES.items():
        if members := [ids[node] for node, attributes in diagram.attributes.items() if role in attributes]:
            lines += [f"classDef {role} {style}", f"class {','.join(members)} {role}"]
    return "flowchart LR\n" + "".join(f"  {line}\n" for line in lines)


def _format_attribute_comment(attributes: Attributes) -> list[str]:
    """A comment with the attributes of the previous line, which Mermaid cannot represent."""
    encoded = json.dumps(dict(attributes), ensure_ascii=False).replace("%", "\\u0025")
    return [f"%% attributes {encoded}"] if attributes else []


def _quote_string(text: str) -> str:
    return '"' + re.sub(r"[^\w ,.'()/?-]|^ | $", lambda m: f"#{ord(m[0])};", text) + '"'


def _unquote_string(text: str) -> str:
    def decode_entity(code: re.Match[str]) -> str:
        return common.decode_html_entity(f"#{code[1]}" if code[1].isdigit() else code[1]) or code[0]

    unquoted = text.strip()[1:-1] if text.strip().startswith('"') else text.strip(" \t/\\")
    return re.sub(r"#(\w{1,8});", decode_entity, re.sub(r"<br ?/?>", " ", unquoted).strip(" `"))


def read(text: str) -> Diagram:
    return _MermaidParser(text).parse_diagram()


class _MermaidParser:
    def __init__(self, text: str) -> None:
        self.text, self.position = text, 0
        self.nodes: dict[str, dict[str, str]] = {}
        self.names: dict[str, str] = {}
        self.edges: list[tuple[str, str, str, dict[str, str]]] = []
        self.edge_ids: set[str | None] = set()
        self.last_attributes: dict[str, str] = {}
        self.comments: list[str] = []
        self.subgraphs: dict[str, int] = {}
        self.classes: list[tuple[str, str]] = []
        self.omitted_features: set[str] = set()

    def parse_diagram(self) -> Diagram:
        header = self._match_pattern(_HEADER) or self._raise_syntax_error("A Mermaid diagram starts with: flowchart LR")
        self.comments += [header["front"] or "", header["comments"].replace("%%", "")]
        while self.position < len(self.text):
            if directive := self._match_pattern(_DIRECTIVE):
                self._parse_directive(directive)
            else:
                self._parse_statement()
        for node, role in self.classes:
            self.nodes.get(node, {})[role] = "1"
        names = self._resolve_names()
        for size in accumulate(limits.compute_attribute_size(attributes) for *_, attributes in self.edges):
            limits.require_attribute_size(size)
        edges: dict[Edge, dict[str, str]] = {}
        for tail, edge_type, head, attributes in self.edges:
            insert_edge(edges, names[tail], edge_type, names[head], attributes)
        common.warn_omitted(self.omitted_features, "they only affect the drawing")
        nodes = {names[node]: attributes for node, attributes in self.nodes.items()}
        return Diagram(nodes, edges, build_comment_source(self.comments))

    def _resolve_names(self) -> dict[str, str]:
        id_by_name: dict[str, str] = {}
        for node in self.nodes:
            name = self.names.get(node, node)
            if node in self.subgraphs:
                self.position = self.subgraphs[node]
                self._raise_syntax_error("An arrow joins this subgraph. Draw it to each box inside instead.")
            if id_by_name.setdefault(name, node) != node:
                self.position = max(0, self.text.rfind(name))
                self._raise_syntax_error(f"Two boxes are called {name!r}. Give each its own text.")
        return {node: name for name, node in id_by_name.items()}

    def _parse_directive(self, directive: re.Match[str]) -> None:
        if directive["attributes"] is not None:
            self._parse_attributes(directive["attributes"])
        elif directive["comment"] or directive["title"]:
            self.comments.append(directive["comment"] or directive[0])
        elif directive["class"]:
            for node in directive["members"].split(","):
                self._assign_class(node.strip(), directive["class"])
        elif directive["subgraph"] is not None:
            self.omitted_features.add("subgraphs")
            if re.fullmatch(rf"subgraph\s+{_ID}\s*(\[.*)?", directive[0]):
                self.subgraphs[directive["subgraph"]] = directive.start()
        elif directive["style"]:
            self.omitted_features.add("styles")

    def _parse_attributes(self, encoded: str) -> None:
        if not re.fullmatch(r'\{(?:"(?:[^"\\]++|\\.)*+"|[\s:,]++)*+\}\s*+', encoded):
            self._raise_syntax_error('Attributes are written as {"name": "text"}. Correct or remove this line.')
        try:
            attributes = json.loads(encoded)
        except ValueError as error:
            self._raise_syntax_error(f"These attributes cannot be read ({error}). Correct or remove this line.")
        if self.last_attributes.get("label") == f"lag {attributes.get('lag')}":
            del self.last_attributes["label"]
        self.last_attributes.update(attributes)

    def _assign_class(self, node: str, name: str) -> None:
        if name.lower() in (*ROLES, "unobserved"):
            self.classes.append((node, name.lower()))
        else:
            self.omitted_features.add("styles")

    def _parse_statement(self) -> None:
        tails = self._parse_node_group()
        while edge := self._match_pattern(_EDGE):
            is_invisible = edge["end"].startswith("~")
            if not is_invisible and (edge["start"] in ("o", "x") or not edge["end"].endswith(">")):
                self.position = edge.start("end")
                link = edge[0].partition("|")[0].strip()
                self._raise_syntax_error(
                    f"The edge {link} has no causal direction. "
                    "Write --> for a cause, or <--> for an unmeasured confounder."
                )
            self.edge_ids.add(edge["id"])
            heads, label = self._parse_node_group(), edge["label"] or edge["inline"]
            self.last_attributes = {"label": _unquote_string(label)} if label else {}
            edge_count = len(self.edges) + len(tails) * len(heads)
            limits.require_within_limit(limits.MAX_EDGES, edge_count, "arrows")
            if is_invisible:
                self.omitted_features.add("invisible edges")
            else:
                edge_type = "<->" if edge["start"] else "->"
                self.edges += [(a, edge_type, b, self.last_attributes) for a in tails for b in heads]
            tails = heads
        if not self.text.startswith(("\n", ";", "%%"), self.position) and self.position < len(self.text):
            self._raise_syntax_error('Expected --> or the end of the line. Write a long name as a["long name"].')

    def _parse_node_group(self) -> list[str]:
        members: list[str] = []
        while True:
            node = self._match_pattern(_NODE) or self._raise_syntax_error('Expected a box, such as a or a["a name"].')
            if node["id"] in self.edge_ids:  # As in `e1@{ animate: true }`.
                self.omitted_features.add("styles")
                return members
            members.append(node["id"])
            self.last_attributes = self.nodes.setdefault(node["id"], {})
            limits.require_within_limit(limits.MAX_NODES, len(self.nodes), "nodes")
            label = re.search(rf"label:\s*+({_STRING}|[^,]++)", node["shape"] or "")
            if text := label[1] if label else node["text"]:
                self.names[node["id"]] = _unquote_string(text)
            if node["class"]:
                self._assign_class(node["id"], node["class"])
            if not node["more"]:
                return members

    def _match_pattern(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return match

    def _raise_syntax_error(self, problem: str) -> NoReturn:
        raise DiagramSyntaxError(problem, self.text, self.position)
