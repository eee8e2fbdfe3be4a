"""R's model-fitting functions: what each argument means, and each function's defaults."""

from dataclasses import replace
from typing import Any, NamedTuple

from dagwright.errors import FormulaError
from dagwright.formula.families import get_glm_family
from dagwright.formula.history import attach_history
from dagwright.formula.r.columns import ColumnTranslator
from dagwright.formula.r.formulas import FormulaRewriter, split_parts
from dagwright.formula.r.frames import convert_to_factors, read_panel
from dagwright.formula.r.survey import LONELY_PSU_OPTION, SINGLE_PSU_RULES_BY_OPTION, mark_subpopulations
from dagwright.formula.r.syntax import Call, Literal, Name, Node, format_node, is_call, make_call
from dagwright.formula.r.values import Coding, SurveyDeclaration, get_scalar
from dagwright.formula.tree import (
    UNDECLARED_SURVEY_OBSTACLE,
    UNKNOWN_COLUMN,
    Assignment,
    CallSyntax,
    Constant,
    DataChange,
    Factor,
    Filter,
    FollowUp,
    Formula,
    Survey,
    Term,
    Variable,
    has_operator,
    join_operands,
)
from dagwright.formula.wilkinson import parse_formula
from dagwright.formula.write import make_categorical_factor, normalize_terms


class Signature(NamedTuple):
    family: str
    parameters: str
    """The leading parameters, in order. The first is the formula."""


