"""Designs of main effects."""

from collections.abc import Sequence

from dagwright.models.design.bases import Basis, IndicatorBasis, LinearBasis
from dagwright.models.design.design import Design
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Dataset

_MAX_ORDINARY_LEVELS = 12


def find_small_group_controls(rows: Dataset, controls: Sequence[str], min_group_size: float) -> list[str]:
    """The controls with many levels of under `size` cases on average, as twins or matched sets.

    A logit with a parameter for each is biased however many there are (Neyman and Scott 1948).
    """
    fewest_levels = max(_MAX_ORDINARY_LEVELS, rows.n / min_group_size)
    return [name for name in controls if len(rows.columns[name].levels) > fewest_levels]


def build_main_effect(column: Column, origin: float = 0.0) -> Basis:
    return LinearBasis(column, origin) if column.kind == "number" else IndicatorBasis(column)


def build_main_effects_design(rows: Dataset, names: Sequence[str], last_variables: Sequence[str] = ()) -> Design:
    return Design.from_terms(
        rows, [(build_main_effect(rows.columns[name]),) for name in names], last_variables=last_variables
    )
