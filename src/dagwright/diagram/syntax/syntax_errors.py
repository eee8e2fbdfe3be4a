"""Syntax error messages, each with the likely cause and the remedy."""

import re
import unicodedata
from collections.abc import Sequence

from dagwright.diagram.syntax.tokens import NAME, parse_arrow

TRAILING_INPUT = "The diagram ended at the } before this. Move this inside the braces, or remove it."
BRACKETS_IN_CHAIN = (
    "Brackets cannot come before an arrow. Describe a variable on a line of its own, "
    "as in x [exposure], and an arrow after its end, as in x -> y [lag=1]."
)
EMPTY_GROUP = "An arrow joins an empty group. Put names between the braces, or remove them."
UNEXPECTED_EQUALS = "= sets a property of the whole diagram. Draw causes with arrows, as in {x z} -> y."
NO_DIAGRAM = "There is no diagram here. The smallest looks like this: dag { cause -> effect }"
MISSING_VALUE = 'This attribute needs a value. Write it as name="value".'
UNCLOSED_BRACE = "This { is never closed. Add a } where it should end."
UNCLOSED_BRACKET = "This [ is never closed. Add a ] after the last attribute."
UNCLOSED_QUOTE = 'This quotation mark is never closed. Add a " at the end of the name or text.'
UNQUOTED_COLUMNS = 'Put a list of columns in double quotes, as in columns="a, b".'
UNMATCHED_CLOSING_BRACE = "This } closes nothing. Remove it, or start the diagram with: dag {"

_ARROW_HINT = "Write -> for a cause, or <-> for an unmeasured confounder."
_HINT_BY_TOKEN = {
    ",": "Separate names with spaces, as in {a b} -> c, and put a name with a comma in quotes.",
    "+": "Group several causes in braces, as in {a b} -> c.",
    "~": "Draw causes with arrows, as in {x z} -> y, or use `dagwright convert --from formulas`.",
    "/": "Start a comment with #, and put a name with a slash in double quotes.",
    "[": "Brackets follow the name or the arrow that they describe, as in x [exposure].",
    "]": "Remove it, or add the [ that it closes.",
    **dict.fromkeys("-<>=–—", _ARROW_HINT),
}


def is_unterminated_string(token: str) -> bool:
    """Whether a quoted token seems to include the following lines of the diagram."""
    return "\n" in token and bool(re.search(r"->|<-|→|\[|[\]}] *+\n", token))


def describe_unsupported_graph(graph_type: str) -> str:
    return (
        f"A {graph_type} represents many diagrams at once, and Dagwright reads only one, a dag. "
        "Give each edge a direction, and start with: dag {"
    )


def describe_undirected_edge(token: str) -> str:
    return f"The edge {token} leaves the direction open, as only a pdag, mag or pag may. {_ARROW_HINT}"


def describe_unexpected_token(tokens: Sequence[str], index: int) -> tuple[str, int]:
    """Explain why the token at `index` is not a name, and return the index of the token to mark."""
    token, previous_arrow = tokens[index], parse_arrow(tokens[index - 1])
    if previous_arrow and (token in ("", "}", "[") or parse_arrow(token)):
        return f"The arrow {previous_arrow} has no name after it. Add one, or remove the arrow.", index - 1
    if edge_type := parse_arrow(token):
        return f"The arrow {edge_type} has no name before it. Add one, or remove the arrow.", index
    if token == "--" or (len(token) > 1 and "@" in token):
        return describe_undirected_edge(token), index
    if token in tuple("\"'“”„‟‘’‚«»"):
        return UNCLOSED_QUOTE, index
    if len(token) > 1 and re.fullmatch(NAME, token):
        invalid_character = next(c for c in token[1:] + token[0] if not (c.isalnum() or c in "_."))
        description = "a hyphen" if invalid_character == "-" else _describe_character(invalid_character)
        return f'A name with {description} needs double quotes: "{token[:60]}".', index
    remedy = _HINT_BY_TOKEN.get(token, "If it is part of a name, put the name in double quotes.")
    return f"{_describe_character(token[:1])} does not belong here. {remedy}", index


def _describe_character(character: str) -> str:
    if character.isascii() and character.isprintable():
        return f"'{character}'"
    return f"{character!r} ({unicodedata.name(character, 'not a letter').lower()})"
