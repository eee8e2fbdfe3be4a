"""Stata's dta format, releases 104 to 121, as `help dta` describes it.

Rows have a fixed width, so NumPy extracts a column without visiting the other cells.
"""

import re
import struct
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from dagwright.files import decode_utf8_or_cp1252
from dagwright.tables.dataset import Array

_BUFFER_BYTES = 8 << 20
_NUMERIC_TYPES = ("i1", "i2", "i4", "f4", "f8")
_LONG_STRING, _ALIAS = "u8", "S0"
_MIN_MISSING = {"i1": 101, "i2": 32_741, "i4": 2_147_483_621, "f4": 2.0**127, "f8": 2.0**1023}
"""Values from these upward are `.` and `.a` to `.z`. Before release 113, only an integer type's maximum is missing."""
_MISSING_DOUBLE_BEFORE_106 = 2.0**333


class _Cursor:
    def __init__(self, file: IO[bytes], byte_order: str) -> None:
        self.file, self.byte_order, self.size = file, byte_order, file.seek(0, 2)
        file.seek(0)

    def read_bytes(self, size: int) -> bytes:
        if not 0 <= size <= self.size - self.file.tell():
            raise ValueError(f"the file ends at byte {self.size:,}")
        return self.file.read(size)

    def read_integers(self, code: str, count: int) -> list[int]:
        content = self.read_bytes(struct.calcsize(f"={code}") * count)
        return list(struct.unpack(f"{self.byte_order}{count}{code}", content))

    def read_integer(self, code: str) -> int:
        return self.read_integers(code, 1)[0]

    def read_strings(self, width: int, count: int) -> list[str]:
        return [_decode_string(self.read_bytes(width)) for _ in range(count)]

    def skip_tags(self, tags: bytes) -> None:
        if self.read_bytes(len(tags)) != tags:
            raise ValueError(f"{tags.decode()} is missing")


