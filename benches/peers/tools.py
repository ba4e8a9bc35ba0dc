"""Running and timing the tools, and the data that they run on."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

Table: TypeAlias = Iterator[list[str]]

PEERS = Path(os.environ["PEERS"])
WORK = PEERS / "work"
WORK.mkdir(exist_ok=True)
GPUMF = PEERS.parent / "release" / "gpumf"
MODEL = WORK / "model.gpumf"
THREADS = len(os.sched_getaffinity(0))
# The peers run on the CPU, so gpumf does too unless told otherwise.
DEVICE = os.environ.get("GPUMF_DEVICE", "cpu")


@dataclass
class Run:
    seconds: float
    peak_bytes: int
    output: str


def run(*command: object, status: int = 0) -> Run:
    """Times a whole process. GNU time measures its memory, which a child of this large process would inherit."""
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *map(str, command)], capture_output=True, text=True, cwd=WORK)
    if done.returncode != status:
        sys.exit(f"{command} failed: {done.stderr}")
    return Run(time.perf_counter() - start, 1024 * int(done.stderr.split()[-1]), done.stdout)


def gpumf(*arguments: object) -> Run:
    return run(GPUMF, *arguments, "--quiet", "--device", DEVICE)


def train(data: Path, flags: str) -> tuple[Run, list[float]]:
    """Trains into `MODEL` with no blend, as the peers have none. Also returns the time of each epoch."""
    ranking = [] if "--model" in flags else ["--rank", "factors"]
    done = gpumf("train", data, "-o", MODEL, "--json", *ranking, *flags.split())
    return done, [epoch["seconds"] for epoch in json.loads(done.output)["history"]]


def libmf(data: Path, flags: str, saves: bool = True) -> Run:
    """It has no flag to skip the save, but gives up on a path that it cannot open."""
    model, status = ("libmf.model", 0) if saves else ("absent/libmf.model", 1)
    return run(PEERS / "mf-train", "--quiet", "-s", THREADS, *flags.split(), data, model, status=status)


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - start, result


@dataclass
class Data:
    """Training and test rows with the columns user, item and rating, and files of both that every tool reads."""

    train: pl.DataFrame
    test: pl.DataFrame
    train_file: Path
    test_file: Path

    @property
    def shape(self) -> tuple[int, int]:
        both = pl.concat([self.train, self.test], how="vertical_relaxed")
        return both["user"].max() + 1, both["item"].max() + 1


def _data(name: str, train: pl.DataFrame, test: pl.DataFrame) -> Data:
    data = Data(train, test, WORK / f"{name}.train", WORK / f"{name}.test")
    train.write_csv(data.train_file, separator=" ", include_header=False)
    test.write_csv(data.test_file, separator=" ", include_header=False)
    return data


def held_out(name: str, rows: pl.DataFrame) -> Data:
    return _data(name, rows[len(rows) // 50 :], rows[: len(rows) // 50])


@cache
def generated(shape: str = "medium") -> Data:
    """Ratings from `gpumf bench --write` in shuffled order, with a fiftieth held out."""
    gpumf("bench", "--shape", shape, "--write", "generated.csv")
    return held_out(shape, pl.read_csv(WORK / "generated.csv").sample(fraction=1.0, shuffle=True, seed=0))


def public_files(name: str) -> tuple[Path, Path]:
    if "GPUMF_DATA" not in os.environ:
        sys.exit("this part needs the public data sets; set GPUMF_DATA to their folder")
    folder = Path(os.environ["GPUMF_DATA"]) / name
    if name == "ml-100k":
        return folder / "ua.base", folder / "ua.test"
    return next(folder.glob("train.*")), next(folder.glob("test.*"))


def public_rows(name: str) -> list[pl.DataFrame]:
    """The training and the test rows of a public set: user, item, rating, and the time if it has one."""
    parts = []
    for path in public_files(name):
        if name == "retail":
            cells = pl.read_csv(path, infer_schema=False).select("CustomerID", "StockCode", "Quantity", "InvoiceDate")
            cells = cells.drop_nulls().filter(pl.col("Quantity").cast(int) > 0)
        else:
            text = path.read_bytes().replace(b"::", b"\t")
            cells = pl.read_csv(text, separator="\t", has_header=text[:1].isalpha(), infer_schema=False)
        rating = pl.nth(2).cast(pl.Float64) if cells.width > 2 else pl.lit(1.0)
        time = pl.nth(3) if cells.width > 3 else None
        parts.append(cells.select(user=pl.nth(0), item=pl.nth(1), rating=rating, time=time))
    return parts


def numbered(name: str, train: pl.DataFrame, test: pl.DataFrame) -> Data:
    """With the ids numbered from 0 in order of appearance, as the peers need."""
    rows = pl.concat([train, test]).with_row_index()
    sides = ((pl.col("index").min().over(side).rank("dense") - 1).alias(side) for side in ("user", "item"))
    rows = rows.select(*sides, "rating")
    return _data(name, rows[: len(train)], rows[len(train) :])


@cache
def public(name: str) -> Data:
    return numbered(name, *public_rows(name))
