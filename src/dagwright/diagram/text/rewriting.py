"""Write a diagram back into the text that it came from, changing only what must change.

A statement that is still true stays as it was typed, and no comment is ever removed. The cost is that of reading the
text once.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from dagwright.diagram.attributes import ROLES, drop_unset_roles
from dagwright.diagram.edges import Edge
from dagwright.diagram.model import Diagram
from dagwright.diagram.syntax.source_map import SourceMap, Statement
from dagwright.diagram.text import writing

_REST_OF_LINE = re.compile(r"[ \t;]*+(#[^\n]*+)?(?=\n|\Z)")


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def rewrite_source(diagram: Diagram) -> str:
    return _Rewriter(diagram, SourceMap(diagram.source or writing.build_comment_source(()))).render_text()


def rename_in_source(source: str, old: str, new: str) -> str:
    source_map, edits = SourceMap(source), []
    for name, tokens in source_map.name_occurrences:
        if name == old:
            lines = [*source_map.iter_comments(tokens), writing.format_name(new)]
            edits.append(_Edit(*source_map.get_span(tokens), "\n".join(lines)))
    return _apply_edits(source, edits)


def replace_setting_in_source(source: str, key: str, value: str) -> str:
    """Change the value of a setting of the whole diagram, if the text has it. `value` must need no escapes."""
    source_map = SourceMap(source)
    if (tokens := source_map.setting_values.get(key)) is None:
        return source
    return _apply_edits(source, [_Edit(*source_map.get_span(tokens), f'"{value}"')])


class _Rewriter:
    def __init__(self, diagram: Diagram, source_map: SourceMap) -> None:
        self.source_map, self.source = source_map, source_map.text
        self.nodes, self.edges = diagram.attributes, diagram.links
        old_nodes: dict[str, dict[str, str]] = {}
        old_edges: dict[Edge, dict[str, str]] = {}
        for statement in source_map.statements:
            for node, attributes in statement.nodes.items():
                old_nodes.setdefault(node, {}).update(attributes)
            for edge, attributes in statement.edges.items():
                old_edges.setdefault(edge, {}).update(attributes)
        self.changed_nodes = {
            node for node, attributes in old_nodes.items() if self.nodes.get(node) != drop_unset_roles(attributes)
        }
        self.changed_edges = {k for k, attributes in old_edges.items() if self.edges.get(k) != attributes}
        self.new_edges = {edge: attributes for edge, attributes in self.edges.items() if edge not in old_edges}
        self.replacement_edges = {frozenset((edge.tail, edge.head)): edge for edge in self.new_edges}
        self.new_attributes = {
            node: added
            for node, attributes in self.nodes.items()
            if (added := {k: v for k, v in attributes.items() if k not in old_nodes.get(node, ())})
        }
        self.referenced_nodes = {end for edge in self.edges for end in (edge.tail, edge.head)}

    def render_text(self) -> str:
        edits, retained = [], []
        for statement in self.source_map.statements:
            edit = self._rewrite_statement(statement) if self._is_stale(statement) else None
            if edit is None:
                self.referenced_nodes.update(statement.nodes)
            else:
                edits.append(edit)
            if edit is None or edit.text.strip():
                retained.append(statement)
        edits += self._build_insertions(retained)
        text = _apply_edits(self.source, edits)
        # Without its header a text is a diagram only while it has an arrow and the same opening.
        header_end = self.source_map.spans[2][0] if len(self.source_map.spans) > 2 else 0
        if self.source_map.has_header or (self.edges and all(edit.start > header_end for edit in edits)):
            return text
        return f"dag {{\n{text.rstrip()}\n}}\n"

    def _is_stale(self, statement: Statement) -> bool:
        if not self.changed_edges.isdisjoint(statement.edges):
            return True
        if self.changed_nodes.isdisjoint(statement.nodes):
            return False
        return self._is_declaration(statement) or any(
            node not in self.nodes or (attributes and node in self.changed_nodes)
            for node, attributes in statement.nodes.items()
        )

    @staticmethod
    def _is_declaration(statement: Statement) -> bool:
        return statement.bracket_index == statement.tokens.start + 1 and len(statement.nodes) == 1

    def _rewrite_statement(self, statement: Statement) -> _Edit:
        source_map, (start, end) = self.source_map, self.source_map.get_span(statement.tokens)
        lines = []
        for node, attributes in statement.nodes.items():
            if node in self.nodes and (attributes or self._is_declaration(statement)):
                self.referenced_nodes.add(node)
                brackets = writing.format_attributes(self._get_current_attributes(node, attributes))
                lines.append(self._format_aligned_name(statement, node, brackets) + brackets)
        lines += writing.format_grouped_edges(
            {edge: self.edges[edge] for edge in self._iter_remaining_edges(statement.edges)}
        )
        comments = list(source_map.iter_comments(statement.tokens))
        if not (lines or comments):
            return self._build_deletion(start, end)
        starts_line = self._get_indent(start) is not None
        line_break = "\n" + (self._get_indent(start) or "")
        revised = (line_break if starts_line else "; ").join(lines)
        return _Edit(start, end, "".join(comment + line_break for comment in comments) + revised)

    def _get_current_attributes(self, node: str, attributes: dict[str, str]) -> dict[str, str]:
        """The current values of the attributes that a statement set, and any new ones."""
        current = self.nodes[node]
        return {
            key: current.get(key, value)
            for key, value in attributes.items()
            if key in current or (key in ROLES and value == "0")
        } | self.new_attributes.pop(node, {})

    def _format_aligned_name(self, statement: Statement, node: str, brackets: str) -> str:
        """The name with the spaces that aligned its brackets, minus the one that `brackets` starts with."""
        if not (self._is_declaration(statement) and brackets and statement.bracket_index in statement.tokens):
            return writing.format_name(node)
        spans, name = self.source_map.spans, statement.tokens.start
        padding = self.source[spans[name][1] : spans[statement.bracket_index][0]]
        return writing.format_name(node) + ("" if padding.strip(" \t") else padding[:-1])

    def _iter_remaining_edges(self, edges: Iterable[Edge]) -> Iterable[Edge]:
        """The edges that remain. One that was reversed or retyped keeps its position."""
        for edge in edges:
            if edge in self.edges:
                yield edge
            elif successor := self.replacement_edges.pop(frozenset((edge.tail, edge.head)), None):
                del self.new_edges[successor]
                yield successor

    def _build_deletion(self, start: int, end: int) -> _Edit:
        indent, rest = self._get_indent(start), _REST_OF_LINE.match(self.source, end)
        if indent is not None and rest and not rest[1]:
            return _Edit(start - len(indent), rest.end() + 1, "")
        while self.source.startswith((" ", "\t", ";"), end):
            end += 1
        return _Edit(start, end, "")

    def _get_indent(self, start: int) -> str | None:
        """The space before a statement that begins its line."""
        begin = start
        while begin and self.source[begin - 1] in " \t":
            begin -= 1
        return self.source[begin:start] if self.source[begin - 1 : begin] in ("\n", "") else None

    def _build_insertions(self, retained: list[Statement]) -> list[_Edit]:
        """New nodes follow the last node that is declared, and new edges the last statement."""
        node_lines = [
            writing.format_node_statement(node, self.new_attributes.get(node, {}))
            for node in self.nodes
            if node in self.new_attributes or node not in self.referenced_nodes
        ]
        edge_lines = [writing.format_edge_statement(*item) for item in self.new_edges.items()]
        if not retained:
            return self._insert_at_end(node_lines + edge_lines)
        declarations = [statement for statement in retained if not statement.edges] or retained
        return self._insert_after(declarations[-1], node_lines) + self._insert_after(retained[-1], edge_lines)

    def _insert_after(self, statement: Statement, lines: list[str]) -> list[_Edit]:
        start, end = self.source_map.get_span(statement.tokens)
        separator = "; "
        if rest := _REST_OF_LINE.match(self.source, end):
            indent = self._get_indent(start)
            end, separator = rest.end(), "\n" + ("  " if indent is None else indent)
        return [_Edit(end, end, "".join(separator + line for line in lines))] if lines else []

    def _insert_at_end(self, lines: list[str]) -> list[_Edit]:
        end = self.source_map.spans[self.source_map.position][0]
        prefix = "" if self.source[end - 1 : end] == "\n" else "\n"
        return [_Edit(end, end, prefix + "".join(f"  {s}\n" for s in lines))] if lines else []


def _apply_edits(source: str, edits: Iterable[_Edit]) -> str:
    pieces, offset = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [source[offset:start], text]
        offset = max(offset, end)
    joined: list[str] = []
    for piece in filter(None, [*pieces, source[offset:]]):
        if joined and _is_joinable_character(joined[-1][-1]) and _is_joinable_character(piece[0]):
            joined.append(" ")
        joined.append(piece)
    return "".join(joined)


def _is_joinable_character(character: str) -> bool:
    """Whether this could merge with an adjacent character into one name or arrow."""
    return not character.isspace() and character not in '{}[];"<>'
