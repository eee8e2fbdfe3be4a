"""Parse the subset of LaTeX that formulas use, so that other formats can typeset them."""

import re
from collections import deque
from typing import Literal, NamedTuple

from dagwright.present.formats.cells import escape_unprintable
from dagwright.present.formats.symbols import LATEX_SYMBOLS

MAX_DEPTH, MAX_FACTOR_WIDTH = 40, 45
_TOKEN = re.compile(r"\\[A-Za-z]+|\\.|.", re.DOTALL)
_FONTS = {"text": "upright", "mathrm": "upright", "operatorname": "upright", "textrm": "upright",
          "mathit": "italic", "textit": "italic"}  # fmt: skip
_ESCAPES = {"textbackslash": "\\", "backslash": "\\", "textasciitilde": "~", "textbar": "|",
            "textasciicircum": "^", "textless": "<", "textgreater": ">", "textquotedbl": '"',
            "textunderscore": "_"}  # fmt: skip
_SPACES = {",": "\u2009", ";": "\u2005", " ": "\u2005", "quad": "\u2003", "qquad": "\u2003" * 2}
_IGNORED = {"left", "right", "big", "bigl", "bigr", "Big", "Bigl", "Bigr", "!", "displaystyle"}


class Term(NamedTuple):
    """A leaf has `text`. `parts` is (numerator, denominator), or (base, subscript, superscript)."""

    kind: Literal["italic", "upright", "sign", "space", "row", "fraction", "script"]
    text: str = ""
    parts: tuple["Term", ...] = ()

    @property
    def is_sum(self) -> bool:
        return self.kind == "sign" and self.text in "∑∏"

    @property
    def width(self) -> int:
        """Roughly how many letters wide the term is."""
        widths = [part.width for part in self.parts]
        return max(widths) if self.kind in ("fraction", "script") else len(self.text) + sum(widths)

    def split_factors(self) -> list["Term"]:
        """Split a row where a line may break: at its spaces, and at commas in a long factor."""
        factors: list[list[Term]] = [[]]
        for term in self.parts:
            factors[-1].append(term)
            is_too_wide = term.text == "," and sum(part.width for part in factors[-1]) > MAX_FACTOR_WIDTH
            factors += [[]] * (term.kind == "space" or is_too_wide)
        return [Term("row", parts=tuple(factor)) for factor in factors if factor]


EMPTY_TERM = Term("row")


class _MathParseError(Exception):
    pass


def split_math_lines(latex: str) -> list[str]:
    """Split an `array` of one column into its lines."""
    array = re.fullmatch(r"\\begin\{array\}\{l\}(.*)\\end\{array\}", latex, re.DOTALL)
    return [line.strip() for line in array[1].split(r" \\ ")] if array else [latex]


def parse_math(latex: str) -> list[Term]:
    """Return a tree for each line of a formula, or none if it uses LaTeX that is not known here."""
    try:
        return [_parse_row(deque(_TOKEN.findall(line + "}")), 0) for line in split_math_lines(latex)]
    except (_MathParseError, IndexError):
        return []


def _parse_row(tokens: deque[str], depth: int) -> Term:
    terms: list[Term] = []
    while (token := tokens[0]) != "}":
        if token.isspace() or (token[0] == "\\" and token[1:] in _IGNORED):
            tokens.popleft()
        elif token in ("_", "^"):
            base = terms.pop() if terms else EMPTY_TERM
            parts = list(base.parts) if base.kind == "script" else [base, EMPTY_TERM, EMPTY_TERM]
            tokens.popleft()
            parts[1 if token == "_" else 2] = _parse_term(tokens, depth)
            terms.append(Term("script", parts=tuple(parts)))
        else:
            terms.append(_parse_term(tokens, depth))
    tokens.popleft()
    if tokens and not depth:
        raise _MathParseError
    return Term("row", parts=tuple(terms))


def _parse_term(tokens: deque[str], depth: int) -> Term:
    if depth > MAX_DEPTH:
        raise _MathParseError
    token = tokens.popleft()
    if token == "{":
        return _parse_row(tokens, depth + 1)
    name = token[1:]
    if name in ("frac", "dfrac"):
        return Term("fraction", parts=(_parse_term(tokens, depth + 1), _parse_term(tokens, depth + 1)))
    if name in _FONTS:
        return Term("italic" if _FONTS[name] == "italic" else "upright", _parse_text(tokens))
    if name in _SPACES:
        return Term("space", _SPACES[name])
    text = {"-": "−", "'": "′"}.get(token) or _decode_token(token)
    if text.isdigit() or text == ".":
        return Term("upright", text)
    return Term("italic" if text.isalpha() else "sign", text)


def _parse_text(tokens: deque[str]) -> str:
    text, depth = "", 0
    while True:
        token = tokens.popleft()
        depth += (token == "{") - (token == "}")
        if not depth:
            return escape_unprintable(text)
        if token not in ("{", "}") and token[1:] not in _FONTS:
            text += _decode_token(token)


def _decode_token(token: str) -> str:
    name = token[1:]
    if not name.isalpha():
        return name or token
    if name not in LATEX_SYMBOLS and name not in _ESCAPES:
        raise _MathParseError
    return LATEX_SYMBOLS.get(name) or _ESCAPES[name]
