"""The results of an audit."""

from collections.abc import Iterator, Mapping
from typing import Literal

from dagwright.errors import DagwrightError, format_list
from dagwright.formula.script import SkippedLine
from dagwright.reasoning.audit.diagnosis import BiasKind
from dagwright.reasoning.audit.repair import Repair, RepairOptions
from dagwright.reasoning.graph.paths import Path
from dagwright.result import Result, result_dataclass

Verdict = Literal["total", "direct", "biased"]


@result_dataclass
class CoefficientAudit(Result):
    """What the coefficients of one variable mean, taken over all the terms that contain it."""

    variable: str
    node: str
    verdict: Verdict
    holding: tuple[str, ...]
    """The mediators that the model holds fixed."""
    zero: bool
    """Whether the diagram implies that this effect is zero."""
    odds_ratio_only: bool
    """Whether outcome-dependent sampling leaves only the coefficient of a logit unbiased."""
    fixed_effect: bool
    """Whether it is a fixed effect after `|`, or one absorbs its main effect."""
    bias: BiasKind | None
    open_path: Path | None
    """A non-causal path that is open or, if there is none, the causal path that is distorted."""
    culprits: tuple[str, ...]
    _repairs: RepairOptions

    @property
    def backdoor(self) -> bool:
        """Whether the stricter back-door conditions hold too. They make a direct effect the
        controlled direct effect in the whole population."""
        return self.verdict != "biased" and self._repairs.coefficient.is_backdoor_valid

    @property
    def to_total(self) -> Repair | None:
        return self._repairs.total

    @property
    def to_direct(self) -> Repair | None:
        return self._repairs.direct

    @property
    def to_same_mediators(self) -> Repair | None:
        """The smallest repair that still holds the model's mediators, with others if it must."""
        return self._repairs.same_mediators

    @property
    def to_unmediated(self) -> Repair | None:
        """The repair that holds every measured mediator fixed."""
        return self._repairs.unmediated

    @property
    def repair(self) -> Repair | None:
        """For a biased coefficient, the repair that retains the model's estimand if one does. `reanalyze` fits it."""
        return next(iter(self.list_repairs()), None) if self.bias else None

    def has_searched_repairs(self) -> bool:
        """Whether a missing repair means that none exists. For an exogenous regressor of 2SLS, none is sought."""
        return self._repairs.is_searched

    def list_repairs(self) -> list[Repair]:
        """Return a repair for each identified effect, starting with the one that has the model's estimand.

        A direct effect retains the model's mediators if it can, so that the estimands are comparable. If the model has
        none, the direct effect holds every measured mediator fixed.
        """
        if self.holding:
            return list(filter(None, (self.to_same_mediators or self.to_direct, self.to_total)))
        return list(filter(None, (self.to_total, self.to_unmediated or self.to_direct)))

    @property
    def add(self) -> tuple[str, ...]:
        return self.repair.add if self.repair else ()

    @property
    def drop(self) -> tuple[str, ...]:
        return self.repair.drop if self.repair else ()


class CoefficientAudits(dict[str, CoefficientAudit]):
    """Audits by variable. A node's name gives the audit of that node, such as `pay` for a derived `log_pay`."""

    def __missing__(self, node: str) -> CoefficientAudit:
        for coefficient in self.values():
            if coefficient.node == node:
                return coefficient
        raise KeyError(node)


@result_dataclass
class Audit(Result):
    model: str
    diagram: str
    """The names of the model and the diagram, where there are several."""
    formula: str
    path: str | None
    line: int | None
    """The script and the line that the model was read from."""
    outcome: str
    terms: Mapping[str, CoefficientAudit]
    missing: Mapping[str, tuple[str, ...]]
    """For each node that the model includes only in part, the missing columns."""
    restricted: tuple[str, ...]
    """The nodes that the model's sample is restricted on."""
    instruments: tuple[str, ...]
    refit_obstacles: tuple[str, ...]
    """Why the model cannot be fitted, such as a skipped line of its script that may change its data."""
    has_uncertain_sample: bool
    """Whether a statement that was not reproduced may restrict the sample in ways that the verdicts omit."""
    uncertain_variables: tuple[str, ...]
    """The variables that such a statement may create or change."""
    notes: tuple[str, ...]


@result_dataclass
class AuditGrid(Result):
    """Several models under one diagram or more: `grid[model]`, or `grid[model, diagram]`."""

    audits: tuple[Audit, ...]
    skipped: tuple[SkippedLine, ...] = ()
    """The lines of a script that were not read, and its models that do not fit the diagram."""

    def __iter__(self) -> Iterator[Audit]:
        return iter(self.audits)

    def __getitem__(self, key: int | str | tuple[str, str]) -> Audit:
        if isinstance(key, int):
            return self.audits[key]
        matches = [audit for audit in self if key in (audit.model, (audit.model, audit.diagram))]
        if len(matches) != 1:
            keys = (repr((audit.model, audit.diagram)) for audit in self)
            raise DagwrightError(f"{key!r} does not match exactly one audit. Use {format_list(keys, 'or')}.")
        return matches[0]
