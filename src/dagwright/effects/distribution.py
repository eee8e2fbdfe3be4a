"""`distribution`: the interventional probability of each level of an outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from dagwright.diagram.model import Diagram, Names
from dagwright.effects.estimators.plan import EstimationPlan
from dagwright.effects.estimators.unadjusted import add_unadjusted_estimates
from dagwright.effects.missing.dispatch import run_analysis
from dagwright.effects.planning import generate_plans, select_plan_by_overlap
from dagwright.effects.results.effect import Contrast, Mean
from dagwright.effects.results.missing_data import MissingData
from dagwright.effects.specification.options import Options, document_options
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import DagwrightError, DataError, require_choice
from dagwright.models.families.glm import LINEAR
from dagwright.models.selection.default_design import flag_level
from dagwright.result import Result, result_dataclass
from dagwright.spelling import format_option
from dagwright.tables.columns import Column, Level
from dagwright.tables.progress import track_progress

MAX_LEVEL_COUNT = 50


@result_dataclass
class LevelProbabilities(Result):
    level: Level
    chances: tuple[Mean, ...]
    """P(outcome = level | do(exposure)), for each exposure."""
    contrasts: tuple[Contrast, ...]


@result_dataclass
class Distribution(Result):
    exposure: tuple[str, ...]
    outcome: str
    levels: tuple[LevelProbabilities, ...]
    method: str
    target: str
    n: int
    controls: tuple[str, ...]
    columns: tuple[Column, ...]
    population: str | None
    notes: tuple[str, ...]
    missing_data: MissingData | None = None


@document_options
def distribution(
    diagram: Diagram,
    data: Any,
    exposure: Names | None = None,
    outcome: Names | None = None,
    *,
    method: str | None = None,
    controls: Names | None = None,
    holding: Mapping[str, Any] | Names | None = None,
    contrast: Sequence[Any] | None = None,
    target: str = "all",
    flexible: bool = True,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | Literal[False] | None = None,
    strata: str | None = None,
    subpopulation: str | None = None,
    fpc: str | None = None,
    single_psu: str | None = None,
    missing_data: str = "auto",
    seed: int = 0,
) -> Distribution:
    """Estimate P(outcome | do(exposure)) for each level. The options are those of `estimate`.

    Every level is fitted by the same linear model, so that the probabilities sum to exactly 1.
    """
    if method is not None:
        require_choice("method", method, ("stratify", "regression", "ipw", "aipw", "formula"))
    options = Options.from_arguments(locals())
    return run_analysis(_estimate_distribution, diagram, data, exposure, outcome, holding, options)


def _estimate_distribution(query: EffectQuery) -> Distribution:
    query = replace(query, has_categorical_outcome=True)
    plan, first_output = select_plan_by_overlap(
        _build_first_level_plan(candidate) for candidate in generate_plans(query)
    )
    levels = plan.rows.columns[query.outcome].levels
    outputs = [add_unadjusted_estimates(plan.rows, plan.spec, first_output)]
    for level_index in track_progress(range(1, len(levels)), "Levels", len(levels) - 1):
        outcome_type = replace(plan.spec.outcome, response=plan.spec.outcome.sibling_responses[level_index])
        spec = replace(plan.spec, outcome=outcome_type)
        outputs.append(add_unadjusted_estimates(plan.rows, spec, plan.estimator(plan.rows, spec)))
    shared_notes = [note for note in outputs[0].notes if all(note in candidate.notes for candidate in outputs)]
    if any(not -1e-9 < mean.estimate < 1 + 1e-9 for candidate in outputs for mean in candidate.means):
        shared_notes.append("A rare level's estimated probability is outside 0 to 1; merge it with an adjacent level.")
    return Distribution(
        exposure=query.exposures,
        outcome=query.outcome,
        levels=tuple(
            LevelProbabilities(level=level, chances=output.means, contrasts=output.contrasts)
            for level, output in zip(levels, outputs, strict=True)
        ),
        method=outputs[0].method,
        target=query.options.target,
        n=plan.rows.n,
        controls=plan.identification.controls,
        columns=tuple(plan.rows.columns.values()),
        population=plan.identification.population,
        notes=(*shared_notes, *plan.identification.notes, *plan.rows.notes),
    )


def _build_first_level_plan(plan: EstimationPlan) -> EstimationPlan:
    """Return `plan` with the indicator of the first outcome level as its response."""
    name = plan.spec.outcome.name
    if not 1 < (level_count := len(plan.rows.columns[name].levels)) <= MAX_LEVEL_COUNT:
        raise DataError(f"A distribution needs 2 to {MAX_LEVEL_COUNT} levels; {name} has {level_count:,}.")
    if not plan.spec.estimand.contrast_pairs:
        raise DagwrightError(
            f"The exposure is continuous, so give {format_option('contrast')} two values: reference and level."
        )
    responses = tuple(partial(flag_level, name, level_index) for level_index in range(level_count))
    outcome = replace(plan.spec.outcome, response=responses[0], sibling_responses=responses, family=LINEAR)
    return replace(plan, spec=replace(plan.spec, outcome=outcome))
