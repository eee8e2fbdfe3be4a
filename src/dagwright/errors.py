"""The exceptions that Dagwright raises, and helpers for their messages."""

import sys
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from dagwright.spelling import format_option

IS_BROWSER = sys.platform == "emscripten"


class DagwrightError(Exception):
    """Bad input, or a query that has no result. The message gives the cause and the remedy."""


class DiagramError(DagwrightError):
    """A diagram cannot be read, or a query is invalid for it."""


class FormulaError(DagwrightError):
    """A regression formula or Stata command cannot be read."""


class DataError(DagwrightError):
    """Data cannot be read, or cannot support the requested model."""


class NotSupportedError(DagwrightError):
    """The query may have an answer, but Dagwright has no method for it."""


class NotIdentifiedError(DagwrightError):
    """Under the diagram, the measured variables do not identify this effect at any sample size."""


class NoOverlapError(DagwrightError):
    """Positivity is violated for too much of the population."""


def format_list(items: Iterable[object], conjunction: str = "and", max_items: int = 12) -> str:
    """Join items as prose ("a, b and c"), and summarise those past `max_items` as a count."""
    words = [str(item) for item in items]
    if len(words) > max_items:
        words = [*words[: max_items - 1], f"{len(words) - max_items + 1:,} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} {conjunction} {words[-1]}"


def format_suggestions(name: str, candidates: Iterable[str]) -> str:
    """Return " Did you mean ...?" for the known names that resemble `name`, or ""."""
    from difflib import get_close_matches

    candidate_by_key = {candidate.casefold(): candidate for candidate in candidates}
    matches = get_close_matches(name.casefold(), candidate_by_key, n=3)
    return f" Did you mean {format_list((repr(candidate_by_key[c]) for c in matches), 'or')}?" if matches else ""


def require_choice(option: str, value: object, choices: Iterable[str]) -> None:
    """Raise unless `value` is in `choices`. `option` is an option's Python name, or a phrase such as "The suffix"."""
    allowed = tuple(choices)
    if value not in allowed:
        subject = format_option(option).removesuffix("=") if option.isidentifier() else option
        raise DagwrightError(f"{subject} must be {format_list(map(repr, allowed), 'or')}, not {value!r}.")


@cache
def is_installed(package: str) -> bool:
    """The static page lacks some of the packages that an installation requires."""
    return find_spec(package) is not None


def format_unavailable_package(module: str) -> str:
    return f"This needs the installed version of Dagwright: {module.partition('.')[0]} does not run in a browser."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional library, or raise an error that gives the install command."""
    try:
        return import_module(module)
    except ImportError as error:
        remedy = f'This needs the {module} package. In Dagwright\'s directory, run: pip install ".[{extra}]"'
        raise DagwrightError(format_unavailable_package(module) if IS_BROWSER else remedy) from error
