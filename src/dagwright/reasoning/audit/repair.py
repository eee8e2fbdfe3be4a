"""The smallest change to a model that makes one coefficient a total or a direct effect."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice
from typing import Literal

from dagwright.diagram.graph import NodeSet, iter_members
from dagwright.formula.tree import Formula
from dagwright.reasoning.adjustment.correction import Correction, find_minimum_correction
from dagwright.reasoning.adjustment.criterion import find_canonical_set
from dagwright.reasoning.adjustment.selection import is_odds_ratio_causal
from dagwright.reasoning.audit.coefficient_query import CoefficientQuery, InstrumentedQuery
from dagwright.reasoning.audit.node_map import FormulaNodeMap
from dagwright.result import Result, result_dataclass

MAX_MEDIATOR_SET_COUNT = 64


@result_dataclass
class Repair(Result):
    """The nodes to add and drop so that a coefficient is a total or a direct effect."""

    effect: Literal["total", "direct"]
    holding: tuple[str, ...]
    add: tuple[str, ...]
    drop: tuple[str, ...]
    smallest: bool
    """Whether it is proven that no repair for this effect has fewer changes."""
    _node: str
    _node_map: FormulaNodeMap

    @property
    def completes(self) -> tuple[str, ...]:
        """The nodes in `add` of which the model has some columns already."""
        return tuple(node for node in self.add if node in self._node_map.missing_columns)

    @property
    def formula(self) -> str:
        return self.model.text

    @cached_property
    def model(self) -> Formula:
        return self._node_map.revise_formula(self.add, self.drop, required_node=self._node)


@dataclass(frozen=True, eq=False)
class RepairOptions:
    """The repairs for one node, each computed on first access."""

    node_map: FormulaNodeMap
    node: str
    coefficient: CoefficientQuery
    violates_exogeneity: bool = False

    @property
    def is_searched(self) -> bool:
        """Two-stage least squares is repaired for its instrumented variables only, and a dynamic panel not at all."""
        if self.node_map.panel.needs_strict_exogeneity:
            return False
        return not self.node_map.instrument_nodes or self.node in self.node_map.endogenous_nodes

    @cached_property
    def total(self) -> Repair | None:
        if self.coefficient.selected & self.coefficient.mediators:
            return None
        return self._build_repair(_correct_given_mediators(self.coefficient, 0))

    @cached_property
    def direct(self) -> Repair | None:
        return self._build_repair(_find_direct_correction(self.coefficient))

    @cached_property
    def same_mediators(self) -> Repair | None:
        coefficient = self.coefficient
        if not coefficient.given & coefficient.mediators:
            return None
        return self._build_repair(_find_direct_correction(coefficient, coefficient.covariates & coefficient.mediators))

    @cached_property
    def unmediated(self) -> Repair | None:
        return self._build_repair(_correct_direct_effect(self.coefficient, _get_optional_mediators(self.coefficient)))

    def _build_repair(self, correction: Correction | None) -> Repair | None:
        if correction is None:
            return None
        if not self.is_searched and (correction.add | correction.drop or self.violates_exogeneity):
            return None
        coefficient, to_names = self.coefficient, self.coefficient.graph.to_names
        holding = (coefficient.given & ~correction.drop | correction.add) & coefficient.mediators
        needs_columns = self.node_map.has_omitted_columns(self.node) and coefficient.build_graph_query(holding).causal
        add = to_names(correction.add | (coefficient.exposure if needs_columns else 0))
        return Repair(
            effect="direct" if holding else "total",
            holding=to_names(holding),
            add=add,
            drop=tuple(name for name in to_names(correction.drop) if name not in add),
            smallest=correction.is_minimum,
            _node=self.node,
            _node_map=self.node_map,
        )


def _find_direct_correction(coefficient: CoefficientQuery, required_mediators: NodeSet = 0) -> Correction | None:
    """Choose the mediators to hold fixed as well as the covariates, keeping the model's own on a tie.

    Each set of mediators takes one `find_minimum_correction`. Sets are tried in order of their Hamming distance from
    the model's, while they could improve on the best correction, and at most `MAX_MEDIATOR_SET_COUNT` of them.
    """
    optional = _get_optional_mediators(coefficient)
    fixed_mediators = coefficient.covariates & optional
    singletons = [1 << node for node in iter_members(optional & ~required_mediators)]
    changes = (sum(c) for size in range(len(singletons) + 1) for c in combinations(singletons, size))
    corrections: list[Correction] = []
    for change in islice(changes, MAX_MEDIATOR_SET_COUNT):
        if corrections and change.bit_count() > min(map(_count_changes, corrections))[0]:
            break
        corrections += filter(None, [_correct_direct_effect(coefficient, fixed_mediators ^ change)])
    else:
        if next(changes, None) is not None:
            ancestors = coefficient.graph.get_ancestors(fixed_mediators) & optional
            corrections += filter(None, (_correct_direct_effect(coefficient, h) for h in (ancestors, optional)))
            corrections = [correction._replace(is_minimum=False) for correction in corrections]
    if not corrections:
        return None
    return min(corrections, key=_count_changes)._replace(is_minimum=all(c.is_minimum for c in corrections))


def _get_optional_mediators(coefficient: CoefficientQuery) -> NodeSet:
    return coefficient.mediators & ~(coefficient.unavailable | coefficient.selected)


def _correct_direct_effect(coefficient: CoefficientQuery, fixed_mediators: NodeSet) -> Correction | None:
    is_direct = fixed_mediators or coefficient.selected & coefficient.mediators
    return _correct_given_mediators(coefficient, fixed_mediators) if is_direct else None


def _correct_given_mediators(coefficient: CoefficientQuery, fixed_mediators: NodeSet) -> Correction | None:
    if isinstance(coefficient, InstrumentedQuery):
        return _correct_instrumented_model(coefficient, fixed_mediators)
    query, covariates = coefficient.build_graph_query(fixed_mediators), coefficient.covariates
    sampling_nodes = coefficient.selected & query.graph.get_descendants(query.outcome) if coefficient.is_logit else 0
    source_query = query._replace(selected=query.selected & ~sampling_nodes)
    correction = find_minimum_correction(source_query, covariates & ~fixed_mediators, query.allowed)
    if correction is None:
        return None
    controls, is_minimum = covariates & ~correction.drop | correction.add, correction.is_minimum
    if sampling_nodes and not is_odds_ratio_causal(query, controls):
        controls, is_minimum = find_canonical_set(query, query.allowed), False
        if not is_odds_ratio_causal(query, controls):
            return None
    required = controls | fixed_mediators
    return Correction(required & ~covariates, covariates & ~required, is_minimum)


def _correct_instrumented_model(coefficient: InstrumentedQuery, fixed_mediators: NodeSet) -> Correction | None:
    """Change the exogenous covariates so that the model's own instruments are valid."""
    mediators, covariates = coefficient.mediators, coefficient.covariates
    if coefficient.endogenous & mediators & ~fixed_mediators or fixed_mediators & coefficient.instruments:
        return None
    required = fixed_mediators | covariates & coefficient.endogenous
    query = replace(coefficient, covariates=required).exclusion_query
    query = query._replace(selected=query.selected | fixed_mediators & ~coefficient.endogenous)
    correction = find_minimum_correction(query, covariates & ~required, query.allowed & ~mediators)
    if correction is None:
        return None
    corrected = covariates & ~correction.drop | correction.add | required
    if not replace(coefficient, covariates=corrected).is_causal:
        return None
    return Correction(corrected & ~covariates, covariates & ~corrected, correction.is_minimum)


def _count_changes(correction: Correction) -> tuple[int, int]:
    return (correction.add | correction.drop).bit_count(), correction.drop.bit_count()
