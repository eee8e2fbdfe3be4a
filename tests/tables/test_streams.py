"""Streamed files and Dask give the same results as an in-memory table."""

import json
import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream

import dagwright as dw
from dagwright.cli.app import main
from dagwright.tables.backends.streaming import PartitionedDataset
from dagwright.tables.dataset import DATA_PASS_TASK
from dagwright.tables.io.chunks import Chunk
from dagwright.tables.progress import observe_progress
from tests.tables.samples import force_streaming, load_rows, load_values, write_data_file

DIAGRAM_TEXT = "dag { {age region} -> {x y}  x -> y  x [exposure] y [outcome] }"
DIAGRAM = dw.parse_diagram(DIAGRAM_TEXT)
MISSPECIFIED_DIAGRAM = dw.parse_diagram("dag { {age region} -> x -> y }")


def simulate_frame(n=600):
    """Rows are sorted by region, so most partitions lack some levels. Every school spans many partitions."""
    rng = np.random.default_rng(5)
    region = np.sort(rng.integers(0, 4, n))
    age = rng.normal(size=n)
    x = (rng.random(n) < 1 / (1 + np.exp(-age / 2 - region / 4 + 0.4))).astype(int)
    frame = pd.DataFrame(
        {
            "x": x,
            "y": x + age + region / 2 + rng.normal(size=n),
            "age": np.where(rng.random(n) < 0.03, np.nan, age),
            "region": np.array(["west", "north", "south", "east"])[region],
            "school": [f"s{school}" for school in rng.integers(0, 30, n)],
            "w": rng.uniform(0.5, 2, n),
        }
    )
    frame.loc[:160, "w"] = 0  # One partition has only zero weights.
    return frame


FRAME = simulate_frame()


def compute_estimates(data):
    fit = dw.regress(data, "x ~ age + region", family="probit", cluster="school")
    effect = dw.estimate(DIAGRAM, data, cluster="school", weights="w", flexible=False)
    estimates = [*fit.coefficients.values(), effect]
    return [fit.n, effect.n, *(estimate.estimate for estimate in estimates), *(estimate.se for estimate in estimates)]


