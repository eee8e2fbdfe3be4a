"""Stata's estimation commands: `probit y x i.year if age > 18 [pweight=w], vce(cluster j)`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from dagwright.errors import FormulaError, format_list
from dagwright.formula.families import get_glm_family
from dagwright.formula.history import attach_history
from dagwright.formula.stata.expressions import UNKNOWN_VALUE, evaluate_scalar, parse_expression
from dagwright.formula.stata.statements import split_statements
from dagwright.formula.stata.survey import read_survey_design
from dagwright.formula.stata.survival import STCOX_OPTIONS, SurvivalSettings, read_stset
from dagwright.formula.stata.syntax import (
    CommandParts,
    Option,
    index_abbreviations,
    is_abbreviation,
    join_options,
    split_command,
    split_command_name,
    split_top_level,
)
from dagwright.formula.stata.varlist import VarlistParser, convert_xi_interactions
from dagwright.formula.tokens import MAX_LENGTH
from dagwright.formula.tree import (
    UNKNOWN_COLUMN,
    UNKNOWN_SCALAR,
    Assignment,
    CallSyntax,
    Constant,
    DataChange,
    Expression,
    Filter,
    FollowUp,
    Formula,
    History,
    Term,
    Variable,
    has_operator,
    join_operands,
    make_operation,
)
from dagwright.formula.write import make_column_term, normalize_terms

# A family that `regress` does not know can be audited, and is refused by name when it is fitted.
_COMMANDS_BY_FAMILY = {
    "linear": "reg|ress areg reghdfe xtreg newey prais mixed xtmixed glm teffects "
    "ivregress ivreg ivreg2 ivreghdfe xtivreg xtivreg2 xtgls xtpcse xtscc xtregar xtgee meglm cgmreg "
    "pdslasso eventstudyinteract",
    "logit": "logi|t logistic xtlogit melogit xtmelogit",
    "probit": "prob|it dprobit xtprobit meprobit ivprobit",
    "poisson": "poisson ppmlhdfe xtpoisson mepoisson",
    "ologit": "olog|it xtologit meologit",
    "oprobit": "oprob|it xtoprobit meoprobit",
    "mlogit": "mlog|it",
    "clogit": "clog|it",
    "tobit": "tob|it",
    "nbreg": "nbreg menbreg",
    "cox": "stcox",
    "cloglog": "cloglog",
    "fractional response": "fracreg",
    "beta regression": "betareg",
    "multinomial probit": "mprobit",
    "generalised ordered logit": "gologit2",
    "quantile regression": "qreg bsqreg sqreg",
    "robust regression": "rreg",
}
COMMANDS = index_abbreviations(" ".join(_COMMANDS_BY_FAMILY.values()))
_FAMILIES = {name: family for family, names in _COMMANDS_BY_FAMILY.items() for name in names.replace("|", "").split()}
_IV_COMMANDS = ("ivregress", "ivreg", "ivreg2", "ivreghdfe", "xtivreg", "xtivreg2", "ivprobit")
_HDFE_COMMANDS = ("reghdfe", "ivreghdfe", "ppmlhdfe")
_MIXED_COMMANDS = ("mixed", "xtmixed", "xtmelogit", *(name for name in _FAMILIES if name.startswith("me")))
_GLM_COMMANDS = ("glm", "meglm", "xtgee")
_POOLED_COMMANDS = ("xtgls", "xtpcse", "xtscc", "xtgee")
"""These have no unit effects unless an option adds them."""
_PANEL_COMMANDS = tuple(name for name in _FAMILIES if name.startswith("xt") and name not in _MIXED_COMMANDS)
_AUDIT_ONLY_COMMANDS = (
    *("newey", "prais", "ivprobit", "xtivreg", "xtivreg2", "xtregar", "cgmreg", "pdslasso", "eventstudyinteract"),
    "fracreg",
    *_POOLED_COMMANDS,
)
_COVARIATE_OPTIONS = {"pdslasso": "partial aset pnotpen", "eventstudyinteract": "cov|ariates"}
"""For each command, the options that list further regressors."""
_COMMAND_OPTIONS = {"pdslasso": "lopt|ions post rlasso sqrt noi|sily", "eventstudyinteract": "cohort control_cohort"}
"""For each command, the options that configure its estimator and add no regressor."""
_COMMAND_NOTES = {
    "pdslasso": "pdslasso selects among its controls. The verdicts assume that it keeps every one that matters.",
    "eventstudyinteract": "eventstudyinteract interacts each relative period with the cohort. A verdict is on the "
    "period's average over cohorts.",
}

# These change only what is printed or stored, or how the optimizer reaches the same maximum.
_NEUTRAL_OPTIONS = index_abbreviations(
    "nolo|g log l|evel nohe|ader notab|le noomit|ted vsquish noempty|cells base|levels allbase|levels nofvlab|el "
    "fvwrap fvwrapon cformat pformat sformat nolstretch coefl|egend noci nopv|alues nocnsr|eport nocoef plus "
    "depn|ame dif|ficult tr|ace grad|ient showstep tech|nique from tol|erance ltol|erance nrtol|erance "
    "first ffirst rf savefirst saverf savefprefix noid nofoot|er endog|test orthog noabsorb noa res|iduals resid "
    "verbose v timeit pool|size compact nosample d summarize maxit|erations accel|eration nowarn nolrtest lrmodel "
    "nodots dots theta sa nonest var|iance stddev|iations nogr|oup noret|able nofet|able aeq|uations gen|erate "
    "os|ample constant"
)
_DISPLAY_OPTIONS = index_abbreviations("or ir|r rr|r ef|orm b|eta coef")
_OPTIONS = index_abbreviations(
    "r|obust vce cl|uster hc2 hc3 noc|onstant a|bsorb off|set e|xposure sm|all keepsin|gletons gr|oup str|ata "
    "ll ul f|amily link fe re i ate atet"
)
# These change the estimates or their standard errors, but not which variables the model holds fixed.
_UNFITTED_OPTIONS = index_abbreviations(
    "h|ascons tsscons mse1 asis iter|ate const|raints col|linear disp|ersion sca|le irls lag force q|uantiles "
    "r|eps seed gmm2s gmm liml cue fuller bw kernel dkraay kiefer partial wmat|rix igmm dfadj dof|adjustments "
    "mle ml reml be pa fd corr cov|ariance intp|oints intm|ethod two|step nn|eighbor bias|adj metric "
    "cal|iper pom|eans pstol|erance con|trol tle|vel corc rho|type sep|aration "
    "p|anels corre|lation pairwise het|only igls nmk auto|fit pl npl"
)
_MIXED_MODEL_OPTIONS = index_abbreviations("f|amily l|ink vce cl|uster r|obust off|set exp|osure or irr")
"""After a random-effects equation, these apply to the whole model."""
_GLM_FAMILIES = index_abbreviations("gau|ssian nor|mal b|inomial bernoulli p|oisson nb|inomial gam|ma ig|aussian")
_GLM_LINKS = index_abbreviations("i|dentity l|ogit p|robit c|loglog") | {"log": "log"}
_SUBCOMMANDS = {
    "teffects": ("ra", "ipw", "aipw", "ipwra", "psmatch", "nnmatch"),
    "ivregress": ("2sls", "liml", "gmm"),
    "fracreg": ("logit", "probit"),
}
_SILENT_PREFIX = re.compile(
    r"(?:\.\s|(?:qui(?:e|et|etl|etly)?|n(?:o|oi|ois|oisi|oisil|oisily)?|cap(?:t|tu|tur|ture)?)(?:\s*:|\s|$))\s*"
)
_COLON_PREFIXES = index_abbreviations(
    "by bys|ort xi eststo _eststo estpost svy bootstrap bs bstrap jackknife jknife vers|ion mi statsby rolling "
    "permute simulate ritest stepwise sw nestreg fp mfp bayes frame collect fmm parmby"
)
_DECLARATION = re.compile(r"(stset|svyset)\b ?(.*?)[\s;]++(?=stcox\b|svy\b|stset\b|svyset\b)")
STORED_PANEL_UNIT = "panel_unit"
_TRANSPARENT_PREFIXES = ("xi", "eststo", "_eststo", "version", "collect")
_RESAMPLING_PREFIXES = dict.fromkeys(("bootstrap", "bs", "bstrap"), "bootstrap") | dict.fromkeys(
    ("jackknife", "jknife"), "jackknife"
)


@dataclass(frozen=True)
class CommandContext:
    """What earlier lines of a do-file contribute to a command."""

    history: History = ()
    panel: tuple[str | None, str | None] = (None, None)
    symbols: Mapping[str, Expression] = field(default_factory=dict)
    is_script: bool = False
    survey_design: str = ""
    """The arguments of `svyset`."""
    survival: SurvivalSettings | None = None


def parse_stata(text: str) -> Formula:
    """Parse one command, which may have comments, span lines, and follow `stset` or `svyset`."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"The model has more than {MAX_LENGTH:,} characters.")
    command = " ".join(statement.text for statement in split_statements(text.replace("\ufeff", " ")))
    context, declarations = CommandContext(), ""
    while match := _DECLARATION.match(command):
        if match[1] == "svyset":
            context = replace(context, survey_design=match[2])
        else:
            context = replace(context, history=(survival := read_stset(match[2], {})).changes, survival=survival)
        command, declarations = command[match.end() :], f"{declarations}{match[1]} {match[2]}; "
    formula = parse_command(command, context)
    syntax = formula.syntax._replace(prefix=declarations + formula.syntax.prefix)
    return replace(formula, text=text.strip(), syntax=syntax)


