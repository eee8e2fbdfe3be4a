"""The page's option fields. A document stores their values as text, under the names of the keyword arguments."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from dagwright.effects.designs import DESIGNS
from dagwright.effects.registry import ESTIMATORS, list_methods

Kind = Literal["choice", "column", "node", "text", "number", "list", "contrast"]


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    kind: Kind
    placeholder: str = "Automatic"
    """What an empty value means."""
    choices: Mapping[str, str] = field(default_factory=dict)
    """The label of each other value. A field of columns offers these too."""

    def parse_value(self, value: Any) -> Any:
        """Return the keyword argument. Invalid text is passed on, for the option's own validation to reject."""
        if not isinstance(value, str):
            return value
        if self.kind == "list":  # A comma alone may be a decimal mark.
            return [item.strip() for item in re.split(r";|, ", value) if item.strip()]
        if self.kind == "number":
            with suppress(ValueError):
                return int(value) if value.isdecimal() else float(value)
        return value == "True" if value in self.choices.keys() & {"True", "False"} else value


def _capitalize_label(label: str) -> str:
    label = label.removeprefix("the ")
    return label[0].upper() + label[1:]


_DESIGN_LABELS = {name: _capitalize_label(design.label) for name, design in DESIGNS.items()}
_METHOD_LABELS = {name: _capitalize_label(ESTIMATORS[name].label) for name in list_methods()}
_METHOD_LABELS["iv"] = "Instrumental variables"
_TARGET_LABELS = {"treated": "Exposed (ATT)", "untreated": "Unexposed (ATU)", "overlap": "Overlap (ATO)"}
_FAMILY_LABELS = {"linear": "Linear", "logit": "Logit", "probit": "Probit", "poisson": "Poisson"}
_MISSING_DATA_LABELS = {"complete-case": "Complete cases", "impute": "Multiple imputation", "weight": "Weighting"}
_DATE_ORDER_LABELS = {"dmy": "Day first", "mdy": "Month first", "ymd": "Year first"}

BASIC_FIELDS = (
    Field("design", "Design", "choice", "Adjustment", _DESIGN_LABELS),
    Field("counts", "Observations per row", "column", "One"),
    Field("contrast", "Contrast", "contrast"),
    Field("horizon", "Horizon", "number"),
    Field("unit", "Unit", "column", "Choose a column"),
    Field("period", "Period", "column", "Choose a column"),
)
ADVANCED_FIELDS = (
    Field("method", "Method", "choice", choices=_METHOD_LABELS),
    Field("target", "Target population", "choice", "All (ATE)", _TARGET_LABELS),
    Field("scale", "Scale", "choice", "Difference", {"ratio": "Ratio", "odds-ratio": "Odds ratio"}),
    Field("event", "Outcome event", "text"),
    Field("by", "Subgroups", "node", "None"),
    Field("missing_data", "Missing data", "choice", choices=_MISSING_DATA_LABELS),
    Field("weights", "Sampling weights", "column", "None"),
    Field("cluster", "Clusters", "column", "None", {"False": "Independent rows"}),
    Field("matched", "Matched sets", "column", "None"),
    Field("strata", "Survey strata", "column", "None"),
    Field("subpopulation", "Subpopulation", "text", "All rows, or age >= 20"),
    Field("fpc", "Finite-population correction", "column", "None"),
    Field("single_psu", "Strata with one PSU", "choice", "Centred", {"certainty": "Certainty", "scaled": "Scaled"}),
    Field("benchmark", "Sensitivity benchmark", "node"),
    Field("family", "Outcome family", "choice", choices=_FAMILY_LABELS),
    Field("flexible", "Default models", "choice", "Flexible", {"False": "Main effects only"}),
    Field("outcome_model", "Outcome model", "text"),
    Field("exposure_model", "Exposure model", "text"),
    Field("mediator_model", "Mediator models", "list"),
    Field("clip", "Clip propensity scores at", "number", "No clipping"),
    Field("instruments", "Instruments", "list"),
    Field("jackknife", "Instrument estimator", "choice", choices={"True": "UJIVE", "False": "Two-stage least squares"}),
    Field("match_on", "Match on", "choice", choices={"covariates": "Covariates", "propensity": "Propensity score"}),
    Field("neighbours", "Matches per observation", "number"),
    Field("caliper", "Caliper", "number", "None"),
    Field("bootstrap", "Bootstrap replicates", "number", "None"),
    Field("seed", "Random seed", "number", "0"),
)
_DESIGN_FIELDS = (
    Field("comparison", "Comparison group", "choice", "Not yet treated", {"never-treated": "Never treated"}),
    Field("running", "Running variable", "column", "None"),
    Field("cutoff", "Cutoff", "number", "Required"),
    Field("bandwidth", "Bandwidth", "number"),
)
READ_FIELDS = (
    Field("sheet", "Sheet", "text"),
    Field("decimal", "Decimal mark", "choice", choices={".": "Point", ",": "Comma"}),
    Field("dates", "Date order", "choice", choices=_DATE_ORDER_LABELS),
    Field("missing", "Missing-value codes", "list", "-99; income=-9"),
    Field("real", "Real values", "list", "depth=-99"),
    Field("footer", "Footer rows", "number"),
)
"""The options of `read_data`. They belong to the loaded data, and not to the document."""
FIELDS = {each.name: each for each in (*BASIC_FIELDS, *ADVANCED_FIELDS, *_DESIGN_FIELDS, *READ_FIELDS)}
_METHOD_OPTIONS = {
    "instruments": "iv",
    "jackknife": "iv",
    **dict.fromkeys(("match_on", "neighbours", "caliper"), "matching"),
}


def list_applicable_fields(
    options: Mapping[str, Any], has_follow_up: bool, has_lags: bool
) -> tuple[list[str], list[str]]:
    """Return the names of the basic and the advanced fields. The page shows these, and no other value is used."""
    if design := DESIGNS.get(options.get("design", "")):
        return ["design", *design.own_options], [name for name in design.shared_options if name in FIELDS]
    method, is_shown = options.get("method"), {"horizon": has_follow_up, "unit": has_lags, "period": has_lags}
    return (
        [each.name for each in BASIC_FIELDS if is_shown.get(each.name, True)],
        [each.name for each in ADVANCED_FIELDS if _METHOD_OPTIONS.get(each.name, method) == method],
    )


def format_field_value(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = ((name, codes if isinstance(codes, list | tuple | set) else [codes]) for name, codes in value.items())
        value = [f"{name}={code}" for name, codes in pairs for code in codes]
    return "; ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
