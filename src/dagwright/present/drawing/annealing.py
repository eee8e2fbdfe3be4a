"""Position nodes so that edges can be straight and the picture fits a page.

Simulated annealing (Davidson and Harel 1996), on a grid and from a fixed seed. A sweep over the
nodes costs O((n + m)^2).
"""

from collections.abc import Mapping

import numpy as np

from dagwright.diagram.model import Diagram
from dagwright.present.drawing.geometry import Box
from dagwright.present.drawing.layout_cost import Array, LayoutCost

GRID_SPACING = 10
PAGE_WIDTH, LANDSCAPE_WIDTH = 450, 700
POPULATION_SIZE, STEPS_PER_NODE, SWEEP_COUNT = 32, 90, 80
MAX_STRETCH = 1.4


def anneal_layout(diagram: Diagram, boxes: Mapping[str, Box]) -> dict[str, complex]:
    """Lay out a small diagram by annealing a population of random initial layouts."""
    rng, layout_cost = np.random.default_rng(0), LayoutCost.from_diagram(diagram, boxes, PAGE_WIDTH)
    depths = _compute_depths(diagram)
    column_width = GRID_SPACING * max(4, min(10, PAGE_WIDTH // GRID_SPACING // (1 + depths.max())))
    y_offsets = GRID_SPACING * rng.integers(-14, 15, (len(boxes), POPULATION_SIZE))
    centres = (column_width * depths[:, None] + 1j * y_offsets).astype(np.complex64)
    cost, step_count = layout_cost(centres), STEPS_PER_NODE * len(boxes)
    for step, temperature in enumerate(np.geomspace(2, 0.02, step_count)):
        proposals = _propose_moves(centres, rng)
        new_cost = layout_cost(proposals)
        is_accepted = new_cost - cost < temperature * rng.exponential(size=POPULATION_SIZE)
        centres[:, is_accepted], cost[is_accepted] = proposals[:, is_accepted], new_cost[is_accepted]
        if step % (step_count // 12) == 0 and step > step_count // 5:
            ranking = np.argsort(cost, kind="stable")
            best, worst = ranking[: POPULATION_SIZE // 4], ranking[-POPULATION_SIZE // 4 :]
            centres[:, worst], cost[worst] = centres[:, best], cost[best]
    positions = _refine_positions(centres[:, cost.argmin()], layout_cost, np.full(8, 0.005))
    # By convention, the other causes are drawn above the exposure and the outcome.
    if layout_cost.axis_nodes and positions.imag.mean() > positions.imag[layout_cost.axis_nodes].mean():
        positions = positions.conj()
    # A dense layout is nearly square. Stretching it adds no crossing and shows the causal order.
    width = min(1.35 * np.ptp(positions.imag), PAGE_WIDTH - max(box.width for box in boxes.values()))
    stretch = np.clip(width / (np.ptp(positions.real) + 1), 1, MAX_STRETCH)
    positions = np.round(positions.real * stretch) + 1j * positions.imag
    return dict(zip(boxes, map(complex, positions), strict=True))


def compact_layout(
    diagram: Diagram, boxes: Mapping[str, Box], layered_positions: Mapping[str, complex]
) -> dict[str, complex]:
    """Anneal `layered_positions`, which are often long and narrow, towards the aspect ratio of a page."""
    centres = np.array([layered_positions[name] for name in boxes])
    max_box_width = max(box.width for box in boxes.values())
    page_width = max(min(LANDSCAPE_WIDTH, 115 * len(boxes) ** 0.5), 50 * _compute_depths(diagram).max() + max_box_width)
    x_scale = min(2.5, max(page_width - max_box_width, max_box_width) / (np.ptp(centres.real) + 1))
    y_scale = min(1, 0.8 * page_width / (np.ptp(centres.imag) + 1))
    centres = GRID_SPACING * np.round((centres.real * x_scale + 1j * centres.imag * y_scale) / GRID_SPACING)
    layout_cost = LayoutCost.from_diagram(diagram, boxes, page_width)
    positions = _refine_positions(centres.astype(np.complex64), layout_cost, np.geomspace(1.5, 0.02, SWEEP_COUNT))
    return dict(zip(boxes, map(complex, positions), strict=True))


def _compute_depths(diagram: Diagram) -> Array:
    depth = dict.fromkeys(diagram.nodes, 0)
    for tail, head in sorted(diagram.edges, key=lambda edge: diagram.order.index(edge[0])):
        depth[head] = max(depth[head], depth[tail] + 1)
    return np.array(list(depth.values()))


def _propose_moves(centres: Array, rng: np.random.Generator) -> Array:
    """In each layout, move one node by a small or large step, shift all nodes beyond it, or swap two."""
    layout_indices = np.arange(POPULATION_SIZE)
    node, swap_node = rng.integers(len(centres), size=(2, POPULATION_SIZE))
    move_type = rng.integers(10, size=POPULATION_SIZE)
    step_sd = np.where(move_type < 3, [[4], [11]], 1.1)
    dx, dy = GRID_SPACING * np.round(rng.normal(size=(2, POPULATION_SIZE)) * step_sd)
    node_centres, proposals = centres[node, layout_indices], centres.copy()
    proposals[node, layout_indices] += np.where(move_type < 7, dx + 1j * dy, 0)
    proposals += (move_type == 7) * dx * (centres.real >= node_centres.real)
    proposals += (move_type == 8) * dy * 1j * (centres.imag >= node_centres.imag)
    swap = (move_type == 9) * 1j * (centres[swap_node, layout_indices] - node_centres).imag
    proposals[node, layout_indices] += swap
    proposals[swap_node, layout_indices] -= swap
    return proposals


def _refine_positions(centres: Array, layout_cost: LayoutCost, temperatures: Array) -> Array:
    """Sweep over the nodes once per temperature, sampling each position from random candidates."""
    rng = np.random.default_rng(0)
    node_costs = [layout_cost.restrict_to_node(node) for node in range(len(centres))]
    step_sd = np.geomspace(0.7, 22, POPULATION_SIZE) * (np.arange(POPULATION_SIZE) > 0)
    for temperature in temperatures:
        for node, score in enumerate(node_costs):
            dx, dy = rng.normal(size=(2, POPULATION_SIZE)) * step_sd
            candidates = np.repeat(centres[:, None], POPULATION_SIZE, axis=1)
            candidates[node] += GRID_SPACING * np.round(0.6 * dx + 1j * dy)
            centres = candidates[:, (score(candidates) - temperature * rng.gumbel(size=POPULATION_SIZE)).argmin()]
    return centres
