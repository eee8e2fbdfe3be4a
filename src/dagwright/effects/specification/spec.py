"""Everything that an estimator needs but the rows. Block functions may capture it, and it can be pickled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from dagwright.effects.specification.estimand import Estimand
from dagwright.effects.specification.options import Options
from dagwright.effects.specification.outcome import Outcome
from dagwright.models.inference.sampling_design import SamplingDesign
from dagwright.tables.columns import Column


@dataclass(frozen=True, kw_only=True)
class EstimationSpec:
    estimand: Estimand
    outcome: Outcome
    sampling: SamplingDesign
    controls: tuple[str, ...]
    columns: Mapping[str, Column]
    options: Options

    @property
    def is_discrete(self) -> bool:
        """Whether each row belongs to an arm or not: no exposure or held mediator is continuous."""
        return all(self.columns[name].kind != "number" for name in self.estimand.intervened_columns)

    def replace_estimand(self, **changes: Any) -> "EstimationSpec":
        return replace(self, estimand=replace(self.estimand, **changes))
