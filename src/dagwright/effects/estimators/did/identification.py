"""Load a panel with the covariates that the diagram requires for parallel trends."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from dagwright.column_names import is_panel_unit_name
from dagwright.diagram.declarations import describe_ignored_declarations, resolve_declared_column
from dagwright.diagram.model import Diagram
from dagwright.effects.estimators.did.covariates import Covariates
from dagwright.effects.estimators.did.panel import Panel, find_group_values, load_panel
from dagwright.effects.specification.options import Options
from dagwright.errors import DataError, NotIdentifiedError, NotSupportedError, format_list
from dagwright.reasoning.panel.fixed_effects import find_determined_nodes, get_constant_nodes, suggest_constant_within
from dagwright.reasoning.panel.parallel_trends import TrendControls, choose_trend_controls
from dagwright.spelling import format_option
from dagwright.tables.backends.table import Table


@dataclass(frozen=True, eq=False)
class PanelQuery:
    """`exposure`, `outcome` and `cluster` name columns. `cluster` is None if it is the unit, or there is none."""

    diagram: Diagram
    table: Table
    options: Options
    exposure: str
    outcome: str
    cluster: str | None

    def load_identified_panel(self) -> tuple[Panel, Covariates, TrendControls, list[str]]:
        """Return the panel, its covariates, the reasons for them, and notes."""
        diagram, table = self.diagram, self.table
        unit_nodes, period_nodes = (self._find_constant_nodes(str(c)) for c in (self.options.unit, self.options.period))
        notes = [n for node in get_constant_nodes(diagram) for n in describe_ignored_declarations(diagram, node, table)]
        missing = {n for n in diagram.nodes if not all(table.find_column(c.name) for c in diagram.columns(n))}
        # A measured covariate is adjusted for, which lets its effect change over time.
        keys = self._find_nodes_of(str(self.options.unit))
        unit_nodes &= {*diagram.latent, *missing, *keys}
        while True:
            choice = self._choose_controls(unit_nodes, period_nodes, missing, notes)
            columns = {c.name: c.categorical for node in choice.controls for c in diagram.columns(node)}
            panel = load_panel(table, self.options, self.exposure, self.outcome, columns, self.cluster)
            groups = [n for n in choice.controls if any(_marks_cohorts(panel, c.name) for c in diagram.columns(n))]
            if not (groups := [node for node in groups if len(diagram.columns(node)) == 1]):
                break
            unit_nodes.update(groups)
            notes.append(
                f"{format_list(groups)} marks the adoption cohorts, so it is differenced out, and is no covariate."
            )
        if self.options.cluster is None:
            notes += self._suggest_clusters(unit_nodes)
        if any(edge.tail == edge.head == diagram.node_of(self.outcome) for edge in diagram.lagged):
            notes.append(
                f"{self.outcome} affects its own later values, so the effects of unit-level causes accumulate. Trends "
                "are parallel only if that process had reached its steady state before the first period."
            )
        history = [column.name for node in choice.needs_history for column in diagram.columns(node)]
        covariates = Covariates.from_panel(panel, list(columns), history)
        if lagged := [name for name in covariates.varying_names if diagram.node_of(name) in choice.has_lagged_effect]:
            raise NotSupportedError(
                f"Earlier values of {format_list(lagged)} affect {self.outcome}. Add a column with the lagged values, "
                "and draw it as a node with ordinary edges."
            )
        return panel, covariates, choice, notes

    def _choose_controls(
        self, unit_nodes: Collection[str], period_nodes: Collection[str], missing: Collection[str], notes: list[str]
    ) -> TrendControls:
        diagram, controls = self.diagram, self.options.controls
        requested = None if controls is None else [diagram.node_of(name) for name in controls]
        query = diagram, diagram.node_of(self.exposure), diagram.node_of(self.outcome), unit_nodes, period_nodes
        try:
            choice = choose_trend_controls(*query, requested)
        except NotIdentifiedError as error:
            hints = [*suggest_constant_within(diagram, [str(self.options.unit)]), *notes]
            hints += [
                f"{node} is constant within {column}, but {column} varies within {self.options.unit}."
                for node, column in get_constant_nodes(diagram).items()
                if node in diagram.latent
                and node not in (*unit_nodes, *period_nodes)
                and self.table.find_column(column)
            ]
            raise NotIdentifiedError(" ".join([str(error), *hints])) from None
        if requested is None and (absent := [node for node in choice.controls if node in missing]):
            try:
                return choose_trend_controls(*query, unavailable=missing)
            except NotIdentifiedError:
                raise DataError(
                    f"Parallel trends need {format_list(absent)}, for which the table has no column. Rename it, "
                    'or give the node [columns="..."]; if it was not measured, mark it [latent].'
                ) from None
        return choice

    def _suggest_clusters(self, unit_nodes: Collection[str]) -> list[str]:
        """Name the coarser groups that share a unit-level cause, as the states of counties do."""
        declared = get_constant_nodes(self.diagram)
        columns = {declared.get(node) or self.diagram.columns(node)[0].name for node in unit_nodes}
        groups = sorted(
            c
            for c in columns
            if self.table.find_column(c) not in (None, self.table.find_column(str(self.options.unit)))
        )
        options = format_list((format_option("cluster", column) for column in filter(is_panel_unit_name, groups)), "or")
        return [f"If whole groups of units adopted {self.exposure} together, use {options}."] if options else []

    def _find_nodes_of(self, column: str) -> set[str]:
        diagram, find_column = self.diagram, self.table.find_column
        return {n for n in diagram.nodes if [find_column(c.name) for c in diagram.columns(n)] == [find_column(column)]}

    def _find_constant_nodes(self, key: str) -> set[str]:
        """Return the node of the column `key`, and the nodes declared constant within a column that it determines."""
        diagram, nodes = self.diagram, get_constant_nodes(self.diagram)
        declared = {resolve_declared_column(diagram, node, "constant_within", self.table) for node in nodes}
        columns = [column for column in declared if column and self._is_constant_within(column, key)]
        return self._find_nodes_of(key) | find_determined_nodes(diagram, columns)

    def _is_constant_within(self, column: str, key: str) -> bool:
        keys = [self.table.find_column(str(name)) for name in (self.options.unit, self.options.period)]
        if (header := self.table.find_column(column)) in keys:
            return header == self.table.find_column(key)
        rows = self.table.load_dataset(
            [column],
            cluster=key,
            counts=self.options.counts,
            weights=self.options.weights,
            categorical=[column],
            identifiers=[column],
        )
        block = rows.load_into_memory("Difference-in-differences").block
        assert block.clusters is not None
        return find_group_values(block.clusters.astype(np.intp), block.values[column], rows.clusters) is not None


def _marks_cohorts(panel: Panel, name: str) -> bool:
    """Whether a unit-level covariate is a function of the adoption period, or a category that determines it."""
    values, starts = panel.block.values[name], panel.first_treated[panel.units]
    if panel.find_unit_values(values) is None:
        return False
    if find_group_values(starts, values, panel.shape[0] + 1) is not None:
        return bool(values.min() < values.max())
    level_count = len(panel.rows.columns[name].levels)
    return level_count > 0 and find_group_values(values, starts, level_count) is not None