def is_stata_command(text: str) -> bool:
    """Whether `text` starts with an estimation command and a variable, as no formula does."""
    name, rest = split_command_name(split_prefixes(text[:MAX_LENGTH].strip())[1])
    return name == "svyset" or ((name in COMMANDS or name == "stset") and rest[:1].isidentifier())


def split_prefixes(text: str) -> tuple[list[tuple[str, str]], str]:
    """Return the name and the whole text of each prefix, such as `bysort id`, and the command after them."""
    prefixes: list[tuple[str, str]] = []
    for _ in range(20):
        if match := _SILENT_PREFIX.match(text):
            text = text[match.end() :]
            continue
        name = _COLON_PREFIXES.get(split_command_name(text)[0])
        prefix, *rest = split_top_level(text, ":") if name else [text]
        if name is None or not rest:
            break
        prefixes.append((name, prefix.strip()))
        text = ":".join(rest).strip()
    return prefixes, text


def get_by_variables(prefix: str) -> tuple[str, ...]:
    """Return the grouping variables of `by a b (sort_key), sort`."""
    return tuple(re.sub(r"\(.*", "", split_command_name(prefix)[1].partition(",")[0]).split())


def parse_command(text: str, context: CommandContext) -> Formula:
    prefixes, command_text = split_prefixes(text)
    name, rest = split_command_name(command_text)
    if name not in COMMANDS:
        examples = ("regress", "reghdfe", "xtreg", "ivregress", "logit", "probit", "poisson")
        raise FormulaError(
            f"Expected a formula, such as y ~ x + z, or a Stata command such as {format_list(examples, 'or')}, "
            f"but found {command_text[:50]!r}."
        )
    if any(prefix == "xi" for prefix, _ in prefixes):
        rest = convert_xi_interactions(rest)
    return _CommandReader(name, context).read_model(" ".join(text.split()), prefixes, rest)


