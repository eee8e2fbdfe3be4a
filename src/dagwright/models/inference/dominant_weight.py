"""The variance of an estimate in which one observation has a dominant sampling weight.

The fit passes through that observation, so its residual says nothing of its noise. The other observations do.
"""

import numpy as np

from dagwright.models.design.block_context import BlockContext
from dagwright.models.inference.influence import InfluenceFunction
from dagwright.tables.dataset import Array, Block, Dataset

_MIN_EFFECTIVE_SIZE = 2
"""Below this Kish size the sample is one observation, whose weight is most likely a missing-value code."""


def compute_pooled_variances(rows: Dataset, influence: InfluenceFunction, block_row_count: int) -> tuple[Array, Array]:
    """Return each quantity's variance with squared residuals pooled over all observations, and its df.

    The df is 0 where the weights are not the cause: one observation would determine the quantity without them.
    """

    def summarise_block(block: Block) -> tuple[Array, Array]:
        assert block.weights is not None
        context, squared_weights = BlockContext(block, track_residuals=True), block.weights**2
        counts, sums = np.ones(block.size) if block.counts is None else block.counts, []
        for values, loadings, fit in influence(context):
            information = fit.get_likelihood_terms(context)[2] if fit else None
            variances = loadings**2 * (1.0 if information is None else information)
            sums.append([each @ counts for each in (values**2, variances, variances**2, variances * squared_weights)])
        return np.array(sums).transpose(1, 0, 2), np.array([block.weights @ counts, squared_weights @ counts])

    (squares, totals, squared_totals, weighted_totals), weight_sums = rows.map_reduce(summarise_block, block_row_count)
    variances = weighted_totals * squares / np.maximum(totals, 1e-300)
    shares = variances / np.maximum(variances.sum(axis=0), 1e-300)
    term_df = np.maximum(totals**2 / np.maximum(squared_totals, 1e-300) - 1, 1e-6)
    df = 1 / np.maximum((shares**2 / term_df).sum(axis=0), 1 / rows.n)
    return variances.sum(axis=0), df * (weight_sums[0] ** 2 / weight_sums[1] >= _MIN_EFFECTIVE_SIZE)
