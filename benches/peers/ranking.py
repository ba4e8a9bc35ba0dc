"""The default ranking and the neighbourhood models: their lists, and what they cost."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from statistics import median
from typing import Any

import numpy as np
import polars as pl

from . import charts, scoring
from .speed import HEADER, row
from .tools import MODEL, THREADS, WORK, Data, Table, generated, gpumf, numbered, public, public_rows, timed

RANDOM_SETS = ("ml-100k", "ml-1m", "movietweetings", "lastfm", "gowalla")
LATER_SETS = ("retail", "movietweetings-time", "ml-1m-time")
RATED = ("ml-", "movietweetings")


@cache
def judged(name: str) -> Data:
    """A set whose test rows are hits: of a user with training rows, new to them, and not rated below the mean."""
    rows, test = public_rows(name)
    if name.startswith(RATED):
        test = test.filter(pl.col("rating") >= rows["rating"].mean())
    test = test.join(rows, on="user", how="semi").join(rows, on=["user", "item"], how="anti")
    data = numbered(f"{name}.lists", rows, test)
    value = {"rating": "rating" if name.startswith(RATED) else "count"}
    kept = data.train.with_columns(rows["time"]) if name in LATER_SETS else data.train
    kept.rename(value).write_csv(data.train_file)
    return data


def peer_ndcg(data: Data, peer: Any, n: int) -> float:
    """The better of a fit to the values and a fit to who has what."""
    values, users = scoring.matrix(data), data.test["user"].unique().to_numpy()
    figures = []
    for seen in (values, (values > 0).astype(np.float32)):
        peer.user_factors = peer.item_factors = None
        peer.fit(seen, show_progress=False)
        lists, _ = peer.recommend(users, seen[users].astype(getattr(peer, "dtype", np.float64)), N=n)
        figures.append(scoring.ndcg(data, dict(zip(users.tolist(), lists.tolist(), strict=True)), n))
    return max(figures)


def quality() -> Table:
    from implicit.als import AlternatingLeastSquares
    from implicit.nearest_neighbours import BM25Recommender, CosineRecommender

    peers = {
        "implicit ALS": AlternatingLeastSquares(random_state=0),
        "implicit cosine": CosineRecommender(),
        "implicit BM25": BM25Recommender(),
    }
    ours = {"gpumf item-knn": "--model item-knn", "gpumf user-knn": "--model user-knn", "gpumf": ""}
    yield ["NDCG@10", "Popularity", *peers, *ours]
    table = {}
    for name in RANDOM_SETS + LATER_SETS:
        data, n = judged(name), 20 if name == "gowalla" else 10
        counts = np.diff(scoring.matrix(data).tocsc().indptr).astype(np.float32)[:, None]
        figures = {"popularity": scoring.ndcg_of_factors(data, np.ones((data.shape[0], 1), np.float32), counts, n)}
        figures |= {tool: peer_ndcg(data, peer, n) for tool, peer in peers.items()}
        for tool, flags in ours.items():
            gpumf("train", data.train_file, "-o", MODEL, *flags.split())
            figures[tool] = scoring.gpumf_ndcg(data, n)
        label = name if n == 10 else f"{name}, at {n}"
        table[label] = figures
        yield [label, *(f"{figure:.4f}" for figure in figures.values())]
    charts.lists(table, ["popularity", *peers, "gpumf"])


def neighbours() -> Table:
    """Every tool starts from a matrix in memory."""
    import similaripy
    from implicit.nearest_neighbours import CosineRecommender

    from gpumf import MatrixFactorization

    yield HEADER
    for name, data in (("gowalla", public("gowalla")), ("ml-1m", public("ml-1m")), ("generated", generated())):
        # similaripy fails on a last item that has no rows.
        seen = (scoring.matrix(data) != 0).astype(np.float32)[:, : data.train["item"].max() + 1]
        fits: dict[str, Callable[[Any], Any]] = {
            "implicit": partial(CosineRecommender(K=200, num_threads=THREADS).fit, show_progress=False),
            "similaripy": lambda seen: similaripy.cosine(seen.T.tocsr(), k=200, verbose=False, num_threads=THREADS),
            "gpumf": MatrixFactorization(model="item-knn", implicit=True, verbose=False).fit,
        }
        peers = {tool: min(timed(fit, seen)[0] for _ in range(3)) for tool, fit in fits.items()}
        ours = peers.pop("gpumf")
        faster = min(peers, key=peers.__getitem__)
        yield row(f"200 neighbours, {name}", faster, peers[faster], ours)


def neighbour_ratings() -> Table:
    import surprise

    yield ["Test RMSE", "Surprise, items", "`item-knn`", "Surprise, users", "`user-knn`"]
    for name in ("ml-100k", "ml-1m"):
        data, figures = public(name), []
        reader = surprise.Reader(rating_scale=(data.train["rating"].min(), data.train["rating"].max()))
        rows = surprise.Dataset(reader).construct_trainset([(*row, None) for row in data.train.rows()])
        for side in ("item", "user"):
            similarity = {"name": "pearson_baseline", "user_based": side == "user"}
            peer = surprise.KNNBaseline(sim_options=similarity, verbose=False).fit(rows)
            figures.append(scoring.rmse(data, [peer.predict(user, item).est for user, item, _ in data.test.rows()]))
            gpumf("train", data.train_file, "-o", MODEL, "--model", f"{side}-knn")
            figures.append(scoring.gpumf_rmse(data))
        yield [name, *(f"{figure:.4f}" for figure in figures)]


def cost() -> Table:
    yield ["8 M ratings with times", "`train`", "Peak memory per rating", "`recommend` for everyone"]
    rows = generated("56000,10700,8160000").train
    rows.with_columns(time=1_600_000_000 + 10 * pl.int_range(pl.len())).write_csv(WORK / "cost.csv")
    for flags in ("--rank factors", ""):
        done = gpumf("train", "cost.csv", "-o", MODEL, *flags.split())
        listed = min(gpumf("recommend", MODEL, "-o", "lists.csv").seconds for _ in range(2))
        cells = f"{done.seconds:.1f} s", f"{done.peak_bytes / len(rows):.0f} bytes", f"{listed:.2f} s"
        yield [f"`{flags}`" if flags else "No flags", *cells]


def request_pairs(data: Data) -> Iterator[tuple[str, Callable[[int], Any], Callable[[int], Any]]]:
    """Each kind of request for implicit and for gpumf, whose ids are the indices, with the same factors."""
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix

    from gpumf import MatrixFactorization

    seen = (scoring.matrix(data) != 0).astype(np.float32)
    model = MatrixFactorization(implicit=True, regularization=30, epochs=3, device="cpu", verbose=False).fit(seen)
    peer = AlternatingLeastSquares(model.settings["factors"], 30, num_threads=THREADS)
    peer.user_factors, peer.item_factors = model.user_factors, model.item_factors
    clicks = seen.indices[:: len(seen.indices) // 900][:900].reshape(3, 300).T
    sessions = [csr_matrix((np.ones(3, np.float32), items, [0, 3]), (1, seen.shape[1])) for items in clicks]
    rows, denied = [seen[user] for user in range(300)], np.arange(0, seen.shape[1], 2)
    reused = model.filter(deny=denied)
    yield "A user", lambda at: peer.recommend(at, rows[at]), model.recommend
    yield (
        "A session of three clicks",
        lambda at: peer.recommend(0, sessions[at], recalculate_user=True),
        lambda at: model.recommend_for(clicks[at].tolist()),
    )
    yield "Similar items", lambda at: peer.similar_items(clicks[at, 0]), lambda at: model.similar_items(clicks[at, 0])
    yield (
        "A user, with half the items filtered out",
        lambda at: peer.recommend(at, rows[at], filter_items=denied),
        lambda at: model.recommend(at, filter=reused),
    )


def requests() -> Table:
    yield ["One request from Python", "Items", "implicit", "gpumf", "Ratio"]
    for users, items, rows in ((30_000, 40_000, 1_500_000), (60_000, 300_000, 3_000_000)):
        for name, *calls in request_pairs(generated(f"{users},{items},{rows}")):
            theirs, ours = (1000 * median(timed(call, at)[0] for at in range(300)) for call in calls)
            yield [name, f"{items:,}", f"{theirs:.2f} ms", f"{ours:.2f} ms", f"{theirs / ours:.1f}x"]
