"""An editor session: the handlers of the requests from the page or the widget."""

from base64 import b64decode
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from dagwright.diagram.io import format_diagram, parse_diagram
from dagwright.diagram.model import Diagram
from dagwright.diagram.parse_error import DiagramSyntaxError
from dagwright.editor.core import changes
from dagwright.editor.core.analysis import analyze_diagram
from dagwright.editor.core.canvas import get_path_highlight, serialize_canvas
from dagwright.editor.core.data_store import DataSummary, LoadedData, Upload
from dagwright.editor.core.data_tasks import DATA_TASKS, compute_cache_keys
from dagwright.editor.core.exports import EXPORT_FORMATS, export_file, generate_code
from dagwright.editor.core.fields import FIELDS, READ_FIELDS
from dagwright.editor.core.jobs import JobQueue, call_catching_errors
from dagwright.editor.core.model_audit import audit_model, audit_script
from dagwright.editor.core.state import EMPTY_TEXT, EditorState, Json
from dagwright.editor.core.stores import DiagramFile
from dagwright.errors import DagwrightError, DataError, DiagramError, require_choice
from dagwright.files import FilePath, decode_text
from dagwright.present.drawing.layout import MAX_NODE_COUNT
from dagwright.spelling import format_option

MAX_REQUEST_BYTES = 4_000_000
MAX_UPLOAD_BYTES = 200_000_000


