from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Literal

from cyclopts import Parameter

import dagwright as dw
from dagwright.cli.graphs import Flag, Nodes, Waves, emit_query_result, load_diagram, print_file
from dagwright.cli.options import AsJson, DiagramFile, Exposure, Holding, Outcome, split_names
from dagwright.diagram.model import Diagram
from dagwright.errors import DagwrightError, NotIdentifiedError
from dagwright.reasoning.identification.results import Identification
from dagwright.result import Result


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class IdentifyOptions:
    """
    Parameters
    ----------
    given
        Identify the effect conditional on these nodes.
    controls
        Check this adjustment set. With no names, check the empty set.
    kind
        List adjustment sets of this kind.
    include
        List adjustment sets that include these nodes.
    exclude
        List adjustment sets that exclude these nodes.
    limit
        List at most this many sets or instruments. 0 lists them all.
    roles
        Name the role of each node.
    disjunctive
        Give the disjunctive-cause set, for a diagram that is only partially known.
    instruments
        List the instruments.
    instrument
        Check these instruments. With --disjunctive, exclude them from the set.
    rule
        Check this rule of do-calculus, for deleting or exchanging the exposure.
    factorize
        Factorize the joint distribution.
    randomize
        Print the diagram of a trial that assigns the exposure at random.
    noncompliance
        As --randomize, but with imperfect compliance.
    do
        Nodes to intervene on, for --rule or --factorize. Alone, print the post-intervention diagram.
    latex
        Print only the formula, as LaTeX.
    """

    exposure: Exposure = None
    outcome: Outcome = None
    holding: Holding = None
    given: Nodes = None
    controls: Nodes = None
    kind: Literal["minimal", "all", "canonical", "optimal", "smallest", "cheapest"] | None = None
    include: Nodes = None
    exclude: Nodes = None
    limit: int | None = None
    roles: Flag = False
    disjunctive: Flag = False
    instruments: Flag = False
    instrument: Nodes = None
    rule: Literal[1, 2, 3] | None = None
    factorize: Flag = False
    randomize: Flag = False
    noncompliance: Flag = False
    do: Nodes = None
    latex: Flag = False


@dataclass(frozen=True)
class Action:
    """One mode of the command: the options that select it, and the other options that it accepts."""

    trigger_options: str
    accepted_options: str
    handler: Callable[[Diagram, IdentifyOptions], Result]
    sets_exit_code: bool = False


def _check_rule(diagram: Diagram, options: IdentifyOptions) -> Result:
    outcome, exposure = options.outcome or diagram.outcomes, options.exposure or diagram.exposures
    return dw.check_rule(diagram, options.rule or 0, outcome, exposure, options.do, options.given)


def _list_adjustment_sets(diagram: Diagram, options: IdentifyOptions) -> Result:
    kind = options.kind or "minimal"
    return dw.adjustment_sets(
        diagram, options.exposure, options.outcome, options.holding, kind, options.include, options.exclude
    )


ACTIONS = (
    Action("rule", "exposure outcome do given latex", _check_rule),
    Action("factorize", "do latex", lambda d, o: dw.factorize(d, o.do)),
    Action(
        "randomize noncompliance", "exposure", lambda d, o: dw.randomize(d, o.exposure, compliance=not o.noncompliance)
    ),
    Action("do", "", lambda d, o: dw.intervene(d, o.do or d.exposures)),
    Action("roles", "exposure outcome holding", lambda d, o: dw.roles(d, o.exposure, o.outcome, o.holding)),
    Action(
        "disjunctive",
        "exposure outcome instrument",
        lambda d, o: dw.disjunctive_cause(d, o.exposure, o.outcome, instruments=o.instrument or ()),
    ),
    Action("instruments", "exposure outcome limit", lambda d, o: dw.instruments(d, o.exposure, o.outcome)),
    Action(
        "instrument",
        "exposure outcome controls",
        lambda d, o: dw.check_instruments(d, o.exposure, o.outcome, o.instrument or (), o.controls),
        sets_exit_code=True,
    ),
    Action(
        "controls",
        "exposure outcome holding",
        lambda d, o: dw.check_controls(d, o.exposure, o.outcome, o.controls, o.holding),
        sets_exit_code=True,
    ),
    Action("kind include exclude limit", "exposure outcome holding", _list_adjustment_sets, sets_exit_code=True),
)
DEFAULT_ACTION = Action(
    "",
    "exposure outcome holding given latex",
    lambda d, o: dw.identify(d, o.exposure, o.outcome, o.holding, o.given),
    sets_exit_code=True,
)


def run(
    diagram: DiagramFile, /, *, options: IdentifyOptions | None = None, waves: Waves = None, as_json: AsJson = False
) -> int:
    options = options or IdentifyOptions()
    action = _select_action(options)
    if options.latex and as_json:
        raise DagwrightError("Choose --latex or --json. The JSON includes the LaTeX too.")
    dag = load_diagram(diagram, waves)
    node_options = {k: split_names(v, dag.nodes) for k, v in vars(options).items() if isinstance(v, list)}
    result = action.handler(dag, replace(options, **node_options))  # type: ignore[arg-type]
    if options.latex:
        print_file(f"{_get_latex(result)}\n")
    else:
        emit_query_result(result, options.limit, as_json)
    return int(action.sets_exit_code and not getattr(result, "exists", result))


def _select_action(options: IdentifyOptions) -> Action:
    """Return the action that `options` select. Raise if it would ignore one of them."""
    explicit_options = [field.name for field in fields(options) if getattr(options, field.name) is not field.default]
    for action in ACTIONS:
        if triggers := [name for name in explicit_options if name in action.trigger_options.split()]:
            for name in explicit_options:
                if name not in triggers and name not in action.accepted_options.split():
                    raise DagwrightError(f"--{name} cannot be combined with --{triggers[0]}. Remove one.")
            return action
    return DEFAULT_ACTION


def _get_latex(result: Result) -> object:
    if not isinstance(result, Identification):
        # Printed alone, the equation of a rule that does not apply would look valid.
        if not result:
            raise NotIdentifiedError(str(result))
        return result.to_dict()["latex"]
    if result.formula is None:
        raise NotIdentifiedError(result.explanation)
    return result.formula.latex
