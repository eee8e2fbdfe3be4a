"""The position of each statement, name and comment in a diagram's text."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from dagwright.diagram.edges import Edge
from dagwright.diagram.syntax.parser import EdgeChain, OrderedNodeSet, Parser


class Statement(NamedTuple):
    """An outermost statement: its tokens, and the nodes and edges that it declares."""

    tokens: range
    bracket_index: int
    """The token of its final `[`, or the one after its end."""
    nodes: dict[str, dict[str, str]]
    edges: dict[Edge, dict[str, str]]


class SourceMap(Parser):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.statements: list[Statement] = []
        self.name_occurrences: list[tuple[str, range]] = []
        self.setting_values: dict[str, range] = {}
        self._statement_start = self._depth = 0
        self.parse_document()

    def parse_directive(self) -> bool:
        start, is_directive = self.position, super().parse_directive()
        if is_directive:
            self.setting_values[self.tokens[start]] = range(start + 2, self.position)
        elif not self._depth:
            self._statement_start = self.position
        return is_directive

    def open_group(self) -> None:
        self._depth += 1

    def close_group(self, members: OrderedNodeSet) -> OrderedNodeSet:
        self._depth -= 1
        return members

    def parse_name(self) -> str:
        start, name = self.position, super().parse_name()
        self.name_occurrences.append((name, range(start, self.position)))
        return name

    def end_statement(self, chain: EdgeChain) -> None:
        bracket = self.position
        super().end_statement(chain)
        if not self._depth:
            tokens = range(self._statement_start, self.position)
            self.statements.append(Statement(tokens, bracket, self.nodes, self.edges))
            self.nodes, self.edges = {}, {}

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        return [match.span(1) for match in self.pattern.finditer(self.text)]

    def get_span(self, tokens: range) -> tuple[int, int]:
        return self.spans[tokens[0]][0], self.spans[tokens[-1]][1]

    def get_line_number(self, token_index: int) -> int:
        return self.text.count("\n", 0, self.spans[token_index][0]) + 1

    def iter_comments(self, tokens: range | None = None) -> Iterator[str]:
        """Yield the comments between these tokens, or all of them."""
        for index in range(len(self.spans)) if tokens is None else tokens[1:]:
            separator = self.text[self.spans[index - 1][1] if index else 0 : self.spans[index][0]]
            if "#" in separator:
                yield from (line[line.index("#") :] for line in separator.split("\n") if "#" in line)
