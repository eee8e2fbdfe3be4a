from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from dagwright.cli import options as shared
from dagwright.cli.data import ReadOptions, open_data
from dagwright.cli.model_options import ModelOptions
from dagwright.cli.outputs import require_exportable
from dagwright.cli.regression_options import RegressionOptions


def run(
    data: shared.DataFile,
    /,
    *,
    formula: Annotated[
        list[str] | None, Parameter(help='A formula ("y ~ x + z"), a Stata command or an R call. Repeat for more.')
    ] = None,
    models: Annotated[Path | None, Parameter(help="A do-file, an R script or a file of named models.")] = None,
    family: Annotated[
        Literal[
            "linear",
            "logit",
            "probit",
            "cloglog",
            "poisson",
            "nbreg",
            "ologit",
            "oprobit",
            "mlogit",
            "clogit",
            "tobit",
            "cox",
        ]
        | None,
        Parameter(help="Default: the command's own, or else logit for a binary outcome and linear for others."),
    ] = None,
    show: Annotated[
        Literal["coefficients", "ratios", "standardized", "margins"] | None,
        Parameter(help="What to print. Ratios are odds, rate or hazard ratios; margins are average marginal effects."),
    ] = None,
    options: RegressionOptions | None = None,
    sheet: shared.Sheet = None,
    scheduler: shared.Scheduler = None,
    read_options: ReadOptions | None = None,
    output: shared.Output = None,
    as_json: shared.AsJson = False,
) -> None:
    from dagwright.effects.regress import regress
    from dagwright.formula.history import list_source_columns
    from dagwright.formula.specifications import read_specifications

    model = ModelOptions(formula=formula, models=models).to_kwargs()["formula"]
    require_exportable(output, data, models)
    names = [name for entry in read_specifications(model) for name in list_source_columns(entry.formula)]
    table = open_data(data, sheet=sheet, scheduler=scheduler, expected=names, read_options=read_options)
    keywords = (options or RegressionOptions()).to_kwargs(table.column_names)
    shared.emit_result(regress(table, model, family, show=show, **keywords), as_json, output)
