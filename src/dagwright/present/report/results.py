"""Compute the results that a report shows, recording the error message of each that fails."""

import re
from ast import literal_eval
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import dagwright as dw
from dagwright.effects.specification.options import SURVEY_OPTIONS
from dagwright.errors import DagwrightError, DataError
from dagwright.formula.read import read_formula
from dagwright.present.report.alternatives import MAX_OPTIONAL_ANALYSIS_SIZE, Alternative, estimate_alternatives
from dagwright.present.report.request import ReportRequest
from dagwright.reasoning.adjustment.alternative_diagrams import get_uncertain_edges
from dagwright.result import Result
from dagwright.spelling import format_option

if TYPE_CHECKING:
    from dagwright.checks.comparison import Comparison
    from dagwright.checks.falsification.result import Falsification
    from dagwright.checks.reanalysis.result import Reanalyses, Reanalysis
    from dagwright.checks.sensitivity.bounds import EffectBounds
    from dagwright.checks.sensitivity.result import Sensitivity
    from dagwright.effects.dose import DoseResponse
    from dagwright.effects.results.design import DesignEstimate
    from dagwright.effects.results.effect import Effect
    from dagwright.models.regression.result import Regression
    from dagwright.reasoning.adjustment.check import ControlCheck
    from dagwright.reasoning.audit.results import Audit, AuditGrid
    from dagwright.reasoning.fragility.analysis import Fragility
    from dagwright.reasoning.identification.instruments import Instruments
    from dagwright.reasoning.identification.results import Identification
    from dagwright.reasoning.implications.independence import Independencies

T = TypeVar("T")

MAX_INVALIDATING_EDGES, MAX_BENCHMARK_COUNT = 200, 8
_SAMPLING_OPTIONS = ("counts", "weights", "cluster", *SURVEY_OPTIONS)
_QUOTED = re.compile(r"""(?<![\w=])('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")(?!\w)""")


@dataclass
class ReportResults:
    """A result is None if it does not apply, or if it failed and `missing` has the reason."""

    request: ReportRequest
    missing: dict[str, str]
    identification: "Identification | None" = None
    effect: "Effect | None" = None
    alternatives: tuple[Alternative, ...] = ()
    curve: "DoseResponse | None" = None
    controls: tuple[str, ...] = ()
    check: "ControlCheck | None" = None
    """The validity of `controls`, if the effect is to be identified by adjustment."""
    instruments: "Instruments | None" = None
    fragility: "Fragility | None" = None
    audit: "Audit | AuditGrid | None" = None
    reanalysis: "Reanalysis | Reanalyses | None" = None
    comparison: "Comparison | None" = None
    implications: "Independencies | None" = None
    tests: "Falsification | None" = None
    sensitivity: "Sensitivity | None" = None
    bounds: "EffectBounds | None" = None
    design_estimate: "DesignEstimate | None" = None
    design_sensitivity: Result | None = None

    @property
    def strategy(self) -> str | None:
        """The identification strategy, as `identify` names it, or "iv"."""
        if self.request.options.get("method") == "iv":
            return "iv"
        if self.request.options.get("matched"):
            return "odds-ratio"
        if self.effect is not None:
            return self.effect.strategy
        return None if self.identification is None else self.identification.strategy

    @property
    def cox_models(self) -> list["Regression"]:
        """The original fit of each Cox model that was re-analysed."""
        models: Any = getattr(self.reanalysis, "models", filter(None, [self.reanalysis]))
        return [model.fits[0].regression for model in models if model.family == "cox"]

    def try_compute(self, part: str, compute: Callable[[], T]) -> T | None:
        try:
            return compute()
        except DagwrightError as error:
            self.missing[part] = self._redact_cell_values(str(error)) if isinstance(error, DataError) else str(error)
            return None

    def _redact_cell_values(self, message: str) -> str:
        """Redact quoted cell values, because readers of a report may have no access to the data."""
        table = self.request.table
        public = {*self.request.diagram.nodes, *self.request.diagram.column_names}
        public.update(table.column_names if table else ())
        for quote in _QUOTED.findall(message):  # A remedy repeats the cell, unquoted on the command line.
            with suppress(SyntaxError, ValueError):
                message = message.replace(format_option("missing", literal_eval(quote)), format_option("missing", "…"))
        return _QUOTED.sub(lambda quote: quote[0] if quote[0][1:-1] in public else "'…'", message)


