"""Name an option in a message as the user's interface spells it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OptionStyle = Callable[[str, object], str]
"""Formats an option's Python name and a value, which is `None` to name the option alone."""


def format_python_option(name: str, value: object) -> str:
    text = "" if value is None else f'"{value}"' if isinstance(value, str) else repr(value)
    return f"{name}={text}"


_style: ContextVar[OptionStyle] = ContextVar("option_style", default=format_python_option)


def format_option(name: str, value: object = None) -> str:
    """Return `target="overlap"` in Python, `--target overlap` in a command, and so on."""
    return _style.get()(name, value)


@contextmanager
def use_option_style(style: OptionStyle) -> Iterator[None]:
    token = _style.set(style)
    try:
        yield
    finally:
        _style.reset(token)
