"""The definition of a positivity violation, and the description of empty cells."""

from collections.abc import Sequence

import numpy as np

from dagwright.models.fitting.separation import CellCounts

MIN_RELATIVE_PROPENSITY = 1 / 50
"""A row violates positivity if its propensity score is below this fraction of the arm's prevalence."""
MAX_VIOLATION_FRACTION = 0.05


def describe_empty_cells(
    count_tables: Sequence[CellCounts], class_index: int, target_classes: Sequence[int]
) -> list[str]:
    """Describe the target population's cells without class `class_index`, in the first table that has any."""
    for table in count_tables:
        target_counts = table.counts[list(target_classes)].sum(axis=0) * (table.counts[class_index] == 0)
        cells = np.argsort(-target_counts, kind="stable")[: np.count_nonzero(target_counts)]
        if len(cells):
            descriptions = list(dict.fromkeys(map(table.cells.describe_cell, cells)))
            return [f"({description})" for description in descriptions] if len(table.cells.names) > 1 else descriptions
    return []
