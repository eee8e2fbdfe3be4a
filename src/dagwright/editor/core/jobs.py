"""Run background jobs one at a time, with progress reports and cancellation."""

import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from dagwright.editor.core.option_style import use_editor_style
from dagwright.editor.core.state import Json
from dagwright.errors import IS_BROWSER, DagwrightError, format_unavailable_package
from dagwright.tables.progress import observe_progress

MAX_JOBS = 32
"""Above this count the oldest job is cancelled, on the assumption that its tab was closed."""


def call_catching_errors(function: Callable[[], Json]) -> Json:
    """Return the reply of `function`, or a reply with the `error` that it raised."""
    try:
        with use_editor_style() as list_suggestions:
            return function()
    except DagwrightError as error:
        return {"error": str(error), "suggestions": list_suggestions(str(error))}
    except MemoryError:
        return {"error": "Out of memory: this job needs more than the machine has."}
    except Exception as error:
        if IS_BROWSER and isinstance(error, ImportError):
            return {"error": format_unavailable_package(error.name or "a library")}
        return {"error": f"Internal error in Dagwright; please report it: {error!r}"}


class _Cancelled(BaseException):
    """Derives from BaseException, so that `except Exception` inside a job does not catch it."""


@dataclass
class _Job:
    status: Json = field(default_factory=dict)
    cancelled: bool = False

    def report_progress(self, task: str, completed: int = 0, total: int = 0) -> None:
        if self.cancelled:
            raise _Cancelled
        self.status = {"progress": {"task": task, "done": completed, "total": total}}


class JobQueue:
    def __init__(self) -> None:
        self._jobs: dict[str, _Job] = {}
        self._run_lock = threading.Lock()

    def start_job(self, function: Callable[[], Json]) -> str:
        for oldest_id in list(self._jobs)[: 1 - MAX_JOBS]:
            self.cancel_job(oldest_id)
        job_id = secrets.token_hex(8)
        self._jobs[job_id] = job = _Job()
        threading.Thread(target=self._run_job, args=(job, function), daemon=True).start()
        return job_id

    def poll_job(self, job_id: str) -> Json:
        """Return the job's `progress` or, once only, its `result` or `error`."""
        if (job := self._jobs.get(job_id)) is None:
            return {"error": "The job was cancelled."}
        if (status := job.status).keys() & {"result", "error"}:
            self._jobs.pop(job_id, None)
        return status

    def cancel_job(self, job_id: str) -> None:
        if job := self._jobs.pop(job_id, None):
            job.cancelled = True

    def _run_job(self, job: _Job, function: Callable[[], Json]) -> None:
        with self._run_lock, suppress(_Cancelled), observe_progress(job.report_progress, job.report_progress):
            job.report_progress("")
            job.status = call_catching_errors(lambda: {"result": function()})
