"""`mediate`: natural direct and indirect effects."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from dagwright.diagram.model import Diagram, Names
from dagwright.effects.bootstrap import run_bootstrap
from dagwright.effects.estimators.mediation.decomposition import decompose_effects
from dagwright.effects.estimators.mediation.identification import identify_natural_effects, resolve_mediator_columns
from dagwright.effects.missing.dispatch import run_analysis
from dagwright.effects.nuisance.censoring import find_censoring_node
from dagwright.effects.results.mediation import Mediation
from dagwright.effects.specification.options import Options, document_options, normalize_names
from dagwright.effects.specification.query import EffectQuery
from dagwright.errors import NotSupportedError, format_list, require_choice
from dagwright.tables.columns import Level
from dagwright.tables.dataset import Dataset


@document_options
def mediate(
    diagram: Diagram,
    data: Any,
    exposure: Names | None = None,
    outcome: Names | None = None,
    mediator: Names | None = None,
    *,
    outcome_model: Any = None,
    mediator_model: Names | None = None,
    controls: Names | None = None,
    contrast: Sequence[Any] | None = None,
    scale: str = "difference",
    method: str | None = None,
    family: str | None = None,
    flexible: bool = True,
    event: Level | None = None,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | Literal[False] | None = None,
    strata: str | None = None,
    subpopulation: str | None = None,
    fpc: str | None = None,
    single_psu: str | None = None,
    missing_data: str = "auto",
    by: str | None = None,
    seed: int = 0,
    bootstrap: int = 0,
) -> Mediation:
    """Decompose a total effect into natural direct and indirect effects.

    Args:
        mediator: One node or several. The indirect effect covers every path through any of them.
        method: "regression" extrapolates where the arms do not overlap, instead of raising an error.
        bootstrap: The number of replicates with which to cross-check the indirect effect's standard error.

    Raises:
        NotIdentifiedError: The diagram does not identify the natural effects, as with a recanting witness.
        NoOverlapError: Too many rows violate positivity.
    """
    if method is not None:
        require_choice("method", method, ["regression"])
    options = Options.from_arguments(locals())
    if options.has_learner:
        raise NotSupportedError("mediate takes no learner. Give a formula, or omit it.")
    analysis = partial(_run_mediation, normalize_names(mediator) or ())
    return run_analysis(analysis, diagram, data, exposure, outcome, None, options)


def _run_mediation(mediator_names: tuple[str, ...], original_query: EffectQuery) -> Mediation:
    query, censoring = find_censoring_node(original_query)
    query = censoring.to_complete_case_query(query) if censoring else query
    mediators, replicate_count = resolve_mediator_columns(query, mediator_names), query.options.bootstrap
    identification, controls = identify_natural_effects(query, mediators)
    rows, spec = query.load_data(controls, mediators)
    output, options = decompose_effects(rows, spec, mediators), spec.options

    def estimate_indirect(resample: Dataset) -> float:
        return decompose_effects(resample, spec, mediators).contrasts[0].indirect.estimate

    notes = [*output.notes, *identification.notes, *query.diagram.doubts, *rows.notes]
    if query.sibling_columns:
        notes.append(f"{format_list(query.sibling_columns)}, of the exposure's node, are held constant.")
    return Mediation(
        **vars(output.contrasts[0]),
        exposure=spec.estimand.exposures,
        outcome=spec.outcome.name,
        mediators=query.get_nodes(mediators),
        event=spec.columns[spec.outcome.name].event if spec.outcome.is_binary else None,
        scale=options.scale,
        method=identification.strategy,
        contrasts=output.contrasts,
        by=spec.estimand.group,
        groups=output.groups,
        n=rows.n,
        dropped=rows.dropped,
        clusters=rows.clusters,
        controls=identification.controls,
        models=output.models,
        overlap=output.overlap,
        bootstrap=run_bootstrap(rows, estimate_indirect, replicate_count, options.seed) if replicate_count else None,
        columns=tuple(rows.columns.values()),
        population=identification.population,
        notes=tuple(dict.fromkeys(notes)),
    )
