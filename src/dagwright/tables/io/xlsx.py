"""Checks on the XML of an xlsx file, for what the workbook library does not report."""

import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from dagwright.errors import DataError
from dagwright.tables.io.source import FileSource, check_decompressed_size

MAX_SHEET_CELLS = 30_000_000
_NONEMPTY_CELL_PATTERN = re.compile(rb'<c r="([A-Z]{1,3})([0-9]{1,9})"[^>]{0,200}(?<!/)>')
_FORMULA_CELL_PATTERN = re.compile(
    rb'<c r="([A-Z]{1,3})([0-9]{1,9})"([^>]{0,200})><f\b[^>]{0,200}>(?:[^<]*</f>)?(?:<v>([^<]*))?'
)


def reject_oversized_workbook(source: FileSource) -> None:
    """Refuse sheets over `MAX_SHEET_CELLS`: the library allocates the whole bounding box of the cells."""
    if not zipfile.is_zipfile(source.path):
        return
    with zipfile.ZipFile(source.path) as archive:
        check_decompressed_size(source.origin, sum(item.file_size for item in archive.infolist()))
        for name in archive.namelist():
            row_count, last_column = 0, b"A"
            for buffer in _read_buffers(archive, name) if "worksheets/" in name else ():
                if cells := _NONEMPTY_CELL_PATTERN.findall(buffer):
                    row_count = max(row_count, int(cells[-1][1]))
                    last_column = max({last_column, *dict(cells)}, key=lambda label: (len(label), label))
            if row_count * _parse_column_label(last_column) > MAX_SHEET_CELLS:
                raise DataError(
                    f"{source.origin} has a sheet that reaches column {last_column.decode()} and row "
                    f"{row_count:,}, over the limit of {MAX_SHEET_CELLS:,} cells. Delete stray cells "
                    "far from the table, or save it as CSV."
                )


def find_uncalculated_formulas(source: FileSource, sheet: str) -> dict[int, list[int]]:
    """Return the row numbers of the formulas that have no stored result, by column index.

    Libraries that write formulas store no result or, in a workbook marked for recalculation, 0 for all.
    """
    if not zipfile.is_zipfile(source.path):
        return {}
    with zipfile.ZipFile(source.path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return {}
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(entry for entry in workbook.iterfind(".//{*}sheet") if entry.get("name") == sheet)
        link_id = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id).lstrip("/")
        name = next(name for name in archive.namelist() if name.lower().endswith(target.lower()))
        has_placeholders = any(
            options.get("fullCalcOnLoad") in ("1", "true") for options in workbook.iterfind("{*}calcPr")
        )
        formulas = []
        for buffer in _read_buffers(archive, name):
            for column, row, attributes, result in _FORMULA_CELL_PATTERN.findall(buffer) if b"<f" in buffer else ():
                is_absent = not result and b't="str"' not in attributes and b"inlineStr" not in attributes
                has_placeholders &= is_absent or result == b"0"
                if is_absent or has_placeholders:
                    formulas.append((column, int(row), is_absent))
    row_numbers: dict[int, list[int]] = {}
    for column, row_number, is_absent in formulas:
        if is_absent or has_placeholders:
            row_numbers.setdefault(_parse_column_label(column) - 1, []).append(row_number)
    return row_numbers


def _read_buffers(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    with archive.open(name) as file:
        while buffer := file.read(1 << 24):
            yield buffer


def _parse_column_label(label: bytes) -> int:
    return sum((code - 64) * 26**power for power, code in enumerate(label[::-1]))
