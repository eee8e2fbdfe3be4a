"""A count with its person-time: each row is a rate, weighted by its person-time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dagwright.effects.specification.outcome import Outcome
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError
from dagwright.formula.tree import MISSING, Constant, Factor, Formula, Variable, make_operation
from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.families.glm import get_family
from dagwright.models.fitting.fitted_model import FittedGLM, RowFunction, compute_hc2_factor
from dagwright.models.inference.influence import InfluenceFunction, InfluenceTerm
from dagwright.models.inference.sampling_design import JointEstimate, SamplingDesign, compute_mean_variance_factor
from dagwright.models.preparation.tables import prepare_table
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table
from dagwright.tables.dataset import Array, Block, Dataset
from dagwright.tables.parsing.frames import Frame

MAX_TABLE_ROWS = 200_000
_MAX_DROPPED_EVENT_FRACTION = 0.01


@dataclass(frozen=True, kw_only=True)
class PersonTimeDesign(SamplingDesign):
    outcome: str
    person_time: str
    has_fixed_strata: bool = False
    """Whether the rows are the cells of a table, so that their person-time and covariates are no random sample."""

    def load_dataset(self, table: Table, names: list[str], **coding: Any) -> Dataset:
        table, notes = self._drop_unobserved_rows(table)
        coding["numeric"] = [*coding.get("numeric", ()), self.person_time]
        design = replace(self, weights=self.weights or self.person_time)
        rows = SamplingDesign.load_dataset(design, table, [*names, self.person_time], **coding)
        if self.weights:
            rows = rows.map_blocks(partial(_multiply_weights, self.person_time))
        return replace(rows, notes=(*notes, *rows.notes))

    def convert_outcome(self, spec: EstimationSpec) -> Outcome:
        """Return the rate. A row's sampling weight times its rate is its weighted count."""
        outcome, column = spec.outcome, spec.columns[self.outcome]
        if outcome.name != self.outcome:
            raise DataError(f"{self.outcome} has person-time, so {format_option('outcome_model')} cannot transform it.")
        is_count = column.kind == "number" and column.low >= 0
        if not is_count and (column.kind != "binary" or (column.values == (1, 2) and spec.options.event is None)):
            raise DataError(
                f"{self.outcome} has person-time, so it must be a count or an indicator of events. If its values are "
                f"codes, name the event with {format_option('event')}; if they are counts of 1 and 2, set "
                f"{format_option('family', 'poisson')}."
            )
        response = outcome.response
        if column.values and spec.options.event is None and min(column.values) >= 0 and column.values != (2, 1):
            response = partial(_read_count, self.outcome, np.array(column.values))
        family = outcome.family if spec.options.family else get_family("poisson", binary=False)
        return replace(outcome, is_binary=False, family=family, response=partial(_divide, response, self.person_time))

    def compute_covariance(
        self, rows: Dataset, values: Array, influence: InfluenceFunction, block_row_count: int
    ) -> JointEstimate:
        """Return the Poisson variance plus whatever excess the sandwich variance shows.

        A row that the model fits exactly has no residual, and so no excess. Without an excess the variance owes
        nothing to residuals, and its degrees of freedom are infinite.
        """
        is_sampled = bool(rows.clusters or rows.stratification)
        name = self.person_time

        def compute_terms(context: BlockContext) -> Sequence[InfluenceTerm]:
            terms = influence(context)
            if is_sampled:
                return terms
            terms = list(filter(_get_rate_fit, terms)) if self.has_fixed_strata else terms
            scales = context[name] ** -0.5  # The variance of a rate is inversely proportional to its person-time.
            return [term._replace(loadings=term.loadings * scales) if _get_rate_fit(term) else term for term in terms]

        joint = super().compute_covariance(rows, values, compute_terms, block_row_count)
        poisson, unobserved = rows.map_reduce(partial(_sum_poisson_moments, name, influence), block_row_count)
        poisson = poisson * compute_mean_variance_factor(rows)
        sandwich = joint.covariance.diagonal()
        excess = np.maximum(sandwich + unobserved * (not is_sampled) - poisson.diagonal(), 0)
        excess[excess < 1e-9 * poisson.diagonal()] = 0
        scales = np.sqrt(np.divide(excess, sandwich, np.zeros_like(excess), where=sandwich > 0))
        joint = replace(joint, covariance=poisson + joint.covariance * np.outer(scales, scales))
        if is_sampled:
            return joint
        with np.errstate(all="ignore"):
            df = np.where(excess > 0, joint.df * (joint.covariance.diagonal() / sandwich) ** 2, np.inf)
        return replace(joint, df=df, is_unreplicated=np.zeros(len(values), bool))

    def _drop_unobserved_rows(self, table: Table) -> tuple[Table, list[str]]:
        name = self.person_time
        indices = {column: table.get_column_index(column) for column in (name, self.outcome)}
        negative, zero, lost_events, events = table.map_reduce_frames(partial(_count_zero_times, indices), indices)
        if negative:
            raise DataError(f"The person-time {name} is negative in {negative:,.0f} row(s). Correct or remove them.")
        if lost_events > _MAX_DROPPED_EVENT_FRACTION * events:
            raise DataError(
                f"Rows whose person-time {name} is 0 hold {lost_events / events:.0%} of {self.outcome}, so their rate "
                "is infinite. Give them a positive time, such as half the unit of measurement."
            )
        if not zero:
            return table, []
        is_kept = make_operation(
            "|", make_operation("is_missing", Variable(name)), make_operation("!=", Variable(name), Constant(0.0))
        )
        restricted, _ = prepare_table(
            table, Formula("", Factor("", MISSING), (), restriction=is_kept), {}, table.headers
        )
        events_text = f", with a total {self.outcome} of {lost_events:,.0f}," * bool(lost_events)
        return restricted, [f"{zero:,.0f} row(s) with no person-time{events_text} were left out."]


