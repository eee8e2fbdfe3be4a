"""Split a do-file into statements, following Stata's rules for comments, continuation lines and `#delimit`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TOKEN = re.compile(r"""`"|"[^"\n]*+"|/\*|(?<![^\s;])//+|[\n;]|[^\n;"`/]+|.""")
_COMMENT_BOUNDARY = re.compile(r"/\*|\*/")
_COMPOUND_QUOTE = re.compile(r"""`"|"'|\n""")
_DELIMIT = re.compile(r"[ \t]*+#[ \t]*+d(?:e|el|eli|elim|elimi|elimit)?\b[ \t]*+(;?)[^\n]*")


class Statement(NamedTuple):
    line: int
    text: str


def split_statements(text: str) -> Iterator[Statement]:
    """Yield each statement, without comments, with the number of the line on which it starts."""
    text = text.replace("\r\n", "\n").replace("\r", "\n") + "\n"
    delimiter, position, line, start_line = "\n", 0, 1, 1
    pieces: list[str] = []
    while position < len(text):
        if not pieces and (directive := _DELIMIT.match(text, position)):
            delimiter, position = directive[1] or "\n", directive.end()
            continue
        match = _TOKEN.match(text, position)
        assert match is not None
        token, end = match[0], match.end()
        if token == "/*":
            token, end = " " if delimiter == ";" else "", _find_closing(text, end, _COMMENT_BOUNDARY, "/*")
        elif token == '`"':
            end = _find_closing(text, end, _COMPOUND_QUOTE, token)
            token = text[position:end]
        elif token.startswith("//"):
            token, end = " ", text.index("\n", end) + token.startswith("///")
        if token == delimiter:
            statement = "".join(pieces).strip()
            if statement and not statement.startswith("*"):
                yield Statement(start_line, statement)
            pieces = []
        elif pieces or token.strip():
            start_line = start_line if pieces else line
            pieces.append(" " if token == "\n" else token)
        line += text.count("\n", position, end)
        position = end
    if (statement := "".join(pieces).strip()) and not statement.startswith("*"):
        yield Statement(start_line, statement)


def _find_closing(text: str, position: int, boundary: re.Pattern[str], opening: str) -> int:
    """Return the index after the token that closes a nestable comment or string, or of the newline that ends it."""
    depth = 1
    for match in boundary.finditer(text, position):
        if match[0] == "\n":
            return match.start()
        depth += 1 if match[0] == opening else -1
        if depth == 0:
            return match.end()
    return len(text)
