"""Replace Python sources with bytecode, which spares each visitor their compilation.

The build runs this file in Pyodide, since bytecode is specific to a version of Python.
"""

import py_compile
from pathlib import Path


def compile_sources(directory: str) -> None:
    for path in list(Path(directory).rglob("*.py")):
        mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
        py_compile.compile(str(path), f"{path}c", str(path.relative_to(directory)), True, invalidation_mode=mode)
        path.unlink()
