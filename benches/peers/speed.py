"""Each job beside its fastest peer, with equal threads, on ten million generated ratings unless stated."""

import json
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from . import scoring
from .tools import MODEL, PEERS, THREADS, WORK, Data, Table, generated, gpumf, libmf, public, run, timed, train

HEADER = ["Job", "Peer", "Peer's time", "gpumf's time", "Ratio", "Quality, peer / gpumf"]


def row(job: str, peer: str, theirs: float, ours: float, measure: str = "", *quality: float) -> list[str]:
    figures = " / ".join(f"{figure:.4f}" for figure in quality)
    return [job, peer, f"{theirs:.3f} s", f"{ours:.3f} s", f"{theirs / ours:.1f}x", f"{measure} {figures}".strip()]


def libmf_epoch(data: Data, flags: str, epochs: int) -> float:
    """Its first epoch trains only 8 factors, so an epoch is a difference of runs, which skip the slow save."""
    short, whole = (
        min(libmf(data.train_file, f"{flags} -t {count}", saves=False).seconds for _ in range(2))
        for count in (2, epochs)
    )
    return (whole - short) / (epochs - 2)


def gpumf_times(data: Path, flags: str) -> tuple[float, float]:
    done, epochs = min((train(data, flags) for _ in range(2)), key=lambda result: result[0].seconds)
    return median(epochs), done.seconds


def sgd() -> Table:
    yield HEADER
    data = generated()
    for factors in (32, 128):
        # Its default penalty of 0.1 is less accurate on this data.
        flags = f"-k {factors} -l2 0.05"
        theirs = libmf_epoch(data, flags, 20), libmf(data.train_file, f"{flags} -t 20").seconds
        ours = gpumf_times(data.train_file, f"--factors {factors} --epochs 20")
        quality = scoring.libmf_rmse(data), scoring.gpumf_rmse(data)
        yield row(f"SGD epoch, {factors} factors", "LIBMF", theirs[0], ours[0], "RMSE", *quality)
        yield row(f"Text to model, 20 epochs, {factors} factors", "LIBMF", theirs[1], ours[1], "RMSE", *quality)


def reading() -> Table:
    yield HEADER
    path = WORK / "reading.csv"
    generated().train.write_csv(path)
    theirs = min(timed(pl.read_csv, path)[0] for _ in range(5))
    ours = min(
        json.loads(gpumf("bench", path, "--only", "read", "--json").output)["jobs"][0]["seconds"] for _ in range(5)
    )
    yield row("Reading CSV; gpumf also maps the ids", "polars", theirs, ours)


def als() -> Table:
    import cmfrec
    import implicit

    yield HEADER
    data = generated()
    # A confidence of 1 + 1.4427 ln(2) is implicit's 2.
    clicks = Data(data.train.with_columns(rating=1), data.test, WORK / "clicks.train", data.test_file)
    clicks.train.write_csv(clicks.train_file)
    peer = implicit.als.AlternatingLeastSquares(64, 30, alpha=2, iterations=10, num_threads=THREADS, random_state=0)
    seconds: list[float] = []
    peer.fit(scoring.matrix(clicks), show_progress=False, callback=lambda _, elapsed, __: seconds.append(elapsed))
    ours, _ = gpumf_times(
        clicks.train_file, "--implicit --factors 64 --epochs 10 --regularization 30 --confidence 1.4427"
    )
    quality = scoring.ndcg_of_factors(clicks, peer.user_factors, peer.item_factors), scoring.gpumf_ndcg(clicks)
    yield row("Implicit ALS epoch, 64 factors", "implicit", median(seconds), ours, "NDCG@10", *quality)

    settings = {"k": 64, "lambda_": 0.07, "scale_lam": True, "finalize_chol": False, "nthreads": THREADS}
    ratings = scoring.matrix(data).tocoo()
    (short, _), (whole, peer) = (timed(cmfrec.CMF(niter=epochs, **settings).fit, ratings) for epochs in (2, 10))
    theirs = scoring.rmse(data, peer.predict(data.test["user"].to_numpy(), data.test["item"].to_numpy()))
    ours, _ = gpumf_times(data.train_file, "--solver als --factors 64")
    yield row("ALS epoch, 64 factors", "cmfrec", (whole - short) / 8, ours, "RMSE", theirs, scoring.gpumf_rmse(data))


def bpr() -> Table:
    yield HEADER
    data = generated()
    theirs = libmf_epoch(data, "-f 10 -k 64 -l2 0.01", 12)
    libmf(data.train_file, "-f 10 -k 64 -l2 0.01 -t 12")
    ours, _ = gpumf_times(data.train_file, "--implicit --solver bpr --factors 64 --epochs 12 --regularization 0.01")
    yield row(
        "BPR epoch, 64 factors", "LIBMF", theirs, ours, "NDCG@10", scoring.libmf_ndcg(data), scoring.gpumf_ndcg(data)
    )


