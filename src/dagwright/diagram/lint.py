"""Warnings about valid diagram text that is probably a mistake."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

from dagwright.diagram.attributes import FLAGS, ROLES, Attributes
from dagwright.diagram.edges import Edge
from dagwright.diagram.syntax.source_map import SourceMap
from dagwright.diagram.syntax.tokens import ARROW_SYMBOLS, parse_arrow
from dagwright.errors import format_list

_KNOWN_KEYS = (*FLAGS, "unobserved", "columns", "time", "censored", "person_time", "constant_within", "observes")
_SYNONYMS = {"hidden": "latent", "unmeasured": "latent", "treatment": "exposure"}


def lint_diagram(
    nodes: Mapping[str, Attributes], edges: Mapping[Edge, Attributes], isolated: tuple[str, ...], source: str
) -> Iterator[str]:
    if re.search(rf"(?m)(?:->|<-|[{ARROW_SYMBOLS}])[^\S\n]*(?:#.*)?$", source):
        yield from _describe_dangling_arrows(SourceMap(source))
    isolated = isolated if edges else ()
    may_have_split_names = isolated or re.search(r"(?m)^[^{#\[\n]*?\w \w", source)
    adjacent_words = _find_adjacent_words(source) if source and may_have_split_names else {}
    if isolated:
        is_split = any(word in isolated for pair in adjacent_words for word in pair)
        yield f"No arrow touches {format_list(map(repr, isolated))}. " + (
            "If a name has a space in it, put it in double quotes."
            if is_split
            else f"The diagram says that {'each' if isolated[1:] else 'it'} is unrelated to all other variables."
        )
    for first, second in (pair for pair, is_always_adjacent in adjacent_words.items() if is_always_adjacent):
        yield (
            f"{first!r} and {second!r} were read as two variables. If they are one, put it in "
            f'double quotes: "{first} {second}".'
        )
    for names in _group_similar_names(nodes):
        yield (
            f"{format_list(map(repr, names))} were read as different variables. If they are one, "
            "spell it the same way each time."
        )
    misplaced = [edge for edge, attributes in edges.items() if not attributes.keys().isdisjoint(FLAGS)]
    if misplaced:
        arrows = format_list((f"{edge.tail} {edge.mark} {edge.head}" for edge in misplaced), max_items=4)
        yield (
            f"A role after {arrows} describes the arrow, so it has no effect. "
            "Give a variable its role on a line of its own, as in x [exposure]."
        )
    for node, attributes in nodes.items():
        if (value := attributes.get("categorical", "")).lower() in ("true", "yes"):
            yield f"categorical={value} on {node!r} is a note with no effect. To declare it, write [categorical] alone."
    for key in sorted({key for attributes in nodes.values() for key in attributes} - {*ROLES}):
        if (suggestion := _suggest_key(key)) != key:
            yield f"The attribute {key!r} has no effect. Did you mean {suggestion!r}?"


def _describe_dangling_arrows(source_map: SourceMap) -> Iterator[str]:
    """An arrow at the end of a line continues on the next. That looks intended only if the next is indented more."""
    lines, tokens = source_map.text.split("\n"), source_map.tokens
    for index, ((_, end), (next_start, _)) in enumerate(pairwise(source_map.spans)):
        if "\n" in source_map.text[end:next_start] and parse_arrow(tokens[index]):
            numbers = [source_map.get_line_number(each) for each in (index, index + 1)]
            indent, next_indent = (len(lines[n - 1]) - len(lines[n - 1].lstrip()) for n in numbers)
            if next_indent <= indent:
                yield (
                    f"Line {numbers[0]} ends in an arrow, which was joined to {tokens[index + 1]} on line "
                    f"{numbers[1]}. If that is not intended, finish or remove the arrow."
                )
                return


def _suggest_key(key: str) -> str:
    from difflib import get_close_matches

    matches = get_close_matches(key.lower(), _KNOWN_KEYS, n=1, cutoff=0.8)
    return _SYNONYMS.get(key.lower()) or next(iter(matches), key)


def _group_similar_names(nodes: Iterable[str]) -> list[list[str]]:
    """Group the names that differ only in case, width, spaces or a full stop."""
    groups: dict[str, list[str]] = {}
    for node in nodes:
        words = unicodedata.normalize("NFKC", node).casefold().rstrip(". ").split()
        groups.setdefault("_".join(words), []).append(node)
    return [names for names in groups.values() if len(names) > 1]


def _find_adjacent_words(source: str) -> dict[tuple[str, str], bool]:
    """Find words that end a statement and start the next, and whether they are always adjacent."""
    source_map = SourceMap(source)
    starts = {statement.tokens.start for statement in source_map.statements}
    pairs = Counter(
        (first, second)
        for (first, before), (second, after) in pairwise(source_map.name_occurrences)
        if after.start in starts and source[source_map.get_span(before)[1] : source_map.get_span(after)[0]] == " "
    )
    use_counts = Counter(name for name, _ in source_map.name_occurrences)
    return {(a, b): 1 < count == min(use_counts[a], use_counts[b]) for (a, b), count in pairs.items()}
