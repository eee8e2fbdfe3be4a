"""The interventions that are compared: exposure levels, each with the mediators held fixed."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from dagwright.effects.specification.reference_level import find_reference_index
from dagwright.errors import DagwrightError, DataError, format_list
from dagwright.models.design.quantile_sketch import compute_quantile_sketches
from dagwright.spelling import format_option
from dagwright.tables.columns import Column, Level
from dagwright.tables.dataset import Dataset

MAX_ARM_COUNT = 200


@dataclass(frozen=True)
class Arm:
    intervention: Mapping[str, float]
    """For each exposure and held mediator: a number, or the index of a level."""
    exposure: Any
    """The exposure's level as labelled in the data; a tuple for several, and None for a slope."""
    holding: Mapping[str, Level]


@dataclass(frozen=True)
class Arms:
    arms: tuple[Arm, ...]
    contrast_pairs: tuple[tuple[int, int], ...]
    """The reference arm and the compared arm of each contrast. Empty if each arm is a slope."""


def build_arms(
    rows: Dataset,
    exposures: Sequence[str],
    contrast: Sequence[Any] | None,
    holding: Mapping[str, Any],
    target: str = "all",
) -> Arms:
    """Cross the exposure's levels with each combination of held values."""
    columns = [rows.columns[name] for name in exposures]
    for column in columns:
        if len(column.levels) == 1 or (column.kind == "number" and column.low == column.high):
            value = column.levels[0] if column.levels else column.low
            raise DataError(
                f"The exposure {column.name} is {value} in every row in use, so there is nothing to compare."
            )
    levels = _resolve_exposure_levels(columns, contrast, target)
    held_values = [_resolve_held_values(rows, name, values) for name, values in holding.items()]
    if (arm_count := max(len(levels), 1) * math.prod(map(len, held_values))) > MAX_ARM_COUNT:
        raise DataError(
            f"The query has {arm_count:,} combinations of {format_list([*exposures, *holding])}; the "
            f"limit is {MAX_ARM_COUNT}. Give a contrast, or check that the column is not an identifier."
        )
    arms: list[Arm] = []
    pairs: list[tuple[int, int]] = []
    for values in product(*held_values):
        held_intervention = dict(zip(holding, values, strict=True))
        held_labels = {name: _decode_value(rows.columns[name], value) for name, value in held_intervention.items()}
        pairs += [(len(arms), len(arms) + k) for k in range(1, len(levels))]
        for level in levels:
            labels = tuple(map(_decode_value, columns, level))
            intervention = dict(zip(exposures, level, strict=True)) | held_intervention
            arms.append(Arm(intervention, labels[0] if len(labels) == 1 else labels, held_labels))
        if not levels:
            arms.append(Arm(held_intervention, None, held_labels))
    return Arms(tuple(arms), tuple(pairs))


def encode_value(column: Column, user_value: Any) -> float:
    """Encode `user_value` as blocks store it: a number, or a level index."""
    if column.kind != "number":
        return column.get_level_index(user_value)
    try:
        number = float(user_value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise DataError(f"{column.name} is numeric, so it cannot be set to {user_value!r}.")
    return number


def _resolve_exposure_levels(
    columns: Sequence[Column], contrast: Sequence[Any] | None, target: str
) -> list[tuple[float, ...]]:
    if contrast is not None:
        sides = [side if isinstance(side, list | tuple) else [side] * len(columns) for side in contrast]
        if any(len(side) != len(columns) for side in sides):
            raise DagwrightError(f"Each side of the contrast needs {len(columns)} value(s), one for each exposure.")
        levels = [tuple(map(encode_value, columns, side)) for side in sides]
        if levels[0] == levels[1]:
            raise DagwrightError(f"The contrast compares {contrast[0]!r} with itself.")
        return levels
    if len(columns) > 1 and any(column.kind != "binary" for column in columns):
        raise DagwrightError(
            f"With several exposures, give {format_option('contrast')} a reference and a level, where each "
            "is one value for all the exposures or a tuple with a value for each."
        )
    return list(zip(*(_order_levels(column, target) for column in columns), strict=True))


def _order_levels(column: Column, target: str) -> list[int]:
    """Return the level indices, reference first. It must be the untreated level if `target` depends on that."""
    indices = list(range(len(column.levels)))
    if indices and (target == "untreated" or (target == "treated" and column.kind == "binary")):
        indices.insert(0, indices.pop(find_reference_index(column.name, column.levels, column.values, target)))
    return indices


def _resolve_held_values(rows: Dataset, name: str, values: Any) -> list[float]:
    """With no value given, use every level of a discrete mediator, or the quartiles."""
    column = rows.columns[name]
    if values is not None:
        value_list = [values] if isinstance(values, str) or not hasattr(values, "__iter__") else values
        if encoded := list(dict.fromkeys(encode_value(column, value) for value in value_list)):
            return encoded
    if column.kind != "number":
        return list(range(len(column.levels)))
    sketch = compute_quantile_sketches(rows, [name])[name]
    decimals = 1 - math.floor(math.log10(sketch.sd))
    quartiles = sketch.compute_quantiles([0.25, 0.5, 0.75]).round(decimals).clip(column.low, column.high)
    return list(dict.fromkeys(quartiles.tolist()))


def _decode_value(column: Column, value: float) -> Level:
    if column.kind != "number":
        return column.levels[int(value)]
    return int(value) if float(value).is_integer() else value
