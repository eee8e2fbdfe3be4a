"""Stata's local and global macros. A macro whose value is not known expands to a marker that names it."""

import re
from dataclasses import dataclass, field

from dagwright.errors import FormulaError
from dagwright.formula.stata.expressions import UNKNOWN_VALUE, evaluate_scalar
from dagwright.formula.stata.syntax import format_number, remove_quotes, split_words
from dagwright.formula.tokens import MAX_LENGTH
from dagwright.formula.tree import UNKNOWN_SCALAR, Constant, Expression, Variable

UNKNOWN_TEXT = re.compile("\ue001([^\ue001\ue002]*)\ue002")
"""Matches the marker of a macro that may hold any text, such as a list of variables."""

_MAX_NESTING_DEPTH = 30
_ESCAPED_DOLLAR, _MASKED_DOLLAR = "\ue003", "\ue004"
_INNERMOST_MACRO = re.compile(r"`(?!\")([^`']*)'|\$\{([^${}`]*)\}|\$([^\W\d]\w*+)(?!`[^\"])")
_STORED_NUMBER = re.compile(r"[re]\((?!varlist|depvar|cmd|levels|.*(vars|list|names))\w+\)")
_STATISTIC_REFERENCE = re.compile(rf"{UNKNOWN_VALUE}r_([a-z0-9]+)_of_\w+")
_DEFINITION = re.compile(r"(\+\+|--)?\s*([^\s=:\"`+-]+)\s*(\+\+|--|=|:)?\s*(.*)", re.DOTALL)


def mark_unknown(name: str) -> str:
    """The dollar sign is masked, so that a stored marker is not expanded again."""
    label = describe_markers(name)[:50].replace("$", _MASKED_DOLLAR)
    return f"\ue001{label}\ue002"


def describe_markers(text: str) -> str:
    """Return `text` with each marker replaced by readable text."""
    text = _STATISTIC_REFERENCE.sub(r"r(\1)", text)
    return UNKNOWN_TEXT.sub(r"\1", text).replace(UNKNOWN_VALUE, "?").replace(_MASKED_DOLLAR, "$")


@dataclass
class Macros:
    global_values: dict[str, str] = field(default_factory=dict)
    local_values: dict[str, str] = field(default_factory=dict)
    declared_locals: frozenset[str] = frozenset()
    """The locals that the current file assigns somewhere. Until then they are empty, not unknown."""
    symbols: dict[str, Expression] = field(default_factory=dict)
    """The values of scalars. A result of `summarize` is the `Variable` that holds it, and a macro refers to it by a
    name that starts with `UNKNOWN_VALUE`."""

    def expand(self, text: str) -> str:
        """Substitute macros from the inside out."""
        text = text.replace("\\$", _ESCAPED_DOLLAR)
        for _ in range(_MAX_NESTING_DEPTH):
            if "`" not in text and "$" not in text:
                break
            pieces, position, length = [], 0, len(text)
            for match in _INNERMOST_MACRO.finditer(text):
                pieces += [text[position : match.start()], self._get_value(match)]
                position, length = match.end(), length + len(pieces[-1])
                if length > MAX_LENGTH:
                    raise FormulaError(f"A statement expands to more than {MAX_LENGTH:,} characters.")
            if not pieces:
                break
            text = "".join(pieces) + text[position:]
        return text.replace(_ESCAPED_DOLLAR, "$")

    def define(self, text: str, is_global: bool) -> None:
        """Apply the arguments of `local` or `global`, whose macros have been expanded."""
        if not (match := _DEFINITION.fullmatch(text)):
            return
        prefix, name, sign, value = match.groups()
        values = self.global_values if is_global else self.local_values
        if UNKNOWN_TEXT.search(name) or UNKNOWN_VALUE in name:
            pattern = re.compile(".*".join(map(re.escape, re.split("\ue001.*\ue002|\ue000", name, maxsplit=1))))
            values.update({key: mark_unknown(key) for key in values if pattern.fullmatch(key)})
        elif prefix or (sign in ("++", "--") and not value):
            values[name] = self._evaluate(f"{values.get(name, '')} {(prefix or sign)[0]} 1", name)
        elif sign == "=":
            values[name] = self._evaluate(value, name)
        elif sign == ":":
            values[name] = self._apply_function(value, name)
        else:
            values[name] = remove_quotes((sign or "") + value)

    def _get_value(self, match: re.Match[str]) -> str:
        if match[1] is None:
            name = match[2] or match[3] or ""
            return self.global_values.get(name, mark_unknown(f"${name}"))
        name = match[1].strip()
        if name.startswith("="):
            return self._evaluate(name[1:], name)
        if name.startswith(":"):
            return self._apply_function(name[1:].strip(), name)
        if name.startswith(("++", "--")) or name.endswith(("++", "--")):
            previous = self.local_values.get(name.strip("+-"), UNKNOWN_VALUE)
            self.define(name, is_global=False)
            return self.local_values.get(name[2:], previous)
        if name in self.local_values or name in self.declared_locals or not name:
            return self.local_values.get(name, "")
        return self._evaluate(name, name) if _STORED_NUMBER.fullmatch(name) else mark_unknown(name)

    def _evaluate(self, text: str, name: str) -> str:
        if UNKNOWN_TEXT.search(text):
            return mark_unknown(name)
        if isinstance(statistic := self.symbols.get(text.strip()), Variable):
            reference = UNKNOWN_VALUE + re.sub(r"\W+", "_", statistic.name)
            self.symbols[reference] = statistic
            return reference
        value = evaluate_scalar(text, self.symbols)
        if value is not None:
            return value if isinstance(value, str) else format_number(value)
        # A string function can return a list of variables, or a condition.
        is_text = '"' in text or (text.strip().startswith(("r(", "e(")) and not _STORED_NUMBER.match(text.strip()))
        return mark_unknown(name) if is_text else UNKNOWN_VALUE

    def _apply_function(self, text: str, name: str) -> str:
        """Evaluate the extended macro functions on lists of words."""
        if UNKNOWN_TEXT.search(text):
            return mark_unknown(name)
        if match := re.fullmatch(r"word\s+count\b(.*)", text):
            return str(len(split_words(match[1])))
        if match := re.fullmatch(r"word\s+([0-9]{1,6})\s+of\b(.*)", text):
            return "".join(split_words(match[2])[int(match[1]) - 1 : int(match[1])])
        match = re.fullmatch(r"list\s+(?:(uniq|sizeof)\s+(\w+)|(\w+)\s*([-|&])\s*(\w+))", text)
        operands = [self.local_values.get(key) for key in match.group(2, 3, 5) if key] if match else []
        if not match or any(value is None or UNKNOWN_TEXT.search(value) for value in operands):
            return mark_unknown(name)
        first, second = (str(operands[0]).split(), dict.fromkeys(str(operands[-1]).split()))
        if match[1]:
            return " ".join(second) if match[1] == "uniq" else str(len(first))
        if match[4] == "|":
            return " ".join(dict.fromkeys([*first, *second]))
        return " ".join(word for word in first if (word in second) == (match[4] == "&"))

    def set_scalar(self, name: str, text: str) -> None:
        value = evaluate_scalar(text, self.symbols)
        statistic = self.symbols.get(text.strip())
        fallback = statistic if isinstance(statistic, Variable) else UNKNOWN_SCALAR
        self.symbols[name] = fallback if value is None else Constant(value)
