"""The paragraph for a paper's methods section, in the present tense so that it also suits a plan."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from dagwright.effects.registry import ESTIMATORS, UJIVE, Estimator, get_estimator
from dagwright.effects.specification.options import SURVEY_OPTIONS
from dagwright.errors import format_list
from dagwright.present.report.design_sections import describe_design_methods
from dagwright.present.report.estimand import TARGET_LABELS, format_effect_name
from dagwright.present.report.missing_data import describe_missing_data_methods
from dagwright.present.report.results import ReportResults
from dagwright.present.report.survival import describe_survival_methods
from dagwright.present.views.listing import format_full_list

_STRATEGY_LABELS = {
    "front-door": "the front-door formula (Pearl 1995)",
    "g-formula": "the g-formula (Robins 1986)",
    "id-formula": "a formula from the ID algorithm (Shpitser and Pearl 2008)",
    "odds-ratio": "the odds ratio of a logistic regression (Prentice and Pyke 1979)",
}
_SENSITIVITY_LABELS = {
    "linear": "the robustness value (Cinelli and Hazlett 2020)",
    "general": "the robustness value (Cinelli and Hazlett 2020; Chernozhukov et al. 2022)",
    "instrument": "the robustness value of the instrument (Cinelli and Hazlett 2025)",
}
_TESTS_SENTENCE = (
    "We test the conditional independencies that the graph implies, correcting for their number (Holm 1979)"
)


def build_methods_paragraph(results: ReportResults) -> str:
    diagram = results.request.diagram
    opening = (
        f"We state our causal assumptions in a directed acyclic graph of {len(diagram.nodes):,} "
        "variables (Pearl 1995), and report it following Tennant et al. (2021)."
    )
    closing = f"Analyses use Dagwright {version('dagwright')}."
    parts = (
        _describe_identification,
        describe_design_methods,
        _describe_estimation,
        describe_missing_data_methods,
        _describe_checks,
    )
    sentences = [sentence for describe_part in parts for sentence in describe_part(results)]
    return " ".join([opening, *sentences, closing])


def _describe_identification(results: ReportResults) -> Iterator[str]:
    request, identification = results.request, results.identification
    if identification is None:
        return
    controls = format_full_list([request.get_label(node) for node in results.controls], "no variable")
    target = TARGET_LABELS[request.options.get("target", "all")]
    if results.strategy == "iv":
        yield f"We seek {format_effect_name(request)}, among compliers (LATE)."
        return
    is_selected = identification.population and (identification._query.selected or not identification._query.weighted)
    population = "the sampled population" if is_selected and target == TARGET_LABELS["all"] else target
    yield f"We seek {format_effect_name(request)}{',' * bool(request.holding)} in {population}."
    if matched := request.options.get("matched"):
        yield f"We estimate the odds ratio within the matched sets of {matched}, conditional on {controls}."
    elif results.check is None:
        if strategy := _STRATEGY_LABELS.get(identification.strategy or ""):
            yield f"No adjustment set identifies it, so we use {strategy}."
        elif identification.supported:
            yield "Under the graph, the measured variables do not identify it."
        else:
            yield "We found no formula that identifies it in this sample."
    elif not results.check.valid:
        yield f"Under the graph, controlling for {controls} does not identify it."
    elif not results.controls:
        yield "By the adjustment criterion (Shpitser et al. 2010), it needs no adjustment."
    else:
        yield f"By the adjustment criterion (Shpitser et al. 2010), we control for {controls}."
        source = results.effect or identification
        if source.optimal and source.controls == results.controls:
            yield "This is the most efficient valid adjustment set (Rotnitzky and Smucler 2020; Henckel et al. 2022)."


def _describe_estimation(results: ReportResults) -> Iterator[str]:
    request, effect = results.request, results.effect
    if effect is None:
        method = request.options.get("method")
        if request.table is None and method and (results.check or method == "iv"):
            jackknife = request.options.get("jackknife")
            yield f"We estimate it by {_cite_method(UJIVE if jackknife else ESTIMATORS[method])}."
            if method == "iv" and jackknife is None:
                yield f"With a categorical instrument, or 10 or more, we use {_cite_method(UJIVE)} instead."
        if request.table is None and results.check:
            yield from describe_survival_methods(results)
        return
    dropped = f", after leaving out {effect.dropped:,} incomplete ones" * bool(effect.dropped)
    is_weighting = effect.method in ("ipw", "msm")
    is_cited = effect.strategy in _STRATEGY_LABELS and not (request.options.get("matched") or is_weighting)
    method_text = "" if is_cited else f" by {_cite_method(get_estimator(effect))}"
    yield f"We estimate it{method_text} from {effect.n:,} observations{dropped}."
    if effect.regimes or request.long_format:
        from dagwright.present.report.long_format import describe_regimes

        yield from describe_regimes(request, effect)
    yield from describe_survival_methods(results)
    if effect.person_time:
        yield f"Rates are standardised to the person-time ({effect.person_time}) of that population."
    weights = effect._analysis.spec.options.weights
    if weights in request.diagram.selection_weights.values():
        yield f"We weight by the known inverse probabilities of selection, {weights} (Horvitz and Thompson 1952)."
    elif weights:
        yield f"Observations are weighted by {weights}."
    if not request.options.keys().isdisjoint(SURVEY_OPTIONS):
        yield from _describe_survey(request.options)
    uses_learners = any(hasattr(value, "get_params") for value in request.options.values())
    if uses_learners:
        yield "Models are learned with cross-fitting (Chernozhukov et al. 2018)."
    elif effect.person_time:
        yield "Standard errors use the Poisson variance, plus any excess in the sandwich (Stefanski and Boos 2002)."
    elif effect.method == "conditional logit" and not (effect.clusters or weights):
        yield "Standard errors come from the conditional likelihood."
    elif effect.method != "matching":
        clusters = f", with {effect.clusters:,} clusters" * bool(effect.clusters)
        yield f"Standard errors are sandwich estimates (Stefanski and Boos 2002){clusters}."
    if jackknife := getattr(effect.details, "jackknife", None):
        unit = f"cluster of {jackknife.left_out_cluster}" if jackknife.left_out_cluster else "observation"
        yield f"The first stage leaves out each {unit}, and the confidence interval allows for many weak instruments."
        if jackknife.balance:
            yield "We check balance on the graph's pre-assignment variables, and monotonicity within their subgroups."
    if effect.overlap and effect.balance:
        yield "We check positivity by the propensity score, and balance by standardised mean differences (Austin 2009)."


def _describe_survey(options: Mapping[str, Any]) -> Iterator[str]:
    labels = {"strata": "strata", "cluster": "primary sampling units", "fpc": "finite-population correction"}
    parts = format_list(f"{label} ({options[name]})" for name, label in labels.items() if options.get(name))
    yield f"Variances allow for the survey's {parts or 'design'} by Taylor linearisation (Binder 1983)."
    if condition := options.get("subpopulation"):
        yield f"We analyse the subpopulation with {condition}, and keep every sampling unit in the design."


def _cite_method(estimator: Estimator) -> str:
    name, source = estimator.label, estimator.citation
    if source is None:
        return name
    return f"{name[:-1]}; {source})" if name.endswith(")") else f"{name} ({source})"


def _describe_checks(results: ReportResults) -> Iterator[str]:
    if results.audit is not None:
        refitted = ", and refit them with the adjustment sets that it calls for" * bool(results.reanalysis)
        yield (
            "We use the graph to judge whether each coefficient of our regressions is a total "
            f"effect, a direct effect or biased (VanderWeele and Staudt 2011){refitted}."
        )
    if results.cox_models:
        yield "For Cox (1972) models we test proportional hazards (Grambsch and Therneau 1994)."
    if results.comparison is not None:
        yield f"We repeat the analysis under each of {results.comparison.implied:,} alternative graphs."
    if results.implications is not None and results.implications.shown:
        yield f"{_TESTS_SENTENCE}."
    if results.tests is not None and results.tests.verdict != "cannot be tested":
        yield f"{_TESTS_SENTENCE}; the graph is {results.tests.verdict}."
    if results.sensitivity is not None:
        measures = (
            [_SENSITIVITY_LABELS[method]] if (method := results.sensitivity.method) in _SENSITIVITY_LABELS else []
        )
        rarity = " for a rare outcome" * (results.strategy == "odds-ratio")
        measures += [f"the E-value{rarity} (VanderWeele and Ding 2017)"] * bool(results.sensitivity.e_value)
        measures += ["worst-case bounds (Manski 1990)"] * bool(results.sensitivity.assumption_free)
        yield f"We assess sensitivity to unmeasured confounding by {format_list(measures)}."
        if results.sensitivity.tipping_points:
            yield "We shift the imputed values to find how far they must be missing not at random to change the result."
    if results.bounds is not None:
        yield "We bound the effect without assumptions about confounding (Manski 1990)."