def find_table_cells(rows: Dataset, spec: EstimationSpec) -> Array | None:
    """Return each row's cell if the rows are a table of strata, or None if they may be sampled individuals.

    In a table most covariate patterns have every exposure equally often, which sampling would rarely give.
    """
    if rows.size > MAX_TABLE_ROWS:
        return None
    block, codes = rows.load_into_memory("A table of strata").block, []
    for names in (spec.controls, spec.estimand.intervened_columns):
        codes.append(np.zeros(block.size, np.intp))
        for name in names:
            values, ranks = np.unique(block.values[name], return_inverse=True)
            codes[-1] = np.unique(codes[-1] * len(values) + ranks, return_inverse=True)[1]
    strata, arms = codes
    shape = (int(strata.max()) + 1, int(arms.max()) + 1)
    if shape[0] * shape[1] > 2 * block.size:
        return None
    cells = strata * shape[1] + arms
    row_counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    return np.asarray(cells) if (np.ptp(row_counts, axis=1) == 0).mean() > 0.5 else None


def apply_denominator(rows: Dataset, spec: EstimationSpec) -> EstimationSpec:
    """Divide the outcome by its person-time, or else check that `counts` is not such a denominator."""
    if isinstance(spec.sampling, PersonTimeDesign):
        return replace(spec, outcome=spec.sampling.convert_outcome(spec))
    _reject_rates_as_observations(rows, spec)
    return spec


def _reject_rates_as_observations(rows: Dataset, spec: EstimationSpec) -> None:
    """Raise if `counts` is the denominator of each row's outcome, and not a number of identical observations."""
    column, counts_name = spec.columns.get(spec.outcome.name), spec.sampling.counts
    if column is None or (column.kind != "number" and not any(value % 1 for value in column.values or ())):
        return
    if rows.n < 10 * rows.size or (cells := find_table_cells(rows, spec)) is None:
        return
    block = rows.load_into_memory("A table of strata").block
    values = (
        block.values[column.name]
        if column.kind == "number"
        else np.take(column.values or (), block.values[column.name])
    )
    totals = np.nan_to_num(values) * block.counts / 10.0 ** np.arange(7)[:, None]
    is_quotient = _is_whole(totals).all(axis=1).any() and not _is_whole(np.nan_to_num(values) * 1e4).all()
    if is_quotient or len(np.unique(cells)) == len(np.unique(cells + 1j * values)):
        raise DataError(
            f"Each row has a rate, total or mean of {column.name}, so {format_option('counts', counts_name)} would "
            "treat its whole group as identical observations, and the confidence interval would be far too narrow. "
            f"For rates, omit that option, make the number of events the outcome, and mark it "
            f'[person_time="{counts_name}"] in the diagram. For risks, list the events and the non-events as separate '
            "rows. For means, use the individual rows."
        )


def _is_whole(values: Array) -> Array:
    return np.asarray(np.abs(values - np.round(values)) < np.minimum(1e-3, 1e-5 * np.abs(values) + 1e-12))


def _count_zero_times(column_indices: dict[str, int], frame: Frame) -> Array:
    times, events = (frame.parse_column(index, name).to_floats() for name, index in column_indices.items())
    return np.array([(times < 0).sum(), (times == 0).sum(), np.nansum(events[times == 0]), np.nansum(events)])


def _multiply_weights(name: str, block: Block) -> Block:
    return replace(block, weights=block.weights * block.values[name])


def _read_count(name: str, level_values: Array, context: BlockContext) -> Array:
    return level_values.take(context[name])


def _divide(read_count: RowFunction, name: str, context: BlockContext) -> Array:
    return np.asarray(get_primal(read_count(context)) / context[name])


def _get_rate_fit(term: InfluenceTerm) -> FittedGLM | None:
    return term.fit if term.fit and isinstance(getattr(term.fit.response, "__self__", None), Outcome) else None


def _sum_poisson_moments(name: str, influence: InfluenceFunction, block: Block) -> tuple[Array, Array]:
    """Return the covariance if each count's variance is its value, and the variances that residuals cannot show."""
    context = BlockContext(block, track_residuals=True)
    ((loadings, fit),) = ((term.loadings, fit) for term in influence(context) if (fit := _get_rate_fit(term)))
    weighted = loadings * context.apply_weights(get_primal(fit.response(context)) / context[name] * block.weights)
    leverage = fit.compute_leverage(context)
    unobserved_share = np.maximum(1 - (1 - leverage) * compute_hc2_factor(leverage) ** 2, 0)
    return weighted @ loadings.T, (weighted * loadings * unobserved_share).sum(axis=1)
