"""The tokens of a diagram's text, including the variants that word processors substitute."""

import re
import unicodedata

_DASHES = "\\-‐‑‒–—―−"
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
_QUOTES = "\"'“”„‟‘’‚«»"
# The last three are Word's autocorrections of typed arrows: characters of the Wingdings font.
_ARROW_BY_SYMBOL = {
    **dict.fromkeys("→⟶⇒⟹➔➜➝➞⭢🡪🡢🡺\uf0e0\uf0e8", "->"),
    **dict.fromkeys("←⟵⇐⟸⭠🡨🡠🡸\uf0df\uf0e7", "<-"),
    **dict.fromkeys("↔⟷⇔⟺⬌\uf0f3", "<->"),
}
ARROW_SYMBOLS = "".join(_ARROW_BY_SYMBOL)
NAME_CHARACTER = rf"[^\x00-\x2d/:-@\[-^`{{-\x7f\s{_DASHES}{_INVISIBLE}{_QUOTES}{ARROW_SYMBOLS}]"

SPACE = rf"[\s;{_INVISIBLE}]++"
COMMENT = r"\#[^\n]*+"
NAME = rf"-?{NAME_CHARACTER}++(?:[{_DASHES}'’]{NAME_CHARACTER}++)*+['’]*+"
"""Includes hyphens and apostrophes, so that `a-b` is rejected whole and not read as two names."""
LEXEME = "|".join(
    (
        rf"<?[{_DASHES}]{{1,3}}>|<-@|<[{_DASHES}]{{1,3}}|@->|@-@|@--|--@|--|[{ARROW_SYMBOLS}]\ufe0f?",
        NAME,
        r'"(?:[^"\\]++|\\"?+)*+"',
        r'[“”„‟][^“”„‟"\n]*+[“”"]',
        r"['‘‚][^'‘’‚\n]*+['‘’]",
        r"«[^«»\n]*+»",
        r'\\"|\S',  # so that an unclosed string is not scanned again from each escaped quote
    )
)
TOKEN = re.compile(rf"(?:{SPACE}|{COMMENT})*+({LEXEME}|\Z)")
"""Matches one token with what precedes it. The empty token ends the text."""

_ARROW = re.compile(rf"(<)?[{_DASHES}]+(>)?")
_ESCAPE = re.compile(r'\\(?:(")|\n)')


def parse_arrow(token: str) -> str | None:
    """Return "->", "<-" or "<->" if the token is some spelling of it."""
    if (match := _ARROW.fullmatch(token)) and any(match.groups()):
        return f"{match[1] or ''}-{match[2] or ''}"
    return _ARROW_BY_SYMBOL.get(token[:1])


def is_quoted(token: str) -> bool:
    return len(token) > 1 and token[0] in _QUOTES


def is_identifier(token: str) -> bool:
    """Whether this can be a name without quotes: letters of any script, digits, `_` and `.`."""
    letters = token.removeprefix("-")
    return bool(letters) and all(
        letter in "_.\u200c\u200d" or unicodedata.category(letter)[0] in "LMN" for letter in letters
    )


def unquote_token(token: str) -> str:
    content = token[1:-1]
    if token[0] == '"':
        return _ESCAPE.sub(r"\1", content)
    return content.strip() if token[0] == "«" else content
