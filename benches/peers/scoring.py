"""The one evaluator that scores every tool. It shares no code with gpumf's own."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from scipy.stats import rankdata

from .tools import MODEL, PEERS, WORK, Data, gpumf, run


def rmse(data: Data, predictions: Any) -> float:
    clamped = np.clip(predictions, data.train["rating"].min(), data.train["rating"].max())
    return float(np.sqrt(np.mean((clamped - data.test["rating"].to_numpy()) ** 2)))


def auc(labels: NDArray[Any], scores: Any) -> float:
    positives, negatives = np.sum(labels == 1), np.sum(labels != 1)
    return float((rankdata(scores)[labels == 1].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def ndcg(data: Data, lists: Mapping[Any, Sequence[Any]], n: int) -> float:
    """The mean over all test users; one with no list scores zero."""
    discounts = 1 / np.log2(np.arange(n) + 2)
    relevant = data.test.group_by("user").agg(pl.col("item").unique()).rows()
    gains = (
        sum(discount for discount, item in zip(discounts, lists.get(user, ()), strict=False) if item in items)
        / discounts[: len(items)].sum()
        for user, items in relevant
    )
    return float(sum(gains) / len(relevant))


def matrix(data: Data) -> Any:
    user, item, rating = (column.to_numpy() for column in data.train)
    return csr_matrix((rating.astype(np.float32), (user, item)), shape=data.shape)


def ndcg_of_factors(data: Data, users: NDArray[Any], items: NDArray[Any], n: int = 10) -> float:
    """Ranks by brute force, with the seen items left out."""
    seen = matrix(data)[: len(users), : len(items)]
    lists: dict[int, list[int]] = {}
    for first in range(0, len(users), 1000):
        scores = np.nan_to_num(users[first : first + 1000] @ items.T, nan=-np.inf)
        scores[seen[first : first + 1000].nonzero()] = -np.inf
        best = np.argpartition(scores, -n)[:, -n:]
        order = np.argsort(-np.take_along_axis(scores, best, axis=1))
        lists.update(enumerate(np.take_along_axis(best, order, axis=1).tolist(), first))
    return ndcg(data, lists, n)


def gpumf_predictions(test: object) -> Any:
    return pl.read_csv(io.StringIO(gpumf("predict", MODEL, test).output), infer_schema_length=None)[
        "prediction"
    ].to_numpy()


def gpumf_rmse(data: Data) -> float:
    return rmse(data, gpumf_predictions(data.test_file))


def gpumf_ndcg(data: Data, n: int = 10) -> float:
    rows = pl.read_csv(io.StringIO(gpumf("recommend", MODEL, "-n", n).output), columns=["user", "item"])
    return ndcg(data, dict(rows.group_by("user").agg("item").rows()), n)


def libmf_rmse(data: Data) -> float:
    run(PEERS / "mf-predict", data.test_file, "libmf.model", "libmf.out")
    return rmse(data, np.loadtxt(WORK / "libmf.out"))


def libmf_ndcg(data: Data) -> float:
    rows = [line.split() for line in (WORK / "libmf.model").read_text().splitlines()]
    users, items = (np.array([row[2:] for row in rows if row[0][0] == side], np.float32) for side in "pq")
    return ndcg_of_factors(data, users, items)


def xlearn_predictions(test: object) -> Any:
    run(PEERS / "xlearn_predict", test, "xlearn.model", "-o", "xlearn.out")
    return np.loadtxt(WORK / "xlearn.out")
