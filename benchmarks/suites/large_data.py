"""A regression from a file of each format, and from files that are streamed.

Each peer reads only the columns in use, checks nothing, and passes them to statsmodels as arrays.
The data are simulated. `python -m benchmarks.suites.large_data ROWS` gives the time, the passes
and the peak memory of streaming that many rows.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

import dagwright as dw
from benchmarks.harness import Benchmark
from dagwright.tables.dataset import DATA_PASS_TASK
from dagwright.tables.progress import observe_progress

MODEL_COLUMNS = ["y", "x", "age", "bmi", "sex"]
FORMULA = "y ~ x + age + bmi + sex"
DIAGRAM = "dag { {age bmi sex region} -> {x y}  x -> y  x [exposure] y [outcome] }"
REGIONS = ["north", "south", "east", "west", "centre", "isles"]
CHUNK_ROW_COUNT = 1_000_000


def simulate_registry(row_count: int, seed: int = 0) -> pl.DataFrame:
    """Eight columns; the effect of x on y is 1."""
    rng = np.random.default_rng(seed)
    age, bmi = rng.normal(50, 10, row_count).round(1), rng.normal(26, 4, row_count).round(2)
    sex, region = rng.integers(0, 2, row_count), rng.integers(0, len(REGIONS), row_count)
    x = (rng.logistic(size=row_count) < (age - 58) / 20 + sex / 2).astype(int)
    y = (x + age / 10 + bmi / 8 + sex + region / 4 + rng.normal(size=row_count)).round(3)
    return pl.DataFrame({"x": x, "y": y, "age": age, "bmi": bmi, "sex": sex}).with_columns(
        region=pl.Series(REGIONS).gather(region),
        clinic=rng.integers(0, 2_000, row_count),
        unused=rng.integers(0, 99, row_count),
    )


def write_registry(path: Path, row_count: int) -> Path:
    """Write Parquet or CSV one chunk at a time."""
    import pyarrow.parquet

    chunks = (
        simulate_registry(min(CHUNK_ROW_COUNT, row_count - start), start)
        for start in range(0, row_count, CHUNK_ROW_COUNT)
    )
    if path.suffix == ".csv":
        with path.open("wb") as file:
            for chunk in chunks:
                chunk.write_csv(file, include_header=not file.tell())
    else:
        with pyarrow.parquet.ParquetWriter(path, simulate_registry(1).to_arrow().schema) as writer:
            for chunk in chunks:
                writer.write_table(chunk.to_arrow())
    return path


def run_dagwright(path: Path) -> tuple[float, float]:
    slope = dw.regress(path, FORMULA).coefficients["x"]
    return slope.estimate, slope.se


def run_statsmodels(read: Callable[[Path], Any], path: Path) -> tuple[float, float]:
    from statsmodels.regression.linear_model import OLS

    frame = read(path)
    y, *columns = (np.asarray(frame[name], float) for name in MODEL_COLUMNS)
    fit = OLS(y, np.array([*columns, np.ones(len(y))]).T, hasconst=True).fit(cov_type="HC1")
    return fit.params[0], fit.bse[0]


def build_file_benchmark(label: str, path: Path, readers: dict[str, Callable[[Path], Any]]) -> Benchmark:
    peers = {f"{name} + statsmodels": partial(run_statsmodels, reader, path) for name, reader in readers.items()}
    return Benchmark(label, partial(run_dagwright, path), peers)


def generate_formats() -> Iterator[tuple[str, str, int, Callable[..., Any], dict[str, Callable[..., Any]]]]:
    """The name, suffix, rows, writer and peer readers of each format."""
    import pandas as pd
    import pyreadstat
    import rdata

    def wrap_pandas_writer(write: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        return lambda frame, path: write(frame.to_pandas(), path, **options)

    def save_rds(frame: pl.DataFrame, path: Path) -> None:
        rdata.write_rds(path, frame.drop("region").cast(pl.Float64).to_pandas())

    def wrap_readstat_reader(read: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
        return {"pyreadstat": lambda path: read(path, usecols=MODEL_COLUMNS)[0]}

    write_csv, columns = pl.DataFrame.write_csv, {"columns": MODEL_COLUMNS}
    csv = {"polars": partial(pl.read_csv, **columns), "pandas": partial(pd.read_csv, usecols=MODEL_COLUMNS)}
    decimal_comma = {"separator": ";", "decimal_comma": True}
    decimal_comma_readers = {"polars": partial(pl.read_csv, **columns, **decimal_comma)}
    parquet, arrow = ({"polars": partial(reader, **columns)} for reader in (pl.read_parquet, pl.read_ipc))
    excel = {"polars": partial(pl.read_excel, **columns)}
    stata = {"pandas": partial(pd.read_stata, **columns)}
    yield "CSV", "csv", 2_000, write_csv, csv
    yield "CSV", "csv", 1_000_000, write_csv, csv
    yield "CSV with decimal commas", "csv", 1_000_000, partial(write_csv, **decimal_comma), decimal_comma_readers
    yield "Parquet", "parquet", 1_000_000, pl.DataFrame.write_parquet, parquet
    yield "Arrow", "arrow", 1_000_000, pl.DataFrame.write_ipc, arrow
    yield "Excel", "xlsx", 20_000, pl.DataFrame.write_excel, excel
    yield "Stata", "dta", 200_000, wrap_pandas_writer(pd.DataFrame.to_stata, version=118), stata
    yield "SPSS", "sav", 100_000, wrap_pandas_writer(pyreadstat.write_sav), wrap_readstat_reader(pyreadstat.read_sav)
    yield "SAS", "xpt", 100_000, wrap_pandas_writer(pyreadstat.write_xport), wrap_readstat_reader(pyreadstat.read_xport)
    yield "R", "rds", 200_000, save_rds, {"rdata": rdata.read_rds}


def generate_benchmarks() -> Iterator[Benchmark]:
    with TemporaryDirectory() as directory:
        for name, suffix, row_count, write, readers in generate_formats():
            path = Path(directory, f"registry.{suffix}")
            write(simulate_registry(row_count), path)
            yield build_file_benchmark(f"Read {name} and fit, {row_count:,} rows", path, readers)
        path = write_registry(Path(directory, "large.parquet"), 6_000_000)
        in_memory_readers = {"polars": partial(pl.read_parquet, columns=MODEL_COLUMNS)}
        yield build_file_benchmark("Stream Parquet and fit, 6,000,000 rows", path, in_memory_readers)


def measure_streaming(call: str, path: Path) -> str:
    """Measure `call`. Run this in a separate process, so that the peak memory excludes other calls."""
    passes, start = Counter[str](), time.perf_counter()
    with observe_progress(lambda task, done, total: passes.update([task] * (0 < done == total))):
        if call == "estimate":
            dw.estimate(dw.parse_diagram(DIAGRAM), path)
        else:
            dw.regress(path, "x ~ age + bmi + sex + region", family="probit", cluster="clinic")
    seconds = time.perf_counter() - start
    peak_bytes = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1_024
    return f"| {call} | {path.name} | {seconds:.0f} s | {passes[DATA_PASS_TASK]} | {peak_bytes / 1e6:.0f} MB |"


def main(row_count: int) -> None:
    print("| Call | File | Time | Passes | Peak memory |\n|---|---|--:|--:|--:|")
    for name in ("registry.parquet", "registry.csv"):
        with TemporaryDirectory() as directory:
            path = write_registry(Path(directory, name), row_count)
            for call in ("estimate", "regress"):
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    print(process.submit(measure_streaming, call, path).result(), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
