"""The note on the inferred type of each column."""

from collections.abc import Sequence

from dagwright.present.describe import view
from dagwright.present.document import Document, Paragraph
from dagwright.tables.columns import Column


@view.register
def describe_column(result: Column) -> Document:
    return [build_column_note([result])]


def build_column_note(columns: Sequence[Column]) -> Paragraph:
    names_by_type: dict[str, list[str]] = {"Numbers": [], "Binary": [], "Categories": []}
    for column in columns:
        if column.kind == "number":
            names_by_type["Numbers"].append(column.name)
        elif column.kind == "binary":
            names_by_type["Binary"].append(f"{column.name} ({column.event} against {column.levels[0]})")
        else:
            names_by_type["Categories"].append(f"{column.name} ({column.format_levels(max_items=6)})")
    parts = (f"{kind}: {', '.join(names)}." for kind, names in names_by_type.items() if names)
    return Paragraph(" ".join(["Columns as read.", *parts]), "note")
