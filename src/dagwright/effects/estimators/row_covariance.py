"""The covariance step for estimators that hold each row's influence values in memory."""

from dataclasses import replace

import numpy as np

from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.influence import InfluenceTerm
from dagwright.models.inference.sampling_design import JointEstimate, SamplingDesign, count_design_df, has_few_clusters
from dagwright.tables.dataset import Array, InMemoryDataset

_POSITION = "\0position"
_BLOCK_ROW_COUNT = 2**16


def compute_row_covariance(
    rows: InMemoryDataset, sampling: SamplingDesign, row_indices: Array, values: Array, term: InfluenceTerm
) -> JointEstimate:
    """Return the covariance of `values`.

    `term` has a column for each of `row_indices`, and other rows have no influence. Its residuals must be corrected
    for leverage, so the step's own correction is undone where that is the only one applied.
    """
    block = rows.block.take(row_indices)
    block = replace(block, values={**block.values, _POSITION: np.arange(block.size)})

    def get_influence(context: BlockContext) -> list[InfluenceTerm]:
        positions = context[_POSITION]
        return [InfluenceTerm(term.values.take(positions, axis=1), term.loadings.take(positions, axis=1))]

    subset = replace(rows, block=block, size=block.size)
    joint = sampling.compute_covariance(subset, values, get_influence, _BLOCK_ROW_COUNT)
    if sampling.second_cluster or rows.stratification or has_few_clusters(rows):
        return joint
    variances = joint.covariance.diagonal()
    ratios = np.divide(joint.uncorrected_term_variances[0], variances, np.ones(len(values)), where=variances > 0)
    df = np.minimum(joint.df / ratios, count_design_df(rows))
    return replace(joint, covariance=joint.covariance * np.sqrt(np.outer(ratios, ratios)), df=df)