class _CommandReader:
    """Accumulates the fields of one model. Every option is applied, declared neutral, or reported."""

    def __init__(self, name: str, context: CommandContext) -> None:
        self.written_name = name
        self.command = COMMANDS[name]
        self.context = context
        self.fields: dict[str, Any] = {"family": _FAMILIES[self.command], "errors": "model", "panel": context.panel}
        self.conventions: dict[str, Any] = {}
        self.derived_columns: list[DataChange] = []
        self.conditions: list[Expression] = []
        self.obstacles: list[str] = []
        self.options: dict[str, Option] = {}

    def read_model(self, text: str, prefixes: list[tuple[str, str]], rest: str) -> Formula:
        rest, random_equations = self._split_random_equations(self._read_estimator(rest))
        parts = split_command(rest)
        covariates = self._find_own_options(parts, _COVARIATE_OPTIONS)
        if UNKNOWN_VALUE in (variables := " ".join([parts.arguments, *(o.argument or "" for o in covariates)])):
            raise FormulaError("A variable's name depends on a value that only running the script would give.")
        self._read_variables(variables)
        handled = (*covariates, *self._find_own_options(parts, _COMMAND_OPTIONS))
        self._read_options(tuple(option for option in parts.options if option not in handled))
        parts = parts._replace(options=tuple(option for option in parts.options if option not in covariates))
        self._read_qualifiers(parts)
        self._apply_command_defaults()
        for name, prefix in prefixes:
            self._apply_prefix(name, prefix)
        if self.command == "stcox":
            self._apply_survival_settings(parts)
            parts = parts._replace(options=tuple(o for o in parts.options if STCOX_OPTIONS.get(o.name) != "strata"))
        formula = Formula(text, dialect="stata", command=self.command, **self.fields)
        retained_prefixes = [f"{prefix}:" for name, prefix in prefixes if name not in _TRANSPARENT_PREFIXES]
        options = join_options(
            o for o in parts.options if not re.fullmatch("noa(bsorb)?", o.name) and not _is_absorb(o)
        )
        if "," in (last_equation := random_equations.rpartition("||")[2]):  # Its options share the final comma.
            random_equations = random_equations.removesuffix(last_equation) + last_equation.partition(",")[0]
            options = f"{last_equation.partition(',')[2]} {options}".strip()
        syntax = CallSyntax(
            " ".join([*retained_prefixes, self.written_name]), f"{parts.qualifiers} {random_equations}".strip(), options
        )
        formula = replace(
            formula,
            conventions=replace(formula.conventions, **self.conventions),
            restriction=join_operands("&", self.conditions) if self.conditions else None,
            refit_obstacles=tuple(dict.fromkeys(self.obstacles)),
            syntax=syntax,
        )
        return attach_history(formula, (*self.context.history, *self.derived_columns))

    def _find_own_options(self, parts: CommandParts, spellings: Mapping[str, str]) -> list[Option]:
        names = index_abbreviations(spellings.get(self.command, ""))
        return [option for option in parts.options if option.name in names]

    def _read_estimator(self, text: str) -> str:
        """Consume the subcommand, such as the word after `ivregress`."""
        if not (choices := _SUBCOMMANDS.get(self.command)):
            return text
        estimator, rest = split_command_name(text)
        if estimator not in choices:
            raise FormulaError(f"Expected {format_list(choices, 'or')} after {self.command}.")
        self.written_name += f" {estimator}"
        if self.command == "teffects":
            self.command += f" {estimator}"
        elif self.command == "ivregress" and estimator != "2sls":
            self.obstacles.append(f"ivregress {estimator} is not supported: only 2sls is.")
        return rest

    def _split_random_equations(self, text: str) -> tuple[str, str]:
        """Remove each `|| group: slopes`, and return the remaining text and the removed text."""
        if self.command not in _MIXED_COMMANDS:
            return text, ""
        fixed_part, *equations = split_top_level(text, r"\|\|")
        groups: list[str] = []
        qualifiers, model_options, written_equations = [], [], []
        for equation in equations:
            group, _, rest = equation.partition(":")
            parts = split_command(rest)
            groups += re.findall(r"R\.(\w+)", parts.arguments) if group.strip() == "_all" else [_require_name(group)]
            qualifiers.append(parts.qualifiers)
            model_options += [option.text for option in parts.options if option.name in _MIXED_MODEL_OPTIONS]
            if own_options := join_options(o for o in parts.options if o.name not in _MIXED_MODEL_OPTIONS):
                self.obstacles.append(f"The options {own_options} are not supported.")
            written_equations.append(f"|| {group.strip()}: {parts.arguments}".strip() + f", {own_options}".rstrip(", "))
        self.fields["random_effects"] = tuple(groups)
        if not groups:
            self.obstacles.append(f"{self.command} is not supported.")
        main, *options = split_top_level(fixed_part, ",")
        options = [" ".join([*options[:1], *model_options]), *options[1:]] if model_options else options
        return ",".join([" ".join([main, *qualifiers]), *options]), " ".join(written_equations)

    def _read_variables(self, text: str) -> None:
        if self.command.startswith("teffects"):
            self._read_treatment_equations(text)
            return
        if self.command == "regress" and re.search(r"[^#.\s]\s+\([^()=]*\)$", text):
            raise FormulaError(
                "Stata reads a final bracketed list in regress as instruments. Remove the brackets, or use ivregress."
            )
        if self.command == "stcox":
            text = f"{(self.context.survival or SurvivalSettings()).outcome} {text}"
        parser = VarlistParser(text)
        self.fields["response"], terms = parser.parse_outcome(), parser.parse_terms()
        if parser.is_first_stage_next() and self.command in (*_IV_COMMANDS, "reghdfe"):
            parser.tokens.expect_token("(")
            endogenous = parser.parse_terms()
            parser.tokens.expect_token("=")
            instruments = parser.parse_terms()
            parser.tokens.expect_token(")")
            exogenous = (*terms, *parser.parse_terms())
            excluded = tuple(term for term in instruments if term not in exogenous)
            if not endogenous or not excluded or set(endogenous) & {*exogenous, *instruments}:
                raise FormulaError(
                    "Name instrumented variables and instruments that are not also exogenous regressors."
                )
            self.fields.update(endogenous=endogenous, instruments=excluded)
            terms = normalize_terms((*endogenous, *exogenous))
        parser.expect_end()
        self.fields["terms"] = terms
        self._add_lagged_columns(parser)

    def _read_treatment_equations(self, text: str) -> None:
        match = re.fullmatch(r"\((.*?)\)\s*\((?![^()]*\)[.#])(.*)\)", text)
        if not match:
            raise FormulaError("Expected teffects ESTIMATOR (outcome covariates) (treatment covariates).")
        responses, covariates = [], []
        for equation, default in zip(match.groups(), ("linear", "logit"), strict=True):
            variables, *options = split_top_level(equation, ",")
            if (model := " ".join(options).strip()) not in ("", default):
                self.obstacles.append(f"The option {model} of teffects is not supported.")
            parser = VarlistParser(variables)
            responses.append(parser.parse_outcome())
            covariates.append(parser.parse_terms())
            parser.expect_end()
            self._add_lagged_columns(parser)
        smaller, larger = sorted(({f.variables for term in terms for f in term} for terms in covariates), key=len)
        if not smaller <= larger:
            raise FormulaError(
                "The outcome and treatment models each have a covariate that the other lacks, so no single "
                "adjustment set describes the estimator. Audit each model as a regression."
            )
        if all(covariates) and set(covariates[0]) != set(covariates[1]):
            self.obstacles.append("The outcome and treatment models of teffects have different terms.")
        treatment = responses[1].variables[0]
        terms = normalize_terms((make_column_term(treatment), *covariates[0], *covariates[1]))
        self.fields.update(response=responses[0], treatment=treatment, terms=terms, errors="robust")

    def _add_lagged_columns(self, parser: VarlistParser) -> None:
        for name, expression in parser.derived_columns.items():
            obstacle = describe_unevaluable(expression, name, self.context.panel)
            self.derived_columns.append(DataChange("step", Assignment(name, expression), obstacle=obstacle))

    def _read_options(self, options: tuple[Option, ...]) -> None:
        for option in options:
            name = self._get_option_name(option)
            if name is not None:
                if name in self.options and option.argument is not None:
                    raise FormulaError(f"The option {name}() is given twice.")
                self.options[name] = option
        for name, option in self.options.items():
            if UNKNOWN_VALUE in option.text:
                raise FormulaError(f"The option {name} depends on a value that only running the script would give.")
            self._apply_option(name, option.argument or "")

    def _get_option_name(self, option: Option) -> str | None:
        """Return the full name of an option that must be applied, or None for one that is handled here."""
        word, has_argument = option.name, option.argument is not None
        if self.command == "stcox" and word in STCOX_OPTIONS:
            return STCOX_OPTIONS[word]
        if has_argument and self.command == "mlogit" and is_abbreviation(word, "b|aseoutcome"):
            return "baseoutcome"
        if has_argument and self.command in _GLM_COMMANDS and is_abbreviation(word, "l|ink"):
            return "link"
        if word in _DISPLAY_OPTIONS and not (word == "be" and self.command in _PANEL_COMMANDS):
            displays: dict[str, str | None] = {"beta": "standardized", "coef": None}
            self.conventions["display"] = displays.get(_DISPLAY_OPTIONS[word], "exponentiated")
        elif word in _OPTIONS and (word, has_argument) != ("r", True):
            return _OPTIONS[word]
        elif word in _UNFITTED_OPTIONS:
            name = _UNFITTED_OPTIONS[word]
            self.obstacles.append(f"The option {name} of {self.command} is not supported.")
            return name if name in ("be", "pa", "fd") else None
        elif word not in _NEUTRAL_OPTIONS:
            raise FormulaError(
                f"The option {word or option.text[:50]} of {self.command} is not supported, and ignoring it could "
                "change the result."
            )
        return None

    def _apply_option(self, name: str, argument: str) -> None:
        fields, command = self.fields, self.command
        if name in ("robust", "hc2", "hc3", "cluster", "vce"):
            self._read_variance(argument if name == "vce" else f"{name} {argument}")
        elif command == "stcox" and name != "offset":
            self._apply_cox_option(name, argument)
        elif name == "noconstant":
            fields["intercept"] = command in _HDFE_COMMANDS  # There it only hides the constant.
        elif name == "absorb" and command not in _PANEL_COMMANDS:
            self._read_absorbed_terms(argument)
        elif name in ("offset", "exposure") and (fields["family"] != "linear" or command in _GLM_COMMANDS):
            column = Variable(_require_name(argument))
            fields["offset"] = column if name == "offset" else make_operation("log", column)
        elif name in ("group", "strata") and command == "clogit":
            fields["strata"] = (_require_name(argument),)
        elif name in ("ll", "ul") and command == "tobit":
            fields["limits"] = (self._read_limit("ll"), self._read_limit("ul"))
        elif name == "baseoutcome":
            fields["base_outcome"] = self._read_number(argument, name)
        elif name in ("ate", "atet") and command.startswith("teffects"):
            fields["target"] = "att" if name == "atet" else "ate"
        elif not (
            (name in ("fe", "re", "be", "pa", "fd", "i") and command in _PANEL_COMMANDS)
            or (name in ("family", "link") and command in _GLM_COMMANDS)
            or (name == "small" and command in _IV_COMMANDS)
            or (name == "keepsingletons" and command in _HDFE_COMMANDS)
        ):
            raise FormulaError(f"{command} does not take the option {name}.")

    def _apply_cox_option(self, name: str, argument: str) -> None:
        if name == "strata":
            self.fields["strata"] = tuple(map(_require_name, argument.split() or [""]))
        elif name == "shared":
            self.fields["random_effects"] = (_require_name(argument),)
        elif name in ("exactm", "exactp"):
            self.obstacles.append(f"The option {name} of stcox is not supported: only breslow and efron are.")
        elif name not in STCOX_OPTIONS:
            raise FormulaError(f"stcox does not take the option {name}.")

    def _apply_survival_settings(self, parts: CommandParts) -> None:
        fields, settings = self.fields, self.context.survival or SurvivalSettings()
        if parts.weight:
            raise FormulaError("stcox takes its weights from stset.")
        if settings.weight:
            self._read_weight(*settings.weight)
        self.conditions += filter(None, [settings.restriction])
        ties: Literal["efron", "breslow"] = "efron" if "efron" in self.options else "breslow"
        fields["follow_up"] = FollowUp(Variable("_t"), Variable("_d"), Variable("_t0"), ties)
        self.conventions["display"] = None if "nohr" in self.options else "exponentiated"
        if self.context.survival is None:
            fields["notes"] = ("No stset precedes stcox, so the data's own _t0, _t and _d are used, with no weights.",)
        if fields["errors"] == "robust":
            if self.context.survival is None and "cluster" not in fields:
                self.obstacles.append("Robust standard errors need the id() of stset. Put stset before stcox.")
            fields.setdefault("cluster", settings.subject)
            fields["errors"] = "hc0" if "noadjust" in self.options else "robust"

    def _read_number(self, text: str, option: str) -> float:
        value = evaluate_scalar(text, self.context.symbols)
        if not isinstance(value, float):
            raise FormulaError(f"Give a number in {option}(), not {text[:50]!r}.")
        return value

    def _read_limit(self, name: str) -> float | Literal["observed"] | None:
        if name not in self.options:
            return None
        argument = self.options[name].argument
        return "observed" if argument is None else self._read_number(argument, name)

    def _read_variance(self, text: str) -> None:
        text, *suboptions = split_top_level(text, ",")
        kind, argument = split_command_name(text)
        if is_abbreviation(kind, "cl|uster") or (kind in ("hc2", "hc3") and argument):
            clusters = [self._read_cluster(word) for word in argument.split() or [""]]
            self.fields.update(cluster=clusters[0], extra_clusters=tuple(clusters[1:]))
        if is_abbreviation(kind, "cl|uster") or is_abbreviation(kind, "r|obust"):
            self.fields["errors"] = "robust" if self.fields["errors"] == "model" else self.fields["errors"]
        elif not any(is_abbreviation(kind, name) for name in ("ols", "oim", "un|adjusted", "conv|entional")):
            if not kind:
                raise FormulaError("Name a variance estimator in vce(), as in vce(robust) or vce(cluster j).")
            self.fields["errors"] = "bootstrap" if is_abbreviation(kind, "boot|strap") else kind
        if suboptions:
            self.obstacles.append(f"The option {','.join(suboptions).strip()} of vce() is not supported.")

    def _read_cluster(self, text: str) -> str:
        names = tuple(_require_name(name.removeprefix("i.")) for name in text.split("#"))
        if len(names) > 1:
            self.derived_columns.append(DataChange("step", Assignment("#".join(names), Constant(0.0), "group", names)))
        return "#".join(names)

    def _read_absorbed_terms(self, text: str) -> None:
        """In `absorb()` every variable is categorical unless it has the prefix `c.`."""
        words = split_top_level(re.sub(r"\b\w+ ?= ?", "", split_top_level(text, ",")[0]), r"(?<![#\s-])\s+(?![#\s-])")
        parser = VarlistParser(" ".join(f"i.({word})" for word in words if word.strip()))
        terms: tuple[Term, ...] = parser.parse_terms()
        parser.expect_end()
        self._add_lagged_columns(parser)
        groups, slopes, common_slopes = [], [], []
        for term in terms:
            group = tuple(factor.variables[0] for factor in term if factor.categorical)
            numeric = [factor for factor in term if not factor.categorical]
            if len(numeric) > 1 or any(not isinstance(factor.expression, Variable) for factor in numeric):
                raise FormulaError("An absorbed slope must be one column. Generate the product or power first.")
            if not numeric:
                groups.append(group)
            elif group:
                slopes.append((group, numeric[0].label))
            else:
                common_slopes.append(numeric[0].label)
        if not (groups or slopes) or not set(common_slopes) <= {name for _, name in slopes}:
            raise FormulaError("Expected categorical variables in absorb(), as in absorb(state year state#c.year).")
        self.fields.update(fixed_effects=tuple(groups), slopes=tuple(slopes))

    def _read_qualifiers(self, parts: CommandParts) -> None:
        if parts.condition:
            self._add_condition(parts.condition)
        if parts.row_range:
            self.conditions.append(UNKNOWN_COLUMN)
            self.obstacles.append(f"Selecting rows by number (in {parts.row_range}) is not supported.")
        if parts.weight:
            self._read_weight(*parts.weight)

    def _add_condition(self, text: str) -> None:
        condition = parse_expression(text, self.context.symbols)
        self.conditions.append(condition)
        if obstacle := describe_unevaluable(condition, f"if {text}", self.context.panel):
            self.obstacles.append(obstacle)

    def _read_weight(self, kind: str, text: str) -> None:
        expression = parse_expression(text, self.context.symbols)
        column = expression.name if isinstance(expression, Variable) else f"({text})"
        if not isinstance(expression, Variable):
            obstacle = describe_unevaluable(expression, f"The weight {text}", self.context.panel)
            self.derived_columns.append(DataChange("step", Assignment(column, expression), obstacle=obstacle))
        is_least_squares = self.fields["family"] == "linear" and self.command.split()[0] not in ("glm", "teffects")
        if is_abbreviation(kind, "w|eights") and self.command not in ("tobit", "ppmlhdfe", "dprobit", "glm"):
            kind = "aweight" if is_least_squares else "fweight"
        if is_abbreviation(kind, "fw|eights") or is_abbreviation(kind, "freq|uency"):
            self.fields["counts"] = column
            return
        self.fields["weights"] = column
        if is_abbreviation(kind, "pw|eights"):
            self._read_variance("robust")
        elif not any(is_abbreviation(kind, name) for name in ("aw|eights", "iw|eights", "w|eights")):
            raise FormulaError(f"{kind} is not a type of weight. Use pweight, fweight or aweight.")
        elif not (is_least_squares and kind.startswith("a")):
            self.obstacles.append(
                f"[{kind}] is not supported with {self.command}. Use pweight, fweight or, in a linear model, aweight."
            )

    def _apply_command_defaults(self) -> None:
        command, fields, conventions = self.command, self.fields, self.conventions
        if command in _PANEL_COMMANDS:
            self._apply_panel_model()
        if command in _GLM_COMMANDS:
            self._apply_glm_family()
        if command in _COMMAND_NOTES:
            fields["notes"] = (_COMMAND_NOTES[command],)
        if command in _AUDIT_ONLY_COMMANDS:
            self.obstacles.append(f"{command} can be audited but not fitted.")
        if command in _HDFE_COMMANDS:
            conventions["drops_singletons"] = "keepsingletons" not in self.options
        if command in ("areg", "regress"):
            conventions["counts_nested_fixed_effects"] = "absorb" in self.options
        if command in ("ivregress", "ivreg2") or (command == "ivreghdfe" and "absorb" not in self.options):
            conventions["has_small_sample_correction"] = "small" in self.options
        if command in ("logistic", "dprobit"):
            conventions.setdefault("display", "exponentiated" if command == "logistic" else "marginal")
        if command in ("ppmlhdfe", "fracreg"):
            self._read_variance("robust")
        if (required := {"areg": "absorb", "clogit": "group"}.get(command)) and not self.options.keys() & {
            required,
            "strata",
        }:
            raise FormulaError(f"{command} needs the option {required}().")
        if fields["family"] == "clogit" and fields["errors"] == "robust":
            fields.setdefault("cluster", fields["strata"][0])

    def _apply_panel_model(self) -> None:
        fields, options = self.fields, self.options
        if "be" in options:
            raise FormulaError("The between estimator fits group means, and is not supported.")
        unit = _require_name(options["i"].argument or "") if "i" in options else self.context.panel[0]
        if self.command in _POOLED_COMMANDS:
            if fields["errors"] == "robust" and self.command == "xtgee":
                fields.setdefault("cluster", unit)
            fields["errors"] = self.command
            if not options.keys() & {"fe", "re"}:
                return
        if "fe" not in options and "fd" not in options:
            fields["random_effects"] = (unit,) if unit else ()
            self.obstacles.append(f"{self.command} without fe has random effects, which can be audited but not fitted.")
            return
        if unit is None and self.context.is_script:
            unit = STORED_PANEL_UNIT
            self.obstacles.append("The panel variable is stored in the data file. Declare it with xtset.")
            self.fields["notes"] = (f"The script has no xtset, so the node {unit} stands for its panel variable.",)
        if unit is None:
            raise FormulaError(
                f"{self.command} needs its panel variable. Use xtset in a do-file, or add the option i(panel)."
            )
        if self.command == "xtlogit":
            fields.update(family="clogit", strata=(unit,))
        else:
            fields["fixed_effects"] = ((unit,),)
        if self.command == "xtpoisson":
            self.conventions["drops_singletons"] = True
        if fields["errors"] == "robust" and self.command != "xtivreg2":  # Its robust errors are not clustered.
            fields.setdefault("cluster", unit)

    def _apply_glm_family(self) -> None:
        family_text = (self.options["family"].argument or "") if "family" in self.options else "gaussian"
        family = _GLM_FAMILIES.get(family_text, family_text)
        family = {"normal": "gaussian", "bernoulli": "binomial"}.get(family, family)
        link = (self.options["link"].argument or "") if "link" in self.options else ""
        self.fields["family"] = get_glm_family(family, _GLM_LINKS.get(link, link))
        if self.command == "glm" and self.fields["family"] == "linear" and self.fields["errors"] != "model":
            self.obstacles.append("glm has its own small-sample correction for robust standard errors. Use regress.")

    def _apply_prefix(self, name: str, text: str) -> None:
        if name in ("by", "bysort"):
            for variable in get_by_variables(text):
                self.conditions.append(make_operation("==", Variable(_require_name(variable)), UNKNOWN_SCALAR))
        elif name == "svy":
            self._apply_survey_design(text)
            return
        elif name in _RESAMPLING_PREFIXES:
            self._apply_resampling(_RESAMPLING_PREFIXES[name], split_command(text))
        elif name in ("permute", "ritest"):
            if split_command(text).qualifiers:
                raise FormulaError(f"A condition or a weight in the prefix {name}: is not supported.")
        elif name == "mi" and not is_abbreviation(split_command_name(text[2:])[0], "est|imate"):
            raise FormulaError(f"The prefix {text[:50]}: is not supported.")
        elif name == "xi" and "," in text:
            self.obstacles.append(f"The options of the prefix {text}: are not supported.")
        elif name not in (*_TRANSPARENT_PREFIXES, "mi"):
            raise FormulaError(f"The prefix {name}: is not supported.")
        if name not in _TRANSPARENT_PREFIXES:
            self.obstacles.append(f"A model with the prefix {name}: can be audited but not fitted.")

    def _apply_survey_design(self, prefix: str) -> None:
        """`if` removes rows from the sample, whereas those outside `subpop()` remain in its design."""
        design = read_survey_design(self.context.survey_design, prefix)
        if self.fields["errors"] != "model" or self.fields.keys() & {"weights", "counts"}:
            self.obstacles.append("With svy:, the weights and the variance come from svyset, and not from the command.")
        self.derived_columns += [DataChange("step", Filter(condition)) for condition in self.conditions]
        self.conditions = []
        if subpopulation := split_command(prefix).find_option("sub|pop"):
            variable, condition, *_ = split_command(subpopulation.argument or "")
            for part in filter(None, (variable and f"{variable} != 0 & !missing({variable})", condition)):
                self._add_condition(part)
        if design.weight:
            self._read_weight("pweight", design.weight[1])
        self.fields.update(survey=design.survey, cluster=design.cluster, errors="robust")
        self.obstacles += design.obstacles

    def _apply_resampling(self, method: str, prefix: CommandParts) -> None:
        if cluster := prefix.find_option("cl|uster"):
            names = (cluster.argument or "").split()
            self.fields.update(cluster=self._read_cluster("#".join(names)), extra_clusters=())
            if identifier := prefix.find_option("id|cluster"):
                step = Assignment(_require_name(identifier.argument or ""), Constant(0.0), "group", tuple(names))
                self.derived_columns.append(DataChange("step", step))
        self.fields["errors"] = method


def describe_unevaluable(expression: Expression, subject: str, panel: tuple[str | None, str | None]) -> str:
    """Return why `expression`, which is written `subject`, cannot be computed from the data, or ""."""
    subject = subject.replace(UNKNOWN_VALUE, "?")[:100]
    if has_operator(expression, "opaque"):
        return f"{subject} uses an unsupported function, another row or a stored result."
    if panel[1] is None and has_operator(expression, "lag"):
        return f"{subject} needs a time variable. Declare it with xtset or tsset in a do-file."
    return ""


def _is_absorb(option: Option) -> bool:
    return is_abbreviation(option.name, "a|bsorb")


def _require_name(text: str) -> str:
    name = text.strip()
    if not name.isidentifier():
        raise FormulaError(f"Expected one variable's name, but found {name[:50]!r}.")
    return name
