"""The options that specify regression models and the files of alternative diagrams."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from dagwright.errors import DagwrightError
from dagwright.formula.specifications import parse_declaration

DiagramFiles = Annotated[list[Path], Parameter(help="One diagram file, or several.")]


@Parameter(name="*", group=Group("Models", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    formula: Annotated[
        list[str] | None, Parameter(help='A formula ("y ~ x + z"), a Stata command or an R call. Repeat for more.')
    ] = None
    models: Annotated[
        Path | None, Parameter(help="A do-file, an R script (.R, .Rmd, .qmd) or a file of named models.")
    ] = None
    columns: Annotated[
        list[str] | None, Parameter(help='The columns of a node in these models, as "case=south,C(year)".')
    ] = None
    family: Annotated[
        Literal["linear", "logit", "probit", "cloglog", "poisson", "nbreg", "ologit", "oprobit", "mlogit"] | None,
        Parameter(help="The model family, unless a Stata command specifies it."),
    ] = None

    def to_kwargs(self) -> dict[str, Any]:
        """Return the `formula`, `columns` and `family` arguments of `audit` and `reanalyze`."""
        if bool(self.formula) == bool(self.models):
            raise DagwrightError('Give either --formula "y ~ x + z" or --models FILE.')
        columns = {}
        for text in self.columns or ():
            if (declaration := parse_declaration(text)) is None:
                raise DagwrightError(f'Write --columns "node=column,column", not {text!r}.')
            columns[declaration[0]] = declaration[1]
        formulas = self.formula or []
        formula = self.models or (formulas if len(formulas) > 1 else formulas[0])
        return {"formula": formula, "columns": columns, "family": self.family}
