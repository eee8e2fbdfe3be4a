"""The base class of results: JSON-ready data, tables and text display."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from types import ModuleType
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class")


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def result_dataclass(cls: type[_Class]) -> type[_Class]:
    """Declare a result: a frozen, keyword-only dataclass that keeps `Result`'s printing."""
    return dataclass(frozen=True, kw_only=True, repr=False)(cls)


class Result:
    """Base of every result. Its wording lives in `present.views`."""

    __slots__ = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the public fields and properties as JSON-ready values, keyed by their names."""
        names = [member.name for member in fields(self)]  # type: ignore[arg-type]
        for cls in type(self).__mro__:
            names += [name for name, member in vars(cls).items() if isinstance(member, property)]
        return {name: to_json_value(getattr(self, name)) for name in names if not name.startswith("_")}

    def to_frame(self, library: str = "polars") -> Any:
        """Return the main table as a polars or pandas data frame."""
        return _import_display().to_frame(self, library)

    def export(self, path: str | PathLike[str]) -> None:
        """Write the tables as Markdown, CSV, LaTeX, Word or HTML, by the file's suffix."""
        _import_display().export(self, path)

    def __repr__(self) -> str:
        return str(_import_display().to_text(self))

    def _repr_html_(self) -> str:
        return str(_import_display().to_html(self))

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> Any:
        return _import_display().to_bundle(self)


def to_json_value(value: Any) -> Any:
    """Convert results, mappings and sequences to JSON values; non-finite numbers are None."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, tuple | list):
        return [to_json_value(item) for item in value]
    return value


def _import_display() -> ModuleType:
    import dagwright.present.display as display

    return display
