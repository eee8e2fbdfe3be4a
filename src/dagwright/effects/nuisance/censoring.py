"""Inverse probability of censoring weights, for rows with a missing outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dagwright.diagram.model import Diagram
from dagwright.effects.nuisance.models import fit_probability_model
from dagwright.effects.nuisance.positivity import MAX_VIOLATION_FRACTION, MIN_RELATIVE_PROPENSITY
from dagwright.effects.nuisance.protocol import NuisanceModel
from dagwright.effects.specification.outcome import Outcome
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError, NoOverlapError, NotIdentifiedError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import DualArray
from dagwright.models.fitting.fitted_model import FittedModel, RowFunction
from dagwright.models.fitting.multinomial import ClassIndexFunction
from dagwright.reasoning.adjustment.check import check_controls
from dagwright.reasoning.implications.independence import separators
from dagwright.tables.dataset import Array, Block, Dataset


@dataclass(frozen=True)
class CensoringNode:
    """The node that indicates whether the outcome is observed."""

    node: str
    complete_case_diagram: Diagram
    """The diagram of the complete cases, in which the node is selected."""

    def to_complete_case_query(self, query: EffectQuery) -> EffectQuery:
        """Return `query` restricted to complete cases, for a method without censoring weights."""
        return replace(query, diagram=self.complete_case_diagram)

    def find_missingness_predictors(self, query: EffectQuery, controls: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
        """Return the additional columns that make censoring ignorable, and a note on the weighting."""
        diagram, outcome = query.diagram, query.outcome_node
        conditioning_set = [*query.exposure_nodes, *query.held_nodes, *controls]
        available_nodes = set(diagram.nodes) - {*query.find_unavailable_nodes(diagram.nodes), self.node, outcome}
        incomplete_columns = query.table.find_incomplete_columns(query.get_columns(available_nodes))
        allowed = [node for node in available_nodes if not incomplete_columns.intersection(query.get_columns([node]))]
        separator = next(iter(separators(diagram, self.node, outcome, conditioning_set, allowed=allowed)), None)
        if separator is None:
            raise NotIdentifiedError(
                f"Whether {query.outcome} is recorded ({self.node}) depends on {query.outcome} "
                "itself, or on a cause of it that is not recorded for everyone. No weighting can "
                "correct for this censoring."
            )
        complete_case_check = check_controls(
            self.complete_case_diagram, query.exposure_nodes, outcome, controls, query.held_nodes
        )
        consequence = "describe only the uncensored population" if complete_case_check else "be biased"
        predictor_names = format_list([*conditioning_set, *sorted(separator)])
        note = f"Rows are weighted for censoring, given {predictor_names}. Complete cases alone would {consequence}."
        return query.get_columns(sorted(separator)), note


def find_censoring_node(query: EffectQuery) -> tuple[EffectQuery, CensoringNode | None]:
    """Find the outcome's censoring indicator and, if any outcome is missing, remove its `selected` role.

    The node is marked `observes="outcome"`, or it is selected and its column varies.
    """
    diagram = query.diagram
    event_censoring = {name for node in diagram.nodes for name in diagram.find_censoring_nodes(node)}
    candidates = [
        node
        for node, attributes in diagram.attributes.items()
        if "observes" in attributes
        and node not in event_censoring
        and diagram.node_of(attributes["observes"]) == query.outcome_node
    ]
    candidates += [
        n for n in diagram.selected if n not in (*candidates, *query.held_nodes) and _has_multiple_values(query, n)
    ]
    if not candidates:
        return query, None
    query.require_columns([query.outcome])
    if len(candidates) > 1:
        raise DataError(
            f"{format_list(candidates)} all indicate whether {query.outcome} is observed. Merge them into one node."
        )
    (node,) = candidates
    other_selected = [selected for selected in diagram.selected if selected != node]
    if not query.table.find_incomplete_columns([query.outcome]):
        return replace(query, diagram=diagram.with_role("selected", [*other_selected, node])), None
    censoring_node = CensoringNode(node, diagram.with_role("selected", [*other_selected, node]))
    return replace(query, diagram=diagram.with_role("selected", other_selected)), censoring_node


def _has_multiple_values(query: EffectQuery, node: str) -> bool:
    """Whether a selected node has several values in the data, which only censoring explains."""
    if query.find_unavailable_nodes([node]):
        return False
    name, outcome = query.get_columns([node])[0], query.outcome
    counts, weights = query.sampling.counts, query.sampling.weights

    def has_variation_where_observed(*observed_columns: str) -> bool:
        query.require_columns(observed_columns)
        rows = query.table.load_dataset(
            [name, *observed_columns], categorical=[name], identifiers=[name], counts=counts, weights=weights
        )
        return len(rows.columns[name].levels) > 1

    if not has_variation_where_observed():
        return False
    if has_variation_where_observed(outcome):
        raise DataError(
            f"{node} is marked [selected], so the sample should hold one value of it, but rows "
            f"with several values of {name} have {outcome}. Keep only the selected rows, or blank "
            f"{outcome} in the others, or remove the mark."
        )
    return True


@dataclass(frozen=True)
class CensoringWeights:
    """Inverse probability of censoring weights. `model` is None if no outcome is censored."""

    outcome: Outcome
    model: NuisanceModel | None = None

    @property
    def weight(self) -> RowFunction | None:
        return self._compute_weights if self.model else None

    @property
    def fits(self) -> tuple[FittedModel, ...]:
        return self.model.fits if self.model else ()

    def _compute_weights(self, context: BlockContext) -> DualArray:
        assert self.model is not None
        return self.outcome.flag_observed(context) / self.model.predict_mean(context).clip_lower(1e-12)


def fit_censoring_weights(rows: Dataset, spec: EstimationSpec) -> CensoringWeights:
    if spec.outcome.missingness_predictors is None:
        return CensoringWeights(spec.outcome)

    def count_observed(block: Block) -> float:
        is_observed = np.asarray(spec.outcome.flag_observed(BlockContext(block)))
        return float(is_observed.sum() if block.counts is None else is_observed @ block.counts)

    observed_count = rows.map_reduce(count_observed)
    if observed_count == rows.n:
        return CensoringWeights(spec.outcome)
    names = [*spec.estimand.intervened_columns, *spec.controls, *spec.outcome.missingness_predictors]
    classes, flexible = partial(_classify_observed, spec.outcome), spec.options.flexible
    model = fit_observation_model(rows, classes, observed_count, spec.outcome.name, names, flexible=flexible)
    return CensoringWeights(spec.outcome, model)


def fit_observation_model(
    rows: Dataset,
    classes: ClassIndexFunction,
    observed_count: float,
    name: str,
    names: Sequence[str],
    *,
    flexible: bool,
) -> NuisanceModel:
    """Fit the probability that `name` is observed given the columns `names`, and raise if it violates positivity."""
    model = fit_probability_model(rows, classes, 2, f"having {name}", names, flexible=flexible, is_sole_adjustment=True)
    min_probability = MIN_RELATIVE_PROPENSITY * observed_count / rows.n

    def sum_violations(block: Block) -> list[float]:
        context = BlockContext(block)
        return [context.sum_weighted(model.predict_mean(context).value < min_probability), context.sum_weighted(1.0)]

    violation_weight, total_weight = rows.map_reduce(sum_violations)
    if violation_weight > MAX_VIOLATION_FRACTION * total_weight:
        raise NoOverlapError(
            f"{violation_weight / total_weight:.0%} of the rows have almost no probability of an observed "
            f"{name}, given {format_list(names)}, so the censoring weights violate positivity."
        )
    return model


def _classify_observed(outcome: Outcome, context: BlockContext) -> Array:
    return np.asarray(outcome.flag_observed(context)).astype(np.intp)