def lists() -> Table:
    import implicit

    import gpumf as package

    yield HEADER
    data = generated()
    train(data.train_file, "--implicit --factors 64 --epochs 5 --regularization 30")
    model = package.load(MODEL, device="cpu")
    # Both tools rank with the same vectors.
    peer = implicit.als.AlternatingLeastSquares(64, num_threads=THREADS)
    users, items = (np.array(ids, dtype=int) for ids in (model.users, model.items))
    peer.user_factors, peer.item_factors, seen = (
        model.user_factors,
        model.item_factors,
        scoring.matrix(data)[users][:, items],
    )
    theirs = min(timed(peer.recommend, np.arange(len(users)), seen, N=10)[0] for _ in range(2))
    report = json.loads(gpumf("bench", data.train_file, "--only", "top-n", "--factors", 64, "--json").output)
    yield row("Top 10 for all users, 64 factors", "implicit", theirs, report["jobs"][0]["seconds"])
    whole = min(gpumf("recommend", MODEL, "-o", "lists.csv").seconds for _ in range(3))
    yield row("Top 10, with loading and writing CSV", "implicit", theirs, whole)


@cache
def click_log(fields: int, fielded: bool) -> tuple[Path, Path, np.ndarray]:
    """A million rows of long-tailed categories, labelled by a small FM. A tenth more are for the test."""
    random, values = np.random.default_rng(0), 5000
    features = (values ** random.random((1_100_000, fields))).astype(int) - 1 + values * np.arange(fields)
    vectors = random.normal(0, 1 / np.sqrt(fields), (values * fields, 4)).astype(np.float32)[features]
    scores = (vectors.sum(axis=1) ** 2 - (vectors**2).sum(axis=1)).sum(axis=1) / 2 + vectors[:, :, 0].sum(axis=1)
    labels = (random.logistic(size=len(scores)) < scores).astype(int)
    terms = (
        pl.format((f"{field}:" if fielded else "") + "{}:1", pl.nth(field)).alias(str(field)) for field in range(fields)
    )
    rows = pl.from_numpy(features).select(pl.Series("label", labels), *terms)
    paths = WORK / "log.train", WORK / "log.test"
    for path, part in zip(paths, (rows[:1_000_000], rows[1_000_000:]), strict=True):
        part.write_csv(path, separator=" ", include_header=False)
    return *paths, labels[1_000_000:]


def xlearn(data: Path, flags: str) -> float:
    return run(PEERS / "xlearn_train", data, "-m", "xlearn.model", "-nthread", THREADS, *flags.split()).seconds


def machines() -> Table:
    yield HEADER
    for model, kind, factors in (("fm", 1, 16), ("ffm", 2, 4)):
        for fields in (10, 39):
            data, test, labels = click_log(fields, model == "ffm")
            # Its first run on a file also writes a cache.
            _, whole, short = (xlearn(data, f"-s {kind} -k {factors} -e {epochs} --quiet") for epochs in (1, 8, 3))
            ours = median(train(data, f"--model {model} --factors {factors}")[1])
            quality = (
                scoring.auc(labels, scores(test)) for scores in (scoring.xlearn_predictions, scoring.gpumf_predictions)
            )
            yield row(f"{model.upper()} epoch, {fields} fields", "xLearn", (whole - short) / 5, ours, "AUC", *quality)


def bayes() -> Table:
    import myfm
    from scipy.sparse import csr_matrix

    yield HEADER
    data = public("ml-1m")
    users, items = data.shape

    def one_hot(rows: pl.DataFrame) -> csr_matrix:
        indices = np.column_stack([rows["user"], rows["item"] + users]).ravel()
        return csr_matrix(
            (np.ones(len(indices)), indices, np.arange(0, len(indices) + 1, 2)), (len(rows), users + items)
        )

    peer = myfm.MyFMRegressor(rank=32, random_seed=0)
    theirs, _ = timed(
        peer.fit, one_hot(data.train), data.train["rating"].to_numpy(), n_iter=100, group_shapes=[users, items]
    )
    reached = scoring.rmse(data, peer.predict(one_hot(data.test)))
    for sweeps in range(10, 101, 10):
        _, ours = gpumf_times(data.train_file, f"--solver bayes --epochs {sweeps}")
        if (rmse := scoring.gpumf_rmse(data)) <= reached:
            break
    yield row("Bayesian MF of ml-1m, to myFM's RMSE", "myFM", theirs, ours, "RMSE", reached, rmse)
