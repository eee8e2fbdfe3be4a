"""GLM families: link functions, and the likelihood terms that Newton's method needs."""

import math
from abc import ABC, abstractmethod
from statistics import NormalDist

import numpy as np

from dagwright.errors import require_choice
from dagwright.tables.dataset import Array


class Family(ABC):
    name: str
    mean_bounds: tuple[float, float] = (-math.inf, math.inf)
    """The range of the mean. Separation can occur at a finite bound."""

    @abstractmethod
    def apply_link(self, mean: float) -> float: ...

    @abstractmethod
    def apply_inverse_link(self, predictor: Array) -> Array: ...

    @abstractmethod
    def inverse_link_derivative(self, predictor: Array, mean: Array) -> Array | float:
        """Return the derivative of the mean with respect to `predictor`."""

    @abstractmethod
    def second_derivative_ratio(self, predictor: Array, mean: Array) -> Array | float:
        """Return the second derivative of the mean divided by the first."""

    @abstractmethod
    def evaluate_likelihood(self, outcome: Array, predictor: Array) -> tuple[Array, Array, Array | None]:
        """Each row's log-likelihood, score, and observed information (None for 1)."""

    def compute_score(self, outcome: Array, predictor: Array) -> Array:
        """Return only the score. This default implementation assumes a canonical link."""
        return np.asarray(outcome - self.apply_inverse_link(predictor))


class _LinearFamily(Family):
    name = "linear"

    def apply_link(self, mean: float) -> float:
        return mean

    def apply_inverse_link(self, predictor: Array) -> Array:
        return predictor

    def inverse_link_derivative(self, predictor: Array, mean: Array) -> float:
        return 1.0

    def second_derivative_ratio(self, predictor: Array, mean: Array) -> float:
        return 0.0

    def evaluate_likelihood(self, outcome: Array, predictor: Array) -> tuple[Array, Array, None]:
        residual = outcome - predictor
        return -0.5 * residual * residual, residual, None


class _LogitFamily(Family):
    name, mean_bounds = "logit", (0.0, 1.0)

    def apply_link(self, mean: float) -> float:
        return math.log(mean / (1 - mean))

    def apply_inverse_link(self, predictor: Array) -> Array:
        odds_against: Array = np.exp((-predictor).clip(-math.inf, 300))
        odds_against += 1
        return np.reciprocal(odds_against, out=odds_against)

    def inverse_link_derivative(self, predictor: Array, mean: Array) -> Array:
        return np.asarray(mean * (1 - mean))

    def second_derivative_ratio(self, predictor: Array, mean: Array) -> Array:
        return np.asarray(1 - 2 * mean)

    def evaluate_likelihood(self, outcome: Array, predictor: Array) -> tuple[Array, Array, Array]:
        predictor = predictor.clip(-300, math.inf)
        mean = self.apply_inverse_link(predictor)
        return (np.log(mean) + (outcome - 1) * predictor, outcome - mean, self.inverse_link_derivative(predictor, mean))


class _ProbitFamily(Family):
    """For outcomes of exactly 0 or 1."""

    name, mean_bounds = "probit", (0.0, 1.0)

    def apply_link(self, mean: float) -> float:
        return NormalDist().inv_cdf(mean)

    def apply_inverse_link(self, predictor: Array) -> Array:
        from scipy.special import ndtr

        return np.asarray(ndtr(predictor))

    def inverse_link_derivative(self, predictor: Array, mean: Array) -> Array:
        exponent: Array = predictor * predictor
        exponent *= -0.5
        exponent -= 0.5 * math.log(2 * math.pi)
        return np.exp(exponent, out=exponent)

    def second_derivative_ratio(self, predictor: Array, mean: Array) -> Array:
        return -predictor

    def evaluate_likelihood(self, outcome: Array, predictor: Array) -> tuple[Array, Array, Array]:
        sign, signed_predictor, probability, hazard = self._compute_signed_terms(outcome, predictor)
        return np.log(probability), sign * hazard, hazard * (hazard + signed_predictor)

    def compute_score(self, outcome: Array, predictor: Array) -> Array:
        sign, *_, hazard = self._compute_signed_terms(outcome, predictor)
        return np.asarray(sign * hazard)

    def _compute_signed_terms(self, outcome: Array, predictor: Array) -> tuple[Array, ...]:
        sign = 2 * outcome - 1
        signed_predictor = (sign * predictor).clip(-37, math.inf)  # the normal CDF underflows below -37
        probability = self.apply_inverse_link(signed_predictor)
        hazard = self.inverse_link_derivative(signed_predictor, probability) / probability
        return sign, signed_predictor, probability, hazard


class _PoissonFamily(Family):
    name, mean_bounds = "poisson", (0.0, math.inf)

    def apply_link(self, mean: float) -> float:
        return math.log(mean)

    def apply_inverse_link(self, predictor: Array) -> Array:
        return np.asarray(np.exp(np.minimum(predictor, 200)))

    def inverse_link_derivative(self, predictor: Array, mean: Array) -> Array:
        return mean

    def second_derivative_ratio(self, predictor: Array, mean: Array) -> float:
        return 1.0

    def evaluate_likelihood(self, outcome: Array, predictor: Array) -> tuple[Array, Array, Array]:
        mean = self.apply_inverse_link(predictor)
        return outcome * predictor - mean, outcome - mean, mean


class _ComplementaryLogLogFamily(Family):
    name, mean_bounds = "cloglog", (0.0, 1.0)

    def apply_link(self, mean: float) -> float:
        return math.log(-math.log1p(-mean))

    def apply_inverse_link(self, predictor: Array) -> Array:
        return np.asarray(-np.expm1(-self._compute_hazard(predictor)))

    def inverse_link_derivative(self, predictor: Array, mean: Array) -> Array:
        return np.asarray((hazard := self._compute_hazard(predictor)) * np.exp(-hazard))

    def second_derivative_ratio(self, predictor: Array, mean: Array) -> Array:
        return 1 - self._compute_hazard(predictor)

    def evaluate_likelihood(self, outcome: Array, predictor: Array) -> tuple[Array, Array, Array]:
        hazard, mean = self._compute_hazard(predictor), self.apply_inverse_link(predictor)
        event_score, survival_term = self.inverse_link_derivative(predictor, mean) / mean, (1 - outcome) * hazard
        information = outcome * event_score * np.maximum(event_score + hazard - 1, 0) + survival_term
        return outcome * np.log(mean) - survival_term, outcome * event_score - survival_term, information

    def compute_score(self, outcome: Array, predictor: Array) -> Array:
        return self.evaluate_likelihood(outcome, predictor)[1]

    def _compute_hazard(self, predictor: Array) -> Array:
        return np.asarray(np.exp(predictor.clip(-200, 200)))


CLOGLOG = _ComplementaryLogLogFamily()
LINEAR, LOGIT, PROBIT, POISSON = _LinearFamily(), _LogitFamily(), _ProbitFamily(), _PoissonFamily()
FAMILIES = {family.name: family for family in (LINEAR, LOGIT, PROBIT, POISSON)}


def get_family(name: str | None, *, binary: bool) -> Family:
    """Return the named family; by default logit for a binary outcome, else linear."""
    if name is None:
        return LOGIT if binary else LINEAR
    require_choice("family", name, FAMILIES)
    return FAMILIES[name]
