"""Whether a diagram describes a panel in which difference-in-differences would identify an effect."""

from dagwright.column_names import is_panel_unit_name, is_period_name
from dagwright.diagram.model import Diagram
from dagwright.errors import DagwrightError, format_list
from dagwright.reasoning.panel.fixed_effects import find_determined_nodes, get_constant_nodes
from dagwright.reasoning.panel.parallel_trends import choose_declared_trend_controls


def describe_panel_design(diagram: Diagram, exposure: str, outcome: str) -> str | None:
    """Describe the design, if it applies. Units and periods are known by their declarations, or by their names."""
    declared = sorted(set(get_constant_nodes(diagram).values()))
    causes = [
        c.name for node in diagram.ancestors(exposure) if node not in diagram.latent for c in diagram.columns(node)
    ]
    periods = list(filter(is_period_name, [*declared, *causes]))
    units = [name for name in declared if name not in periods]
    units += filter(is_panel_unit_name, causes) if periods and not units else ()
    if not units:
        return None
    if {exposure, outcome} & {*diagram.latent, *find_determined_nodes(diagram, units)}:
        return None
    try:
        choice = choose_declared_trend_controls(diagram, exposure, outcome, units, periods)
    except DagwrightError:
        return None
    if set(choice.additive).isdisjoint(diagram.ancestors(exposure)):
        return None
    controls = f", adjusting for {format_list(choice.controls)}" if choice.controls else ""
    return (
        f"With each {format_list(units)} observed over time, fixed effects block {format_list(choice.additive)}. If "
        f"some adopt {exposure} and keep it, difference-in-differences identifies the effect on the treated{controls}."
    )
