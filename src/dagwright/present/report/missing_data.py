"""The report's section and methods sentences on missing data."""

from collections.abc import Iterator

import dagwright as dw
from dagwright.errors import format_list
from dagwright.present.document import Document, Heading, Table
from dagwright.present.report.parts import try_build_figure
from dagwright.present.report.results import ReportResults
from dagwright.reasoning.missingness.recoverability import METHOD_LABELS


def build_missing_data_section(results: ReportResults) -> Document:
    """Return the counts and the plot of tipping points. The estimate's own text gives the method."""
    if not ((effect := results.effect) and (summary := effect.missing_data) and summary.missing):
        return []
    total = effect.n + effect.dropped
    rows = [[name, f"{count:,}", f"{count / total:.1%}"] for name, count in summary.missing.items()]
    parts: Document = [Heading("Missing data", 3), Table(["Column", "Missing", "Share"], rows, "Missing values")]
    if results.sensitivity and getattr(results.sensitivity, "tipping_points", None):
        plot = dw.plot(results.sensitivity, "tipping-point")
        parts += try_build_figure(results, "tipping-point plot", plot.figure)
    return parts


def describe_missing_data_methods(results: ReportResults) -> Iterator[str]:
    verdict = results.identification.missing_data if results.identification is not None else None
    if verdict and verdict.method:
        scope = "" if verdict.population_wide else " among the complete cases"
        yield (
            f"By the missingness graph (Mohan and Pearl 2021), {METHOD_LABELS[verdict.method]} recovers it{scope} "
            f"despite missing values of {format_list(verdict.incomplete)}."
        )
    if not (summary := getattr(results.effect, "missing_data", None)):
        return
    auxiliary = f", with {format_list(summary.auxiliary)} as auxiliary variables" * bool(summary.auxiliary)
    if summary.method == "weight":
        yield f"Complete cases are weighted by their inverse probability (Seaman and White 2013){auxiliary}."
    elif summary.method == "impute":
        if summary.program:
            yield f"Missing values were imputed {summary.imputations} times in {summary.program}."
        else:
            yield (
                f"Assuming that they are missing at random, we impute {format_list(summary.missing)} "
                f"{summary.imputations} times, from a model that includes the outcome and is compatible with the "
                f"analysis (Bartlett et al. 2015){auxiliary}."
            )
        yield "We pool the estimates by Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."
