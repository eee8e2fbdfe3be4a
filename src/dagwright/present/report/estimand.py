"""The question, and its estimand."""

from dagwright.errors import format_list
from dagwright.present.document import Document, Math, Paragraph
from dagwright.present.report.parts import describe_missing_part
from dagwright.present.report.request import ReportRequest
from dagwright.present.report.results import ReportResults
from dagwright.present.report.survival import describe_survival_outcome
from dagwright.present.views.effect import ESTIMAND_LABELS, format_estimand, format_level

TARGET_LABELS = {
    "all": "the whole population",
    "treated": "the exposed",
    "untreated": "the unexposed",
    "overlap": "the overlap population",
}
_MEAN_TEMPLATES = {"all": "E[%s]", "treated": "E[%s | X = a]", "untreated": "E[%s | X = b]"}
_SCALES = {
    "difference": ("difference in means", "%s - %s"),
    "ratio": ("ratio of means", "%s / %s"),
    "odds-ratio": ("marginal odds ratio", "odds(%s) / odds(%s)"),
}
_IV_NOTE = (
    "With an instrument, the estimand is the local average treatment effect (LATE): the effect among "
    "compliers, whose exposure the instrument changes. It is the ATE only if the effect is the same for all."
)
_CASE_CONTROL_NOTE = "This is a case-control sample, so the estimand is the odds ratio conditional on the covariates."
_MATCHED_NOTE = "The estimand is the odds ratio conditional on the matched set and the covariates."
_SLOPE_NOTE = "The slope is taken at each observation's own exposure."


def format_effect_name(request: ReportRequest) -> str:
    """Return the name of the effect, using the nodes' display labels."""
    x, y, held = (
        format_list(map(request.get_label, nodes)) for nodes in (request.exposure, request.outcome, request.holding)
    )
    if held:
        return f"the direct effect of {x} on {y}, holding {held} fixed"
    return f"the effect of {x} on {y}"


def build_estimand_section(results: ReportResults) -> Document:
    request = results.request
    if results.identification is None:
        return describe_missing_part(results, "identification")
    target = request.options.get("target", "all")
    name = format_estimand(results.effect) if results.effect else ESTIMAND_LABELS[target]
    if request.holding:
        name = f"the controlled direct effect in {TARGET_LABELS[target]}"
    opening = f"The aim is to estimate {format_effect_name(request)}."
    if results.strategy == "iv":
        return [Paragraph(f"{opening} {_IV_NOTE}")]
    if request.options.get("matched"):
        return [Paragraph(f"{opening} {_MATCHED_NOTE}")]
    if results.identification.strategy == "odds-ratio":
        return [Paragraph(f"{opening} {_CASE_CONTROL_NOTE}")]
    scale, formula, definition = _describe_estimand(results)
    population_note = results.effect.population if results.effect else results.identification.population
    lead = f"{opening} The estimand is {name}{f', as {scale}' if scale else ''}:"
    return [Paragraph(lead), formula, Paragraph(" ".join(filter(None, [definition, population_note])))]


def _describe_estimand(results: ReportResults) -> tuple[str, Math, str]:
    request, effect = results.request, results.effect
    x = format_list(effect.exposure if effect else request.exposure)
    y = effect.outcome if effect else format_list(request.outcome)
    contrast = effect.contrasts[0] if effect else None
    levels = (contrast.reference, contrast.level) if contrast else request.options.get("contrast")
    held = ", m" * bool(request.holding)
    mean = _MEAN_TEMPLATES.get(request.options.get("target", "all"), "E_w[%s]")
    scale, template = _SCALES[request.options.get("scale", "difference")]
    definition = f"Y(a{held}) is the value that {y} would take if {x}{' (X)' * ('X' in mean)} were set"
    definition += f" to a, and {format_list(request.holding)} to m." if held else " to a."
    if survival_text := describe_survival_outcome(results):
        definition += f" {survival_text}"
    elif effect and effect.event is not None:
        definition += f" It is 1 if {y} is {effect.event} and otherwise 0, so its mean is a probability."
    if effect and effect.person_time:
        scale = scale.replace("means", "rates")
        definition += f" It is a rate per unit of {effect.person_time}, and the mean is over person-time."
    if "_w" in mean:
        definition += " The mean weights each observation by its overlap weight, from the propensity score."
    if contrast and contrast.level is None:
        text = f"E[∂Y(a{held}) / ∂a]"
        return "an average slope" if held else "", Math(text, _to_latex(text)), f"{definition} {_SLOPE_NOTE}"
    if levels is None:
        definition += " Level a is compared with the reference level b."
        definition += " For a continuous exposure, the estimand is the average slope."
    elif effect and len({c.level for c in effect.contrasts}) > 1:
        definition += f" Each level a is compared with b, which is {format_level(levels[0])}."
    else:
        definition += f" Here a is {format_level(levels[1])} and b is {format_level(levels[0])}."
    text = template % (mean % f"Y(a{held})", mean % f"Y(b{held})")
    return f"a {scale}", Math(text, _to_latex(text)), definition


def _to_latex(text: str) -> str:
    return text.replace("|", r"\mid").replace("odds", r"\mathrm{odds}").replace("∂", r"\partial ")
