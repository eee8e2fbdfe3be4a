"""The registry of views, which turn results into documents."""

from functools import singledispatch
from importlib import import_module

from dagwright.present.document import Document

VIEW_MODULES: dict[str, tuple[str, ...]] = {
    "drawing.picture": ("Picture",),
    "plots.chart": ("Plot",),
    "report.report": ("Report",),
    "views.adjustment": ("AdjustmentSets", "ControlCheck", "ControlChoice", "DisjunctiveCause", "Roles"),
    "views.audit": ("Audit", "AuditGrid", "CoefficientAudit", "Repair"),
    "views.columns": ("Column",),
    "views.comparison": ("Comparison",),
    "views.counterfactual": ("Counterfactual",),
    "views.derived": ("UndirectedGraph",),
    "views.did": ("DifferenceInDifferences", "TrendSensitivity"),
    "views.discontinuity": ("DiscontinuitySensitivity", "RegressionDiscontinuity"),
    "views.distribution": ("Distribution",),
    "views.dose": ("DoseResponse",),
    "views.effect": ("Effect", "SurvivalEffect"),
    "views.elimination": ("ExactDistribution",),
    "views.equivalence": ("EquivalenceClass", "EquivalentDiagrams"),
    "views.falsification": ("Falsification", "ImplicationTest", "Repair"),
    "views.fragility": ("BiasDirection", "Fragility"),
    "views.hazard_ratios": ("HazardRatioSensitivity",),
    "views.identification": ("Formula", "Identification"),
    "views.implications": (
        "Independence",
        "Independencies",
        "LocalIndependence",
        "LocalMarkov",
        "MarkovBlanket",
        "Separators",
    ),
    "views.inference": (
        "AuditedEstimate",
        "Contrast",
        "CorrectedEstimate",
        "CutoffEstimate",
        "DensityTest",
        "DesignEstimate",
        "DoseEstimate",
        "Estimate",
        "EventTimeEffect",
        "Mean",
        "PlaceboTest",
    ),
    "views.instrumental": ("InstrumentSummary",),
    "views.instruments": ("Instrument", "InstrumentCheck", "Instruments"),
    "views.matching": ("MatchSummary",),
    "views.mediation": ("EffectDecomposition", "Mediation", "MediationCheck"),
    "views.missing_data": ("MissingData", "TippingPoint"),
    "views.model": ("Diagram",),
    "views.moments": ("Covariance", "TrueRegression"),
    "views.paths": ("Path", "Paths"),
    "views.planning": ("StudyPlan",),
    "views.rates": ("RateSummary",),
    "views.reanalysis": ("Correction", "ModelSummary", "Reanalyses", "Reanalysis"),
    "views.record": (
        "AlternativeResult",
        "Balance",
        "BiasBound",
        "Bootstrap",
        "ClassicalSensitivity",
        "CutoffBin",
        "GFormulaStage",
        "GroupTimeEffect",
        "HeterogeneityTest",
        "InvalidatingEdge",
        "JackknifeSummary",
        "LeniencyBin",
        "LevelProbabilities",
        "Listing",
        "LocalLine",
        "NodeRole",
        "NonIdentifiabilityReason",
        "ObservedEvents",
        "Overlap",
        "Performance",
        "QueryResult",
        "Recoverability",
        "ShiftedEstimate",
        "Regime",
        "StabilizedWeights",
        "ScoreTest",
        "TrendBound",
        "TrueCoefficient",
    ),
    "views.regimes": ("Regimes",),
    "views.regression": ("Estimates", "ProportionalHazards", "Regression", "Regressions"),
    "views.sensitivity": (
        "BinaryConfounder",
        "CensoringSensitivity",
        "Contour",
        "EValue",
        "EffectBounds",
        "Sensitivity",
    ),
    "views.structural": ("StructuralModel",),
    "views.surgery": ("RuleCheck",),
    "views.survival": ("CurvePoint", "FollowUpSummary", "RestrictedMean", "RiskCurve"),
    "views.truth": ("TrueEffect",),
    "views.writing": ("WrittenSample",),
}
"""The result classes that each module of `dagwright.present` has a view for.

Classes are listed by name so that printing one result imports no other result's module.
"""


@singledispatch
def view(result: object) -> Document:
    """Dispatch to the registered view. Call `describe` unless its module is imported already."""
    raise TypeError(f"{type(result).__name__} has no view. Add it to VIEW_MODULES.")


def describe(result: object) -> Document:
    """Import the view of `result`, and return its document."""
    class_names = {cls.__name__ for cls in type(result).__mro__}
    for module, names in VIEW_MODULES.items():
        if not class_names.isdisjoint(names):
            import_module(f"dagwright.present.{module}")
    return view(result)
