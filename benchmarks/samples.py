"""Seeded, simulated tables for the estimation benchmarks."""

import numpy as np
import pandas as pd

import dagwright as dw


def simulate_regression_table(
    row_count: int, column_count: int, level_counts: tuple[int, ...], family: str
) -> pd.DataFrame:
    """Regressors v0, v1, ... (every other one binary), factors f0, f1, ..., and the outcome y."""
    rng = np.random.default_rng(row_count + column_count)
    factors = {f"f{k}": rng.integers(0, count, row_count) for k, count in enumerate(level_counts)}
    linear_predictor = sum(0.3 * rng.normal(size=c)[f] for c, f in zip(level_counts, factors.values(), strict=True))
    common_factor, table = rng.normal(size=row_count) + linear_predictor, {}
    for k in range(column_count):
        values = 0.4 * common_factor + rng.normal(size=row_count)
        table[f"v{k}"] = (values > 0.3).astype(int) if k % 2 else values
        linear_predictor = linear_predictor + rng.normal(0, 0.8 / column_count**0.5) * table[f"v{k}"]
    if family == "poisson":
        return pd.DataFrame(table | factors | {"y": rng.poisson(np.exp(0.5 * linear_predictor))})
    latent = linear_predictor + (rng.logistic(size=row_count) if family == "logit" else rng.normal(size=row_count))
    outcome = latent if family == "linear" else (latent > 0).astype(int)
    return pd.DataFrame(table | factors | {"y": outcome})


def simulate_confounded_table(
    row_count: int, covariate_count: int, *, discrete: bool = False
) -> tuple[dw.Diagram, pd.DataFrame]:
    """A binary exposure x and outcome y, with common causes c0, c1, ... (every third binary)."""
    rng = np.random.default_rng(row_count + covariate_count)
    table = {
        f"c{k}": rng.integers(0, 2, row_count) if discrete or k % 3 == 2 else rng.normal(size=row_count)
        for k in range(covariate_count)
    }
    diagram = dw.parse_diagram(f"dag {{ x [exposure] y [outcome] x -> y {{{' '.join(table)}}} -> {{x y}} }}")
    exposure_logit, outcome_logit = rng.normal(0, 0.7 / covariate_count**0.5, (2, covariate_count)) @ np.array(
        list(table.values())
    )
    x = (exposure_logit + rng.logistic(size=row_count) > 0).astype(int)
    y = (outcome_logit + 0.5 * x + rng.logistic(size=row_count) > 0).astype(int)
    return diagram, pd.DataFrame(table | {"x": x, "y": y})
