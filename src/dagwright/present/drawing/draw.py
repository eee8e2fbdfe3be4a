"""Draw a diagram, with its roles and the paths that an adjustment set leaves open."""

from collections.abc import Mapping

from dagwright.diagram.model import Diagram, Names, require_diagram
from dagwright.errors import DiagramError, format_list, require_choice
from dagwright.files import FilePath
from dagwright.present.drawing.labels import HELD_ROLE
from dagwright.present.drawing.layout import require_drawable_size
from dagwright.present.drawing.picture import Picture
from dagwright.present.drawing.styles import STYLES
from dagwright.reasoning.graph.edge_classification import EdgeClassification, classify_edges
from dagwright.reasoning.graph.query import require_disjoint

_NO_PATHS = EdgeClassification(frozenset(), frozenset())


def draw(
    diagram: Diagram,
    path: FilePath | None = None,
    *,
    exposure: Names | None = None,
    outcome: Names | None = None,
    controls: Names | None = None,
    holding: Names | None = (),
    style: str = "default",
    legend: bool | None = None,
    paths: bool | None = None,
    stored: bool = True,
) -> Picture:
    """Return a picture of the diagram, and save it if `path` is given (.svg, .png, .pdf, .tex).

    Exposure, outcome and controls default to the marked nodes. `style="plain"` is black on white, with no `legend` and
    no highlighted `paths` unless they are asked for. `stored=False` ignores the positions that the diagram stores.
    """
    require_diagram(diagram)
    require_choice("style", style, STYLES)
    require_drawable_size(diagram)
    roles = _resolve_roles(diagram, exposure, outcome, controls, holding)
    diagram = _apply_roles(diagram, roles)
    is_full_style = style != "plain"
    has_query = roles["exposure"] and roles["outcome"] and not any(edge.lag for edge in diagram.links)
    edge_types = _NO_PATHS
    if paths or (paths is None and is_full_style and has_query):
        edge_types = classify_edges(diagram, holding=roles[HELD_ROLE])
    show_legend = is_full_style if legend is None else legend
    picture = Picture(
        diagram=diagram, paths=edge_types, _style=STYLES[style], _show_legend=show_legend, _use_stored_positions=stored
    )
    if path is not None:
        picture.save(path)
    return picture


def _resolve_roles(
    diagram: Diagram, exposure: Names | None, outcome: Names | None, controls: Names | None, holding: Names | None
) -> dict[str, tuple[str, ...]]:
    # Dropping the edges lets a lagged diagram validate names too.
    edgeless_diagram = Diagram(diagram.attributes, {})
    x = edgeless_diagram.to_bitset(diagram.exposures if exposure is None else exposure)
    y = edgeless_diagram.to_bitset(diagram.outcomes if outcome is None else outcome)
    held = edgeless_diagram.to_bitset(() if holding is None else holding)
    marked = edgeless_diagram.to_bitset(diagram.adjusted) & ~(x | y)
    adjusted = (marked if controls is None else edgeless_diagram.to_bitset(controls)) & ~held
    bitsets_by_role = {"the exposure": x, "the outcome": y, "a control": adjusted, "held fixed": held}
    require_disjoint(edgeless_diagram.graph, bitsets_by_role)
    if controls is not None and (unmeasured := adjusted & edgeless_diagram.to_bitset(diagram.latent)):
        names = format_list(edgeless_diagram.graph.to_names(unmeasured))
        raise DiagramError(f"{names} is marked [latent], so it cannot be in the adjustment set.")
    names_by_role = map(edgeless_diagram.graph.to_names, bitsets_by_role.values())
    return dict(zip(("exposure", "outcome", "adjusted", HELD_ROLE), names_by_role, strict=True))


def _apply_roles(diagram: Diagram, roles: Mapping[str, tuple[str, ...]]) -> Diagram:
    attributes = {
        node: {key: value for key, value in node_attributes.items() if key not in roles}
        | {role: "1" for role, nodes in roles.items() if node in nodes}
        for node, node_attributes in diagram.attributes.items()
    }
    return Diagram(attributes, diagram.links)
