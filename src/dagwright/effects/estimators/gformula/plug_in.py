"""The plug-in estimator of any identified formula, with delta-method standard errors.

The outcome has no descendant in a formula, so only its mean in each cell matters. Splitting every
cell between a low and a high value that give that mean lets the outcome be any number.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dagwright.effects.estimators.contrasts import EstimatingEquations, compute_contrasts
from dagwright.effects.estimators.plan import EstimatorOutput
from dagwright.effects.nuisance.strata import MIN_CELL_COUNT
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError, NoOverlapError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.cross_classification import CrossClassification
from dagwright.models.design.design import Design
from dagwright.models.families.glm import LINEAR
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.inference.stacked_equations import WeightedAverage
from dagwright.reasoning.identification.contingency_table import count_cells
from dagwright.reasoning.identification.evaluation import ExpressionEvaluator
from dagwright.reasoning.identification.expression import Expression, Probability, list_postorder
from dagwright.tables.dataset import Array, Block, Dataset


@dataclass(frozen=True, kw_only=True)
class PlugInFormula:
    expression: Expression
    outcome: str
    """The outcome's node."""
    columns: Mapping[str, tuple[str, ...]]
    """The columns of every other node in the expression."""
    strata: tuple[str, ...]
    """The columns within whose strata the expression holds."""

    @property
    def column_names(self) -> tuple[str, ...]:
        return self._get_column_names(list(self.columns))

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that share a probability term with the outcome."""
        terms = [part for part in list_postorder(self.expression) if isinstance(part, Probability)]
        conditioning_nodes = {node for term in terms if self.outcome in term.free for node in term.free}
        return self._get_column_names(sorted(conditioning_nodes - {self.outcome}))

    def _get_column_names(self, nodes: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.strata, *(n for v in nodes for n in self.columns[v])]))


def run_plug_in(rows: Dataset, spec: EstimationSpec, formula: PlugInFormula) -> EstimatorOutput:
    cells = CrossClassification.from_dataset(rows, formula.column_names)

    def sum_cells(block: Block) -> Array:
        context, codes = BlockContext(block), cells.compute_codes(block.values, block.size)
        row_weights = (block.counts, block.total_weight, context.apply_weights(spec.outcome.get_values(context)))
        return np.array([np.bincount(codes, weights, cells.cell_count) for weights in row_weights])

    observation_counts, cell_weights, sums = rows.map_reduce(sum_cells, max(2**16, cells.cell_count))
    means = np.divide(sums, cell_weights, np.zeros(cells.cell_count), where=cell_weights > 0)
    intercepts, slopes = np.zeros((2, len(spec.estimand.arms), cells.cell_count))
    for location, cell_indices in _iterate_strata(spec, formula, cells, np.flatnonzero(cell_weights)):
        table = _build_level_table(formula, cells, cell_indices)
        try:
            linearization = _linearize_formula(spec, formula, table, cell_weights[cell_indices], means[cell_indices])
        except (NoOverlapError, DataError) as error:
            raise NoOverlapError(f"{error}{location}") from None
        intercepts[:, cell_indices], slopes[:, cell_indices] = linearization
    design = Design.from_terms(rows, [], [formula.predictors] if formula.predictors else [])
    fit = fit_glm(rows, design, LINEAR, spec.outcome.get_values, name=spec.outcome.name)

    def generate_averages(context: BlockContext) -> Iterator[WeightedAverage]:
        codes = cells.compute_codes(context.block.values, context.block.size)
        # The fit serves only to give the leverage of small cells.
        residuals = fit.compute_residuals(BlockContext(context.block, track_residuals=context.track_residuals))
        deviation = residuals + (fit.predict_mean(context).value - means[codes])
        for intercept, slope in zip(intercepts, slopes, strict=True):
            # A continuous exposure reaches this estimator only if the formula ignores it, so its slope is 0.
            yield WeightedAverage(intercept[codes] + slope[codes] * deviation if spec.estimand.contrast_pairs else 0.0)

    notes = _describe_sparse_cells(rows, formula, cells, observation_counts * (np.abs(slopes) > 1e-9).any(axis=0))
    return compute_contrasts(rows, spec, EstimatingEquations(method="formula", averages=generate_averages, notes=notes))


def _iterate_strata(
    spec: EstimationSpec, formula: PlugInFormula, cells: CrossClassification, nonempty_cells: Array
) -> Iterator[tuple[str, Array]]:
    """Yield, for each stratum, an error-message suffix that names it and its non-empty cells."""
    strata = CrossClassification(tuple(spec.columns[name] for name in formula.strata))
    codes = strata.compute_codes(cells.decode_cells(nonempty_cells), len(nonempty_cells))
    for code in np.unique(codes):
        location = f" This is among the rows with {strata.describe_cell(code)}." if formula.strata else ""
        yield location, nonempty_cells[codes == code]


def _build_level_table(
    formula: PlugInFormula, cells: CrossClassification, cell_indices: Array
) -> dict[str, list[Hashable]]:
    """Return each node's level labels in `cell_indices`, so that an error can name a cell."""
    level_indices = cells.decode_cells(cell_indices)
    labels = {
        c.name: [f"#{p + 1}" if c.has_private_levels() else c.levels[p] for p in level_indices[c.name]]
        for c in cells.columns
    }
    return {
        node: [row if len(row) > 1 else row[0] for row in zip(*map(labels.get, names), strict=True)]
        for node, names in formula.columns.items()
    }