def compute_results(request: ReportRequest) -> ReportResults:
    results = ReportResults(request, {})
    if request.design:
        _run_design(results)
        return results
    diagram = request.diagram
    if matched := request.options.get("matched"):  # Matching blocks what is constant within the sets.
        latent = [node for node in diagram.latent if diagram.get_declared_column(node, "constant_within") != matched]
        diagram = diagram.with_role("latent", latent)
    query = diagram, request.exposure, request.outcome
    results.identification = results.try_compute("identification", lambda: dw.identify(*query, request.holding))
    if results.identification is not None:
        _run_estimation(results)
        _validate_controls(results)
        _run_comparison(results)
    if request.formula is not None:
        _run_audit(results)
    _run_independence_tests(results)
    return results


def _run_design(results: ReportResults) -> None:
    request = results.request
    if request.design and request.table is not None:
        run_design = partial(request.design.load_function(), request.diagram, request.table, **request.options)
        if estimate := results.try_compute("estimate", run_design):
            results.design_estimate = estimate
            results.design_sensitivity = results.try_compute("sensitivity", lambda: dw.sensitivity(estimate))
    if request.formula is not None:
        _run_audit(results)


def _run_estimation(results: ReportResults) -> None:
    request = results.request
    if request.table is None:
        return
    original = request.long_format or request
    inputs, estimate_options = (original.diagram, original.table), dict(original.options)
    if results.strategy == "odds-ratio":
        estimate_options.setdefault("scale", "odds-ratio")
    effect = results.effect = results.try_compute("estimate", lambda: dw.estimate(*inputs, **estimate_options))
    if results.strategy not in ("adjustment", "odds-ratio"):
        results.bounds = _compute_bounds(request)
    if effect is None:
        return
    results.alternatives = tuple(estimate_alternatives(request, effect))
    if effect.has_repeated_exposure or results.strategy in ("adjustment", "odds-ratio", "iv"):
        results.sensitivity = results.try_compute("sensitivity", lambda: _compute_sensitivity(request, effect))
    elif results.bounds is None:
        results.missing["sensitivity"] = (
            "These methods measure the confounding that remains after adjustment, and this estimate "
            "does not come from adjustment alone."
        )
    is_continuous = any(c.kind == "number" and (c.name,) == effect.exposure for c in effect.columns)
    has_dose_curve = not (request.holding or effect.person_time or hasattr(effect, "horizon"))
    if is_continuous and effect.strategy == "adjustment" and has_dose_curve:
        options = request.select_options("exposure", "outcome", "controls", "family", "outcome_model")
        options |= request.select_options("flexible", "event", *_SAMPLING_OPTIONS)
        results.curve = results.try_compute("dose-response", lambda: dw.dose_response(*inputs, **options))


def _compute_bounds(request: ReportRequest) -> "EffectBounds | None":
    """Return Manski bounds, which need a total effect, a discrete exposure and a binary outcome."""
    options = request.select_options("exposure", "outcome", "contrast", "target", "event", *_SAMPLING_OPTIONS)
    with suppress(DagwrightError):
        return None if request.holding else dw.effect_bounds(request.diagram, request.table, **options)
    return None


def _compute_sensitivity(request: ReportRequest, effect: "Effect") -> "Sensitivity":
    """Without an explicit benchmark, use each covariate as one, with a multiple of 1."""
    is_inexpensive = 0 < len(effect.controls) <= MAX_BENCHMARK_COUNT and effect.n <= MAX_OPTIONAL_ANALYSIS_SIZE
    is_inexpensive &= effect._analysis.nuisance is not None
    if is_inexpensive and effect.strategy == "adjustment" and not (request.benchmark or effect.person_time):
        return dw.sensitivity(effect, effect.controls, multiples=1)
    return dw.sensitivity(effect, request.benchmark or None)


