"""Group a do-file's statements into nested blocks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from dagwright.formula.script import MAX_CALL_DEPTH, ScriptLimitError
from dagwright.formula.stata.commands import split_prefixes
from dagwright.formula.stata.statements import Statement, split_statements
from dagwright.formula.stata.syntax import index_abbreviations, mask_nested_text, split_command_name

BLOCK_COMMANDS = index_abbreviations("foreach forv|alues while if else pr|ogram mata python inp|ut")


class Block(NamedTuple):
    """A statement with the statements in its braces, or before its `end`."""

    line: int
    text: str
    body: "list[Block] | None" = None


def parse_blocks(text: str) -> list[Block]:
    root: list[Block] = []
    stack: list[tuple[list[Block], str]] = [(root, "")]
    for line, statement in _split_braces(split_statements(text)):
        body, terminator = stack[-1]
        name, arguments = split_command_name(split_prefixes(statement)[1])
        command = BLOCK_COMMANDS.get(name)
        if (terminator.startswith("end") and statement == "end") or (terminator == "}" == statement):
            stack.pop()
        elif terminator == "end of foreign code":
            continue
        elif statement.endswith("{") or _opens_end_block(command, arguments):
            nested: list[Block] = []
            body.append(Block(line, statement.removesuffix("{").strip(), nested))
            is_braced = statement.endswith("{")
            stack.append((nested, "}" if is_braced else "end" if command == "program" else "end of foreign code"))
            if len(stack) > MAX_CALL_DEPTH:
                raise ScriptLimitError(f"Line {line} is nested more than {MAX_CALL_DEPTH} blocks deep.")
        elif statement not in ("}", "end"):
            body.append(Block(line, statement))
    return root


def _split_braces(statements: Iterator[Statement]) -> Iterator[Statement]:
    """Separate a closing brace from a following `else`, and under `#delimit ;` an opening brace from its body."""
    for line, text in statements:
        position = 0
        for match in re.finditer(r"(?<![$\w])\{\s|^\}|(?<=\s)\}$|(?<=[\w')])\{\s", mask_nested_text(text)):
            is_opening = match[0][0] == "{"
            if is_opening and not re.match(r"\}?\s*(for|wh|if|el|qui|cap|noi)", text[position : position + 20].strip()):
                continue
            pieces = [text[position : match.start() + 1]] if is_opening else [text[position : match.start()], "}"]
            yield from (Statement(line, piece.strip()) for piece in pieces if piece.strip())
            position = match.end()
        if rest := text[position:].strip():
            yield Statement(line, rest)


def _opens_end_block(command: str | None, arguments: str) -> bool:
    if command == "program":
        return split_command_name(arguments)[0] not in ("drop", "dir", "list")
    return command == "input" or (command in ("mata", "python") and arguments in ("", ":"))
