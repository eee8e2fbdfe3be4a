"""A parser for R. Operators, indexing and control flow are calls, as they are in R itself."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dagwright.errors import FormulaError

MAX_DEPTH = 100

_TOKEN_PATTERN = re.compile(
    r"(?P<space>(?:[^\S\n]|\ufeff)+|#[^\n]*)|(?P<newline>\n)"
    r"|(?P<number>0[xX][0-9a-fA-F]{1,15}L?|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)"
    r"""|(?P<raw>[rR](?P<quote>["'])\([^\n]{0,1000}?\)(?P=quote))|(?P<name>[\w.]++(?::::?[\w.]+)?|`[^`\n]++`)"""
    r"""|(?P<string>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
    r"|(?P<sign>%[^%\n]{0,30}%|<<-|->>|<-|->|[<>=!:]=|&&|\|\||\|>|\*\*|\[\[|.)",
    re.DOTALL,
)
_PRECEDENCE = {
    "?": 1,
    "=": 2,
    "<-": 3,
    "<<-": 3,
    ":=": 3,
    "->": 4,
    "->>": 4,
    "~": 5,
    "|": 6,
    "||": 6,
    "&": 7,
    "&&": 7,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 9),
    "+": 10,
    "-": 10,
    "*": 11,
    "/": 11,
    "|>": 12,
    ":": 13,
    "^": 15,
    "**": 15,
}
_SPECIAL_OPERATOR_PRECEDENCE = 12
_PREFIX_PRECEDENCE = {"?": 2, "~": 6, "!": 8, "-": 14, "+": 14}
_RIGHT_ASSOCIATIVE = ("=", "<-", "<<-", ":=", "^", "**")
_METHOD_NAMES = ("subset.data.frame", "merge.data.frame", "rbind.data.frame", "transform.data.frame")
_ESCAPES = {"n": "\n", "t": "\t"}
_SYNTACTIC_NAME = re.compile(r"(?![0-9_]|\.[0-9])[\w.]+")


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Literal:
    value: float | str


class Argument(NamedTuple):
    keyword: str | None
    value: "Node"


@dataclass(frozen=True)
class Call:
    """A definition is the call `function(parameter = default, ..., body)`. `+` takes any number of operands."""

    function: str
    arguments: tuple[Argument, ...]
    line: int = field(default=0, compare=False)
    depth: int = field(default=0, compare=False)

    @property
    def operands(self) -> list["Node"]:
        return [argument.value for argument in self.arguments]


Node = Name | Literal | Call
EMPTY = Name("")
"""An omitted argument, as in `d[rows, ]`."""


class ParseFailure(NamedTuple):
    line: int
    text: str
    reason: str


def make_call(function: str, *operands: Node, line: int = 0) -> Call:
    return _build_call(function, [Argument(None, operand) for operand in operands], line)


def map_operands(call: Call, transform: Callable[[Node], Node]) -> Call:
    return _build_call(call.function, [Argument(key, transform(value)) for key, value in call.arguments], call.line)


def walk_nodes(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.operands) if isinstance(node, Call) else ()


def is_call(node: object, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions


def parse_program(text: str) -> Iterator[Node | ParseFailure]:
    """Yield each top-level expression. After a syntax error, parsing resumes at the next line."""
    parser, lines = _Parser(text), text.split("\n")
    while parser.skip_separators():
        start_line = parser.peek().line
        try:
            node = parser.parse_expression()
            if parser.peek().kind not in ("newline", "end") and parser.peek().text != ";":
                raise parser.build_error()
        except FormulaError as error:
            parser.skip_line()
            yield ParseFailure(start_line, lines[start_line - 1], str(error))
        else:
            yield node


def parse_single_expression(text: str) -> Node:
    parser = _Parser(text)
    parser.ignores_newlines = True
    node = parser.parse_expression()
    if parser.peek().kind != "end":
        raise parser.build_error()
    return node


def format_node(node: Node) -> str:
    """Write the code of a node. Brackets are nodes, so none is added."""
    if isinstance(node, Name):
        return node.name if _SYNTACTIC_NAME.fullmatch(node.name) or not node.name else f"`{node.name}`"
    if isinstance(node, Literal):
        if isinstance(node.value, str):
            return '"' + node.value.replace("\\", "\\\\").replace('"', '\\"') + '"'
        return repr(node.value).removesuffix(".0")
    function = node.function
    texts = [
        f"{keyword} = {format_node(value)}" if keyword else format_node(value) for keyword, value in node.arguments
    ]
    if function in ("[", "[[") and texts:
        return f"{texts[0]}{function}{', '.join(texts[1:])}{']' * len(function)}"
    if function in _PREFIX_PRECEDENCE and len(texts) == 1:
        return function + texts[0]
    if function in (*_PRECEDENCE, "$", "@") or function.startswith("%"):
        return (function if function in (":", "^", "$", "@") else f" {function} ").join(texts)
    return f"{'' if function == '(' else function}({', '.join(texts)})"


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


class _Parser:
    """Precedence climbing. A newline ends an expression unless it is inside round or square brackets."""

    def __init__(self, text: str) -> None:
        self.tokens: list[_Token] = []
        line = 1
        for match in _TOKEN_PATTERN.finditer(text):
            if match.lastgroup != "space":
                self.tokens.append(_Token(str(match.lastgroup), match[0], line))
            line += match[0].count("\n")
        self.tokens.append(_Token("end", "", line))
        self.position = self.depth = 0
        self.ignores_newlines = False

    def peek(self) -> _Token:
        if self.ignores_newlines:
            self._skip_newlines()
        return self.tokens[self.position]

    def skip_separators(self) -> bool:
        """Advance to the next statement, and return whether there is one."""
        while self.peek().kind == "newline" or self.peek().text == ";":
            self.position += 1
        return self.peek().kind != "end"

    def skip_line(self) -> None:
        self.depth, self.ignores_newlines = 0, False
        while self.peek().kind not in ("newline", "end"):
            self.position += 1

    def build_error(self) -> FormulaError:
        token = self.peek()
        return FormulaError(
            f"This is not valid R: {'the end' if token.kind == 'end' else repr(token.text[:50])} is unexpected."
        )

    def parse_expression(self, min_precedence: int = 1) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise FormulaError(f"The code is nested more than {MAX_DEPTH} levels deep.")
        left = self._parse_postfix(self._parse_primary())
        while (precedence := _get_precedence(token := self.peek())) >= min_precedence:
            operands = [left]
            while len(operands) == 1 or token.text == "+" == self.peek().text:
                self.position += 1
                operands.append(self.parse_expression(precedence + (token.text not in _RIGHT_ASSOCIATIVE)))
            left = _build_operator_call(token, operands)
        self.depth -= 1
        return left

    def _skip_newlines(self) -> None:
        while self.tokens[self.position].kind == "newline":
            self.position += 1

    def _accept(self, text: str) -> bool:
        is_next = self.peek().text == text
        self.position += is_next
        return is_next

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            raise self.build_error()

    def _parse_primary(self) -> Node:
        self._skip_newlines()
        kind, text, line = self.peek()
        if kind == "end" or text == "else" or (kind == "sign" and text not in (*_PREFIX_PRECEDENCE, "(", "{", "\\")):
            raise self.build_error()
        self.position += 1
        if kind == "number":
            value = float(int(text.rstrip("L"), 16) if text[:2] in ("0x", "0X") else text.rstrip("L"))
            return Literal(value) if math.isfinite(value) else Name("Inf")
        if kind in ("string", "raw"):
            return Literal(
                text[3:-2] if kind == "raw" else re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), text[1:-1])
            )
        if text in _PREFIX_PRECEDENCE:
            return make_call(text, self.parse_expression(_PREFIX_PRECEDENCE[text]), line=line)
        if text == "(":
            return _build_call("(", self._parse_arguments(")", is_single=True), line)
        if text == "{":
            return self._parse_block(line)
        if text in ("function", "\\", "if", "for", "while", "repeat"):
            return self._parse_control_flow("function" if text == "\\" else text, line)
        if text in _METHOD_NAMES:
            return Name(text.partition(".")[0])
        return Name(text.strip("`").rpartition("::")[2].lstrip(":") if text[0] != "`" else text[1:-1])

    def _parse_block(self, line: int) -> Call:
        outer, self.ignores_newlines = self.ignores_newlines, False
        statements = []
        while self.skip_separators() and self.peek().text != "}":
            statements.append(self.parse_expression())
            if self.peek().kind != "newline" and self.peek().text not in (";", "}"):
                raise self.build_error()
        self._expect("}")
        self.ignores_newlines = outer
        return make_call("{", *statements, line=line)

    def _parse_control_flow(self, keyword: str, line: int) -> Call:
        header: list[Argument] = []
        if keyword != "repeat":
            self._skip_newlines()
            self._expect("(")
            if keyword == "for":
                header = [Argument(None, self._parse_primary())]
                self._expect("in")
            header += self._parse_arguments(")", is_single=keyword != "function")
        bodies = [self.parse_expression(_PRECEDENCE["="])]
        position = self.position
        self._skip_newlines()
        if keyword == "if" and self._accept("else"):
            bodies.append(self.parse_expression(_PRECEDENCE["="]))
        else:
            self.position = position
        return _build_call(keyword, [*header, *(Argument(None, body) for body in bodies)], line)

    def _parse_postfix(self, node: Node) -> Node:
        while (token := self.peek()).text in ("(", "[", "[[", "$", "@"):
            self.position += 1
            if token.text in ("$", "@"):
                member = self._parse_primary()
                member = Name(member.value) if isinstance(member, Literal) and isinstance(member.value, str) else member
                node = make_call("$", node, member, line=token.line)
                continue
            arguments = self._parse_arguments(")" if token.text == "(" else "]")
            if token.text == "[[":
                self._expect("]")
            if token.text == "(" and isinstance(node, Literal) and isinstance(node.value, str):
                node = Name(node.value)  # R reads "poisson"(x) as poisson(x).
            if (
                token.text == "("
                and isinstance(node, Name)
                and _SYNTACTIC_NAME.fullmatch(node.name)
                and node.name not in _KEYWORDS
            ):
                node = _build_call(node.name, arguments, token.line)
            else:
                node = _build_call(
                    ".call" if token.text == "(" else token.text, [Argument(None, node), *arguments], token.line
                )
        return node

    def _parse_arguments(self, closing: str, is_single: bool = False) -> list[Argument]:
        outer, self.ignores_newlines = self.ignores_newlines, True
        arguments = [Argument(None, self.parse_expression())] if is_single else []
        while not is_single and (arguments or self.peek().text != closing):
            keyword, value = None, self._parse_optional_expression(closing)
            if self._accept("="):
                if isinstance(value, Call):
                    raise self.build_error()
                keyword = value.name if isinstance(value, Name) else str(value.value)
                value = self._parse_optional_expression(closing)
            arguments.append(Argument(keyword, value))
            if not self._accept(","):
                break
        self._expect(closing)
        self.ignores_newlines = outer
        return [argument for argument in arguments if closing == "]" or argument != (None, EMPTY)]

    def _parse_optional_expression(self, closing: str) -> Node:
        return EMPTY if self.peek().text in (",", closing) else self.parse_expression(_PRECEDENCE["<-"])


_KEYWORDS = ("function", "if", "for", "while", "repeat")


def _get_precedence(token: _Token) -> int:
    if token.kind != "sign":
        return 0
    return (
        _SPECIAL_OPERATOR_PRECEDENCE if len(token.text) > 1 and token.text[0] == "%" else _PRECEDENCE.get(token.text, 0)
    )


def _build_call(function: str, arguments: list[Argument], line: int) -> Call:
    depth = 1 + max((value.depth for _, value in arguments if isinstance(value, Call)), default=0)
    if depth > MAX_DEPTH:
        raise FormulaError(f"The code is nested more than {MAX_DEPTH} levels deep.")
    return Call(function, tuple(arguments), line, depth)


def _build_operator_call(token: _Token, operands: list[Node]) -> Call:
    left, right, line = operands[0], operands[-1], token.line
    if token.text in ("->", "->>"):
        return make_call("<-" if token.text == "->" else "<<-", right, left, line=line)
    if token.text == "%$%":
        return make_call("with", left, right, line=line)
    if token.text not in ("%>%", "|>", "%<>%"):
        return make_call({"**": "^", "=": "<-"}.get(token.text, token.text), *operands, line=line)
    if is_call(left, "<-") and isinstance(left, Call):  # The rest of a pipeline that starts with %<>%.
        target, value = left.operands
        return make_call("<-", target, _build_operator_call(token, [value, right]), line=line)
    call = make_call(right.name, line=line) if isinstance(right, Name) else right
    if not isinstance(call, Call) or not _SYNTACTIC_NAME.fullmatch(call.function) or call.function in _KEYWORDS:
        return make_call(".pipe", left, right, line=line)
    placeholder = Name("_" if token.text == "|>" else ".")
    if placeholder in call.operands:
        index = call.operands.index(placeholder)
        arguments = [*call.arguments[:index], call.arguments[index]._replace(value=left), *call.arguments[index + 1 :]]
    else:
        arguments = [Argument(None, left), *call.arguments]
    piped = _build_call(call.function, arguments, call.line)
    return make_call("<-", left, piped, line=line) if token.text == "%<>%" else piped
