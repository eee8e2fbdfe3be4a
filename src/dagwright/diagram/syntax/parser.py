"""Read the statements of a diagram's text, in one pass and without recursion."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import NoReturn

from dagwright.diagram import limits
from dagwright.diagram.attributes import FLAGS, normalize_edge_attribute, normalize_name, normalize_node_attribute
from dagwright.diagram.edges import Edge, make_edge
from dagwright.diagram.parse_error import DiagramSyntaxError
from dagwright.diagram.syntax import syntax_errors
from dagwright.diagram.syntax.tokens import NAME, TOKEN, is_identifier, is_quoted, parse_arrow, unquote_token
from dagwright.errors import DiagramError

GRAPH_KEYWORDS = ("dag", "digraph", "graph", "pdag", "mag", "pag")
OrderedNodeSet = dict[str, None]


@dataclass(slots=True)
class EdgeChain:
    """The statement being read at one depth of braces, such as `a -> {b c} <- d`."""

    open_brace_index: int
    """The token of the opening brace."""
    members: OrderedNodeSet = field(default_factory=dict)
    """Every node inside these braces so far."""
    last_endpoint: OrderedNodeSet = field(default_factory=dict)
    pending_arrow: str | None = None
    """The arrow whose second endpoint is not yet parsed."""
    edges: list[tuple[str, str, str]] = field(default_factory=list)


class Parser:
    """Collects `nodes` and `edges`. `position` is the index of the next token."""

    pattern: re.Pattern[str] = TOKEN

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[str] = [*self.pattern.findall(text), "", "", ""]
        self.position = 0
        self.nodes: dict[str, dict[str, str]] = {}
        self.edges: dict[Edge, dict[str, str]] = {}
        self.settings: dict[str, str] = {}
        self.has_header = False
        self._arrow_by_token = {token: edge_type for token in set(self.tokens) if (edge_type := parse_arrow(token))}
        self._name_cache: dict[str, str] = {}
        self._edge_count = self._attribute_size = self._last_group_start = 0

    def parse_document(self) -> None:
        try:
            self._parse_header()
            self._parse_statements()
        except DiagramSyntaxError:
            raise
        except DiagramError as error:
            self.raise_syntax_error(str(error), self.position - 1)
        if not (self.has_header or self._edge_count):
            self.raise_syntax_error(syntax_errors.NO_DIAGRAM, 0)

    def raise_syntax_error(self, message: str, token_index: int) -> NoReturn:
        match = next(islice(self.pattern.finditer(self.text), token_index, None), None)
        offset = match.start(1) if match and match[1] else len(self.text.rstrip())
        raise DiagramSyntaxError(message, self.text, offset) from None

    def _parse_header(self) -> None:
        tokens = self.tokens
        start = int(tokens[0].lower() == "strict")
        kind = tokens[start].lower()
        has_name = is_identifier(tokens[start + 1]) or is_quoted(tokens[start + 1])
        if kind in GRAPH_KEYWORDS and tokens[start + 1 + has_name] == "{":
            if kind in ("pdag", "mag", "pag"):
                self.raise_syntax_error(syntax_errors.describe_unsupported_graph(kind), start)
            self.has_header, self.position = True, start + has_name + 2

    def _parse_statements(self) -> None:
        tokens, arrow_by_token, stack = self.tokens, self._arrow_by_token, [EdgeChain(self.position - 1)]
        while True:
            chain, token = stack[-1], tokens[self.position]
            if chain.pending_arrow is None and self.parse_directive():
                continue
            if token == "{":
                stack.append(EdgeChain(self.position))
                self.open_group()
                self.position += 1
                limits.require_within_limit(limits.MAX_NESTING_DEPTH, len(stack) - 1, "levels of braces")
                continue
            if token in ("}", "") and chain.pending_arrow is None:
                if len(stack) == 1:
                    return self._expect_end(chain)
                if not token:
                    self.raise_syntax_error(syntax_errors.UNCLOSED_BRACE, chain.open_brace_index)
                self._last_group_start = chain.open_brace_index
                self.position += 1
                members, chain = stack.pop().members, stack[-1]
                endpoint = self.close_group(members)
            else:
                endpoint = members = self.parse_endpoint()
            if len(stack) > 1:
                chain.members.update(members)
            if chain.pending_arrow:
                self._connect_endpoints(chain, endpoint)
            chain.last_endpoint, chain.pending_arrow = endpoint, arrow_by_token.get(tokens[self.position])
            if chain.pending_arrow:
                self.position += 1
            else:
                self.end_statement(chain)

    def _expect_end(self, outermost: EdgeChain) -> None:
        if self.has_header and not self.tokens[self.position]:
            # A final } on a line of its own was meant for the diagram, so the group that took it is the open one.
            is_inner = self.tokens[self.position - 1] == "}" and re.search(r"(?m)^\}[^}]*\Z", self.text)
            index = self._last_group_start if is_inner else outermost.open_brace_index
            self.raise_syntax_error(syntax_errors.UNCLOSED_BRACE, index)
        if self.tokens[self.position + self.has_header]:
            problem = syntax_errors.TRAILING_INPUT if self.has_header else syntax_errors.UNMATCHED_CLOSING_BRACE
            self.raise_syntax_error(problem, self.position + self.has_header)

    def parse_directive(self) -> bool:
        """Read a statement about the whole diagram, such as `bb="0,0,1,1"`, if one is next."""
        if self.tokens[self.position + 1] != "=":
            return False
        key = self.parse_word()
        self.position += 1
        self.settings[key] = self.parse_value()
        if self.tokens[self.position] in self._arrow_by_token or self.tokens[self.position] == "+":
            self.raise_syntax_error(syntax_errors.UNEXPECTED_EQUALS, self.position - 2)
        return True

    def open_group(self) -> None:
        """Called when the next token opens a group in braces."""

    def close_group(self, members: OrderedNodeSet) -> OrderedNodeSet:
        """Return the nodes that a group stands for as an endpoint, given the `members` between its braces."""
        return members

    def parse_endpoint(self) -> OrderedNodeSet:
        """Read one endpoint of an arrow, other than a group in braces."""
        return {self.parse_name(): None}

    def parse_name(self) -> str:
        token = self.tokens[self.position]
        name = self._name_cache.get(token)
        if name is None or self.tokens[self.position + 1] == "+":
            start, name = self.position, normalize_name(self.parse_word())
            if self.position == start + 1:
                self._name_cache[token] = name
        else:
            self.position += 1
        if name not in self.nodes:
            self.nodes[name] = {}
            limits.require_within_limit(limits.MAX_NODES, len(self.nodes), "nodes")
        return name

    def parse_word(self) -> str:
        """Read a bare word, or quoted pieces joined by `+`."""
        tokens, start = self.tokens, self.position
        self.position += 1
        if is_identifier(tokens[start]):
            return tokens[start]
        if not is_quoted(tokens[start]):
            self.raise_syntax_error(*syntax_errors.describe_unexpected_token(tokens, start))
        while tokens[self.position] == "+" and is_quoted(tokens[self.position + 1]):
            self.position += 2
        if self.position == start + 1 and syntax_errors.is_unterminated_string(tokens[start]):
            self.raise_syntax_error(syntax_errors.UNCLOSED_QUOTE, start)
        return "".join(map(self.unquote_token, tokens[start : self.position : 2]))

    def parse_value(self) -> str:
        token = self.tokens[self.position]
        if re.fullmatch(NAME, token):  # unlike a name, 1e-3 or well-known can mean only one thing
            self.position += 1
            return token
        if not is_quoted(token) and token != '"':
            self.raise_syntax_error(
                syntax_errors.UNEXPECTED_EQUALS if token == ">" else syntax_errors.MISSING_VALUE, self.position - 1
            )
        return self.parse_word()

    def parse_attributes(self, normalize: Callable[[str, str], tuple[str, str]]) -> dict[str, str]:
        tokens, attributes = self.tokens, {}
        while tokens[self.position] == "[":
            bracket_index = self.position
            self.position += 1
            while (token := tokens[self.position]) != "]":
                if token in ("", "[", "{", "}") or token in self._arrow_by_token:
                    self.raise_syntax_error(syntax_errors.UNCLOSED_BRACKET, bracket_index)
                if token == ",":
                    self.position += 1
                    continue
                key, value = self.parse_word(), "1"
                if tokens[self.position] == "=":
                    self.position += 1
                    value = self.parse_value()
                elif key.lower() == "columns":
                    self.raise_syntax_error(syntax_errors.MISSING_VALUE, self.position - 1)
                elif self._is_after_unquoted_column() and key.lower() not in FLAGS:
                    self.raise_syntax_error(syntax_errors.UNQUOTED_COLUMNS, self.position - 1)
                key, value = normalize(key, value)
                attributes[key] = value
            self.position += 1
        return attributes

    def _is_after_unquoted_column(self) -> bool:
        """Whether the last word is the `b` of `columns=a, b`, which would be read as a flag."""
        previous = [token for token in self.tokens[max(0, self.position - 5) : self.position - 1] if token != ","]
        return previous[-3:-1] == ["columns", "="] and is_identifier(previous[-1])

    def _connect_endpoints(self, chain: EdgeChain, endpoint: OrderedNodeSet) -> None:
        self._edge_count += len(chain.last_endpoint) * len(endpoint)
        limits.require_within_limit(limits.MAX_EDGES, self._edge_count, "arrows")
        if not (endpoint and chain.last_endpoint):
            self.raise_syntax_error(syntax_errors.EMPTY_GROUP, self.position - 1)
        left, right = chain.last_endpoint, endpoint
        tails, heads = (right, left) if chain.pending_arrow == "<-" else (left, right)
        edge_type = "<->" if chain.pending_arrow == "<->" else "->"
        chain.edges += [(tail, edge_type, head) for tail in tails for head in heads]

    def end_statement(self, chain: EdgeChain) -> None:
        """End a statement: its brackets describe its edges or, if it has none, its nodes."""
        attributes = {}
        if self.tokens[self.position] == "[":
            bracket_index = self.position
            attributes = self.parse_attributes(
                self.normalize_edge_attribute if chain.edges else self.normalize_node_attribute
            )
            if self.tokens[self.position] in self._arrow_by_token:
                self.raise_syntax_error(syntax_errors.BRACKETS_IN_CHAIN, bracket_index)
            self.count_attributes(attributes, len(chain.edges or chain.last_endpoint))
        if chain.edges:
            self.add_edges(chain.edges, attributes)
            chain.edges = []
        elif attributes:
            for node in chain.last_endpoint:
                self.nodes[node].update(attributes)

    unquote_token = staticmethod(unquote_token)
    normalize_node_attribute = staticmethod(normalize_node_attribute)
    normalize_edge_attribute = staticmethod(normalize_edge_attribute)

    def count_attributes(self, attributes: dict[str, str], repeat_count: int = 1) -> None:
        self._attribute_size += limits.compute_attribute_size(attributes) * repeat_count
        limits.require_attribute_size(self._attribute_size)

    def add_edges(self, edges: list[tuple[str, str, str]], attributes: dict[str, str]) -> None:
        parsed_edges, lag = self.edges, int(attributes.pop("lag", 0))
        for tail, edge_type, head in edges:
            parsed_edges.setdefault(make_edge(tail, edge_type, head, lag), {}).update(attributes)