def _validate_controls(results: ReportResults) -> None:
    request, identification = results.request, results.identification
    assert identification is not None
    explicit_controls = _get_explicit_controls(request)
    if results.effect is not None:
        results.controls = results.effect.controls
    elif explicit_controls is not None or results.strategy == "iv":
        results.controls = explicit_controls or ()
    else:
        results.controls = identification.controls
    if results.strategy == "iv":
        query = request.diagram, request.exposure, request.outcome
        results.instruments = results.try_compute("instruments", lambda: dw.instruments(*query))
    if results.strategy in ("iv", "odds-ratio") or (
        results.strategy != "adjustment" and (explicit_controls is None or results.effect)
    ):
        return
    arguments = request.diagram, request.exposure, request.outcome, results.controls, request.holding
    results.check = results.try_compute("controls", lambda: dw.check_controls(*arguments))
    if results.check:
        results.fragility = results.try_compute("fragility", lambda: dw.fragility(*arguments, MAX_INVALIDATING_EDGES))


def _get_explicit_controls(request: ReportRequest) -> tuple[str, ...] | None:
    models = request.select_options("outcome_model", "exposure_model").values()
    formulas = [read_formula(model) for model in models if isinstance(model, str)]
    if "controls" not in request.options and not formulas:
        return None
    names = [*request.get_names("controls"), *(name for formula in formulas for name in formula.variables)]
    query_nodes = {*request.exposure, *request.outcome, *request.holding}
    return tuple(sorted(set(map(request.diagram.node_of, names)) - query_nodes))


def _run_comparison(results: ReportResults) -> None:
    request = results.request
    if not request.alternative_diagrams and not get_uncertain_edges(request.diagram):
        return
    if request.long_format:
        results.missing["rival diagrams"] = "Diagrams are not compared in long format. Estimate under each in turn."
        return
    files = {request.file_name: request.diagram, **request.alternative_diagrams}
    diagrams = {Path(file).stem: diagram for file, diagram in files.items()}
    options = request.select_options("holding")
    if request.table is not None:
        # Each diagram has its own adjustment set, so model formulas are not passed on.
        options |= request.select_options("contrast", "target", "scale", "family", "flexible", "event")
        options |= request.select_options("horizon", "matched", *_SAMPLING_OPTIONS)
    exposure = request.get_names("exposure") or request.exposure
    outcome = request.get_names("outcome") or request.outcome
    results.comparison = results.try_compute(
        "rival diagrams", lambda: dw.compare(diagrams, exposure, outcome, request.table, **options)
    )


def _run_audit(results: ReportResults) -> None:
    request = results.request
    options: dict[str, Any] = request.select_options("family") | {"columns": request.columns}
    results.audit = results.try_compute("audit", lambda: dw.audit(request.diagram, request.formula, **options))
    if results.audit is not None and request.table is not None:
        inputs = request.diagram, request.table, request.formula
        options |= request.select_options("event", *_SAMPLING_OPTIONS) | {"variables": request.variables or None}
        results.reanalysis = results.try_compute("re-analysis", lambda: dw.reanalyze(*inputs, **options))


def _run_independence_tests(results: ReportResults) -> None:
    request = results.request
    if request.table is None:
        results.implications = results.try_compute("tests", lambda: dw.independencies(request.diagram))
    else:
        options = request.select_options("counts", "weights", "cluster", "strata", "subpopulation")
        if results.identification is not None:
            options |= {"exposure": request.exposure, "outcome": request.outcome}
            options |= {"holding": request.holding, "controls": results.controls if results.check else None}
        results.tests = results.try_compute("tests", lambda: dw.falsify(request.diagram, request.table, **options))
