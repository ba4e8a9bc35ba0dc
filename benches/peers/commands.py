"""gpumf by itself: each command, model and interface, at several sizes."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd
import polars as pl

from .speed import gpumf_times
from .tools import DEVICE, MODEL, PEERS, WORK, Table, generated, gpumf, public_files, run, timed, train

RECOMMENDERS: list[dict[str, Any]] = [
    {},
    *({"solver": name, "rank": "factors"} for name in ("hogwild", "alternating", "als", "bayes", "batch", "per-user")),
    {"implicit": True},
    {"implicit": True, "solver": "bpr", "rank": "factors"},
    {"model": "item-knn"},
    {"model": "user-knn"},
]
FEATURE_MODELS = ("linear", "fm", "ffm", "wide-deep", "deepfm", "dcn", "xdeepfm")


@cache
def files() -> dict[str, tuple[Path, Path]]:
    """The training and the test file of each size."""
    sparse, with_text = generated("2000000,500000,6000000"), (WORK / "text.train", WORK / "text.test")
    for rows, path in zip((sparse.train, sparse.test), with_text, strict=True):
        ids = (pl.format(f"{side}-{{}}", pl.col(side).hash()).alias(side) for side in ("user", "item"))
        rows.with_columns(ids).write_csv(path)
    medium = generated().train_file, generated().test_file
    return {"ml-100k": public_files("ml-100k"), "Medium": medium, "Very sparse": with_text}


def jobs(data: Path, test: Path) -> Iterator[tuple[str, tuple[object, ...]]]:
    """Each command, with the arguments that its name lacks."""
    user, item, *_ = test.read_text().splitlines()[1].replace(",", " ").split()
    yield "train --rank factors", (data, "-o", MODEL)
    yield "predict", (MODEL, data, "-o", "out.csv")
    yield "evaluate", (MODEL, test)
    yield "update", (MODEL, test, "-o", "updated.gpumf")
    yield "recommend --user", (user, MODEL)
    yield "similar --item", (item, MODEL)
    yield "export", (MODEL, "exported")
    yield "split", (data, "--train", "a.csv", "--test", "b.csv")


def commands() -> Table:
    yield ["Whole process", *files()]
    times: dict[str, list[str]] = {}
    for data, test in files().values():
        for name, arguments in jobs(data, test):
            times.setdefault(name, []).append(f"{gpumf(*name.split(), *arguments).seconds:.2f} s")
    yield from ([f"`{name}`", *cells] for name, cells in times.items())


def interfaces() -> Table:
    import gpumf as package

    yield ["From a file to a saved model", "Command line", "Rust", "Python"]
    for options in RECOMMENDERS + [{"model": model, "epochs": 2} for model in FEATURE_MODELS]:
        has_features = options.get("model") in FEATURE_MODELS
        data = public_files("ml-1m-likes" if has_features else "ml-1m")[0]
        read = {"target": "liked"} if has_features else {}
        flags = " ".join(f"--{name}" + f" {value}" * (value is not True) for name, value in options.items())
        model = (package.FMClassifier if has_features else package.MatrixFactorization)(device="cpu", **options)
        model.verbose = False
        seconds = (
            gpumf("train", data, "-o", MODEL, *flags.split(), *(f"--target={name}" for name in read.values())).seconds,
            float(run(PEERS / "library", data, MODEL, json.dumps(options), *read.values()).output),
            timed(model.fit, data, **read)[0] + timed(model.save, MODEL)[0],
        )
        yield [f"`{flags}`" if flags else "No flags", *(f"{each:.2f} s" for each in seconds)]


def python() -> Table:
    import gpumf as package

    yield ["Job", "Time"]
    data = generated()
    model = package.MatrixFactorization(factors=32, epochs=20, rank="factors", device=DEVICE, verbose=False)
    yield ["CLI, from a text file", f"{gpumf_times(data.train_file, '--factors 32 --epochs 20')[1]:.2f} s"]
    frames = {"polars": data.train, "pandas": pd.DataFrame({column.name: column.to_numpy() for column in data.train})}
    for name, frame in frames.items():
        yield [f"`fit`, from {name}", f"{min(timed(model.fit, frame)[0] for _ in range(2)):.2f} s"]
    model = package.MatrixFactorization(rank="factors", device=DEVICE, verbose=False).fit(data.train)
    seconds = median(timed(model.recommend, user)[0] for user in range(1000))
    yield ["`recommend`, one user, 10,700 items, 96 factors", f"{1000 * seconds:.2f} ms"]
    yield ["`recommend`, all 70,000 users", f"{timed(model.recommend)[0]:.2f} s"]
    yield ["`predict`, 9.8 M rows", f"{timed(model.predict, data.train)[0]:.2f} s"]


def scale() -> Table:
    yield ["Netflix shape", "Whole run", "Epoch", "Peak memory", "Per rating, beyond the factors"]
    for users, ratings in ((48_019, 10_000_000), (144_057, 30_000_000), (480_189, 100_000_000)):
        gpumf("bench", "--shape", f"{users},17770,{ratings}", "--write", "scale.csv")
        done, epochs = train(WORK / "scale.csv", "")
        spare = (done.peak_bytes - (users + 17_770) * 97 * 4) / ratings
        figures = (
            f"{done.seconds:.1f} s",
            f"{median(epochs):.3f} s",
            f"{done.peak_bytes / 1e9:.2f} GB",
            f"{spare:.1f} bytes",
        )
        yield [f"{ratings // 1_000_000} M ratings", *figures]
    (WORK / "scale.csv").unlink()