_FIXEST_PARAMETERS = "vcov weights offset subset split fsplit cluster se"
SIGNATURES = {
    "lm": Signature("linear", "formula data subset weights na.action"),
    "ols": Signature("linear", "formula data weights subset"),
    "glm": Signature("linear", "formula family data weights subset na.action"),
    "feols": Signature("linear", f"fml data {_FIXEST_PARAMETERS}"),
    "feglm": Signature("linear", f"fml data family {_FIXEST_PARAMETERS}"),
    "fepois": Signature("poisson", f"fml data {_FIXEST_PARAMETERS}"),
    "fenegbin": Signature("nbreg", "fml data vcov"),
    "felm": Signature("linear", "formula data exactDOF subset na.action contrasts weights"),
    "lm_robust": Signature("linear", "formula data weights subset clusters fixed_effects se_type"),
    "iv_robust": Signature("linear", "formula data weights subset clusters fixed_effects se_type"),
    "lm.cluster": Signature("linear", "data formula cluster weights subset"),
    "ivreg": Signature("linear", "formula instruments data subset na.action weights"),
    "plm": Signature("linear", "formula data subset weights na.action effect model index"),
    "glm.nb": Signature("nbreg", "formula data weights subset na.action"),
    "polr": Signature("ologit", "formula data weights"),
    "multinom": Signature("mlogit", "formula data weights subset na.action"),
    "clogit": Signature("clogit", "formula data weights subset na.action method"),
    "coxph": Signature("cox", "formula data weights subset na.action init control ties"),
    "tobit": Signature("tobit", "formula left right dist subset data"),
    "logitmfx": Signature("logit", "formula data atmean robust clustervar1"),
    "probitmfx": Signature("probit", "formula data atmean robust clustervar1"),
    "lmer": Signature("linear", "formula data REML control start verbose subset weights na.action offset"),
    "glmer": Signature("linear", "formula data family control start verbose nAGQ subset weights offset"),
    "geeglm": Signature("linear", "formula family data weights subset"),
    "svyglm": Signature("linear", "formula design subset family"),
    "svycoxph": Signature("cox", "formula design subset"),
    "svyolr": Signature("ologit", "formula design"),
    "dynlm": Signature("linear", "formula data subset weights"),
    "rq": Signature("quantile regression", "formula tau data subset weights"),
    "lmrob": Signature("robust regression", "formula data subset weights"),
    "betareg": Signature("beta regression", "formula data subset na.action weights offset"),
    "clm": Signature("ologit", "formula scale nominal data weights start subset"),
    "glmer.nb": Signature("nbreg", "formula data"),
    "glm.cluster": Signature("linear", "data formula cluster weights subset family"),
    **dict.fromkeys(("glmmTMB", "brm", "stan_glmer"), Signature("linear", "formula data family")),
    **dict.fromkeys(("gam", "bam", "stan_glm", "bayesglm"), Signature("linear", "formula family data weights subset")),
    "hurdle": Signature("hurdle", "formula data subset na.action weights offset"),
    "zeroinfl": Signature("zero-inflated", "formula data subset na.action weights offset"),
    "clmm": Signature("ologit", "formula data weights start subset"),
    "lrm": Signature("ologit", "formula data subset na.action"),
    "rlm": Signature("robust regression", "formula data weights"),
}
UNSUPPORTED_FUNCTIONS = (
    *("survreg", "lme", "gls", "nls", "mlogit", "vglm", "censReg", "gamm4"),
    *("rdrobust", "att_gt", "lm_lin", "tsls", "pgmm", "zelig", "systemfit"),
)
FIXEST_FUNCTIONS = ("feols", "feglm", "fepois", "fenegbin")
_AUDIT_ONLY_FUNCTIONS = (
    *("clm", "glmer.nb", "glm.cluster", "glmmTMB", "brm", "stan_glmer", "gam", "bam", "stan_glm", "bayesglm"),
    *("dynlm", "lmer", "glmer", "geeglm", "logitmfx", "probitmfx", "hurdle", "zeroinfl", "clmm", "lrm"),
)
_CLUSTER_ARGUMENTS = {
    "glm.cluster": "cluster",
    "lm.cluster": "cluster",
    "geeglm": "id",
    "logitmfx": "clustervar1",
    "probitmfx": "clustervar1",
}
# These change only what is printed or stored, or how the optimizer reaches the same maximum.
_NEUTRAL_ARGUMENTS = (
    *("na.action", "x", "y", "qr", "singular.ok", "Hess", "trace", "start", "control", "maxit", "ci", "alpha"),
    *("return_vcov", "try_cholesky", "diagnostics", "notes", "warn", "verbose", "lean", "mem.clean", "nthreads"),
    *("keepX", "keepCX", "keepModel", "data.save", "combine.quick", "glm.iter", "fixef.iter", "init.theta", "data"),
    *("design", "panel.id", "model"),
)
# These change the estimates or their standard errors, but neither the sample nor the variables.
_ESTIMATION_ARGUMENTS = (
    *("family", "method", "contrasts", "REML", "nAGQ", "tau", "atmean", "robust", "corstr", "dist", "link", "ssc"),
    *("exactDOF", "cmethod", "psdef", "random.method", "psi", "clustervar2", "end", "decay", "threshold"),
    *(
        "prior",
        "prior_intercept",
        "chains",
        "cores",
        "iter",
        "warmup",
        "seed",
        "refresh",
        "file",
        "backend",
        "zero.dist",
    ),
)
_CLUSTER_COUNTS = {"cluster": 1, "twoway": 2, "threeway": 3, "fourway": 4}
_ERROR_TYPES = {
    **dict.fromkeys(("iid", "standard", "normal", "classical"), "model"),
    **dict.fromkeys(("hetero", "white", "hc1", "stata"), "robust"),
    "hc0": "hc0",
    "cr0": "hc0",
    "hc2": "hc2",
    "cr2": "hc2",
    "hc3": "hc3",
}


