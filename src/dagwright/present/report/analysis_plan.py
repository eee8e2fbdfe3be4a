"""The planned-analysis section of a pre-registration plan."""

from collections.abc import Iterator
from typing import Any

from dagwright.effects.registry import ESTIMATORS, UJIVE
from dagwright.errors import format_list
from dagwright.present.document import Bullets, Document, Paragraph, Table
from dagwright.present.report.results import ReportResults

_DEFAULT_STEPS = (
    "Rows with a missing value in a column in use will be left out, and counted.",
    "For a discrete exposure, positivity and the balance of each covariate will be checked. If more than 5% of the "
    "target population violates positivity, no estimate will be given for it.",
    "The estimate will be compared with those of the other methods that apply, and of a minimal "
    "adjustment set. None of these will replace it.",
)


def build_plan_section(results: ReportResults) -> Document:
    if results.identification is None:
        return []
    options = results.request.options
    if results.strategy is None or (results.instruments is not None and not results.instruments.shown):
        return [Paragraph("No estimate is planned, as the effect is not identified.", "warning")]
    if results.check is not None and not results.check.valid:
        return [Paragraph("No estimate is planned, as the adjustment set is not valid.", "warning")]
    parts: Document = [Bullets(list(_generate_plan_steps(results)))]
    rows = [[name.replace("_", " "), format_option_value(value)] for name, value in sorted(options.items())]
    return [*parts, Table(["Option", "Value"], rows, "Options fixed in advance")] if rows else parts


def _generate_plan_steps(results: ReportResults) -> Iterator[str]:
    options = results.request.options
    if "method" in options:
        estimator = UJIVE if options.get("jackknife") else ESTIMATORS[options["method"]]
        yield f"The effect will be estimated by {estimator.label}."
        if options["method"] == "iv" and "jackknife" not in options:
            yield f"With a categorical instrument, or 10 or more, it will be {UJIVE.label}."
    elif results.strategy == "odds-ratio":
        yield "The odds ratio will be estimated by logistic regression."
    elif results.check is None:
        yield "The effect will be estimated by the identifying formula above."
    else:
        yield (
            "The method follows a fixed rule. If the exposure and all covariates are discrete, with "
            f"five or more observations in each arm of every stratum, it is {ESTIMATORS['stratify'].label}. "
            f"Otherwise it is {ESTIMATORS['aipw'].label} for a discrete exposure, and "
            f"{ESTIMATORS['regression'].label} for a continuous one."
        )
    if options.get("flexible", True) and options.get("method") not in ("stratify", "iv"):
        yield (
            "Unless a formula is fixed below, models will include splines of continuous covariates and "
            "interactions, as far as the sample size allows."
        )
    identification = results.identification
    if (
        identification
        and "controls" not in options
        and (precision_covariates := set(identification.controls) - set(identification.minimal))
    ):
        yield (
            f"A covariate that only adds precision ({format_list(sorted(precision_covariates))}) will be left out "
            "if it has missing values or reduces overlap."
        )
    yield from _DEFAULT_STEPS if results.check else _DEFAULT_STEPS[:1]
    if results.check:
        benchmark_text = format_list(results.request.benchmark) or "the covariates"
        yield (
            "The strength that an unmeasured confounder would need to change the conclusion will "
            f"be reported, and compared with that of {benchmark_text}."
        )


def format_option_value(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{k} = {format_option_value(v)}" if v else k for k, v in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value)) or "none"
    return str(value)
