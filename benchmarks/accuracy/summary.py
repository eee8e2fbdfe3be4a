"""Summarise a data frame with one row for each study and method as a Markdown table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.accuracy.methods import DAGWRIGHT

GROUP_LABELS = {
    "direction": "Effect {}",
    "row_count": "{:,} rows",
    "surface": "Surface: {}",
    "outcome_type": "Outcome: {}",
}
BOOTSTRAP_REPLICATE_COUNT = 2_000


def iterate_groups(results: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "All", results
    for column, label in GROUP_LABELS.items():
        if results[column].nunique() > 1:
            for value, group in results.groupby(column, sort=False):
                yield label.format(value), group


def format_rmse_ratio(squared_errors: pd.DataFrame, peer: str) -> str:
    """Return Dagwright's RMSE over the peer's, with a 95% interval from a paired bootstrap of the studies."""
    pairs = squared_errors[[DAGWRIGHT, peer]].to_numpy()
    if len(pairs) < 10:
        return ""
    indices = np.random.default_rng(0).integers(len(pairs), size=(BOOTSTRAP_REPLICATE_COUNT, len(pairs)))
    ratio, replicates = (np.sqrt(np.divide(*sample.mean(axis=-2).T)) for sample in (pairs, pairs[indices]))
    lower, upper = np.quantile(replicates, [0.025, 0.975])
    return f"{ratio:.2f} ({lower:.2f} to {upper:.2f})"


def summarize_group(results: pd.DataFrame, methods: list[str]) -> dict[str, str]:
    """Return the cells of one row. RMSE and coverage use the studies that every method answered."""
    errors, is_covered, cpu_seconds = (
        results.pivot(index="study", columns="method", values=column)[methods]
        for column in ("scaled_error", "is_covered", "cpu_seconds")
    )
    squared_errors = errors.dropna() ** 2
    cells = {"Count": str(len(errors))}
    for method in methods:
        rmse, coverage = squared_errors[method].mean() ** 0.5, is_covered.loc[squared_errors.index, method].mean()
        cells[f"{method}: RMSE (coverage)"] = f"{rmse:.2f} ({coverage:.1%})"
    for peer in methods[1:]:
        cells[f"RMSE over that of {peer}"] = format_rmse_ratio(squared_errors, peer)
    cells["Refusals"] = " / ".join(map(str, errors.isna().sum()))
    cells["CPU s"] = " / ".join(f"{seconds:.3g}" for seconds in cpu_seconds.mean())
    if methods[1:]:
        speedups = cpu_seconds[methods[1:]].mean() / cpu_seconds[DAGWRIGHT].mean()
        cells["Peers' time over ours"] = " / ".join(f"{speedup:.1f}x" for speedup in speedups)
    return cells


def format_summary(results: pd.DataFrame) -> str:
    methods = list(results.method.unique())
    rows = [{"Studies": label, **summarize_group(group, methods)} for label, group in iterate_groups(results)]
    header, *body = (f"| {' | '.join(cells)} |" for cells in (rows[0], *(row.values() for row in rows)))
    return "\n".join([header, "|---|" + "--:|" * (len(rows[0]) - 1), *body])
