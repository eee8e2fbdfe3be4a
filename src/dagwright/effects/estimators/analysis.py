"""What an effect keeps of its fit, so that a sensitivity analysis examines the same rows and models."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from dagwright.effects.estimators.plan import NuisanceFits
from dagwright.effects.specification.query import EffectQuery
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError
from dagwright.tables.dataset import Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedAnalysis:
    rows: Dataset
    spec: EstimationSpec
    nuisance: NuisanceFits | None
    control_columns: Mapping[str, tuple[str, ...]]
    """The columns of each node, and each column, in the adjustment set."""
    selected_nodes: tuple[str, ...]
    unadjusted_source: EffectQuery | tuple[Dataset, EstimationSpec] | DagwrightError

    def load_unadjusted_data(self) -> tuple[Dataset, EstimationSpec]:
        """Return the exposure and outcome of all rows, including those that lack the outcome or a covariate."""
        if isinstance(source := self.unadjusted_source, DagwrightError):
            raise source
        return source.load_data((), missingness_predictors=()) if isinstance(source, EffectQuery) else source

    def __getstate__(self) -> dict[str, Any]:
        """Store the columns in use, and neither the user's table nor a reference to a file."""
        source: tuple[Dataset, EstimationSpec] | DagwrightError
        try:
            rows, spec = self.load_unadjusted_data()
            source = rows.load_into_memory("Pickling an effect"), spec
        except DagwrightError as error:
            source = error
        return vars(replace(self, rows=self.rows.load_into_memory("Pickling an effect"), unadjusted_source=source))
