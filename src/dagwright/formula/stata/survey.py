"""The design that `svyset` declares, as the prefix `svy:` uses it."""

from typing import NamedTuple

from dagwright.formula.stata.syntax import (
    Option,
    index_abbreviations,
    split_command,
    split_command_name,
    split_top_level,
)
from dagwright.formula.tree import LATER_STAGES_OBSTACLE, SINGLE_PSU_RULES, UNDECLARED_SURVEY_OBSTACLE, Survey

_DESIGN_OPTIONS = index_abbreviations("str|ata fpc single|unit vce")
_PREFIX_OPTIONS = index_abbreviations("sub|pop l|evel noh|eader nol|egend noadj|ust nocnsr|eport noi|sily tr|ace")
# These matter only to a variance that is computed from replicates.
_REPLICATION_OPTIONS = index_abbreviations("brr|weight jkr|weight bsr|weight sdr|weight fay bsn mse clear noclear")
_SINGLE_UNIT_RULES = index_abbreviations("mis|sing cer|tainty sca|led cen|tered")


class DeclaredSurvey(NamedTuple):
    survey: Survey
    cluster: str | None
    weight: tuple[str, str] | None
    obstacles: list[str]


def read_survey_design(declaration: str, prefix: str) -> DeclaredSurvey:
    """`declaration` holds the arguments of `svyset`, and `prefix` is `svy` with its own."""
    stages = [split_command(stage) for stage in split_top_level(declaration, r"\|\|")]
    prefix_parts, first_stage = split_command(split_command_name(prefix)[1]), stages[0]
    arguments, obstacles = dict[str, str](), []
    for is_first, option in ((stage is first_stage, each) for stage in stages for each in stage.options):
        name = _DESIGN_OPTIONS.get(option.name)
        if name and (is_first or name not in ("strata", "fpc")):
            arguments[name] = option.argument or ""
        elif not (name or option.name in _REPLICATION_OPTIONS):
            obstacles.append(_describe_unsupported(option, "svyset"))
    for option in prefix_parts.options:
        if option.name == "vce":
            arguments["vce"] = option.argument or ""
        elif option.name not in _PREFIX_OPTIONS:
            obstacles.append(_describe_unsupported(option, "svy"))
    if not "linearized".startswith(method := prefix_parts.arguments or arguments.get("vce", "")):
        obstacles.append(
            f"Replicate weights and replication variances ({method}) are not supported. If the data have strata and "
            "PSUs, declare those and use vce(linearized)."
        )
    unit = None if first_stage.arguments in ("", "_n") else first_stage.arguments
    strata, fpc, rule = arguments.get("strata"), arguments.get("fpc"), arguments.get("singleunit", "missing")
    if not all(name.isidentifier() for name in filter(None, (unit, strata, fpc))) or rule not in _SINGLE_UNIT_RULES:
        obstacles.append("svyset must name one variable for each of the PSUs, strata() and fpc(), and a known rule.")
        unit = strata = fpc = None
    if fpc and stages[1:]:
        obstacles.append(LATER_STAGES_OBSTACLE)
    if not (unit or strata or fpc or first_stage.weight or first_stage.arguments):
        obstacles.append(UNDECLARED_SURVEY_OBSTACLE)
    rule = _SINGLE_UNIT_RULES.get(rule, "")
    survey = Survey(strata, fpc, rule if rule in SINGLE_PSU_RULES else Survey.single_psu)
    return DeclaredSurvey(survey, unit, first_stage.weight, obstacles)


def _describe_unsupported(option: Option, command: str) -> str:
    return f"The option {option.name or option.text[:50]} of {command} is not supported."
