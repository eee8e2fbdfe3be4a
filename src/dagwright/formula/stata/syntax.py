"""The parts that all Stata commands share: `command varlist [if] [in] [weight] [, options]`."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dagwright.errors import FormulaError

MAX_LIST_LENGTH = 10_000

_STRING = r"""`"(?:(?!"').)*+"'|"[^"]*+\""""
_BRACKET_OR_STRING = re.compile(rf"{_STRING}|[()\[\]]")
_WORD = re.compile(rf"{_STRING}|\S+")
_FIRST_WORD = re.compile(r"\s*(\w*)")
_WEIGHT = re.compile(r"\[\s*([a-z]+)\s*=(?!=)(.*)\]", re.DOTALL)
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_NUMBER_RANGE = re.compile(rf"({_NUMBER})(?:(?:/|[(\[]({_NUMBER})[)\]])({_NUMBER}))?")


class Option(NamedTuple):
    name: str
    argument: str | None
    text: str


class CommandParts(NamedTuple):
    arguments: str
    condition: str
    row_range: str
    weight: tuple[str, str] | None
    """The type of weight as written, and its expression."""
    options: tuple[Option, ...]

    @property
    def qualifiers(self) -> str:
        weight = "[{}={}]".format(*self.weight) if self.weight else ""
        parts = (self.condition and f"if {self.condition}", self.row_range and f"in {self.row_range}", weight)
        return " ".join(filter(None, parts))

    def find_option(self, spelling: str) -> Option | None:
        return next((option for option in self.options if is_abbreviation(option.name, spelling)), None)


def is_abbreviation(word: str, spelling: str) -> bool:
    """Whether `word` abbreviates `spelling`, in which `|` follows the shortest form, as in "reg|ress"."""
    shortest, _, rest = spelling.partition("|")
    return len(word) >= len(shortest) and (shortest + rest).startswith(word)


def index_abbreviations(spellings: str) -> dict[str, str]:
    """Map every abbreviation of the space-separated `spellings` to its full name."""
    index = {}
    for spelling in spellings.split():
        full_name = spelling.replace("|", "")
        for length in range(len(spelling.partition("|")[0]), len(full_name) + 1):
            index[full_name[:length]] = full_name
    return index


def mask_nested_text(text: str) -> str:
    """Replace strings and the contents of brackets by underscores, so that a search finds top-level text only."""
    pieces, depth, position = [], 0, 0
    for match in _BRACKET_OR_STRING.finditer(text):
        pieces.append("_" * (match.start() - position) if depth else text[position : match.start()])
        token, position = match[0], match.end()
        depth = max(0, depth - (token in ")]"))
        pieces.append("_" * len(token) if depth or len(token) > 1 else token)
        depth += token in "(["
    pieces.append("_" * (len(text) - position) if depth else text[position:])
    return "".join(pieces)


def split_top_level(text: str, separator: str) -> list[str]:
    """Split at the matches of the regular expression `separator` that are outside strings and brackets."""
    pieces, position = [], 0
    for match in re.finditer(separator, mask_nested_text(text)):
        pieces.append(text[position : match.start()])
        position = match.end()
    return [*pieces, text[position:]]


def split_command_name(text: str) -> tuple[str, str]:
    match = _FIRST_WORD.match(text)
    assert match is not None
    return match[1], text[match.end() :].strip()


def split_command(text: str) -> CommandParts:
    """Split the text after a command's name. Each top-level comma toggles between arguments and options."""
    segments = split_top_level(text, ",")
    main, weight = " ".join(segments[::2]), None
    for match in re.finditer(r"\[_*+\]", mask_nested_text(main)):
        if weight_match := _WEIGHT.fullmatch(main[match.start() : match.end()]):
            weight = (weight_match[1], weight_match[2].strip())
            main = f"{main[: match.start()]} {main[match.end() :]}"
            break
    boundaries = list(re.finditer(r"(?<![^\s)])(if|in)(?![\w.*?~])", mask_nested_text(main)))
    ends = [*(match.start() for match in boundaries), len(main)]
    qualifiers = {match[1]: main[match.end() : end].strip() for match, end in zip(boundaries, ends[1:], strict=True)}
    if len(qualifiers) < len(boundaries) or not all(qualifiers.values()):
        raise FormulaError("Expected one condition after if, and one range after in.")
    options = tuple(_split_options(" ".join(segments[1::2])))
    return CommandParts(main[: ends[0]].strip(), qualifiers.get("if", ""), qualifiers.get("in", ""), weight, options)


def split_words(text: str) -> list[str]:
    """Split at whitespace outside quotes, and remove the quotes."""
    return [remove_quotes(word) for word in _WORD.findall(text)]


def split_varlist(text: str) -> list[str]:
    """Split a list of plain variables, wildcards and ranges."""
    return re.sub(r" ?- ?", "-", " ".join(text.split())).split()


def remove_quotes(text: str) -> str:
    if text.startswith('`"') and text.endswith("\"'"):
        return text[2:-2]
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def parse_numlist(text: str) -> list[float]:
    """Expand a list such as `1 3/5 10(10)30`."""
    text = re.sub(r" ?([/(\[]) ?| ?([)\]]) ?", r"\1\2", " ".join(text.replace(",", " ").split()))
    numbers: list[float] = []
    for word in text.split():
        if not (match := _NUMBER_RANGE.fullmatch(word)):
            raise FormulaError(f"{word[:50]!r} is not a number or a range such as 1/5 or 0(10)50.")
        start = float(match[1])
        end = float(match[3] or start)
        increment = float(match[2] or (1 if end >= start else -1))
        interval_count = (end - start) / increment if increment else math.inf
        if not math.isfinite(interval_count) or len(numbers) + interval_count >= MAX_LIST_LENGTH:
            raise FormulaError(f"A list has more than {MAX_LIST_LENGTH:,} numbers.")
        numbers += [round(start + index * increment, 12) for index in range(math.floor(interval_count + 1e-9) + 1)]
    return numbers


def format_number(value: float) -> str:
    """Write a number as Stata does in a macro."""
    return re.sub(r"^(-?)0\.", r"\1.", f"{value + 0.0:.16g}")


def join_options(options: Iterable[Option]) -> str:
    return " ".join(option.text for option in options)


def _split_options(text: str) -> Iterator[Option]:
    for match in re.finditer(r"([^\s(]++)(\s*+\(_*+\)?)?|\(_*+\)?", mask_nested_text(text)):
        option = text[match.start() : match.end()]
        name, bracket, rest = option.partition("(")
        if bracket and not match[0].endswith(")"):
            raise FormulaError(f"The option {name.strip()} has no closing bracket.")
        yield Option(name.strip(), rest[:-1].strip() if bracket else None, option)
