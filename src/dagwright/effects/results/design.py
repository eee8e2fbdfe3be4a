"""What the result of every study design has."""

from typing import ClassVar

from dagwright.models.inference.wald import Estimate
from dagwright.result import result_dataclass
from dagwright.tables.columns import Column


@result_dataclass
class DesignEstimate(Estimate):
    design: ClassVar[str]
    """Its key in `DESIGNS`."""

    exposure: str
    outcome: str
    n: int
    dropped: int
    clusters: int
    controls: tuple[str, ...]
    columns: tuple[Column, ...]
    notes: tuple[str, ...]
