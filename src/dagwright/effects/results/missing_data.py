"""How an analysis handled missing values."""

from collections.abc import Mapping
from typing import Any

from dagwright.models.inference.wald import Estimate
from dagwright.result import Result, result_dataclass


@result_dataclass
class MissingData(Result):
    method: str
    """"complete-case", "impute" or "weight"."""
    reason: str
    """The diagram's verdict on that method, or the assumption made where it gives none."""
    missing: Mapping[str, int]
    """The number of missing values in each column that was imputed, weighted for or required."""
    auxiliary: tuple[str, ...] = ()
    """The columns outside the analysis that the imputation or weighting model uses."""
    imputations: int = 0
    program: str | None = None
    """The program that imputed the data, unless it was Dagwright."""
    missing_information: float | None = None
    """The fraction of the main estimate's variance that is due to the missing values."""
    complete_cases: Estimate | None = None
    """The main estimate from complete cases alone; None if they give none."""
    complete_n: int | None = None
    _shifted_analysis: Any = None
    """The `ShiftedAnalysis`, for tipping points."""
