"""`difference_in_differences`: the effect of an exposure that units adopt at different times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from dagwright.diagram.declarations import resolve_declared_column
from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.effects.designs import DESIGNS
from dagwright.effects.estimators.did.estimator import estimate_group_time_effects
from dagwright.effects.estimators.did.identification import PanelQuery
from dagwright.effects.results.did import DifferenceInDifferences
from dagwright.effects.specification.options import Options, document_options, normalize_names
from dagwright.effects.specification.query import resolve_single_column
from dagwright.errors import DagwrightError, DiagramError, NotIdentifiedError, NotSupportedError
from dagwright.spelling import format_option
from dagwright.tables.columns import Level
from dagwright.tables.io.read import read_data


@document_options
def difference_in_differences(
    diagram: Diagram,
    data: Any,
    exposure: Names | None = None,
    outcome: Names | None = None,
    *,
    unit: str | None = None,
    period: str | None = None,
    comparison: str = "not-yet-treated",
    controls: Names | None = None,
    contrast: Sequence[Any] | None = None,
    event: Level | None = None,
    counts: str | None = None,
    weights: str | None = None,
    cluster: str | Literal[False] | None = None,
) -> DifferenceInDifferences:
    """Estimate the average effect over treated unit-periods, by doubly robust group-time effects.

    The diagram chooses the covariates under which trends are parallel. Standard errors are clustered by `unit`.

    Args:
        data: A panel, or repeated cross-sections, with a row for each observation. It is read into memory.
        exposure: Has two values, and stays on once a unit adopts it.

    Raises:
        NotIdentifiedError: The diagram does not imply parallel trends.
        NoOverlapError: Treated units have no comparable untreated ones.
        NotSupportedError: The exposure switches off, or is a dose.
    """
    options = Options.from_arguments(locals())
    DESIGNS["did"].validate_options([name for name in ("unit", "period") if getattr(options, name)])
    diagram = require_diagram(diagram).with_categorical(options.controls)
    options = replace(options, controls=options.controls and diagram.unwrap_names(options.controls))
    exposure = _resolve_column(diagram, "exposure", normalize_names(exposure) or diagram.exposures)
    outcome = _resolve_column(diagram, "outcome", normalize_names(outcome) or diagram.outcomes)
    table = read_data(data, expected=(*diagram.column_names, str(unit), str(period)))
    if len({table.get_column_index(str(name)) for name in (exposure, outcome, unit, period)}) < 4:
        raise DagwrightError("The exposure, the outcome, the unit and the period must be four different columns.")
    for node, key in (
        *((diagram.node_of(outcome), k) for k in ("time", "person_time")),
        *((n, "weights") for n in diagram.selected),
    ):
        if resolve_declared_column(diagram, node, key, table):
            remedy = f"Give {format_option('weights')}" if key == "weights" else "Use a risk or a rate as the outcome"
            raise NotSupportedError(f'Difference-in-differences does not take {node} [{key}="..."]. {remedy} instead.')
    cluster_column = options.cluster or None
    if cluster_column and "," in cluster_column and not table.find_column(cluster_column):
        raise NotSupportedError("Difference-in-differences takes one cluster column. The default is the unit.")
    if cluster_column and table.get_column_index(cluster_column) == table.get_column_index(str(unit)):
        cluster_column = None
    return estimate_group_time_effects(PanelQuery(diagram, table, options, exposure, outcome, cluster_column))


def _resolve_column(diagram: Diagram, role: str, names: Sequence[str]) -> str:
    if len(names) != 1:
        raise DiagramError(
            f"Difference-in-differences needs one {role}. Name it ({format_option(role)}), or mark one node [{role}]."
        )
    if (node := diagram.node_of(names[0])) in (*diagram.latent, *diagram.selected):
        raise NotIdentifiedError(
            f"The {role} {node} is marked [latent] or [selected], so the data do not show it vary."
        )
    return resolve_single_column(diagram, names[0])
