"""Read the native format, also when it is DAGitty's legacy format or was copied out of an R script."""

import re

from dagwright.diagram.edges import CyclicDiagramError
from dagwright.diagram.model import Diagram
from dagwright.diagram.syntax.parser import Parser
from dagwright.diagram.syntax.tokens import ARROW_SYMBOLS

_LEGACY = re.compile(r"\s*+[^\s#{]++[^\S\n]++[01EOAUS]++(?:[^\S\n]++@\S++)?[^\S\n]*+(?:\n|\Z)")
_R_BOILERPLATE = r"(?:[\s;]++|\#[^\n]*+|(?:library|require|plot)\([^\n]*+)*+"
_R_CALL = re.compile(
    rf"""({_R_BOILERPLATE})
    ((?:[\w.]++\s*+(?:<-|=|←)\s*+)?(?:dagitty::)?dagitty\s*+\(\s*+(?:x\s*+=\s*+)?)
    (?:'((?:[^'\\]++|\\.)*+)' | "((?:[^"\\]++|\\.)*+)" | [‘“]((?:[^’”]++|[’”](?!\s*+[,)]))*+)[’”])
    \s*+(?:,\s*+layout\s*+=\s*+\w++\s*+)?\)({_R_BOILERPLATE})""",
    re.VERBOSE | re.DOTALL,
)


def parse_text(text: str) -> Diagram:
    if "dagitty" in text and (call := _R_CALL.fullmatch(text)):
        text = _unwrap_r_call(call)
    if _LEGACY.match(text) and not re.search(f"[<>{{{ARROW_SYMBOLS}]", text):
        from dagwright.diagram.text.legacy import parse_legacy

        return parse_legacy(text)
    parser = Parser(text)
    parser.parse_document()
    try:
        return Diagram(parser.nodes, parser.edges, source=text)
    except CyclicDiagramError as error:
        from dagwright.diagram.syntax.source_map import SourceMap

        statements = reversed(SourceMap(text).statements)
        last_statement = next(each for each in statements if not each.edges.keys().isdisjoint(error.edges))
        parser.raise_syntax_error(str(error), last_statement.tokens.start)


def _unwrap_r_call(call: re.Match[str]) -> str:
    """Return the string inside `dagitty(...)`, on the same lines and with the script's comments."""
    before, opening, *strings, after = call.groups("")
    content = re.sub(r"\\(.)", lambda m: {"n": "\n", "t": "\t"}.get(m[1], m[1]), "".join(strings))
    before, after = (re.sub(r"(?m)^[^#\n]*", "", script) for script in (before, after))
    return before + "\n" * opening.count("\n") + content + after
