"""Interpolation of a smooth function of the exposures from its values at a few nodes."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from dagwright.effects.estimators.gformula.regressions import build_step_spec, filter_discrete_columns
from dagwright.effects.nuisance.treatment_coding import TreatmentCoding
from dagwright.effects.specification.arms import MAX_ARM_COUNT
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import NotSupportedError, format_list
from dagwright.models.design.bases import NaturalSplineBasis
from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.expressions import ColumnSource
from dagwright.models.design.quantile_sketch import compute_quantile_sketches
from dagwright.models.families.glm import LINEAR
from dagwright.spelling import format_option
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array, Dataset

_KNOT_COUNT = 7


@dataclass(frozen=True, eq=False)
class _DiscreteAxis:
    """Every observed combination of the discrete exposures."""

    coding: TreatmentCoding

    @property
    def interventions(self) -> list[Intervention]:
        decoded_cells = map(self.coding.cells.decode_cells, self.coding.observed_cells)
        return [{name: int(level_index) for name, level_index in cell.items()} for cell in decoded_cells]

    def compute_weights(self, context: BlockContext) -> list[Array]:
        return [self.coding.get_indicators(context, index) for index in range(len(self.coding.class_counts))]


@dataclass(frozen=True, eq=False)
class _SplineAxis:
    """The natural cubic spline through the `knots` of a continuous exposure."""

    column: Column
    knots: tuple[float, ...]

    @property
    def interventions(self) -> list[Intervention]:
        return [{self.column.name: knot} for knot in self.knots]

    def compute_weights(self, context: BlockContext) -> list[Array]:
        return list(self._inverse_basis @ self._evaluate_basis(context[self.column.name]))

    @cached_property
    def _inverse_basis(self) -> Array:
        return np.linalg.inv(self._evaluate_basis(np.array(self.knots)))

    def _evaluate_basis(self, values: Array) -> Array:
        origin, width = self.knots[0], self.knots[-1] - self.knots[0]
        spline = NaturalSplineBasis(self.column, tuple((knot - origin) / width for knot in self.knots))
        scaled = (values - origin) / width
        linear_basis = np.vstack([np.ones(len(values)), scaled])
        if not spline.labels:
            return linear_basis
        return np.vstack([linear_basis, spline.build_columns(ColumnSource({self.column.name: scaled}, len(values)))])


@dataclass(frozen=True, eq=False)
class InterpolationNodes:
    """f(observed exposures) is the sum over the nodes of `compute_weights` times f(`interventions`)."""

    axes: tuple[_DiscreteAxis | _SplineAxis, ...]

    @classmethod
    def from_rows(cls, rows: Dataset, spec: EstimationSpec) -> "InterpolationNodes":
        names = filter_discrete_columns(spec, spec.estimand.intervened_columns)
        axes: list[_DiscreteAxis | _SplineAxis] = []
        if names:
            axes.append(_DiscreteAxis(TreatmentCoding.from_rows(rows, build_step_spec(spec, names, (), ()))))
        # A main-effects linear model is linear in the exposure.
        is_linear = spec.outcome.family.name == LINEAR.name and not (
            spec.options.outcome_model or spec.options.flexible
        )
        continuous_names = [name for name in spec.estimand.intervened_columns if name not in names]
        for name, sketch in compute_quantile_sketches(rows, continuous_names).items():
            column, knots = rows.columns[name], sketch.select_knots(2 if is_linear else _KNOT_COUNT)
            knots = tuple(np.unique(np.clip(knots, column.low, column.high)).tolist())
            axes.append(_SplineAxis(column, knots if len(knots) > 1 else (column.low, column.high)))
        if (node_count := math.prod(len(axis.interventions) for axis in axes)) > MAX_ARM_COUNT:
            raise NotSupportedError(
                f"Averaging over {format_list(spec.estimand.intervened_columns)} would take {node_count:,} models; "
                f"the limit is {MAX_ARM_COUNT}. Merge levels, or give {format_option('mediator_model')} for each one."
            )
        return cls(tuple(axes))

    @property
    def interventions(self) -> list[Intervention]:
        return [
            {name: value for intervention in combination for name, value in intervention.items()}
            for combination in product(*(axis.interventions for axis in self.axes))
        ]

    def compute_weights(self, context: BlockContext) -> list[Array]:
        axis_weights = (axis.compute_weights(context) for axis in self.axes)
        return context.get_or_compute(self, lambda: [np.prod(factors, axis=0) for factors in product(*axis_weights)])
