"""The penalised GLM on the selection sample, with one prior variance for each group of terms."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dagwright.models.design.gram import invert_lower_triangular
from dagwright.models.families.glm import LOGIT
from dagwright.models.selection.sample import Sample
from dagwright.models.selection.terms import REQUIRED, SELECTED, Product, SelectedModel, SelectionFamily, TermEvaluator
from dagwright.tables.dataset import Array

# Penalties apply to standardised columns, so they count pseudo-observations.
MIN_PENALTY_PER_ROW = 1e-8  # Keeps the Gram matrix invertible when the fit is exact.
REQUIRED_LOG_ODDS_SD = 5.0  # Over a required term's range. Keeps separated fits finite.
MAX_PENALTY = 1e9
_MAX_DIRECT_INVERSE_SIZE = 40  # Up to this size, the overhead of two more calls exceeds what symmetry saves.


def invert_positive_definite(matrix: Array) -> Array:
    if len(matrix) <= _MAX_DIRECT_INVERSE_SIZE:
        return np.linalg.inv(matrix)
    inverse_factor = invert_lower_triangular(np.linalg.cholesky(matrix))
    return inverse_factor.T @ inverse_factor


def join_symmetric_blocks(top_left: Array, bottom_left: Array, bottom_right: Array) -> Array:
    top, bottom = np.concatenate([top_left, bottom_left.T], axis=1), np.concatenate([bottom_left, bottom_right], axis=1)
    return np.concatenate([top, bottom])


class WorkingModel:
    """A mutable fit. `design` has one row per term, and `gram` always matches `design`."""

    gram: Array
    moments: Array
    _inverse: Array | None

    def __init__(self, sample: Sample, family: SelectionFamily, evaluator: TermEvaluator) -> None:
        self.sample, self.family, self.evaluator = sample, family, evaluator
        self.terms: list[Product] = [()]
        self.groups = [REQUIRED]
        self.design = np.ones((1, sample.row_count))
        self.centres, self.scales = np.zeros(1), np.ones(1)
        mean = float(sample.compute_mean(sample.response))
        if family == "gaussian":
            # Sums of squares come from the Gram matrix, so a large mean would cancel their digits.
            self.offset = mean
            self.penalties, self.coefficients = np.zeros(1), np.zeros(1)
            self.null_variance = float(sample.compute_mean((sample.response - mean) ** 2)) or 1.0
        else:
            self.offset = 0.0
            smoothed = (mean * sample.effective_size + 0.5) / (sample.effective_size + 1)
            self.penalties = np.array([REQUIRED_LOG_ODDS_SD**-2])
            self.coefficients = np.log([smoothed / (1 - smoothed)])
            self.null_variance = 1.0
        self.dispersion = self.null_variance
        self.response = sample.response - self.offset
        self.linear_predictor = np.full(sample.row_count, self.coefficients[0])
        self.update_working_response()
        self.fit_coefficients()

    @property
    def residuals(self) -> Array:
        means = self.linear_predictor if self.family == "gaussian" else LOGIT.apply_inverse_link(self.linear_predictor)
        return self.response - means

    @property
    def inverse(self) -> Array:
        """The inverse of the penalised Gram matrix, as of the last fit."""
        if self._inverse is None:
            self._inverse = invert_positive_definite(self.gram + np.diag(self.penalties))
        return self._inverse

    @property
    def slab_penalty(self) -> float:
        """The weak penalty on a selected term: its prior SD is the response's SD, or one logit."""
        return max(self.dispersion / self.null_variance, MIN_PENALTY_PER_ROW * self.sample.effective_size)

    def get_indices(self, group: str) -> list[int]:
        return [index for index, each in enumerate(self.groups) if each == group]

    def standardize_terms(self, terms: Sequence[Product]) -> tuple[Array, Array, Array]:
        return self.standardize_values(self.evaluator.evaluate_terms(terms))

    def standardize_values(self, values: Array) -> tuple[Array, Array, Array]:
        """Standardise in place, and return the values, centres and scales. A constant term becomes zero."""
        centres = self.sample.compute_mean(values)
        values -= centres[:, None]
        scales = np.sqrt(np.square(values) @ self.sample.weights / self.sample.effective_size)
        scales[scales <= 1e-9 * np.abs(centres)] = np.inf
        values *= 1 / scales[:, None]
        return values, centres, scales

    def compute_cross_products(self, values: Array) -> tuple[Array, Array]:
        """Return the weighted products of `values` with the design, and with themselves."""
        roots = np.sqrt(self.working_weights)
        weighted = values * roots
        squares = weighted @ weighted.T  # A symmetric product halves the operation count.
        weighted *= roots
        return weighted @ self.design.T, squares

    def add_terms(self, terms: Iterable[Product], group: str, penalty: float, *, share_scale: bool = False) -> None:
        """Add the terms that are new and not constant. `share_scale` makes levels exchangeable."""
        present = set(self.terms)
        terms = [term for term in dict.fromkeys(terms) if term not in present]
        if not terms:
            return
        values, centres, scales = self.standardize_terms(terms)
        varying = np.flatnonzero(np.isfinite(scales))
        if not len(varying):
            return
        if len(varying) < len(terms):
            values, centres, scales = values[varying], centres[varying], scales[varying]
        if share_scale:
            common_scale = np.sqrt(np.mean(scales**2))
            values *= (scales / common_scale)[:, None]
            scales[:] = common_scale
        cross, squares = self.compute_cross_products(values)
        self.gram = join_symmetric_blocks(self.gram, cross, squares)
        self.moments = np.append(self.moments, values @ (self.working_weights * self.working_response))
        self.design = np.concatenate([self.design, values])
        self.terms += [terms[index] for index in varying]
        self.groups += [group] * len(varying)
        self.centres, self.scales = np.append(self.centres, centres), np.append(self.scales, scales)
        self.penalties = np.append(self.penalties, np.full(len(varying), penalty))
        self.coefficients = np.append(self.coefficients, np.zeros(len(varying)))

    def add_required_terms(self, terms: Iterable[Product]) -> None:
        start = len(self.terms)
        self.add_terms(terms, REQUIRED, MIN_PENALTY_PER_ROW * self.sample.effective_size)
        if self.family == "binomial":
            self.penalties[start:] = (np.ptp(self.design[start:], axis=1) / REQUIRED_LOG_ODDS_SD) ** 2

    def remove_terms(self, indices: Sequence[int]) -> None:
        if not len(indices):
            return
        kept = np.delete(np.arange(len(self.terms)), indices)
        self.terms, self.groups = [self.terms[i] for i in kept], [self.groups[i] for i in kept]
        self.design, self.gram, self.moments = (self.design[kept], self.gram[np.ix_(kept, kept)], self.moments[kept])
        self.centres, self.scales = self.centres[kept], self.scales[kept]
        self.penalties, self.coefficients = self.penalties[kept], self.coefficients[kept]

    def remove_inactive_groups(self, groups: Iterable[str], min_degrees: float) -> None:
        """Remove those of `groups` that have fewer than `min_degrees` effective degrees of freedom."""
        members = [self.get_indices(group) for group in groups]
        inactive = [index for each in members if self.term_degrees[each].sum() < min_degrees for index in each]
        if inactive:
            self.remove_terms(inactive)
            self.fit_coefficients()

    def update_working_response(self) -> None:
        """Replace the log likelihood by its quadratic expansion at the current fit."""
        if self.family == "gaussian":
            self.working_weights, self.working_response = self.sample.weights, self.response
        else:
            means = LOGIT.apply_inverse_link(self.linear_predictor)
            # The floor damps Newton steps near separation without moving their fixed point.
            variances = np.maximum(means * (1 - means), 1e-3)
            self.working_weights = self.sample.weights * variances
            self.working_response = self.linear_predictor + (self.response - means) / variances
        weighted = self.design * np.sqrt(self.working_weights)
        self.gram = weighted @ weighted.T
        self.moments = self.design @ (self.working_weights * self.working_response)

    def fit_coefficients(self, *, step_count: int = 1, penalty_step_count: int = 0) -> None:
        """Take Newton steps, each after `penalty_step_count` updates of the group penalties."""
        for _ in range(step_count if self.family == "binomial" else 1):
            previous = self.coefficients
            if penalty_step_count:
                self._update_penalties(penalty_step_count)
            self._solve_normal_equations()
            self.linear_predictor = self.coefficients @ self.design
            if self.family == "binomial":
                self._halve_step(previous)
                self.update_working_response()
        if self.family == "binomial":
            self._inverse = None

    def _halve_step(self, previous: Array) -> None:
        """Backtrack towards `previous` until the penalised deviance is no higher than there."""

        def compute_objective(coefficients: Array, log_odds: Array) -> float:
            losses = np.logaddexp(0, log_odds) - self.response * log_odds
            return float(2 * self.sample.weights @ losses + self.penalties @ coefficients**2)

        previous_log_odds = previous @ self.design
        limit = compute_objective(previous, previous_log_odds)
        for _ in range(20):
            if compute_objective(self.coefficients, self.linear_predictor) <= limit + 1e-6:
                break
            self.coefficients = (self.coefficients + previous) / 2
            self.linear_predictor = (self.linear_predictor + previous_log_odds) / 2

    def _solve_normal_equations(self) -> None:
        self._inverse = None
        self.coefficients = self.inverse @ self.moments
        self.term_degrees = np.maximum(1 - self.penalties * self.inverse.diagonal(), 1e-12)
        if self.family == "gaussian":
            total = self.working_weights @ self.working_response**2
            squares = total - self.coefficients @ (self.moments + self.penalties * self.coefficients)
            degrees = max(self.sample.effective_size - self.term_degrees.sum(), 1.0)
            self.dispersion = max(float(squares / degrees), 1e-8 * self.null_variance)

    def _update_penalties(self, step_count: int) -> None:
        """Raise the marginal likelihood by MacKay's (1992) fixed-point iteration."""
        group_codes = {group: code for code, group in enumerate(dict.fromkeys(self.groups))}
        codes = np.array([group_codes[group] for group in self.groups])
        is_selected = codes == group_codes.get(SELECTED, -1)
        is_estimated = ~is_selected & (codes != group_codes[REQUIRED])
        estimated_codes = codes[is_estimated]
        design_effects = self._compute_design_effects(codes)
        for _ in range(step_count):
            self._solve_normal_equations()
            degrees = np.bincount(codes, self.term_degrees)
            squares = np.bincount(codes, self.coefficients**2) / self.dispersion
            penalties = design_effects * degrees / np.maximum(squares, 1e-100)
            self.penalties[is_estimated] = np.minimum(np.maximum(penalties, self.slab_penalty), MAX_PENALTY)[
                estimated_codes
            ]
            self.penalties[is_selected] = self.slab_penalty

    def _compute_design_effects(self, codes: Array) -> Array:
        """Return each group's ratio of sandwich to model-based score variance, at least 1."""
        if not self.sample.has_design_effect:
            return np.ones(codes.max() + 1)
        robust = self.sample.compute_score_variances(self.design, self.residuals)
        return np.maximum(np.bincount(codes, robust) / np.bincount(codes, self.dispersion * self.gram.diagonal()), 1.0)

    def export_model(self, bounds: Mapping[str, tuple[float, float]]) -> SelectedModel:
        coefficients = self.coefficients.copy()
        coefficients[0] += self.offset
        terms, groups = tuple(self.terms), tuple(self.groups)
        return SelectedModel(
            self.family,
            terms,
            groups,
            self.centres,
            self.scales,
            self.penalties,
            coefficients,
            bounds,
            self.dispersion,
            self.sample.effective_size,
        )
