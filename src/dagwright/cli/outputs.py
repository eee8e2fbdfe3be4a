"""Validate a command's output path before any computation."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dagwright.errors import DagwrightError, require_choice
from dagwright.files import FilePath


def reject_input_overwrite(output: Path, *inputs: FilePath | None) -> None:
    """Raise if `output` is the same file as one of `inputs`, including through a link."""
    if not output.exists():
        return
    output_stat = output.stat()
    if any(
        os.path.samestat(output_stat, input_stat)
        for source in inputs
        if source
        for input_stat in _stat_input_files(source)
    ):
        raise DagwrightError(f"{output} is an input of this command. Choose another output.")


def require_exportable(output: Path | None, *inputs: FilePath | None) -> None:
    """Raise if a result could not be exported to `output`, so that the command fails before a long fit."""
    if output is None:
        return
    from dagwright.present.formats.write import SUFFIXES

    reject_input_overwrite(output, *inputs)
    require_choice("The output file's suffix", output.suffix.lower(), SUFFIXES)
    if not output.parent.is_dir():
        raise DagwrightError(f"There is no directory {output.parent} for {output.name}. Create it.")


def _stat_input_files(source: FilePath) -> Iterator[os.stat_result]:
    """Yield the status of each file in `source`: a path, a directory, a glob pattern or standard input."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    # The reader reports an input that cannot be opened.
    with suppress(DagwrightError, OSError, ValueError):
        if source == "-":
            yield os.fstat(sys.stdin.fileno())
        elif path.is_file():
            yield path.stat()
        else:
            from dagwright.tables.io.read import list_data_files

            yield from (file.stat() for file in list_data_files(path))
