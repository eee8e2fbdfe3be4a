"""An effect query, validated against a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dagwright.effects.specification.reference_level import find_reference_index
from dagwright.errors import DagwrightError, format_list
from dagwright.simulation.equations.base import find_event_level
from dagwright.simulation.equations.system import EquationSystem
from dagwright.spelling import format_option
from dagwright.tables.columns import Level


@dataclass(frozen=True)
class TrueEffectQuery:
    exposure: str
    outcome: str
    contrast: tuple[Level, Level] | None
    event: Level | None
    holding: Mapping[str, Level | None]
    """A mediator's value, or None for its natural value under the reference exposure."""

    @property
    def natural_mediators(self) -> list[str]:
        return [name for name, value in self.holding.items() if value is None]

    @property
    def controlled_mediators(self) -> dict[str, Level]:
        return {name: value for name, value in self.holding.items() if value is not None}


def validate_query(
    system: EquationSystem,
    exposure: str | None,
    outcome: str | None,
    contrast: Any = None,
    holding: Any = None,
    event: Any = None,
    target: str = "all",
) -> TrueEffectQuery:
    x, y = system.resolve_role(exposure, "exposure"), system.resolve_role(outcome, "outcome")
    held_values: dict[str, Level | None] = (
        dict(system.validate_assignments(holding))
        if isinstance(holding, Mapping)
        else dict.fromkeys(system.resolve_variables(holding or ()))
    )
    if x == y or x in held_values or y in held_values:
        raise DagwrightError("The exposure, the outcome and the variables held fixed must all differ.")
    system.require_valid_intervention([x], held_values)
    system.require_valid_intervention([n for n, v in held_values.items() if v is not None], [x, *held_values])
    return TrueEffectQuery(
        x, y, _resolve_contrast(system, x, contrast, target), system.resolve_event(y, event), held_values
    )


def _resolve_contrast(system: EquationSystem, exposure: str, contrast: Any, target: str) -> tuple[Level, Level] | None:
    if contrast is not None:
        if not isinstance(contrast, tuple | list) or len(contrast) != 2 or contrast[0] == contrast[1]:
            raise DagwrightError(f"The contrast must be two different values, (reference, level), not {contrast!r}.")
        reference, level = (system.validate_assignments({exposure: value})[exposure] for value in contrast)
        return reference, level
    levels = system.get_levels(exposure)
    if levels is None:
        return None
    if len(levels) != 2:
        remedy = f"Choose two values, reference first, with {format_option('contrast')}."
        raise DagwrightError(f"{exposure} is {format_list(map(repr, levels), 'or')}. {remedy}")
    if target in ("treated", "untreated"):
        codes = [float(level) for level in levels if not isinstance(level, str)]
        reference_index = find_reference_index(exposure, levels, codes if len(codes) == 2 else None, target)
        return levels[reference_index], levels[1 - reference_index]
    return (levels[1], levels[0]) if find_event_level(levels) == levels[0] else (levels[0], levels[1])
