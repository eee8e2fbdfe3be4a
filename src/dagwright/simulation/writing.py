"""Write a sample of any size to a file, in blocks."""

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import polars as pl

from dagwright.errors import DagwrightError, format_list
from dagwright.files import FilePath, replace_atomically
from dagwright.result import Result, result_dataclass
from dagwright.tables.progress import report_progress

SEPARATORS = {".csv": ",", ".tsv": "\t"}
_SPREADSHEET_FORMULA = r"^\s*([=＝].|[-+@－＋＠].*[(|!])"


@result_dataclass
class WrittenSample(Result):
    path: str
    n: int
    seed: int
    columns: tuple[str, ...]
    notes: tuple[str, ...]


def write_blocks(blocks: Iterator[pl.DataFrame], path: FilePath, n: int) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in (*SEPARATORS, ".parquet"):
        suffixes = format_list([*SEPARATORS, ".parquet"], "or")
        raise DagwrightError(f"Cannot infer the file format of {path}. End its name with {suffixes}.")
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if suffix in SEPARATORS:
            write_delimited(blocks, file, n, SEPARATORS[suffix])
            return
        # polars cannot append to Parquet, but it can concatenate files in bounded memory.
        with TemporaryDirectory(prefix=".", dir=temporary_path.parent) as directory:
            block_paths = []
            for index, block in enumerate(_iter_with_progress(blocks, n)):
                block_paths.append(Path(directory, f"{index}.arrow"))
                block.write_ipc(block_paths[-1])
            pl.scan_ipc(block_paths, glob=False).sink_parquet(file)


def write_delimited(blocks: Iterator[pl.DataFrame], file: IO[bytes], n: int, separator: str) -> None:
    for index, block in enumerate(_iter_with_progress(blocks, n)):
        _reject_spreadsheet_formulas(block)
        file.write(block.write_csv(include_header=index == 0, separator=separator).encode())


def _iter_with_progress(blocks: Iterator[pl.DataFrame], n: int) -> Iterator[pl.DataFrame]:
    written_count = 0
    for block in blocks:
        yield block
        report_progress("Simulating", written_count := written_count + len(block), n)


def _reject_spreadsheet_formulas(block: pl.DataFrame) -> None:
    """Escaping would change the data, so text that a spreadsheet would run is not written."""
    levels = (text for column in block.select(pl.col(pl.String)) for text in column.unique().sort())
    for text in (*block.columns, *levels):
        if re.match(_SPREADSHEET_FORMULA, text, re.DOTALL):
            raise DagwrightError(f"A spreadsheet would run {text!r} as a formula. Rename it, or write Parquet.")
