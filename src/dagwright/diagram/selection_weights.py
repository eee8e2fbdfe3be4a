"""The diagram of a sample after weighting by known inverse probabilities of selection."""

from collections.abc import Container

from dagwright.diagram.model import Diagram


def remove_selection(diagram: Diagram, weighted_nodes: Container[str]) -> Diagram:
    """Return a copy with no selection weights, in which `weighted_nodes` are unmeasured instead of selected."""
    if not diagram.selection_weights:
        return diagram
    attributes = {node: dict(values) for node, values in diagram.attributes.items()}
    for node in diagram.selection_weights:
        del attributes[node]["weights"]
        if node in weighted_nodes:
            attributes[node]["latent"] = attributes[node].pop("selected")
    return Diagram(attributes, diagram.links, diagram.source)
