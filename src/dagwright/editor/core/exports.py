"""Export files for download, and generate code that reproduces the results."""

import shlex
import warnings
from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import dagwright as dw
from dagwright.editor.core.data_store import DataSummary, LoadedData
from dagwright.editor.core.positions import store_positions
from dagwright.editor.core.state import EditorState, Json
from dagwright.effects.designs import DESIGNS
from dagwright.errors import require_choice
from dagwright.present.drawing.primitives import build_tikz_file
from dagwright.present.report.command import format_flags

EXPORT_FORMATS = {
    "figure": ("svg", "png", "pdf", "tex"),
    "report": ("html", "pdf", "docx"),
    "diagram": ("dag", "dagitty"),
}
_ESTIMATE_COMMANDS = {"estimate": "estimate"} | {design.function_name: design.name for design in DESIGNS.values()}


def export_file(state: EditorState, data: LoadedData | None, name: str, task: str, format: str, style: str) -> Json:
    require_choice("The format", format, EXPORT_FORMATS[task])
    # Exports use the node positions of the canvas.
    diagram, file_name = store_positions(state.diagram, state.positions), f"{Path(name).stem}.{format}"
    content: str | bytes
    notes = []
    if task == "figure":
        drawing = dw.draw(diagram, holding=state.holding, style=style)
        content = build_tikz_file(drawing.tikz()) if format == "tex" else getattr(drawing, format)()
    elif task == "report":
        options = state.estimate_kwargs if state.design else state.query_kwargs
        if data:
            options = state.estimate_kwargs | state.sensitivity_kwargs | {"reading": data.summarize().read_options}
        if model_error := _find_model_error(state):
            notes = [f"The report omits the regression in the Audit tab. {model_error}"]
        model = None if model_error else state.model.strip() or None
        report = dw.report(diagram, data and data.table, formula=model, name=name, **options)
        content = report.files(file_name)[file_name]
    else:
        with warnings.catch_warnings(record=True, action="always") as caught_warnings:
            content = state.text if format == "dag" else dw.format_diagram(diagram, "dagitty")
        notes = [str(warning.message) for warning in caught_warnings]
    content_bytes = content.encode() if isinstance(content, str) else content
    return {"name": file_name, "content": b64encode(content_bytes).decode(), "notes": notes}


def _find_model_error(state: EditorState) -> str | None:
    try:
        if state.model.strip():
            dw.audit(state.diagram, state.model)
    except dw.DagwrightError as error:
        return str(error)
    return None


class _Call(NamedTuple):
    function: str
    keywords: Json
    uses_data: bool = False


def generate_code(state: EditorState, file: Path | None, data: DataSummary | None) -> Json:
    """Return Python that embeds the diagram's text and, if `file` is set, commands that read it."""
    calls = list(_generate_calls(state, data is not None))
    lines = ["import dagwright as dw", "", f"diagram = dw.parse_diagram({_format_string_literal(state.text)})"]
    if data and data.file_name:
        read_call = _format_call("read_data", [repr(data.file_name)], data.read_options)
        lines.append(f"data = {read_call if data.read_options else repr(data.file_name)}")
    elif data:
        lines.append("# `data` is the table passed to dw.edit.")
    lines += ["", *(line for call in calls for line in _format_python_lines(call))]
    commands = file and (not data or data.file_name) and [_format_command(c, state, file, data) for c in calls]
    return {"python": "\n".join(lines).strip(), "commands": "\n".join(commands or ())}


def _generate_calls(state: EditorState, has_data: bool) -> Iterator[_Call]:
    holding_kwargs = {"holding": list(state.holding)} if state.holding else {}
    if state.has_query and not state.design:
        yield _Call("identify", holding_kwargs)
        yield _Call("check_controls", {"controls": list(state.controls)} | holding_kwargs)
    if (model := state.model.strip()) and not _find_model_error(state):
        yield _Call("audit", {"formula": model})
    if has_data and state.has_query:
        yield _Call(state.design.function_name if state.design else "estimate", state.estimate_kwargs, uses_data=True)
        yield _Call("sensitivity", state.sensitivity_kwargs, uses_data=True)
    if has_data and state.diagram.links:
        yield _Call("falsify", state.falsify_kwargs, uses_data=True)


def _format_python_lines(call: _Call) -> list[str]:
    positional = ["effect"] if call.function == "sensitivity" else ["diagram", *["data"] * call.uses_data]
    text = _format_call(call.function, positional, call.keywords)
    if call.function == "sensitivity":  # Whether it applies depends on the data.
        return ["try:", f"    print({text})", "except dw.DagwrightError as error:", "    print(error)"]
    return [f"effect = {text}", "print(effect)"] if call.function in _ESTIMATE_COMMANDS else [f"print({text})"]


def _format_call(function: str, positional: list[str], keywords: Json) -> str:
    arguments = [*positional, *(f"{name}={value!r}" for name, value in keywords.items())]
    return f"dw.{function}({', '.join(arguments)})"


def _format_command(call: _Call, state: EditorState, file: Path, data: DataSummary | None) -> str:
    name = "identify" if call.function == "check_controls" else _ESTIMATE_COMMANDS.get(call.function, call.function)
    files, keywords = [str(file)], call.keywords
    if data and call.uses_data:
        files.append(str(data.file_name))
        keywords = (state.estimate_kwargs if name == "sensitivity" else {}) | keywords | data.read_options
    prefix = shlex.join(["dagwright", name, *(f"./{f}" if f.startswith("-") else f for f in files)])
    return " ".join([prefix, *format_flags(keywords)])


def _format_string_literal(text: str) -> str:
    """Format `text` as a Python string literal, triple-quoted if it needs no escapes."""
    needs_no_escapes = text.replace("\n", "").isprintable() and "\\" not in text and "'''" not in text
    return f"'''\n{text.rstrip()}\n'''" if needs_no_escapes else repr(text)
