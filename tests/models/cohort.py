"""A simulated cohort with tied times, delayed entry and three rows for each subject."""

import sys

import numpy as np
import pandas as pd


def simulate_cohort(row_count=360):
    rng = np.random.default_rng(3)
    x, z = rng.integers(2, size=row_count), rng.normal(size=row_count).round(3)
    start = rng.integers(0, 6, row_count)
    stop = start + np.ceil(rng.exponential(8, row_count) / np.exp(0.5 * x + 0.4 * z))
    cause = rng.choice(3, row_count, p=[0.3, 0.5, 0.2])
    columns = {"x": x, "z": z, "start": start, "stop": stop, "cause": cause, "died": 1 * (cause > 0)}
    columns |= {"status": 1 + (cause > 0), "id": np.arange(row_count) // 3, "site": rng.integers(1, 9, row_count)}
    return pd.DataFrame(columns | {"w": rng.uniform(0.5, 2, row_count).round(2), "n": rng.integers(1, 4, row_count)})


if __name__ == "__main__":
    simulate_cohort().to_csv(sys.stdout, index=False)
