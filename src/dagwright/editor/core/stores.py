"""The diagram file of a session."""

import hashlib
import threading
from pathlib import Path

from dagwright.diagram.io import FORMAT_BY_SUFFIX, read_diagram_text
from dagwright.editor.core.state import Json
from dagwright.errors import DiagramError
from dagwright.files import write_file

ABSENT_VERSION = ""
"""The version of a file that does not exist."""


class DiagramFile:
    """A diagram file with optimistic locking: a save must name the version that is on disk."""

    def __init__(self, path: Path) -> None:
        if "->" in str(path) or "{" in path.name:
            raise DiagramError("This is a diagram's text, not a file name. Use parse_diagram.")
        if FORMAT_BY_SUFFIX.get(path.suffix.lower()) not in ("dagwright", "dagitty"):
            raise DiagramError(
                f"The editor saves .dag, .dagitty and .txt files, not {path.name}. If it is your data, name a diagram "
                f"file first. If it is a diagram, convert it: dagwright convert {path.name} -o {path.stem}.dag"
            )
        if not path.parent.is_dir():
            raise DiagramError(f"There is no directory {path.parent} for {path.name}. Create it.")
        self.given_path, self.path = path, path.resolve()
        self.id = _hash_text(str(self.path))
        self._save_lock = threading.Lock()

    def read_snapshot(self, default_text: str) -> Json:
        if not self.path.exists():
            return {"text": default_text, "version": ABSENT_VERSION}
        text = read_diagram_text(self.path).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        return {"text": text, "version": _hash_text(text)}

    def save_text(self, text: str, expected_version: str) -> Json:
        with self._save_lock:
            snapshot = self.read_snapshot("")
            if snapshot["version"] not in (expected_version, ABSENT_VERSION):
                return {"conflict": snapshot}
            uses_crlf = snapshot["version"] != ABSENT_VERSION and b"\r\n" in self.path.read_bytes()
            write_file(self.path, text.replace("\n", "\r\n") if uses_crlf else text)
            return {"disk": {"text": text, "version": _hash_text(text)}}


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]
