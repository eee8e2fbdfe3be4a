"""The session inside a web worker. `site/worker.js` calls this module."""

import json
import sys
from collections.abc import Callable
from typing import Any

from dagwright.diagram.io import parse_diagram
from dagwright.editor.core.data_store import DataSummary
from dagwright.editor.core.session import Session
from dagwright.editor.core.state import Json
from dagwright.errors import is_installed
from dagwright.present.drawing import graphviz
from dagwright.tables.progress import observe_progress


class WorkerSession(Session):
    """The page has two: one answers edits, while the other holds the data and runs jobs."""

    def __init__(self, bridge: Any) -> None:
        super().__init__()
        self._bridge = bridge
        self._mirrored_data: Json | None = None
        graphviz.render_json = bridge.renderGraphviz
        if is_installed("numpy"):
            from dagwright.editor.hosts.static import substitutes
            from dagwright.editor.hosts.static.substitutes import sparse, spatial, special

            modules = {"scipy": substitutes, "scipy.sparse": sparse, "scipy.spatial": spatial, "scipy.special": special}
            sys.modules.update(modules)

    def handle_message(self, request: str, content: Any = None) -> str:
        """`request` and the reply are JSON. `content` is a JavaScript ArrayBuffer."""
        return json.dumps(self.handle_request(json.loads(request), content and content.to_bytes()))

    def _handle_mirror_data(self, data: Json) -> Json:
        self._mirrored_data = data
        return {}

    def _handle_mirror_diagram(self, text: str, name: str) -> Json:
        self.diagram, self.unsaved_name = parse_diagram(text), name
        return {}

    def _write_text(self, text: str, expected_version: str) -> Json:
        """The page writes the text, once it has been validated here."""
        return {}

    def _summarize_data(self) -> DataSummary | None:
        return DataSummary.from_dict(self._mirrored_data) if self._mirrored_data else super()._summarize_data()

    def _serialize_data(self) -> Json | None:
        return self._mirrored_data or super()._serialize_data()

    def _submit_job(self, function: Callable[[], Json]) -> Json:
        """A worker has no threads. The page cancels a job by terminating the worker."""

        def report_progress(task: str, completed: int = 0, total: int = 0) -> None:
            self._bridge.reportProgress(task, completed, total)

        with observe_progress(report_progress, report_progress):
            return {"result": function()}
