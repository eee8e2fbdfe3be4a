"""Covariates, by the level at which they vary: the unit, the unit and period, or the observation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from dagwright.effects.estimators.did.panel import MAX_CELL_COUNT, Panel, find_group_values
from dagwright.errors import DataError, NotSupportedError
from dagwright.tables.dataset import Array

MAX_COLUMN_COUNT = 300


@dataclass(frozen=True, eq=False, kw_only=True)
class Covariates:
    """Columns are standardised, and a category has an indicator for each level but the first."""

    unit_columns: Array
    """Of shape (column_count, unit_count)."""
    cell_columns: list[Array]
    row_columns: list[Array]
    """Those that vary within cells, as the ages of people in a state do."""
    varying_columns: list[Array]
    """The row values of every column that varies within units."""
    varying_names: tuple[str, ...]
    row_names: tuple[str, ...]

    @classmethod
    def from_panel(cls, panel: Panel, names: Sequence[str], history_names: Collection[str]) -> "Covariates":
        """A time-varying covariate in `history_names` enters with its value in every period."""
        column_count = sum(max(len(panel.rows.columns[name].levels) - 1, 1) for name in names)
        if column_count > MAX_COLUMN_COUNT or column_count * panel.block.size > 8 * MAX_CELL_COUNT:
            raise DataError(
                f"The covariates make {column_count:,} columns of {panel.block.size:,} rows. The limit is "
                f"{MAX_COLUMN_COUNT} columns and {8 * MAX_CELL_COUNT:,} values. Merge the levels of a category."
            )
        unit_columns: list[Array] = []
        cell_columns: list[Array] = []
        row_columns: list[Array] = []
        varying_columns: list[Array] = []
        varying_names, row_names = [], []
        for name in names:
            values, level_count = panel.block.values[name], len(panel.rows.columns[name].levels)
            if (unit_values := panel.find_unit_values(values)) is not None:
                unit_columns += _encode_values(unit_values, level_count)
                continue
            varying_columns += (columns := _encode_values(values, level_count))
            varying_names.append(name)
            if (
                panel.is_cross_section
                and find_group_values(panel.cell_indices, values, panel.cell_weights.size) is None
            ):
                row_columns += columns
                row_names.append(name)
            elif name not in history_names:
                cell_columns += map(panel.average_cells, columns)
            elif panel.cell_weights.all():
                unit_columns += [period_values for column in columns for period_values in panel.average_cells(column)]
            else:
                raise NotSupportedError(
                    f"{name} changes over time and stands between the exposure and an unmeasured confounder, so its "
                    "whole history must be adjusted for. That needs every unit in every period. Use a balanced panel."
                )
        return cls(
            unit_columns=np.reshape(unit_columns, (-1, panel.shape[1])),
            cell_columns=cell_columns,
            row_columns=row_columns,
            varying_columns=varying_columns,
            varying_names=tuple(varying_names),
            row_names=tuple(row_names),
        )

    def build_design(self, units: Array, base: int, period: int) -> Array:
        """Return the unit-level columns, and each cell-level one at both periods."""
        design = self.unit_columns.take(units, axis=1)
        columns = [cells[index].take(units) for cells in self.cell_columns for index in (base, period)]
        return np.vstack([design, *columns]) if columns else design


def _encode_values(values: Array, level_count: int) -> list[Array]:
    if level_count:
        return [(values == level).astype(float) for level in range(1, level_count)]
    return [(values - values.mean()) / (values.std() or 1)]


@dataclass(frozen=True, eq=False)
class CompositionModel:
    """For each period, the regression of the outcome on observation-level covariates within untreated cells."""

    outcome: Array
    """Each row's outcome less its covariates' contribution."""
    cell_means: Array
    """The covariates' means, of shape (period_count, unit_count, column_count)."""
    influence: Array
    """Each row's influence on the coefficients of its own period, of shape (row_count, column_count)."""

    @classmethod
    def fit(cls, panel: Panel, columns: Sequence[Array]) -> "CompositionModel":
        design = np.stack([*columns, panel.outcome], axis=1)
        means = np.stack([panel.average_cells(column) for column in design.T], axis=2)
        outcome, influence = panel.outcome.copy(), np.zeros((panel.block.size, len(columns)))
        weights = panel.row_weights * (panel.periods < panel.first_treated[panel.units])
        boundaries = np.cumsum(np.bincount(panel.periods, minlength=panel.shape[0]))[:-1]
        for period, rows in enumerate(np.split(np.argsort(panel.periods, kind="stable"), boundaries)):
            centred = design[rows] - means[period, panel.units[rows]]
            weighted = centred[:, :-1] * weights[rows, None]
            projection = weighted @ np.linalg.pinv(weighted.T @ centred[:, :-1], rcond=1e-10, hermitian=True)
            coefficients = centred[:, -1] @ projection
            influence[rows] = projection * (centred[:, -1] - centred[:, :-1] @ coefficients)[:, None]
            outcome[rows] -= design[rows, :-1] @ coefficients
        return cls(outcome, means[:, :, :-1], influence)
