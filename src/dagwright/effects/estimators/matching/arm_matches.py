"""Match the target population to each arm, within each group of `by`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dagwright.effects.estimators.matching.neighbours import Matches, UniquePoints
from dagwright.effects.nuisance.treatment_coding import TreatmentCoding
from dagwright.errors import NoOverlapError
from dagwright.models.design.block_context import BlockContext
from dagwright.tables.dataset import Array

_VARIANCE_NEIGHBOUR_COUNT = 2


class SubgroupMatches(NamedTuple):
    """One arm's rows in one subgroup (donors), and the target rows matched to them (recipients)."""

    donors: UniquePoints
    recipients: UniquePoints
    matches: Matches


@dataclass(frozen=True, eq=False)
class ArmMatches:
    """One arm's matches. Its methods take and return a value for every row of the data."""

    indicators: Array
    counts: Array
    subgroups: tuple[SubgroupMatches, ...]

    @classmethod
    def from_context(
        cls, context: BlockContext, coding: TreatmentCoding, class_index: int, get_coordinates: Callable[[], Array]
    ) -> "ArmMatches":
        spec, size = coding.spec, context.block.size
        indicators, neighbour_count = coding.get_indicators(context, class_index), spec.options.neighbours or 1
        counts = np.ones(size) if context.block.counts is None else context.block.counts
        is_recipient = spec.estimand.get_target_indicators(context) * (1 - indicators) > 0
        groups = context[spec.estimand.group] if spec.estimand.group else np.zeros(size, np.intp)
        coordinates, subgroups = get_coordinates() if is_recipient.any() else np.empty(0), []
        for group in np.flatnonzero(np.bincount(groups[is_recipient])):
            donor_rows = np.flatnonzero((indicators > 0) & (groups == group))
            if (donor_count := counts[donor_rows].sum()) < max(neighbour_count, 2):
                levels = spec.columns[spec.estimand.group].levels if spec.estimand.group else ()
                location = f" where {spec.estimand.group} = {levels[group]}" if levels else ""
                raise NoOverlapError(
                    f"Matching needs {max(neighbour_count, 2)} observations with "
                    f"{coding.format_class(class_index)}{location}, and there are {donor_count:.0f}."
                )
            recipient_rows = np.flatnonzero(is_recipient & (groups == group))
            donors = UniquePoints.from_coordinates(coordinates, counts, donor_rows)
            recipients = UniquePoints.from_coordinates(coordinates, counts, recipient_rows)
            matches = Matches.from_queries(donors, recipients.coordinates, neighbour_count, spec.options.caliper)
            subgroups.append(SubgroupMatches(donors, recipients, matches))
        return cls(indicators, counts, tuple(subgroups))

    def flag_matched_rows(self) -> Array:
        """Flag the rows that are in the arm, or have a match in it."""
        is_matched: Array = self.indicators > 0
        for _, recipients, matches in self.subgroups:
            is_matched[recipients.row_indices] = matches.match_counts[recipients.point_indices] > 0
        return is_matched

    def impute_values(self, values: Array) -> Array:
        """Return each row's entry of `values` if it is in the arm, else the mean over its matches."""
        imputed: Array = values * self.indicators
        for donors, recipients, matches in self.subgroups:
            means = matches.average_matches(donors.sum_by_point(values * self.counts))
            imputed[recipients.row_indices] = means[recipients.point_indices]
        return imputed

    def sum_usage_weights(self, weights: Array, power: int = 1) -> Array:
        """Sum, for each observation of the arm, its weights as a donor, each raised to `power`."""
        usage_weights, row_weights = np.zeros(len(weights)), weights**power * self.counts
        for donors, recipients, matches in self.subgroups:
            recipient_weights = recipients.sum_by_point(row_weights)
            donor_weights = matches.distribute_weights(recipient_weights, len(donors.observation_counts), power)
            usage_weights[donors.row_indices] = donor_weights[donors.point_indices]
        return usage_weights

    def estimate_local_variance(self, values: Array, required_mask: Array) -> tuple[Array, Array]:
        """Compare the arm's rows in `required_mask` with their nearest neighbours in the same arm.

        Return each row's deviation from the neighbours' mean, and the variance within the neighbourhood.
        """
        deviations, variances = np.zeros((2, len(values)))
        for donors, _, _ in self.subgroups:
            is_query = donors.sum_by_point(required_mask) > 0
            if not is_query.any():
                continue
            neighbour_count = int(min(_VARIANCE_NEIGHBOUR_COUNT + 1, donors.observation_counts.sum()))
            matches = Matches.from_queries(donors, donors.coordinates[is_query], neighbour_count, None)
            is_selected = is_query[donors.point_indices]
            rows = donors.row_indices[is_selected]
            query_indices = (is_query.cumsum() - 1)[donors.point_indices[is_selected]]
            mean, mean_square = (
                matches.average_matches(donors.sum_by_point(values**k * self.counts))[query_indices] for k in (1, 2)
            )
            # The neighbourhood includes the observation itself, which shrinks both statistics by this factor.
            shrinkage = 1 - 1 / matches.match_counts[query_indices]
            deviations[rows] = (values[rows] - mean) / shrinkage
            variances[rows] = (mean_square - mean**2) / shrinkage
        return deviations, variances

    @property
    def max_distance(self) -> float:
        return max((float(subgroup.matches.distances.max(initial=0)) for subgroup in self.subgroups), default=0)
