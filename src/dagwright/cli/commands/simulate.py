import math
import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from dagwright.cli import options as shared
from dagwright.cli.data import ReadOptions, open_data
from dagwright.cli.graphs import load_diagram
from dagwright.cli.outputs import reject_input_overwrite, require_exportable
from dagwright.diagram.model import Diagram
from dagwright.errors import DagwrightError, format_list
from dagwright.spelling import format_option

if TYPE_CHECKING:
    from dagwright.simulation.planning import StudyPlan
    from dagwright.simulation.structural import StructuralModel

DEFAULT_SAMPLE_SIZE = 1_000


@Parameter(name="*", group=Group("Coefficients from the diagram", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class BetaOptions:
    default_beta: Annotated[float | None, Parameter(help="The beta of every edge that has none.")] = None
    standardized: Annotated[bool, Parameter(help="Give every variable variance 1.", negative=())] = False


@Parameter(name="*", group=Group("Fitting to data", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class FitOptions:
    formula: Annotated[list[str] | None, Parameter(help="One variable's model, as 'y ~ x * z'. Repeat for more.")] = (
        None
    )
    family: Annotated[Literal["logit", "probit"] | None, Parameter(help="The model of binary variables.")] = None
    counts: shared.Counts = None
    weights: shared.Weights = None
    sheet: shared.Sheet = None


@Parameter(name="*", group=Group("Planning a study", sort_key=4))
@dataclass(frozen=True, kw_only=True)
class PlanningOptions:
    exposure: Annotated[str | None, Parameter(help="Default: the node marked exposure.")] = None
    outcome: Annotated[str | None, Parameter(help="Default: the node marked outcome.")] = None
    controls: Annotated[
        list[str] | None, Parameter(help="An adjustment set, as a,b or none. Repeat to compare sets.")
    ] = None
    repetitions: Annotated[int | None, Parameter(help="The number of simulated samples. Default: 500.")] = None
    method: Annotated[str | None, Parameter(help="As for estimate.")] = None
    flexible: Annotated[bool | None, Parameter(help="Fit splines and interactions.")] = None
    contrast: Annotated[tuple[str, str] | None, Parameter(help="The reference exposure, then the comparison.")] = None
    target: Annotated[str | None, Parameter(help="all, treated or untreated.")] = None
    scale: Annotated[str | None, Parameter(help="difference, ratio or odds-ratio.")] = None
    event: Annotated[str | None, Parameter(help="The outcome's level that is the event.")] = None


def run(
    diagram: shared.DiagramFile,
    data: Annotated[
        str | None,
        Parameter(help="Data to fit the model to. Default: use the diagram's betas.", allow_leading_hyphen=True),
    ] = None,
    /,
    *,
    n: Annotated[
        list[int] | None, Parameter(name=["--n", "-n"], help="The sample size. Default: 1000. Repeat it in a plan.")
    ] = None,
    seed: Annotated[int, Parameter(help="The random seed.")] = 0,
    do: Annotated[list[str] | None, Parameter(help="Intervene on a variable, as x=1. Repeat for more.")] = None,
    randomize: Annotated[
        list[str] | None, Parameter(help="Assign at random, as x, or x=0.3 for the probability of 1.")
    ] = None,
    latent: Annotated[bool, Parameter(help="Write latent variables too.", negative=())] = False,
    plan: Annotated[
        bool, Parameter(help="Compare adjustment sets by bias, standard error and power.", negative=())
    ] = False,
    output: Annotated[
        shared.Output, Parameter(help="The file for the data or the plan. Default: standard output.")
    ] = None,
    as_json: shared.AsJson = False,
    beta_options: BetaOptions = BetaOptions(),
    fit_options: FitOptions = FitOptions(),
    planning_options: PlanningOptions = PlanningOptions(),
    read_options: ReadOptions | None = None,
) -> None:
    from dagwright.simulation.writing import write_delimited

    sample_sizes, plan = n or [DEFAULT_SAMPLE_SIZE], plan or planning_options.controls is not None
    _reject_unused_options(planning_options, plan, "with --plan")
    _reject_unused_options(fit_options, data is not None, "with a data file")
    _reject_unused_options(read_options or ReadOptions(), data is not None, "with a data file")
    _reject_unused_options(beta_options, data is None, "without a data file")
    if latent if plan else len(sample_sizes) > 1:
        raise DagwrightError("--latent is only for a sample, and several -n only for --plan.")
    if as_json and not (plan or output):
        raise DagwrightError("With --json, name a file for the data: -o sample.csv.")
    if output:
        (require_exportable if plan else reject_input_overwrite)(output, diagram, data)
    model = _build_model(load_diagram(diagram), data, beta_options, fit_options, read_options)
    model = _apply_interventions(model, do or [], randomize or [])
    if plan:
        shared.emit_result(_run_study_plan(model, sample_sizes, seed, planning_options), as_json, output)
    elif output:
        shared.emit_result(model.write_sample(output, sample_sizes[0], seed=seed, latent=latent), as_json)
    else:
        blocks = model.iter_blocks(sample_sizes[0], seed=seed, latent=latent)
        write_delimited(blocks, sys.stdout.buffer, sample_sizes[0], ",")
        for note in model.notes:
            shared.print_error(note)


def _reject_unused_options(options: object, is_applicable: bool, condition: str) -> None:
    defaults = vars(type(options)())
    explicit_options = [name for name, value in vars(options).items() if value != defaults[name]]
    if explicit_options and not is_applicable:
        flags = format_list(map(format_option, explicit_options))
        raise DagwrightError(f"{flags} can be used only {condition}.")


def _build_model(
    diagram: Diagram,
    data: str | None,
    beta_options: BetaOptions,
    fit_options: FitOptions,
    read_options: ReadOptions | None,
) -> "StructuralModel":
    from dagwright.simulation.structural import StructuralModel

    if data is None:
        return StructuralModel.from_betas(diagram, **vars(beta_options))
    return StructuralModel.fit(
        diagram,
        open_data(data, sheet=fit_options.sheet, expected=diagram.column_names, read_options=read_options),
        formulas=fit_options.formula or (),
        family=fit_options.family or "logit",
        counts=fit_options.counts,
        weights=fit_options.weights,
    )


def _apply_interventions(model: "StructuralModel", do: list[str], randomize: list[str]) -> "StructuralModel":
    interventions = {}
    for argument in do:
        name, separator, value = argument.partition("=")
        if not separator or name.strip() in interventions:
            raise DagwrightError(f"Set each variable once, as in --do x=1, not --do {argument}.")
        interventions[name.strip()] = _parse_value(model, name.strip(), value.strip())
    model = model.do(interventions)
    for argument in randomize:
        name, separator, probability = argument.partition("=")
        if name.strip() in interventions:
            raise DagwrightError(f"{name} cannot be both set and assigned at random.")
        model = model.randomize(name.strip(), _parse_number(probability) if separator else None)
    return model


def _run_study_plan(
    model: "StructuralModel", sample_sizes: list[int], seed: int, planning_options: PlanningOptions
) -> "StudyPlan":
    from dagwright.simulation.planning import plan_study

    options = {name: value for name, value in vars(planning_options).items() if value is not None}
    known_names = [*model.diagram.nodes, *model.equations]
    if planning_options.controls:
        options["controls"] = [
            [] if text == "none" and text not in known_names else shared.split_names([text], known_names)
            for text in planning_options.controls
        ]
    if planning_options.contrast:
        exposure = planning_options.exposure or "".join(model.diagram.exposures)
        options["contrast"] = tuple(_parse_value(model, exposure, text) for text in planning_options.contrast)
    if planning_options.event:
        outcome = planning_options.outcome or "".join(model.diagram.outcomes)
        options["event"] = _parse_value(model, outcome, planning_options.event)
    return plan_study(model, n=sample_sizes, seed=seed, **options)


def _parse_value(model: "StructuralModel", name: str, text: str) -> Any:
    """Parse `text` as a number, unless it is a level of the variable `name`."""
    levels = model.equations[name].levels if name in model.equations else None
    return text if text in (levels or ()) else _parse_number(text)


def _parse_number(text: str) -> float | str:
    try:
        number = float(text)
    except ValueError:
        return text
    return int(number) if math.isfinite(number) and number.is_integer() else number
