"""Validate the follow-up times, and join each person's start-stop rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dagwright.effects.estimators.survival.timeline import CENSORED, StatusCoding
from dagwright.effects.nuisance.positivity import MAX_VIOLATION_FRACTION
from dagwright.effects.specification.follow_up import FollowUp, find_person_column
from dagwright.errors import DataError, NotSupportedError, format_list
from dagwright.tables.columns import Column
from dagwright.tables.dataset import Array, InMemoryDataset

FIRST_SPELL = "\0first spell"
"""The indicator of each person's first row. It exists if a gap or a change of exposure leaves anyone with several."""


def count_observations(rows: InMemoryDataset, mask: Array) -> int:
    return int(mask.sum() if rows.block.counts is None else mask @ rows.block.counts)


def filter_rows(rows: InMemoryDataset, mask: Array, note: str) -> InMemoryDataset:
    """Keep the rows of `mask`. `note` describes the others, and follows their count."""
    if mask.all():
        return rows
    if not mask.any():
        raise DataError(f"All {rows.n:,} observations {note}")
    block, n = rows.block.take(np.flatnonzero(mask)), count_observations(rows, mask)
    return replace(
        rows, block=block, size=block.size, n=n, notes=(f"{rows.n - n:,} observation(s) {note}", *rows.notes)
    )


def replace_values(rows: InMemoryDataset, values: dict[str, Array]) -> InMemoryDataset:
    return replace(rows, block=replace(rows.block, values={**rows.block.values, **values}))


def validate_times(rows: InMemoryDataset, follow_up: FollowUp) -> None:
    time, entry, values = follow_up.time, follow_up.entry, rows.block.values
    if entry is None:
        if follow_up.has_dates:
            raise DataError(
                f'{time} holds dates, not lengths of follow-up. Name the column of starting dates with entry="...".'
            )
        if count := count_observations(rows, values[time] < 0):
            raise DataError(f"{time} is negative in {count:,} observation(s). Correct or remove those follow-up times.")
    elif (count := count_observations(rows, values[time] < values[entry])) > MAX_VIOLATION_FRACTION * rows.n:
        raise DataError(
            f"{time} is before {entry} in {count:,} observations. Both must be on one time scale, so that {time} is "
            "the time of exit. For time since entry, remove the attribute entry."
        )


def align_entries(
    rows: InMemoryDataset,
    follow_up: FollowUp,
    coding: StatusCoding,
    identifiers: Sequence[str],
    exposures: Sequence[str],
) -> tuple[InMemoryDataset, FollowUp, bool]:
    """Return one row for each spell, the follow-up on its final time scale, and whether any rows were joined."""
    assert follow_up.entry is not None
    entry, time, values = follow_up.entry, follow_up.time, rows.block.values
    is_at_risk = values[time] > values[entry]
    person = find_person_column(rows.block.take(np.flatnonzero(is_at_risk)), entry, time, identifiers)
    if not person and (follow_up.has_dates or not np.ptp(values[entry])):
        is_at_risk = values[time] >= values[entry]  # With no delayed entry, an event at time 0 counts.
    rows = filter_rows(rows, is_at_risk, f"have no time at risk between {entry} and {time}, and are left out.")
    origins = rows.block.values[entry]
    if person:
        rows, origins = _join_intervals(rows, follow_up, coding, person, identifiers, exposures)
        if not (is_first := rows.block.values[entry] == origins).all():
            rows = replace_values(rows, {FIRST_SPELL: is_first.astype(np.intp)})
            column = Column(name=FIRST_SPELL, kind="binary", levels=(0, 1))
            rows = replace(rows, columns={**rows.columns, FIRST_SPELL: column})
    rows = replace(rows, columns={name: c for name, c in rows.columns.items() if name not in identifiers})
    if follow_up.has_dates:
        rows = replace_values(rows, {name: rows.block.values[name] - origins for name in follow_up.columns})
        rows = replace(rows, notes=(f"Time is counted in days from the date in {entry}.", *rows.notes))
    return rows, follow_up if np.ptp(rows.block.values[entry]) else replace(follow_up, entry=None), bool(person)


def _join_intervals(
    rows: InMemoryDataset,
    follow_up: FollowUp,
    coding: StatusCoding,
    name: str,
    identifiers: Sequence[str],
    exposures: Sequence[str],
) -> tuple[InMemoryDataset, Array]:
    """Join the consecutive rows of each value of `name` while the exposures are constant, up to the first event.

    Return the rows, and the time at which each row's person first entered.
    """
    assert follow_up.entry is not None
    entry, time, status = follow_up.entry, follow_up.time, coding.column.name
    block = rows.block.take(np.lexsort([rows.block.values[entry], rows.block.values[name]]))
    values = block.values
    is_same_person = (values[name][1:] == values[name][:-1]) & (values[name][1:] >= 0)

    def flag_changes(names: Sequence[str]) -> Array:
        changes = [~np.isclose(values[n][1:], values[n][:-1], rtol=0, atol=0, equal_nan=True) for n in names]
        return np.append(False, is_same_person & np.any(changes, axis=0))

    is_first = np.append(True, ~is_same_person)
    first_indices = np.flatnonzero(is_first)[is_first.cumsum() - 1]
    has_event = coding.get_causes(block) != CENSORED
    earlier_events = has_event.cumsum() - has_event
    is_event_free = earlier_events == earlier_events[first_indices]
    covariates = [n for n in rows.columns if n not in (entry, time, status, *exposures, *identifiers)]
    varying = [n for n in covariates if (flag_changes([n]) & is_event_free).any()]
    is_switch = flag_changes(exposures) & is_event_free
    if is_switch.any() and varying:
        raise NotSupportedError(
            f"{format_list(exposures)} and {format_list(varying)} both change during the follow-up of a {name}, so no "
            "single adjustment gives risks. Draw a node for each period and use the g-formula, or fit a Cox model with "
            f'regress and "Surv({entry}, {time}, {status}) ~ ...".'
        )
    is_start = is_event_free & (is_first | is_switch | np.append(False, values[entry][1:] > values[time][:-1]))
    kept_indices = np.flatnonzero(is_event_free)
    starts, ends = np.flatnonzero(is_start), kept_indices[np.append(is_start[kept_indices][1:], True)]
    joined = block.take(starts)
    changes = {n: values[n][first_indices[starts]] for n in varying} | {n: values[n][ends] for n in (time, status)}
    notes = [f"The {rows.size:,} start-stop rows are the follow-up of {is_first.sum():,} values of {name}."]
    notes += ["Follow-up after a first event is left out."] * (not is_event_free.all())
    notes += [f"The first values of {format_list(varying)} are used, as baseline covariates."] * bool(varying)
    notes += [
        f"{format_list(exposures)} changes during follow-up. The risks are those of keeping one level throughout, if "
        "the hazard depends only on the current level and no time-varying confounder drives the changes."
    ] * bool(is_switch.any())
    n = joined.size if joined.counts is None else int(joined.counts.sum())
    rows = replace(rows, block=joined, size=joined.size, n=n, notes=(" ".join(notes), *rows.notes))
    return replace_values(rows, changes), values[entry][first_indices[starts]]
