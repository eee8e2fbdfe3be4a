"""The editor's latency for an edit of a 50-node diagram. The target is about 50 ms."""

import http.client
import json
import shutil
import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import Browser, sync_playwright

import dagwright as dw
from benchmarks.harness import Benchmark, TimedResult
from benchmarks.suites.identification import build_query_diagram
from dagwright.diagram.model import Diagram
from dagwright.editor.hosts.launch import create_server
from dagwright.editor.hosts.server import Server

NODE_COUNT, KEY_PRESS_COUNT = 50, 11
EMPTY_STATE = {"places": [], "scale": 1, "holding": [], "options": {}}

# From a key press to the end of the frame that shows its results.
KEY_PRESS_SCRIPT = """async (key) => {
    const editor = document.querySelector(".editor");
    const idle = new Promise((resolve) => {
        const check = () => editor.ariaBusy === "false" && resolve();
        new MutationObserver(check).observe(editor, { attributeFilter: ["aria-busy"] });
    });
    const start = performance.now();
    document.querySelector(".canvas").dispatchEvent(new KeyboardEvent("keydown", { key }));
    await idle;
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""


@contextmanager
def run_server(diagram: Diagram) -> Iterator[Server]:
    with TemporaryDirectory() as directory:
        dw.write_diagram(diagram, path := Path(directory, "study.dag"))
        server = create_server(path, port=0)
        (thread := threading.Thread(target=server.run)).start()
        try:
            yield server
        finally:
            server.stop()
            thread.join()


def send_request(server: Server, kind: str, **request: Any) -> Any:
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request("POST", f"/{server.token}/request", json.dumps({"type": kind, **request}))
    response = json.load(connection.getresponse())
    connection.close()
    assert response.keys() & {"analysis", "terms"}, response
    return response


def measure_key_press(browser: Browser, server: Server, node: str) -> TimedResult:
    """Toggle `node`'s adjusted role repeatedly, and return the median latency."""
    with browser.new_page(viewport={"width": 1366, "height": 768}) as page:
        page.goto(server.url)
        page.locator(".node").first.wait_for()
        page.keyboard.press("/")
        page.keyboard.type(f"{node}\n")
        durations = [page.evaluate(KEY_PRESS_SCRIPT, "c") for _ in range(KEY_PRESS_COUNT)]
        assert page.locator(".node.adjusted").count() == KEY_PRESS_COUNT % 2
    return TimedResult(None, statistics.median(durations) / 1000)


def generate_benchmarks() -> Iterator[Benchmark]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for shape in ("sparse", "deep", "layered", "dense"):
            diagram = build_query_diagram(shape, NODE_COUNT, bidirected_count=3)
            with run_server(diagram) as server:
                yield from _generate_edit_benchmarks(f"{shape}, {len(diagram.links)} edges", diagram, server, browser)


def _generate_edit_benchmarks(title: str, diagram: Diagram, server: Server, browser: Browser) -> Iterator[Benchmark]:
    (x,), (y,) = diagram.exposures, diagram.outcomes
    other_nodes = [node for node in diagram.nodes if node not in (x, y)]
    text = dw.format_diagram(diagram)
    change = {"kind": "remove_edge", "edge": next(iter(diagram.links))}
    model = f"{y} ~ {' + '.join([x, *other_nodes[:7]])}"
    state = send_request(server, "edit_diagram", doc=EMPTY_STATE | {"text": text, "model": model})["doc"]
    yield Benchmark(
        f"An edit of {NODE_COUNT} nodes, request to response ({title})",
        partial(send_request, server, "edit_diagram", doc=state, change=change),
    )
    yield Benchmark(
        f"An audit of 8 terms, with repairs ({title})", partial(send_request, server, "audit_model", doc=state)
    )
    yield Benchmark(
        f"An edit of {NODE_COUNT} nodes, key press to painted page ({title})",
        partial(measure_key_press, browser, server, other_nodes[0]),
    )
