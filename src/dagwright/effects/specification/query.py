"""An effect query bound to a table: resolves the required columns and loads them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from dagwright.column_names import is_period_name
from dagwright.diagram.declarations import describe_ignored_declarations, resolve_declared_column
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.effects.specification.arms import build_arms
from dagwright.effects.specification.estimand import Estimand
from dagwright.effects.specification.follow_up import FollowUp, reject_undeclared_follow_up, resolve_follow_up
from dagwright.effects.specification.options import Options, normalize_names
from dagwright.effects.specification.outcome import Outcome
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.effects.specification.validation import require_two_clusters_per_arm, validate_spec
from dagwright.errors import DagwrightError, DataError, DiagramError, NotSupportedError, format_list, format_suggestions
from dagwright.formula.tree import Factor, Formula, Variable
from dagwright.models.design.binding import build_response_function, get_categorical_names
from dagwright.models.design.main_effects import find_small_group_controls
from dagwright.models.families.glm import get_family
from dagwright.models.fitting.fitted_model import RowFunction
from dagwright.models.inference.repeated_measurements import Relation, require_independent_rows
from dagwright.models.inference.sampling_design import SamplingDesign
from dagwright.models.selection.default_design import flag_level
from dagwright.models.selection.nominal import find_many_level_codes
from dagwright.reasoning.graph.query import validate_query
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table
from dagwright.tables.dataset import Dataset
from dagwright.tables.io.read import read_data

if TYPE_CHECKING:
    from dagwright.effects.specification.long_format import Waves
    from dagwright.models.inference.survey import SurveySample

MAX_GROUP_COUNT = 50
_PAIR_SIZE_THRESHOLD = 2.5


@dataclass(frozen=True, kw_only=True)
class EffectQuery:
    """`exposures`, `outcome` and `holding` name columns; the `_nodes` properties, their nodes."""

    diagram: Diagram
    table: Table
    options: Options
    exposures: tuple[str, ...]
    outcome: str
    holding: Mapping[str, Any]
    is_conditional: bool = False
    """Whether the estimand is a conditional odds ratio, which a continuous exposure has per unit."""
    has_categorical_outcome: bool = False
    """Whether the outcome is read as a category, for a caller who replaces `Outcome.response`."""
    survey_sample: "SurveySample | None" = None
    follow_up: FollowUp | None = None
    """Set if the outcome is a time to event, which only the survival estimator can load."""
    person_time: str | None = None
    waves: "Waves | None" = None
    """Set if the data came in long format."""
    notes: tuple[str, ...] = ()

    @classmethod
    def from_arguments(
        cls,
        diagram: Diagram,
        data: Any,
        exposure: Names | None,
        outcome: Names | None,
        holding: Mapping[str, Any] | Names | None,
        options: Options,
        *,
        takes_rates: bool = False,
    ) -> "EffectQuery":
        diagram = require_diagram(diagram).with_categorical(options.controls)
        options = replace(options, controls=options.controls and diagram.unwrap_names(options.controls))
        exposures = normalize_names(exposure) or diagram.exposures
        outcomes = normalize_names(outcome) or diagram.outcomes
        held = dict(holding) if isinstance(holding, Mapping) else dict.fromkeys(normalize_names(holding) or ())
        validate_query(diagram, *([diagram.node_of(n) for n in names] for names in (exposures, outcomes, held)))
        if len(outcomes) > 1:
            raise NotSupportedError(f"Estimate one outcome at a time: name {format_list(outcomes, 'or')}.")
        query = cls(
            diagram=diagram,
            table=read_data(data, expected=diagram.column_names),
            options=options,
            exposures=tuple(resolve_single_column(diagram, name) for name in exposures),
            outcome=resolve_single_column(diagram, outcomes[0]),
            holding={resolve_single_column(diagram, name): value for name, value in held.items()},
        )
        return (
            query._resolve_selection_weights()
            ._resolve_fixed_effects()
            ._resolve_follow_up()
            ._resolve_person_time(takes_rates)
            .apply_survey_options()
        )

    def _resolve_selection_weights(self) -> "EffectQuery":
        if not self.diagram.selection_weights:
            return self
        from dagwright.effects.specification.selection_weights import resolve_selection_weights

        diagram, options, notes = resolve_selection_weights(self.diagram, self.table, self.options)
        return replace(self, diagram=diagram, options=options, notes=(*self.notes, *notes))

    def _resolve_fixed_effects(self) -> "EffectQuery":
        options = self.options
        if not any("constant_within" in each for each in self.diagram.attributes.values()):
            return self
        from dagwright.effects.specification.fixed_effects import find_fixed_effects

        query_nodes = self.exposure_nodes, self.outcome_node, self.held_nodes
        if (effects := find_fixed_effects(self.diagram, self.table, *query_nodes, options)) is None:
            return self
        options = replace(options, cluster=effects.cluster or options.cluster)
        return replace(self, diagram=effects.diagram, options=options, notes=(*self.notes, effects.note))

    def _resolve_person_time(self, is_supported: bool) -> "EffectQuery":
        diagram, node = self.diagram, self.outcome_node
        name = resolve_declared_column(diagram, node, "person_time", self.table)
        if name or self.follow_up:
            self.options.reject_options("matched", reason=f"needs a binary outcome, and {node} has follow-up time")
        if name is None:
            is_note = diagram.get_declared_column(node, "person_time")
            notes = describe_ignored_declarations(diagram, node, self.table) if is_note else ()
            return replace(self, notes=(*self.notes, *notes))
        if self.follow_up:
            raise DiagramError(f"{node} has both time and person_time. Keep time for risks, or person_time for rates.")
        if not is_supported:
            raise NotSupportedError(
                f"{node} has person-time, and only estimate gives effects on rates. "
                "Remove person_time from the diagram for the effect on the count."
            )
        # Follow-up ends at the event, so person-time is no covariate unless it is drawn as a cause of the exposure.
        causes = {*diagram.ancestors(self.exposure_nodes), *self.exposure_nodes, *self.held_nodes, node}
        if drawn := [other for other in diagram.nodes if other not in causes and self.get_columns([other]) == (name,)]:
            diagram = diagram.with_role("latent", [*diagram.latent, *drawn])
        return replace(self, diagram=diagram, person_time=name)

    @classmethod
    def from_long_format(
        cls, diagram: Diagram, data: Any, exposure: Names | None, outcome: Names | None, options: Options
    ) -> "EffectQuery":
        from dagwright.effects.specification.long_format import reshape_study

        study = reshape_study(diagram, data, exposure, outcome, options)
        query = cls.from_arguments(study.diagram, study.table, study.exposures, None, None, study.options)
        return replace(query, waves=study.waves, notes=(*study.notes, *query.notes))

    def _resolve_follow_up(self) -> "EffectQuery":
        """Read the outcome's `time`. If it is a note, remove it, so that the graph's verdicts ignore it too."""
        diagram, node, table = self.diagram, self.outcome_node, self.table
        if follow_up := resolve_follow_up(diagram, self.outcome, table):
            return replace(self, follow_up=follow_up)
        if self.options.horizon is not None:
            raise DagwrightError(
                f"{format_option('horizon')} needs a time-to-event outcome: a status with a few levels, whose node "
                f'names the column of follow-up times, as in {node} [time="days"].'
                + "".join(f" {note}" for note in describe_ignored_declarations(diagram, node, table))
            )
        if not (diagram.get_declared_column(node, "person_time") or self.options.unit):
            reject_undeclared_follow_up(diagram, self.outcome, table)
        if not (time := diagram.get_declared_column(node, "time")):
            return self
        reason = f"{self.outcome} is no status" if table.find_column(time) else "the table has no such column"
        note = f'time="{time}" on {node} is read as a note and has no effect, since {reason}.'
        attributes = {key: value for key, value in diagram.attributes[node].items() if key != "time"}
        diagram = Diagram({**diagram.attributes, node: attributes}, diagram.links, diagram.source)
        return replace(self, diagram=diagram, notes=(*self.notes, note))

    def apply_survey_options(self) -> "EffectQuery":
        """Count the PSUs of the whole table, and then restrict it to the subpopulation."""
        options, diagram, table = self.options, self.diagram, self.table
        if options.survey is None:
            return self
        from dagwright.effects.specification.subpopulation import restrict_to_subpopulation

        sample = self.sampling.declare_survey(table, options.survey).sample
        if options.subpopulation is not None:
            diagram, table = restrict_to_subpopulation(diagram, table, options.subpopulation)
        return replace(self, diagram=diagram, table=table, survey_sample=sample)

    def assume_independent_rows(self) -> "EffectQuery":
        """Return the query without the check for repeated measurements, for a later load of fewer columns."""
        return replace(self, options=replace(self.options, cluster=self.options.cluster or False))

    def get_nodes(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.diagram.node_of(name) for name in names))

    @cached_property
    def sampling(self) -> SamplingDesign:
        """A Stata command can name the clusters and weights, which then apply to every model."""
        columns: dict[str, Any] = {}
        for name in ("counts", "weights", "cluster"):
            sources = (self.options, *self.options.formulas)
            values = list(dict.fromkeys(filter(None, (getattr(source, name) for source in sources))))
            if len(values) > 1:
                raise DagwrightError(f"{format_option(name)} has conflicting values: {format_list(values)}.")
            columns[name] = values[0] if values else None
        if (cluster := columns["cluster"]) and cluster.count(",") == 1 and not self.table.find_column(cluster):
            columns["cluster"], columns["second_cluster"] = map(str.strip, cluster.split(","))
            if self.options.bootstrap or self.options.has_learner or self.options.method == "matching":
                raise NotSupportedError("Two-way clusters do not work with the bootstrap, learners or matching.")
        if self.person_time is None:
            return SamplingDesign(**columns, sample=self.survey_sample)
        from dagwright.effects.specification.person_time import PersonTimeDesign

        return PersonTimeDesign(
            **columns, sample=self.survey_sample, outcome=self.outcome, person_time=self.person_time
        )

    @cached_property
    def exposure_nodes(self) -> tuple[str, ...]:
        return self.get_nodes(self.exposures)

    @cached_property
    def outcome_node(self) -> str:
        return self.diagram.node_of(self.outcome)

    @cached_property
    def held_nodes(self) -> tuple[str, ...]:
        return self.get_nodes(self.holding)

    @cached_property
    def sibling_columns(self) -> tuple[str, ...]:
        """The other columns of a node of which one column is the exposure or is held."""
        intervened = (*self.exposures, *self.holding)
        return tuple(column for column in self.get_columns(self.get_nodes(intervened)) if column not in intervened)

    def get_columns(self, nodes: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column.name for node in nodes for column in self.diagram.columns(node)))

    def find_complete_nodes(self, columns: Sequence[str]) -> list[str]:
        """The nodes that have all their columns in `columns`, as they must to block a path."""
        return [node for node in self.get_nodes(columns) if set(self.get_columns([node])) <= set(columns)]

    def resolve_columns(self, name: str) -> tuple[str, ...]:
        """All the columns of a node, or the one column of this name."""
        return self.get_columns([name]) if name == self.diagram.node_of(name) else (name,)

    def find_unavailable_nodes(self, nodes: Iterable[str]) -> tuple[str, ...]:
        """The nodes for which the table lacks a column."""
        return tuple(n for n in nodes if not all(map(self.table.find_column, self.get_columns([n]))))

    def require_columns(self, names: Iterable[str]) -> None:
        for name in names:
            if not self.table.find_column(name):
                node = self.diagram.node_of(name)
                raise DataError(
                    f"This query needs {node}, but {self.table.origin or 'the table'} has no "
                    f"column {name!r}.{format_suggestions(name, self.table.column_names)} Rename the column, "
                    f'or give {node} [columns="..."] in the diagram; if it was not measured, '
                    "mark it [latent]."
                )

    def load_data(
        self,
        controls: Sequence[str],
        extra_columns: Sequence[str] = (),
        *,
        missingness_predictors: Sequence[str] | None = None,
        times: Sequence[str] = (),
        identifiers: Sequence[str] = (),
    ) -> tuple[Dataset, EstimationSpec]:
        """Load the query's columns, `controls` and `extra_columns` (all column names).

        If `missingness_predictors` is not None, rows with a missing outcome are kept. The columns `times` are read as
        numbers and `identifiers` as labels; neither needs a node.
        """
        if self.follow_up:
            raise NotSupportedError(
                f"{self.outcome} is a time to event, and this analysis would ignore its censoring. Use estimate, which "
                f"gives the effect on its risk over time; {format_option('holding')} gives a controlled direct effect, "
                f"and {format_option('contrast')} compares two doses."
            )
        options = self.options
        group = None if options.by is None else resolve_single_column(self.diagram, options.by)
        controls = tuple(dict.fromkeys([*controls, *self.sibling_columns, *([group] if group else [])]))
        names = [*self.exposures, *self.holding, self.outcome, *controls, *extra_columns]
        names += missingness_predictors or ()
        self.require_columns(names)
        categorical = [c.name for node in self.get_nodes(names) for c in self.diagram.columns(node) if c.categorical]
        categorical += [name for formula in options.formulas for name in get_categorical_names(formula)]
        categorical += [name for name in (group, self.outcome if self.has_categorical_outcome else None) if name]
        if not options.formulas:
            categorical += self.table.find_key_columns(controls, self.sampling.cluster)

        def load_rows(numeric: Sequence[str]) -> Dataset:
            rows = self.load_rows(
                [*names, *times, *identifiers],
                categorical=[*(name for name in categorical if name in names), *identifiers],
                numeric=[*numeric, *times],
                incomplete=[*identifiers, *[self.outcome] * (missingness_predictors is not None)],
                identifiers=[*identifiers, *(n for f in options.formulas for cell in f.fixed_effects for n in cell)],
                events={} if options.event is None else {self.outcome: options.event},
            )
            queried = {*self.exposures, *self.holding, self.outcome, group}
            return replace(rows, columns={n: replace(c, _is_queried=n in queried) for n, c in rows.columns.items()})

        rows = load_rows(())
        numeric, codes = self._find_numeric_overrides(rows), []
        if options.flexible and not (options.formulas or options.has_learner):
            undeclared = [name for name in controls if not self.table.parse_options.is_real_column(name)]
            codes = find_many_level_codes(rows, undeclared, self.exposures, self.outcome)
        if numeric or codes:
            categorical += codes
            rows = load_rows(numeric)
        if group and not 1 < (count := len(rows.columns[group].levels)) <= MAX_GROUP_COUNT:
            option = format_option("by")
            raise DataError(f"{option} needs a column with 2 to {MAX_GROUP_COUNT} groups; {group} has {count:,}.")
        rows = self._score_ordinal_outcome(rows)
        spec = self._build_spec(rows, controls, group, missingness_predictors)
        if self.person_time or (self.sampling.counts and not self.follow_up):
            from dagwright.effects.specification.person_time import apply_denominator

            spec = apply_denominator(rows, spec)
        if periods := list(filter(is_period_name, controls)):
            from dagwright.effects.specification.adoption import check_adoption

            rows = replace(rows, notes=(*check_adoption(rows, spec, periods), *rows.notes))
        require_two_clusters_per_arm(rows, spec)
        if options.cluster is not False and not (self.sampling.cluster or self.sampling.counts):
            given = (*controls, *self.holding)
            require_independent_rows(self.table, rows, [Relation(x, self.outcome, given) for x in self.exposures])
        return rows, spec

    def load_rows(self, names: Sequence[str], **coding: Any) -> Dataset:
        """Load the complete cases of `names`. The queries of `effects.missing` weight or impute instead."""
        return self.sampling.load_dataset(self.table, list(names), **coding)

    def get_source_query(self) -> "EffectQuery":
        """Return the query that loads the rows as they are, with no weighting or imputation."""
        return self

    def _score_ordinal_outcome(self, rows: Dataset) -> Dataset:
        """Give ranked levels their scores: their codes, or else 1, 2, and so on."""
        column = rows.columns[self.outcome]
        if self.has_categorical_outcome or column.kind != "category" or len(column.levels) < 2:
            return rows
        has_scores = bool(column.values) or column._order != "sorted"
        if column._order != "ranked" and not (has_scores and self.options.family in ("linear", "poisson")):
            ordinal = f" If they are ranked, {format_option('family', 'linear')} gives the effect on their mean score."
            raise DataError(
                f"The outcome {column.name} has {len(column.levels):,} categories "
                f"({column.format_levels(max_items=6)}). Name one of them as the event.{ordinal * has_scores}"
            )
        scores = column.values or tuple(map(float, range(1, len(column.levels) + 1)))
        pairs = format_list(f"{level} = {score:g}" for level, score in zip(column.levels, scores, strict=True))
        note = f"The effect is on the mean score of {column.name} ({pairs}). distribution gives that on each level."
        columns = {**rows.columns, column.name: replace(column, values=scores, _order="ranked")}
        return replace(rows, columns=columns, notes=(note, *rows.notes))

    def _find_numeric_overrides(self, rows: Dataset) -> list[str]:
        """Return the binary numeric columns that the options require to be read as continuous."""
        options, numeric_names = self.options, []
        exposure, outcome = rows.columns[self.exposures[0]], rows.columns[self.outcome]
        if options.method == "regression" and options.contrast and exposure.kind == "binary" and exposure.values:
            try:
                [exposure.get_level_index(side) for side in options.contrast if np.ndim(side) == 0]
            except DataError:
                numeric_names.append(exposure.name)
        is_numeric = options.family in ("linear", "poisson") and options.event is None
        if is_numeric and outcome.kind == "binary" and outcome.values not in (None, (0, 1)):
            numeric_names.append(outcome.name)
        return numeric_names

    def _build_spec(
        self, rows: Dataset, controls: tuple[str, ...], group: str | None, missingness_predictors: Sequence[str] | None
    ) -> EstimationSpec:
        options, outcome = self.options, self._get_outcome_factor()
        arms = build_arms(rows, self.exposures, options.contrast, self.holding, options.target)
        if self.has_categorical_outcome:
            response: RowFunction = partial(flag_level, self.outcome, 0)
        else:
            response = build_response_function(outcome, rows.columns, as_event=True)
        discrete_kinds = ("binary", "category") if self.has_categorical_outcome else ("binary",)
        is_binary = outcome.label in rows.columns and rows.columns[outcome.label].kind in discrete_kinds
        formula_family = options.outcome_model.family if isinstance(options.outcome_model, Formula) else None
        is_paired = not self.is_conditional and find_small_group_controls(rows, controls, _PAIR_SIZE_THRESHOLD)
        use_logit = is_binary and not (is_paired and options.outcome_model is None)
        spec = EstimationSpec(
            estimand=Estimand(
                exposures=self.exposures,
                held_mediators=tuple(self.holding),
                arms=arms.arms,
                contrast_pairs=arms.contrast_pairs,
                target=options.target,
                scale=options.scale,
                group=group,
            ),
            outcome=Outcome(
                name=outcome.label,
                is_binary=is_binary and rows.columns[outcome.label].kind == "binary",
                family=get_family(options.family or formula_family, binary=use_logit),
                response=response,
                missingness_predictors=None if missingness_predictors is None else tuple(missingness_predictors),
            ),
            sampling=self.sampling,
            controls=controls,
            columns=rows.columns,
            options=options,
        )
        validate_spec(spec, is_binary, per_unit=self.is_conditional)
        return spec

    def _get_outcome_factor(self) -> Factor:
        """The outcome, as the outcome model transforms it."""
        model = self.options.outcome_model
        if isinstance(model, Formula) and model.response.variables != (self.outcome,):
            option = format_option("outcome_model")
            raise DagwrightError(f"{option} needs {self.outcome} as its response, not {model.response.label}.")
        if isinstance(model, Formula) and not isinstance(model.response.expression, Variable):
            return model.response
        return Factor(self.outcome, Variable(self.outcome))


def resolve_single_column(diagram: Diagram, name: str) -> str:
    """Resolve `name`, a node or a column, to exactly one column."""
    columns = [column.name for column in diagram.columns(diagram.node_of(name))]
    if name in columns:
        return name
    if len(columns) > 1:
        raise DiagramError(f"{name} has several columns. Name one of them: {format_list(columns, 'or')}.")
    return columns[0]
