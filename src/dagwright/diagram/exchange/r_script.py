"""Locate the definition of a diagram in an R script or R Markdown document. Nothing is evaluated."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dagwright.diagram.exchange.common import warn_conversion
from dagwright.diagram.parse_error import DiagramSyntaxError
from dagwright.errors import format_list

_TOKEN = re.compile(r"""\#[^\n]*+|"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?|`[^`\n]*+`|[\w.]++|<-|\S""", re.DOTALL)
_CHUNK = re.compile(r"^``` ?\{?[rR]\b[^\n]*+\n((?:(?!```)[^\n]*+\n)*+)", re.MULTILINE)
_MODEL_STRING = re.compile(r"""["']\s*+(?:\[[^\[\]]++\]\s*+)++["']""")
_FORMAT_BY_FUNCTION = {"dagify": "formulas", "dagitty": "dagitty"}
_MUTATORS = {"set.arc", "drop.arc", "reverse.arc", "remove.node", "setVariableStatus", "dag_prune", "dag_saturate"}
_SETTERS = {"exposures", "outcomes", "latents", "adjustedNodes", "arcs", "amat"}
Token = re.Match[str]


class Definition(NamedTuple):
    format: str
    start: int
    end: int


def extract_definition(script: str) -> tuple[str, str] | None:
    """Return the text and the format of the script's one diagram, or None if it defines none.

    The rest of the script is replaced by whitespace, so that errors keep their line and column.
    """
    chunks = [chunk.span(1) for chunk in _CHUNK.finditer(script)] or [(0, len(script))]
    tokens = [token for span in chunks for token in _TOKEN.finditer(script, *span) if token[0][0] != "#"]
    calls = _find_calls(tokens)
    definitions = [
        Definition(_FORMAT_BY_FUNCTION[tokens[first][0]], tokens[first].start(), tokens[last].end())
        for first, last in calls.items()
        if tokens[first][0] in _FORMAT_BY_FUNCTION
    ] or list(_find_model_strings(tokens))
    if not definitions:
        return None
    if len(definitions) > 1:
        lines = format_list(str(script.count("\n", 0, definition.start) + 1) for definition in definitions[:5])
        problem = f"This R code defines {len(definitions):,} diagrams, first on lines {lines}. Keep only one."
        raise DiagramSyntaxError(problem, script, definitions[1].start)
    for first, last in calls.items():
        function, is_assigned = tokens[first][0], any(token[0] in ("<-", "=") for token in tokens[last + 1 : last + 2])
        if function in _MUTATORS or (function in _SETTERS and is_assigned):
            problem = f"{function}() changes the diagram, but R code is not run. Make the change in its definition."
            raise DiagramSyntaxError(problem, script, tokens[first].start())
    format, start, end = definitions[0]
    if len(calls) > sum(start <= tokens[first].start() < end for first in calls):
        warn_conversion("Left out the other R code: only the diagram's definition is read.")
    text = script[start:end]
    if format == "bnlearn":
        text = _TOKEN.sub(lambda token: " " if token[0] == "," else token[0], text)
    return re.sub(r"[^\n]", " ", script[:start]) + text, format


def _find_calls(tokens: list[Token]) -> dict[int, int]:
    """Map the index of the token before each ( to that of its ), or of the last token if it is unclosed."""
    calls: dict[int, int] = {}
    stack: list[int] = []
    for index, token in enumerate(tokens):
        if token[0] == "(" and index:
            stack.append(index - 1)
            calls[index - 1] = len(tokens) - 1
        elif token[0] == ")" and stack:
            calls[stack.pop()] = index
    return calls


def _find_model_strings(tokens: list[Token]) -> Iterator[Definition]:
    """Find bnlearn model strings. Consecutive arguments, as of `paste0`, are the pieces of one."""
    groups: list[list[Token]] = []
    for index, token in enumerate(tokens):
        if not _MODEL_STRING.fullmatch(token[0]):
            continue
        if groups and tokens[index - 1][0] == "," and tokens[index - 2] is groups[-1][-1]:
            groups[-1].append(token)
        else:
            groups.append([token])
    for group in groups:
        text = "".join(token[0] for token in group)
        if "|" in text and text.count("[") > 1:  # Unlike a regular expression such as "[a-z]".
            yield Definition("bnlearn", group[0].start(), group[-1].end())
