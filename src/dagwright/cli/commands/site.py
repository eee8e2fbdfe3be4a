import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def run(*, output: Annotated[Path, Parameter(name=["--output", "-o"], help="The directory to write.")]) -> None:
    from dagwright.editor.hosts.static.build import build_site

    print("Downloading Pyodide and the libraries, which takes about a minute.", flush=True)
    build_site(output)
    print(f"Wrote {output / 'index.html'}. Copy the directory to any web host, or try it with:")
    print(f"python -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(output))}")
