"""Tables of items and users: lists of new ids beside LightFM, and the cost of a large catalogue."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from . import scoring
from .tools import MODEL, THREADS, WORK, Data, Table, generated, gpumf, public_files, timed

NEW_SETS = {"retail-new": "products.csv", "citeulike-new": "papers.tsv"}
LIGHTFM_EPOCHS = (5, 10, 20, 40, 80)


def listed(*flags: object) -> dict[Any, list[Any]]:
    gpumf("recommend", MODEL, "-o", WORK / "lists.csv", *flags)
    lists = pl.read_csv(WORK / "lists.csv", infer_schema=False).group_by("user", maintain_order=True).agg("item")
    return dict(lists.rows())


def lightfm_trials(data: Data, table: pl.DataFrame, new: list[str]) -> Iterator[tuple[float, float]]:
    """NDCG and seconds after more and more epochs of WARP, with 64 factors on TF-IDF and no feature per id."""
    from lightfm import LightFM
    from scipy.sparse import coo_matrix
    from sklearn.feature_extraction.text import TfidfVectorizer

    items = {item: at for at, item in enumerate(table[:, 0])}
    users = {user: at for at, user in enumerate(data.train["user"].unique(maintain_order=True))}
    pairs = np.array([(users[user], items[item]) for user, item in data.train.rows() if item in items]).T
    clicks = coo_matrix((np.ones(pairs.shape[1]), tuple(pairs)), shape=(len(users), len(items)))
    seconds, features = timed(TfidfVectorizer(dtype=np.float32).fit_transform, table[:, 1].fill_null(""))
    model, done = LightFM(no_components=64, loss="warp", random_state=0), 0
    for epochs in LIGHTFM_EPOCHS:
        seconds += timed(model.fit_partial, clicks, item_features=features, epochs=epochs - done, num_threads=THREADS)[
            0
        ]
        done = epochs
        biases, vectors = model.get_item_representations(features[[items[item] for item in new]])
        best = np.argsort(-(model.user_embeddings @ vectors.T + biases))[:, :10]
        yield scoring.ndcg(data, {user: [new[at] for at in best[row]] for user, row in users.items()}, 10), seconds


def new_items() -> Table:
    yield ["NDCG@10 among new items", "LightFM", "Its time", "gpumf", "Its time", "Ratio"]
    for name, table_name in NEW_SETS.items():
        train_file, test_file = public_files(name)
        rows, test = (pl.read_csv(path, infer_schema=False) for path in (train_file, test_file))
        data = Data(rows, test.join(rows, on="user", how="semi"), train_file, test_file)
        table_file, new_file = train_file.with_name(table_name), train_file.with_name("new.txt")
        table = pl.read_csv(table_file, infer_schema=False, separator="\t" if table_name.endswith("tsv") else ",")
        theirs, their_seconds = max(lightfm_trials(data, table, new_file.read_text().splitlines()))
        seconds = gpumf("train", train_file, "--items", table_file, "-o", MODEL).seconds
        ours = scoring.ndcg(data, listed("--allow", new_file), 10)
        times = f"{their_seconds:.1f} s", f"{seconds:.1f} s"
        yield [name, f"{theirs:.3f}", times[0], f"{ours:.3f}", times[1], f"{their_seconds / seconds:.1f}x"]


def evaluated(train: Path, test: Path, *flags: object) -> Any:
    gpumf("train", train, "-o", MODEL, *flags)
    return json.loads(gpumf("evaluate", MODEL, test, "--json").output)


def tables() -> Table:
    yield ["NDCG@10", "Without the table", "With it"]
    train, test = public_files("retail")
    products = pl.read_csv(train.with_name("products.csv"), infer_schema=False)
    plain = evaluated(train, test)["ndcg"]
    for name, table in {"its": products, "shuffled": products.with_columns(pl.nth(1).shuffle(0))}.items():
        table.write_csv(WORK / "items.csv")
        described = evaluated(train, test, "--items", WORK / "items.csv")["ndcg"]
        yield [f"retail, with {name} descriptions", f"{plain:.4f}", f"{described:.4f}"]

    rows = pl.read_csv(public_files("ml-1m-likes")[0], infer_schema=False)
    users = rows.select("user", "age", "gender", "occupation").unique(maintain_order=True)
    users.write_csv(WORK / "users.csv")
    likes = rows.filter(pl.col("liked") == "1").select("user", item="film")
    likes.join(users[::5], on="user", how="anti", maintain_order="left").write_csv(WORK / "old.csv")
    likes.join(users[::5], on="user", how="semi").write_csv(WORK / "new.csv")
    found = evaluated(WORK / "old.csv", WORK / "new.csv", "--users", WORK / "users.csv")
    yield ["ml-1m-likes, every fifth user with no rows", f"{found['baseline']['ndcg']:.4f}", f"{found['ndcg']:.4f}"]


def catalogue() -> Table:
    yield ["Items", "`train`", "Peak memory", "Model"]
    for items in (250_000, 500_000, 1_000_000):
        clicks = generated(f"{items // 20},{items // 5},{2 * items}").train.select("user", "item")
        clicks.write_csv(WORK / "clicks.csv")
        draw = random.Random(0).random
        texts = [" ".join(f"w{int(100_000 ** draw())}" for _ in range(20)) for _ in range(items)]
        pl.DataFrame({"item": range(items), "description": texts}).write_csv(WORK / "items.csv")
        done = gpumf("train", WORK / "clicks.csv", "--items", WORK / "items.csv", "-o", MODEL)
        sizes = (f"{size / 1e9:.2f} GB" for size in (done.peak_bytes, MODEL.stat().st_size))
        yield [f"{items:,}", f"{done.seconds:.0f} s", *sizes]
