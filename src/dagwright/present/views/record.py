"""The default view of a small result: one table row of its fields."""

from dagwright.present.describe import view
from dagwright.present.document import Document, Table
from dagwright.result import Result


@view.register
def describe_record(result: Result) -> Document:
    fields = result.to_dict()
    cells = [v if isinstance(v, int | float | None) else str(v) for v in fields.values()]
    return [Table(list(fields), [cells])]
