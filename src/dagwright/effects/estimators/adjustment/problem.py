"""The steps that every adjustment estimator shares, before and after its own estimating equations."""

from dataclasses import dataclass, replace
from functools import cached_property

from dagwright.effects.diagnostics.overlap import OverlapDiagnostics
from dagwright.effects.estimators.contrasts import EstimatingEquations, compute_contrasts
from dagwright.effects.estimators.plan import EstimatorOutput, NuisanceFits
from dagwright.effects.estimators.propensity import fit_propensity_model
from dagwright.effects.nuisance.censoring import CensoringWeights, fit_censoring_weights
from dagwright.effects.nuisance.collinearity import drop_collinear_controls
from dagwright.effects.nuisance.protocol import NuisanceModel
from dagwright.effects.nuisance.strata import Strata
from dagwright.effects.nuisance.treatment_coding import BalancingWeights, TreatmentCoding
from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DataError, NotSupportedError, format_list
from dagwright.models.fitting.separation import CellCounts
from dagwright.models.selection.default_design import Selection
from dagwright.spelling import format_option
from dagwright.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class AdjustmentProblem:
    rows: Dataset
    spec: EstimationSpec
    censoring: CensoringWeights
    notes: tuple[str, ...]

    @classmethod
    def from_spec(cls, rows: Dataset, spec: EstimationSpec) -> "AdjustmentProblem":
        spec, notes = (spec, []) if spec.options.formulas else drop_collinear_controls(rows, spec)
        return cls(rows, spec, fit_censoring_weights(rows, spec), tuple(notes))

    @cached_property
    def coding(self) -> TreatmentCoding:
        """Raises unless the exposures and held mediators are discrete, with two observations in every arm."""
        spec, target = self.spec, self.spec.estimand.target
        if names := [name for name in spec.estimand.intervened_columns if spec.columns[name].kind == "number"]:
            option = ("target", target) if target == "overlap" else ("method", spec.options.method)
            raise NotSupportedError(
                f"{format_option(*option)} needs discrete levels, and {format_list(names)} is continuous. Omit that "
                "option or, if the numbers are codes, mark it [categorical] in the diagram."
            )
        coding = TreatmentCoding.from_rows(self.rows, spec)
        for class_index in coding.arm_classes:
            if coding.class_counts[class_index] < 2:
                raise DataError(
                    f"Only one observation has {coding.format_class(class_index)}, so no standard error can be "
                    "computed. Merge that level with another, or give a contrast of other levels."
                )
        return coding

    @cached_property
    def strata(self) -> Strata | None:
        return Strata.from_rows(self.rows, self.coding)

    @property
    def stratum_counts(self) -> CellCounts | None:
        return self.strata.cell_counts if self.strata else None

    def fit_weights(
        self, *, is_augmented: bool = False, outcome_selection: Selection | None = None
    ) -> tuple[BalancingWeights, OverlapDiagnostics]:
        """Fit the propensity score, and raise if positivity is violated."""
        weighting, diagnostics = fit_propensity_model(
            self.rows, self.coding, self.stratum_counts, is_augmented=is_augmented, outcome_selection=outcome_selection
        )
        diagnostics.require_overlap()
        return weighting, diagnostics

    def solve_equations(
        self, equations: EstimatingEquations, outcome: NuisanceModel | None, weighting: BalancingWeights | None
    ) -> EstimatorOutput:
        output = compute_contrasts(self.rows, self.spec, equations, self.censoring.fits)
        censoring_model = {"dropout": self.censoring.model.description} if self.censoring.model else {}
        return replace(
            output,
            notes=(*self.notes, *output.notes),
            models={**output.models, **censoring_model},
            nuisance=NuisanceFits(spec=self.spec, outcome=outcome, weighting=weighting, censoring=self.censoring),
        )
