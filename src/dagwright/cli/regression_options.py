"""The options that `regress` and `reanalyze` share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from dagwright.cli.options import Counts, Strata, Subpopulation, Weights, split_names
from dagwright.effects.specification.options import DECLARATIONS


@Parameter(name="*", group=Group("Sample and standard errors", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class RegressionOptions:
    errors: Annotated[
        Literal["robust", "model", "hc0", "hc2", "hc3"] | None,
        Parameter(help="The standard errors. Default: robust for a formula, and its own for a command."),
    ] = None
    cluster: Annotated[
        list[str] | None, Parameter(help="A column of cluster identifiers. Repeat, or write a,b, for two-way clusters.")
    ] = None
    event: Annotated[str | None, Parameter(help="The outcome's level that is the event.")] = None
    limits: Annotated[
        tuple[float, float] | None,
        Parameter(help="The lower and upper censoring limits of a tobit, such as 0 inf.", allow_leading_hyphen=True),
    ] = None
    counts: Counts = None
    weights: Weights = None
    strata: Strata = None
    subpopulation: Subpopulation = None
    fpc: Annotated[str | None, Parameter(help=DECLARATIONS["fpc"].help)] = None
    single_psu: Annotated[
        Literal["centered", "certainty", "scaled"] | None, Parameter(help=DECLARATIONS["single_psu"].help)
    ] = None

    def to_kwargs(self, column_names: Iterable[str]) -> dict[str, Any]:
        return vars(self) | {"cluster": split_names(self.cluster, column_names)}
