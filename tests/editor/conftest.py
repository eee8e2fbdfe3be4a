"""Real browsers for the editor's tests. `open_editor` runs a test on each of its hosts.

Every test runs on the server. One marked `core` also runs on the static page, in Chromium and in Firefox.
`pytest --static-page` adds the static page for all but those marked `server_only`, which takes ten more CPU minutes.
"""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from filelock import FileLock
from playwright.sync_api import expect, sync_playwright

from dagwright.cli.app import main
from dagwright.editor.hosts.launch import create_server
from tests.editor.driver import EditorDriver, StaticPageDriver, create_link

TIMEOUT_MS = 120_000
expect.set_options(timeout=TIMEOUT_MS)


def pytest_generate_tests(metafunc):
    if "open_editor" in metafunc.fixturenames:
        markers = {marker.name for marker in metafunc.definition.iter_markers()}
        is_static = "core" in markers or (metafunc.config.getoption("static_page") and "server_only" not in markers)
        hosts = ["server"] + ["static"] * is_static + ["firefox"] * ("core" in markers)
        metafunc.parametrize("host", hosts)


def require_program(*names):
    if executable := next(filter(None, map(shutil.which, names)), None):
        return executable
    return (pytest.fail if "CI" in os.environ else pytest.skip)(f"{names[0]} is not installed")


@pytest.fixture
def host():
    return "server"


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as instance:
        yield instance


@pytest.fixture(scope="module")
def browser(playwright):
    return playwright.chromium.launch(executable_path=require_program("chromium"))


@pytest.fixture(scope="module")
def firefox(playwright):
    return playwright.firefox.launch(channel="moz-firefox", executable_path=require_program("firefox", "firefox-esr"))


@pytest.fixture
def start_server(examples):
    """Start servers in the examples directory. Each server's `close` stops it and joins its thread."""
    servers = []

    def start(*files, port=0, **options):
        server = create_server(*files, port=port, **options)
        thread = threading.Thread(target=server.run)
        server.close = lambda: (server.stop(), thread.join())
        thread.start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.close()


@pytest.fixture(scope="session")
def site_root(tmp_path_factory, worker_id):
    """A directory with the site under a sub-path, built once for all test processes."""
    require_program("npm")
    base_directory = tmp_path_factory.getbasetemp()
    root = (base_directory if worker_id == "master" else base_directory.parent) / "web"
    with FileLock(f"{root}.lock"):
        if not (root / "tools" / "causal diagrams" / "index.html").exists():
            assert main(["site", "-o", str(root / "tools" / "causal diagrams")]) == 0
    return root


class RecordingHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests.append(self.requestline)


@pytest.fixture
def web_host(site_root):
    """A plain file server, with the site's `url` and the `requests` that it received."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(RecordingHandler, directory=site_root)) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}/tools/causal%20diagrams/", []
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()
    assert all(line.startswith(("GET /tools/causal%20diagrams/", "GET /favicon.ico")) for line in server.requests)


@pytest.fixture
def context(request, host, examples):
    """A browser context. Fails on any script error or external request."""
    browser = request.getfixturevalue("firefox" if host == "firefox" else "browser")
    browser_context = browser.new_context(viewport={"width": 1366, "height": 768})
    browser_context.set_default_timeout(TIMEOUT_MS)
    script_errors, urls = [], []
    browser_context.on("weberror", lambda event: script_errors.append(event.error.stack))
    browser_context.on("request", lambda request: urls.append(request.url))
    yield browser_context
    browser_context.close()
    assert script_errors == []
    assert [url for url in urls if not url.startswith(("http://127.0.0.1:", "blob:", "data:"))] == []


@pytest.fixture
def open_tab(start_server, context):
    def open_page(server):
        page = context.new_page()
        page.goto(server.url)
        return EditorDriver(page)

    return open_page


@pytest.fixture
def open_static_page(web_host, context):
    def open_page(suffix=""):
        page = context.new_page()
        page.goto(web_host.url + suffix)
        return StaticPageDriver(page)

    return open_page


@pytest.fixture
def open_editor(request, host, examples):
    """Open a diagram file and, optionally, a data file. On the static page they are a link and a chosen file."""
    if host == "server":
        start_server, open_tab = map(request.getfixturevalue, ("start_server", "open_tab"))
        return lambda *files: open_tab(start_server(*files))
    open_static_page = request.getfixturevalue("open_static_page")

    def open_files(diagram_file, data_file=None):
        editor = open_static_page(create_link(diagram_file))
        if data_file:
            editor.open_file(data_file)
            editor.page.locator(".datafile").wait_for()
            editor.select_tab("Analysis")
        return editor

    return open_files
