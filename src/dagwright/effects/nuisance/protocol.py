"""The interface of every fitted nuisance model, and its implementations for regressions."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from dagwright.models.design.block_context import BlockContext, Intervention
from dagwright.models.design.dual_array import DualArray
from dagwright.models.fitting.fitted_model import FittedGLM, FittedModel
from dagwright.models.fitting.glm import fit_glm
from dagwright.models.fitting.multinomial import FittedMultinomial, fit_multinomial
from dagwright.models.fitting.separation import SeparatedCells
from dagwright.tables.dataset import Dataset


@dataclass(frozen=True, eq=False, kw_only=True)
class NuisanceModel(ABC):
    """A model of a mean or of class probabilities. A subclass overrides at least one of the two predictions."""

    description: str
    notes: tuple[str, ...] = ()

    @property
    def fits(self) -> tuple[FittedModel, ...]:
        """The estimating equations that it adds to the variance; none for a cross-fitted model."""
        return ()

    @property
    def parameter_count(self) -> float:
        return sum(fit.effective_rank for fit in self.fits)

    @property
    def is_selected(self) -> bool:
        return any(fit.design.prior and fit.design.prior.is_selected for fit in self.fits)

    @property
    def separated_cells(self) -> SeparatedCells:
        return self.fits[0].separated_cells if self.fits else SeparatedCells()

    @property
    def separating_variables(self) -> tuple[str, ...]:
        return self.fits[0].separating_variables if self.fits else ()

    def predict_mean(self, context: BlockContext, intervention: Intervention | None = None) -> DualArray:
        return self.predict_probabilities(context, intervention)[-1]

    def predict_probabilities(
        self, context: BlockContext, intervention: Intervention | None = None
    ) -> Sequence[DualArray]:
        probability = self.predict_mean(context, intervention)
        return 1 - probability, probability

    def compute_residuals(self, context: BlockContext) -> DualArray:
        raise TypeError(f"{type(self).__name__} models class probabilities, so it has no residuals.")

    @abstractmethod
    def refit_without(self, rows: Dataset, omitted_columns: Collection[str]) -> "NuisanceModel":
        """Refit as if `omitted_columns` had not been measured, changing nothing else."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GLMModel(NuisanceModel):
    fit: FittedGLM

    @property
    def fits(self) -> tuple[FittedModel, ...]:
        return (self.fit,)

    def predict_mean(self, context: BlockContext, intervention: Intervention | None = None) -> DualArray:
        return self.fit.predict_mean(context, intervention)

    def compute_residuals(self, context: BlockContext) -> DualArray:
        return self.fit.compute_residuals(context)

    def refit_without(self, rows: Dataset, omitted_columns: Collection[str]) -> "GLMModel":
        fit, design = self.fit, self.fit.design.drop_variables(rows, omitted_columns)
        fit = fit_glm(rows, design, fit.family, fit.response, name="a model", weight=fit.weight, allow_separation=True)
        return replace(self, fit=fit)


@dataclass(frozen=True, eq=False, kw_only=True)
class MultinomialModel(NuisanceModel):
    fit: FittedMultinomial

    @property
    def fits(self) -> tuple[FittedModel, ...]:
        return (self.fit,)

    def predict_probabilities(self, context: BlockContext, intervention: Intervention | None = None) -> list[DualArray]:
        return self.fit.predict_probabilities(context, intervention)

    def refit_without(self, rows: Dataset, omitted_columns: Collection[str]) -> "MultinomialModel":
        fit, design = self.fit, self.fit.design.drop_variables(rows, omitted_columns)
        class_count = len(fit.parameters) // fit.design.parameter_count + 1
        return replace(self, fit=fit_multinomial(rows, design, fit.get_class_indices, class_count))


@dataclass(frozen=True, eq=False, kw_only=True)
class OneVersusRestModel(NuisanceModel):
    """A binary model for each class, normalised to sum to 1. No class serves as the reference."""

    class_models: tuple[GLMModel, ...]

    @property
    def fits(self) -> tuple[FittedModel, ...]:
        return tuple(model.fit for model in self.class_models)

    @property
    def separated_cells(self) -> SeparatedCells:
        return SeparatedCells()

    def predict_probabilities(self, context: BlockContext, intervention: Intervention | None = None) -> list[DualArray]:
        first, *others = (model.predict_mean(context, intervention) for model in self.class_models)
        inverse_total = 1 / sum(others, first).clip_lower(1e-12)
        return [probability * inverse_total for probability in (first, *others)]

    def refit_without(self, rows: Dataset, omitted_columns: Collection[str]) -> "OneVersusRestModel":
        return replace(
            self, class_models=tuple(model.refit_without(rows, omitted_columns) for model in self.class_models)
        )
