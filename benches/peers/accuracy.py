"""Default settings on public data sets."""

import polars as pl

from . import scoring
from .speed import xlearn
from .tools import MODEL, THREADS, WORK, Table, gpumf, libmf, public, public_files, train


def ratings() -> Table:
    import surprise

    yield ["Test RMSE", "LIBMF", "Surprise", "gpumf", "`--solver bayes`"]
    for name in ("ml-100k", "ml-100k-u1", "ml-1m", "jester", "movietweetings"):
        data = public(name)
        libmf(data.train_file, "")
        reader = surprise.Reader(rating_scale=(data.train["rating"].min(), data.train["rating"].max()))
        rows = surprise.Dataset(reader).construct_trainset([(*row, None) for row in data.train.rows()])
        peer = surprise.SVD(random_state=0).fit(rows)
        predictions = [peer.predict(user, item).est for user, item, _ in data.test.rows()]
        figures = [scoring.libmf_rmse(data), scoring.rmse(data, predictions)]
        for flags in ("", "--solver bayes"):
            train(data.train_file, flags)
            figures.append(scoring.gpumf_rmse(data))
        yield [name, *(f"{figure:.4f}" for figure in figures)]


def clicks() -> Table:
    import implicit

    yield ["NDCG", "implicit", "gpumf", "`gpumf tune`"]
    for name, solver, n in (("lastfm", "als", 10), ("lastfm", "bpr", 10), ("gowalla", "als", 20)):
        data = public(name)
        kind = implicit.als.AlternatingLeastSquares if solver == "als" else implicit.bpr.BayesianPersonalizedRanking
        peer = kind(num_threads=THREADS, random_state=0)
        peer.fit(scoring.matrix(data), show_progress=False)
        figures = [scoring.ndcg_of_factors(data, peer.user_factors, peer.item_factors, n)]
        for command in ("train", "tune"):
            gpumf(command, data.train_file, "-o", MODEL, "--implicit", "--solver", solver, "--rank", "factors")
            figures.append(scoring.gpumf_ndcg(data, n))
        yield [f"{name}, {solver}, at {n}", *(f"{figure:.4f}" for figure in figures)]


def features() -> Table:
    yield ["AUC on ml-1m-likes", "xLearn", "gpumf"]
    files = public_files("ml-1m-likes")
    train_rows, test_rows = (pl.read_csv(path, infer_schema=False) for path in files)
    rows, labels = pl.concat([train_rows, test_rows]), test_rows["liked"].cast(int).to_numpy()
    for kind, model in enumerate(("linear", "fm", "ffm")):
        # xLearn needs the encoding done for it: every column one-hot.
        terms, offset = [], 0
        for field, name in enumerate(rows.drop("liked").columns):
            index = pl.col(name).fill_null("").rank("dense") + offset
            terms.append(pl.format((f"{field}:" if model == "ffm" else "") + "{}:1", index).alias(name))
            offset += rows[name].n_unique()
        encoded = rows.select("liked", *terms)
        for name, part in (("likes.train", encoded[: len(train_rows)]), ("likes.test", encoded[len(train_rows) :])):
            part.write_csv(WORK / name, separator=" ", include_header=False)
        xlearn(WORK / "likes.train", f"-s {kind}")
        train(files[0], f"--target liked --model {model}")
        scores = scoring.xlearn_predictions("likes.test"), scoring.gpumf_predictions(files[1])
        yield [model, *(f"{scoring.auc(labels, score):.4f}" for score in scores)]
