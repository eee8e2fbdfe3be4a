"""The view of the matching procedure and its unmatched observations."""

from dagwright.effects.results.matching import MatchSummary
from dagwright.present.describe import view
from dagwright.present.document import Document, Paragraph
from dagwright.present.numbers import format_number, format_percent

_DISTANCE_LABELS = {"covariates": "the covariates (Mahalanobis distance)", "propensity": "the propensity score"}


@view.register
def describe_match_summary(result: MatchSummary) -> Document:
    neighbours_text = "nearest neighbour" if result.neighbours == 1 else f"{result.neighbours} nearest neighbours"
    distance = "Every match is exact."
    if result.largest_distance > 1e-6:
        distance = f"The farthest match is {format_number(result.largest_distance, 2)} standard deviations away."
    standard_error_text = "are those of Abadie and Imbens"
    if result.errors == "linear form":
        standard_error_text = "allow for the sampling design and for the reuse of matches"
    elif result.match_on == "propensity":
        standard_error_text += ", allowing for the estimated propensity score"
    summary = (
        f"Each of {result.matched:,} observations was matched, on {_DISTANCE_LABELS[result.match_on]}, to the "
        f"{neighbours_text} with the other exposure, ties averaged; {result.donors:,} observations serve as matches. "
        f"{distance} The outcome model corrects for the differences that remain. Standard errors {standard_error_text}."
    )
    document: Document = [Paragraph(summary)]
    if result.unmatched:
        unmatched_percent = format_percent(result.unmatched / (result.matched + result.unmatched))
        text = (
            f"{result.unmatched:,} observations ({unmatched_percent}) have no match within the caliper of "
            f"{result.caliper:g} and are left out, so this is the effect for the rest only."
        )
        document.append(Paragraph(text, "warning"))
    return document
