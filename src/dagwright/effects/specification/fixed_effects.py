"""Adjust for the fixed effects of a `constant_within` column, where no measured variables suffice."""

from dataclasses import dataclass

from dagwright.column_names import is_period_name
from dagwright.diagram.declarations import ColumnSource, resolve_declared_column
from dagwright.diagram.model import Diagram, Names
from dagwright.effects.specification.options import Options
from dagwright.errors import format_list
from dagwright.reasoning.adjustment.default_set import choose_controls
from dagwright.reasoning.identification.identify import identify
from dagwright.reasoning.panel.fixed_effects import absorb_constant_nodes, find_determined_nodes, get_constant_nodes


@dataclass(frozen=True)
class FixedEffects:
    diagram: Diagram
    """The diagram in which the nodes of the columns replace the nodes that they determine."""
    note: str
    cluster: str | None
    """The column of the units, if the diagram has periods too and the options name no clusters."""


def find_fixed_effects(
    diagram: Diagram, table: ColumnSource, exposure: Names, outcome: str, holding: Names, options: Options
) -> FixedEffects | None:
    """Return the fixed effects that `options` name as covariates, or that an otherwise unidentified effect needs."""
    nodes = get_constant_nodes(diagram)
    columns = sorted({c for node in nodes if (c := resolve_declared_column(diagram, node, "constant_within", table))})
    controls = [*(options.controls or ()), *(name for formula in options.formulas for name in formula.variables)]
    requested = [column for column in columns if column in controls]
    if not columns or options.method == "iv" or (not requested and identify(diagram, exposure, outcome, holding)):
        return None
    retained = {*exposure, outcome, *holding}
    for chosen in [requested] if requested else [*([column] for column in columns), columns]:
        absorbed, determined = diagram, find_determined_nodes(diagram, chosen)
        for column in chosen:
            absorbed = absorb_constant_nodes(absorbed, column, {*retained, *controls})
        if requested or (determined.isdisjoint(retained) and choose_controls(absorbed, exposure, outcome, holding)):
            units = [column for column in chosen if not is_period_name(column)]
            is_panel = len(units) == 1 and any(map(is_period_name, diagram.column_names))
            has_clusters = options.cluster is not None or options.survey or any(f.cluster for f in options.formulas)
            note = f"The fixed effects of {format_list(chosen)} block {format_list(sorted(determined))}."
            return FixedEffects(absorbed, note, units[0] if is_panel and not has_clusters else None)
    return None
