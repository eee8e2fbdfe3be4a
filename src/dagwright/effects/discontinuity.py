"""`regression_discontinuity`: the effect of an exposure that a cutoff assigns."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any, Literal

import numpy as np

from dagwright.diagram.model import Diagram, Names
from dagwright.effects.designs import DESIGNS
from dagwright.effects.diagnostics.cutoffs import choose_round_cutoff
from dagwright.effects.estimators.placebo import PlaceboData
from dagwright.effects.estimators.rd.bandwidth import MIN_VALUE_COUNT, Bandwidths, select_bandwidths
from dagwright.effects.estimators.rd.checks import CutoffChecks
from dagwright.effects.estimators.rd.jumps import has_enough_values
from dagwright.effects.estimators.rd.sample import CutoffSample
from dagwright.effects.results.discontinuity import CutoffEstimate, LocalLine, RegressionDiscontinuity
from dagwright.effects.results.placebo import PlaceboTest, build_placebo_tests
from dagwright.effects.specification.options import Options, document_options
from dagwright.effects.specification.query import EffectQuery, resolve_single_column
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, DataError, NotIdentifiedError, NotSupportedError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.repeated_measurements import Relation, require_independent_rows
from dagwright.reasoning.identification.discontinuity import explain_invalid_discontinuity, find_pre_exposure_nodes
from dagwright.spelling import format_option
from dagwright.tables.columns import Level

_MAX_DISCRETE_VALUE_COUNT = 20


@document_options
def regression_discontinuity(
    diagram: Diagram,
    data: Any,
    exposure: Names | None = None,
    outcome: Names | None = None,
    *,
    running: str | None = None,
    cutoff: float | str | date | None = None,
    bandwidth: float | None = None,
    event: Level | None = None,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | Sequence[str] | Literal[False] | None = None,
    strata: str | None = None,
    subpopulation: str | None = None,
    fpc: str | None = None,
    single_psu: str | None = None,
) -> RegressionDiscontinuity:
    """Estimate the effect of `exposure` on `outcome` where `running` equals `cutoff`. Both options are required.

    The data show whether the design is sharp or fuzzy, and which side is exposed. A given `bandwidth` serves for the
    bias correction too.

    Raises:
        NotIdentifiedError: The diagram does not allow the design.
    """
    options = Options.from_arguments(locals())
    DESIGNS["rd"].validate_options([name for name in ("running", "cutoff") if getattr(options, name) is not None])
    query = EffectQuery.from_arguments(diagram, data, exposure, outcome, None, options)
    running_column = resolve_single_column(query.diagram, str(running))
    query = _select_complete_cases(query, running_column)
    nodes = _validate_design(query, running_column)
    sample, spec = _load_sample(query, running_column)
    bandwidths = _choose_bandwidths(sample, None if bandwidth is None else float(bandwidth))
    effect = sample.estimate_effect(bandwidths)
    used_names = [*query.exposures, query.outcome, running_column]
    placebo = PlaceboData.from_nodes(query, spec, used_names, find_pre_exposure_nodes(query.diagram, *nodes))
    lines, arms = _fit_lines(sample, bandwidths.main), spec.estimand.arms
    return RegressionDiscontinuity(
        **vars(effect),
        exposure=query.exposures[0],
        outcome=query.outcome,
        running=running_column,
        cutoff=sample.cutoff,
        _cutoff_text=str(cutoff),
        event=spec.columns[query.outcome].event,
        reference=arms[0].exposure,
        level=arms[-1].exposure,
        exposed_side="above" if lines[1].exposure[0] > lines[0].exposure[0] else "below",
        is_bandwidth_selected=bandwidth is None,
        balance=_test_balance(sample, placebo, bandwidths),
        lines=lines,
        n=sample.rows.n - (_count_ties(sample) if sample.tie_side is None else 0),
        dropped=sample.rows.dropped,
        clusters=sample.rows.clusters,
        controls=(),
        columns=tuple(spec.columns.values()),
        notes=(
            *_generate_notes(query, sample, effect),
            *placebo.notes,
            *sample.rows.notes,
            *query.notes,
            *query.diagram.doubts,
        ),
        _checks=CutoffChecks(sample if bandwidth is None else replace(sample, window=math.inf), effect),
    )


def _select_complete_cases(query: EffectQuery, running: str) -> EffectQuery:
    """Incomplete rows are left out, so the indicator that such a column is observed acts as a selected node."""
    diagram = query.diagram
    observed = {node: values["observes"] for node, values in diagram.attributes.items() if "observes" in values}
    if not observed:
        return query
    query.require_columns(names := [*query.exposures, query.outcome, running])
    incomplete = query.table.find_incomplete_columns(names)
    indicators = [node for node, name in observed.items() if name in {*incomplete, *query.get_nodes(incomplete)}]
    return replace(query, diagram=diagram.with_role("selected", sorted({*diagram.selected, *indicators})))


def _validate_design(query: EffectQuery, running: str) -> tuple[str, str, str]:
    """Return the nodes of the exposure, the outcome and `running`."""
    if len(query.exposures) > 1 or query.sibling_columns:
        raise NotSupportedError("A cutoff identifies the effect of one exposure, whose node has one column.")
    nodes = query.exposure_nodes[0], query.outcome_node, query.diagram.node_of(running)
    if len(set(nodes)) < 3:
        raise DagwrightError(f"{format_option('running')} must differ from the exposure and the outcome.")
    if reason := explain_invalid_discontinuity(query.diagram, *nodes):
        raise NotIdentifiedError(
            f"A cutoff in {running} does not identify the effect of {query.exposures[0]} on {query.outcome}. {reason}"
        )
    return nodes


def _load_sample(query: EffectQuery, running: str) -> tuple[CutoffSample, EstimationSpec]:
    rows, spec = query.assume_independent_rows().load_data((), [running])
    exposure, column, cutoff = rows.columns[query.exposures[0]], rows.columns[running], float(query.options.cutoff or 0)
    if exposure.kind == "category":
        raise NotSupportedError(
            f"A cutoff needs an exposure that is a number or has two levels, and {exposure.name} has "
            f"{len(exposure.levels)}. Merge levels."
        )
    if column.kind != "number":
        raise DataError(
            f"The running variable must be a number with several values, and {running} is read as a category "
            f"({column.format_levels(max_items=4)})."
        )
    if not column.low < cutoff < column.high:
        raise DataError(
            f"{format_option('cutoff', cutoff)} is not inside the range of {running}, which is {column.low:.10g} to "
            f"{column.high:.10g}."
        )
    if query.options.cluster is None and not (spec.sampling.cluster or spec.sampling.counts):
        require_independent_rows(query.table, rows, [Relation(exposure.name, query.outcome, (running,))])
    rows = rows.load_into_memory("Regression discontinuity")
    responses = np.array([rows.block.values[exposure.name], spec.outcome.get_values(BlockContext(rows.block))], float)
    sample = CutoffSample(
        rows, spec.sampling, running, cutoff, responses, 1, window=query.options.bandwidth or math.inf
    )
    if exposure.kind == "binary":
        _reject_other_cutoff(sample, exposure.name)
    return sample.assign_ties(), spec


def _reject_other_cutoff(sample: CutoffSample, exposure: str) -> None:
    is_exposed = sample.responses[0] == 1
    arms = [sample.offsets.compress(is_exposed), sample.offsets.compress(~is_exposed)]
    low, high = min(map(np.max, arms)), max(map(np.min, arms))
    if low <= high and not low <= 0 <= high:
        cutoff = choose_round_cutoff(sample.cutoff + low, sample.cutoff + high)
        raise DataError(
            f"{sample.running} fully determines {exposure}, but not at {sample.cutoff:.10g}. "
            f"The data suggest {format_option('cutoff', cutoff)}."
        )


def _choose_bandwidths(sample: CutoffSample, requested: float | None) -> Bandwidths:
    if requested is not None and has_enough_values(sample.sides, bandwidths := Bandwidths(requested, requested)):
        return bandwidths
    sample = sample if requested is None else replace(sample, window=math.inf)
    value_count, option = min(side.value_count for side in sample.sides), format_option("bandwidth")
    shortage = f"{sample.running} has only {value_count} distinct value(s) on one side of the cutoff."
    if value_count < 3:
        raise DataError(f"{shortage} A bias-corrected fit needs 3. Measure it more finely.")
    remedy = f"of at least {max(side.find_min_bandwidth(3) for side in sample.sides):.4g}"
    if requested is None:
        if value_count < MIN_VALUE_COUNT:
            raise DataError(f"{shortage} Choosing a bandwidth needs {MIN_VALUE_COUNT}. Give {option} a value {remedy}.")
        return select_bandwidths(sample.sides)
    raise DataError(
        f"{format_option('bandwidth', requested)} leaves under 3 distinct values of {sample.running} on one side "
        f"of the cutoff. Use a bandwidth {remedy}."
    )


def _test_balance(sample: CutoffSample, placebo: PlaceboData, bandwidths: Bandwidths) -> tuple[PlaceboTest, ...]:
    estimates = {}
    for label, values in placebo.generate_variables():
        assert placebo.rows is not None
        near = replace(sample, rows=placebo.rows, responses=values[None], window=max(bandwidths))
        if has_enough_values(near.sides, bandwidths) and np.ptp(np.hstack([side.responses for side in near.sides])):
            with suppress(DataError):
                estimate = near.estimate_jump(bandwidths)
                # A variable that the side determines has no residuals.
                estimates[label] = estimate if estimate.se else replace(estimate, p=float(not estimate.estimate))
    return build_placebo_tests(estimates)


def _fit_lines(sample: CutoffSample, bandwidth: float) -> tuple[LocalLine, LocalLine]:
    lines = []
    for sign, side in zip((-1, 1), sample.sides, strict=True):
        length = min(bandwidth, float(side.distances[-1]))
        ends = side.fit_polynomial(1, bandwidth).coefficients @ [[1, 1], [0, length / bandwidth]]
        exposure, outcome = map(tuple, ends.tolist())
        lines.append(LocalLine(end=sample.cutoff + sign * length, outcome=outcome, exposure=exposure))
    return lines[0], lines[1]


def _count_ties(sample: CutoffSample) -> int:
    counts, is_tied = sample.rows.block.counts, sample.offsets == 0
    return int(np.count_nonzero(is_tied) if counts is None else counts @ is_tied)


def _generate_notes(query: EffectQuery, sample: CutoffSample, effect: CutoffEstimate) -> Iterator[str]:
    if tie_count := _count_ties(sample):
        ties = f"{tie_count:,} observation(s) lie exactly at the cutoff."
        if sample.tie_side is None:
            yield f"{ties} They have both exposures, so another rule decided them, and they are left out."
        else:
            yield f"{ties} By their exposure, they count as {('below', 'above')[sample.tie_side]} it."
    value_counts = [np.searchsorted(s.value_starts, s.count_rows_within(effect.bandwidth)) for s in sample.sides]
    if sum(value_counts) <= min(_MAX_DISCRETE_VALUE_COUNT, sum(effect.effective_cases) / 2):
        yield (
            f"{sample.running} is discrete: within the bandwidth it has {value_counts[0]} values below the cutoff and "
            f"{value_counts[1]} above. The estimate extrapolates from them to the cutoff."
        )
    if selected := query.diagram.selected:
        yield f"The estimate describes only those selected on {format_list(selected)}."
