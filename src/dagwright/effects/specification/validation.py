"""Checks of a specification against the data, which every estimator passes through."""

from collections.abc import Sequence

import numpy as np

from dagwright.effects.specification.spec import EstimationSpec
from dagwright.errors import DagwrightError, DataError, NoOverlapError, NotSupportedError, format_list
from dagwright.models.design.block_context import BlockContext
from dagwright.spelling import format_option
from dagwright.tables.dataset import Array, Block, Dataset


def validate_spec(spec: EstimationSpec, is_binary: bool, per_unit: bool) -> None:
    options, estimand = spec.options, spec.estimand
    if options.target != "all" and any(spec.columns[x].kind == "number" for x in estimand.exposures):
        raise NotSupportedError(
            f"{format_option('target', options.target)} needs a discrete exposure, and "
            f"{format_list(estimand.exposures)} is continuous. "
            "If its numbers are codes, mark it [categorical] in the diagram."
        )
    if options.target == "treated" and len({estimand.arms[b].exposure for _, b in estimand.contrast_pairs}) > 1:
        raise DagwrightError(
            f"The exposure has several levels, so give {format_option('contrast')} a reference and the treated level."
        )
    if options.scale != "difference" and not (estimand.contrast_pairs or per_unit):
        raise DagwrightError(
            f"A ratio compares two values of the exposure: give {format_option('contrast')} a reference and a level."
        )
    if options.scale == "odds-ratio" and not is_binary:
        raise DataError(f"An odds ratio needs a binary outcome, and {spec.outcome.name} is not.")
    if spec.outcome.missingness_predictors is not None and spec.outcome.name not in spec.columns:
        raise NotSupportedError("With censoring, transform the outcome in the data, not in the formula.")
    if options.method != "regression" and (extrapolation := describe_extrapolation(spec)):
        raise NoOverlapError(f"{extrapolation} To extrapolate, use {format_option('method', 'regression')}.")


def describe_extrapolation(spec: EstimationSpec) -> str | None:
    """Return a message if an arm sets a numeric column outside its observed range, else None."""
    for arm in spec.estimand.arms:
        for name, value in arm.intervention.items():
            column = spec.columns[name]
            if column.kind == "number" and not column.low <= value <= column.high:
                return f"{name} = {value:g} is outside the data, which range from {column.low:g} to {column.high:g}."
    return None


def require_two_clusters_per_arm(rows: Dataset, spec: EstimationSpec) -> None:
    estimand, cluster_count = spec.estimand, rows.clusters
    if cluster_count < 2 or any(spec.columns[name].kind == "number" for name in estimand.exposures):
        return

    def flag_clusters(block: Block) -> Array:
        assert block.clusters is not None
        context, clusters = BlockContext(block), block.clusters.astype(np.intp, copy=False)
        arm_indicators = (estimand.get_arm_indicators(context, arm, estimand.exposures) for arm in estimand.arms)
        return np.array([np.bincount(clusters, indicators, cluster_count) > 0 for indicators in arm_indicators])

    for arm, flags in zip(estimand.arms, rows.map_reduce(flag_clusters, max(2**16, cluster_count)), strict=True):
        if np.count_nonzero(flags) == 1:
            raise DataError(
                f"All rows with the exposure {arm.exposure} are in one cluster, so its effect "
                "cannot be separated from the cluster effect, and no clustered standard "
                "error is valid. Cluster by a smaller unit, or give a contrast of other levels."
            )


def require_possible_means(spec: EstimationSpec, means: Sequence[float]) -> None:
    """Reject extrapolated means that leave the outcome's evident range: non-negative, or from 0 to 1."""
    column = spec.columns.get(spec.outcome.name)
    low, high = (0.0, 1.0) if spec.outcome.is_binary else (column.low, column.high) if column else (-1.0, 1.0)
    upper_bound = 1 if high <= 1 else np.inf
    if low >= 0 and (outside := [mean for mean in means if not -1e-9 <= mean <= upper_bound + 1e-9]):
        raise NoOverlapError(
            f"Extrapolation gives {spec.outcome.name} a mean of {outside[0]:.4g}, though it is "
            f"{'between 0 and 1' if upper_bound == 1 else 'never negative'} in every row. Compare values or "
            f"populations that the data cover, or use a {format_option('family')} that respects that range."
        )
