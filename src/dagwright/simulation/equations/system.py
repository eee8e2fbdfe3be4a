"""A validated system of equations, solved one block of units at a time."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from dagwright.diagram.edges import NodePair
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import DagwrightError, DiagramError, NotSupportedError, format_list, format_suggestions
from dagwright.simulation.equations.base import (
    ConstantEquation,
    ContinuousEquation,
    Equation,
    NoiseKind,
    ValueArray,
    VariableValues,
    find_event_level,
    to_level,
)
from dagwright.simulation.equations.noise import NoiseGenerator, NoiseModel
from dagwright.spelling import format_option
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Array

MAX_BLOCK_SIZE = 65_536
MAX_BLOCK_CELLS = 2**23
NO_NOISE = np.empty(0)


@dataclass(frozen=True, eq=False)
class EquationSystem:
    """Its variables are the diagram's columns; most nodes have one, of their own name."""

    diagram: Diagram
    columns: Mapping[str, tuple[str, ...]]
    """The variables of each node."""
    equations: Mapping[str, Equation]
    """In topological order."""
    noise_model: NoiseModel
    selection_values: Mapping[str, Level]
    """The values that a unit must have to be selected into the sample."""
    associations: frozenset[NodePair] = frozenset()
    """(input, variable) pairs within a fitted node, which reproduce an association and are not causal."""
    collinear_groups: frozenset[frozenset[str]] = frozenset()
    """Groups of parents that are collinear in the fitted data, so their separate effects are not identified."""
    _inferred_levels: dict[str, tuple[Level, ...] | None] = field(default_factory=dict, init=False)

    @cached_property
    def measured_variables(self) -> tuple[str, ...]:
        latent_variables = {name for node in self.diagram.latent for name in self.columns[node]}
        return tuple(name for name in self.equations if name not in latent_variables)

    @cached_property
    def node_by_variable(self) -> Mapping[str, str]:
        return {name: node for node, names in self.columns.items() for name in names}

    @property
    def block_size(self) -> int:
        """The number of units held in memory at once."""
        return max(256, min(MAX_BLOCK_SIZE, MAX_BLOCK_CELLS // len(self.equations)))

    def resolve_variable(self, name: str) -> str:
        """Resolve a name that must denote one variable: a column, or a node that has one column."""
        variables = self.resolve_variables([name])
        if len(variables) > 1:
            raise DiagramError(f"{name} has several columns. Name one: {format_list(variables, 'or')}.")
        return variables[0]

    def resolve_variables(self, names: Names) -> tuple[str, ...]:
        """Resolve names of columns or nodes; a node expands to all of its columns."""
        variables: list[str] = []
        for name in [names] if isinstance(names, str) else names:
            if name not in self.equations and name not in self.columns:
                suggestions = format_suggestions(str(name), [*self.equations, *self.columns])
                raise DiagramError(f"The model has no variable {name!r}.{suggestions}")
            variables += [name] if name in self.equations else self.columns[name]
        return tuple(dict.fromkeys(variables))

    def resolve_role(self, name: str | None, role: str) -> str:
        """The named variable, or else the one node that the diagram marks with the role."""
        role_nodes = self.diagram.exposures if role == "exposure" else self.diagram.outcomes
        if name is None and len(role_nodes) != 1:
            raise DiagramError(f"Name the {role}, or mark one node [{role}] in the diagram.")
        return self.resolve_variable(role_nodes[0] if name is None else name)

    def validate_assignments(self, values: Mapping[str, Any] | None) -> dict[str, Level]:
        """Check `{variable: value}` against each variable's type and levels."""
        if not isinstance(values, Mapping | None):
            raise DagwrightError(f"Give values by name, such as {{'x': 1}}, not as {values!r}.")
        assignments = {}
        for input_name, input_value in (values or {}).items():
            name = self.resolve_variable(input_name)
            value, equation = to_level(input_value, f"The value of {name}"), self.equations[name]
            levels = self.get_levels(name) if self.is_text(name) else equation.levels
            levels = None if isinstance(equation, ConstantEquation) else levels
            if levels is not None and value not in levels:
                raise DagwrightError(f"{name} is never {input_value!r}. It is {format_list(map(repr, levels), 'or')}.")
            if levels is None and isinstance(value, str) != self.is_text(name):
                kind = "a number" if isinstance(value, str) else "text"
                raise DagwrightError(f"{name} is {kind}, so it cannot be {input_value!r}.")
            assignments[name] = value if levels is None else levels[levels.index(value)]
        return assignments

    def is_text(self, name: str) -> bool:
        levels = self.get_levels(name)
        return levels is not None and isinstance(levels[0], str)

    def get_levels(self, name: str) -> tuple[Level, ...] | None:
        """Return a discrete variable's levels. A function counts as discrete if a trial sample is text or 0/1."""
        equation = self.equations[name]
        if equation.levels is not None or isinstance(equation, ContinuousEquation):
            return equation.levels
        if name not in self._inferred_levels:
            subsystem = self.restrict_to_ancestors([name])
            size = subsystem.block_size
            values = subsystem.solve_equations(subsystem.create_noise_generator(0).draw_noise(size), size)[name]
            is_binary = np.isin(values.data, (0, 1)).all()
            self._inferred_levels[name] = values.labels or ((0, 1) if is_binary else None)
        return self._inferred_levels[name]

    def resolve_event(self, name: str, event: Any = None) -> Level | None:
        """Return the level whose probability is used as the mean of `name`, or None to average its values."""
        if event is not None:
            return self.validate_assignments({name: event})[name]
        if not self.is_text(name):
            return None
        levels = self.get_levels(name) or ()
        if len(levels) > 2:
            option = format_option("event")
            raise DagwrightError(f"{name} has the levels {format_list(map(repr, levels))}. Choose one with {option}.")
        return find_event_level(levels) or levels[-1]

    def require_valid_intervention(self, changed: Collection[str], held: Collection[str] = ()) -> None:
        """Reject an intervention that would propagate through a non-causal association or a collinear fit."""
        for group in sorted(self.collinear_groups, key=sorted):
            if not group.isdisjoint(changed) or 0 < len(group.intersection(held)) < len(group):
                raise NotSupportedError(
                    f"In the data that were fitted, {format_list(sorted(group))} are collinear, so the "
                    "effect of changing one of them is not identified."
                )
        for name in changed:
            associated_names = {target for source, target in self.associations if source == name} - {*changed, *held}
            if associated_names:
                raise NotSupportedError(
                    f"The diagram does not say whether {name} causes {format_list(sorted(associated_names), 'or')}"
                    ", in the same node. Set or hold those too, or give each column its own node."
                )

    def restrict_to_ancestors(self, names: Iterable[str], cut: Collection[str] = ()) -> "EquationSystem":
        """Return the subsystem of `names` and their ancestors, ignoring edges out of `cut`."""
        ancestors = set(names)
        for name in reversed(list(self.equations)):
            if name in ancestors:
                ancestors.update(n for n in self.equations[name].inputs if n not in cut)
        return replace(self, equations={k: e for k, e in self.equations.items() if k in ancestors})

    def find_descendants(self, names: Iterable[str]) -> set[str]:
        """Return `names` and all their descendants."""
        descendants = set(names)
        for name, equation in self.equations.items():
            if not descendants.isdisjoint(equation.inputs):
                descendants.add(name)
        return descendants

    def create_noise_generator(self, seed: int) -> NoiseGenerator:
        kinds = {name: e.noise_kind for name, e in self.equations.items() if e.noise_kind}
        return NoiseGenerator(self.noise_model, kinds, seed)

    def draw_independent_uniforms(self, seed: int, size: int) -> dict[str, Array]:
        kinds: dict[str, NoiseKind] = dict.fromkeys(self.equations, "uniform")
        return NoiseGenerator(NoiseModel.from_correlations({}), kinds, seed).draw_noise(size)

    def solve_equations(self, noise: Mapping[str, Array], size: int) -> dict[str, ValueArray]:
        return self.recompute_variables({}, self.equations, noise, size)

    def apply_intervention(
        self, factual: VariableValues, noise: Mapping[str, Array], changes: Mapping[str, Level | ValueArray]
    ) -> dict[str, ValueArray]:
        """Return the values of the same units, with the same `noise`, under the intervention `changes`."""
        size = len(next(iter(factual.values())).data)
        variable_values = dict(factual) | {
            name: value if isinstance(value, ValueArray) else ValueArray.from_constant(value, size)
            for name, value in changes.items()
        }
        return self.recompute_variables(variable_values, self.find_descendants(changes) - set(changes), noise, size)

    def evaluate_equation(self, name: str, variable_values: VariableValues, noise: Array, size: int) -> ValueArray:
        with annotate_equation_errors(name), np.errstate(all="ignore"):
            values = self.equations[name].compute_values(variable_values, noise, size)
            if values.data.dtype.kind == "f" and not np.isfinite(values.data).all():
                raise DagwrightError("It returned a value that is infinite or not a number.")
        return values

    def recompute_variables(
        self, variable_values: dict[str, ValueArray], names: Collection[str], noise: Mapping[str, Array], size: int
    ) -> dict[str, ValueArray]:
        """Recompute the variables in `names`, updating `variable_values` in place."""
        for name in self.equations:
            if name in names:
                variable_values[name] = self.evaluate_equation(name, variable_values, noise.get(name, NO_NOISE), size)
        return variable_values


@contextmanager
def annotate_equation_errors(name: str) -> Iterator[None]:
    """Prefix the message of a `DagwrightError` with the variable `name`."""
    try:
        yield
    except DagwrightError as error:
        raise type(error)(f"In the equation for {name}: {error}") from error.__cause__
