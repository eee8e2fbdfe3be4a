"""The command, and the Python call, that reproduce a report."""

import shlex
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from dagwright.present.report.request import ReportRequest

_MAX_LINE_WIDTH = 76
_MULTI_VALUE_OPTIONS = {"exposure", "outcome", "controls", "instruments", "holding", "contrast"}
_MULTI_VALUE_OPTIONS |= {"variables", "benchmark"}


def format_flags(keywords: Mapping[str, Any]) -> Iterator[str]:
    """Format each keyword as a command-line option, quoted for a POSIX shell."""
    for name, value in keywords.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        elif name in _MULTI_VALUE_OPTIONS:
            words = map(shlex.quote, _to_shell_words(value, split=False))
            yield " ".join([f"--{flag}", *words]) if value else f"--{flag} ''"
        else:
            for word in _to_shell_words(value, split=name in ("missing", "real")):
                yield f"--{flag}{'=' if word.startswith('-') else ' '}{shlex.quote(word)}"


def format_command(request: ReportRequest) -> str | None:
    """Return None if the command line cannot express `request`, as with a scikit-learn model."""
    keywords = _collect_keywords(request)
    if not _is_literal(keywords) or isinstance(request.formula, Mapping):
        return None
    if isinstance(request.formula, PathLike):
        keywords["models"] = keywords.pop("formula")
    keywords["rival"] = keywords.pop("rivals", [])
    files = [request.file_name, *([get_data_file_name(request)] if request.table else [])]
    command_prefix = shlex.join(["dagwright", "report", *(f"./{f}" if f[0] == "-" else f for f in files)])
    lines = [command_prefix]
    for flag in [*format_flags(keywords | dict(request.read_options)), "-o report.html"]:
        if len(lines[-1]) + len(flag) > _MAX_LINE_WIDTH - 3:
            lines.append(" ")
        lines[-1] += f" {flag}"
    return " \\\n".join(lines)


def format_python_call(request: ReportRequest) -> str:
    keywords = _collect_keywords(request) | ({"reading": dict(request.read_options)} if request.read_options else {})
    files = [request.file_name, *([get_data_file_name(request)] if request.table else [])]
    keyword_arguments = [f"{name}={_to_python_source(value)}" for name, value in keywords.items()]
    arguments = [*map(repr, files), *keyword_arguments, "path='report.html'"]
    call = f"dagwright.report({', '.join(arguments)})"
    if len(call) > _MAX_LINE_WIDTH:
        call = "\n    ".join(["dagwright.report(", *(f"{argument}," for argument in arguments)]) + "\n)"
    return call


def get_data_file_name(request: ReportRequest) -> str:
    """Return the base name only, because the directory path may be private."""
    origin = request.table.origin if request.table else None
    return "data.csv" if origin in (None, "Standard input", "The data") else str(origin)


def _collect_keywords(request: ReportRequest) -> dict[str, Any]:
    report_keywords = {
        "formula": request.formula,
        "columns": dict(request.columns),
        "variables": list(request.variables),
        "rivals": list(request.alternative_diagrams),
        "benchmark": list(request.benchmark),
        "title": request.title,
    }
    return dict(sorted(request.options.items())) | {k: v for k, v in report_keywords.items() if v}


def _to_shell_words(value: Any, *, split: bool) -> list[str]:
    if isinstance(value, PathLike):
        return [Path(value).name]
    if isinstance(value, Mapping):
        pairs = [(k, _to_shell_words(v, split=False) if v is not None else []) for k, v in value.items()]
        if split:
            return [f"{key}={word}" for key, words in pairs for word in words]
        return [f"{key}={','.join(words)}" if words else key for key, words in pairs]
    if isinstance(value, list | tuple):
        return [",".join(_to_shell_words(item, split=False)) for item in value]
    return [str(value)]


def _is_literal(value: Any) -> bool:
    if isinstance(value, Mapping | list | tuple):
        return all(map(_is_literal, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, str | int | float | PathLike | None)


def _to_python_source(value: Any) -> str:
    if isinstance(value, PathLike):
        return f"pathlib.Path({Path(value).name!r})"
    # The repr of an arbitrary object could contain rows of data.
    return repr(value) if _is_literal(value) or hasattr(value, "get_params") else "..."
