"""Queries that load their rows in another way, so that no estimator needs to know about missing values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

from dagwright.effects.missing.interface import Analysis
from dagwright.effects.specification.query import EffectQuery
from dagwright.tables.dataset import Dataset


class RowRequest(NamedTuple):
    """The arguments of `EffectQuery.load_rows`."""

    names: Sequence[str]
    coding: dict[str, Any]

    @property
    def censored(self) -> Sequence[str]:
        """The columns whose missing values the estimator handles itself."""
        return tuple(self.coding.get("incomplete", ()))


@dataclass(frozen=True, kw_only=True)
class RestrictedQuery(EffectQuery):
    required: tuple[str, ...] = ()
    """Columns, whether in the analysis or not, whose incomplete rows are left out."""

    @classmethod
    def from_query(cls, query: EffectQuery, **extra_fields: Any) -> Self:
        return cls(**_get_query_fields(query), required=getattr(query, "required", ()), **extra_fields)

    def get_source_query(self) -> EffectQuery:
        return EffectQuery(**_get_query_fields(self))

    def load_rows(self, names: Sequence[str], **coding: Any) -> Dataset:
        return self.load_incomplete_rows(RowRequest(names, coding))

    def load_incomplete_rows(
        self, request: RowRequest, incomplete: Iterable[str] = (), extra: Iterable[str] = ()
    ) -> Dataset:
        """Load the columns of `request` and `extra`, keeping the missing values of `incomplete`."""
        extra = [name for name in dict.fromkeys([*self.required, *extra]) if name not in request.names]
        declared = (column for node in self.get_nodes(extra) for column in self.diagram.columns(node))
        categorical = [column.name for column in declared if column.categorical and column.name in extra]
        categorical += [*request.coding.get("categorical", ()), *self.table.find_key_columns(extra)]
        incomplete = {*incomplete, *request.censored} - {*self.required}
        coding = request.coding | {"categorical": categorical, "incomplete": incomplete}
        return EffectQuery.load_rows(self, [*request.names, *extra], **coding)


def restrict_query(query: EffectQuery, required: Iterable[str]) -> RestrictedQuery:
    return RestrictedQuery(**_get_query_fields(query), required=tuple(required))


def find_row_request(analysis: Analysis, query: EffectQuery) -> RowRequest:
    """Run `analysis` up to its first load, which identifies the effect without fitting anything."""
    try:
        analysis(_DryRunQuery.from_query(query))
    except _LoadInterrupt as interrupt:
        request: RowRequest = interrupt.args[0]
        return request
    raise AssertionError("The analysis loaded no rows through EffectQuery.load_rows.")


class _LoadInterrupt(Exception):
    pass


@dataclass(frozen=True, kw_only=True)
class _DryRunQuery(RestrictedQuery):
    def load_rows(self, names: Sequence[str], **coding: Any) -> Dataset:
        raise _LoadInterrupt(RowRequest(list(dict.fromkeys(names)), coding))


def list_node_columns(query: EffectQuery, names: Iterable[str]) -> list[str]:
    """Return those of `names` that a node represents, unlike a follow-up time."""
    columns = set(query.get_columns(query.diagram.nodes))
    return [name for name in names if name in columns]


def _get_query_fields(query: EffectQuery) -> dict[str, Any]:
    return {field.name: getattr(query, field.name) for field in fields(EffectQuery)}
