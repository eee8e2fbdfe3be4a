"""Diagrams from lists of R-style formulas: `y ~ x + z` draws arrows from x and z to y."""

import re
from collections.abc import Iterable, Iterator

from dagwright.diagram import limits
from dagwright.diagram.attributes import ROLES
from dagwright.diagram.edges import Edge, make_edge
from dagwright.diagram.exchange.common import warn_omitted
from dagwright.diagram.exchange.r_script import extract_definition
from dagwright.diagram.model import Diagram, Names
from dagwright.diagram.parse_error import DiagramSyntaxError
from dagwright.diagram.syntax.tokens import NAME_CHARACTER
from dagwright.diagram.text.writing import build_comment_source

_TOKEN = re.compile(
    r"\#[^\n]*+|`[^`\n]++`|\"[^\"\n]*+\"|'[^'\n]*+'|\d++\.?\d*+(?:e[-+]?\d++)?(?![\w.])"
    rf"|(?:\w++::)?{NAME_CHARACTER}++|~[ \t]*+~|=~|<-|\n|\S"
)
_WRAPPER_CALL = re.compile(r"(?:\s|#[^\n]*+)*+(?:[\w.]++\s*+(?:<-|=)\s*+)?(?:(?:ggdag::)?dagify|list|c)[ \t]*+\(")
_NUMBER = re.compile(r"\d+\.?\d*(?:e[-+]?\d+)?|\.\d+")
_OPERATORS = ("+", "*", ":", "^", "/", "-")
Token = re.Match[str]


def from_formulas(
    formulas: str | Iterable[str],
    *,
    exposure: Names | None = None,
    outcome: Names | None = None,
    latent: Names | None = None,
) -> Diagram:
    """Draw an arrow from each variable on a formula's right to each on its left.

    `a ~~ b` is an unmeasured confounder. R code that calls ggdag's `dagify` can be pasted whole. Nothing is evaluated:
    `log(x)` and `x:z` only name the variables x and z.
    """
    text = formulas if isinstance(formulas, str) else "\n".join(formulas)
    limits.require_within_limit(limits.MAX_TEXT_LENGTH, len(text), "characters")
    definition = "dagify" in text and extract_definition(text)
    diagram = read(definition[0] if definition else text)
    for role, nodes in (("exposure", exposure), ("outcome", outcome), ("latent", latent)):
        if nodes is not None:
            diagram = diagram.with_role(role, nodes)
    return diagram


def read(text: str) -> Diagram:
    nodes: dict[str, dict[str, str]] = {}
    edges: dict[Edge, dict[str, str]] = {}
    options: dict[str, list[Token]] = {}
    edge_count = 0
    for statement in _split_statements(text):
        if len(statement) > 2 and statement[1][0] == "=":
            options[statement[0][0]] = statement[2:]
            continue
        effects, edge_type, causes = _split_formula(statement)
        edge_count += len(effects) * len(causes)
        limits.require_within_limit(limits.MAX_EDGES, edge_count, "arrows")
        nodes.update({name: {} for name in effects + causes})
        pairs = [(a, b) for a in causes for b in effects if edge_type == "->" or a != b]
        edges.update({make_edge(a, edge_type, b): {} for a, b in pairs})
    if not nodes:
        raise DiagramSyntaxError("There is no formula here. Write, for example: y ~ x + z", text, 0)
    for role in ROLES:
        for token in options.pop(role, []):
            if token[0][0] in "\"'" and token[0][1:-1] in nodes:
                nodes[token[0][1:-1]][role] = "1"
            elif token[0] not in ("c", "(", ")", ",", "NULL"):
                raise _build_syntax_error("Expected a variable of the formulas, in quotes.", token)
    warn_omitted(options, "only formulas and roles are read")
    comments = (token[0][1:] for token in _TOKEN.finditer(text) if token[0][0] == "#")
    return Diagram(nodes, edges, build_comment_source(comments))


def _split_statements(text: str) -> Iterator[list[Token]]:
    """Split at the commas, semicolons and line ends that are outside brackets and follow no operator."""
    wrapper = _WRAPPER_CALL.match(text)
    statement: list[Token] = []
    open_parens: list[Token] = []
    in_wrapper = bool(wrapper)
    for token in _TOKEN.finditer(text, wrapper.end() if wrapper else 0):
        lexeme = token[0]
        continued = open_parens or in_wrapper or (statement and statement[-1][0][-1] in "+*:^/-~=")
        if lexeme[0] == "#" or (lexeme == "\n" and continued):
            continue
        if not open_parens and (lexeme in ",;\n" or (lexeme == ")" and in_wrapper)):
            in_wrapper = in_wrapper and lexeme != ")"
            if statement:
                yield statement
            statement = []
            continue
        if open_parens and lexeme[0] == "~":
            raise _build_syntax_error("This ( is still open at the next ~. Add a ), or remove it.", open_parens[-1])
        if lexeme == "(":
            open_parens.append(token)
        elif lexeme == ")" and not open_parens:
            raise _build_syntax_error("This ) closes nothing. Remove it.", token)
        elif lexeme == ")":
            open_parens.pop()
        statement.append(token)
    if unclosed := (open_parens[-1] if open_parens else in_wrapper and wrapper):
        raise DiagramSyntaxError("This ( is never closed. Add a ).", text, unclosed.end() - 1)
    if statement:
        yield statement


def _split_formula(statement: list[Token]) -> tuple[list[str], str, list[str]]:
    tildes = [index for index, token in enumerate(statement) if token[0][0] == "~"]
    if len(tildes) != 1 or tildes[0] in (0, len(statement) - 1):
        raise _build_syntax_error("A formula has an effect, one ~ and its causes: y ~ x + z", statement[0])
    left, tilde, right = statement[: tildes[0]], statement[tildes[0]], statement[tildes[0] + 1 :]
    if not (effects := list(_iter_variables(left))):
        raise _build_syntax_error("This formula names no effect before its ~. Add one.", tilde)
    return effects, "->" if tilde[0] == "~" else "<->", list(_iter_variables(right))


def _iter_variables(side: list[Token]) -> Iterator[str]:
    lexemes = ["", *(token[0] for token in side), ""]
    in_call = [False]
    for index, token in enumerate(side):
        before, lexeme, after = lexemes[index : index + 3]
        if lexeme == "(":
            in_call.append(in_call[-1] or _is_name(before))
        elif lexeme == ")":
            in_call.pop()
        elif _is_name(lexeme) and (_is_name(before) or before == ")"):
            raise _build_syntax_error("Put + between variables, or `backticks` round a name with spaces.", token)
        elif _is_name(lexeme):
            if after not in ("(", "=") and before != "=" and lexeme not in ("TRUE", "FALSE"):
                yield lexeme.strip("`")
        elif in_call[-1] or _NUMBER.fullmatch(lexeme):
            continue
        elif lexeme == "-" and after != "1":
            raise _build_syntax_error("A formula here only adds causes. Put a hyphenated name in `backticks`.", token)
        elif lexeme not in _OPERATORS or not after:
            raise _build_syntax_error(f"{lexeme} does not belong here. List the causes with + between them.", token)


def _is_name(lexeme: str) -> bool:
    match = re.fullmatch(rf"`.+`|(?:\w+::)?{NAME_CHARACTER}+", lexeme)
    return bool(match) and lexeme != "." and not _NUMBER.fullmatch(lexeme)


def _build_syntax_error(problem: str, token: Token) -> DiagramSyntaxError:
    return DiagramSyntaxError(problem, token.string, token.start())
