"""The editor as a notebook widget."""

from collections.abc import Sequence

import anywidget
import traitlets

from dagwright.diagram.model import Diagram
from dagwright.editor import assets
from dagwright.editor.core.session import Session
from dagwright.editor.core.state import Json


class Editor(anywidget.AnyWidget):
    """The widget. Its observable trait `diagram` is the latest diagram that parsed without error."""

    _esm = assets.read_asset("widget.js")
    _modules = traitlets.Dict(assets.load_modules()).tag(sync=True)
    _style = traitlets.Unicode(assets.load_styles()).tag(sync=True)
    _draft = traitlets.Dict(default_value=None, allow_none=True).tag(sync=True)
    diagram = traitlets.Instance(Diagram, read_only=True)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.set_trait("diagram", session.diagram)
        self.on_msg(self._handle_request)

    def _handle_request(self, _: object, message: Json, buffers: Sequence[memoryview]) -> None:
        reply = self._session.handle_request(message["request"], bytes(buffers[0]) if buffers else None)
        self.send({"id": message["id"], "reply": reply})
        self.set_trait("diagram", self._session.diagram)
