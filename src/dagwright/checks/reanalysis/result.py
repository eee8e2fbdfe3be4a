"""The results of a re-analysis."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Literal

from dagwright.errors import DagwrightError, format_list
from dagwright.models.inference.wald import CONFIDENCE_LEVEL, Estimate
from dagwright.models.regression.regress import build_regression_result
from dagwright.models.regression.result import Regression
from dagwright.models.regression.variance import RegressionVariance
from dagwright.reasoning.audit.results import Verdict
from dagwright.result import Result, result_dataclass
from dagwright.tables.columns import Column


@result_dataclass
class AuditedEstimate(Estimate):
    """A marginal effect in one fit, with its causal interpretation under the diagram."""

    verdict: Verdict
    holding: tuple[str, ...]


@result_dataclass
class ModelSummary(Result):
    """One column of the side-by-side table."""

    name: str
    formula: str
    added: tuple[str, ...]
    dropped: tuple[str, ...]
    """The columns by which it differs from the original."""
    n: int
    effects: Mapping[str, AuditedEstimate]
    _fit: RegressionVariance | Regression

    @cached_property
    def regression(self) -> Regression:
        """The whole fit, with its coefficients."""
        return self._fit if isinstance(self._fit, Regression) else build_regression_result(self._fit)


@result_dataclass
class CorrectedEstimate(Estimate):
    """An average marginal effect from a model with a valid adjustment set."""

    effect: Literal["total", "direct"]
    holding: tuple[str, ...]
    fit: str
    difference: Estimate | None
    """The original minus this, allowing for the rows they share. None if they are the same fit."""


@result_dataclass
class Correction(Result):
    """One variable's average marginal effect, before and after."""

    variable: str
    verdict: Verdict
    holding: tuple[str, ...]
    """The interpretation of the original estimate, and the mediators that it holds fixed."""
    original: Estimate
    total: CorrectedEstimate | None
    direct: CorrectedEstimate | None

    @property
    def corrected(self) -> CorrectedEstimate | None:
        """The direct effect if the original conditions on mediators, else the total; failing that, the other."""
        return (self.direct or self.total) if self.holding else (self.total or self.direct)

    @property
    def difference(self) -> Estimate | None:
        return self.corrected.difference if self.corrected else None

    @property
    def overestimate(self) -> float | None:
        """(original - corrected) / corrected: 0.2 is 20% too large, and -0.2 is 20% too small."""
        if self.corrected is None or self.corrected.estimate == 0:
            return None
        return self.original.estimate / self.corrected.estimate - 1

    @property
    def sign_changed(self) -> bool:
        return self.corrected is not None and self.original.estimate * self.corrected.estimate < 0

    @property
    def significance(self) -> Literal["gained", "lost", "unchanged"] | None:
        """What the correction does to significance at the 5% level."""
        if self.corrected is None:
            return None
        before, after = (self.original.p < 1 - CONFIDENCE_LEVEL, self.corrected.p < 1 - CONFIDENCE_LEVEL)
        return "unchanged" if before == after else "gained" if after else "lost"


@result_dataclass
class Reanalysis(Result):
    model: str
    outcome: str
    family: str
    errors: str
    n: int
    at: Literal["average", "means"]
    """The kind of marginal effect in `fits`. Those in `variables` are always averages."""
    fits: tuple[ModelSummary, ...]
    """The original model first."""
    variables: Mapping[str, Correction]
    columns: tuple[Column, ...]
    notes: tuple[str, ...]


@result_dataclass
class Reanalyses(Result):
    """The re-analyses of several models, looked up by name or index."""

    models: tuple[Reanalysis, ...]
    skipped: Mapping[str, str]
    """The models of a script that could not be re-analysed, each with the reason."""

    def __iter__(self) -> Iterator[Reanalysis]:
        return iter(self.models)

    def __getitem__(self, key: int | str) -> Reanalysis:
        by_name = {reanalysis.model: reanalysis for reanalysis in self}
        if isinstance(key, str) and key not in by_name:
            absence = f"There is no model {key!r}, only {format_list(map(repr, by_name))}."
            raise DagwrightError(self.skipped.get(key, absence))
        return by_name[key] if isinstance(key, str) else self.models[key]
