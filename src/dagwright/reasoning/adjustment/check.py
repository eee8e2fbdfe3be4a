"""Validate an adjustment set, with evidence if it is invalid."""

from collections.abc import Iterable
from functools import cached_property

from dagwright.diagram.graph import NodeSet
from dagwright.diagram.model import Diagram, Names
from dagwright.errors import format_list
from dagwright.reasoning.adjustment.correction import Correction, find_minimum_correction
from dagwright.reasoning.adjustment.criterion import is_valid_adjustment, validate_controls
from dagwright.reasoning.adjustment.explanations import describe_violations, explain_no_adjustment_set
from dagwright.reasoning.adjustment.selection import describe_population
from dagwright.reasoning.graph.paths import Path, find_open_path
from dagwright.reasoning.graph.query import validate_query
from dagwright.reasoning.graph.query_result import QueryResult
from dagwright.reasoning.graph.search import is_d_connected
from dagwright.result import result_dataclass


@result_dataclass
class ControlCheck(QueryResult):
    """The verdict on an adjustment set. The evidence is computed lazily."""

    valid: bool
    """Whether the covariates are measured and meet the complete adjustment criterion."""
    _controls: NodeSet

    def __bool__(self) -> bool:
        return self.valid

    @property
    def controls(self) -> tuple[str, ...]:
        return self._get_names(self._controls)

    @property
    def backdoor(self) -> bool:
        """Whether they also meet Pearl's criterion, which excludes every descendant of the exposure."""
        query, given = self._query, self._controls | self._query.selected
        graph, intervened = query.graph, query.intervened
        if not self.valid or given & graph.get_descendants(intervened):
            return False
        return not is_d_connected(graph, intervened, query.outcome, given, graph.all_nodes)

    @property
    def open_path(self) -> Path | None:
        """One shortest non-causal path that the measured covariates leave open."""
        query = self._query
        given = self._controls & ~query.latent | query.selected
        return find_open_path(query.graph, query.intervened, query.outcome, given, query.causal)

    @property
    def forbidden(self) -> tuple[str, ...]:
        """The covariates and selected nodes that lie on a causal path, or descend from one."""
        return self._get_names((self._controls | self._query.selected) & self._query.forbidden)

    @property
    def fixable(self) -> bool:
        """Whether any adjustment set is valid."""
        return self._correction is not None

    @property
    def add(self) -> tuple[str, ...]:
        return self._get_names(self._correction.add if self._correction else 0)

    @property
    def drop(self) -> tuple[str, ...]:
        return self._get_names(self._correction.drop if self._correction else 0)

    @property
    def population(self) -> str | None:
        return describe_population(self._query, self._controls) if self.valid else None

    @property
    def explanation(self) -> str:
        """The reason for the verdict, and the minimum correction."""
        query = self._query
        if self.valid:
            return "Every non-causal path is blocked, and no causal path is blocked or distorted."
        sentences = describe_violations(query, self._controls, self.open_path)
        if self._correction is None:
            sentences += [s for s in explain_no_adjustment_set(query, query.allowed) if s not in sentences]
            return " ".join([*sentences, "No valid adjustment set exists."])
        changes = {"add": self.add, "drop": self.drop}
        instructions = " and ".join(f"{verb} {format_list(names)}" for verb, names in changes.items() if names)
        subject = "The smallest fix" if self._correction.is_minimum else "One fix"
        return " ".join([*sentences, f"{subject} is to {instructions}."])

    @cached_property
    def _correction(self) -> Correction | None:
        if self.valid:
            return Correction(0, 0, True)
        return find_minimum_correction(self._query, self._controls, self._query.allowed)


def check_controls(
    diagram: Diagram,
    exposure: Names | None = None,
    outcome: Names | None = None,
    controls: Names | None = None,
    holding: Names | None = (),
) -> ControlCheck:
    """Check whether adjusting for `controls`, by default those marked adjusted, identifies the effect.

    With `holding`, the effect is the controlled direct effect with those mediators fixed.
    """
    query = validate_query(diagram, exposure, outcome, holding)
    if isinstance(controls, Iterable):
        controls = diagram.unwrap_names(controls)
    covariates = validate_controls(diagram, query, diagram.adjusted if controls is None else controls)
    valid = not covariates & query.latent and is_valid_adjustment(query, covariates)
    return ControlCheck(valid=valid, _query=query, _controls=covariates)
