import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dagwright.cli.data import ReadOptions
from dagwright.cli.options import Sheet


def run(
    diagram: Annotated[Path, Parameter(help="The diagram file. It need not exist yet.")],
    data: Annotated[Path | None, Parameter(help="The data file.")] = None,
    /,
    *,
    browser: Annotated[bool, Parameter(help="Open the URL in the browser.")] = True,
    port: Annotated[int | None, Parameter(help="Default: derived from the file's path. 0 selects a free port.")] = None,
    sheet: Sheet = None,
    read_options: ReadOptions | None = None,
) -> None:
    from dagwright.editor.hosts.launch import create_server

    options = {"sheet": sheet, **(vars(read_options) if read_options else {})}
    server = create_server(diagram, data, port, {k: v for k, v in options.items() if v is not None})
    print(f"Editing {diagram} at {server.url}\nPress Ctrl+C to stop.", flush=True)
    if browser:
        # `webbrowser.open` blocks until a text-mode browser exits.
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    with suppress(KeyboardInterrupt):
        server.run()