def _linearize_formula(
    spec: EstimationSpec, formula: PlugInFormula, table: dict[str, list[Hashable]], cell_weights: Array, means: Array
) -> tuple[Array, Array]:
    """Return intercepts and slopes, each of shape (arm_count, cell_count).

    The intercept is the formula's value plus the influence of an observation at the cell mean. The slope is the
    influence per unit of outcome above that mean.
    """
    low, span = means.min(), np.ptp(means) or 1.0
    high_probability = (1 + (means - low) / span) / 3
    split_table = {node: values * 2 for node, values in table.items()}
    split_table[formula.outcome] = np.repeat([-1.0, 2.0], len(cell_weights)).tolist()
    split_weights = np.concatenate([cell_weights * (1 - high_probability), cell_weights * high_probability])
    probabilities = split_weights / cell_weights.sum()
    evaluator = ExpressionEvaluator(count_cells(split_table, {n: [n] for n in split_table}, probabilities.tolist()))
    intercepts, slopes = [], []
    for arm in spec.estimand.arms:
        values = {
            node: spec.columns[name].levels[int(arm.intervention[name])]
            for node, (name, *_) in formula.columns.items()
            if name in arm.intervention
        }
        result = evaluator.evaluate_expression(formula.expression, values, formula.outcome)
        low_gradient, high_gradient = np.reshape(evaluator.compute_gradient(result), (2, -1))
        gradient_range = high_gradient - low_gradient
        intercepts.append(low + span * (evaluator.get_value(result) + low_gradient + gradient_range * high_probability))
        slopes.append(gradient_range / 3)
    return np.array(intercepts), np.array(slopes)


def _describe_sparse_cells(
    rows: Dataset, formula: PlugInFormula, cells: CrossClassification, used_counts: Array
) -> tuple[str, ...]:
    """`used_counts` holds the observation count of each cell whose outcomes the estimate uses."""
    used_cells = np.flatnonzero(used_counts)
    predictor_cells = CrossClassification.from_dataset(rows, formula.predictors)
    codes = predictor_cells.compute_codes(cells.decode_cells(used_cells), len(used_cells))
    observation_counts = np.bincount(codes, used_counts[used_cells])
    sparse_cells = np.flatnonzero((observation_counts > 0) & (observation_counts < MIN_CELL_COUNT))
    if not len(sparse_cells):
        return ()
    descriptions = dict.fromkeys(f"({predictor_cells.describe_cell(cell)})" for cell in sparse_cells.tolist())
    location = format_list(descriptions, max_items=4)
    return (
        f"The formula depends on cells with under {MIN_CELL_COUNT} observations: {location}. "
        "The standard error may be too small.",
    )
