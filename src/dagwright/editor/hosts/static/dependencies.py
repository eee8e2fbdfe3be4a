"""Download the page's third-party code with npm and pip."""

import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from dagwright.errors import DagwrightError

_WHEEL_OPTIONS = ("--platform", "pyemscripten_2026_0_wasm32", "--python-version", "3.14", "--only-binary", ":all:")
"""These follow from the version of Pyodide."""
_SPECIAL_FUNCTIONS = ("betainc", "betaincinv", "digamma", "erfcx", "trigamma")
_NPM_PACKAGES = ("pyodide@314.0.8", "@viz-js/viz@3.32.0", "esbuild@0.28", "fflate@0.8")
_NODE_MODULES = ("node:*", "ws")
"""Imported by Pyodide only when it runs under Node.js."""
_COMPILE_SCRIPT = """
import { loadPyodide } from "pyodide";
const [pyodide, [source, ...directories]] = [await loadPyodide(), process.argv.slice(2)];
pyodide.runPython(source);
for (const [index, directory] of directories.entries()) {
  pyodide.mountNodeFS(`/mnt${index}`, directory);
  pyodide.globals.get("compile_sources")(`/mnt${index}`);
}
"""


def install_wheels(requirements: Iterable[str], directory: Path) -> None:
    pip = (sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check", "--no-deps")
    run_program(*pip, "--dest", str(directory), *_WHEEL_OPTIONS, *requirements)
    for wheel in list(directory.glob("*.whl")):
        shutil.unpack_archive(wheel, directory, "zip")
        wheel.unlink()


def install_javascript(work_directory: Path, output_directory: Path) -> None:
    """Write Pyodide's files, and `vendor.js`, which bundles its loader and the JavaScript libraries."""
    special_packages = {name: f"@stdlib/math-base-special-{name}" for name in _SPECIAL_FUNCTIONS}
    npm_options = ("--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", str(work_directory))
    run_program("npm", "install", *npm_options, *_NPM_PACKAGES, *special_packages.values())
    exports = [
        'export { loadPyodide } from "pyodide";',
        # Some web hosts serve .mjs with a type that browsers reject, so this module is bundled too.
        'export { default as createPyodideModule } from "./node_modules/pyodide/pyodide.asm.mjs";',
        'export { instance as loadGraphviz } from "@viz-js/viz";',
        'export { unzipSync } from "fflate";',
        *(f'import {name} from "{package}";' for name, package in special_packages.items()),
        f"export const specialFunctions = {{ {', '.join(special_packages)} }};",
    ]
    (work_directory / "vendor.js").write_text("\n".join(exports), encoding="utf-8")
    options = ("--bundle", "--minify-whitespace", "--format=esm", "--legal-comments=external", "--log-level=error")
    externals = (f"--external:{name}" for name in _NODE_MODULES)
    outfile = f"--outfile={output_directory / 'vendor.js'}"
    run_program("npx", "--no", "--", "esbuild", "vendor.js", outfile, *options, *externals, directory=work_directory)
    for name in ("pyodide.asm.wasm", "pyodide-lock.json", "python_stdlib.zip"):
        shutil.copy(work_directory / "node_modules" / "pyodide" / name, output_directory)


def compile_bytecode(work_directory: Path, directories: Iterable[Path]) -> None:
    """`work_directory` is that of `install_javascript`."""
    source = Path(__file__).with_name("bytecode.py").read_text(encoding="utf-8")
    (work_directory / "compile.mjs").write_text(_COMPILE_SCRIPT, encoding="utf-8")
    run_program("node", str(work_directory / "compile.mjs"), source, *map(str, directories))


def run_program(program: str, *arguments: str, directory: Path | None = None) -> None:
    if (executable := shutil.which(program)) is None:
        raise DagwrightError(f"Building the site needs {program}. Install Node.js 20 or later, which includes it.")
    process = subprocess.run([executable, *arguments], cwd=directory, capture_output=True, text=True, check=False)
    if process.returncode:
        output = (process.stderr or process.stdout).strip()[-1_500:] or "It may need a network connection."
        raise DagwrightError(f"Building the site failed in a download or a build step. {output}")
