"""Write the static page. Its assets are in a directory named by their checksum, so a cache never mixes versions."""

import hashlib
import json
import re
import shutil
from importlib import metadata
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

import dagwright
from dagwright.diagram.io import format_diagram, read_diagram
from dagwright.editor import assets
from dagwright.editor.core.positions import NodePositions, assign_positions, store_positions
from dagwright.editor.core.state import Json
from dagwright.editor.hosts.static.dependencies import compile_bytecode, install_javascript, install_wheels
from dagwright.errors import DagwrightError
from dagwright.examples import EXAMPLES_DIRECTORY, list_example_names
from dagwright.files import write_file

_ARCHIVES = {
    "editor": ("chardet>=7.2", "lazy-loader>=0.4", "packaging", "rich>=14"),
    "numerical": ("numpy>=2.4", "python-calamine>=0.12"),
}
"""The requirements in each archive. Only the worker that holds the data loads the second."""
_UNUSED_FILES = ("__pycache__", "tests", "bin", "include", "f2py", "_examples", "*.a", "*.pxd")
_PACKAGE_DIRECTORY = Path(dagwright.__file__).parent
_FRONT_END_DIRECTORY = _PACKAGE_DIRECTORY / "editor" / "static"
_ROOT_FILES = ("index.html", "service-worker.js")
_ASSET_DIRECTORY_PATTERN = re.compile(r"dagwright-[0-9a-f]{12}")


def build_site(output_directory: Path) -> None:
    """Replace an earlier build in `output_directory`. Other files there are kept."""
    previous_directories = _find_previous_build(output_directory)
    with TemporaryDirectory() as name:
        work_directory, asset_directory = Path(name, "work"), Path(name, "assets")
        work_directory.mkdir()
        shutil.copytree(_FRONT_END_DIRECTORY, asset_directory, ignore=_list_non_modules)
        write_file(asset_directory / "style.css", assets.load_styles() + assets.read_asset("site/site.css"))
        write_file(asset_directory / "licenses.txt", assets.read_asset("site/licenses.txt"))
        _write_gallery(asset_directory / "examples")
        install_javascript(work_directory, asset_directory / "site")
        _write_archives(work_directory, asset_directory / "site")
        paths = sorted(path for path in asset_directory.rglob("*") if path.is_file())
        version = f"dagwright-{hashlib.sha256(b''.join(path.read_bytes() for path in paths)).hexdigest()[:12]}"
        shutil.copytree(asset_directory, output_directory / version, dirs_exist_ok=True)
    urls = json.dumps([f"{version}/{path.relative_to(asset_directory).as_posix()}" for path in paths])
    for name in _ROOT_FILES:
        template = Template(assets.read_asset(f"site/{name}.template"))
        write_file(output_directory / name, template.safe_substitute(version=version, urls=urls))
    for directory in previous_directories:
        if directory.name != version:
            shutil.rmtree(directory)


def _find_previous_build(directory: Path) -> set[Path]:
    """Return the asset directories of an earlier build. Raise if a file to be replaced is not part of one."""
    if directory.exists() and not directory.is_dir():
        raise DagwrightError(f"{directory} is a file. Name a directory.")
    previous_directories = set()
    for path in filter(Path.exists, (directory / name for name in _ROOT_FILES)):
        if not (version := _ASSET_DIRECTORY_PATTERN.search(path.read_text(encoding="utf-8", errors="replace"))):
            raise DagwrightError(f"Nothing was written, because it would overwrite {path}. Use another directory.")
        previous_directories.add(directory / version[0])
    return set(filter(Path.is_dir, previous_directories))


def _list_non_modules(directory: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(directory, name).is_file() and not name.endswith(".js")]


def _write_gallery(directory: Path) -> None:
    """Positions are stored, since the page lays out small diagrams less well than the installed version."""
    directory.mkdir()
    gallery: Json = {}
    for name in list_example_names():
        source = EXAMPLES_DIRECTORY / name / name
        diagram = read_diagram(source.with_suffix(".dag"))
        title, *paragraphs = source.with_suffix(".md").read_text(encoding="utf-8").replace("`", "").split("\n\n")
        if has_data := source.with_suffix(".csv").exists():
            shutil.copy(source.with_suffix(".csv"), directory)
        gallery[name] = {
            "title": title.removeprefix("# "),
            "paragraphs": [paragraph for paragraph in paragraphs if not paragraph.startswith("    ")],
            "text": format_diagram(store_positions(diagram, assign_positions(diagram, NodePositions({})))),
            "data": f"{name}.csv" if has_data else None,
        }
    write_file(directory / "gallery.json", json.dumps(gallery))


def _write_archives(work_directory: Path, output_directory: Path) -> None:
    ignore = shutil.ignore_patterns(*_UNUSED_FILES)
    for name, requirements in _ARCHIVES.items():
        install_wheels(requirements, work_directory / "wheels" / name)
        shutil.copytree(work_directory / "wheels" / name, work_directory / name, ignore=ignore)
    ignore_package_files = shutil.ignore_patterns("__pycache__", "*.csv", "*.js", "*.template")
    shutil.copytree(_PACKAGE_DIRECTORY, work_directory / "editor" / "dagwright", ignore=ignore_package_files)
    metadata_directory = work_directory / "editor" / "dagwright.dist-info"
    metadata_directory.mkdir()
    write_file(metadata_directory / "METADATA", f"Name: dagwright\nVersion: {metadata.version('dagwright')}\n")
    shutil.unpack_archive(output_directory / "python_stdlib.zip", work_directory / "python_stdlib")
    names = (*_ARCHIVES, "python_stdlib")
    compile_bytecode(work_directory, [work_directory / name for name in names])
    for name in names:
        shutil.make_archive(str(output_directory / name), "zip", work_directory / name)
