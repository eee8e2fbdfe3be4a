"""File format detection by magic number."""

import re
from importlib import import_module

from dagwright.errors import DataError
from dagwright.tables.backends.table import Table
from dagwright.tables.io.source import FileSource, open_decompressed, wrap_parse_errors

# Magic number -> the reader module and the extra arguments of its `open_table`.
_SIGNATURES: dict[bytes, tuple[str, ...]] = {
    rb"PAR1|ARROW1|\xff{4}": ("columnar",),
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": ("workbook",),
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": ("statistical", "dta"),
    rb"\$FL[23]": ("statistical", "sav"),
    rb".{40}ASCII SPSS PORT FILE": ("statistical", "por"),
    rb"\0{12}\xc2\xea\x81\x60": ("statistical", "sas7bdat"),
    rb"HEADER RECORD\*{7}": ("statistical", "xport"),
    rb"RD[XA][23]\n|X\n\0\0\0|A\n[23]\n\d+\n": ("r",),
}
_NON_TABLE_SIGNATURES = {
    rb"%PDF": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"(?i)\s*<(?:!doctype|html|\?xml|table)": "a web page or XML",
    rb'\s*\[?\s*\{\s*"': "JSON",
    rb"\s*(?:dag|digraph)\s*\{": "a diagram",
    rb"\{\\rtf": "a document",
    rb"version https://git-lfs": "a Git LFS pointer",
}
_BINARY_SUFFIXES = {
    **dict.fromkeys((".parquet", ".arrow", ".feather"), "Parquet or Arrow"),
    **dict.fromkeys((".xlsx", ".xlsm", ".ods"), "a workbook"),
    **dict.fromkeys((".rds", ".rdata", ".rda"), "an R file"),
    **dict.fromkeys((".sas7bdat", ".xpt"), "a SAS file"),
    **dict.fromkeys((".sav", ".zsav"), "an SPSS file"),
    ".dta": "a Stata file",
}


def open_file(source: FileSource) -> Table:
    with wrap_parse_errors(source.origin, "a compressed file"), open_decompressed(source.path) as (file, raw_file):
        prefix, is_compressed = file.read(256), file is not raw_file
    if not prefix:
        raise DataError(f"{source.origin} is empty.")
    matching_readers = (reader for magic, reader in _SIGNATURES.items() if re.match(magic, prefix, re.DOTALL))
    module, *reader_arguments = next(matching_readers, ("delimited",))
    if len(source.paths) > 1 and module != "columnar":
        raise DataError(
            f"{source.origin} names {len(source.paths):,} files. Only Parquet and Arrow files can "
            "be read together: name one file."
        )
    if module == "delimited":
        _reject_unsupported_formats(source, prefix)
    elif is_compressed and module != "r":
        raise DataError(f"{source.origin} is compressed, and is not text or R data. Decompress it.")
    if source.footer and module not in ("delimited", "workbook"):
        raise DataError(f"{source.origin} is neither text nor a workbook, so it has no footer.")
    if source.sheet is not None and module not in ("workbook", "r"):
        raise DataError(f"{source.origin} is not a workbook, so it has no sheet {source.sheet!r}.")
    reader = import_module(f"{__package__}.{module}")
    table: Table = reader.open_table(source, *reader_arguments)
    return table


def _reject_unsupported_formats(source: FileSource, prefix: bytes) -> None:
    for magic, format_name in _NON_TABLE_SIGNATURES.items():
        if re.match(magic, prefix):
            raise DataError(
                f"{source.origin} is {format_name}, not a table of data. Give a CSV, Excel, Parquet, "
                "Arrow, Stata, SPSS, SAS or R file."
            )
    if expected_format := _BINARY_SUFFIXES.get(source.path.suffix.lower()):
        raise DataError(
            f"{source.origin} is named as {expected_format}, but does not start like one. It is damaged, or "
            "has the wrong extension; a text table should end in .csv."
        )
