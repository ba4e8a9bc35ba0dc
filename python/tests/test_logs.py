"""Raw logs as data frames: the same rules as for files."""

import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import gpumf
from gpumf import FMClassifier, MatrixFactorization

CASES = Path(__file__).parents[2] / "tests" / "cases"


def fit(data, **read):
    return MatrixFactorization(factors=4, epochs=5, verbose=False).fit(data, **read)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv, lambda path: path])
@pytest.mark.parametrize(
    ("name", "items", "implicit"),
    [
        ("review-id.csv", ["50", "51", "52"], False),
        ("invoice.csv", ["A1", "B2"], True),
        ("year.csv", ["50", "51", "52"], False),
        ("row-id.csv", ["50", "51", "52"], True),
        ("events.csv", ["50", "51", "52"], True),
    ],
)
def test_columns_are_found_as_in_files(read, name, items, implicit):
    model = fit(read(CASES / name))
    assert [str(item) for item in model.items] == items and model.settings["implicit"] == implicit
    assert model.mean < 5


def test_what_is_ambiguous_is_refused():
    with pytest.raises(ValueError, match="matrix"):
        fit(pd.read_csv(CASES / "pivot.csv"))
    with pytest.raises(ValueError, match="decimal"):
        fit(CASES / "thousands.csv")


def test_columns_are_remembered():
    frame = pd.read_csv(CASES / "invoice.csv").set_axis(["item", "a", "b", "c", "d"], axis=1)
    model = fit(frame, columns=["d", "a", "b"]).partial_fit(frame.assign(item=9, b=7))
    assert model.items == ["A1", "B2"] and len(model.predict(frame)) == 3


def test_guests_returns_codes_and_events():
    log = pd.DataFrame({"user": [17850, None, 17850, 2, 2], "item": list("xxyyy"), "quantity": [1, 1, 2, 1, -1]})
    model = fit(log)
    assert model.users == [17850] and model.recommend("17850.0", include_seen=True).known
    assert fit({"user": [1, 2, 3], "item": [1, 2, 3], "rating": [4, 0, -1]}, missing=[0, -1]).users == [1]
    assert fit(pd.read_csv(CASES / "events.csv"), events={"view": 0, "transaction": 5}).items == [52]
    assert not MatrixFactorization(explicit=True, verbose=False).fit(log).settings["implicit"]


@pytest.mark.parametrize("name", ["uuid.parquet", "brotli.parquet", "unsigned.mtx"])
def test_rarer_files_are_read(name):
    assert len(fit(CASES / name).users) >= 2


def test_an_outlier_does_no_harm(ratings, tmp_path):
    slipped = ratings.astype(float)
    slipped.loc[0, "rating"] = 9999
    model = fit(slipped).partial_fit({"user": [1], "item": [2], "rating": [1e30]})
    assert model.evaluate(ratings)["rmse"] < 1.005 * fit(ratings).evaluate(ratings)["rmse"]
    model.save(tmp_path / "model")
    assert gpumf.load(tmp_path / "model").predict(ratings).max() <= 5


def test_a_frame_filters_by_the_column_with_the_models_ids():
    model, catalogue = fit(CASES / "ratings.csv"), pd.read_csv(CASES / "catalogue.csv")
    assert model.recommend("a", deny=catalogue[2:]) == []
    assert [item for item, _ in model.recommend("a", allow=catalogue[:1], include_seen=True)] == ["1"]


@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "rating"]])
def test_a_list_of_items_is_a_session(columns):
    model = fit(pd.read_csv(CASES / "ratings.csv")[columns].replace({"item": {1: "a", 2: "b", 3: "c"}}))
    assert [item for item, _ in model.recommend_for(["a", "b"])] == ["c"]


def test_updates_count_once_and_none_is_lost(ratings):
    model, clicks = fit(ratings[["user", "item"]]), {"user": [-1], "item": [1]}
    model.partial_fit(clicks)
    with pytest.raises(ValueError, match="force"):
        model.partial_fit(clicks)
    users = len(model.partial_fit(clicks, force=True).users)
    threads = [threading.Thread(target=model.partial_fit, args=({"user": [-2 - n], "item": [1]},)) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(model.users) == users + 6


def test_saving_spares_data_and_keeps_it_private(ratings, tmp_path):
    ratings.to_csv(tmp_path / "data.csv")
    (tmp_path / "data.csv").chmod(0o600)
    model = fit(tmp_path / "data.csv")
    with pytest.raises(ValueError, match="not a model"):
        model.save(tmp_path / "data.csv")
    model.save(tmp_path / "model")
    assert os.name != "posix" or (tmp_path / "model").stat().st_mode & 0o077 == 0


def test_feature_tables_take_weights_totals_and_empty_rows():
    X, y = pd.DataFrame({"page": list("aabb") * 500}), [1, 0, 1, 0] * 500
    chances = FMClassifier().fit(X, y, sample_weight=[3, 1, 1, 4] * 500).predict_proba(X)[1:3, 1]
    np.testing.assert_allclose(chances, [0.75, 0.2], atol=0.04)
    model = FMClassifier().fit(CASES / "totals.csv", target="clicked")
    assert len(model.predict(CASES / "empty-row.csv")) == 3
