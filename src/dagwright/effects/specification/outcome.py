"""The outcome's type: how it is read as a number, modelled, and censored."""

from dataclasses import dataclass

import numpy as np

from dagwright.models.design.block_context import BlockContext
from dagwright.models.design.dual_array import get_primal
from dagwright.models.families.glm import Family
from dagwright.models.fitting.fitted_model import RowFunction
from dagwright.tables.dataset import Array


@dataclass(frozen=True, kw_only=True)
class Outcome:
    name: str
    is_binary: bool
    """Whether it is an untransformed binary column."""
    family: Family
    response: RowFunction
    """The outcome as a number: 1 for the event of a binary one."""
    sibling_responses: tuple[RowFunction, ...] = ()
    """For one level of a categorical outcome: the indicators of all its levels."""
    missingness_predictors: tuple[str, ...] | None = None
    """The additional covariates of the censoring model; None if rows with a missing outcome are dropped."""

    def get_values(self, context: BlockContext) -> Array:
        """Return `response`, with 0 where the outcome is missing."""
        values: Array = get_primal(self.response(context))
        if self.missingness_predictors is None:
            return values
        return np.where(flag_observed_values(context[self.name]), values, 0.0)

    def flag_observed(self, context: BlockContext) -> Array | float:
        return 1.0 if self.missingness_predictors is None else flag_observed_values(context[self.name]).astype(float)


def flag_observed_values(values: Array) -> Array:
    return np.asarray(~np.isnan(values) if values.dtype.kind == "f" else values >= 0)
