"""A diagram with lagged edges, as seen from one wave of a panel."""

from collections.abc import Collection

from dagwright.diagram.edges import make_edge
from dagwright.diagram.model import Diagram
from dagwright.diagram.unrolling import find_time_varying_nodes

_MAX_WINDOW_LAGS = 4
"""A window spans this many times the longest lag on each side, at most."""


def build_wave_window(diagram: Diagram, constant_nodes: Collection[str]) -> tuple[Diagram, dict[str, tuple[str, ...]]]:
    """Return the diagram of the current wave and those around it, and each time-varying node's other waves.

    The current wave keeps the nodes' names. The others, named like `x[t-1]`, are latent.
    """
    varying, lags = find_time_varying_nodes(diagram) - set(constant_nodes), [edge.lag for edge in diagram.lagged]
    radius = min(sum(lags), _MAX_WINDOW_LAGS * max(lags))
    waves = range(-radius, radius + 1)

    def get_name(node: str, wave: int) -> str:
        return f"{node}[t{wave:+}]" if wave and node in varying else node

    other_waves = {node: tuple(get_name(node, wave) for wave in waves if wave) for node in varying}
    attributes = {name: {"latent": "1"} for names in other_waves.values() for name in names}
    edges = {
        make_edge(get_name(tail, wave - lag), mark, get_name(head, wave))
        for tail, mark, head, lag in diagram.links
        for wave in waves[lag:]
        if tail in varying or tail != head
    }
    return Diagram({**attributes, **diagram.attributes}, {edge: {} for edge in edges}), other_waves