def extract_numbers(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [number for item in items for number in extract_numbers(item)]
    return [value] if isinstance(value, int | float) else []


CALLS = {
    "estimate": lambda data: dw.estimate(DIAGRAM, data),
    "reanalyze": lambda data: dw.reanalyze(DIAGRAM, data, "y ~ x + age + region", cluster="school"),
    "falsify": lambda data: dw.falsify(MISSPECIFIED_DIAGRAM, data, cluster="school"),
}


def assert_same_result(call, data):
    actual, expected = (extract_numbers(CALLS[call](source).to_dict()) for source in (data, FRAME))
    assert len(expected) > 8
    assert actual == pytest.approx(expected, rel=1e-9, abs=1e-10)


@pytest.fixture(scope="module")
def expected_estimates():
    return pytest.approx(compute_estimates(FRAME), rel=1e-9)


@pytest.fixture(params=["csv", "parquet"])
def path(request, tmp_path, monkeypatch):
    force_streaming(monkeypatch)
    getattr(FRAME, f"to_{request.param}")(tmp_path / f"a.{request.param}")
    return tmp_path / f"a.{request.param}"


def test_a_streamed_file_gives_the_same_estimates(path, expected_estimates):
    assert isinstance(dw.read_data(path).load_dataset(["age", "region"]), PartitionedDataset)
    assert compute_estimates(path) == expected_estimates


@pytest.mark.parametrize("call", CALLS)
def test_every_number_of_a_result_is_the_same_from_a_streamed_file(path, call):
    assert_same_result(call, path)


@pytest.mark.parametrize("option", [{"bootstrap": 100}, {"method": "matching"}])
def test_the_memory_notice_precedes_any_data_pass(path, option):
    def assert_no_data_pass(task, completed, total):
        assert task != DATA_PASS_TASK

    def raise_notice(notice):
        raise InterruptedError(notice)

    with observe_progress(assert_no_data_pass, raise_notice), pytest.raises(InterruptedError, match="rows in memory"):
        dw.estimate(DIAGRAM, path, **option)


def test_an_interrupt_clears_the_terminal_progress_bar(path, monkeypatch, capsys):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("dagwright.cli.data._PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr("dagwright.tables.backends.streaming._map_nonempty_block", raise_interrupt)
    command = ["estimate", str(write_data_file(path.parent, DIAGRAM_TEXT, "a.dag")), str(path)]
    assert (main(command), *capsys.readouterr()) == (130, "", "Interrupted.\n")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert main(command) == 130
    stderr = capsys.readouterr().err
    assert DATA_PASS_TASK in stderr
    assert stderr.rindex("\x1b[?25l") < stderr.rindex("\x1b[?25h") < stderr.index("Interrupted.")


def test_streamed_discrete_rows_collapse(path):
    actual, expected = (dw.read_data(data).load_dataset(["x", "region"]) for data in (path, FRAME))
    assert actual.block.counts.tolist() == expected.block.counts.tolist()


def test_a_text_file_is_parsed_once(tmp_path, monkeypatch):
    force_streaming(monkeypatch)
    first_row_numbers, parse = [], Chunk.parse_columns
    monkeypatch.setattr(
        Chunk,
        "parse_columns",
        lambda chunk, *arguments: first_row_numbers.append(chunk.first_row_number) or parse(chunk, *arguments),
    )
    dw.estimate(DIAGRAM, write_data_file(tmp_path, FRAME.to_csv()), flexible=False)
    assert len(first_row_numbers) == len(set(first_row_numbers)) > 5


def test_a_column_type_is_inferred_across_partitions(tmp_path, monkeypatch):
    force_streaming(monkeypatch)
    path = write_data_file(tmp_path, "x,y\n" + "0,0\n1,1\n2,0\n" * 900 + "3+,2\n" * 1_500)
    columns = dw.read_data(path).load_dataset("xy").columns
    assert (columns["x"].levels, columns["y"].kind) == ((0, 1, 2, "3+"), "number")


def test_loading_into_memory_emits_a_notice_or_raises(path, monkeypatch):
    dataset = dw.read_data(path).load_dataset(["y"])
    notices = []
    with observe_progress(lambda *_: None, notices.append):
        assert dataset.load_into_memory("matching").block.values["y"] == pytest.approx(FRAME.y.to_numpy())
    assert notices[0].startswith("Matching needs all 600 rows in memory")
    monkeypatch.setattr("dagwright.tables.backends.streaming.get_memory_limit", lambda: 1_000)
    with pytest.raises(dw.DataError, match="Use a method that streams"):
        dataset.load_into_memory("matching")


def test_a_progress_callback_can_cancel_loading(path):
    def cancel_task(task, completed, total):
        if 0 < completed < total:
            raise KeyboardInterrupt

    table = dw.read_data(path)
    with observe_progress(cancel_task), pytest.raises(KeyboardInterrupt):
        table.load_dataset(["y"])
    assert load_rows(table, "y").n == len(FRAME)


def test_a_dask_frame_needs_no_cluster():
    table = dw.read_data(dd.from_pandas(FRAME, npartitions=11))
    dataset = table.load_dataset(["age", "region"])
    assert dataset.map_reduce(lambda block: block.values["age"].sum()) == pytest.approx(FRAME.age.sum())
    assert dataset.columns["region"].levels == ("east", "north", "south", "west")
    assert table.compute_checksum() == dw.read_data(FRAME).compute_checksum()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as dask_client:
        yield dask_client


def test_workers_read_their_own_partitions(client, path):
    table = dw.read_data(path, scheduler=client.scheduler.address)
    dataset, client_pid = table.load_dataset(["y"]), os.getpid()
    total, local_block_count = dataset.map_reduce(lambda block: (block.values["y"].sum(), os.getpid() == client_pid))
    assert (total, local_block_count) == (pytest.approx(FRAME.y.sum()), 0)


@pytest.mark.parametrize("call", CALLS)
def test_every_number_of_a_result_is_the_same_on_a_cluster(client, call):
    assert_same_result(call, dd.from_pandas(FRAME, npartitions=3))


def test_workers_apply_the_checks_that_span_chunks(client, tmp_path, monkeypatch):
    force_streaming(monkeypatch)
    text = "g,x\n" + "01/02/1970,1\n" * 900 + "01/13/1970,2\n"
    assert load_values(write_data_file(tmp_path, text), "g", scheduler=client).tolist() == [1] * 900 + [12]
    with pytest.raises(dw.DataError, match=r"row 903 .* holds the sums"):
        load_values(write_data_file(tmp_path, text + "Total,902\n" + text), scheduler=client)


def test_a_command_uses_the_scheduler(client, tmp_path, capsys):
    FRAME.to_parquet(tmp_path / "a.parquet")
    command = ["estimate", str(write_data_file(tmp_path, DIAGRAM_TEXT, "a.dag")), str(tmp_path / "a.parquet")]
    with get_task_stream(client) as stream:
        assert main([*command, "--json", "--scheduler", client.scheduler.address]) == 0
    assert stream.data
    effect, expected = json.loads(capsys.readouterr().out), CALLS["estimate"](FRAME)
    assert (effect["estimate"], effect["se"]) == pytest.approx((expected.estimate, expected.se), rel=1e-9)


def test_a_data_error_on_a_worker_is_propagated(client):
    data = dd.from_pandas(FRAME.assign(w=FRAME.w.mask(FRAME.index == 400, -1)), npartitions=2)
    with pytest.raises(dw.DataError, match="Partition 1, row 101, column 'w'"):
        dw.regress(data, "y ~ x", weights="w")


def test_a_cluster_gives_the_same_estimates_after_a_worker_is_killed(client, expected_estimates):
    worker_pid, passes = next(iter(client.run(os.getpid).values())), []

    def kill_during_the_fit(task, completed, total):
        if completed == 0:
            passes.append(task)
            if len(passes) == 5:
                os.kill(worker_pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)

    with observe_progress(kill_during_the_fit):
        assert compute_estimates(dd.from_pandas(FRAME, npartitions=5)) == expected_estimates
    assert worker_pid not in client.run(os.getpid).values()


def test_tasks_do_not_share_the_state_of_a_block_function(client):
    """A worker can hang if it pickles a function for a peer while a task changes that function's state."""
    dataset, calls = dw.read_data(dd.from_pandas(FRAME, npartitions=6)).load_dataset(["y"]), []

    def count_calls(block):
        calls.append(block.size)
        return len(calls)

    assert dataset.map_reduce(count_calls) == 6
