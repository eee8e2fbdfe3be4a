"""The local server. It accepts only same-origin loopback requests that carry the secret token."""

import json
import secrets
import socket
from contextlib import suppress
from string import Template

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dagwright.editor import assets
from dagwright.editor.core.session import MAX_REQUEST_BYTES, MAX_UPLOAD_BYTES, Session
from dagwright.editor.core.state import Json
from dagwright.errors import DagwrightError

LOOPBACK = "127.0.0.1"
DEFAULT_PORTS = range(20_000, 30_000)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src "
    "data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Server:
    """Listens from construction, so that `url` can be opened before `run` is called."""

    def __init__(self, session: Session, port: int | None = None) -> None:
        self._socket = _open_session_listener(session) if port is None else _open_listener(port)
        self.port: int = self._socket.getsockname()[1]
        self.token = secrets.token_urlsafe(24)
        self.url = f"http://{LOOPBACK}:{self.port}/?token={self.token}"
        app = _AccessMiddleware(_build_app(session, self.token), self.port, self.token)
        config = uvicorn.Config(app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=2)
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _open_listener(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise DagwrightError(f"Cannot use port {port}: {cause}. Choose another.") from None
    # With Nagle's algorithm, a small reply waits 40 ms for the delayed ACK of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _open_session_listener(session: Session) -> socket.socket:
    """Derive the port from the file's id, since browser storage, which holds the drafts, is per origin."""
    port_offset = int(session.file.id, 16) if session.file else 0
    for attempt in range(5):
        with suppress(DagwrightError):
            return _open_listener(DEFAULT_PORTS[(port_offset + attempt) % len(DEFAULT_PORTS)])
    return _open_listener(0)


class _AccessMiddleware:
    """Reject a request with another Host, with another Origin, or without the token."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (LOOPBACK, "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        rejection = self._get_rejection_reason(Request(scope))
        app = PlainTextResponse(rejection, 403) if rejection else self._app
        await app(scope, receive, send_with_headers)

    def _get_rejection_reason(self, request: Request) -> str | None:
        host = request.headers.get("host")
        if host not in self._hosts:
            return "Invalid Host: the editor accepts requests only at its own address on this machine."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Invalid Origin: the editor accepts requests only from its own page."
        first_segment = request.scope["path"].lstrip("/").partition("/")[0]
        token = first_segment or request.query_params.get("token", "")
        if not secrets.compare_digest(token.encode(errors="replace"), self._token):
            return "Open the full URL that `dagwright edit` printed, with its token."
        return None


def _build_app(session: Session, token: str) -> Starlette:
    async def serve_page(_: Request) -> Response:
        return HTMLResponse(Template(assets.read_asset("index.html")).substitute(token=token))

    async def serve_styles(_: Request) -> Response:
        return Response(assets.load_styles(), media_type="text/css")

    async def serve_module(request: Request) -> Response:
        if (source := assets.load_modules().get(request.path_params["name"])) is None:
            raise HTTPException(404)
        return Response(source, media_type="text/javascript")

    async def handle_request(request: Request) -> Response:
        try:
            payload = json.loads(await _read_body(request, MAX_REQUEST_BYTES))
        except (ValueError, RecursionError):
            raise HTTPException(400, "The request is not JSON.") from None
        return await build_response(payload)

    async def handle_upload(request: Request) -> Response:
        payload = {"type": "upload_data", "name": request.query_params.get("name", "data")}
        return await build_response(payload, await _read_body(request, MAX_UPLOAD_BYTES))

    async def build_response(payload: Json, content: bytes | None = None) -> Response:
        reply = await run_in_threadpool(session.handle_request, payload, content)
        return Response(json.dumps(reply), media_type="application/json")

    routes = [
        Route("/", serve_page),
        Route(f"/{token}/style.css", serve_styles),
        Route(f"/{token}/request", handle_request, methods=["POST"]),
        Route(f"/{token}/upload", handle_upload, methods=["POST"]),
        Route(f"/{token}/{{name}}", serve_module),
    ]
    return Starlette(routes=routes)


async def _read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"The request is over the limit of {limit // 10**6} MB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)
