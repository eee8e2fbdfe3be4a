"""Stata, SPSS and SAS files."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from dagwright.tables.backends.partitions import LocalPartitions, Partitions
from dagwright.tables.backends.streaming import PartitionedTable
from dagwright.tables.backends.table import Table
from dagwright.tables.io.readstat import ReadstatFile
from dagwright.tables.io.source import FileSource, wrap_parse_errors
from dagwright.tables.io.stata import StataFile
from dagwright.tables.io.value_labels import label_values
from dagwright.tables.normalization import casefold_name
from dagwright.tables.parsing.frames import Frame
from dagwright.tables.parsing.raw_column import CellError, ColumnMetadata, RawColumn

_FORMAT_NAMES = {"dta": "Stata", "sav": "SPSS", "por": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}
_EPOCH_1582, _EPOCH_1960, _YEAR_1, _YEAR_10000 = -141_428, -3_653, -719_162, 2_932_897
"""In days since 1970."""
# Display format -> stored units per day, and the epoch, which is None for a duration or a time of day.
_TIME_FORMATS: dict[str, dict[str, tuple[int, int | None]]] = {
    "Stata": {
        r"%-?t[cC][Hh][HhMmSsAaPp:._]*$": (86_400_000, None),
        r"%-?t[cC]": (86_400_000, _EPOCH_1960),
        r"%-?t?d": (1, _EPOCH_1960),
    },
    "SPSS": {r"[DM]?TIME": (86_400, None), r"[AEJS]?DATE|YMDHMS|QYR|MOYR|WKYR": (86_400, _EPOCH_1582)},
    "SAS": {
        r"(TIME|TIMEAMPM|TOD|HHMM|MMSS|HOUR|(B|E|IS)8601TM)[\d.]*$": (86_400, None),
        r"(DATETIME|DATEAMPM|MDYAMPM|DTDATE|NLDATM|(B|E|IS)8601D[TNZ])[\d.]*$": (86_400, _EPOCH_1960),
        r"((DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(NL)?DATE|(WEEK|WORD)DAT[EX]|MONYY|(B|E|IS)8601DA)[\d.]*$": (1, _EPOCH_1960),
    },
}


def open_table(source: FileSource, reader: str) -> Table:
    program = _FORMAT_NAMES[reader]
    wrap_errors = partial(wrap_parse_errors, source.origin, f"a {program} file")
    with wrap_errors():
        file = StataFile(source.path) if reader == "dta" else ReadstatFile(source, reader)
    columns: dict[int, Any] = {}

    def get_column(index: int) -> Any:
        values, display_format = columns[index], file.display_formats[index]
        for pattern, (units_per_day, epoch) in _TIME_FORMATS[program].items():
            if re.match(pattern, display_format) and str not in set(map(type, values)):
                return _convert_times(np.array(values, np.float64), units_per_day, epoch, display_format)
        if not (labels := file.value_labels[index]):
            return values
        return label_values(values, labels, source.parse_options.resolve_for_column(file.headers[index]))

    def load_frames(column_indices: Mapping[str, int]) -> Partitions[Frame]:
        if (indices := set(column_indices.values())) - columns.keys() or not columns:
            indices |= {index for index, name in enumerate(file.headers) if casefold_name(name) in source.expected}
            with wrap_errors():
                columns.update(file.read_columns(indices - columns.keys() or {0}))
        size = len(next(iter(columns.values())))
        frame = Frame(size, get_column, source.parse_options, source.origin)
        return LocalPartitions(lambda task: [frame])

    return PartitionedTable(headers=file.headers, origin=source.origin, content=source.paths, frame_loader=load_frames)


def _convert_times(stored: Any, units_per_day: int, epoch: int | None, display_format: str) -> RawColumn:
    """Return durations as days, and dates as days since 1970."""
    if epoch is None:
        return RawColumn(stored / units_per_day, unlabelled=RawColumn(stored))
    days = (stored + epoch * units_per_day) / units_per_day
    for row in np.flatnonzero((days < _YEAR_1) | (days >= _YEAR_10000))[:1].tolist():
        raise CellError(
            row,
            f"under the format {display_format}, {stored[row]:.15g} is a date outside the years 1 to 9999. "
            "Correct the value or the format, or set the value to missing.",
        )
    return RawColumn(days, metadata=ColumnMetadata("date"), unlabelled=RawColumn(stored))
