"""The public structural causal model: sampling, interventions and exact queries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import polars as pl

from dagwright.diagram.edges import NodePair
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import DagwrightError
from dagwright.files import FilePath
from dagwright.result import Result
from dagwright.simulation import counterfactual, sampling, true_effect, writing
from dagwright.simulation.equations.assembly import Equations, build_system, replace_equations
from dagwright.simulation.equations.attributes import read_equation_spec
from dagwright.simulation.equations.base import ConstantEquation, Equation
from dagwright.simulation.equations.probability_table import ProbabilityTable
from dagwright.simulation.equations.system import EquationSystem
from dagwright.simulation.exact import elimination, moments
from dagwright.simulation.query import validate_query
from dagwright.spelling import format_option
from dagwright.tables.columns import Level

Assignments = Mapping[str, Any]


@dataclass(frozen=True, repr=False, init=False, eq=False)
class StructuralModel(Result):
    """X = f(parents, error) for each variable of a diagram. Methods return new models.

    An equation is a `Linear`, `Logistic`, `Probit`, `ProbabilityTable`, or a function of arrays
    whose arguments are named after the parents, with `noise` (standard normal) or `uniform` for
    its error. `correlations` gives the strength of each `<->`, and `keep` the value of a
    `selected` node that is not 0/1. With no equations, they are read as by `from_betas`.
    """

    _system: EquationSystem
    notes: tuple[str, ...]

    def __init__(
        self,
        diagram: Diagram,
        equations: Equations | None = None,
        *,
        correlations: Mapping[NodePair, float] | None = None,
        keep: Assignments | None = None,
    ) -> None:
        if equations is None:
            spec = read_equation_spec(diagram)
            equations = spec.equations
            correlations = spec.correlations if correlations is None else correlations
        vars(self).update(_system=build_system(diagram, equations, correlations or {}, keep or {}), notes=())

    @classmethod
    def from_betas(
        cls, diagram: Diagram, *, default_beta: float | None = None, standardized: bool = False
    ) -> "StructuralModel":
        """Read `beta` on edges, and `family`, `intercept`, `sd` and `probability` on nodes.

        `standardized` chooses the errors so that every variable has variance 1.
        """
        spec = read_equation_spec(diagram, default_beta, standardized)
        return cls._from_system(build_system(diagram, spec.equations, spec.correlations, {}), spec.notes)

    @classmethod
    def fit(
        cls,
        diagram: Diagram,
        data: Any,
        *,
        formulas: str | Sequence[str] = (),
        family: str = "logit",
        counts: str | None = None,
        weights: str | None = None,
    ) -> "StructuralModel":
        """Fit each variable on its parents: by a table, a linear model, or a model of `family`.

        A formula, such as "y ~ x * z + ns(age, 4)", replaces the main effects for its variable.
        """
        from dagwright.simulation.fitting.fit import fit_system

        return cls._from_system(*fit_system(diagram, data, formulas, family, counts, weights))

    @property
    def diagram(self) -> Diagram:
        return self._system.diagram

    @property
    def equations(self) -> Mapping[str, Equation]:
        """By variable, in topological order."""
        return MappingProxyType(self._system.equations)

    @property
    def correlations(self) -> Mapping[NodePair, float]:
        return MappingProxyType(self._system.noise_model.correlations)

    @property
    def keep(self) -> Mapping[str, Level]:
        return MappingProxyType(self._system.selection_values)

    def to_dict(self) -> dict[str, Any]:
        return {
            "diagram": self.diagram.to_dict(),
            "equations": {name: str(equation) for name, equation in self.equations.items()},
            "correlations": [[*pair, value] for pair, value in self.correlations.items()],
            "keep": dict(self.keep),
            "notes": list(self.notes),
        }

    def sample(self, n: int, *, seed: int = 0, latent: bool = False) -> pl.DataFrame:
        """Draw `n` selected units. Latent variables are omitted unless `latent` is true."""
        sampling.require_memory(n, len(self._get_output_variables(latent)))
        return sampling.concat_blocks(self.iter_blocks(n, seed=seed, latent=latent))

    def iter_blocks(self, n: int, *, seed: int = 0, latent: bool = False) -> Iterator[pl.DataFrame]:
        """Yield the rows of `sample` a block at a time, for samples larger than memory."""
        names = self._get_output_variables(latent)
        return (sampling.to_frame(block, names) for block, _ in sampling.draw_sample(self._system, n, seed))

    def write_sample(self, path: FilePath, n: int, *, seed: int = 0, latent: bool = False) -> writing.WrittenSample:
        """Write the rows of `sample` as CSV, TSV or Parquet, in bounded memory."""
        writing.write_blocks(self.iter_blocks(n, seed=seed, latent=latent), path, n)
        return writing.WrittenSample(
            path=str(path), n=int(n), seed=seed, columns=self._get_output_variables(latent), notes=self.notes
        )

    def do(self, values: Assignments | None = None, /, **named: Any) -> "StructuralModel":
        """Set variables by intervention: `do(x=1)`, or `do({"a name": 1})`."""
        assignments = self._system.validate_assignments(values) | self._system.validate_assignments(named)
        constants = {name: ConstantEquation(value) for name, value in assignments.items()}
        return self.replace(constants) if constants else self

    def randomize(self, variable: str | None = None, assignment: Any = None) -> "StructuralModel":
        """Assign a variable (by default the exposure) at random.

        `assignment` is the probability of 1, `{level: probability}`, or an equation. By default
        the variable's levels are equally likely.
        """
        name = self._system.resolve_role(variable, "exposure")
        if assignment is None:
            if (levels := self._system.get_levels(name)) is None:
                raise DagwrightError(f"Specify how to assign {name}, such as {{0: 0.5, 1: 0.5}} or Linear(sd=1).")
            assignment = dict.fromkeys(levels, 1 / len(levels))
        if not (isinstance(assignment, Equation) or callable(assignment)):
            assignment = ProbabilityTable(assignment)
            for level in assignment.levels:
                self._system.validate_assignments({name: level})
        return self.replace({name: assignment})

    def replace(self, equations: Equations) -> "StructuralModel":
        """Give variables new equations, with new independent errors."""
        return self._from_system(replace_equations(self._system, equations), self.notes)

    def population(self) -> "StructuralModel":
        """The same model without selection."""
        diagram = self.diagram.with_role("selected", ())
        return self._from_system(replace(self._system, diagram=diagram, selection_values={}), self.notes)

    def potential_outcomes(
        self,
        n: int,
        exposure: str | None = None,
        outcome: str | None = None,
        *,
        levels: Sequence[Any] | None = None,
        seed: int = 0,
        latent: bool = False,
    ) -> pl.DataFrame:
        """The rows of `sample`, with each unit's outcome under each exposure, as in `y(x=1)`."""
        system = self._system
        x, y = system.resolve_role(exposure, "exposure"), system.resolve_role(outcome, "outcome")
        return sampling.sample_potential_outcomes(system, x, y, levels, n, seed, self._get_output_variables(latent))

    def effect(
        self,
        exposure: str | None = None,
        outcome: str | None = None,
        *,
        contrast: tuple[Any, Any] | None = None,
        holding: Assignments | Names | None = None,
        target: str = "all",
        scale: str = "difference",
        event: Any = None,
        draws: int | None = None,
        seed: int = 0,
    ) -> true_effect.TrueEffect:
        """The true average effect in the population, before any selection.

        `holding={mediator: value}` gives the controlled direct effect, and `holding=names` the
        natural one. `target` is "all", "treated", "untreated" or "selected". A continuous
        exposure gives its average slope, unless `contrast=(reference, level)` is given.
        """
        query = validate_query(self._system, exposure, outcome, contrast, holding, event, target)
        return true_effect.compute_true_effect(self._system, query, target, scale, draws, seed)

    def counterfactual(
        self, observed: Assignments, do: Assignments, outcome: str | None = None, *, seed: int = 0
    ) -> counterfactual.Counterfactual:
        """What the outcome of a unit with the observed values would have been under `do`."""
        system = self._system
        evidence, intervention = system.validate_assignments(observed), system.validate_assignments(do)
        y = system.resolve_role(outcome, "outcome")
        return counterfactual.compute_counterfactual(system, evidence, intervention, y, seed)

    def probability(self, event: Assignments, given: Assignments | None = None) -> float:
        """The exact probability of some values among selected units, in a discrete model."""
        event, given = self._system.validate_assignments(event), self._system.validate_assignments(given)
        return elimination.compute_probability(self._system, event, given)

    def distribution(
        self, variables: Names | None = None, given: Assignments | None = None
    ) -> elimination.ExactDistribution:
        """The exact joint distribution of some variables (by default all that are measured)."""
        names = self._resolve_variables(variables)
        return elimination.compute_distribution(self._system, names, self._system.validate_assignments(given))

    def covariance(self, variables: Names | None = None) -> moments.Covariance:
        """The exact means and covariances of a linear model."""
        return moments.compute_implied_covariance(self._system, self._resolve_variables(variables))

    def regression(self, formula: str) -> moments.TrueRegression:
        """The exact large-sample coefficients of a regression in a linear model, and their bias."""
        from dagwright.formula.read import read_plain_formula

        return moments.compute_true_regression(self._system, read_plain_formula(formula))

    @classmethod
    def _from_system(cls, system: EquationSystem, notes: tuple[str, ...]) -> "StructuralModel":
        model = object.__new__(cls)
        vars(model).update(_system=system, notes=notes)
        return model

    def _get_output_variables(self, latent: bool) -> tuple[str, ...]:
        if not (latent or self._system.measured_variables):
            raise DagwrightError(f"Every node is latent. Use {format_option('latent', True)} to include them.")
        return tuple(self.equations) if latent else self._system.measured_variables

    def _resolve_variables(self, variables: Names | None) -> tuple[str, ...]:
        return self._get_output_variables(False) if variables is None else self._system.resolve_variables(variables)
