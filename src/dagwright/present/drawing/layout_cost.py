"""A vectorised cost function for layouts with straight edges. One crossing costs about 1."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dagwright.diagram.model import Diagram
from dagwright.present.drawing.geometry import Box

NODE_GAP, CLEARANCE, MIN_HORIZONTAL_OFFSET = 20, 9, 40
MIN_EDGE_LENGTH, MIN_ANNOTATED_EDGE_LENGTH = 40, 76
"""An annotated edge has a label, a lag or a parallel edge, or joins exposure and outcome."""

Array = NDArray[Any]


@dataclass(frozen=True)
class LayoutCost:
    """Each term of the cost is a sum over one of the index arrays of shape (2, pair_count)."""

    page_width: float
    half_widths: Array
    half_heights: Array
    axis_nodes: list[int]
    """The exposure and the outcome, which should have the same y coordinate."""
    endpoints: Array
    min_lengths: Array
    is_directed: Array
    scored_edges: Array
    """The edges whose length and direction are scored."""
    node_pairs: Array
    edge_node_pairs: Array
    """An edge, and a node that is not one of its endpoints."""
    disjoint_edge_pairs: Array
    adjacent_edge_pairs: Array
    """Two edges with a node in common; then 1 if both leave or both enter it; then its degree."""

    @classmethod
    def from_diagram(cls, diagram: Diagram, boxes: Mapping[str, Box], page_width: float) -> "LayoutCost":
        index = {name: i for i, name in enumerate(boxes)}
        axis_names = diagram.exposures[:1] + diagram.outcomes[:1]
        edges: dict[frozenset[str], tuple[int, int, int, bool]] = {}
        for edge in sorted(diagram.links, key=lambda edge: (edge.lag, edge.mark)):
            if len(pair := frozenset((edge.tail, edge.head))) == 2:
                is_annotated = pair in edges or pair == set(axis_names) or "label" in diagram.links[edge]
                tail, head, _, directed = edges.get(pair) or (
                    (index[edge.tail], index[edge.head], 0, edge.mark == "->" and not edge.lag)
                )
                min_length = MIN_ANNOTATED_EDGE_LENGTH if is_annotated or edge.lag else MIN_EDGE_LENGTH
                edges[pair] = tail, head, min_length, directed
        table = np.array(list(edges.values()), int).reshape(-1, 4).T
        endpoints, pairs = table[:2], np.array(np.triu_indices(len(edges), 1))
        is_shared = endpoints[:, None, pairs[0]] == endpoints[None, :, pairs[1]]
        is_adjacent = is_shared.any(axis=(0, 1))
        degree = (is_shared.any(axis=1) * np.bincount(endpoints.ravel())[endpoints[:, pairs[0]]]).sum(axis=0)
        return cls(
            page_width=page_width,
            half_widths=np.array([box.width / 2 for box in boxes.values()], np.float32),
            half_heights=np.array([box.height / 2 for box in boxes.values()], np.float32),
            axis_nodes=[index[name] for name in axis_names],
            endpoints=endpoints,
            min_lengths=table[2],
            is_directed=table[3],
            scored_edges=np.arange(len(edges)),
            node_pairs=np.array(np.triu_indices(len(boxes), 1)),
            edge_node_pairs=np.array((endpoints[:, :, None] != np.arange(len(boxes))).all(axis=0).nonzero()),
            disjoint_edge_pairs=pairs[:, ~is_adjacent],
            adjacent_edge_pairs=np.vstack([pairs, is_shared[0, 0] | is_shared[1, 1], degree])[:, is_adjacent],
        )

    def restrict_to_node(self, node: int) -> "LayoutCost":
        """Keep only the terms that change when this node moves."""
        mask = (self.endpoints == node).any(axis=0)
        return replace(
            self,
            scored_edges=mask.nonzero()[0],
            node_pairs=self.node_pairs[:, (self.node_pairs == node).any(axis=0)],
            edge_node_pairs=self.edge_node_pairs[:, mask[self.edge_node_pairs[0]] | (self.edge_node_pairs[1] == node)],
            disjoint_edge_pairs=self.disjoint_edge_pairs[:, mask[self.disjoint_edge_pairs].any(axis=0)],
            adjacent_edge_pairs=self.adjacent_edge_pairs[:, mask[self.adjacent_edge_pairs[:2]].any(axis=0)],
        )

    def __call__(self, centres: Array) -> Array:
        """Score each column of node centres."""
        start = centres[self.endpoints[0]]
        vector = centres[self.endpoints[1]] - start
        length = abs(vector) + 1e-3
        unit = vector / length
        cost = self._score_extent(centres) + self._score_node_overlap(centres) + self._score_edge_lengths(unit, length)
        cost += self._score_edge_clearance(centres, start, unit, length)
        return np.asarray(cost + self._score_crossings(start, unit, length) + self._score_angles(unit))

    def _score_extent(self, centres: Array) -> Any:
        x, half_widths = centres.real, self.half_widths[:, None]
        width = (x + half_widths).max(axis=0) - (x - half_widths).min(axis=0)
        height = np.ptp(centres.imag, axis=0)
        cost = width / 200 + height / 110 + _clip_negative(height - 0.9 * self.page_width) / 15
        if len(self.axis_nodes) == 2:
            offset = centres[self.axis_nodes[1]] - centres[self.axis_nodes[0]]
            cost += 2 * (offset.imag != 0) + abs(offset.imag) / 25 + _clip_negative(60 - offset.real) / 60
        return cost + _clip_negative(width - self.page_width) / 25

    def _score_node_overlap(self, centres: Array) -> Any:
        a, b = self.node_pairs
        offset = centres[a] - centres[b]
        dx, dy = abs(offset.real), abs(offset.imag)
        x_overlap = (self.half_widths[a] + self.half_widths[b])[:, None] - dx
        y_overlap = (self.half_heights[a] + self.half_heights[b])[:, None] - dy
        overlap = NODE_GAP + np.minimum(x_overlap, y_overlap)
        aligned = ((dx == 0) | (dy == 0)) * min(0.25, 2 / len(centres))
        return (_clip_negative(overlap) ** 2 / 2 + 3 * (overlap > 0) - aligned).sum(axis=0)

    def _score_edge_lengths(self, unit: Array, length: Array) -> Any:
        edges = self.scored_edges
        unit, length = unit[edges], length[edges]
        ux, uy = abs(unit.real) + 1e-3, abs(unit.imag) + 1e-3
        endpoints = self.endpoints[:, edges, None]
        clipped_length = np.minimum(self.half_widths[endpoints] / ux, self.half_heights[endpoints] / uy).sum(axis=0)
        cost = _clip_negative(self.min_lengths[edges, None] + clipped_length - length) / 5 + (length / 230) ** 2
        advance = unit.real * length
        direction_penalty = _clip_negative(MIN_HORIZONTAL_OFFSET - advance) / 6 + 200 * (advance <= 0)
        return (cost + direction_penalty * self.is_directed[edges, None]).sum(axis=0)

    def _score_edge_clearance(self, centres: Array, start: Array, unit: Array, length: Array) -> Any:
        edge, node = self.edge_node_pairs
        direction = unit[edge]
        # The node in the edge's frame: `real` is along the edge, and `imag` perpendicular to it.
        relative_position = (centres[node] - start[edge]) * direction.conj()
        radius = (
            abs(direction.imag) * self.half_widths[node, None] + abs(direction.real) * self.half_heights[node, None]
        )
        is_alongside = (relative_position.real > 0) & (relative_position.real < length[edge])
        return (np.clip(radius + CLEARANCE - abs(relative_position.imag), 0, 14) * is_alongside).sum(axis=0) / 1.5

    def _score_crossings(self, start: Array, unit: Array, length: Array) -> Any:
        a, b = self.disjoint_edge_pairs
        rotation = unit[a].conj()
        offset, relative_direction = (start[b] - start[a]) * rotation, unit[b] * rotation
        along_b = -offset.imag / (relative_direction.imag + 1e-6)
        along_a = offset.real + along_b * relative_direction.real
        crossed = (along_a > 0) & (along_a < length[a]) & (along_b > 0) & (along_b < length[b])
        return (crossed * (0.7 + _square_repeatedly(relative_direction.real, 3))).sum(axis=0)

    def _score_angles(self, unit: Array) -> Any:
        a, b, same_orientation, degree = self.adjacent_edge_pairs
        cosine = (unit[a] * unit[b].conj()).real * np.float32(2 * same_orientation[:, None] - 1)
        # The higher a node's degree, the smaller the angle that is tolerated.
        tolerance = np.minimum(0.2, 10 / degree[:, None] ** 2).astype(np.float32)
        violation = _clip_negative(cosine - 1 + tolerance) / tolerance
        return (0.5 * violation * violation + 5 * _square_repeatedly(violation, 4)).sum(axis=0)


def _clip_negative(values: Array) -> Array:
    return np.maximum(values, 0)


def _square_repeatedly(values: Array, count: int) -> Array:
    for _ in range(count):
        values = values * values
    return values
