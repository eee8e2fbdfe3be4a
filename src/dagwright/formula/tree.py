"""A parsed regression formula. It is data: nothing in it is ever run as Python."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Constant:
    value: float | str


@dataclass(frozen=True)
class Operation:
    """`operator` is a key of `ARITY` or of `DATA_ARITY`."""

    operator: str
    operands: tuple["Expression", ...]

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return tuple({name: None for operand in self.operands for name in collect_variables(operand)})

    @cached_property
    def node_count(self) -> int:
        return 1 + sum(map(count_nodes, self.operands))


Expression = Variable | Constant | Operation

ARITY = {
    **dict.fromkeys(("+", "-", "*", "/", "**", "==", "!=", "<", "<=", ">", ">=", "&", "|"), 2),
    **dict.fromkeys(("neg", "log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "asinh"), 1),
}
DATA_ARITY = {
    "na": 0,  # The missing value.
    **dict.fromkeys(("is_missing", "floor", "ceil", "trunc"), 1),
    **dict.fromkeys(("min", "max", "mod"), 2),
    "number": 1,  # Text as numbers, if all of it is numeric.
    "lag": 2,  # (expression, Constant periods) within `Formula.panel`. A lead has negative periods.
    "if": 3,  # (condition, value if true, value if false)
    "opaque": None,  # An unsupported function of any number of operands. It can be audited but not evaluated.
}
MISSING = Operation("na", ())
UNKNOWN_COLUMN = Operation("opaque", ())
"""Values that are no function of the row's other columns, such as random draws or predictions."""
UNKNOWN_SCALAR = Operation("opaque", (Constant(0.0),))
"""One value for all rows that only running the script would give."""


def collect_variables(expression: Expression) -> tuple[str, ...]:
    if isinstance(expression, Operation):
        return expression.variables
    return (expression.name,) if isinstance(expression, Variable) else ()


def count_nodes(expression: Expression) -> int:
    return expression.node_count if isinstance(expression, Operation) else 1


def has_operator(expression: Expression, *operators: str) -> bool:
    return isinstance(expression, Operation) and (
        expression.operator in operators or any(has_operator(operand, *operators) for operand in expression.operands)
    )


def substitute_variables(expression: Expression, substitute: Callable[[str], Expression]) -> Expression:
    if isinstance(expression, Operation):
        operands = [substitute_variables(operand, substitute) for operand in expression.operands]
        return Operation(expression.operator, tuple(operands))
    return substitute(expression.name) if isinstance(expression, Variable) else expression


def make_operation(operator: str, *operands: Expression) -> Operation:
    return Operation(operator, operands)


def negate_condition(condition: Expression) -> Operation:
    return Operation("==", (condition, Constant(0.0)))


def join_operands(operator: str, operands: Sequence[Expression]) -> Expression:
    """Apply an associative operator as a balanced tree, whose depth is logarithmic in the operand count."""
    if len(operands) == 1:
        return operands[0]
    middle = len(operands) // 2
    return Operation(operator, (join_operands(operator, operands[:middle]), join_operands(operator, operands[middle:])))


class Polynomial(NamedTuple):
    """R's `poly(argument, degree)`, whose basis is orthogonal."""

    argument: Expression
    degree: int


@dataclass(frozen=True)
class Factor:
    """One part of a term, such as `age`, `log(income)`, `C(year)` or `ns(age, 4)`."""

    label: str
    """How it is written in a table of coefficients."""
    expression: Expression
    categorical: bool = False
    """Written `C(name)` or `i.name`; the expression is then a `Variable`."""
    reference: float | str | None = None
    """The base level of a categorical factor, if the formula names one."""
    spline_df: int = 0
    """The number of natural-spline columns of a `Variable`, or 0."""
    reference_rule: Literal["position", "last", "frequent", "none"] | None = None
    """How else the base level is chosen. With "position", `reference` is a 1-based index into the sorted levels."""
    omits_reference: bool = False
    """Whether the base level is omitted even from an interaction without main effects, as in fixest's `i(x, ref=2)`."""
    polynomial: tuple[Polynomial, int] | None = None
    """An orthogonal polynomial and one of its powers. `expression` is the raw power until the data are known."""

    @cached_property
    def variables(self) -> tuple[str, ...]:
        return collect_variables(self.expression)


