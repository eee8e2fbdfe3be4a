"""Messages name an option by its field. Each value that an error proposes becomes a button."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dagwright.editor.core.fields import FIELDS, READ_FIELDS, format_field_value
from dagwright.editor.core.state import Json
from dagwright.effects.designs import DESIGNS
from dagwright.spelling import use_option_style

ROLE_LABELS = {"exposure": "Exposure", "outcome": "Outcome", "controls": "Adjusted", "holding": "Held fixed"}
"""The options that the page sets with role buttons."""


def format_editor_option(name: str, value: object) -> str:
    """Return the option's label and value as the page shows them, or its command-line spelling if it has no field."""
    field = FIELDS.get(name)
    if (label := field.label if field else ROLE_LABELS.get(name)) is None:
        from dagwright.present.report.command import format_flags

        return " ".join(format_flags({name: True if value is None else value}))
    if value is None:
        return f"“{label}”"
    if isinstance(value, list | tuple):
        value = " against ".join(map(str, value[::-1])) if name == "contrast" else ", ".join(map(str, value))
    if field and field.kind == "choice":
        value = field.choices.get(str(value), field.placeholder)
    return f"“{label}: {field.choices.get(str(value), value) if field else value}”"


@contextmanager
def use_editor_style() -> Iterator[Callable[[str], list[Json]]]:
    """Yield a function that lists the option values named in a message that was built inside the context."""
    named_options: dict[str, tuple[str, Any]] = {}

    def format_and_record(name: str, value: object) -> str:
        text = format_editor_option(name, value)
        if name in FIELDS and value is not None:
            named_options[text] = name, value
        return text

    with use_option_style(format_and_record):
        yield lambda message: _build_suggestions({k: v for k, v in named_options.items() if k in message})


def _build_suggestions(named_options: dict[str, tuple[str, Any]]) -> list[Json]:
    """A design and its own options are one suggestion. A formula in a message is only an example."""
    suggestions: list[Json] = []
    design_suggestion: Json | None = None
    for text, (name, value) in sorted(named_options.items(), key=lambda item: item[1][0] != "design"):
        field = FIELDS[name]
        if name.endswith("_model"):
            continue
        stored = list(map(str, value)) if field.kind == "contrast" else format_field_value(value)
        stored = "" if field.kind == "choice" and stored not in field.choices else stored
        if design_suggestion and name in DESIGNS[design_suggestion["values"]["design"]].list_options():
            design_suggestion["values"][name] = stored
            continue
        suggestions.append({"label": text[1:-1], "values": {name: stored}, "is_read_option": field in READ_FIELDS})
        design_suggestion = suggestions[-1] if name == "design" and stored else design_suggestion
    return suggestions
