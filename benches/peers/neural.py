"""The neural feature models beside DeepCTR-Torch, with the same sizes."""

import contextlib
import io
import sys
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import polars as pl

from . import scoring
from .tools import THREADS, WORK, Table, public_files, timed, train

FACTORS, LAYERS, MOST_EPOCHS = 16, (128, 64), 6
# Each model's class and settings there.
PEERS: dict[str, tuple[str, dict[str, Any]]] = {
    "wide-deep": ("WDL", {}),
    "deepfm": ("DeepFM", {}),
    "dcn": ("DCN", {"cross_parameterization": "matrix"}),
    "xdeepfm": ("xDeepFM", {"cin_layer_size": (16, 16), "cin_split_half": False}),
}


def deepctr(model: str, files: tuple[Path, Path], target: str) -> tuple[float, float]:
    """Its best test AUC after any epoch, and the time of the epochs up to there. Encoding is done for it."""
    # Importing it would otherwise ask a server for its newest version.
    sys.modules["requests"] = MagicMock()
    import deepctr_torch
    import torch

    torch.set_num_threads(THREADS)
    parts = [pl.read_csv(path, infer_schema=False) for path in files]
    rows, cut = pl.concat(parts), len(parts[0])
    labels = rows[target].cast(int).to_numpy()
    codes = rows.drop(target).select(pl.all().fill_null("").rank("dense").cast(int) - 1)
    fields = [deepctr_torch.inputs.SparseFeat(column.name, column.n_unique(), FACTORS) for column in codes]
    name, settings = PEERS[model]
    peer = getattr(deepctr_torch.models, name)(fields, fields, dnn_hidden_units=LAYERS, **settings)
    peer.compile("adam", "binary_crossentropy")
    seen, unseen = ({column.name: column.to_numpy() for column in part} for part in (codes[:cut], codes[cut:]))
    best, spent = (0.0, 0.0), 0.0
    for _ in range(MOST_EPOCHS):
        with contextlib.redirect_stdout(io.StringIO()):
            spent += timed(peer.fit, dict(seen), labels[:cut], batch_size=1024, verbose=0)[0]
        auc = scoring.auc(labels[cut:], peer.predict(dict(unseen), batch_size=8192).ravel())
        if auc < best[0]:
            break
        best = auc, spent
    return best


def sparse_log() -> tuple[Path, Path]:
    """200,000 rows of ten fields: purchases from `retail`, each beside the same visit with two random products."""
    random, time = np.random.default_rng(0), pl.col("InvoiceDate").str.to_datetime().dt
    sales = pl.read_csv(public_files("retail")[0], infer_schema=False).drop_nulls("CustomerID")
    sales = sales.sample(74_000, seed=0)
    products = sales["StockCode"].unique().sort()
    others = (sales.with_columns(products.gather(random.integers(0, len(products), len(sales)))) for _ in range(2))
    rows = pl.concat([part.with_columns(bought=at == 0) for at, part in enumerate([sales, *others])]).select(
        "CustomerID",
        "StockCode",
        "InvoiceNo",
        "Country",
        family=pl.col("StockCode").str.head(3),
        **{name: time.strftime(code) for name, code in (("hour", "h%H"), ("weekday", "%a"), ("month", "%b"))},
        week=time.strftime("w%V"),
        day=time.strftime("d%d"),
        bought=pl.col("bought").cast(int),
    )
    rows, paths = rows.sample(fraction=1.0, shuffle=True, seed=0), (WORK / "sparse.csv", WORK / "sparse.test.csv")
    rows[:200_000].write_csv(paths[0])
    rows[200_000:].write_csv(paths[1])
    return paths


def compare(files: tuple[Path, Path], target: str) -> Table:
    yield ["Model", "DeepCTR-Torch's best AUC", "gpumf's speed to that AUC", "gpumf's AUC with no flags"]
    labels = pl.read_csv(files[1], infer_schema=False)[target].cast(int).to_numpy()

    def ours(flags: str) -> tuple[float, float]:
        seconds = train(files[0], f"--target {target} {flags}")[0].seconds
        return scoring.auc(labels, scoring.gpumf_predictions(files[1])), seconds

    yield ["`fm`", "", "", f"{ours('--model fm')[0]:.4f}"]
    for model in PEERS:
        auc, theirs = deepctr(model, files, target)
        runs = (ours(f"--model {model} --epochs {epochs}") for epochs in range(1, MOST_EPOCHS + 1))
        seconds = next((seconds for reached, seconds in runs if reached >= auc), None)
        ratio = "not reached" if seconds is None else f"{theirs / seconds:.1f}x"
        yield [f"`{model}`", f"{auc:.4f}", ratio, f"{ours(f'--model {model}')[0]:.4f}"]


def likes() -> Table:
    return compare(public_files("ml-1m-likes"), "liked")


def sparse() -> Table:
    return compare(sparse_log(), "bought")
