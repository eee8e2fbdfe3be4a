"""A plain regression, and several side by side."""

from collections.abc import Iterator, Mapping

from dagwright.errors import format_list
from dagwright.models.inference.wald import Estimate
from dagwright.models.regression.hazards import ProportionalHazards
from dagwright.models.regression.result import Estimates, Regression, Regressions
from dagwright.present.describe import view
from dagwright.present.document import Bullets, Cell, Document, FormattedNumber, Paragraph, Table
from dagwright.present.numbers import format_number, to_number_cell, to_p_value_cell
from dagwright.present.views.columns import build_column_note
from dagwright.present.views.inference import ESTIMATE_HEADER, build_estimate_cells, build_notes

_FAMILY_LABELS = {
    "cloglog": "Complementary log-log",
    "nbreg": "Negative binomial",
    "ologit": "Ordered logit",
    "oprobit": "Ordered probit",
    "mlogit": "Multinomial logit",
    "clogit": "Conditional logit",
}
_STAR_LEVELS = (0.1, 0.05, 0.01)


@view.register
def describe_estimates(result: Estimates) -> Document:
    rows = [[term, *build_estimate_cells(estimate)] for term, estimate in result.items()]
    return [Table(["Term", *ESTIMATE_HEADER], rows, caption=result._title)]


@view.register
def describe_regression(result: Regression) -> Document:
    errors = f"{format_error_type(result.errors)} standard errors"
    if result.errors == "clustered":
        errors = f"standard errors clustered in {result.clusters:,} groups"
    model = f"{_FAMILY_LABELS.get(result.family, result.family.capitalize())} regression"
    return [
        Paragraph(
            f"{model if result._variance else result.family} on {result.n:,} observations, with {errors}.", "lead"
        ),
        Paragraph(result.formula),
        *view(result.displayed or result.coefficients),
        *(view(result.ancillary) if result.ancillary else ()),
        *(view(result.proportional_hazards) if result.proportional_hazards else ()),
        *build_notes(result.notes),
        build_column_note(result.columns),
    ]


@view.register
def describe_proportional_hazards(result: ProportionalHazards) -> Document:
    tests = [*result.terms.items(), *[("All terms", result.overall)] * (len(result.terms) > 1)]
    rows: list[list[Cell]] = [[name, to_number_cell(t.chi_square), t.df, to_p_value_cell(t.p)] for name, t in tests]
    notes = []
    if varying := [name for name, test in result.terms.items() if test.p < _STAR_LEVELS[1]]:
        notes.append(
            f"The hazard ratio of {format_list(varying)} appears to change over time, so the one above is an average "
            "that depends on the length of follow-up. Put a covariate in strata(); for an exposure, compare risks "
            "with estimate."
        )
    return [Table(["Term", "Chi-square", "df", "p"], rows, "Test of proportional hazards", notes)]


@view.register
def describe_regressions(result: Regressions) -> Document:
    models = result.models
    tables = [model.displayed or model.coefficients for model in result]
    estimates = [{**table, **model.ancillary} for table, model in zip(tables, result, strict=True)]
    terms = sorted(dict.fromkeys(term for table in tables for term in table), key=lambda t: t.startswith("Intercept"))
    rows: list[list[Cell]] = []
    for term in dict.fromkeys([*terms, *(term for model in result for term in model.ancillary)]):
        cells = [_build_cell_pair(column[term]) if term in column else (None, None) for column in estimates]
        rows += [[term, *(pair[0] for pair in cells)], [f"{term} (SE)", *(pair[1] for pair in cells)]]
    titles = [table._title for table in tables]
    footer: dict[str, list[Cell]] = {
        "Outcome": [
            model.columns[0].name if not model._variance else model._variance.formula.response.label for model in result
        ],
        "Family": [model.family for model in result],
        "Scale": list(titles) if len(set(titles)) > 1 else [],
        "Absorbed": [_format_absorbed(model) for model in result],
        "Standard errors": [f"{m.clusters:,} clusters" if m.clusters else format_error_type(m.errors) for m in result],
        "Proportional hazards (p)": [
            to_p_value_cell(m.proportional_hazards.overall.p) if m.proportional_hazards else None for m in result
        ],
        "Observations": [model.n for model in result],
    }
    rows += [[label, *cells] for label, cells in footer.items() if any(cells)]
    legend = "Standard errors (SE) in parentheses; * p < 0.10, ** p < 0.05, *** p < 0.01."
    return [
        Table(["Term", *models], rows, titles[0] if len(set(titles)) == 1 else "Estimates", [legend]),
        Bullets([f"{name}: {model.formula}" for name, model in models.items()]),
        *build_notes(_merge_notes(models)),
        *build_skipped_models(result.skipped),
    ]


def build_skipped_models(skipped: Mapping[str, str]) -> Document:
    reasons = [f"{name}: {reason}" for name, reason in skipped.items()]
    return [Paragraph("These models were not fitted.", "warning"), Bullets(reasons)] if reasons else []


def format_error_type(errors: str) -> str:
    return "model-based" if errors == "model" else errors.upper() if errors.startswith("hc") else errors


def _build_cell_pair(estimate: Estimate) -> tuple[Cell, Cell]:
    stars = "*" * sum(estimate.p < level for level in _STAR_LEVELS)
    return (
        FormattedNumber(estimate.estimate, format_number(estimate.estimate) + stars),
        FormattedNumber(estimate.se, f"({format_number(estimate.se)})"),
    )


def _format_absorbed(model: Regression) -> str:
    if model._variance is None:
        return ""
    formula = model._variance.formula
    groups = ["^".join(names) for names in (formula.strata, *formula.fixed_effects) if names]
    return ", ".join([*groups, *(f"{'^'.join(names)}[{slope}]" for names, slope in formula.slopes)])


def _merge_notes(models: Mapping[str, Regression]) -> Iterator[str]:
    for note in dict.fromkeys(note for model in models.values() for note in model.notes):
        names = [name for name, model in models.items() if note in model.notes]
        yield note if len(names) == len(models) else f"In {format_list(names)}: {note}"
