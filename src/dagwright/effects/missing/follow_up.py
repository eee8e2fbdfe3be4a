"""The predictors through which an outcome with a follow-up time enters the imputation model."""

from collections.abc import Mapping

import numpy as np

from dagwright.tables.dataset import Array, InMemoryDataset


def summarize_follow_up(
    rows: InMemoryDataset, outcome: str, columns: Mapping[str, str], person: str | None
) -> dict[str, Array]:
    """Return a count with its rate, or a status with the Nelson-Aalen cumulative hazard (White and Royston 2009).

    `columns` are keyed by attribute. The start-stop rows of one `person` each get that person's totals.
    """
    values, status = rows.block.values, rows.block.values[outcome]
    if "time" not in columns:
        times = values[columns["person_time"]]
        return {"\0count": status.astype(float), "\0time": times, "\0rate": status / np.maximum(times, 1e-300)}
    exits = values[columns["time"]]
    entries = values[columns["entry"]] if "entry" in columns else np.full(rows.size, -np.inf)
    summaries = {}
    # Whichever level is the censored one, each has an indicator and the others have a cumulative hazard.
    for level in range(len(rows.columns[outcome].levels)):
        times = np.sort(exits[status == level])
        at_risk = np.searchsorted(np.sort(entries), times) - np.searchsorted(np.sort(exits), times)
        hazards = np.append(0, np.cumsum(1 / np.maximum(at_risk, 1)))
        at_entry, at_exit = hazards[np.searchsorted(times, [entries, exits], "right")]
        summaries[f"\0hazard {level}"] = at_exit - at_entry
        if level:
            summaries[f"\0status {level}"] = (status == level).astype(float)
    if person is None:
        return summaries
    return {name: np.bincount(values[person], each)[values[person]] for name, each in summaries.items()}
