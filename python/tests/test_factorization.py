import io
import os
import pickle
import signal
import threading

import numpy as np
import pandas as pd
import pytest
from conftest import command

import gpumf
from gpumf import MatrixFactorization, UnknownIdWarning


@pytest.fixture(scope="module")
def model(ratings, device):
    return MatrixFactorization(factors=8, device=device).fit(ratings)


def test_predictions_follow_from_the_factors(model, ratings):
    users, items = pd.Index(model.users).get_indexer(ratings.user), pd.Index(model.items).get_indexer(ratings.item)
    products = (model.user_factors[users] * model.item_factors[items]).sum(axis=1)
    expected = np.clip(model.mean + model.user_biases[users] + model.item_biases[items] + products, 1, 5)
    np.testing.assert_allclose(model.predict(ratings), expected, atol=1e-4)
    scores = model.evaluate(ratings)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((expected - ratings.rating) ** 2)), abs=1e-4)
    assert scores["rmse"] < scores["baseline"]["rmse"]


def test_unknown_ids_are_marked_or_warned_of(model):
    pairs = {"user": ["1", "1", "new", "new"], "item": ["1", "new", "1", "new"]}
    assert list(model.predict(pairs, return_known=True)[1]) == ["both", "user", "item", "none"]
    with pytest.warns(UnknownIdWarning, match="3 of 4"):
        model.predict(pairs)
    with pytest.warns(UnknownIdWarning, match="popular"):
        assert not model.recommend("new").known


def test_lists_leave_out_what_they_should(model, ratings):
    best = [item for item, _ in model.recommend(3, 5)]
    assert len(best) == 5 and not set(best) & set(ratings.item[ratings.user == 3])
    assert [item for item, _ in model.recommend("3", 4, deny=best[0])] == best[1:]
    assert [item for item, _ in model.recommend(3, allow=best[:2])] == best[:2]
    assert list(model.recommend()) == model.users and list(model.recommend([3, 4])) == [3, 4]
    assert 3 not in dict(model.similar_items(3)) and len(model.similar_users(3, 4)) == 4
    assert 7 not in dict(model.recommend_for({"user": ["new"], "item": [7], "rating": [5]}, 100)["new"])


def test_partial_fit_adds_ids(model):
    grown = pickle.loads(pickle.dumps(model)).partial_fit({"user": [1, 999], "item": [888, 888], "rating": [5, 4]})
    assert grown.users == [*model.users, 999] and grown.items == [*model.items, 888]


def test_pickles_files_and_the_command_line_agree(model, ratings, tmp_path):
    model.save(tmp_path / "model")
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    printed = pd.read_csv(io.StringIO(command("predict", tmp_path / "model", tmp_path / "ratings.csv")))
    for copy in pickle.loads(pickle.dumps(model)), gpumf.load(tmp_path / "model"):
        np.testing.assert_allclose(copy.predict(ratings), printed.prediction, atol=1e-4)
        assert copy.users == model.users and copy.settings == model.settings


def test_clicks_train_from_bare_pairs(ratings, device):
    with pytest.raises(ValueError, match="`implicit`"):
        MatrixFactorization(explicit=True).fit(ratings[["user", "item"]])
    model = MatrixFactorization(factors=4, regularization=5, device=device)
    assert model.fit(ratings[["user", "item"]][::2]).evaluate(ratings[1::2])["ndcg"] > 0.3


def test_tuning_keeps_what_is_given(ratings):
    assert MatrixFactorization(factors=3, epochs=4).tune(ratings, folds=2).user_factors.shape == (200, 3)


def test_the_callback_sees_each_epoch_and_can_stop(ratings, device):
    seen, model = [], MatrixFactorization(epochs=3, device=device)
    assert seen == model.fit(ratings, valid=ratings, callback=seen.append).history and "valid_rmse" in seen[2]
    with pytest.raises(ZeroDivisionError):
        MatrixFactorization(epochs=10**8, device=device).fit(ratings, callback=lambda _: 1 / 0)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_other_threads_run_and_ctrl_c_stops_training(ratings, device):
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        MatrixFactorization(epochs=10**8, device=device, verbose=False).fit(ratings)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"factors": 0}, "`factors`"), ({"solver": "als", "decay": 0.9}, "`decay`"), ({"solver": "svd"}, "svd")],
)
def test_bad_options_are_named(ratings, options, message):
    with pytest.raises(ValueError, match=message):
        MatrixFactorization(**options).fit(ratings)
