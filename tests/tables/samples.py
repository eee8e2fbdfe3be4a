"""A simulated study with one column of each type, and helpers that load and compare it."""

import numpy as np
import pandas as pd

from dagwright import read_data
from dagwright.tables.progress import observe_progress

NAMES = ["treated", "région", "income", "price", "change", "filed"]


def simulate_study(n=40, seed=1):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "treated": rng.choice(["yes", "no"], n),
            "région": rng.choice(["Zürich", "Genève", "New York"], n),
            "income": rng.uniform(500, 90_000, n).round(2),
            "price": rng.integers(900, 50_000, n),
            "change": rng.normal(size=n).round(3),
            "filed": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        }
    )
    frame.loc[3, "income"] = np.nan
    return frame


def load_rows(data, names, options=None, **roles):
    names = names.split() if isinstance(names, str) else names
    dataset = read_data(data, expected=names, **options or {}).load_dataset(names, **roles)
    with observe_progress(lambda *_: None, lambda _: None):
        return dataset.load_into_memory("a test")


def load_values(data, name="x", **options):
    return load_rows(data, [name], options, numeric=[name], incomplete=[name]).block.values[name]


def assert_same_study(data, reference=None, **options):
    actual = load_rows(data, NAMES, options)
    expected = load_rows(simulate_study() if reference is None else reference, NAMES)
    assert (actual.n, actual.dropped) == (expected.n, expected.dropped)
    for name in NAMES:
        assert actual.columns[name].kind == expected.columns[name].kind
        np.testing.assert_allclose(actual.block.values[name], expected.block.values[name], rtol=1e-12)
    return actual


def write_data_file(directory, content, name="data.csv"):
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def force_streaming(monkeypatch):
    """Lower the size limits, so that files of a few kilobytes are chunked and streamed."""
    monkeypatch.setattr("dagwright.tables.io.chunks.MIN_ACCELERATED_BYTES", 0)
    monkeypatch.setattr("dagwright.tables.io.chunks.CHUNK_BYTES", 4_096)
    monkeypatch.setattr("dagwright.tables.io.columnar.PARTITION_CELLS", 500)
    monkeypatch.setattr("dagwright.tables.io.column_cache._MAX_MEMORY_BYTES", 2_000)
    monkeypatch.setattr("dagwright.tables.backends.streaming.MAX_IN_MEMORY_CELLS", 0)
