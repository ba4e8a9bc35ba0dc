"""ALS on Ray beside Spark and one process. Each engine runs as `python -m peers.cluster`, in a network namespace."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import polars as pl

from . import scoring
from .tools import MODEL, THREADS, WORK, Table, generated, public, timed, train

FACTORS, EPOCHS, SPARK_EPOCHS = 64, 10, 3


def apart(*arguments: object) -> Any:
    """Runs this file with only a loopback interface, and returns what it prints last."""
    namespace = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "SPARK_LOCAL_IP": "127.0.0.1"}
    command = [*namespace, sys.executable, "-m", "peers.cluster", *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def peak_bytes(_: object) -> int:
    """Of the calling process, without the shared memory that it has mapped."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * (int(status["VmHWM"].split()[0]) - int(status["RssShmem"].split()[0]))


def on_ray(data: str, workers: str, options: str) -> dict[str, float]:
    import ray

    import gpumf.ray
    from gpumf.ray._group import connect

    start = timed(connect)[0]
    seconds, trained = timed(gpumf.ray.fit, data, workers=int(workers), device="cpu", **json.loads(options))
    trained.model.save(MODEL)
    peaks = ray.get([actor.__ray_call__.remote(peak_bytes) for actor in trained._group.actors])
    epoch = median(record["seconds"] for record in trained.model.history)
    return {"start": start, "fit": seconds, "epoch": epoch, "peak": max(peaks), "sent": trained.bytes_sent}


def on_spark(data: str) -> dict[str, float]:
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession

    settings = SparkSession.builder.master(f"local[{THREADS}]").config("spark.driver.memory", "6g")
    spark = settings.config("spark.ui.enabled", "false").getOrCreate()
    rows = spark.read.parquet(data).cache()
    rows.count()

    def seconds(epochs: int) -> float:
        start = time.perf_counter()
        ALS(rank=FACTORS, maxIter=epochs, regParam=0.07).fit(rows).userFactors.count()
        return time.perf_counter() - start

    seconds(1)
    return {"epoch": (seconds(1 + SPARK_EPOCHS) - seconds(1)) / SPARK_EPOCHS}


def speed() -> Table:
    yield ["ALS, 64 factors", "Epoch", "Files to model", "A worker's peak memory", "Sent per epoch", "RMSE"]
    data, folder = generated(), WORK / "parts"
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(data.train.iter_slices(len(data.train) // 12 + 1)):
        part.with_columns(pl.col("rating").cast(pl.Float32)).write_parquet(folder / f"{number:02}.parquet")
    yield ["Spark, `local[2]`", f"{apart('spark', folder)['epoch']:.1f} s", "", "", "", ""]
    done, epochs = train(folder, "--solver als")
    figures = [f"{median(epochs):.3f} s", f"{done.seconds:.1f} s", f"{done.peak_bytes / 1e6:.0f} MB", ""]
    yield ["One gpumf process", *figures, f"{scoring.gpumf_rmse(data):.4f}"]
    for workers in (1, 2, 4):
        short, found = (apart("ray", folder, workers, json.dumps({"epochs": epochs})) for epochs in (1, EPOCHS))
        sent = (found["sent"] - short["sent"]) / (EPOCHS - 1)
        times = f"{found['epoch']:.3f} s", f"{found['fit']:.1f} s, and {found['start']:.1f} s to start Ray"
        sizes = (f"{size / 1e6:.0f} MB" for size in (found["peak"], sent))
        yield [f"Ray, {workers} worker{'s' * (workers > 1)}", *times, *sizes, f"{scoring.gpumf_rmse(data):.4f}"]


def accuracy() -> Table:
    yield ["No flags", "One process", "Three workers"]
    for name, clicks in ("ml-1m", False), ("lastfm", True), ("gowalla", True):
        data, score = public(name), scoring.gpumf_ndcg if clicks else scoring.gpumf_rmse
        train(data.train_file, "--implicit" if clicks else "--solver als")
        alone = score(data)
        apart("ray", data.train_file, 3, json.dumps({"implicit": clicks}))
        shared = scoring.ndcg_of_factors(data, *factors_by_id(data.shape)) if clicks else score(data)
        yield [f"{name}, {'NDCG@10' if clicks else 'RMSE'}", f"{alone:.4f}", f"{shared:.4f}"]


def factors_by_id(shape: tuple[int, int]) -> list[Any]:
    """Those of the model, with a row for each number. It has no training rows to leave out of its own lists."""
    import numpy as np

    import gpumf

    model = gpumf.load(MODEL)
    sides = [np.zeros((rows, model.factors), np.float32) for rows in shape]
    sides[0][np.array(model.users, int)], sides[1][np.array(model.items, int)] = model.user_factors, model.item_factors
    return sides


if __name__ == "__main__":
    print(json.dumps(on_ray(*sys.argv[2:]) if sys.argv[1] == "ray" else on_spark(sys.argv[2])))
