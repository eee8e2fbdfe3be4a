"""Pre-exposure variables as placebo outcomes, on which a valid design finds no effect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError, format_list
from dagwright.tables.dataset import Array, InMemoryDataset


@dataclass(frozen=True, eq=False)
class PlaceboData:
    rows: InMemoryDataset | None
    """The estimate's own columns, and `names` with their missing values. None if there is nothing to test."""
    names: tuple[str, ...]
    notes: tuple[str, ...]

    @classmethod
    def from_nodes(
        cls, query: EffectQuery, spec: EstimationSpec, used_names: Sequence[str], nodes: Sequence[str]
    ) -> "PlaceboData":
        """Load the columns of `nodes`. One that is absent or unreadable gets a note, and stops no estimate."""
        columns = [column for node in nodes for column in query.diagram.columns(node) if column.name not in used_names]
        names = [column.name for column in columns if query.table.find_column(column.name)]
        untested, rows, notes = [column.name for column in columns if column.name not in names], None, []
        if names:
            categorical = [name for name in used_names if spec.columns[name].kind == "category"]
            categorical += [column.name for column in columns if column.categorical and column.name in names]
            categorical += query.table.find_key_columns(names, spec.sampling.cluster)
            try:
                rows = spec.sampling.load_dataset(
                    query.table,
                    [*used_names, *names],
                    categorical=categorical,
                    numeric=[name for name in used_names if spec.columns[name].kind == "number"],
                    incomplete=names,
                    identifiers=categorical,
                    events={} if query.options.event is None else {query.outcome: query.options.event},
                ).load_into_memory("The balance test")
            except DataError as error:
                names, notes = [], [f"Balance was not tested. {error}"]
        if rows:
            untested += [name for name in names if rows.columns[name].has_private_levels()]
        if untested:
            notes.append(f"Balance was not tested for {format_list(untested)}: not in the data, or an identifier.")
        return cls(rows, tuple(name for name in names if name not in untested), tuple(notes))

    def generate_variables(self) -> Iterator[tuple[str, Array]]:
        """Yield each number, and the indicator of each level, with its label. A missing value is NaN."""
        for name in self.names:
            assert self.rows is not None
            column, values = self.rows.columns[name], self.rows.block.values[name]
            if column.kind == "number":
                yield name, values
            for index in range(len(column.levels) <= 2, len(column.levels)):
                yield f"{name} = {column.levels[index]}", np.where(values < 0, np.nan, values == index)
