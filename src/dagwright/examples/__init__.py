"""Worked examples that ship with the package, one directory each."""

from pathlib import Path

from dagwright.errors import DagwrightError, format_list, format_suggestions
from dagwright.files import FilePath, write_file

EXAMPLES_DIRECTORY = Path(__file__).parent


def list_example_names() -> tuple[str, ...]:
    return tuple(sorted(readme.parent.name for readme in EXAMPLES_DIRECTORY.glob("*/*.md")))


def copy_example(name: str, folder: FilePath = ".") -> tuple[Path, ...]:
    """Copy an example's files into `folder` and return their paths. Nothing is overwritten."""
    if name not in list_example_names():
        raise DagwrightError(
            f"There is no example {name!r}.{format_suggestions(name, list_example_names())} "
            f"The examples are {format_list(list_example_names())}."
        )
    sources = sorted(path for path in (EXAMPLES_DIRECTORY / name).iterdir() if path.is_file())
    contents = {Path(folder) / source.name: source.read_bytes() for source in sources}
    conflicts = [
        path
        for path, content in contents.items()
        if path.exists() and not (path.is_file() and path.read_bytes() == content)
    ]
    if conflicts:
        raise DagwrightError(
            f"Nothing was copied, because it would overwrite {format_list(conflicts)}. Use another directory."
        )
    for path, content in contents.items():
        if not path.exists():
            write_file(path, content)
    return tuple(contents)
