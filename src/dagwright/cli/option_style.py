"""Spell a Python keyword argument as a command-line option, for messages."""

import shlex
from collections.abc import Sequence

_OPTION_NAMES = {"formulas": "formula", "path": "output", "low": "interval", "high": "interval"}
_OPTION_NAMES_BY_COMMAND = {
    "convert": {"format": "from"},
    "identify": {"instruments": "instrument"},
    "implications": {"node": "blanket"},
    "paths": {"x": "exposure", "y": "outcome"},
}
_NEGATABLE_FLAGS = {"cluster", "flexible", "jackknife", "legend", "paths", "stored"}
_REPEATED_OPTIONS = {"columns", "formula", "mediator_model", "missing", "n", "real", "rivals"}


def format_cli_option(name: str, value: object, command: str = "", files: Sequence[str] = ()) -> str:
    """Return the option of `command` for the keyword `name`, with `value` quoted for a POSIX shell."""
    if name == "design":  # Each design is a command, which takes the same `files` as this one.
        diagram, data = [*files[:1], "DIAGRAM"][0], [*files[1:], "DATA"][0]
        return shlex.join(["dagwright", str(value), diagram, data])
    if name == "compliance":
        name, value = "noncompliance", None if value is None else not value
    name = (_OPTION_NAMES | _OPTION_NAMES_BY_COMMAND.get(command, {})).get(name, name)
    flag = f"--{name.replace('_', '-')}"
    if value is False and name not in _NEGATABLE_FLAGS:
        return f"no {flag}"
    if value is None:
        return flag
    if value and isinstance(value, list | tuple) and name not in _REPEATED_OPTIONS:
        words = (",".join(map(str, item)) if isinstance(item, list | tuple) else str(item) for item in value)
        return shlex.join([flag, *words])
    from dagwright.present.report.command import format_flags

    return " ".join(format_flags({name: value})) or flag