class CallReader:
    """Accumulates the fields of one model. Every argument is applied, declared neutral, or reported."""

    def __init__(self, function: str, arguments: dict[str, Node], translator: ColumnTranslator) -> None:
        """`arguments` are matched to parameters, and do not include the formula."""
        self.function = function
        self.written_arguments = arguments
        self.arguments = {name: value for name, value in arguments.items() if value != Name("NULL")}
        self.translator = translator
        self.fields: dict[str, Any] = {"family": SIGNATURES[function].family, "errors": "model"}
        self.obstacles: list[str] = []
        self.notes: list[str] = []

    def read_model(self, formula_node: Call) -> Formula:
        function, translator = self.function, self.translator
        if "panel.id" in self.arguments and (panel := read_panel(self.arguments["panel.id"], translator)):
            translator.frame = replace(translator.frame, panel=panel)
        formula = self._parse_formula(formula_node)
        self._read_family()
        if function in FIXEST_FUNCTIONS:
            formula = self._read_fixest_arguments(formula)
        elif function in ("lm_robust", "iv_robust"):
            formula = self._read_estimatr_arguments(formula)
        elif formula.follow_up:
            self._read_cox_arguments(formula, formula.follow_up)
        elif function == "plm":
            self._read_plm_arguments()
        elif (node := self.arguments.pop(_CLUSTER_ARGUMENTS.get(function, ""), None)) is not None:
            self._set_clusters(node)
        elif function == "dynlm" and self.arguments.keys() & {"start", "end"}:
            translator.add_step(Filter(UNKNOWN_COLUMN))
            self.obstacles.append("The arguments start and end of dynlm() restrict the sample to a period.")
        elif function == "tobit":
            self.fields["limits"] = (self._read_limit("left", 0.0), self._read_limit("right", None))
        elif formula.cluster:
            self.fields["errors"] = "robust"
        if function.startswith("svy"):
            self._read_survey_design()
        self._read_common_arguments(formula)
        if function in _AUDIT_ONLY_FUNCTIONS:
            self.obstacles.append(f"{function}() can be audited but not fitted.")
        for name in (name for name in self.arguments if name not in _NEUTRAL_ARGUMENTS):
            obstacle = f"The argument {name} of {function}() is not supported."
            if name not in _ESTIMATION_ARGUMENTS:
                translator.frame = translator.frame.add_changes(DataChange("unknown", obstacle=obstacle))
            elif function not in _AUDIT_ONLY_FUNCTIONS:
                self.obstacles.append(obstacle)
        formula = self._apply_codings(replace(formula, **self.fields))
        formula = replace(
            formula,
            text=f"{function}({format_node(formula_node)}{self._format_arguments(())})",
            dialect="r",
            command=function,
            panel=translator.frame.panel,
            notes=tuple(self.notes),
            refit_obstacles=tuple(self.obstacles),
            syntax=CallSyntax(
                f"{function}(", options=self._format_arguments(("offset", "instruments", "fixed_effects"))
            ),
        )
        return attach_history(formula, mark_subpopulations(translator.frame))

    def _format_arguments(self, excluded: tuple[str, ...]) -> str:
        arguments = self.written_arguments.items()
        return "".join(f", {name} = {format_node(value)}" for name, value in arguments if name not in excluded)

    def _parse_formula(self, node: Call) -> Formula:
        function = self.function
        if "instruments" in self.arguments and len(node.arguments) == 2:
            instruments = self.translator.evaluate(self.arguments.pop("instruments"))
            if not isinstance(instruments, Call):
                raise FormulaError("The argument instruments must be a formula.")
            node = make_call("~", node.operands[0], make_call("|", node.operands[1], instruments.operands[-1]))
        parts = split_parts(node.operands[-1])
        is_instrumental = function in ("ivreg", "iv_robust", "plm", "dynlm")
        has_parts = is_instrumental or function in (*FIXEST_FUNCTIONS, "felm")
        if function in ("hurdle", "zeroinfl") and len(parts) > 1:
            if len(parts) > 2 or parts[1] != parts[0]:
                raise FormulaError(f"The parts of {function}() have different terms. Audit each as a regression.")
            node, parts = make_call("~", node.operands[0], parts[0]), parts[:1]
        if (len(parts) > 1 or is_call(node.operands[0], "~")) and not has_parts:
            raise FormulaError(f"In {function}(), | is the logical operator, and not a separator of fixed effects.")
        if is_instrumental and len(parts) == 3:  # ivreg's exogenous | endogenous | instruments
            node = make_call("~", make_call("~", node.operands[0], make_call("|", parts[0], parts[1])), parts[2])
        rewriter = FormulaRewriter(self.translator, function in FIXEST_FUNCTIONS, self.fields["family"] == "cox")
        formula = parse_formula(rewriter.rewrite_formula(node), "instruments" if is_instrumental else "fixed effects")
        if formula.follow_up:
            formula = replace(formula, follow_up=replace(formula.follow_up, text=format_node(node.operands[0])))
        elif bool(rewriter.strata) != (function == "clogit"):
            raise FormulaError("A term strata() is required in clogit(), and is not supported elsewhere but coxph().")
        if function == "felm" and any(len(group) > 1 for group in formula.fixed_effects):
            codings = self.translator.frame.codings
            if not all(name in codings for group in formula.fixed_effects if len(group) > 1 for name in group):
                raise FormulaError(
                    "felm() reads a:b as a slope if either is numeric, which is not known without the data."
                )
        return replace(formula, strata=tuple(rewriter.strata))

    def _pop_scalar(self, name: str, default: float | str | None = None) -> float | str | None:
        if name not in self.arguments:
            return default
        if (value := get_scalar(self.translator.evaluate(self.arguments.pop(name)))) is None:
            raise FormulaError(f"The value of the argument {name} is not known without running the script.")
        return value

    def _read_family(self) -> None:
        if self.function in ("polr", "svyolr", "clm", "clmm"):
            method = str(self._pop_scalar("link" if self.function.startswith("clm") else "method", "logit"))
            families = {"logistic": "ologit", "logit": "ologit", "probit": "oprobit"}
            self.fields["family"] = families.get(method, f"ordered {method}")
        elif self.arguments.get("method") == Literal({"clogit": "exact", "lm": "qr"}.get(self.function, "glm.fit")):
            del self.arguments["method"]
        # Early versions of lmer pass a family on to glmer.
        takes_family = "family" in SIGNATURES[self.function].parameters.split() or self.function == "lmer"
        if not takes_family or (node := self.arguments.pop("family", None)) is None:
            return
        link = ""
        if isinstance(node, Call):
            family, link = node.function, "".join(format_node(operand).strip('"') for operand in node.operands)
        else:
            family = str(get_scalar(self.translator.evaluate(node)) or format_node(node))
        if self.function == "svyglm":  # The dispersion cancels from a design-based variance.
            family = family.removeprefix("quasi") or family
        if family in ("logit", "probit"):
            family, link = "binomial", family
        self.fields["family"] = get_glm_family(family.replace("bernoulli", "binomial"), link)

    def _read_limit(self, name: str, default: float | None) -> float | None:
        if name in self.arguments and format_node(self.arguments[name]) in ("Inf", "-Inf"):
            del self.arguments[name]
            return None
        if isinstance(limit := self._pop_scalar(name, default), str):
            raise FormulaError(f"The argument {name} must be a number.")
        return limit

    def _read_column(self, node: Node) -> str:
        """Return the column that an argument names as `x`, `~x`, `"x"` or `data$x`, deriving it if necessary."""
        value = self.translator.evaluate(node) if isinstance(node, Name) and self.function in FIXEST_FUNCTIONS else node
        match value:
            case Call("~", [(_, operand)]):
                node = operand
            case Literal(str(name)) | (str(name),):
                return name
        if (column := self.translator.read_column_name(node)) is not None:
            return column
        self.translator.assign_column(f"({format_node(node)})", node)
        return f"({format_node(node)})"

    def _set_clusters(self, node: Node) -> None:
        value = self.translator.evaluate(node) if self.function in FIXEST_FUNCTIONS else None
        operands = [node]
        if isinstance(value, Call):
            operands = value.operands[-1].operands if is_call(value.operands[-1], "+") else value.operands[-1:]  # type: ignore[union-attr]
        elif isinstance(value, tuple):
            operands = [Literal(name) for name in value]
        clusters = []
        for operand in operands:
            match operand:
                case Call("^", [(_, Name(first)), (_, Name(second))]):
                    clusters.append(f"{first}^{second}")
                    self.translator.add_step(Assignment(clusters[-1], Constant(0.0), "group", (first, second)))
                case _:
                    clusters.append(
                        operand.name
                        if isinstance(operand, Name) and isinstance(value, Call)
                        else self._read_column(operand)
                    )
        if clusters:
            self.fields.update(errors="robust", cluster=clusters[0], extra_clusters=tuple(clusters[1:]))

    def _read_fixest_arguments(self, formula: Formula) -> Formula:
        node = self.arguments.pop("vcov", None) or self.arguments.pop("se", None)
        match node:
            case Call("vcov_cluster", [(None | "" | "cluster", clusters)]):
                node = clusters
        variance = self.translator.evaluate(node) if node else None
        kind = str(get_scalar(variance)).lower()
        if "cluster" in self.arguments:
            self._set_clusters(self.arguments.pop("cluster"))
            if node and kind not in _CLUSTER_COUNTS:
                self.obstacles.append("The call has both cluster and another type of standard errors.")
        elif isinstance(variance, Call) and node and variance.operands[:-1] in ([], [Name("cluster")]):
            self._set_clusters(node)
        elif kind in _CLUSTER_COUNTS and len(formula.fixed_effects) >= _CLUSTER_COUNTS[kind]:
            groups = formula.fixed_effects[: _CLUSTER_COUNTS[kind]]
            crossed = [make_call("^", *map(Name, group)) if len(group) > 1 else Name(group[0]) for group in groups]
            self._set_clusters(make_call("~", make_call("+", *crossed)))
        elif node:
            self.fields["errors"] = _ERROR_TYPES.get(kind, format_node(node))
        elif formula.fixed_effects:
            self.notes.append(
                "The call names no vcov, so its standard errors are those of fixest 0.13 and later, which assume "
                "independence. Earlier versions cluster by the first fixed effect."
            )
        removal = self._pop_scalar("fixef.rm", "perfect_fit")
        for name in self.arguments.keys() & {"split", "fsplit"}:
            raise FormulaError(f"The argument {name} is not supported. Write a subset for each sample.")
        drops_singletons = removal in ("perfect_fit", "singleton", "singletons", "both")
        return replace(formula, conventions=replace(formula.conventions, drops_singletons=drops_singletons))

    def _read_estimatr_arguments(self, formula: Formula) -> Formula:
        if "clusters" in self.arguments:
            self._set_clusters(self.arguments.pop("clusters"))
        kind = str(self._pop_scalar("se_type", "HC2"))
        self.fields["errors"] = _ERROR_TYPES.get(kind.lower(), kind)
        if (node := self.arguments.pop("fixed_effects", None)) is not None:
            absorbed = (
                node
                if isinstance(node, Name) and node.name not in self.translator.environment
                else self.translator.evaluate(node)
            )
            if not isinstance(absorbed, Call | Name):
                raise FormulaError("The value of the argument fixed_effects is not known without running the script.")
            text = format_node(absorbed.operands[-1] if isinstance(absorbed, Call) else absorbed)
            self.fields["fixed_effects"] = parse_formula(f"y ~ 1 | {text}", "fixed effects").fixed_effects
        return replace(formula, conventions=replace(formula.conventions, counts_nested_fixed_effects=True))

    def _read_cox_arguments(self, formula: Formula, follow_up: FollowUp) -> None:
        """With `errors` None, the data decide whether the standard errors are robust, as they do in coxph()."""
        ties = str(self._pop_scalar("ties" if "ties" in self.arguments else "method", "efron"))
        if ties and "breslow".startswith(ties):
            self.fields["follow_up"] = replace(follow_up, ties="breslow")
        elif not "efron".startswith(ties):
            self.obstacles.append(f'ties = "{ties}" is not supported: only "efron" and "breslow" are.')
        is_clustered, is_robust = formula.cluster or "cluster" in self.arguments, self._pop_scalar("robust")
        for name in ("id", "cluster"):
            if (node := self.arguments.pop(name, None)) is not None and not formula.cluster and is_robust != 0:
                self._set_clusters(node)
        self.arguments.pop("init", None)
        self.fields["errors"] = "model" if is_robust == 0 else "hc0" if is_robust or is_clustered else None
        if is_robust == 0:
            self.fields["cluster"] = None

    def _read_survey_design(self) -> None:
        design = self.translator.frame.survey or SurveyDeclaration(Survey(), None, None, 0)
        option = get_scalar(self.translator.environment.get(LONELY_PSU_OPTION))
        survey = replace(design.survey, single_psu=SINGLE_PSU_RULES_BY_OPTION.get(str(option), Survey.single_psu))
        self.fields.update(survey=survey, cluster=design.cluster, weights=design.weights, errors="robust")
        if self.translator.frame.survey is None:
            self.obstacles.append(UNDECLARED_SURVEY_OBSTACLE)
        if "weights" in self.arguments:
            self.obstacles.append(f"The argument weights of {self.function}() is not supported.")

    def _read_plm_arguments(self) -> None:
        index = read_panel(self.arguments.pop("index"), self.translator) if "index" in self.arguments else None
        unit, time = index or self.translator.frame.panel
        self.translator.frame = convert_to_factors(self.translator.frame, (unit, time))
        model, effect = (str(self._pop_scalar(*pair)) for pair in (("model", "within"), ("effect", "individual")))
        groups = {"individual": (unit,), "time": (time,), "twoways": (unit, time)}.get(
            "twoways" if effect.startswith("two") else effect
        )
        if model == "pooling":
            return
        if model not in ("within", "random", "fd"):
            raise FormulaError(f"The model {model} of plm() is not supported.")
        if groups is None or None in groups:
            raise FormulaError("plm() needs the names of its unit and time columns. Give them in the argument index.")
        if model == "random":
            self.fields["random_effects"] = groups
        else:
            self.fields["fixed_effects"] = tuple((name,) for name in groups)
        if model != "within":
            self.obstacles.append(f"The model {model} of plm() can be audited but not fitted.")

    def _read_common_arguments(self, formula: Formula) -> None:
        translator = self.translator
        if (node := self.arguments.pop("weights", None)) is not None:
            self.fields["weights"] = self._read_column(node)
        if (node := self.arguments.pop("offset", None)) is not None:
            offsets = [Variable(self._read_column(node)), *filter(None, [formula.offset])]
            self.fields["offset"] = join_operands("+", offsets)
        if (node := self.arguments.pop("subset", None)) is not None:
            condition = translator.translate_rows(
                node.operands[-1] if isinstance(node, Call) and node.function == "~" else node
            )
            self.fields["restriction"] = condition
            if has_operator(condition, "opaque"):
                self.obstacles.append(f"subset = {format_node(node)[:100]} cannot be computed from the data.")

    def _apply_codings(self, formula: Formula) -> Formula:
        """Treat as categorical each column that the script converted to a factor."""
        codings = self.translator.frame.codings

        def apply_coding(factor: Factor) -> Factor:
            name = factor.variables[0]
            if name not in codings or not isinstance(factor.expression, Variable) or factor.reference is not None:
                return factor
            coding = codings[name]
            if coding.is_ordered:
                self.obstacles.append(f"{name} is an ordered factor, whose polynomial contrasts are not supported.")
            categorical = make_categorical_factor(name, coding.reference)
            return replace(categorical, reference_rule="position" if coding.is_position else None)

        def apply_to_terms(terms: tuple[Term, ...]) -> tuple[Term, ...]:
            return normalize_terms(tuple(map(apply_coding, term)) for term in terms)

        outcome_coding = codings.get(formula.response.label, Coding())
        if formula.family == "mlogit" and not outcome_coding.is_position:
            formula = replace(formula, base_outcome=outcome_coding.reference)
        elif outcome_coding.reference is not None:
            self.obstacles.append(f"The script reorders the levels of the outcome {formula.response.label}.")
        parts = {name: apply_to_terms(getattr(formula, name)) for name in ("terms", "endogenous", "instruments")}
        return replace(formula, **parts)  # type: ignore[arg-type]
