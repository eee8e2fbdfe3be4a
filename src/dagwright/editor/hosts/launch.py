"""Open the editor as a notebook widget or a local server."""

from typing import TYPE_CHECKING, Any

from dagwright.diagram.model import Diagram
from dagwright.editor.core.session import Session
from dagwright.editor.core.state import Json
from dagwright.errors import import_extra
from dagwright.files import FilePath

if TYPE_CHECKING:
    from dagwright.editor.hosts.server import Server
    from dagwright.editor.hosts.widget import Editor


def edit(diagram: Diagram | FilePath | None = None, data: Any = None) -> "Editor":
    """Return the editor as a notebook widget. Its `.diagram` is the diagram as edited so far.

    Given a file name instead of a diagram, the editor can also save to that file. `data` is
    any input that `estimate` accepts.
    """
    import_extra("anywidget", "editor")
    from dagwright.editor.hosts.widget import Editor

    return Editor(Session(diagram, data))


def create_server(
    diagram: FilePath, data: Any = None, port: int | None = None, read_options: Json | None = None
) -> "Server":
    for module in ("starlette", "uvicorn"):
        import_extra(module, "editor")
    from dagwright.editor.hosts.server import Server

    return Server(Session(diagram, data, read_options), port)