class StataFile:
    """Raises ValueError if the file is damaged. The lists have an item for each column."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with path.open("rb") as file:
            head = file.read(64)
            tagged = re.search(rb"<release>(\d{3})</release><byteorder>([LM])SF", head)
            self._release = int(tagged[1]) if tagged else head[0]
            if not 104 <= self._release <= 121:
                raise ValueError(f"release {self._release} of the format is not supported")
            self._byte_order = ">" if (tagged[2] == b"M" if tagged else head[1] == 1) else "<"
            cursor = _Cursor(file, self._byte_order)
            label_names = self._read_tagged_header(cursor) if tagged else self._read_untagged_header(cursor)
            self._data_offset = file.tell()
            self._offsets = np.cumsum([0, *(np.dtype(code).itemsize for code in self._types)]).tolist()
            if file.seek(self._offsets[-1] * self.row_count, 1) > cursor.size:
                raise ValueError(f"it has fewer than the {self.row_count:,} rows that it declares")
            if tagged:
                cursor.skip_tags(b"</data><strls>")
                self._long_strings_offset = file.tell()
                file.seek(self._value_labels_offset)
                cursor.skip_tags(b"<value_labels>")
            label_sets = dict(self._read_label_sets(cursor))
        self.value_labels: list[dict[Any, str]] = [label_sets.get(name, {}) for name in label_names]

    def read_columns(self, indices: Collection[int]) -> dict[int, Any]:
        """Return numbers as arrays, with NaN for missing values, and strings as lists."""
        row_width = self._offsets[-1]
        columns = {index: np.empty(self.row_count, self._types[index]) for index in indices}
        step = max(1, _BUFFER_BYTES // max(1, row_width))
        with self._path.open("rb") as file:
            file.seek(self._data_offset)
            for start in range(0, self.row_count, step):
                size = min(step, self.row_count - start)
                buffer = file.read(size * row_width)
                for index, column in columns.items():
                    if (code := self._types[index]) != _ALIAS:
                        dtype = self._byte_order + code
                        column[start : start + size] = np.ndarray(size, dtype, buffer, self._offsets[index], row_width)
        return {index: self._convert_column(self._types[index], column) for index, column in columns.items()}

    def _convert_column(self, code: str, stored: Array) -> Any:
        if code == _ALIAS:  # Its values are in another frame.
            return [""] * self.row_count
        if code == _LONG_STRING:
            return [self._long_strings.get(reference, "") for reference in stored.tolist()]
        if code not in _NUMERIC_TYPES:
            return list(map(cache(_decode_string), stored.tolist()))
        is_missing = stored >= (np.iinfo(code).max if self._release < 113 and "i" in code else _MIN_MISSING[code])
        if self._release < 106 and code == "f8":
            is_missing |= stored == _MISSING_DOUBLE_BEFORE_106
        numbers = stored.astype(np.float64)
        numbers[is_missing] = np.nan
        return numbers

    @cached_property
    def _long_strings(self) -> dict[int, str]:
        """Each strL by the 8 bytes that refer to it, which hold a column number and then a row number."""
        column_bits = {117: 32, 118: 16, 120: 16}.get(self._release, 24)
        strings = {}
        with self._path.open("rb") as file:
            cursor = _Cursor(file, self._byte_order)
            file.seek(self._long_strings_offset)
            while file.read(3) == b"GSO":
                column, row = cursor.read_integer("I"), cursor.read_integer("I" if self._release == 117 else "Q")
                cursor.read_bytes(1)
                key = column | row << column_bits if self._byte_order == "<" else column << 64 - column_bits | row
                strings[key] = _decode_string(cursor.read_bytes(cursor.read_integer("I")))
        return strings

    def _read_tagged_header(self, cursor: _Cursor) -> list[str]:
        """Read up to the first row. Return the name of each column's value labels."""
        is_unicode, count_code = self._release > 117, "I" if self._release in (119, 121) else "H"
        cursor.read_bytes(len(b"<stata_dta><header><release>118</release><byteorder>LSF</byteorder><K>"))
        count = cursor.read_integer(count_code)
        cursor.skip_tags(b"</K><N>")
        self.row_count = cursor.read_integer("Q" if is_unicode else "I")
        cursor.skip_tags(b"</N><label>")
        cursor.read_bytes(cursor.read_integer("H" if is_unicode else "B"))
        cursor.skip_tags(b"</label><timestamp>")
        cursor.read_bytes(cursor.read_integer("B"))
        cursor.skip_tags(b"</timestamp></header><map>")
        section_offsets = cursor.read_integers("Q", 14)
        cursor.skip_tags(b"</map><variable_types>")
        types = dict(zip(range(65_530, 65_524, -1), (*_NUMERIC_TYPES, _ALIAS), strict=True)) | {32_768: _LONG_STRING}
        self._types = [types.get(code, f"S{code}") for code in cursor.read_integers("H", count)]
        cursor.skip_tags(b"</variable_types><varnames>")
        self.headers = cursor.read_strings(129 if is_unicode else 33, count)
        cursor.skip_tags(b"</varnames><sortlist>")
        cursor.read_integers(count_code, count + 1)
        cursor.skip_tags(b"</sortlist><formats>")
        self.display_formats = cursor.read_strings(57 if is_unicode else 49, count)
        cursor.skip_tags(b"</formats><value_label_names>")
        label_names = cursor.read_strings(129 if is_unicode else 33, count)
        cursor.skip_tags(b"</value_label_names><variable_labels>")
        self.variable_labels = cursor.read_strings(321 if is_unicode else 81, count)
        cursor.file.seek(section_offsets[9])
        cursor.skip_tags(b"<data>")
        self._value_labels_offset = section_offsets[11]
        return label_names

    def _read_untagged_header(self, cursor: _Cursor) -> list[str]:
        """Read up to the first row. Return the name of each column's value labels."""
        release = self._release
        name_width, label_width = 33 if release >= 110 else 9, 81 if release >= 108 else 32
        cursor.read_bytes(4)
        count, self.row_count = cursor.read_integer("H"), cursor.read_integer("I")
        cursor.read_bytes(label_width + 18 * (release >= 105))
        types = dict(zip(range(251, 256) if release >= 111 else b"bilfd", _NUMERIC_TYPES, strict=True))
        self._types = [types.get(code, f"S{code - 127 * (release < 111)}") for code in cursor.read_bytes(count)]
        self.headers = cursor.read_strings(name_width, count)
        cursor.read_integers("H", count + 1)
        self.display_formats = cursor.read_strings(49 if release >= 114 else 12 if release >= 105 else 7, count)
        label_names = cursor.read_strings(name_width, count)
        self.variable_labels = cursor.read_strings(label_width, count)
        has_expansion_field = release >= 105
        while has_expansion_field:
            has_expansion_field = bool(cursor.read_integer("B"))
            cursor.read_bytes(cursor.read_integer("I" if release >= 110 else "H"))
        return label_names

    def _read_label_sets(self, cursor: _Cursor) -> Iterator[tuple[str, dict[Any, str]]]:
        release = self._release
        while cursor.file.tell() < cursor.size and (release < 117 or cursor.read_bytes(5) == b"<lbl>"):
            if release < 108:
                count, (name,) = cursor.read_integer("H"), cursor.read_strings(10, 1)
                yield name, dict(zip(cursor.read_integers("h", count), cursor.read_strings(8, count), strict=True))
                continue
            cursor.read_integer("I")
            (name,) = cursor.read_strings(3 + (129 if release > 117 else 33 if release >= 110 else 9), 1)
            count, text_size = cursor.read_integers("I", 2)
            offsets, codes = cursor.read_integers("I", count), cursor.read_integers("i", count)
            text = cursor.read_bytes(text_size) + b"\0"
            labels = (_decode_string(text[offset : text.index(0, offset)]) for offset in offsets)
            yield name, dict(zip(codes, labels, strict=True))
            cursor.skip_tags(b"</lbl>" * (release >= 117))


def _decode_string(field: bytes) -> str:
    """Before release 118 a file does not declare its encoding, and later files may hold untranslated text."""
    return decode_utf8_or_cp1252(field.partition(b"\0")[0])
