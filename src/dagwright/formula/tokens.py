"""The tokens of a formula or Stata command, and errors that point at one of them."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from dagwright.errors import FormulaError

MAX_LENGTH = 100_000
MAX_NESTING_DEPTH = 30
_EXCERPT_LENGTH = 50

# Combining marks belong to a name, though `\w` excludes them: "é" may be two characters.
NAME_CHARACTER = r"[\w\u0300-\u036f\u0900-\u0dff\u0e00-\u0eff]"


class Token(NamedTuple):
    kind: str
    text: str
    start: int


class TokenStream:
    """A cursor over `text`, split by a pattern whose named groups are the kinds of token."""

    def __init__(self, text: str, pattern: re.Pattern[str]) -> None:
        if len(text) > MAX_LENGTH:
            raise FormulaError(f"The model has more than {MAX_LENGTH:,} characters.")
        self.text = text = unicodedata.normalize("NFC", text)  # as the names of a diagram are
        tokens = (Token(str(m.lastgroup), m.group(), m.start()) for m in pattern.finditer(text))
        self._tokens = [token for token in tokens if token.kind != "space"]
        self._tokens.append(Token("end", "", len(text)))
        self._position = 0
        self._depth = 0

    def peek_token(self, offset: int = 0) -> Token:
        return self._tokens[min(self._position + offset, len(self._tokens) - 1)]

    def consume_token(self) -> Token:
        token = self.peek_token()
        self._position += 1
        return token

    def accept_token(self, *texts: str) -> str | None:
        """Take the next token if it is one of these, and return its text."""
        return self.consume_token().text if self.peek_token().text in texts else None

    def expect_token(self, text: str, hint: str = "") -> None:
        if not self.accept_token(text):
            raise self.build_expected_error(repr(text), hint)

    def find_top_level_token(self, *texts: str) -> str | None:
        """Return the first of `texts` that occurs outside brackets, up to the end of the current bracket."""
        depth = 0
        for index in range(self._position, len(self._tokens)):
            text = self._tokens[index].text
            if depth == 0 and text in texts:
                return text
            depth += (text == "(") - (text == ")")
            if depth < 0:
                break
        return None

    @contextmanager
    def look_ahead(self) -> Iterator[None]:
        """Restore the cursor on exit."""
        position = self._position
        yield
        self._position = position

    @contextmanager
    def track_nesting(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_NESTING_DEPTH:
            raise self.build_error(f"The model is nested more than {MAX_NESTING_DEPTH} levels deep.")
        yield
        self._depth -= 1

    def build_expected_error(self, expected: str, hint: str = "") -> FormulaError:
        token = self.peek_token()
        actual = "the end" if token.kind == "end" else repr(token.text[:_EXCERPT_LENGTH])
        return self.build_error(f"Expected {expected}, but found {actual}. {hint}".rstrip())

    def build_error(self, message: str, error_token: Token | None = None) -> FormulaError:
        """An error that shows the text, with carets under a token (by default the next one)."""
        token = error_token or self.peek_token()
        first, last = max(0, token.start - _EXCERPT_LENGTH), token.start + _EXCERPT_LENGTH
        before = ("..." if first else "") + self.text[first : token.start]
        after = self.text[token.start : last] + ("..." if last < len(self.text) else "")
        line = "".join(character if character.isprintable() else " " for character in before + after)
        carets = "^" * max(1, min(len(token.text), _EXCERPT_LENGTH))
        return FormulaError(f"{message}\n    {line}\n    {' ' * len(before)}{carets}")
