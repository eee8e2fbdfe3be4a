"""The options of an estimate. Each is declared here once; docstrings and the command line are built from this."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta
from inspect import cleandoc, signature
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, TypeVar

from dagwright.effects.registry import DEFAULT_ESTIMATOR, ESTIMATORS, Estimator, list_methods
from dagwright.errors import DagwrightError, format_list, require_choice
from dagwright.formula.read import read_plain_formula
from dagwright.formula.tree import SINGLE_PSU_RULES, Formula, Survey
from dagwright.spelling import format_option

Learner = Any
"""A scikit-learn estimator."""
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Declaration(NamedTuple):
    help: str
    argument_type: Any = str
    """The type of its value on the command line."""
    choices: Callable[[], Sequence[str]] | None = None
    parse: Callable[[Any], Any] | None = None
    constraint: tuple[str, Callable[[Any], bool]] | None = None
    """What a value must be, and the predicate that checks it."""
    is_method_specific: bool = False
    """Whether it is an error with an estimator that does not list it."""


def _declare(default: Any, *arguments: Any, **keywords: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(*arguments, **keywords)})


def normalize_names(names: Any) -> tuple[str, ...] | None:
    if names is None:
        return None
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def _parse_model(model: Any) -> Formula | Learner:
    return model if hasattr(model, "get_params") else read_plain_formula(model)


def _parse_cutoff(value: Any) -> float:
    """Return a number, or a date in days since 1970, as a column of dates is read. Anything else is NaN."""
    with suppress(ValueError):
        return float(str(value))
    with suppress(ValueError, TypeError):
        return (datetime.fromisoformat(str(value)) - datetime(1970, 1, 1)) / timedelta(days=1)
    return math.nan


def _is_cluster_option(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) in (1, 2) and all(isinstance(name, str) for name in value)
    return value is not True


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_pair(value: Any) -> bool:
    return not isinstance(value, str) and hasattr(value, "__len__") and len(value) == 2


_ONE_COLUMN = ("the name of one column", lambda value: isinstance(value, str))
SURVEY_OPTIONS = ("strata", "subpopulation", "fpc", "single_psu")


@dataclass(frozen=True, kw_only=True)
class Options:
    contrast: Sequence[Any] | None = _declare(
        None,
        "Two exposure values: the reference, then the comparison.",
        tuple[str, str],
        constraint=("a pair, (reference, level)", _is_pair),
    )
    event: Any = _declare(None, "The outcome's level that counts as the event.")
    horizon: float | None = _declare(
        None,
        "For a time-to-event outcome, the time by which risks are compared. Default: one that the follow-up supports.",
        float,
        parse=float,
        constraint=("a finite number, in the units of the follow-up time", _is_finite_number),
    )
    target: str = _declare(
        "all",
        "The target population: all (ATE), treated (ATT), untreated (ATU) or overlap (ATO).",
        choices=lambda: ("all", "treated", "untreated", "overlap"),
    )
    scale: str = _declare("difference", "The effect measure.", choices=lambda: ("difference", "ratio", "odds-ratio"))
    by: str | None = _declare(None, "Also give the effect within each level of this variable.")
    matched: str | None = _declare(None, "A column that identifies the matched sets of a case-control study.")
    counts: str | None = _declare(None, "A column with the number of observations in each row.")
    weights: str | None = _declare(None, "A column of sampling weights.")
    cluster: str | Literal[False] | None = _declare(
        None,
        "A column of cluster identifiers, or two as a,b, for correlated rows. False declares the rows independent.",
        parse=lambda v: ",".join(v) if isinstance(v, list | tuple) else v,
        constraint=("one or two columns' names, or False", _is_cluster_option),
    )
    strata: str | None = _declare(
        None, "A survey's column of strata, within which the clusters (PSUs) are numbered.", constraint=_ONE_COLUMN
    )
    subpopulation: str | None = _declare(
        None, 'The part of a survey to analyse: a condition, such as "age >= 20", or a 0/1 column.'
    )
    fpc: str | None = _declare(
        None, "A column with each stratum's sampling fraction, or its population of PSUs.", constraint=_ONE_COLUMN
    )
    single_psu: str | None = _declare(
        None, "The variance of a stratum with one PSU. Default: centered.", choices=lambda: SINGLE_PSU_RULES
    )
    controls: tuple[str, ...] | None = _declare(
        None, "A valid adjustment set, to use instead of the optimal one.", list[str], parse=normalize_names
    )
    method: str | None = _declare(None, "The estimator. Default: chosen from diagram and data.", choices=list_methods)
    family: str | None = _declare(
        None,
        "The outcome model's family. Default: logit if binary, else linear.",
        choices=lambda: ("linear", "logit", "probit", "poisson"),
    )
    outcome_model: Formula | Learner | None = _declare(
        None, 'A formula, such as "y ~ x + age", or a learner.', parse=_parse_model, is_method_specific=True
    )
    exposure_model: Formula | Learner | None = _declare(
        None, 'A formula, such as "x ~ age", or a learner.', parse=_parse_model, is_method_specific=True
    )
    mediator_model: tuple[Formula, ...] = _declare(
        (),
        'A formula for each mediator, such as "m ~ x + age". Default: no model of their distribution.',
        list[str],
        parse=lambda formulas: tuple(map(read_plain_formula, normalize_names(formulas) or ())),
        is_method_specific=True,
    )
    flexible: bool = _declare(True, "Whether default models have nonlinear terms and interactions.", bool)
    clip: float | None = _declare(
        None,
        "The lower bound at which to clip propensity scores.",
        float,
        constraint=(
            "the minimum propensity score, between 0 and 0.5",
            lambda v: isinstance(v, Real) and 0 < float(v) < 0.5,
        ),
        is_method_specific=True,
    )
    instruments: tuple[str, ...] | None = _declare(
        None, "Default: the diagram's valid instruments.", list[str], parse=normalize_names, is_method_specific=True
    )
    jackknife: bool | None = _declare(
        None,
        "Use UJIVE, not two-stage least squares. Default: for a categorical instrument, or 10 or more.",
        bool,
        constraint=("True or False", lambda v: isinstance(v, bool)),
        is_method_specific=True,
    )
    match_on: str | None = _declare(
        None, "What to match on.", choices=lambda: ("covariates", "propensity"), is_method_specific=True
    )
    neighbours: int | None = _declare(
        None,
        "The number of matches for each observation.",
        int,
        constraint=("an integer from 1 to 1,000", lambda v: isinstance(v, Integral) and 1 <= int(v) <= 1_000),
        is_method_specific=True,
    )
    caliper: float | None = _declare(
        None,
        "The maximum distance of a match, in standard deviations.",
        float,
        constraint=("a finite, non-negative distance", lambda v: isinstance(v, Real) and 0 <= float(v) < math.inf),
        is_method_specific=True,
    )
    unit: str | None = _declare(
        None, "In long format, the column that identifies the units, such as persons or states."
    )
    period: str | None = _declare(None, "In long format, the column of time periods.")
    comparison: str = _declare(
        "not-yet-treated",
        "The comparison group of each adoption cohort.",
        choices=lambda: ("not-yet-treated", "never-treated"),
    )
    running: str | None = _declare(None, "The running variable, whose cutoff assigns the exposure.")
    cutoff: float | None = _declare(
        None,
        "The cutoff of the running variable: a number, or a date such as 2020-03-31.",
        parse=_parse_cutoff,
        constraint=("a finite number, or a date such as 2020-03-31", lambda v: math.isfinite(_parse_cutoff(v))),
    )
    bandwidth: float | None = _declare(
        None,
        "The distance from the cutoff within which rows are used. Default: chosen from the data.",
        float,
        constraint=("a finite, positive distance", lambda v: isinstance(v, Real) and 0 < float(v) < math.inf),
    )
    missing_data: str = _declare(
        "auto",
        "How missing values are handled. Default: as the diagram's observes nodes allow, or else by imputation if "
        "missing covariates would cost over 5% of the rows.",
        choices=lambda: ("auto", "complete-case", "impute", "weight"),
    )
    bootstrap: int = _declare(
        0,
        "The number of bootstrap replicates with which to cross-check the standard error.",
        int,
        constraint=(
            "a number of replicates, from 20 to 100,000",
            lambda v: not v or (isinstance(v, int) and 20 <= v <= 100_000),
        ),
    )
    seed: int = _declare(
        0,
        "The random seed of the bootstrap, of cross-fitting and of imputation.",
        int,
        constraint=("a non-negative integer", lambda v: isinstance(v, int) and v >= 0),
    )

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "Options":
        """Parse and validate those of `arguments` that are options."""
        values = {}
        for name, declaration in DECLARATIONS.items():
            if (value := arguments.get(name)) is None:
                continue
            if declaration.choices:
                require_choice(name, value, declaration.choices())
            if declaration.constraint and not declaration.constraint[1](value):
                raise DagwrightError(f"{format_option(name)} must be {declaration.constraint[0]}, not {value!r}.")
            values[name] = declaration.parse(value) if declaration.parse else value
        options = cls(**values)
        for name in values:
            if DECLARATIONS[name].is_method_specific and name not in options.estimator.options:
                methods = (format_option("method", m) for m in list_methods() if name in ESTIMATORS[m].options)
                unused = f"is not used by {format_option('method', options.method)}. It " * bool(options.method)
                options.reject_options(name, reason=f"{unused}is only for {format_list(methods, 'or')}")
        return options

    @property
    def estimator(self) -> Estimator:
        return ESTIMATORS[self.method] if self.method else DEFAULT_ESTIMATOR

    @property
    def formulas(self) -> tuple[Formula, ...]:
        models = (self.outcome_model, self.exposure_model, *self.mediator_model)
        return tuple(model for model in models if isinstance(model, Formula))

    @property
    def survey(self) -> Survey | None:
        if all(getattr(self, name) is None for name in SURVEY_OPTIONS):
            return None
        return Survey(self.strata, self.fpc, self.single_psu or Survey.single_psu)

    @property
    def has_learner(self) -> bool:
        return is_learner(self.outcome_model) or is_learner(self.exposure_model)

    def reject_options(self, *names: str, reason: str) -> None:
        """Raise if any option in `names` differs from its default, so that none is silently ignored."""
        for name in names:
            if getattr(self, name) != getattr(Options, name):
                raise DagwrightError(f"The option {format_option(name)} {reason}.")


DECLARATIONS: dict[str, Declaration] = {option.name: option.metadata["declaration"] for option in fields(Options)}


def is_learner(model: Formula | Learner | None) -> bool:
    return model is not None and not isinstance(model, Formula)


def document_options(function: _Function) -> _Function:
    """Append to the docstring of `function` each option in its signature."""
    lines = [
        f"    {name}: {declaration.help}"
        + (f" One of {format_list(map(repr, declaration.choices()), 'or')}." if declaration.choices else "")
        for name, declaration in DECLARATIONS.items()
        if name in signature(function).parameters
    ]
    function.__doc__ = "\n".join([cleandoc(function.__doc__ or ""), "", "Options:", *lines])
    return function