Term = tuple[Factor, ...]
"""A product of factors: `a:b`."""


def list_term_variables(terms: Iterable[Term]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for factor in term for name in factor.variables))


@dataclass(frozen=True)
class Assignment:
    """A script's statement that creates or overwrites the column `name`."""

    name: str
    expression: Expression
    aggregate: Literal["mean", "sum", "min", "max", "sd", "median", "count", "std", "group", "previous"] | None = None
    """A statistic of the non-missing values of `expression` within groups of `by`. "group" numbers those groups,
    and "previous" is the next smaller value."""
    by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Filter:
    """A script's statement that keeps the rows where `condition` is true."""

    condition: Expression
    is_subpopulation: bool = False
    """Whether the other rows remain part of a survey's sample."""


Step = Assignment | Filter


class DataChange(NamedTuple):
    """One effect of a script's statement on its data.

    "step" applies `step`. "rename" applies it and removes the column that it copies. "drop" and "keep" select the
    columns `names`, and "order" permutes columns. "dummies" creates the indicators of the levels of `step.name`, with
    the prefix `names[0]`.
    "unknown" may modify the columns that match `names`, or any row or column if `names` is empty.
    "constant" records that `names` were read as the script's scalars, which is wrong if the data have such columns.
    "create" applies `step` unless the data have its column. "prefix" records that `names` may abbreviate columns.
    "initialize" creates the column `names[0]`, with missing values, unless the data have it.
    "row statistic" applies `step` or, given the data, the function `names[0]` of egen to the wildcards `names[1:]`.
    "destring" converts the columns that match `names` to numbers.
    "factors" records that the function `names[0]` read the data, and made a factor of each column with value labels.
    """

    action: Literal[
        "step",
        "rename",
        "drop",
        "keep",
        "order",
        "dummies",
        "unknown",
        "constant",
        "create",
        "prefix",
        "initialize",
        "destring",
        "row statistic",
        "factors",
    ]
    step: Step | None = None
    names: tuple[str, ...] = ()
    obstacle: str = ""
    """Why a model that depends on this change cannot be fitted, and is uncertain in an audit."""


History = tuple[DataChange, ...]


class CallSyntax(NamedTuple):
    """The text around the variables of a Stata command or an R call, with which a revised model is written."""

    prefix: str = ""
    qualifiers: str = ""
    options: str = ""


@dataclass(frozen=True)
class Conventions:
    """How the program that a model was written for computes it. The defaults are Dagwright's own."""

    drops_singletons: bool = False
    counts_nested_fixed_effects: bool = False
    """Whether absorbed levels nested within clusters count in the small-sample correction, as in `areg`."""
    display: Literal["exponentiated", "standardized", "marginal", "average marginal"] | None = None
    """The scale on which the command prints its coefficients, if not the raw one."""
    has_small_sample_correction: bool = True
    """False for `ivregress` and `ivreg2` without `small`, which divide by n and use the normal distribution."""


SINGLE_PSU_RULES = ("centered", "certainty", "scaled")
UNDECLARED_SURVEY_OBSTACLE = (
    "The survey design is not declared. Add svyset or svydesign(), or give its weights, strata and cluster as options."
)
LATER_STAGES_OBSTACLE = (
    "A finite-population correction with several sampling stages is not supported. Omit it, which is conservative."
)


@dataclass(frozen=True)
class Survey:
    """A survey design, beside its weights and its primary sampling units (PSUs), which are the clusters."""

    strata: str | None = None
    fpc: str | None = None
    """The column of each stratum's sampling fraction, or of the number of PSUs in its population."""
    single_psu: str = SINGLE_PSU_RULES[0]


@dataclass(frozen=True)
class FollowUp:
    """The outcome of a Cox model: each row is at risk after `entry` and up to `time`."""

    time: Expression
    status: Expression | None
    """None if every row ends in the event. The model's `response` names the variable that this comes from."""
    entry: Expression | None = None
    ties: Literal["efron", "breslow"] = "efron"
    text: str = field(default="", compare=False)
    """The outcome as an R call writes it."""

    @property
    def variables(self) -> tuple[str, ...]:
        return make_operation("opaque", *filter(None, (self.status, self.time, self.entry))).variables


