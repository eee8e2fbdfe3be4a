from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from dagwright.cli.data import ReadOptions, open_data
from dagwright.cli.estimation_options import StudyOptions
from dagwright.cli.graphs import load_diagram
from dagwright.cli.options import AsJson, Output, Scheduler, Sheet, emit_result, print_error, split_names
from dagwright.cli.outputs import require_exportable
from dagwright.diagram.model import Diagram
from dagwright.effects.designs import find_design
from dagwright.errors import DagwrightError, NoOverlapError, NotIdentifiedError
from dagwright.result import Result
from dagwright.spelling import format_option

FloatPair = tuple[float, float] | None


@Parameter(name="*", group=Group("Unmeasured confounder", sort_key=-1))
@dataclass(frozen=True, kw_only=True)
class ConfounderOptions:
    benchmark: Annotated[
        list[str] | None, Parameter(help="Covariates that benchmark its strength.", consume_multiple=True)
    ] = None
    multiples: Annotated[
        list[float] | None,
        Parameter(help="Multiples of a benchmark's strength. Default: 1 2 3.", consume_multiple=True),
    ] = None
    strength: Annotated[FloatPair, Parameter(help="Its R² with the exposure, and with the outcome.")] = None
    prevalence: Annotated[FloatPair, Parameter(help="Its prevalence among the unexposed, then the exposed.")] = None
    confounder_effect: Annotated[float | None, Parameter(help="With --prevalence: its effect on the outcome.")] = None
    limits: Annotated[FloatPair, Parameter(help="The outcome's minimum and maximum possible values.")] = None


@Parameter(name="*", group=Group("Published estimate, instead of a diagram and data", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class PublishedEstimateOptions:
    ratio: Annotated[float | None, Parameter(help="A risk ratio or rate ratio.")] = None
    odds_ratio: Annotated[float | None, Parameter(help="An odds ratio.")] = None
    hazard_ratio: Annotated[float | None, Parameter(help="A hazard ratio.")] = None
    difference: Annotated[float | None, Parameter(help="A difference; add --sd or --baseline.")] = None
    standardised: Annotated[float | None, Parameter(help="A difference in standard deviations.")] = None
    interval: Annotated[FloatPair, Parameter(help="The limits of its confidence interval.")] = None
    rare: Annotated[
        bool | None, Parameter(help="The outcome's risk is under about 15%. With case-control data, the default.")
    ] = None
    sd: Annotated[float | None, Parameter(help="The outcome's standard deviation.")] = None
    baseline: Annotated[float | None, Parameter(help="The risk among the unexposed. Also for case-control data.")] = (
        None
    )


def run(
    diagram: Annotated[Path | None, Parameter(help="The diagram file.")] = None,
    data: Annotated[
        str | None, Parameter(help="The data file, or - for standard input.", allow_leading_hyphen=True)
    ] = None,
    /,
    *,
    confounder: ConfounderOptions | None = None,
    bounds: Annotated[bool, Parameter(help="Give only the assumption-free bounds.", negative=())] = False,
    options: StudyOptions | None = None,
    published: PublishedEstimateOptions | None = None,
    sheet: Sheet = None,
    scheduler: Scheduler = None,
    read_options: ReadOptions | None = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    confounder_kwargs, published_kwargs = _get_explicit_options(confounder), _get_explicit_options(published)
    if diagram and published_kwargs.keys() <= {"rare", "baseline"}:
        confounder_kwargs, published_kwargs = confounder_kwargs | published_kwargs, {}
    if published_kwargs:
        data_options = {"bounds": bounds, "sheet": sheet, "scheduler": scheduler}
        unused = [
            *_get_explicit_options(options),
            *_get_explicit_options(read_options),
            *filter(data_options.get, data_options),
        ]
        if diagram or unused:
            raise DagwrightError(
                f"{format_option(unused[0]) if unused else 'A diagram'} cannot be combined with "
                f"{format_option(next(iter(published_kwargs)))}, which is for a published estimate."
            )
        result = _analyze_published_estimate(published_kwargs, confounder_kwargs)
    elif diagram is None or data is None:
        raise DagwrightError("Give a diagram and data, or a published estimate such as --ratio 3.9 --interval 1.8 8.7.")
    else:
        dag = load_diagram(diagram)
        require_exportable(output, diagram, data)
        table = open_data(data, sheet=sheet, scheduler=scheduler, expected=dag.column_names, read_options=read_options)
        keywords = (options or StudyOptions()).to_kwargs(dag)
        result = (_compute_bounds if bounds else _analyze_data)(dag, table, keywords, confounder_kwargs)
    emit_result(result, as_json, output)


def _analyze_data(diagram: Diagram, table: Any, keywords: dict[str, Any], confounder_kwargs: dict[str, Any]) -> Result:
    import dagwright as dw

    if design := find_design(diagram, keywords):
        result: Result = dw.sensitivity(design.load_function()(diagram, table, **keywords), **confounder_kwargs)
        return result
    try:
        effect = dw.estimate(diagram, table, **keywords)
    except (NotIdentifiedError, NoOverlapError) as error:
        try:
            bounds = _compute_bounds(diagram, table, keywords, confounder_kwargs)
        except DagwrightError:
            hint = "For assumption-free bounds, use --bounds."
            raise type(error)(f"{error} {hint}") from None
        print_error(error)
        return bounds
    benchmarks = split_names(confounder_kwargs.pop("benchmark", None), diagram.nodes)
    return dw.sensitivity(effect, benchmarks, **confounder_kwargs)


def _compute_bounds(
    diagram: Diagram, table: Any, keywords: dict[str, Any], confounder_kwargs: dict[str, Any]
) -> Result:
    import dagwright as dw

    return _call_with_options(dw.effect_bounds, "--bounds", diagram, table, **keywords, **confounder_kwargs)


def _analyze_published_estimate(published_kwargs: dict[str, Any], confounder_kwargs: dict[str, Any]) -> Result:
    from dagwright.checks.sensitivity.binary import binary_confounder
    from dagwright.checks.sensitivity.e_value import SCALES, e_value

    selected_scales = [scale for scale in SCALES if scale.replace("-", "_") in published_kwargs]
    if len(selected_scales) != 1:
        raise DagwrightError(f"Give exactly one of {', '.join(map(format_option, SCALES))}.")
    (scale,) = selected_scales
    estimate_and_limits = published_kwargs.pop(scale.replace("-", "_")), *published_kwargs.pop("interval", (None, None))
    if "prevalence" in confounder_kwargs:
        return _call_with_options(
            binary_confounder, "--prevalence", *estimate_and_limits, scale, **published_kwargs, **confounder_kwargs
        )
    return _call_with_options(
        e_value,
        "the E-value of a published estimate",
        *estimate_and_limits,
        scale,
        **published_kwargs,
        **confounder_kwargs,
    )


def _call_with_options(function: Any, purpose: str, /, *arguments: Any, **keywords: Any) -> Result:
    for name in keywords:
        if name not in signature(function).parameters:
            raise DagwrightError(f"{format_option(name)} cannot be combined with {purpose}.")
    result: Result = function(*arguments, **keywords)
    return result


def _get_explicit_options(group: object) -> dict[str, Any]:
    """Return the options of `group` that differ from their defaults."""
    values = vars(group) if group else {}
    return {k: v for k, v in values.items() if v != getattr(type(group), k)}
