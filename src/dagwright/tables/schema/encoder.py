"""Construction of the column descriptions and the block encoder from a table profile."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from dagwright.column_names import is_id_name
from dagwright.errors import DataError, format_list
from dagwright.tables.dataset import Block
from dagwright.tables.messages import format_read_option
from dagwright.tables.normalization import casefold_name, compute_level_keys
from dagwright.tables.parsing.dates import DATE_ORDERS, TWO_DIGIT_YEARS
from dagwright.tables.parsing.numerals import DECIMAL_STYLES
from dagwright.tables.parsing.text import DIGITS_AS_TEXT, ZERO_PADDED
from dagwright.tables.schema.inference import ColumnEncoder, build_cluster_encoder, check_level_limit, infer_column_type
from dagwright.tables.schema.profile import ColumnProfile, CompleteCases, TableProfile
from dagwright.tables.schema.request import ColumnRequest


@dataclass(frozen=True, eq=False)
class TableEncoder:
    column_encoders: Mapping[str, ColumnEncoder]
    cluster_encoder: ColumnEncoder | None

    def encode_block(self, complete_cases: CompleteCases) -> Block:
        values = {
            name: encoder.encode_column(complete_cases.columns[name]) for name, encoder in self.column_encoders.items()
        }
        clusters = (
            self.cluster_encoder.encode_column(complete_cases.cluster)
            if self.cluster_encoder and complete_cases.cluster
            else None
        )
        return Block(complete_cases.size, values, complete_cases.counts, complete_cases.weights, clusters)


def build_encoder(
    table_profile: TableProfile, request: ColumnRequest, origin: str | None, notes: tuple[str, ...]
) -> tuple[TableEncoder, dict[str, Any]]:
    """Return the encoder, and the fields common to every `Dataset`."""
    source = origin or "The data"
    if not table_profile.size:
        raise DataError(f"{source}: no rows are left. {_explain_empty_table(table_profile)}")
    columns, encoders = {}, {}
    all_notes = [*notes, *_describe_dropped_rows(table_profile, request)]
    for name, profile in table_profile.profiles.items():
        column, encoders[name] = infer_column_type(name, profile, request, source, table_profile.observation_count)
        columns[name] = (
            replace(column, missing=missing_count) if (missing_count := table_profile.missing_counts[name]) else column
        )
        all_notes += _generate_column_notes(name, profile, source, column.kind == "number", request)
        all_notes += _describe_case_variants(name, profile, is_private=column.has_private_levels())
    if table_profile.cluster:
        check_level_limit(table_profile.cluster, f"{source}, column {request.cluster!r}")
        all_notes += _describe_case_variants(str(request.cluster), table_profile.cluster, is_private=True)
    cluster_encoder, cluster_count = (
        build_cluster_encoder(table_profile.cluster) if table_profile.cluster else (None, 0)
    )
    return TableEncoder(encoders, cluster_encoder), {
        "columns": columns,
        "n": table_profile.observation_count,
        "size": table_profile.size,
        "clusters": cluster_count,
        "weighted": request.weights is not None,
        "dropped": table_profile.dropped_count,
        "notes": tuple(all_notes),
    }


def _format_missing_counts(missing: Mapping[str, int]) -> str:
    ranked = sorted((-count, name) for name, count in missing.items() if count)
    return format_list(f"{name} ({-count:,})" for count, name in ranked)


def _explain_empty_table(table_profile: TableProfile) -> str:
    if table_profile.dropped_count:
        return f"Every row has a missing value in {_format_missing_counts(table_profile.missing_counts)}."
    return "There are none, or all have a count or weight of 0."


def _describe_dropped_rows(table_profile: TableProfile, request: ColumnRequest) -> Iterator[str]:
    if table_profile.dropped_count:
        total_count = table_profile.observation_count + table_profile.dropped_count
        required_counts = {
            name: count for name, count in table_profile.missing_counts.items() if name not in request.incomplete
        }
        yield (
            f"{table_profile.observation_count:,} of {total_count:,} rows were used; {table_profile.dropped_count:,} "
            f"{'was' if table_profile.dropped_count == 1 else 'were'} left out for missing values in "
            f"{_format_missing_counts(required_counts)}."
        )


def _generate_column_notes(
    name: str, profile: ColumnProfile, source: str, is_number: bool, request: ColumnRequest
) -> Iterator[str]:
    styles = profile.metadata.styles
    for exclusive_styles, option in ((DECIMAL_STYLES, "decimal"), (DATE_ORDERS, "dates")):
        if len(mixed_styles := [style for style in exclusive_styles.values() if style in styles]) > 1:
            raise DataError(
                f"{source}, column {name!r} mixes two formats, {format_list(mixed_styles)}. "
                f"Use one format, or specify it, as in {format_read_option(option, next(iter(exclusive_styles)))}."
            )
    if "%" in styles:
        yield f"{name} has percent signs, and is read in percentage points: 12% is 12."
    if profile.metadata.unit == "date" and is_number:
        year_note = " Two-digit years are read as 1930 to 2029." * (TWO_DIGIT_YEARS in styles)
        yield f"{name} holds dates, and is read as a number of days.{year_note}"
    elif request.parse_options.is_real_column(name):
        pass
    elif is_number and is_id_name(name):
        yield f"{name} is read as a number. If it identifies groups, write C({name})."
    elif is_number and styles & {DIGITS_AS_TEXT, ZERO_PADDED}:
        format_description = "with leading zeros" if ZERO_PADDED in styles else "as text"
        yield f"{name} is written {format_description} and read as a number. If it is a code, write C({name})."
    elif profile.is_text and ZERO_PADDED in styles and name not in request.categorical:
        yield (
            f"{name} is written with leading zeros, and is read as categorical. If it is a quantity, use "
            f"{format_read_option('real', name)}."
        )
    elif 0 < profile.string_counts.total() < profile.nonmissing_count and not profile.metadata.discrete:
        yield f"{name} holds both numbers and text, and is read as categorical."
    if non_answers := profile.metadata.non_answers:
        labels = format_list(f"{code:g} ({label!r})" for label, code in non_answers.items())
        yield (
            f"In {name}, {labels} {'is' if len(non_answers) == 1 else 'are'} read as missing. To use every code as "
            f"data, use {format_read_option('real', name)}."
        )


def _describe_case_variants(name: str, profile: ColumnProfile, is_private: bool) -> Iterator[str]:
    first_label_by_key: dict[str, str] = {}
    for label in sorted(profile.string_counts):
        if (variant := first_label_by_key.setdefault(casefold_name(label), label)) != label:
            keys = compute_level_keys(profile.string_counts)
            treatment = "read as one" if keys[label] == keys[variant] else "kept distinct, as it has many levels"
            example = "" if is_private else f" ({variant}, {label})"
            yield f"In {name}, labels that differ only in case{example} are {treatment}."
            return