class Session:
    unsaved_name = "diagram.dag"
    """The `name` of a diagram that has no file."""

    def __init__(
        self, diagram: Diagram | FilePath | None = None, data: Any = None, read_options: Json | None = None
    ) -> None:
        """`read_options` are the keyword arguments of `read_data` for `data`."""
        if read_options and data is None:
            raise DataError(
                f"{format_option(next(iter(read_options)))} is an option for reading data. Name a data file too."
            )
        if not isinstance(diagram, Diagram | str | PathLike | None):
            raise DiagramError("edit takes a diagram or a file name, and then any data.")
        self.file = DiagramFile(Path(diagram)) if isinstance(diagram, str | PathLike) else None
        self._initial_text = format_diagram(diagram) if isinstance(diagram, Diagram) else EMPTY_TEXT
        self._jobs = JobQueue()
        self.diagram = _parse_or_empty(self._read_saved_text()["text"])
        """The latest diagram that parsed without error."""
        self._data = None
        if data is not None:
            self._data = LoadedData(data, self.diagram.column_names, read_options or {}).require_usable()
        column_names = self._data.summarize().column_names if self._data else ()
        if not self.diagram.nodes and 0 < len(column_names) <= MAX_NODE_COUNT:
            self.diagram = changes.add_column_nodes(self.diagram, column_names)
            self._initial_text = format_diagram(self.diagram)

    @property
    def name(self) -> str:
        return self.file.given_path.name if self.file else self.unsaved_name

    def handle_request(self, request: Json, content: bytes | None = None) -> Json:
        """Return the reply to `request`. Its `type` selects a `_handle_` method; its other keys are the arguments."""

        def dispatch_request() -> Json:
            fields = {name: value for name, value in request.items() if name != "type"}
            method: Callable[..., Json] = getattr(self, f"_handle_{request['type']}")
            return method(**fields) if content is None else method(**fields, content=content)

        return call_catching_errors(dispatch_request)

    def _handle_read_files(self) -> Json:
        """Return the current state of the diagram file and the data, and the labels of the option fields."""
        if (data := self._data) and (reloaded := data.reload_if_changed()) is not data:
            self._data = reloaded
        file = {"id": self.file and self.file.id, "name": self.name, "savable": bool(self.file)}
        return {
            "file": file | {"max_upload_bytes": MAX_UPLOAD_BYTES},
            "disk": self._read_saved_text(),
            "data": self._serialize_data(),
            "fields": {"by_name": {k: asdict(v) for k, v in FIELDS.items()}, "read": [v.name for v in READ_FIELDS]},
        }

    def _handle_edit_diagram(self, doc: Json, change: Json | None = None) -> Json:
        """Apply `change`, if any, to `doc`, and return the view that the page renders."""
        try:
            state = EditorState.from_dict(doc)
        except DiagramSyntaxError as error:
            return {"parse_error": {"message": error.problem, "line": error.line, "column": error.column}}
        except DiagramError as error:
            return {"parse_error": {"message": str(error)}}
        data = self._summarize_data()
        try:
            state = changes.apply_change(state, change, data) if change else state
        except changes.CycleError as error:
            return {"error": str(error), "cycle": get_path_highlight(error.path)}
        self.diagram = state.diagram
        used_columns = set(map(data.find_column, state.diagram.column_names)) if data else set()
        return {
            "doc": state.to_dict(),
            "graph": serialize_canvas(state, data),
            "analysis": analyze_diagram(state),
            "suggested_model": state.implied_formula,
            "warnings": state.diagram.doubts,
            "unused_columns": [name for name in (data.column_names if data else ()) if name not in used_columns],
            "field_names": state.field_names,
            "cache_keys": compute_cache_keys(state),
            "code": generate_code(state, self.file.given_path if self.file else None, data),
            "data": data and data.id,
        }

    def _handle_audit_model(self, doc: Json) -> Json:
        """Audit the model. This is a separate request, since searching for repairs can be slow."""
        return audit_model(EditorState.from_dict(doc))

    def _handle_audit_script(self, doc: Json, name: str, text: str) -> Json:
        return audit_script(EditorState.from_dict(doc), name, text)

    def _handle_decode_text(self, name: str, encoded: str) -> Json:
        try:
            return {"text": decode_text(b64decode(encoded)).replace("\r\n", "\n")}
        except UnicodeDecodeError:
            raise DagwrightError(f"{name} is not plain text.") from None

    def _handle_save_diagram(self, text: str, expected_version: str) -> Json:
        try:
            parse_diagram(text)
        except DiagramError as error:
            cause = f"Line {error.line}: {error.problem}" if isinstance(error, DiagramSyntaxError) else error
            raise DiagramError(f"The text has an error, so the saved file was kept. {cause}") from None
        return self._write_text(text, expected_version)

    def _write_text(self, text: str, expected_version: str) -> Json:
        if self.file is None:
            raise DagwrightError("This editor has no file. Download the diagram instead.")
        return self.file.save_text(text, expected_version)

    def _handle_upload_data(self, name: str, content: bytes) -> Json:
        upload, expected = Upload(name, content), self.diagram.column_names
        data = self._data.replace_source(upload, expected) if self._data else LoadedData(upload, expected, {})
        self._data = data.require_usable()
        return {"data": data.to_dict()}

    def _handle_set_read_options(self, values: Json) -> Json:
        if self._data is None:
            raise DataError("No data are loaded.")
        self._data = self._data.replace_options(values, self.diagram.column_names)
        return {"data": self._data.to_dict()}

    def _handle_start_job(self, task: str, doc: Json, data: str | None, format: str = "", style: str = "") -> Json:
        """Start `task` in the background. `data` must be the id of the loaded data."""
        state, loaded_data = EditorState.from_dict(doc), self._data
        if data != (loaded_data and loaded_data.id):
            raise DataError("The data have just been replaced. Try again.")
        if loaded_data and loaded_data.failure and task not in ("figure", "diagram"):
            return loaded_data.failure
        if task in EXPORT_FORMATS:
            function = partial(export_file, state, loaded_data, self.name, task, format, style)
        else:
            require_choice("The task", task, compute_cache_keys(state) if loaded_data else EXPORT_FORMATS)
            assert loaded_data is not None
            function = partial(DATA_TASKS[task], state, loaded_data)
        return self._submit_job(function)

    def _handle_poll_job(self, job: str) -> Json:
        return self._jobs.poll_job(job)

    def _handle_cancel_job(self, job: str) -> Json:
        self._jobs.cancel_job(job)
        return {}

    def _submit_job(self, function: Callable[[], Json]) -> Json:
        return {"job": self._jobs.start_job(function)}

    def _serialize_data(self) -> Json | None:
        return self._data.to_dict() if self._data else None

    def _summarize_data(self) -> DataSummary | None:
        return self._data.summarize() if self._data else None

    def _read_saved_text(self) -> Json:
        if self.file is None:
            return {"text": self._initial_text, "version": "first"}
        return self.file.read_snapshot(default_text=self._initial_text)


def _parse_or_empty(text: str) -> Diagram:
    """Return the empty diagram if `text` is invalid, so that the file opens with its error in the text pane."""
    try:
        return parse_diagram(text)
    except DiagramError:
        return parse_diagram(EMPTY_TEXT)