@dataclass(frozen=True)
class ReferenceFit:
    """The figures of a fitted model, which a refit must reproduce."""

    row_count: int
    coefficients: tuple[tuple[str, float, float], ...]
    """(name in the fitting library, estimate, standard error)"""


@dataclass(frozen=True)
class Source:
    path: str
    line: int

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}"


@dataclass(frozen=True)
class Formula:
    text: str
    response: Factor
    terms: tuple[Term, ...]
    """Main effects first, then two-way terms and so on; otherwise in the order written."""
    fixed_effects: tuple[tuple[str, ...], ...] = ()
    """What follows `|`: each is one column, or several crossed (`state^year`)."""
    intercept: bool = True
    family: str | None = None
    """This and the options below are set by a Stata command or a fitted model."""
    errors: str | None = None
    cluster: str | None = None
    weights: str | None = None
    counts: str | None = None
    survey: Survey | None = None
    """With a survey design, `restriction` selects a subpopulation, and the other rows remain part of the sample."""
    has_bias_reduced_intervals: bool = False
    """Whether clustered intervals use CR2, as they do unless a pasted command has a convention of its own."""
    dialect: Literal["formula", "stata", "r"] = "formula"
    """Either "stata" for a Stata command, "r" for an R call, "formula" for a bare formula or a fitted model."""
    command: str = ""
    """The full name of the Stata command or R function."""
    conventions: Conventions = Conventions()
    extra_clusters: tuple[str, ...] = ()
    """The second and later dimensions of multiway clustering."""
    offset: Expression | None = None
    endogenous: tuple[Term, ...] = ()
    """Those of `terms` that two-stage least squares instruments."""
    instruments: tuple[Term, ...] = ()
    """The excluded instruments."""
    slopes: tuple[tuple[tuple[str, ...], str], ...] = ()
    """Absorbed (group columns, numeric column) slopes. A group's intercept is listed in `fixed_effects`."""
    strata: tuple[str, ...] = ()
    """The crossed columns that define the matched sets of a conditional logit, or the strata of a Cox model."""
    follow_up: FollowUp | None = None
    random_effects: tuple[str, ...] = ()
    """The grouping columns of random intercepts or slopes."""
    limits: tuple[float | Literal["observed"] | None, float | Literal["observed"] | None] = (None, None)
    """The lower and upper censoring limits of a tobit. "observed" is the outcome's minimum or maximum."""
    base_outcome: float | str | None = None
    """The base category of a multinomial logit."""
    treatment: str | None = None
    """The treatment column of `teffects`, whose estimator is `command`."""
    target: Literal["ate", "att"] = "ate"
    panel: tuple[str | None, str | None] = (None, None)
    """The unit and time columns of `xtset` or `tsset`."""
    steps: tuple[Step, ...] = ()
    """What a script did to the data before this model, in order."""
    restriction: Expression | None = None
    """The model's own `if` or `subset=`. It applies after `steps` and after lags are computed."""
    refit_obstacles: tuple[str, ...] = ()
    """Sentences that say why the model can be audited but must not be fitted."""
    reference_fit: ReferenceFit | None = None
    source: Source | None = None
    dataset: str = ""
    """The data file that the script had loaded, if it names one."""
    notes: tuple[str, ...] = ()
    """Assumptions that were made in reading the model."""
    history: History = field(default=(), compare=False, repr=False)
    """Every change to the data before this model. `steps` is the part on which the model depends."""
    syntax: CallSyntax = field(default=CallSyntax(), compare=False, repr=False)
    has_resolved_names: bool = field(default=False, compare=False, repr=False)

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns on the right-hand side, fixed effects included."""
        in_terms = list_term_variables(self.terms)
        absorbed = [name for interacted in self.fixed_effects for name in interacted]
        absorbed += [name for group, slope in self.slopes for name in (*group, slope)]
        return tuple(dict.fromkeys([*in_terms, *absorbed, *self.strata]))
