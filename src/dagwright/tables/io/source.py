"""A data file with its read options."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from dagwright.errors import DagwrightError, DataError
from dagwright.tables.parsing.text import ParseOptions

MAX_DECOMPRESSED_BYTES = 1 << 30
"""For workbooks and R files, which their libraries decompress in memory."""
_COMPRESSION_MODULES = {b"\x1f\x8b": "gzip", b"BZh91AY": "bz2", b"\xfd7zXZ": "lzma"}


@dataclass(frozen=True, kw_only=True)
class FileSource:
    paths: tuple[Path, ...]
    origin: str
    parse_options: ParseOptions
    expected: frozenset[str]
    """Casefolded names of the columns that the analysis may need."""
    sheet: str | None
    footer: int | None
    client: Any

    @property
    def path(self) -> Path:
        return self.paths[0]


@contextmanager
def open_decompressed(path: Path) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    """Open a file that may be compressed. Yield the decompressed stream and the raw file."""
    with path.open("rb") as raw_file:
        prefix = raw_file.peek(8)
        module_name = next((name for magic, name in _COMPRESSION_MODULES.items() if prefix.startswith(magic)), None)
        yield import_module(module_name).open(raw_file) if module_name else raw_file, raw_file


@contextmanager
def wrap_parse_errors(origin: str, format_name: str) -> Iterator[None]:
    """Convert any exception from a parsing library into a `DataError` that names `origin`."""
    try:
        yield
    except (DagwrightError, ImportError, MemoryError, KeyboardInterrupt, SystemExit, GeneratorExit):
        raise
    except BaseException as error:  # A panic in a Rust library is not an Exception.
        detail = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise DataError(
            f"{origin} cannot be read as {format_name}: it is truncated, damaged or in another format "
            f"({detail}). Save or download it again."
        ) from error


def check_decompressed_size(origin: str, size: int) -> None:
    if size > MAX_DECOMPRESSED_BYTES:
        raise DataError(
            f"{origin} decompresses to more than the limit of {MAX_DECOMPRESSED_BYTES >> 20:,} MB for its "
            "format. Save the table as CSV or Parquet, which have no limit."
        )
